"""Requests and responses (RFC 9110 section 6), and what a downloader reports about them."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from rawspider import bodies
from rawspider.errors import FetchError
from rawspider.headers import Headers, HeaderSource, is_token
from rawspider.url import URL

# Sending one of these twice does no more than sending it once (section 9.2.2).
IDEMPOTENT = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})


class Reach(IntEnum):
    """The classes of address, from the least guarded to the most."""

    PUBLIC = 0
    PRIVATE = 1  # Loopback too.
    LINK_LOCAL = 2  # Where clouds hand out a machine's credentials.


class Request:
    """What to ask a server for. With a body, the method is POST unless you say otherwise."""

    __slots__ = (
        "url", "method", "headers", "body", "priority", "context", "again", "reach", "trusted",
    )  # fmt: skip

    def __init__(
        self,
        url: str,
        method: str | None = None,
        headers: HeaderSource = (),
        body: bytes | str | None = None,
        *,
        form: bodies.Fields | None = None,
        files: bodies.Files | None = None,
        json: Any = None,
        encoding: str = "utf-8",
        priority: int = 0,
        context: Any = None,
        again: bool = False,
    ) -> None:
        self.url = URL(url)
        self.headers = Headers(headers)
        self.body = body.encode(encoding) if isinstance(body, str) else body
        if built := bodies.build(self.body, form, files, json, encoding):
            media_type, self.body = built
            if form is not None and files is None and (method or "").upper() in ("GET", "HEAD"):
                page, query = url.partition("#")[0], self.body.decode()
                self.url, self.body = URL(f"{page}{'&' if '?' in page else '?'}{query}"), None
            elif "content-type" not in self.headers:
                self.headers.add("Content-Type", media_type)
        self.method = method.upper() if method else "GET" if self.body is None else "POST"
        if not is_token(self.method):
            raise ValueError(f"{method!r} is not a valid method")
        if not isinstance(priority, int):
            raise ValueError(f"priority must be a whole number, not {priority!r}")
        self.priority = priority
        self.context = context
        self.again = again
        # The spider sets these two for the downloader.
        self.reach = Reach.PUBLIC  # The most guarded class of address that it may connect to.
        self.trusted = False  # Whether the origin may see the user's client certificate.

    @classmethod
    def plain(cls, url: URL, headers: Headers, reach: Reach, trusted: bool) -> Request:
        """A GET from parts that are checked already, which is nearly every request of a crawl."""
        self = object.__new__(cls)
        self.url, self.method, self.headers, self.body = url, "GET", headers, None
        self.priority, self.context, self.again = 0, None, False
        self.reach, self.trusted = reach, trusted
        return self

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.url}>"


class Response:
    """The head of a reply. Its body follows in pieces."""

    __slots__ = (
        "request", "status", "headers", "reason", "version", "head", "reach", "transfer_codings",
    )  # fmt: skip

    def __init__(
        self,
        request: Request,
        status: int,
        headers: Headers,
        reason: str = "",
        version: str = "1.1",
        head: bytes = b"",
        reach: Reach = Reach.PUBLIC,
        transfer_codings: Sequence[str] = (),
    ) -> None:
        self.request = request
        self.status = status
        self.headers = headers
        self.reason = reason
        self.version = version
        self.head = head  # As it arrived, before any repair.
        self.reach = reach  # The class of the address that answered.
        self.transfer_codings = transfer_codings  # Those still on the body; never "chunked".

    @property
    def url(self) -> URL:
        return self.request.url

    @property
    def content_type(self) -> str | None:
        """The media type in lower case, without its parameters."""
        return parse_content_type(self.headers.get("content-type", ""))[0]

    def __repr__(self) -> str:
        return f"<Response {self.status} {self.url}>"


def codings_of(response: Response) -> list[str]:
    """Those that are on the body, in the order in which they were applied."""
    return [*response.headers.tokens("content-encoding"), *response.transfer_codings]


_MEDIA_TYPE = re.compile(r"(?:^|,)[ \t]*+([-+.\w]++/[-+.\w]++)((?:[^,\"]++|\"[^\"]*+\"?)*+)", re.A)
_CHARSET = re.compile(r"charset[ \t]*+=[ \t\"']*+([^\s;\"']++)", re.I)


@lru_cache(maxsize=64)
def parse_content_type(value: str) -> tuple[str | None, str | None]:
    """The media type and charset label. Of several types the last wins, as in browsers."""
    media_type = charset = None
    for name, parameters in _MEDIA_TYPE.findall(value):
        if name.lower() != media_type:
            media_type, charset = name.lower(), None
        if label := _CHARSET.search(parameters):
            charset = label[1]
    return media_type, charset


class Timings(NamedTuple):
    """Seconds. The first three are phases; the last two count from the start of the request."""

    dns: float = 0.0
    connect: float = 0.0
    tls: float = 0.0
    first_byte: float = 0.0
    total: float = 0.0


class End(NamedTuple):
    """How an exchange ended. Without an error, the body was whole."""

    error: FetchError | None = None
    notes: Sequence[str] = ()
    timings: Timings = Timings()
    connection: int | None = None
    opened: int = 0  # How many connections were made for it.
    received: int = 0  # Bytes of HTTP, head and framing included.
    sent: bool = True  # False if the server cannot have seen the request.
    trailers: Sequence[tuple[str, str]] = ()
    pipelines: bool = False  # Whether the host may now be given several requests a connection.


def note(notes: list[str], name: str) -> None:
    """Name a departure once, however often a reply repeats it."""
    if name not in notes:
        notes.append(name)


class WireEvent:
    """One thing that happened on a connection, at `time` seconds since the epoch."""

    __slots__ = ("time", "connection", "event", "request", "data", "details")

    def __init__(
        self,
        time: float,
        connection: int,
        event: str,
        request: Request | None = None,
        data: bytes = b"",
        **details: Any,
    ) -> None:
        self.time = time
        self.connection = connection
        self.event = event
        self.request = request
        self.data = data
        self.details = details

    def __repr__(self) -> str:
        return f"<WireEvent #{self.connection} {self.event} {len(self.data)} bytes {self.details}>"


type Report = tuple[Request, Response | bytes | bytearray | End] | tuple[None, WireEvent]


class Downloader(Protocol):
    """Carries requests to servers. It neither decompresses, retries nor follows redirects."""

    def start(self, request: Request) -> None:
        """Begin an exchange, without blocking."""

    def poll(self, timeout: float) -> Sequence[Report]:
        """Wait up to `timeout` seconds for news, and return it.

        Each request gets its `Response`, the pieces of its body, and one `End`, in that order.
        An `End` with an error may come at any point.
        """

    def cancel(self, request: Request) -> None:
        """Give an exchange up. Its `End` is still reported, with the error "cancelled"."""

    def wake(self) -> None:
        """Make `poll` return soon. This is the only method that other threads call."""

    def close(self) -> None:
        """Give up every exchange and connection. `start` may be called again afterwards."""
