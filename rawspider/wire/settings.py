"""What the user chose about the wire: timeouts, addresses, proxies and trust."""

from typing import TYPE_CHECKING

from rawspider.url import URL, resolve
from rawspider.wire.dns import Lookup, Pinned, reach_of

if TYPE_CHECKING:
    from rawspider.wire.proxy import Proxies
    from rawspider.wire.tls import TLSClient


class Settings:
    def __init__(
        self,
        *,
        connect_timeout: float,
        timeout: float,
        page_timeout: float,
        pinned: Pinned,
        lookup: Lookup,
        proxies: Proxies | None,
        cacert: str | None,
        insecure: bool,
        cert: str | None,
        key: str | None,
    ) -> None:
        self.connect_timeout = connect_timeout
        self.timeout = timeout
        self.page_timeout = page_timeout
        self.pinned = pinned
        self.lookup = lookup
        self.proxies = proxies
        self._trust = cacert, insecure
        self._identity = cert, key
        self.has_certificate = cert is not None
        self._tls: dict[bool, TLSClient] = {}
        if cacert or cert:
            self.tls(trusted=True)  # A file that is no good is refused now, not in mid-crawl.

    def tls(self, trusted: bool) -> TLSClient:
        """The TLS client, made when first needed. Only a trusted origin learns who we are."""
        identify = trusted and self.has_certificate
        if identify not in self._tls:
            from rawspider.wire.tls import TLSClient

            cert, key = self._identity if identify else (None, None)
            self._tls[identify] = TLSClient(*self._trust, cert, key)
        return self._tls[identify]


def parse_pin(text: str) -> tuple[tuple[str, int], list[str]]:
    """One `--resolve` entry, in curl's form."""
    host, _, rest = text.strip().partition(":")
    port, _, listed = rest.partition(":")
    addresses = [address.strip("[] ") for address in listed.split(",")]
    if not (host and port.isdecimal()) or None in map(reach_of, addresses):
        raise ValueError(f"resolve takes HOST:PORT:ADDRESS[,ADDRESS...], not {text!r}")
    return (host if host == "*" else URL(resolve(f"http://{host}/")).hostname, int(port)), addresses
