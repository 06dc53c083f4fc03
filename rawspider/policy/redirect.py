"""Redirects (RFC 9110 section 15.4): where one leads, and what the next request keeps."""

from collections.abc import Sequence

from rawspider.errors import FetchError, InvalidURL, UnsupportedScheme
from rawspider.messages import Response
from rawspider.policy.credentials import Field, is_public
from rawspider.url import origin_of, resolve, split_userinfo

STATUSES = frozenset({301, 302, 303, 307, 308})
_HIGH_BYTES = {byte: f"%{byte:02X}" for byte in range(0x80, 0x100)}


def location_of(response: Response) -> tuple[str, str] | None:
    """Where the response redirects to, and that URL's userinfo. Another scheme stays as given."""
    if response.status not in STATUSES:
        return None
    values = set(response.headers.get_all("location"))
    if len(values) > 1:
        raise FetchError("bad_redirect", "the redirect has several different Location headers")
    if not (value := "".join(values)):
        return None
    # Browsers escape the bytes as they came, whatever their charset.
    text = value.translate(_HIGH_BYTES)
    try:
        return split_userinfo(resolve(text, response.url))
    except UnsupportedScheme:
        return text, ""
    except InvalidURL as error:
        raise FetchError("bad_redirect", f"cannot redirect to {text[:80]!r}: {error}") from None


def next_method(status: int, method: str) -> str:
    """303 asks for a GET, and browsers have always read 301 and 302 so after a POST."""
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        return "GET"
    return method


def next_headers(fields: Sequence[Field], url: str, target: str, body: bool) -> tuple[Field, ...]:
    """A request's own headers stay with its origin (or its https form), and with its body."""
    same_origin = origin_of(target) in (origin_of(url), origin_of(url).replace("http:", "https:"))

    def kept(name: str) -> bool:
        return body if name.lower().startswith("content-") else same_origin or is_public(name)

    return tuple(field for field in fields if kept(field[0]))


class RedirectMap:
    """Finds the loops that the seen set hides, where no one chain goes all the way round."""

    MAX_SIZE = 50_000

    def __init__(self) -> None:
        self._targets: dict[str, str] = {}

    def closes_loop(self, url: str, target: str) -> bool:
        """Record a redirect, and say whether earlier ones lead from its target back to it."""
        if len(self._targets) >= self.MAX_SIZE:
            self._targets.clear()
        self._targets[url] = at = target
        for _ in range(20):  # A loop that is not ours could be followed for ever.
            at = self._targets.get(at, "")
            if at == url:
                return True
            if not at:
                break
        return False
