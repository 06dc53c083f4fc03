"""The demo site, seen through real sockets by a client that shares no code with ours."""

import gzip
import http.client
import json
import re
import socket
import threading
import zlib
from contextlib import closing
from urllib.parse import urljoin, urlsplit

import h11
import pytest

from rawspider.cli import demo_site
from rawspider.cli.demo_server import DemoServer


@pytest.fixture(scope="module")
def server():
    with DemoServer() as server:
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=5)


def fetch(server, path, headers=None, body=None):
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=5)) as client:
        client.request("POST" if body else "GET", path, body, headers or {})
        response = client.getresponse()
        return response.status, response.headers, response.read()


def ask(path, method="GET", last=False):
    return f"{method} {path} HTTP/1.1\r\nHost: x\r\n{'Connection: close\r\n' * last}\r\n".encode()


def talk(server, data):
    """All that the server sends before it closes."""
    with connect(server) as sock, sock.makefile("rb") as stream:
        sock.sendall(data)
        return stream.read()


def test_the_links_stay_on_the_site_and_fit_one_screen(server):
    statuses, queue = {}, [server.url]
    for url in queue:
        assert url.startswith(server.url)
        path = url.removeprefix(server.url[:-1])
        if path not in statuses and path != "/sloppy":
            statuses[path], headers, body = fetch(server, path)
            links = [link.decode() for link in re.findall(rb'<a [^>]*href="(.*?)"', body)]
            queue += [urljoin(url, link) for link in links + headers.get_all("Location", [])]
    assert 25 <= len(statuses) <= 30
    assert {path: status for path, status in statuses.items() if status != 200} == {
        "/redirect": 301,
        "/redirect/again": 302,
        "/missing": 404,
    }
    assert not [path for path in statuses if path.startswith(("/broken", "/unlinked", "/members"))]


def test_pipelined_requests_are_answered_in_order_and_head_has_no_body(server):
    data = talk(server, ask("/sized") + ask("/chunked", "HEAD") + ask("/missing", last=True))
    sized, chunked, missing = data.split(b"HTTP/1.1 ")[1:]
    assert b"<h1>A sized body" in sized
    assert chunked.endswith(b"Trailer: Checksum\r\n\r\n")
    assert missing.startswith(b"404") and b"\r\nConnection: close\r\n" in missing


def test_a_closing_reply_is_whole_though_requests_are_left_unread(server):
    data = talk(server, ask("/until-close") + ask("/sized") * 3000)
    assert data.count(b"HTTP/1.1 200") == 1 and data.endswith(b"new connection.\n")
    assert b"Content-Length" not in data


def parse(data):
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method="GET", target="/", headers=[("Host", "x")]))
    client.receive_data(data)
    client.receive_data(b"")
    return list(iter(client.next_event, h11.ConnectionClosed()))


def test_chunks_end_in_a_trailer_but_not_for_http_1_0(server):
    _, *chunks, end = parse(talk(server, ask("/chunked", last=True)))
    body = b"".join(chunk.data for chunk in chunks)
    assert len(chunks) == 3
    assert list(end.headers) == [(b"checksum", b"crc32=%08x" % zlib.crc32(body))]
    assert talk(server, b"GET /chunked HTTP/1.0\r\n\r\n").endswith(b"close\r\n\r\n" + body)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("/sloppy", "illegal status line"),
        ("/broken/cut", "without sending complete message body"),
        ("/broken/lengths", "conflicting Content-Length"),
    ],
)
def test_broken_replies_are_broken(server, path, fault):
    with pytest.raises(h11.RemoteProtocolError, match=fault):
        parse(talk(server, ask(path, last=True)))


def test_reset(server):
    with pytest.raises(ConnectionResetError):
        talk(server, ask("/broken/reset"))


def test_an_idle_connection_is_closed(server, monkeypatch):
    monkeypatch.setattr(demo_site, "SHORT_IDLE", 0.1)
    assert b"\r\nKeep-Alive: timeout=0.1\r\n" in talk(server, ask("/idle"))


def test_gzip_is_negotiated(server):
    _, headers, packed = fetch(server, "/gzip", {"Accept-Encoding": "br, gzip;q=0.5"})
    _, plain_headers, plain = fetch(server, "/gzip", {"Accept-Encoding": "gzip;q=0"})
    assert headers["Content-Encoding"] == "gzip" and gzip.decompress(packed) == plain
    assert headers["ETag"] != plain_headers["ETag"]


@pytest.mark.parametrize("path", ["/", "/gzip", "/catalogue/?page=2", "/pictures/yuja.png"])
def test_conditional_requests(server, path):
    _, headers, _ = fetch(server, path)
    date = {"If-Modified-Since": headers["Last-Modified"]}
    assert fetch(server, path, {"If-None-Match": f'"x", W/{headers["ETag"]}'})[0] == 304
    assert fetch(server, path, date)[0] == 304
    assert fetch(server, path, date | {"If-None-Match": '"x"'})[0] == 200
    for other in ["Sat, 01 Jan 2000 00:00:00 GMT", "soon", "1 Jan 99999 00:00:00 GMT"]:
        assert fetch(server, path, {"If-Modified-Since": other})[0] == 200


def test_cookie_charset_robots_and_sitemap(server):
    assert b"=ginger" in fetch(server, "/cookie/check", cookie(fetch(server, "/cookie")[1]))[2]
    assert b"no cookie" in fetch(server, "/cookie/check")[2]
    assert "蜘蛛の糸".encode("shift_jis") in fetch(server, "/legacy")[2]
    assert (
        f"/private/\n\nSitemap: {server.url}sitemap.xml" in fetch(server, "/robots.txt")[2].decode()
    )
    assert f"<loc>{server.url}unlinked<" in fetch(server, "/sitemap.xml")[2].decode()
    assert fetch(server, "/unlinked")[0] == 200


def cookie(headers):
    return {"Cookie": headers["Set-Cookie"].partition(";")[0]}


def test_login_needs_the_token_its_cookie_and_the_password(server):
    _, headers, page = fetch(server, "/login")
    form = b"user=demo&password=spider&token=" + re.search(rb'value="(\w+)"', page)[1]
    assert fetch(server, "/login", {}, form)[0] == 403
    assert fetch(server, "/login", cookie(fetch(server, "/login")[1]), form)[0] == 403
    assert fetch(server, "/login", cookie(headers), form.replace(b"spider", b"fly"))[0] == 403
    status, headers, _ = fetch(server, "/login", cookie(headers), form)
    assert (status, headers["Location"]) == (303, "/members/")
    visits = ["/members/", "/members/orders", "/logout", "/members/"]
    assert [fetch(server, path, cookie(headers))[0] for path in visits] == [200, 200, 303, 303]


def test_the_api_pages_through_items_with_pictures(server):
    items, path = [], "/api/items"
    while path:
        data = json.loads(fetch(server, path)[2])
        items += data["items"]
        path = data["next"]
    pictures = {fetch(server, item["picture"])[2] for item in items}
    assert len(pictures) == 9 and all(picture.startswith(b"\x89PNG") for picture in pictures)
    assert fetch(server, "/api/items?callback=show")[2].startswith(b"/**/ show({")
    assert fetch(server, "/api/items?callback=alert(1)")[0] == 400
    assert fetch(server, "/api/items?page=4")[0] == 404


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b"hello\r\n\r\n", b"HTTP/1.1 400 "),
        (b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 400 "),
        (ask("/", "DELETE", last=True), b"HTTP/1.1 405 "),
        (ask("http://x/sized", last=True), b"HTTP/1.1 200 "),
        (b"POST / HTTP/1.0\r\nContent-Length: 2000000\r\n\r\n" + bytes(1100000), b"HTTP/1.1 413 "),
    ],
    ids=["no request", "no host", "method", "absolute target", "huge body"],
)
def test_odd_requests(server, data, start):
    assert talk(server, data).startswith(start)


def test_stopping_closes_open_connections_and_frees_the_port(capfd):
    before = set(threading.enumerate())
    with DemoServer() as server:
        sock = connect(server)
        sock.sendall(ask("/sized", "HEAD"))
        assert sock.recv(4096).startswith(b"HTTP/1.1 200")
    with sock:
        assert sock.recv(1) == b""
    assert set(threading.enumerate()) <= before
    with DemoServer(urlsplit(server.url).port) as again:
        assert again.url == server.url
    assert capfd.readouterr() == ("", "")
