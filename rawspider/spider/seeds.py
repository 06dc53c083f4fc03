"""From what the user names, a URL or a request, to an entry for the frontier."""

import re
from collections.abc import Iterable

from rawspider.errors import InvalidURL
from rawspider.frontier import PLAIN, Detail, Entry, Role
from rawspider.messages import Reach, Request
from rawspider.policy.admission import MAX_URL
from rawspider.policy.credentials import Credentials, basic_from
from rawspider.url import URL, resolve, split_userinfo

_HAS_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:(?![0-9]++(?:[/?#]|$)|(?<!mailto:)[^/@]++@)")
_BARE_HOST = r"(?://)?(?:[^\s/@]++@)?(?:\w[\w.-]*+|\[[^]]++\])(?::[0-9]++)?(?:[/?#]|$)"


def parse_url(text: str) -> URL:
    """A URL as a person types it, in normal form. Like curl, take a bare host to mean http."""
    if not isinstance(text, str):
        raise InvalidURL(f"a URL must be text, not {text!r}")
    typed = text.strip()
    try:
        if _HAS_SCHEME.match(typed):
            url = resolve(typed)
        elif re.match(_BARE_HOST, typed):
            url = resolve(f"http://{typed}")
        else:
            raise InvalidURL("it starts with neither http://, https:// nor a host name")
        if len(url) > MAX_URL:
            raise InvalidURL(f"it is over {MAX_URL:,} bytes long")
    except InvalidURL as error:
        raise InvalidURL(f"{shown(typed)!r} is not a valid URL: {error}") from None
    return URL(url)


def shown(text: str) -> str:
    """What may be a URL, fit for a message: not too long, and with any userinfo masked."""
    # A URL may be invalid just because its password has a slash in it.
    masked = re.sub(
        r"(?s)^(?!mailto:)((?:[^/]*//)?)([^/:]*+:.*|[^/]*)@",
        lambda m: f"{m[1]}{'*' * len(m[2])}@",
        text[:MAX_URL],
    )
    return masked if len(masked) <= 200 else masked[:200] + "..."


def detail_of(request: Request) -> Detail:
    plain = request.method == "GET" and request.body is None and request.context is None
    if plain and not request.headers and not request.again:
        return PLAIN
    return Detail(
        request.method, tuple(request.headers), request.body, request.context, request.again
    )


def entries_for(
    seeds: Iterable[str | Request], role: Role, trust: Credentials | None
) -> list[Entry]:
    """Raises ValueError for a bad URL. Given `trust`, the user's credentials may go to these."""
    entries, named = [], []
    for seed in seeds:
        text, request = (seed.url, seed) if isinstance(seed, Request) else (seed, None)
        url, userinfo = split_userinfo(str(parse_url(text)))
        named.append((URL(url), userinfo))
        detail = detail_of(request) if request else PLAIN
        if userinfo and not trust:
            detail = detail._replace(headers=(*detail.headers, basic_from(userinfo)))
        priority = request.priority if request else 0
        entries.append(Entry(url, 0, 0, priority, None, role, Reach.LINK_LOCAL.value, detail))
    if trust:
        trust.name(named)
    return entries
