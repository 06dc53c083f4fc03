"""`get --raw`, `Spider.send` and `get --repeat`."""

import random
import re

import pytest

from rawspider import Spider
from rawspider.wire.raw import MAX_UNASKED, split_requests
from tests.server import CLOSE, HANG, RESET, reply

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"
POST = b"POST /p HTTP/1.1\r\ncontent-LENGTH:  %d\r\n\r\n%b" % (len(GET), GET)
CHUNKS = b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (
    len(GET),
    GET,
)


@pytest.fixture
def raw(cli, tmp_path):
    def send(data, url, *flags):
        (tmp_path / "request").write_bytes(data)
        return cli("get", "--raw", "request", url, "--timeout", 0.3, *flags)

    return send


def outcomes(pages):
    return [(page.status, page.body, page.error and page.error.kind) for page in pages]


def test_a_request_inside_a_body_is_no_request():
    typed = split_requests(POST + CHUNKS + GET + b"\r\n" + GET)
    assert [each.method for each in typed] == ["POST", "PUT", "GET", "GET"]


def test_splitting_loses_no_byte():
    chance = random.Random(2)
    for _ in range(2000):
        data = bytearray(b"".join(chance.choices([GET, POST, CHUNKS, b"\n", b"\xff"], k=4)))
        del data[(at := chance.randrange(len(data))) : at + chance.randrange(3)]
        assert b"".join(each.head + each.body for each in split_requests(bytes(data))) == data


@pytest.mark.parametrize("tls", [None, True])
def test_pipelined_requests_go_byte_for_byte(serve, cacert, tls):
    routes = {"/head": reply("unsent")[:-6], "/p": "posted", "/": [reply("last"), CLOSE]}
    server = serve(routes, tls=tls)
    data = b"HEAD /head HTTP/1.1\r\nodd  :\t\xe9\r\n\r\n" + POST + GET
    pages = Spider(cacert=cacert).send(server.url, data)
    assert [peer.read for peer in server.peers] == [data]
    assert outcomes(pages) == [(200, b"", None), (200, b"posted", None), (200, b"last", None)]
    assert [page.url.target for page in pages] == ["/head", "/p", "/"]


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ([reply("a"), CLOSE], [(200, b"a", None), (None, b"", "empty_reply")]),
        ([reply("ab")[:-1], HANG], [(200, b"a", "timeout"), (None, b"", "timeout")]),
        ([0.05, RESET], [(None, b"", "reset")] * 2),
        ([b"220 mail ready\r\n", HANG], [(None, b"", "protocol")] * 2),
        (reply("busy", 503), [(503, b"busy", None)] * 2),
        (reply("a") + reply("b", 400), [(200, b"a", None), (400, b"b", None)] * 2),
    ],
)
def test_every_request_and_every_reply_gets_a_page(serve, route, expected):
    server = serve({"/": route})
    assert outcomes(Spider(timeout=0.3).send(server.url, GET * 2)) == expected
    assert len(server.peers) == 1


def test_replies_without_end_are_cut_off(serve):
    server = serve({"/": reply() * 100})
    assert len(Spider(timeout=0.3).send(server.url, GET)) == 1 + MAX_UNASKED


def test_a_body_past_the_limit_ends_the_conversation(serve):
    server = serve({"/": [reply("x" * 99)[:-9], HANG]})
    first, second = Spider(max_body=10).send(server.url, GET * 2)
    assert (first.error.kind, second.error.kind) == ("too_large", "cancelled")


def test_a_refused_connection_is_data(dead_port):
    pages = Spider().send(f"127.0.0.1:{dead_port}", GET * 2)
    assert outcomes(pages) == [(None, b"", "connect")] * 2


def test_a_proxy_is_asked_for_a_tunnel(serve):
    proxy = serve({"a.test:80": b"HTTP/1.1 200 OK\r\n\r\n", "/": [reply("far"), CLOSE]})
    (page,) = Spider(proxy=proxy.origin).send("http://a.test/", GET)
    assert page.body == b"far"
    assert [seen.method for seen in proxy.requests] == ["CONNECT", "GET"]


def test_the_command_explains_each_reply_until_the_server_is_quiet(serve, raw):
    done = raw(GET * 2, serve({"/": "body;"}).url)
    assert (done.returncode, done.stdout) == (0, "body;body;")
    assert done.stderr.count("< HTTP/1.1 200") == 2
    assert "(pipelined behind 1 request)" in done.stderr
    assert done.stderr.endswith("the server was silent for 0.3 s\n")


@pytest.mark.parametrize(
    "saved", [GET, GET.replace(b"\r", b""), GET.replace(b"\n", b""), b"\xef\xbb\xbf" + GET]
)
def test_crlf_undoes_what_an_editor_did(serve, raw, saved):
    server = serve({"/": [reply("body"), CLOSE]})
    done = raw(saved, server.url, "--crlf", "-iq")
    assert server.peers[0].read == GET
    assert re.fullmatch(r"HTTP/1.1 200 .*\n\nbody", done.stdout, re.S)
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        (GET.replace(b"\r", b""), "--crlf converts them"),
        (GET[:-2], "request 1 does not end in a blank line"),
        (GET[:-2] + b" \r\n", "on a line that looks blank"),
        (POST[:-5], "says Content-Length: 27, but its body is 22 bytes"),
        (GET.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_a_file_that_leaves_the_server_waiting_gets_a_hint(serve, raw, data, hint):
    done = raw(data, serve().url, "-q")
    assert done.returncode == 1
    assert re.search(f"^rawspider: hint: .*{hint}", done.stderr, re.M)


@pytest.mark.parametrize(
    ("data", "flags", "complaint"),
    [
        (b"", [], "is empty"),
        (GET, ["-H", "A: b"], "cannot go with -H"),
        (GET, ["--repeat", 2], "one URL, once"),
        (GET, ["--repeat", 0], "1 or more"),
    ],
)
def test_wrong_usage_sends_nothing(serve, raw, data, flags, complaint):
    server = serve()
    done = raw(data, server.url, *flags)
    assert (done.returncode, server.peers) == (2, [])
    assert complaint in done.stderr


def test_repeat_reuses_the_connection(serve, cli):
    server = serve({"/": "x"})
    done = cli("get", "--repeat", 3, server.url)
    assert (done.stdout, len(server.peers)) == ("xxx", 1)
    assert "#1 we closed after 3 requests" in done.stderr


@pytest.mark.parametrize(
    ("then", "told"),
    [
        (CLOSE, "#1 the server closed with FIN after 1 request"),
        (RESET, "#1 the server closed with a reset after 1 request"),
        (b"late\r\n", r"#1 6 stray bytes: 'late\r\n'"),
    ],
)
def test_repeat_tells_what_befalls_an_idle_connection_when_it_does(serve, cli, then, told):
    server = serve({"/": [reply("x"), 0.2, then]})
    with cli.start("get", "--repeat", 2, "--delay", 30, server.url) as process:
        try:
            assert "(on a new connection)" in process.stderr.readline()
            assert told in process.stderr.readline()
            assert len(server.requests) == 1
        finally:
            process.terminate()
