"""HTTP, HTTPS and SOCKS5 proxies. tinyproxy and microsocks are the real ones, on loopback."""

import contextlib
import select
import socket
import ssl
import subprocess
import time

import pytest

from rawspider import Request, Spider, get
from tests.needs import program
from tests.server import CLOSE, DROP, HANG, reply

LOGIN = "Basic dXNlcjpzZWNyZXQ="  # user:secret


@contextlib.contextmanager
def running(command_for):
    """Start a server on a free port, and give its address once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command_for(port), **quiet) as process:
        try:
            for _ in range(500):
                with socket.socket() as sock:
                    if sock.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.01)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def tinyproxy(tmp_path_factory):
    def command(port):
        config = tmp_path_factory.mktemp("tinyproxy") / "conf"
        config.write_text(f"Port {port}\nListen 127.0.0.1\nTimeout 10\nBasicAuth user secret\n")
        return [program("tinyproxy"), "-d", "-c", config]

    with running(command) as address:
        yield address


@pytest.fixture(scope="module")
def microsocks():
    def command(port):
        login = "-u", "user", "-P", "s@cret/"
        return [program("microsocks"), "-i", "127.0.0.1", "-p", str(port), *login]

    with running(command) as address:
        yield address


@pytest.fixture(params=["http", "socks5", "socks5h"])
def proxy(request):
    if request.param == "http":
        return f"http://user:secret@{request.getfixturevalue('tinyproxy')}"
    return f"{request.param}://user:s%40cret%2F@{request.getfixturevalue('microsocks')}"


def tunnel_to(origin):
    """A route that answers CONNECT, and relays to this server whatever was asked for."""

    def route(seen):
        yield b"HTTP/1.1 200 Connected\r\nContent-Length: 5\r\n\r\n"  # RFC 9110: to be ignored.
        client = seen.peer.socket
        with socket.create_connection(("127.0.0.1", origin.port)) as upstream:
            while ready := select.select([client, upstream], [], [], 5)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                (upstream if ready[0] is client else client).sendall(data)
        yield CLOSE

    return route


class TestRealProxies:
    @pytest.mark.parametrize("tls", [None, True])
    def test_bodies_cross_and_the_password_does_not(self, serve, cacert, proxy, tls):
        server, data = serve({"*": lambda seen: reply(seen.body)}, tls=tls), b"x" * 300_000
        events = []
        with Spider(proxy=proxy, cacert=cacert, retries=0, on_wire=events.append) as spider:
            assert all(spider.get(Request(server.url, body=data)).body == data for _ in range(2))
        ports = {each.details["port"] for each in events if each.event == "connected"}
        assert ports == {int(proxy.rpartition(":")[2])}
        assert not any(b"proxy-auth" in peer.read.lower() for peer in server.peers)
        assert not tls or len(server.peers) == 1

    @pytest.mark.parametrize("login", ["", "user:wrong@"])
    def test_without_the_right_password(self, serve, proxy, login):
        server = serve(tls=True)
        scheme, address = proxy.partition("://")[0], proxy.rpartition("@")[2]
        error = get(server.url, proxy=f"{scheme}://{login}{address}").error
        assert error.kind == "proxy" and "password" in error.message and not server.peers
        assert "wrong" not in error.message

    def test_an_origin_that_refuses(self, proxy, dead_port):
        assert get(f"https://127.0.0.1:{dead_port}/", proxy=proxy).error.kind == "proxy"

    def test_the_origin_is_still_verified(self, serve, proxy):
        assert get(serve(tls=True).url, proxy=proxy).error.kind == "certificate"

    def test_socks5_looks_the_name_up_here(self, serve, microsocks):
        server = serve({"/": "hi"})
        proxy = f"socks5://user:s%40cret%2F@{microsocks}"
        url = f"http://a.test:{server.port}/"
        assert get(url, proxy=proxy, resolver=lambda host: ["127.0.0.1"]).body == b"hi"


def no_lookups(host):
    raise AssertionError(f"{host} was looked up")


class TestWhatAProxyIsTold:
    def test_plain_http(self, serve):
        proxy = serve({"*": "hi"})
        get("http://a.test/p?q#f", proxy=f"user:secret@127.0.0.1:{proxy.port}", resolver=no_lookups)
        headers = proxy.seen("http://a.test/p?q").headers
        assert (headers["host"], headers["proxy-authorization"]) == ("a.test", LOGIN)

    @pytest.mark.parametrize("as_header", [False, True])
    def test_connect(self, serve, cacert, as_header):
        origin = serve({"/": "hi"}, tls=True)
        proxy = serve({"*": tunnel_to(origin)})
        page = get(
            "https://a.test/",
            proxy=f"http://{'' if as_header else 'user:secret@'}127.0.0.1:{proxy.port}",
            headers={"Proxy-Authorization": LOGIN} if as_header else {},
            user="origin:only",
            cacert=cacert,
            resolver=no_lookups,
        )
        assert page.body == b"hi" and "proxy-authorization" not in origin.seen("/").headers
        assert proxy.seen("a.test:443").raw.decode() == (
            "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n"
            f"Proxy-Authorization: {LOGIN}\r\n\r\n"
        )

    def test_an_origin_that_is_reached_directly_gets_no_proxy_password(self, serve):
        server = serve()
        get(server.url, headers={"Proxy-Authorization": LOGIN})
        assert "proxy-authorization" not in server.seen("/").headers

    def test_socks5h_is_given_the_name(self, serve):
        proxy, heard = serve({"/": "hi"}), []
        read_http = proxy._read

        def socks_first(reader, peer):
            if not heard:
                heard.append(reader.read(3))
                peer.socket.sendall(b"\5\0")
                heard.append(reader.read(13))
                peer.socket.sendall(b"\5\0\0\3\4name\0\0")
            return read_http(reader, peer)

        proxy._read = socks_first
        page = get("http://a.test/", proxy=f"socks5h://127.0.0.1:{proxy.port}", resolver=no_lookups)
        assert page.body == b"hi" and heard == [b"\5\1\0", b"\5\1\0\3\6a.test\0\x50"]


class TestHTTPSProxy:
    def test_plain_http_inside_tls(self, serve, cacert):
        proxy = serve({"http://a.test/": "hi"}, tls=True)
        assert get("http://a.test/", proxy=proxy.url, cacert=cacert).body == b"hi"
        assert get("http://a.test/", proxy=proxy.url).error.kind == "certificate"

    @pytest.mark.parametrize(("ending", "notes"), [(CLOSE, []), (DROP, ["unconfirmed_end"])])
    def test_tls_inside_tls(self, serve, cacert, ending, notes):
        body = b"x" * 100_000
        origin = serve({"/": [b"HTTP/1.1 200 OK\r\n\r\n", 0.02, body, ending]}, tls=True)
        proxy = serve({"*": tunnel_to(origin)}, tls=True)
        # The pause lets the end of the body and the proxy's close_notify come in one read.
        page = get(
            "https://a.test/", proxy=proxy.url, cacert=cacert, on_headers=lambda _: time.sleep(0.2)
        )
        assert (page.body, page.notes, page.error) == (body, notes, None)

    def test_the_client_certificate_is_not_for_the_proxy(
        self, serve, cacert, authority, certificate
    ):
        asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(asking)
        authority.configure_trust(asking)
        asking.verify_mode = ssl.CERT_OPTIONAL
        origin = serve({"/": "hi"}, tls=asking)
        proxy = serve({"*": tunnel_to(origin)}, tls=asking)
        with authority.issue_cert("me.test").private_key_and_cert_chain_pem.tempfile() as cert:
            assert get("https://a.test/", proxy=proxy.url, cacert=cacert, cert=cert).ok
        assert origin.peers[0].client_certificate and not proxy.peers[0].client_certificate


@pytest.mark.parametrize(
    ("route", "kind", "cause"),
    [
        (reply("no", 403), "proxy", "answered CONNECT with 403"),
        (b"HTTP/1.1 200 OK\r\n\r\nforged", "proxy", "bytes of its own"),
        (b"SSH-2.0-OpenSSH\r\n", "proxy", "not HTTP"),
        ([CLOSE], "empty_reply", "the proxy"),
        ([HANG], "timeout", "asking the proxy for a.test:443"),
    ],
)
def test_a_tunnel_that_fails(serve, route, kind, cause):
    proxy = serve({"*": route})
    page = get("https://a.test/", proxy=proxy.url, connect_timeout=0.5, retries=0, insecure=True)
    assert (page.status, page.error.kind) == (None, kind) and cause in page.error.message


def test_a_proxy_that_is_down_is_not_bypassed(serve, dead_port):
    server = serve()
    error = get(server.url, proxy=f"127.0.0.1:{dead_port}", retries=0).error
    assert error.kind == "connect" and "the proxy" in error.message and not server.peers


@pytest.mark.parametrize(
    "text",
    ["socks4://a.test", "http://u:hunter2@", "http://u:1/hunter2@a.test", "u:#hunter2@a.test"],
)
def test_a_bad_proxy_is_refused_without_showing_its_password(text):
    with pytest.raises(ValueError, match="proxy") as caught:
        Spider(proxy=text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "a.test", True),
        ("b.test, A.TEST", "a.test", True),
        ("a.test", "www.a.test", True),
        (".a.test", "a.test", True),
        ("a.test", "data.test", False),
        ("a.test:PORT", "a.test", True),
        ("a.test:1", "a.test", False),
        ("127.0.0.0/8", "127.0.0.1", True),
        ("10.0.0.0/8,::1", "127.0.0.1", False),
        ("0.1", "127.0.0.1", False),
    ],
)
def test_no_proxy(serve, no_proxy, host, direct):
    server, proxy = serve({"*": "direct"}), serve({"*": "proxied"})
    page = get(
        f"http://{host}:{server.port}/",
        proxy=proxy.url,
        no_proxy=no_proxy.replace("PORT", str(server.port)),
        resolver=lambda host: ["127.0.0.1"],
    )
    assert page.text == ("direct" if direct else "proxied")


@pytest.mark.parametrize(
    ("tls", "variables", "flags", "proxied"),
    [
        (None, "http_proxy=PROXY", "", True),
        (None, "HTTP_PROXY=PROXY https_proxy=PROXY", "", False),
        (True, "HTTPS_PROXY=PROXY", "", True),
        (None, "ALL_PROXY=PROXY", "", True),
        (None, "http_proxy=PROXY NO_PROXY=127.0.0.1", "", False),
        (None, "http_proxy=PROXY", "--noproxy *", False),
        (None, "", "-x PROXY", True),
    ],
)
def test_the_command_line_reads_the_variables(serve, cli, tls, variables, flags, proxied):
    server = serve({"/": "hi"}, tls=tls)
    proxy = serve({"*": tunnel_to(server) if tls else "hi"})
    env = {k: v.replace("PROXY", proxy.url) for k, v in (p.split("=") for p in variables.split())}
    done = cli("get", "-k", *flags.replace("PROXY", proxy.url).split(), server.url, env=env)
    assert done.stdout == "hi" and bool(proxy.requests) == proxied


def test_the_library_does_not_read_them(serve, monkeypatch):
    monkeypatch.setenv("http_proxy", serve({"*": "proxied"}).url)
    assert get(serve({"/": "direct"}).url).text == "direct"
