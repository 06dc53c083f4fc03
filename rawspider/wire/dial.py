"""Opening a connection, layer by layer: DNS, TCP, a proxy's tunnel, TLS."""

from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from rawspider.errors import FetchError
from rawspider.messages import Reach, Request
from rawspider.wire import dns, tcp
from rawspider.wire.connection import Connection
from rawspider.wire.loop import Loop
from rawspider.wire.settings import Settings

if TYPE_CHECKING:
    from rawspider.wire.tls import TLSClient


class Dial:
    """One attempt to connect, and the time that each phase of it took."""

    def __init__(
        self, loop: Loop, resolver: dns.Resolver, settings: Settings, connection: Connection
    ) -> None:
        self.spent = {"dns": 0.0, "connect": 0.0, "tls": 0.0}
        self._loop = loop
        self._resolver = resolver
        self._settings = settings
        self._connection = connection
        self._phase, self._doing, self._since = "dns", "", monotonic()

    def _begin(self, phase: str, doing: str = "") -> None:
        now = monotonic()
        self.spent[self._phase] += now - self._since
        self._phase, self._doing, self._since = phase, doing, now

    async def open(self, request: Request) -> None:
        """Raises FetchError, or OSError if the process is out of file descriptors."""
        connection, url = self._connection, request.url
        limit = min(self._settings.connect_timeout, self._settings.page_timeout)
        connection.request = request
        connection.silence, connection.deadline = inf, self._loop.now + limit
        try:
            if url.scheme == "https":  # Read the certificates before a socket takes a descriptor.
                self._tls_client(request.trusted)
            if self._settings.proxies:
                await self._connect_by_proxy(request)
            if not connection.is_open:
                addresses = await self._resolve(url.hostname, url.port, request.reach)
                await self._connect(addresses, url.port, f"{url.host}:{url.port}")
                connection.reach = dns.reach_of(connection.tcp.address) or Reach.PUBLIC
            if url.scheme == "https":
                await self._secure(url.hostname, url.port, request.trusted)
                connection.anonymous = self._settings.has_certificate and not request.trusted
        except TimeoutError:
            raise FetchError("timeout", f"timed out after {limit:g} s {self._doing}") from None
        except OSError as error:
            if tcp.out_of_descriptors(error):
                raise
            problem = (error.strerror or str(error)).lower()
            raise FetchError("connect", f"{problem} while {self._doing}") from None
        finally:
            self._begin(self._phase)

    async def _resolve(self, host: str, port: int, reach: Reach) -> list[str]:
        self._begin("dns", f"looking up {host}")
        addresses, source = await self._resolver.resolve(host, port, self._connection.deadline)
        self._connection.tell("resolve", host=host, addresses=list(addresses), source=source)
        return dns.within_reach(host, addresses, reach)

    async def _connect(self, addresses: Sequence[str], port: int, peer: str) -> None:
        connection = self._connection
        self._begin("connect", f"connecting to {peer}")
        stream = await tcp.connect(
            self._loop, addresses, port, connection.deadline, connection.tell
        )
        connection.attach(stream)

    async def _connect_by_proxy(self, request: Request) -> None:
        from rawspider.wire.proxy import http_tunnel, socks_tunnel

        assert self._settings.proxies is not None
        url, reach = request.url, request.reach
        if not (proxy := self._settings.proxies.choose(url)):
            return
        connection, host = self._connection, url.hostname
        # Unless we look the name up ourselves, only an address in the URL can be judged.
        if proxy.scheme == "socks5":
            host = (await self._resolve(host, url.port, reach))[0]
        if addresses := dns.self_evident(host):
            address = dns.within_reach(host, addresses, reach)[0]
            connection.reach = dns.reach_of(address) or Reach.PUBLIC

        connection.tell("proxy", scheme=proxy.scheme, host=proxy.host, port=proxy.port)
        addresses = await self._resolve(proxy.host, proxy.port, Reach.LINK_LOCAL)
        await self._connect(addresses, proxy.port, f"the proxy {proxy.host}:{proxy.port}")
        if proxy.scheme == "https":
            await self._secure(proxy.host, proxy.port, trusted=False)
        self._begin("connect", f"asking the proxy for {url.host}:{url.port}")
        if proxy.is_socks:
            await socks_tunnel(connection, proxy, host, url.port)
        elif url.scheme == "https":
            await http_tunnel(connection, proxy, request)
        else:
            connection.proxy_fields = proxy.fields

    def _tls_client(self, trusted: bool) -> TLSClient:
        self._begin("tls", "reading the certificates")
        try:
            return self._settings.tls(trusted)
        except ValueError as error:  # The environment names a bad file. Plain http still works.
            raise FetchError("tls", str(error)) from None

    async def _secure(self, host: str, port: int, trusted: bool) -> None:
        connection, client = self._connection, self._tls_client(trusted)
        self._begin("tls", f"starting TLS with {host}")
        tls = client.wrap(connection.stream, host, port)
        received = b""
        while not tls.handshake(received):
            if not (received := await connection.read()):
                raise FetchError("connect", f"{host} closed the connection in the TLS handshake")
        connection.stream = tls
        if connection.listener:
            connection.tell("tls", host=host, **tls.describe())
