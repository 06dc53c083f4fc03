"""Proxies: choosing one, and opening a tunnel with CONNECT (RFC 9110) or SOCKS5 (RFC 1928)."""

import ipaddress
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress

from rawspider.errors import FetchError, InvalidURL
from rawspider.messages import Request
from rawspider.url import URL, percent_decode, resolve
from rawspider.wire.connection import Connection
from rawspider.wire.dns import reach_of
from rawspider.wire.http11 import Reply
from rawspider.wire.request import encode_head, proxy_login

_DEFAULT_PORTS = {"http": 1080, "https": 443, "socks5": 1080, "socks5h": 1080}  # As in curl.
_SOCKS_FAILURES = {
    2: "its rules do not allow it",
    3: "network unreachable",
    4: "host unreachable",
    5: "connection refused",
    6: "timed out",
}


class Proxy:
    def __init__(self, text: str) -> None:
        scheme, _, rest = text.strip().rpartition("://")
        self.scheme = scheme.lower() or "http"
        if self.scheme not in _DEFAULT_PORTS:
            raise ValueError(f"a proxy's scheme must be one of {', '.join(_DEFAULT_PORTS)}")
        if not set("/\\?#").isdisjoint(rest.rpartition("@")[0]):  # It would be taken for a host.
            raise ValueError("in a proxy's user name or password, percent-encode / \\ ? and #")
        try:
            url = URL(resolve(f"http://{rest}"))
        except InvalidURL:  # Not quoted, because it may hold a password.
            raise ValueError("a proxy is written [SCHEME://][USER:PASSWORD@]HOST[:PORT]") from None
        self.host = url.hostname
        has_port = rest.rstrip("/").rpartition("@")[2].rpartition(":")[2].isdigit()
        self.port = url.port if has_port else _DEFAULT_PORTS[self.scheme]
        user, _, password = url.userinfo.partition(":")
        self.user, self.password = percent_decode(user), percent_decode(password)
        self.is_socks = self.scheme.startswith("socks")
        if self.is_socks and max(len(self.user), len(self.password)) > 255:
            raise ValueError("a SOCKS5 user name or password holds at most 255 bytes")
        secret = b64encode(self.user + b":" + self.password).decode()
        self.fields = [("Proxy-Authorization", f"Basic {secret}")] if url.userinfo else []

    def refusal(self, problem: str) -> FetchError:
        return FetchError("proxy", f"the proxy {self.host}:{self.port} {problem}")


class Proxies:
    """Which proxy, if any, serves a URL."""

    def __init__(self, proxy: str | Mapping[str, str], no_proxy: str) -> None:
        by_scheme = dict.fromkeys(("http", "https"), proxy) if isinstance(proxy, str) else proxy
        if not set(by_scheme) <= {"http", "https"}:
            raise ValueError("proxy maps the schemes 'http' and 'https' to proxy URLs")
        self._by_scheme = {scheme: Proxy(text) for scheme, text in by_scheme.items() if text}
        self._exempt = no_proxy.lower().replace(",", " ").split()

    def choose(self, url: URL) -> Proxy | None:
        if any(_exempts(pattern, url) for pattern in self._exempt):
            return None
        return self._by_scheme.get(url.scheme)


def _exempts(pattern: str, url: URL) -> bool:
    if pattern == "*":
        return True
    if reach_of(url.hostname) is not None:  # An address has networks above it, not domains.
        with suppress(ValueError):
            network = ipaddress.ip_network(pattern.strip("[]"), strict=False)
            return ipaddress.ip_address(url.hostname) in network
        return pattern == f"{url.host}:{url.port}"
    domain = "." + pattern.lstrip("*").strip(".")
    host = "." + url.host.removesuffix(".")
    return host.endswith(domain) or f"{host}:{url.port}".endswith(domain)


async def http_tunnel(connection: Connection, proxy: Proxy, request: Request) -> None:
    url = request.url
    target = f"{url.host}:{url.port}"
    login = proxy_login(request, proxy.fields)
    connection.send(encode_head("CONNECT", target, [("Host", target), *login]), "tunnel")
    try:
        response = await Reply(connection, Request(url, "CONNECT")).read_head("tunnel")
    except FetchError as error:
        kind = "proxy" if error.kind in ("protocol", "too_large") else error.kind
        raise FetchError(kind, proxy.refusal(f"opened no tunnel: {error}").message) from None
    if response.status in (401, 407):  # tinyproxy gives 401 for a wrong password.
        raise proxy.refusal("refused the password" if login else "needs a password")
    if response.status >= 300:
        raise proxy.refusal(f"answered CONNECT with {response.status} {response.reason[:80]}")
    if connection.surplus:
        raise proxy.refusal("sent bytes of its own into the tunnel")


async def socks_tunnel(connection: Connection, proxy: Proxy, host: str, port: int) -> None:
    async def receive(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := await connection.receive("socks")):
                raise proxy.refusal("closed the connection")
            data += more
        connection.put_back(data[size:])
        return data[:size]

    def counted(text: bytes) -> bytes:
        return bytes([len(text)]) + text

    no_password, password = b"\x00", b"\x02"
    connection.send(b"\x05" + counted(no_password + (password if proxy.fields else b"")), "socks")
    choice = await receive(2)
    if choice[0] != 5:
        raise proxy.refusal("does not speak SOCKS5")
    if choice[1:] == password and proxy.fields:  # RFC 1929
        connection.send(b"\x01" + counted(proxy.user) + counted(proxy.password), "socks_login")
        if (await receive(2))[1]:
            raise proxy.refusal("refused the password")
    elif choice[1:] != no_password:
        raise proxy.refusal("needs a password" if not proxy.fields else "needs another login")

    try:
        ip = ipaddress.ip_address(host)
        address = (b"\x01" if ip.version == 4 else b"\x04") + ip.packed
    except ValueError:
        if len(host) > 255:
            raise proxy.refusal("cannot be told a name of over 255 bytes") from None
        address = b"\x03" + counted(host.encode())
    connection.send(b"\x05\x01\x00" + address + port.to_bytes(2), "socks")
    _, failure, _, address_type = await receive(4)
    if failure:
        problem = _SOCKS_FAILURES.get(failure, f"error {failure}")
        raise proxy.refusal(f"could not reach {host}:{port}: {problem}")
    # The address that the proxy bound is of no use to us, but it comes before the tunnel.
    await receive(({1: 4, 4: 16}.get(address_type) or (await receive(1))[0]) + 2)
