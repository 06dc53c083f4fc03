"""No secret reaches a view of the wire, and everything else reaches it unchanged."""

import random
from itertools import pairwise

import pytest

from rawspider import Request, Spider, WireEvent, get
from rawspider.output.mask import Mask
from tests.server import CLOSE, redirect, reply

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def joined(events, kind):
    return b"".join(event.data for event in events if event.event == kind)


def received(pieces, framing=None, part="head"):
    mask, shown = Mask(["X-Mine"]), []
    if framing:
        mask.apply(WireEvent(0, 1, "receive", data=CHUNKED, part="head"))
        mask.apply(WireEvent(0, 1, "head", framing=framing))
    for piece in pieces:
        shown += mask.apply(WireEvent(0, 1, "receive", data=piece, part=part))
    shown += mask.apply(WireEvent(0, 1, "close"))
    assert [len(event.data) for event in shown[:-1]] == [len(piece) for piece in pieces]
    return joined(shown, "receive")


def splits(data):
    yield [data]
    yield [data[at : at + 1] for at in range(len(data))]
    for at in range(1, len(data)):
        yield [data[:at], data[at:]]
    chance = random.Random(5)
    for _ in range(20):
        cuts = [0, *sorted(chance.sample(range(1, len(data)), 4)), len(data)]
        yield [data[start:end] for start, end in pairwise(cuts)]


@pytest.mark.parametrize(
    "lines",
    [
        b"Set-Cookie: id=SECRET; Path=/; HttpOnly\r\n",
        b"set-cookie:id=SECRET\n",
        b"Set-Cookie : id=SECRET\r\n",
        b"Set-Cookie: SECRET; Secure\r\n",
        b"Set-Cookie: id=SECRET\r\n\tSECRET\r\nServer: plain\r\n",
        b"Set-Cookie: id=SECRET;\r\n Path=/\r\n",
        b"Set-Cookie:\r\n SECRET\r\n",
        b"Set-Cookie\r\n : SECRET\r\n",
        b" Set-Cookie: id=SECRET\r\n",
        b"Server: plain\rSet-Cookie: id=SECRET\r\n",
        b"Set-Cookie: id=SECRET\r\r\n",
        b"Set-Cookie: id=; Max-Age=0\r\n",
        b"X-Auth-Token: SECRET\r\nX-Mine: SECRET\r\n",
        b"Location: http://SECRET@a.test/x@y\r\n",
        b"Location: //SECRET@a.test\r\n",
        b"Location: https:SECRET@a.test\r\n",
        b"Location:\r\n http://SECRET@a.test\r\n",
        b"Refresh: 0; url=http://SECRET@a.test/\r\n",
        b"Location: http://a.test:80/@me?to=a@b\r\n",
        b'WWW-Authenticate: Basic realm="plain"\r\nAuthor: plain\r\n',
    ],
)
def test_a_head_is_masked_alike_wherever_it_is_split(lines):
    head = OK + lines + b"\r\n"
    for pieces in splits(head):
        assert received(pieces) == head.replace(b"SECRET", b"******")


@pytest.mark.parametrize(
    "cut", [b"Location: http://me:SECRET", b"Set-Cookie: id=SECRET", b"Set-Cookie id=SECRET\r\n"]
)
def test_a_broken_line_gives_nothing_away(cut):
    for pieces in splits(OK + cut):
        assert b"SECRET" not in received(pieces)


def test_trailers_are_masked_but_a_body_that_looks_like_them_is_not():
    decoy = b"0\r\nSet-Cookie: id=plain\r\n\r\n"
    body = b"%x;a=b\r\n%b\r\n0\r\nSet-Cookie: id=SECRET\r\n\r\n" % (len(decoy), decoy)
    for pieces in splits(body):
        assert received(pieces, "chunked", "body") == body.replace(b"SECRET", b"******")
    assert received([decoy], "close", "body") == decoy


def test_a_socks_login_keeps_only_its_lengths():
    event = WireEvent(0, 1, "send", data=b"\x01\x02me\x06SECRET", part="socks_login")
    assert Mask().apply(event) == [event]
    assert event.data == b"\x01\x02**\x06******"


def test_the_secrets_of_a_request_become_stars(serve):
    server, events = serve({"/": "fine"}), []
    get(
        Request(server.url, headers={"X-Api-Key": "SECRET", "X-Trace": "plain"}, body="SECRET"),
        headers={"X-Mine": "SECRET", "Range": "bytes=0-", "Authorization": "Bearer SECRET"},
        cookies={"a": "SECRET", "b": "SECRET"},
        on_request=lambda request: request.headers.add("X-CSRF-Token", "SECRET"),
        on_wire=events.append,
    )
    sent = server.seen("/").raw
    assert sent.count(b"SECRET") == 7
    assert joined(events, "send") == sent.replace(b"SECRET", b"******")


def test_a_proxy_password_is_masked(serve):
    proxy, events = serve({"*": "fine"}), []
    get("http://a.test/", proxy=f"http://me:pw@127.0.0.1:{proxy.port}", on_wire=events.append)
    assert b"Basic bWU6cHc=" in proxy.requests[0].raw
    assert b"Proxy-Authorization: Basic ********\r\n" in joined(events, "send")


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"POST / HTTP/1.1\r\nX-Any: SECRET\r\nContent-Length: 6\r\n\r\nSECRET",
        b"POST / HTTP/1.1\r\nHost: x\r\n\r\npassword=SECRET\r\n",
        b"POST / HTTP/1.1\r\nHost: x\r\npw=SECRET\r\n",
        b"GET / HTTP/1.1\nAuthorization Bearer SECRET\ncookie :a=SECRET\n\n",
        b"GET http://me:SECRET@a.test/ HTTP/1.1\r\n\r\n",
    ],
)
def test_a_typed_request_is_masked(serve, request_bytes):
    events = []
    Spider(on_wire=events.append, timeout=0.1).send(serve().url, request_bytes)
    sent = joined(events, "send")
    assert len(sent) == len(request_bytes)
    assert b"SECRET" not in sent
    assert b" HTTP/1.1" in sent


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 OK\rSet-Cookie: id=SECRET\r\n\r\n",
        CHUNKED + b"1\r\nx\r\nSet-Cookie: id=SECRET\r\n\r\n",
        redirect("http://me:SECRET@a.test:port/"),
        redirect(f"http://me:SECRET{'x' * 99}@a.test:port/"),
        reply("fine") + reply(headers={"Set-Cookie": "id=SECRET"}),
    ],
)
def test_a_secret_is_not_quoted_in_a_complaint(serve, capsys, answer):
    events = []
    get(serve({"/": [answer, CLOSE]}).url, verbose=1, on_wire=events.append, retries=0)
    story = capsys.readouterr().err
    assert " ! " in story
    assert "SECRET" not in story + repr([(event.data, event.details) for event in events])


@pytest.mark.parametrize("flags", [[], ["--keep-secrets"]])
def test_get_masks_its_error_message(serve, cli, flags):
    done = cli("get", serve({"/": redirect("http://me:SECRET@a.test:port/")}).url, *flags)
    assert "cannot redirect" in done.stderr
    assert ("SECRET" in done.stderr) == bool(flags)


def test_masking_leaves_the_crawl_its_secrets(serve):
    server = serve({"/": redirect("/next", Set_Cookie="id=SECRET"), "/next": "fine"})
    get(server.url, on_wire=lambda event: None)
    assert server.seen("/next").headers["cookie"] == "id=SECRET"
