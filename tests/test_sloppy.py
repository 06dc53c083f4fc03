"""Every kind of reply, well-formed or not, gives the same page wherever the reads split it."""

import gzip
import os
import random
import zlib
from compression import zstd
from typing import NamedTuple

import brotli
import pytest

import rawspider
from rawspider.wire import repair
from rawspider.wire.tcp import TCPStream
from tests.server import CLOSE, reply

OK = b"HTTP/1.1 200 OK\r\n"
HI = b"Content-Length: 2\r\n\r\nhi"
TE = b"Transfer-Encoding: chunked\r\n"
CHUNKED = OK + TE + b"\r\n"
CHUNKS = b"2\r\nhi\r\n0\r\n\r\n"
TEXT = b"The quick brown fox jumps over the lazy dog. " * 5


class Case(NamedTuple):
    data: bytes
    notes: str = ""
    reused: bool = True
    status: int | None = 200
    body: bytes = b"hi"
    error: str | None = None
    closes: bool = False  # The server closes after it.
    interim: bytes = b""  # Comes before `data`.
    headers: tuple = ()
    trailers: tuple = ()


def doubtful(data, notes, **more):
    return Case(data, notes, reused=False, **more)


def until_close(data, notes="", **more):
    return Case(data, notes, reused=False, closes=True, **more)


def refused(data, error="protocol", **more):
    return Case(data, reused=False, error=error, **{"status": None, "body": b""} | more)


def broken_body(data, error, body, **more):
    return refused(data, error, status=200, body=body, **more)


def header(line):
    return OK + line + b"\r\n" + HI


def length(value):
    return OK + b"Content-Length: %b\r\n\r\nhi" % value


def transfer(codings, data=b"hi"):
    chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)
    return OK + b"Transfer-Encoding: %b\r\n\r\n%b" % (codings, chunks)


def coded(label, data, notes="", **more):
    return Case(reply(data, headers={"Content-Encoding": label}), notes, **{"body": TEXT} | more)


def undecodable(label, data, notes=""):
    return coded(label, data, notes, error="decoding", body=b"", reused=None)


def gzip_times(times):
    return gzip.compress(gzip_times(times - 1), mtime=0) if times else TEXT


GZIP = gzip_times(1)
GZIP_WITH_EXTRAS = GZIP[:3] + b"\x14" + GZIP[4:10] + b"\2\0ab" + b"comment" * 50 + b"\0" + GZIP[10:]
ODD_STATUS, ODD_CODING = "malformed_status_line", "odd_transfer_encoding"

CASES = {
    # The status line and 1xx
    "clean": Case(OK + HI),
    "no reason": Case(b"HTTP/1.1 200\r\n" + HI),
    "reason of digits": Case(b"HTTP/1.1 200 007\r\n" + HI),
    "reason not ASCII": Case(b"HTTP/1.1 200 Tr\xe8s bien\r\n" + HI),
    "reason after two spaces": Case(b"HTTP/1.1 200  OK\r\n" + HI),
    "status 999": Case(b"HTTP/1.1 999 No\r\n" + HI, status=999),
    "no space before reason": Case(b"HTTP/1.1 200OK\r\n" + HI, ODD_STATUS),
    "two spaces before status": Case(b"HTTP/1.1  200 OK\r\n" + HI, ODD_STATUS),
    "lower-case version": Case(b"http/1.1 200 OK\r\n" + HI, ODD_STATUS),
    "version 2": Case(b"HTTP/2 200\r\n" + HI, ODD_STATUS),
    "version 1.2": Case(b"HTTP/1.2 200 OK\r\n" + HI, ODD_STATUS),
    "negative status": refused(b"HTTP/1.1 -12 OK\r\n" + HI),
    "status of one digit": refused(b"HTTP/1.1 2 OK\r\n" + HI),
    "status of four digits": refused(b"HTTP/1.1 2000 OK\r\n" + HI),
    "leading CRLF": doubtful(b"\r\n" + OK + HI, "junk_before_status"),
    "leading BOM": doubtful(b"\xef\xbb\xbf" + OK + HI, "junk_before_status"),
    "HTTP/0.9": refused(b"<html>hello</html>"),
    "HTTP/0.9 of one byte": refused(b"x", closes=True),
    "HTTP/0.9, a near miss": refused(b"HTTPr\r\n\r\n"),
    "nothing": refused(b"", "empty_reply", closes=True),
    "100 and 103": Case(OK + HI, interim=b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 \r\nA: b\r\n\r\n"),
    "102": Case(OK + HI, interim=b"HTTP/1.1 102 Processing\r\n\r\n"),
    "104 with a length": Case(OK + HI, interim=b"HTTP/1.1 104 X\r\nContent-Length: 9\r\n\r\n"),
    "100, then text": refused(b"This is not a reply", interim=b"HTTP/1.1 100 Go\r\n\r\n"),
    "100, then close": refused(b"", "truncated", interim=b"HTTP/1.1 100 Go\r\n\r\n", closes=True),
    "101 unasked": refused(b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n"),
    # Header fields
    "bare LF": Case(b"HTTP/1.1 200 OK\nContent-Length: 2\n\nhi", "bare_lf"),
    "status line alone": until_close(OK + b"\r\n", body=b""),
    "folded": Case(header(b"X:\r\n a\r\n\t  b"), "folded_header", headers=(("X", "a b"),)),
    "first line after a space": doubtful(header(b" X: 1"), "indented_header"),
    "first line after a tab": doubtful(header(b"\tX: 1"), "indented_header"),
    "space before colon": doubtful(OK + b"Content-Length : 2\r\n\r\nhi", "space_before_colon"),
    "no space after colon": Case(
        OK + b"content-LENGTH:2\r\nX:1\r\n\r\nhi", headers=(("content-LENGTH", "2"), ("X", "1"))
    ),
    "no colon": doubtful(header(b"nonsense"), "bad_header_line"),
    "slash in name": doubtful(header(b"X/Y: 1"), "bad_header_line"),
    "space in name": doubtful(header(b"X Y: 1"), "bad_header_line"),
    "name not ASCII": doubtful(header(b"\xe9: 1"), "bad_header_line"),
    "empty name": doubtful(header(b": 1"), "bad_header_line"),
    "value not ASCII": Case(header(b"X: \xe9\x01"), headers=(("X", "\xe9\x01"),)),
    "bare CR": doubtful(header(b"X: a\rY: b"), "bare_cr", headers=(("X", "a Y: b"),)),
    "CR CR LF": doubtful(b"HTTP/1.1 200 OK\r\r\nContent-Length: 2\r\r\n\r\r\nhi", "bare_cr"),
    "vertical tab": Case(header(b"X: a\vb"), "control_character", headers=(("X", "a b"),)),
    "NUL in a value": refused(header(b"X: a\0b")),
    "NUL after many spaces": refused(header(b"X:" + b" " * 200_000 + b"\0")),
    "NUL in the status line": refused(b"HTTP/1.1 200 O\0K\r\n" + HI),
    "spaces after a value": Case(header(b"X: a  "), headers=(("X", "a"),)),
    "two types": Case(header(b"Content-Type: text/css\r\nContent-Type: text/plain")),
    "header of 100 KiB": Case(header(b"X: " + b"a" * 102_400)),
    "6,000 headers": Case(OK + b"X: y\r\n" * 6000 + HI),
    "head at the limit": Case(header(b"X: ".ljust(repair.MAX_HEAD - len(OK + HI), b"a"))),
    "head over the limit": refused(
        header(b"X: ".ljust(repair.MAX_HEAD - len(OK + HI) + 1, b"a")), "too_large"
    ),
    "closed in the head": refused(OK + b"Content-Length: 6\r\n", "truncated", closes=True),
    "closed in the version": refused(b"HTT", "truncated", closes=True),
    "closed in a head with no body": until_close(
        OK + b"Content-Length: 0\r\n", "unfinished_head", body=b""
    ),
    "closed in a bare 204": until_close(
        b"HTTP/1.1 204\r\n", "unfinished_head", status=204, body=b""
    ),
    "closed in a redirect": until_close(
        b"HTTP/1.1 302 Found\r\nLocation: /\r\n", "unfinished_head", status=302, body=b""
    ),
    # Lengths, closing and statuses with no body
    "length first": Case(
        OK + b"Content-Length: 2\r\nX: 1\r\n\r\nhi", headers=(("Content-Length", "2"), ("X", "1"))
    ),
    "length twice": doubtful(header(b"Content-Length: 2"), "repeated_length"),
    "lists of lengths": doubtful(header(b"Content-Length: 2, 02,2"), "repeated_length"),
    "spaces after length": Case(length(b"2  ")),
    "length with plus": doubtful(length(b"+2"), "malformed_length"),
    "length with semicolon": doubtful(length(b"2;"), "malformed_length"),
    "lengths differ": refused(header(b"Content-Length: 3")),
    "letters after length": refused(length(b"2x")),
    "length is a word": refused(length(b"two")),
    "negative length": refused(length(b"-2")),
    "negative length after CR": refused(length(b"\r-2"), notes="bare_cr"),
    "empty length": refused(length(b"")),
    "length overflows": until_close(length(b"9" * 5000), "malformed_length"),
    "length over the body limit": broken_body(length(b"9" * 18), "too_large", b""),
    "length and chunked": doubtful(
        OK + b"Content-Length: 99\r\n" + TE + b"\r\n" + CHUNKS, "length_with_chunked"
    ),
    "1.0 until close": until_close(b"HTTP/1.0 200 OK\r\n\r\nhi"),
    "1.0 with a length": Case(b"HTTP/1.0 200 OK\r\n" + HI, reused=False),
    "1.0 kept alive": Case(b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\n" + HI),
    "1.0 kept alive, empty": Case(
        b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", body=b""
    ),
    "1.0 kept alive, chunked": Case(
        b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n" + TE + b"\r\n" + CHUNKS, reused=False
    ),
    "1.1 until close": until_close(OK + b"Connection: close\r\n\r\nhi"),
    "says close, stays open": Case(header(b"Connection: TE, Close"), reused=False),
    "closes unannounced": until_close(OK + HI),
    "body cut": broken_body(length(b"99"), "truncated", b"hi", closes=True),
    "204, chunked": Case(b"HTTP/1.1 204 No\r\n" + TE + b"\r\n", status=204, body=b""),
    "304 with a length": Case(
        b"HTTP/1.1 304 No\r\nContent-Length: 9999999999\r\n\r\n", status=304, body=b""
    ),
    "304 with no framing": Case(b"HTTP/1.1 304 No\r\n\r\n", status=304, body=b""),
    # Chunks and other transfer codings
    "chunked": Case(CHUNKED + b"1\r\nh\r\n001\r\ni\r\n0\r\n\r\n"),
    "chunk extension": Case(CHUNKED + b"2;a=b\r\nhi\r\n0;c\r\n\r\n"),
    "space before extension": Case(CHUNKED + b"2 ;a=b\r\nhi\r\n0\r\n\r\n"),
    "space after size": doubtful(CHUNKED + b"2 \r\nhi\r\n0\r\n\r\n", "malformed_chunk"),
    "two CRs after size": doubtful(CHUNKED + b"2\r\r\nhi\r\n0\r\n\r\n", "malformed_chunk"),
    "space before size": broken_body(CHUNKED + b" " + CHUNKS, "protocol", b""),
    "trailers": Case(
        CHUNKED + CHUNKS[:-2] + b"A: 1\r\nB: 2\r\n\r\n", trailers=(("A", "1"), ("B", "2"))
    ),
    "length in trailers": Case(CHUNKED + CHUNKS[:-2] + b"Content-Length: x\r\n\r\n"),
    "chunks with bare LF": doubtful(
        CHUNKED + b"2\nhi\n0\nA: 1\n\n", "malformed_chunk bare_lf", trailers=(("A", "1"),)
    ),
    "chunk of NULs": Case(transfer(b"chunked", b"\0\r\n\0"), body=b"\0\r\n\0"),
    "size not hex": broken_body(CHUNKED + b"2\r\nhi\r\nzz\r\n", "protocol", b"hi"),
    "size of 17 digits": broken_body(CHUNKED + b"1" * 17 + b"\r\n", "protocol", b""),
    "chunk too long": broken_body(CHUNKED + b"2\r\nhiya\r\n", "protocol", b"hi"),
    "chunk ends in CRs": broken_body(CHUNKED + b"2\r\nhi" + b"\r" * 20_000, "protocol", b"hi"),
    "no last chunk": broken_body(CHUNKED + b"2\r\nhi\r\n", "truncated", b"hi", closes=True),
    "no final CRLF": broken_body(CHUNKED + CHUNKS[:-2], "truncated", b"hi", closes=True),
    "chunked twice": doubtful(transfer(b"chunked, chunked"), ODD_CODING),
    "chunked on two lines": doubtful(OK + TE + TE + b"\r\n" + CHUNKS, ODD_CODING),
    "identity, chunked": doubtful(transfer(b"identity, chunked"), ODD_CODING),
    "chunked, identity": doubtful(transfer(b"chunked, identity"), ODD_CODING),
    "identity twice": doubtful(header(b"Transfer-Encoding: identity, identity"), ODD_CODING),
    "unknown transfer coding": doubtful(header(b"Transfer-Encoding: identityx"), ODD_CODING),
    "chunked, gzip": refused(transfer(b"chunked, gzip"), notes=ODD_CODING),
    "gzip, chunked": doubtful(transfer(b"gzip, chunked", GZIP), ODD_CODING, body=TEXT),
    "gzip transfer until close": until_close(
        OK + b"Transfer-Encoding: gzip\r\n\r\n" + GZIP, ODD_CODING, body=TEXT
    ),
    "gzip transfer over deflate content": doubtful(
        transfer(b"gzip, chunked\r\nContent-Encoding: deflate", gzip.compress(zlib.compress(TEXT))),
        ODD_CODING,
        body=TEXT,
    ),
    "many transfer codings": broken_body(
        transfer(b"gzip, " * 6 + b"chunked", gzip_times(6)), "decoding", b"", notes=ODD_CODING
    ),
    # Content codings
    "GZIP": coded("GZIP", GZIP),
    "gzip with extras": coded("gzip", GZIP_WITH_EXTRAS),
    "two gzip members": coded("gzip", GZIP * 2, body=TEXT * 2),
    "deflate": coded("deflate", zlib.compress(TEXT)),
    "raw deflate": coded("deflate", zlib.compress(TEXT, wbits=-15), "raw_deflate"),
    "stacked": coded("deflate, identity, gzip", gzip.compress(zlib.compress(TEXT))),
    "brotli": coded("br", brotli.compress(TEXT)),
    "zstd": coded("zstd", zstd.compress(TEXT)),
    "labelled none": coded("none", TEXT, "unknown_coding"),
    "plain labelled gzip": coded("gzip", TEXT, "coding_not_applied"),
    "gzip lacks its start": undecodable("gzip", GZIP[2:]),
    "deflate lacks its start": undecodable("deflate", zlib.compress(TEXT)[4:], "raw_deflate"),
    "brotli lacks its start": undecodable("br", brotli.compress(TEXT)[2:]),
}


@pytest.fixture
def split_reads(monkeypatch):
    """Make each read of a socket stop short, at a size that the given function chooses."""

    def split(size):
        def read(stream):
            whole = stream._loop.buffer
            stream._loop.buffer = whole[: size()]
            try:
                return real(stream)
            finally:
                stream._loop.buffer = whole

        monkeypatch.setattr(TCPStream, "read", read)

    real = TCPStream.read
    return split


def fetch_twice(server, **options):
    with rawspider.Spider(retries=0, timeout=5, follow_redirects=False, **options) as spider:
        return spider.get(server.url), spider.get(server.url + "next")


@pytest.mark.parametrize("name", CASES)
def test_reply(name, serve, split_reads):
    case, rng = CASES[name], random.Random(name)
    steps = [case.interim + case.data, *([CLOSE] if case.closes else [])]
    server = serve({"/": steps, "/next": "next"})
    unit = 1 + len(case.data) // 500  # Bytewise, unless the reply is long.
    readings = []
    for size in lambda: 1 << 20, lambda: unit, lambda: rng.randint(1, 12 * unit):
        split_reads(size)
        page, following = fetch_twice(server)

        assert (page.error and page.error.kind) == case.error
        assert (page.status, page.body, page.notes) == (case.status, case.body, case.notes.split())
        assert tuple(page.headers)[: len(case.headers)] == case.headers
        assert tuple(page.trailers) == case.trailers
        assert following.body == b"next"
        if case.reused is not None:
            assert (following.connection == page.connection) == case.reused
        if response := page.response:
            assert response.head == head_of(case.data)
            readings.append((response.version, response.reason, page.headers.items()))
    assert readings == readings[:1] * len(readings)


def head_of(data):
    ends = [data.find(end) + len(end) for end in (b"\n\n", b"\n\r\n", b"\n\r\r\n") if end in data]
    return data[: min(ends, default=None)]


@pytest.mark.parametrize(
    "data", [OK + HI + b"\r\n", CHUNKED + CHUNKS + OK + HI, b"HTTP/1.1 204 No\r\n" + HI]
)
def test_bytes_after_the_reply_are_never_taken_for_the_next(serve, data):
    page, following = fetch_twice(serve({"/": data, "/next": "next"}))
    assert page.ok and page.notes == ["extra_bytes"]
    assert following.body == b"next" and following.connection != page.connection


def test_second_reply_without_a_status_line(serve):
    page, following = fetch_twice(serve({"/": "first", "/next": b"no status line here"}))
    assert following.error.kind == "protocol" and following.connection == page.connection


@pytest.mark.parametrize("head", [OK + HI[:-2], CHUNKED, b"HTTP/1.1 100 Go\r\n\r\n" + OK + b"\r\n"])
def test_reply_to_head_has_no_body(serve, head):
    server = serve({"/": head})
    with rawspider.Spider(timeout=5) as spider:
        pages = [spider.get(rawspider.Request(server.url, "HEAD")) for _ in range(2)]
    assert [(page.status, page.body, page.error) for page in pages] == [(200, b"", None)] * 2
    assert len(server.peers) == 1


def test_a_mislabelled_redirect_is_followed(serve):
    moved = reply("moved", 302, {"Location": "/next", "Content-Encoding": "gzip"})
    assert rawspider.get(serve({"/": moved, "/next": "next"}).url).body == b"next"


def location(value, status=b"302"):
    return b"HTTP/1.1 %b X\r\nLocation:%b\r\n%b" % (status, value, HI)


@pytest.mark.parametrize(
    ("value", "target"),
    [
        (b"x", "/d/e/x"),
        (b"./x", "/d/e/x"),
        (b"../x", "/d/x"),
        (b"../../../../x", "/x"),
        (b"?q", "/d/e/p?q"),
        (b"x?u=http://a.test/", "/d/e/x?u=http://a.test/"),
        (b"   /a b?c d  ", "/a%20b?c%20d"),
        (b"/x?\xc3\xa9", "/x?%C3%A9"),
        (b"/x#fragment", "/x"),
        (b"/x\r\nLocation: /x", "/x"),
        (b"//127.0.0.1:PORT/x", "/x"),
        (b"http://b\xc3\xbccher.test:PORT/x", "/x"),
    ],
)
def test_location(serve, value, target):
    server = serve({"*": "there"})
    server.routes["/d/e/p"] = location(value.replace(b"PORT", b"%d" % server.port))
    known = {"xn--bcher-kva.test": ["127.0.0.1"]}
    page = rawspider.get(server.url + "d/e/p", resolver=lambda host: known.get(host, []))
    assert page.body == b"there" and server.targets == ["/d/e/p", target]


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (location(b" "), None),
        (location(b"/x", b"200"), None),
        (location(b"/x\r\nLocation: /y", b"200"), None),
        (location(b"gopher://a.test/"), "bad_redirect"),
        (location(b"/x\r\nLocation: /y"), "bad_redirect"),
    ],
)
def test_location_that_is_not_followed(serve, data, error):
    server = serve({"/": data})
    page = rawspider.get(server.url)
    assert (page.error and page.error.kind) == error and server.targets == ["/"]


def test_endless_relative_redirect(serve):
    server = serve({"*": location(b"more/")})
    assert rawspider.get(server.url, max_redirects=5).error.kind == "too_many_redirects"
    assert len(server.targets) == 6


SPLINTERS = [
    *(bytes([byte]) for byte in b"\r\n\0\t\v\f :;,+-01aF\x85\xff"),
    *(b"\r\n", b"\r\n\r\n", b"\r\n ", b"0\r\n", b"chunked", b"gzip", b"HTTP/1.1 100 \r\n\r\n"),
    *(TE, b"Content-Length: 2\r\n", b"Connection: close\r\n"),
]


def mutant(rng, seeds):
    data = bytearray(rng.choice(seeds))
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(data))
        data[at : at + rng.choice([0, 0, 1, 1, 5])] = rng.choice([b"", *SPLINTERS])
    return bytes(data)


def test_mutated_replies_do_not_depend_on_the_reads(serve, split_reads):
    """RAWSPIDER_FUZZ=100000 makes a long run of it."""
    rng = random.Random(9112)
    small = [case.data for case in CASES.values() if len(case.data) < 120]
    seeds = [data for data in small if b"Content-Encoding" not in data]
    left = int(os.environ.get("RAWSPIDER_FUZZ", 300))
    spider = rawspider.Spider(retries=0, timeout=5, follow_redirects=False, max_body=None)
    for _ in range(0, left, 300):
        server = serve()
        for _ in range(300):
            data = mutant(rng, seeds)
            server.routes["/"] = [data, CLOSE]
            outcomes = []
            for size in lambda: 1 << 20, lambda: rng.randint(1, 4):
                split_reads(size)
                page = spider.get(server.url)
                # Bytes that follow a reply are noticed only if they come in its last read.
                notes = [note for note in page.notes if note != "extra_bytes"]
                error, head = page.error and page.error.kind, page.response and page.response.head
                outcomes.append((error, notes, head, page.status, page.headers.items(), page.body))
            assert outcomes[0] == outcomes[1], data
        server.close()
