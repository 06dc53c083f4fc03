"""Which headers a request carries, and which origins may see the user's credentials."""

from binascii import b2a_base64
from collections.abc import Iterable, Sequence

from rawspider.policy.scope import without_www
from rawspider.policy.sites import registrable_domain
from rawspider.url import URL, origin_of, percent_decode

type Field = tuple[str, str]

# These say how to carry a message, never who sends it, even when the user gives them.
_HARMLESS_FAMILIES = (
    "user-agent",
    "accept",
    "content-",
    "if-",
    "access-control-",
    "sec-fetch-",
    "sec-ch-",
)
_HARMLESS = frozenset(
    {
        "host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
        "expect", "range", "referer", "origin", "location", "date", "cache-control", "pragma",
        "dnt", "from", "www-authenticate", "proxy-authenticate",
    }
)  # fmt: skip


def is_public(name: str) -> bool:
    """Whether a header that the user gave may go to any server. Any other might be a secret."""
    return name.lower().startswith(("user-agent", "accept"))


def is_harmless(name: str) -> bool:
    """Whether a header is known to hold no secret, though it may still be for one origin only."""
    return name.lower().startswith(_HARMLESS_FAMILIES) or name.lower() in _HARMLESS


def basic(user_and_password: bytes) -> Field:
    """RFC 7617."""
    if b":" not in user_and_password:
        user_and_password += b":"
    return "Authorization", "Basic " + b2a_base64(user_and_password, newline=False).decode()


def basic_from(userinfo: str) -> Field:
    return basic(percent_decode(userinfo))


def referer(referrer: str, origin: str) -> str | None:
    """What a browser tells `origin` of the page that linked to it (the Referrer Policy default)."""
    if referrer.startswith(origin + "/"):
        return referrer
    if referrer.startswith("https:") and not origin.startswith("https:"):
        return None
    return origin_of(referrer) + "/"


def merge_cookies(given: str | None, stored: str) -> str:
    """One Cookie header. A cookie that the server has set replaces the user's of the same name."""
    if not given:
        return stored
    names = {pair.partition("=")[0] for pair in stored.split("; ")}
    pairs = [pair.strip() for pair in given.split(";")]
    return "; ".join([stored, *(pair for pair in pairs if pair.partition("=")[0] not in names)])


def _forms_of(url: URL) -> set[str]:
    """An origin with its https and `www.` forms. An https origin has no http form."""
    host = without_www(url.authority)
    return {f"{scheme}://{www}{host}" for scheme in (url.scheme, "https") for www in ("", "www.")}


class Credentials:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = list(fields)
        self._public = [field for field in fields if is_public(field[0])]
        self.withholds = len(self._public) < len(fields)  # From origins that were not named.
        self._one_site = any(name.lower() in ("authorization", "cookie") for name, _ in fields)
        self._may_log_in = not all(is_harmless(name) for name, _ in fields)
        self._first_host: str | None = None
        self.named: list[tuple[str, str]] = []  # Each origin that was named, with its userinfo.
        self._trusted: set[str] = set()
        self._logins: dict[str, Field] = {}  # From the userinfo of seeds.

    @property
    def given(self) -> bool:
        return self._may_log_in or bool(self._logins)

    def name(self, seeds: Iterable[tuple[URL, str]]) -> None:
        """Trust the origins of these URLs, each given with its userinfo."""
        seeds = list(seeds)
        for url, _ in seeds if self._one_site else ():
            first = self._first_host or seeds[0][0].hostname
            if url.hostname != first and registrable_domain(url.hostname) != registrable_domain(
                first
            ):
                raise ValueError(
                    f"a password or cookie cannot go to several sites ({first} and {url.hostname}):"
                    " crawl them apart, or use a cookie file"
                )
        for url, userinfo in seeds:
            self._first_host = self._first_host or url.hostname
            if userinfo:
                self._logins.update(dict.fromkeys(_forms_of(url), basic_from(userinfo)))
            if userinfo or url.origin not in self._trusted:
                self._trusted |= _forms_of(url)
                self.named.append((url.origin, userinfo))

    def trusts(self, origin: str) -> bool:
        return origin in self._trusted

    def fields_for(self, origin: str) -> list[Field]:
        if origin not in self._trusted:
            return self._public.copy()
        if login := self._logins.get(origin):
            return [*(f for f in self._fields if f[0].lower() != "authorization"), login]
        return self._fields.copy()
