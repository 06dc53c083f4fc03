"""A site with every kind of reply that an archive must hold, and a login with every secret."""

import base64
import gzip
import random

from rawspider import Request, Spider
from tests.server import CLOSE, RESET, in_turn, links, redirect, reply

LARGE = random.Random(1).randbytes(2_500_000)  # It cannot stay in memory, nor be compressed.
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
ZIPPED = gzip.compress(b"squeezed " * 200, mtime=0)

# One fixed reply each. The server closes after those that end in a step of their own.
REPLIES = {
    "/plain": [reply("plain")],
    "/empty": [b"HTTP/1.1 204 No Content\r\n\r\n"],
    "/chunked": [CHUNKED + b"5;a=b\r\nhello\r\n1\r\n!\r\n0\r\nX-Sum: 6\r\n\r\n"],
    "/lf-chunks": [CHUNKED + b"5\nhello\n0\n\n"],
    "/until-close": [OK + b"\r\nto the end", CLOSE],
    "/gzip": [reply(ZIPPED, headers={"Content-Encoding": "gzip"})],
    "/sloppy": [b"http/1.1 200OK\nX-Fold: a\n b\nno colon\nContent-Length : 2\n\nhi"],
    "/blank-inside": [OK + b" \r\nX-Odd: \xa0\r\n\x85\r\nContent-Length: 2\r\n\r\nhi"],
    "/junk": [b"\r\n" + reply("after junk")],
    "/interim": [b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + reply("at last")],
    "/large": [reply(LARGE, content_type="application/octet-stream")],
    "/holds-warc": [reply(b"\r\n\r\nWARC/1.1\r\nContent-Length: 9\r\n\r\n", content_type="a/b")],
    "/moved": [redirect("/plain?from=moved&x", 301)],
    "/plain?from=moved&x": [reply("moved here")],
    "/missing": [reply("gone", 404)],
    "/cut": [OK + b"Content-Length: 100\r\n\r\nonly this", CLOSE],
    "/cut-head": [b"HTTP/1.1 200 OK\r\nContent-Le", CLOSE],
    "/reset": [OK + b"\r\nhalf", 0.05, RESET],
    "/not-http": [b"SSH-2.0-OpenSSH\r\n", CLOSE],
    "/lengths": [OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", CLOSE],
}


def awkward_site():
    routes = REPLIES | {
        "/extra": reply("body") + b"and more",
        "/mute": [CLOSE],
        "/flaky": in_turn(reply("busy", 503, {"Retry-After": "0"}), reply("recovered")),
        "/private": "never asked for",
    }
    return routes | {"/": links(*routes), "/robots.txt": "User-agent: *\nDisallow: /private\n"}


SECRETS = [
    "pass-word-1", base64.b64encode(b"ann:pass-word-1").decode(), "given-cookie-2", "set-cookie-3",
    "header-value-4", "body-text-5", "userinfo-6", "trailer-cookie-7",
]  # fmt: skip


def use_every_secret(serve, **options):
    """Crawl with each kind of secret. That in Set-Cookie is split across reads."""

    server = serve()
    home = reply(links("/hop", "/trailer"), headers={"Set-Cookie": "id=set-cookie-3; Path=/"})
    middle = home.index(b"cookie-3")
    server.routes = {
        "/": [home[:middle], 0.03, home[middle:]],
        "/hop": redirect(f"http://bob:userinfo-6@127.0.0.1:{server.port}/there"),
        "/trailer": CHUNKED + b"0\r\nSet-Cookie: late=trailer-cookie-7\r\n\r\n",
        "*": "fine",
    }
    options["referer"] = "http://bob:userinfo-6@a.test/"
    spider = Spider(headers={"X-Mine": "header-value-4"}, cookies="a=given-cookie-2", **options)
    spider.run(
        server.url.replace("//", "//ann:pass-word-1@"),
        Request(server.url + "post", body="body-text-5"),
    )
    assert set(server.targets) == {"/", "/hop", "/there", "/trailer", "/post"}
