"""The bytes of a request (RFC 9112 sections 2 and 3), built by hand."""

from collections.abc import Iterable

from rawspider.headers import is_token
from rawspider.messages import Request

# Servers expect a length with these methods even when there is no body (RFC 9110 section 8.6).
_EXPECT_BODY = ("POST", "PUT", "PATCH")
# Framing is ours to state: a length that disagreed with the body would smuggle a second request.
# And a proxy's password is for the proxy alone (RFC 9110 section 11.7.2).
_SET_ASIDE = ("content-length", "transfer-encoding", "proxy-authorization")

type Fields = list[tuple[str, str]]


def encode_head(method: str, target: str, fields: Iterable[tuple[str, str]]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields), "", ""]
    head = "\r\n".join(lines)
    if method != "GET" and not is_token(method):
        raise ValueError(f"{method!r} is not a valid method")
    if " " in target or not head.count("\r") == head.count("\n") == len(lines) - 1:
        raise ValueError("a request's target or headers hold a line break")
    return head.encode("latin-1")


def head_of(request: Request, proxy_fields: Fields | None) -> bytes:
    """The request's head: its headers in their order and case, with Host and a length added."""
    url, headers = request.url, request.headers
    fields, names = headers.items(), headers.names()
    if not names.isdisjoint(_SET_ASIDE):
        fields = [field for field in fields if field[0].lower() not in _SET_ASIDE]
    if "host" not in names:
        fields.insert(0, ("Host", url.authority))
    if request.body is not None or request.method in _EXPECT_BODY:
        fields.append(("Content-Length", str(len(request.body or b""))))
    if proxy_fields is None:
        return encode_head(request.method, url.target, fields)
    # A proxy is told the whole URL (section 3.2.2).
    fields += proxy_login(request, proxy_fields)
    return encode_head(request.method, url.origin + url.target, fields)


def proxy_login(request: Request, proxy_fields: Fields) -> Fields:
    """The Proxy-Authorization that the request brings, or else that from the proxy's URL."""
    own = [field for field in request.headers if field[0].lower() == "proxy-authorization"]
    return own or proxy_fields
