"""What we send, how connections are found, kept and lost, and how long we wait."""

import gzip
import itertools
import json
import socket
import threading
import time
from email import policy
from email.parser import BytesParser

import pytest

from rawspider import Request, Spider, get, get_all
from tests.server import CLOSE, HANG, RESET, in_turn, links, reply

BARE = {"User-Agent": None, "Accept": None, "Accept-Encoding": None}
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def sent(server, *arguments, path="", **more):
    """The bytes that a request becomes, with the server's port as PORT."""
    assert get(Request(server.url + path, *arguments, **more), headers=BARE).status
    return server.requests[-1].raw.replace(b":%d" % server.port, b":PORT")


class TestRequestBytes:
    def test_a_plain_get(self, serve):
        assert sent(serve(), path="a b/é?q=é#f") == (
            b"GET /a%20b/%C3%A9?q=%C3%A9 HTTP/1.1\r\nHost: 127.0.0.1:PORT\r\n\r\n"
        )

    def test_order_case_and_repeats_are_kept(self, serve):
        fields = [("z-LAST", "1"), ("hOST", "b.test"), ("A", ""), ("z-last", "€\udcff")]
        assert sent(serve(), headers=fields) == (
            b"GET / HTTP/1.1\r\nz-LAST: 1\r\nhOST: b.test\r\nA: \r\n"
            b"z-last: \xe2\x82\xac\xff\r\n\r\n"
        )

    @pytest.mark.parametrize(
        "field",
        [("X", "a\r\nY: b"), ("X", "a\nb"), ("X", "a\rb"), ("X", "\0"), ("X\r\nY", "b"), ("", "b")],
    )
    def test_a_header_cannot_end_its_line(self, serve, field):
        server = serve()
        with pytest.raises(ValueError, match="header"):
            get(server.url, headers=[field])
        with pytest.raises(ValueError, match="header"):
            get(server.url, on_request=lambda request: request.headers.add(*field))
        assert not server.peers

    def test_a_hook_cannot_break_the_request_line(self, serve):
        server = serve()
        with pytest.raises(ValueError, match="not a valid method"):
            get(server.url, on_request=lambda request: setattr(request, "method", "GET /x\r\n"))
        assert not server.peers

    def test_framing_is_ours_to_state(self, serve):
        lies = {"Content-Length": "1", "Transfer-Encoding": "chunked"}
        assert sent(serve(), "PUT", lies, b"abc") == (
            b"PUT / HTTP/1.1\r\nHost: 127.0.0.1:PORT\r\nContent-Length: 3\r\n\r\nabc"
        )

    def test_an_empty_post_has_a_length(self, serve):
        assert sent(serve(), "POST").endswith(b"\r\nContent-Length: 0\r\n\r\n")

    def test_form(self, serve):
        assert sent(serve(), form={"a b": "é&=", "n": [1, 2], "raw": b"x", "no": None}) == (
            b"POST / HTTP/1.1\r\nHost: 127.0.0.1:PORT\r\n"
            b"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 30\r\n\r\n"
            b"a+b=%C3%A9%26%3D&n=1&n=2&raw=x"
        )

    @pytest.mark.parametrize("value", [{"é": [1, None]}, False, 0, []])
    def test_json(self, serve, value):
        head, body = sent(serve(), json=value).split(b"\r\n\r\n")
        assert b"\r\nContent-Type: application/json\r\n" in head and json.loads(body) == value

    def test_multipart(self, serve, tmp_path):
        content = bytes(range(256)) + b"\r\n--\r\n"
        (path := tmp_path / "a.tar.gz").write_bytes(content)
        files = {"path": path, "pair": ('x"\r\n.txt', b"text")}
        raw = sent(serve(), form={"field": "é"}, files=files)
        message = BytesParser(policy=policy.HTTP).parsebytes(raw.split(b"\r\n", 1)[1])
        assert [
            (
                part.get_param("name", header="content-disposition"),
                part.get_filename(),
                part["content-type"],
                part.get_payload(decode=True),
            )
            for part in message.iter_parts()
        ] == [
            ("field", None, None, "é".encode()),
            ("path", "a.tar.gz", "application/octet-stream", content),
            ("pair", "x%22%0D%0A.txt", "text/plain", b"text"),
        ]

    @pytest.mark.parametrize(
        ("given", "cause"),
        [
            ({"body": {"a": 1}}, "use form or json"),
            ({"form": "a=1"}, "use body"),
            ({"body": b"a", "json": 1}, "one body"),
            ({"files": {"f": "name.txt"}}, "a file is"),
            ({"files": {"f": ("a", b"", "a/b\r\nX: y")}}, "line break"),
        ],
    )
    def test_a_bad_body_is_refused(self, given, cause):
        with pytest.raises(ValueError, match=cause):
            Request("http://a.test/", **given)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class TestKeptConnections:
    def test_one_connection_carries_many_requests(self, serve):
        server = serve({"/": links(*range(20)), "*": "leaf"})
        assert len(Spider(per_host=1).run(server.url)) == 21
        assert len(server.peers) == 1 and server.peers[0].closed.wait(5)

    def test_our_own_connection_close_is_kept_to(self, serve):
        server = serve({"*": "hi"})
        get_all([server.url] * 2, per_host=1, headers={"Connection": "close"})
        assert len(server.peers) == 2

    @pytest.mark.parametrize("ending", [CLOSE, RESET])
    def test_one_that_died_while_idle_is_not_used(self, serve, ending):
        taken = threading.Event()

        def first(request):
            yield "first"
            taken.wait(5)
            yield ending

        server = serve({"/": first, "/post": "done"})
        with Spider(retries=0) as spider:
            spider.get(server.url)
            taken.set()
            server.peers[0].closed.wait(5)
            page = spider.get(Request(server.url + "post", body=b"x"))
        assert (page.body, page.notes, page.connection) == (b"done", [], 2)

    @pytest.mark.parametrize("ending", [CLOSE, RESET])
    def test_a_get_on_one_that_dies_is_sent_again_for_free(self, serve, ending):
        server = serve({"/": "first", "/next": in_turn([ending], "next")})
        events = []
        with Spider(retries=0, on_wire=events.append) as spider:
            spider.get(server.url)
            page = spider.get(server.url + "next")
        assert (page.body, page.notes, page.attempts) == (b"next", ["stale_connection"], 1)
        ends = [(each.connection, each.details["again"]) for each in events if each.event == "end"]
        assert ends == [(1, False), (1, True), (2, False)]

    def test_but_only_once(self, serve):
        server = serve({"/": [0.05, "first"], "/next": [CLOSE]})
        with Spider(retries=0) as spider:
            spider.get_all([server.url] * 4)
            assert spider.get(server.url + "next").error.kind == "empty_reply"
        assert server.targets.count("/next") == 2

    @pytest.mark.parametrize(("ending", "kind"), [(CLOSE, "empty_reply"), (RESET, "reset")])
    def test_a_post_is_never_sent_twice(self, serve, ending, kind):
        server = serve({"/": "first", "/post": in_turn([ending], "again")})
        with Spider(retries=2) as spider:
            spider.get(server.url)
            page = spider.get(Request(server.url + "post", body=b"x"))
        assert page.error.kind == kind and server.targets == ["/", "/post"]

    def test_a_post_that_was_never_sent_is_tried_again(self, dead_port):
        page = get(Request(f"http://127.0.0.1:{dead_port}/", body=b"x"), retries=1)
        assert (page.error.kind, page.attempts) == ("connect", 2)

    @pytest.mark.parametrize("watching", [False, True])
    def test_stray_bytes_are_not_taken_for_a_reply(self, serve, watching):
        taken, written, events = threading.Event(), threading.Event(), []

        def first(request):
            yield "first"
            taken.wait(5)
            yield "forged"
            written.set()

        server = serve({"/": first, "/next": "next"})
        with Spider(retries=0, on_wire=events.append) as spider:
            spider.get(server.url)
            taken.set()
            written.wait(5)
            if watching:
                spider.idle(0.05)
            assert spider.get(server.url + "next").body == b"next"
        assert [each.data for each in events if each.details.get("part") == "stray"] == [
            reply("forged")
        ]


UPLOAD = bytes(range(256)) * 64 * 1024  # More than the sockets' buffers hold.


class TestUploads:
    def test_a_large_one_arrives_whole(self, serve):
        server = serve({"/": "thanks"})
        assert get(Request(server.url, body=UPLOAD)).body == b"thanks"
        assert server.seen("/").body == UPLOAD

    @pytest.fixture
    def answer_early(self):
        """A server that answers an upload after its first bytes, and reads no more of it."""
        over, threads = threading.Event(), []

        def start(data, stay):
            def answer():
                with listener.accept()[0] as sock:
                    sock.recv(1024, socket.MSG_WAITALL)
                    sock.sendall(data)
                    over.wait(10 if stay else 0)

            threads.append(threading.Thread(target=answer, daemon=True))
            threads[0].start()
            return Request(f"http://127.0.0.1:{listener.getsockname()[1]}/", body=UPLOAD)

        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield start
            over.set()
            threads[0].join(5)

    @pytest.mark.parametrize("stay", [True, False])
    def test_an_early_reply_is_heard(self, answer_early, stay):
        events = []
        page = get(answer_early(reply("too big", 413), stay), timeout=5, on_wire=events.append)
        assert (page.status, page.body, page.error) == (413, b"too big", None)
        assert not stay or "keep" not in [each.event for each in events]

    def test_a_reset_that_a_write_met_does_not_pass_for_the_end_of_a_body(self, answer_early):
        # The hook holds us up until the reset has come, so that a write meets it before a read.
        page = get(answer_early(OK + b"\r\nhalf", False), on_wire=lambda event: time.sleep(0.03))
        assert (page.status, page.body, page.error.kind) == (200, b"half", "reset")


class TestTime:
    @pytest.mark.parametrize(
        ("steps", "progress"),
        [
            ([], "before replying"),
            ([OK], "in the head of the reply"),
            ([reply("whole")[:-3]], "after 2 of 5 bytes of the body"),
        ],
    )
    def test_silence(self, serve, steps, progress):
        page = get(serve({"/": [*steps, HANG]}).url, timeout=0.2, retries=0)
        assert page.error.kind == "timeout"
        assert page.error.message == f"the server was silent for 0.2 s {progress}"

    def test_each_byte_ends_a_silence(self, serve):
        server = serve({"/": [OK + b"\r\n", *[0.05, b"x"] * 12, CLOSE]})
        assert get(server.url, timeout=0.4, retries=0).body == b"x" * 12

    def test_a_silent_tls_handshake(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
            error = get(url, connect_timeout=0.2, retries=0).error
        assert (error.kind, error.message) == (
            "timeout",
            "timed out after 0.2 s starting TLS with 127.0.0.1",
        )

    def test_no_limits(self, serve):
        unlimited = dict.fromkeys(("timeout", "connect_timeout", "page_timeout"))
        assert get(serve({"/": [0.01, "hi"]}).url, **unlimited).body == b"hi"

    @pytest.mark.parametrize("where", ["loop", "hook"])
    def test_time_in_the_users_code_is_not_charged(self, serve, where):
        rested = threading.Event()

        def rest(page):
            if page.url.target == "/quick":
                time.sleep(0.7)
                rested.set()

        def slow(request):
            rested.wait(5)
            return [0.05, "slow"]

        server = serve({"/quick": "quick", "/slow": slow})
        hooks = {"on_headers": rest} if where == "hook" else {}
        spider = Spider(timeout=0.5, page_timeout=0.5, retries=0, no_robots=True, **hooks)
        bodies = []
        for page in spider.crawl(server.url + "slow", server.url + "quick"):
            bodies.append(page.body)
            if where == "loop":
                rest(page)
        assert bodies == [b"quick", b"slow"]


def endless(start, *steps):
    return lambda request: itertools.chain([start], *[steps] * 20_000)


BOMB = reply(gzip.compress(bytes(20_000_000), 1), headers={"Content-Encoding": "gzip"})
FLOODS = {
    "bomb": (BOMB, "too_large", "decompressed"),
    "body": (endless(OK + b"\r\n", b"x" * 4096), "too_large", "the body is over"),
    "chunks": (endless(CHUNKED, b"fff\r\n" + b"x" * 0xFFF + b"\r\n"), "too_large", "the body"),
    "headers": (endless(OK, b"X: y\r\n" * 100), "too_large", "the head"),
    "one header": (endless(OK + b"X: ", b"y" * 4096), "too_large", "the head"),
    "empty lines": (endless(b"\r\n", b"\r\n" * 100), "protocol", "not HTTP"),
    "1xx": (endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), "protocol", "interim"),
    "chunk extension": (endless(CHUNKED + b"1;", b"x" * 100), "too_large", "between chunks"),
    "trailers": (endless(CHUNKED + b"0\r\n", b"X: y\r\n" * 100), "too_large", "trailers"),
    "drip in the head": (endless(OK + b"X: ", 0.02, b"y"), "deadline", "in the head"),
    "drip in the body": (endless(OK + b"\r\n", 0.02, b"y"), "deadline", "bytes of the body"),
}


@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_ends_with_a_named_error_while_another_host_goes_on(serve, name):
    route, kind, cause = FLOODS[name]
    flooding, healthy = serve({"/": route}), serve({"/": links(*range(10)), "*": "leaf"})
    spider = Spider(max_body=1_000_000, page_timeout=0.7 if kind == "deadline" else 20)
    pages = list(spider.crawl(flooding.url, healthy.url))
    (failed,) = (page for page in pages if not page.ok)
    assert (str(failed.url), failed.error.kind, failed.attempts) == (flooding.url, kind, 1)
    assert cause in failed.error.message and len(failed.body) <= 1_000_000
    assert len(pages) == 12 and (kind != "deadline" or pages[-1] is failed)


@pytest.mark.parametrize("head", [OK + b"\r\n", OK + b"Content-Length: SIZE\r\n\r\n"])
@pytest.mark.parametrize(("size", "error"), [(1000, None), (1001, "too_large")])
def test_the_limit_on_a_body_is_exact(serve, head, size, error):
    server = serve({"/": [head.replace(b"SIZE", b"%d" % size) + b"x" * size, CLOSE]})
    page = get(server.url, max_body=1000)
    assert (page.error and page.error.kind) == error


def test_tiny_chunks_are_passed_on_a_read_at_a_time(serve):
    class Pieces(list):
        write = list.append

    server, pieces = serve({"/": CHUNKED + b"1\r\nx\r\n" * 5000 + b"0\r\n\r\n"}), Pieces()
    Spider().get(server.url, into=pieces)
    assert b"".join(pieces) == b"x" * 5000 and len(pieces) < 100
