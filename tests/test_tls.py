"""TLS: whom we trust, whom we tell who we are, resumption, and how a stream ends."""

import datetime
import ssl

import pytest
import trustme

from rawspider import Request, Spider, get
from tests.server import CLOSE, DROP, HANG, RESET, links, redirect, reply

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
UNTIL_CLOSE = b"HTTP/1.1 200 OK\r\n\r\nhi"
CLOSING = reply("hi", headers={"Connection": "close"})


def context(certificate, version=None):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(tls)
    if version:
        tls.minimum_version = tls.maximum_version = version
    return tls


def named(server, host):
    return f"https://{host}:{server.port}/"


def loopback(host):
    return ["127.0.0.1"]


@pytest.mark.parametrize("version", VERSIONS)
def test_large_bodies_cross_both_ways_on_one_connection(serve, cacert, certificate, version):
    data = bytes(range(256)) * 20_000
    server = serve({"/": lambda seen: reply(seen.body)}, tls=context(certificate, version))
    with Spider(cacert=cacert) as spider:
        assert all(spider.get(Request(server.url, body=data)).body == data for _ in range(2))
    assert len(server.peers) == 1


class TestVerification:
    def test_an_unknown_authority(self, serve, monkeypatch):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        server = serve({"/": "hi"}, tls=True)
        page = get(server.url)
        assert (page.error.kind, page.attempts) == ("certificate", 1) and not server.requests

    @pytest.mark.parametrize("host", ["other.test", "127.0.0.1"])
    def test_the_wrong_name(self, serve, cacert, authority, host):
        server = serve(tls=context(authority.issue_cert("a.test")))
        error = get(named(server, host), cacert=cacert, resolver=loopback).error
        assert error.kind == "certificate" and "mismatch" in error.message

    def test_expired(self, serve, cacert, authority):
        expired = authority.issue_cert("127.0.0.1", not_after=datetime.datetime(2020, 1, 1))
        assert "expired" in get(serve(tls=context(expired)).url, cacert=cacert).error.message

    def test_ssl_cert_file_is_read_and_cacert_replaces_it(self, serve, cacert, monkeypatch):
        server = serve({"/": "hi"}, tls=True)
        monkeypatch.setenv("SSL_CERT_FILE", cacert)
        assert get(server.url).ok
        with trustme.CA().cert_pem.tempfile() as other:
            assert get(server.url, cacert=other).error.kind == "certificate"

    def test_the_command_line(self, serve, cacert, cli):
        url = serve({"/": "hi"}, tls=True).url
        refused = cli("get", url)
        assert refused.returncode == 1 and "bad certificate" in refused.stderr
        assert cli("get", "-k", url).stdout == cli("get", "--cacert", cacert, url).stdout == "hi"
        unreadable = cli("crawl", url, env={"SSL_CERT_FILE": "absent.pem"})
        assert unreadable.returncode and "cannot use absent.pem" in unreadable.stderr

    @pytest.mark.parametrize("option", ["cacert", "cert"])
    def test_a_bad_file_is_refused_at_once(self, tmp_path, option):
        (tmp_path / "junk.pem").write_text("junk")
        for name in "junk.pem", "absent.pem":
            with pytest.raises(ValueError, match=f"cannot use .*{name}"):
                Spider(**{option: tmp_path / name})

    def test_a_port_that_speaks_plain_http(self, serve):
        server = serve()
        server._read = lambda reader, peer: reader.read(1) and peer.socket.sendall(reply("no"))
        error = get(named(server, "127.0.0.1"), retries=0).error
        assert error.kind == "tls" and "plain http" in error.message

    def test_an_older_servers_cipher(self, serve, cacert, authority):
        rsa = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        tls = context(rsa, ssl.TLSVersion.TLSv1_2)
        tls.set_ciphers("ECDHE-RSA-AES128-SHA")
        assert get(serve({"/": "hi"}, tls=tls).url, cacert=cacert).ok


@pytest.mark.parametrize(
    ("host", "sni", "host_header"),
    [
        ("a.test", "a.test", "a.test"),
        ("A.test.", "a.test", "a.test."),
        ("127.0.0.1", None, "127.0.0.1"),
        ("Faß.test", "xn--fa-hia.test", "xn--fa-hia.test"),
    ],
)
def test_the_name_that_the_server_is_told(serve, cacert, authority, host, sni, host_header):
    tls, told = context(authority.issue_cert("a.test", "127.0.0.1", "xn--fa-hia.test")), []
    tls.sni_callback = lambda sock, name, _: told.append(name)
    server = serve({"/": "hi"}, tls=tls)
    assert get(named(server, host), cacert=cacert, resolver=loopback).ok
    assert told == [sni] and server.seen("/").headers["host"] == f"{host_header}:{server.port}"


@pytest.mark.parametrize("version", VERSIONS)
class TestResumption:
    @pytest.mark.parametrize("route", [CLOSING, [UNTIL_CLOSE, CLOSE], [UNTIL_CLOSE, DROP]])
    def test_later_connections_resume(self, serve, cacert, certificate, version, route):
        server = serve({"/": route}, tls=context(certificate, version))
        spider = Spider(cacert=cacert)
        assert all(spider.get(server.url).ok for _ in range(3))
        assert [peer.resumed for peer in server.peers] == [False, True, True]

    def test_never_under_another_name(self, serve, cacert, certificate, version):
        server = serve({"/": CLOSING}, tls=context(certificate, version))
        spider = Spider(cacert=cacert, resolver=loopback)
        pages = [spider.get(named(server, host)) for host in ("a.test", "b.test", "other.test")]
        assert [page.error and page.error.kind for page in pages] == [None, None, "certificate"]
        assert not any(peer.resumed for peer in server.peers)


@pytest.mark.parametrize("version", VERSIONS)
class TestClientCertificates:
    @pytest.fixture
    def asking(self, certificate, authority, version):
        tls = context(certificate, version)
        authority.configure_trust(tls)
        tls.verify_mode = ssl.CERT_OPTIONAL
        return tls

    @pytest.fixture
    def identity(self, authority, cacert, tmp_path):
        client = authority.issue_cert("client.test")
        client.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
        client.private_key_pem.write_to_path(tmp_path / "key.pem")
        return {"cert": tmp_path / "cert.pem", "key": tmp_path / "key.pem", "cacert": cacert}

    def test_a_server_that_insists(self, serve, asking, identity, cacert):
        asking.verify_mode = ssl.CERT_REQUIRED
        server = serve({"/": "hi"}, tls=asking)
        assert get(server.url, cacert=cacert, retries=0).error.kind == "tls"
        assert get(server.url, **identity).ok

    @pytest.mark.parametrize("lead", [links, redirect])
    def test_only_a_named_origin_sees_it(self, serve, asking, identity, lead):
        other = serve({"/": "hi"}, tls=asking)
        seed = serve({"/": lead(other.url)}, tls=asking)
        Spider(scope="any", **identity).run(seed.url)
        assert seed.seen("/").peer.client_certificate
        assert other.targets == ["/"] and not any(peer.client_certificate for peer in other.peers)

    def test_an_origin_that_is_named_later_sees_it_from_then_on(self, serve, asking, identity):
        other = serve({"*": "hi"}, tls=asking)
        spider = Spider(scope="any", **identity)
        for page in spider.crawl(serve({"/": links(other.url)}, tls=asking).url):
            if page.url == other.url:
                spider.add(other.url + "named")
        assert not other.seen("/").peer.client_certificate
        assert other.seen("/named").peer.client_certificate


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("steps", "notes", "error"),
    [
        ([reply("hi"), DROP], [], None),
        ([UNTIL_CLOSE, CLOSE], [], None),
        ([UNTIL_CLOSE, DROP], ["unconfirmed_end"], None),
        ([UNTIL_CLOSE, RESET], [], "reset"),
        ([reply("hi there")[:-6], DROP], [], "truncated"),
        ([reply("hi there")[:-6], CLOSE], [], "truncated"),
    ],
)
def test_how_a_body_ends(serve, cacert, certificate, version, steps, notes, error):
    server = serve({"/": steps}, tls=context(certificate, version))
    page = get(server.url, cacert=cacert, retries=0)
    assert (page.body, page.notes, page.error and page.error.kind) == (b"hi", notes, error)


def test_close_notify_ends_a_reply_though_the_socket_stays_open(serve, cacert):
    def route(seen):
        yield b"HTTP/1.1 302 Found\r\nLocation: /\r\n"
        yield 0.05
        seen.peer.socket.unwrap()  # It waits for the client's close_notify.

    url = serve({"/": route}, tls=True).url
    page = get(url, cacert=cacert, timeout=2, retries=0, follow_redirects=False)
    assert (page.status, page.notes, page.error) == (302, ["unfinished_head"], None)


def test_a_forged_record_is_an_error_that_keeps_what_came_before(serve, cacert):
    def route(seen):
        yield UNTIL_CLOSE
        super(ssl.SSLSocket, seen.peer.socket).send(b"\x17\x03\x03\x00\x20" + bytes(32))
        yield HANG

    page = get(serve({"/": route}, tls=True).url, cacert=cacert, timeout=5)
    assert (page.body, page.error.kind) == (b"hi", "tls")


@pytest.mark.parametrize("ending", [CLOSE, DROP, RESET])
def test_a_kept_connection_that_dies(serve, cacert, ending):
    server = serve({"/": ["hi", ending]}, tls=True)
    with Spider(cacert=cacert, retries=0) as spider:
        assert [spider.get(server.url).body for _ in range(3)] == [b"hi"] * 3


def test_the_key_log_has_the_secrets_that_the_server_agreed(
    serve, certificate, cacert, tmp_path, monkeypatch
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    context.keylog_filename = tmp_path / "server.log"
    monkeypatch.setenv("SSLKEYLOGFILE", str(log := tmp_path / "client.log"))
    assert get(serve({"/": ""}, tls=context).url, cacert=cacert).ok
    ours, theirs = (set(path.read_text().splitlines()) for path in (log, tmp_path / "server.log"))
    assert ours == theirs
    assert any(line.startswith("CLIENT_TRAFFIC_SECRET_0 ") for line in ours)
    assert log.stat().st_mode & 0o777 == 0o600
