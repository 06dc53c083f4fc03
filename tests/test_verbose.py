"""`-v` and `-vv`."""

import gzip
import io
import re
import subprocess

import pytest

from rawspider import Request, Spider, WireEvent, get
from rawspider.output.sink import Sink
from rawspider.output.verbose import Narrator
from tests.server import CLOSE, DROP, in_turn, links, reply

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def story(serve, capsys):
    def tell(route, verbose=1, method="GET"):
        get(Request(serve({"/": route}).url, method), verbose=verbose, retries=0)
        return capsys.readouterr().err

    return tell


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_an_exchange_is_told_in_order_without_its_body(serve, capsys):
    server = serve({"/": reply("the body", content_type=None)})
    pin = f"a.test:{server.port}:127.0.0.1"
    headers = {"Accept": None, "Accept-Encoding": None, "User-Agent": None}
    get(f"http://a.test:{server.port}/", verbose=1, resolve=[pin], headers=headers)
    told = capsys.readouterr().err.replace(f":{server.port}", ":80")
    told = re.sub(r"[\d.]+ m?s\b", "TIME", told)
    assert told.splitlines() == [
        "#1  * a.test is 127.0.0.1 (as --resolve says)",
        "#1  * trying 127.0.0.1:80",
        f"#1  * connected to 127.0.0.1:80 from port {server.peers[0].port}",
        "#1  * GET http://a.test:80/",
        "#1  > GET / HTTP/1.1",
        "#1  > Host: a.test:80",
        "#1  >",
        "#1  < HTTP/1.1 200 Whatever",
        "#1  < Content-Length: 8",
        "#1  <",
        "#1  * framing: Content-Length says that the body is 8 bytes",
        "#1  * done: 8 bytes of body, 52 on the wire; first byte TIME, total TIME",
        "#1  * kept open: the reply was framed, and neither side asked to close",
        "#1  * we closed after 1 request (open TIME, idle TIME): the work is done",
    ]


@pytest.mark.parametrize(
    ("route", "lines"),
    [
        (
            [CHUNKED + b"1a\r\n" + b"x" * 26, 0.02, b"\r\n0\r\nSum: 1\r\n\r\n"],
            ["* chunk of 26 (0x1a)", "* last chunk (size 0)", "< Sum: 1"],
        ),
        ([b"HTTP/1.1 200 OK\r\n\r\nx", CLOSE], ["ends when the server closes", "closed with FIN"]),
        (reply(status=304), ["a 304 never has a body"]),
        (b"HTTP/1.1 103 Hints\r\n\r\n" + reply(), ["< HTTP/1.1 103", "interim", "< HTTP/1.1 200"]),
        (reply(headers={"Connection": "close"}), ["the server said Connection: close"]),
        (reply("x") + b"\0more", ["! extra_bytes", r"! 5 stray bytes: '\x00more'"]),
        ([reply("half")[:-2], CLOSE], ["! truncated: ", "before any whole reply"]),
        ([b"HTTP/1.1 200 OK\r\nServ", CLOSE], ["< Serv [no line end]", "! truncated"]),
        (
            [b"HTTP/1.1 200 OK\r\nContent-Len", 0.02, b"gth: 0\n\r\n"],
            ["< Content-Length: 0 [LF alone]", "! bare_lf: ", "(RFC 9112 section 2.2)"],
        ),
        (
            reply(gzip.compress(b"x" * 5000), headers={"Content-Encoding": "deflate"}),
            ["bytes of deflate to 5,000", "! wrong_coding: "],
        ),
        (
            reply(gzip.compress(b"x" * 5000)[:-12], headers={"Content-Encoding": "gzip"}),
            ["* done: ", "cut short"],
        ),
    ],
)
def test_each_turn_of_a_reply_is_explained_once(story, route, lines):
    told = story(route)
    assert [told.count(line) for line in lines] == [1] * len(lines)
    assert sorted(lines, key=told.index) == lines


def test_tls_is_described(serve, cacert, capsys):
    server = serve({"/": reply(headers={"Connection": "close"})}, tls=True)
    with Spider(verbose=1, cacert=cacert) as spider:
        spider.get(server.url)
        spider.get(server.url)
    told = capsys.readouterr().err
    assert re.search(r"#1  \* TLSv1.3 with 127.0.0.1: TLS_\w+, .*full handshake", told)
    assert re.search(r"#2  \* TLSv1.3 .*session resumed", told)
    assert re.search(r"valid for localhost, .*a\.test.* until \w+", told)


def test_a_silent_retry_is_told(serve, capsys):
    server = serve({"/": in_turn("first", [DROP], "second")})
    with Spider(verbose=1) as spider:
        spider.get(server.url)
        spider.get(server.url)
    told = capsys.readouterr().err
    assert told.count("! stale_connection") == 1
    assert "#1  * sending the request again, on a new connection" in told


def test_vv_shows_every_byte(story):
    answer = reply(bytes(range(256)))
    told = story([answer[:9], 0.02, answer[9:]], verbose=2)
    rows = re.findall(r"^ +\d\.\d{6} #1  <   [0-9a-f]{4}  (.{48})", told, re.M)
    assert bytes.fromhex("".join(rows)) == answer
    assert "* read: 9 bytes of head" in told
    assert "* same read: 256 bytes of body" in told


@pytest.mark.parametrize("level", [1, 2])
def test_what_a_server_wrote_stays_text(story, level):
    evil = b"\x1b]0;owned\x07\xc2\x9b\xe2\x80\xae\xff"
    told = story(b"HTTP/1.1 200 %b\r\nX: %b\r\nContent-Length: 0\r\n\r\n%b" % ((evil,) * 3), level)
    assert all(line.isprintable() for line in told.split("\n"))
    assert r"X: \x1b]0;owned\x07\x9b\u202e\xff" in told


def test_each_line_of_a_crawl_names_its_connection(serve, cli):
    slow = [b"HTTP/1.1 200 OK\r\nContent-", 0.2, b"Length: 0\r\n\r\n"]
    server = serve({"/": links(*"abc"), "*": slow})
    lines = cli("crawl", "-vq", "--no-robots", server.url).stderr.splitlines()
    assert {line[:4] for line in lines} == {"#1  ", "#2  ", "#3  "}
    assert sum(line.endswith(" < Content-Length: 0") for line in lines) == 3


def test_a_terminal_gets_a_colour_for_each_connection(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    narrator = Narrator(Sink(screen := Terminal()), 1)
    for connection in (1, 2, 1):
        narrator.wire(WireEvent(1, connection, "keep"))
    first, second, third = (line.split("#")[0] for line in screen.getvalue().splitlines())
    assert first == third != second


def test_the_story_and_the_body_do_not_mix_in_one_file(serve, cli):
    chunk = b"%x\r\n%b\r\n" % (20_000, b"x" * 20_000)
    server = serve({"/": [CHUNKED + chunk, 0.05, chunk, 0.05, b"0\r\n\r\n"]})
    both = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    lines = cli("get", "-v", server.url, **both).stdout.splitlines()
    assert [line for line in lines if not line.startswith("#1 ")] == ["x" * 40_000]
    assert cli("get", "-v", server.url).stdout == "x" * 40_000
