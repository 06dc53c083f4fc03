"""Cookies (RFC 6265), with the protections that its revision, RFC 6265bis, adds.

Header values are `str` decoded as latin-1, so a cookie goes back as the bytes that came.
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from rawspider.policy.dates import parse_date
from rawspider.policy.sites import is_address, is_public_suffix, registrable_domain
from rawspider.url import URL

# Browsers' limits (RFC 6265bis): a longer name and value, or a longer attribute, is ignored.
MAX_PAIR_SIZE = 4096
MAX_ATTRIBUTE_SIZE = 1024

# The count is Chromium's. The size is past what servers accept in the head of a request.
MAX_DOMAIN_COOKIES = 180
MAX_DOMAIN_SIZE = 64 * 1024

# Room for a wide crawl, and a bound on the memory that endless subdomains can take.
MAX_COOKIES = 100_000
MAX_JAR_SIZE = 32 * 1024 * 1024

# The end of the year 9999, the last date that Expires can name.
LAST_DATE = 253_402_300_799.0

_SPACE = " \t"

type _Key = tuple[str, str, str, bool]


class Cookie(NamedTuple):
    """One stored cookie (section 5.3)."""

    name: str
    value: str
    domain: str  # A normalised host name, with no leading dot.
    path: str = "/"
    expires: float | None = None  # Seconds since 1970; None lasts for the session.
    host_only: bool = True
    secure: bool = False
    http_only: bool = False

    @property
    def key(self) -> _Key:
        """A cookie replaces the one with the same key."""
        return self.domain, self.path, self.name, self.host_only

    @property
    def size(self) -> int:
        return len(self.name) + len(self.value) + len(self.domain) + len(self.path)

    def expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now

    def fault(self) -> str | None:
        """Why this cookie cannot go into a request or a file, if so. It quotes nothing."""
        if not self.name:
            return "the cookie has no name"
        if len(self.name) + len(self.value) > MAX_PAIR_SIZE:
            return f"the cookie's name and value are longer than {MAX_PAIR_SIZE} bytes"
        if re.search(r"[^ -~\x80-\xff]", self.name + self.value + self.domain + self.path):
            return "the cookie holds a control character, or one outside latin-1"
        if "=" in self.name or ";" in self.name + self.value:
            return "the cookie holds a ';', or its name holds a '='"
        if not self.path.startswith("/"):
            return "the cookie's path does not start with '/'"
        return None


class CookieJar:
    """Cookies filed by domain, so a request looks only at those of its host and its parents."""

    def __init__(self) -> None:
        # The domain used longest ago is first, and in a domain the cookie set longest ago.
        # Beside each cookie is its place in the order of creation.
        self._domains: OrderedDict[str, dict[_Key, tuple[int, Cookie]]] = OrderedDict()
        self._places = count()
        self._count = 0
        self._size = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Cookie]:
        """Oldest first. An expired cookie stays until a request to its domain finds it so."""
        entries = sorted(entry for held in self._domains.values() for entry in held.values())
        return (cookie for _, cookie in entries)

    def store(self, url: URL, set_cookie_values: Iterable[str], now: float) -> bool:
        """Take the cookies of one response. True if that changed what would be sent."""
        before: dict[_Key, tuple[str, bool] | None] = {}
        for text in set_cookie_values:
            cookie = _parse(text, url, now)
            if cookie is None or (url.scheme != "https" and self._needs_https(cookie, now)):
                continue
            before.setdefault(cookie.key, self._state(cookie.key, now))
            if cookie.expired(now):
                self._remove(cookie.key)
            else:
                self._insert(cookie)
        return any(self._state(key, now) != state for key, state in before.items())

    def add(self, cookie: Cookie) -> None:
        """Take a cookie from the user, who may set one for any domain."""
        if fault := cookie.fault():
            raise ValueError(fault)
        self._insert(cookie)

    def header(self, url: URL, now: float) -> str | None:
        """The value of the Cookie header for a request (section 5.4), if there is one."""
        host, path, secure = url.hostname, url.path, url.scheme == "https"
        chosen = sorted(
            (-len(cookie.path), place, f"{cookie.name}={cookie.value}")
            for place, cookie in self._within_reach(host, now)
            if (cookie.domain == host or not cookie.host_only)
            and (secure or not cookie.secure)
            and _path_matches(path, cookie.path)
        )
        return "; ".join(pair for _, _, pair in chosen) or None

    def _within_reach(self, host: str, now: float) -> Iterator[tuple[int, Cookie]]:
        """The live cookies of a host and its parent domains. Expired ones go on the way."""
        for domain in _domains_of(host):
            if held := self._domains.get(domain):
                self._domains.move_to_end(domain)
                for place, cookie in list(held.values()):
                    if cookie.expired(now):
                        self._remove(cookie.key)
                    else:
                        yield place, cookie

    def _needs_https(self, cookie: Cookie, now: float) -> bool:
        """Anyone on the path can forge http, so it may not set, replace or hide a Secure cookie."""
        return cookie.secure or any(
            old.secure and old.name == cookie.name and _path_matches(cookie.path, old.path)
            for _, old in self._within_reach(cookie.domain, now)
        )

    def _state(self, key: _Key, now: float) -> tuple[str, bool] | None:
        """As much of a stored cookie as shows in requests."""
        _, cookie = self._domains.get(key[0], {}).get(key, (0, None))
        return None if cookie is None or cookie.expired(now) else (cookie.value, cookie.secure)

    def _insert(self, cookie: Cookie) -> None:
        place = self._remove(cookie.key)  # A new value keeps the place of the old.
        held = self._domains.setdefault(cookie.domain, {})
        held[cookie.key] = (next(self._places) if place is None else place, cookie)
        self._domains.move_to_end(cookie.domain)
        self._count += 1
        self._size += cookie.size

        while (
            len(held) > MAX_DOMAIN_COOKIES
            or sum(other.size for _, other in held.values()) > MAX_DOMAIN_SIZE
        ):
            # Secure cookies go last, or http could push them out.
            self._remove(min(held, key=lambda key: held[key][1].secure))
        while self._count > MAX_COOKIES or self._size > MAX_JAR_SIZE:
            idlest = next(iter(self._domains.values()))
            self._remove(next(iter(idlest)))

    def _remove(self, key: _Key) -> int | None:
        """Drop a cookie, if it is there, and give the place that it had."""
        held = self._domains.get(key[0], {})
        if key not in held:
            return None
        place, cookie = held.pop(key)
        if not held:
            del self._domains[cookie.domain]
        self._count -= 1
        self._size -= cookie.size
        return place


def pair_of(set_cookie_value: str) -> tuple[str, str] | None:
    """The name and value in a Set-Cookie header, or None if it has none (section 5.2)."""
    name, equals, value = set_cookie_value.partition(";")[0].partition("=")
    name = name.strip(_SPACE)
    return (name, value.strip(_SPACE)) if name and equals else None


def _parse(text: str, url: URL, now: float) -> Cookie | None:
    """The cookie that a Set-Cookie header from `url` sets, or None if it must be ignored."""
    if (pair := pair_of(text)) is None:
        return None
    expires = max_age = None
    domain = path = ""
    secure = http_only = False
    for attribute in text.split(";")[1:]:
        name, _, value = attribute.partition("=")
        value = value.strip(_SPACE)
        if len(value) > MAX_ATTRIBUTE_SIZE:
            continue
        match name.strip(_SPACE).lower():
            case "expires" if (date := parse_date(value)) is not None:
                expires = date
            case "max-age" if re.fullmatch(r"-?[0-9]+", value):
                max_age = float(value)
            case "domain" if value:
                domain = value.removeprefix(".").lower()
            case "path":
                path = value
            case "secure":
                secure = True
            case "httponly":
                http_only = True
    if max_age is not None:
        expires = min(now + max_age, LAST_DATE)

    prefix = pair[0].lower()
    if prefix.startswith(("__secure-", "__host-")) and not secure:
        return None
    if prefix.startswith("__host-") and (domain or path != "/"):
        return None

    host = url.hostname
    if domain == host and (is_address(host) or is_public_suffix(host)):
        domain = ""  # Section 5.3, step 5: it holds for this host alone.
    if domain and not _may_share(host, domain):
        return None
    if not path.startswith("/"):
        path = url.path.rpartition("/")[0] or "/"
    cookie = Cookie(*pair, domain or host, path, expires, not domain, secure, http_only)
    return None if cookie.fault() else cookie


def _may_share(host: str, domain: str) -> bool:
    """Whether `host` may set a cookie for all of `domain`: only within its own site."""
    return domain in _domains_of(host) and len(domain) >= len(registrable_domain(host))


def _domains_of(host: str) -> Iterator[str]:
    """Each domain that `host` domain-matches (section 5.1.3): itself, then its parents."""
    yield host
    if not is_address(host):
        while host := host.partition(".")[2]:
            yield host


def _path_matches(path: str, cookie_path: str) -> bool:
    """Section 5.1.4: the cookie's path is a prefix that ends at a segment's edge."""
    return path.startswith(cookie_path) and (
        cookie_path.endswith("/") or path[len(cookie_path) : len(cookie_path) + 1] in ("", "/")
    )
