"""What the user's code receives. Nothing is decoded or parsed until it is asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from rawspider.content import charset, html
from rawspider.content.links import XHTML, LinkFinder, kind_of
from rawspider.errors import FetchError
from rawspider.frontier import Entry, Visit
from rawspider.headers import Headers
from rawspider.messages import Request, Response, Timings, parse_content_type
from rawspider.url import URL, resolve

if TYPE_CHECKING:
    from pathlib import Path

    from rawspider.content.forms import Form
    from rawspider.content.links import Found
    from rawspider.content.select import Document, Element, Scraper

MAX_IN_MEMORY = 64 * 1024**2  # A decoded body. Parsed, it takes many times that.


class Skipped(NamedTuple):
    """A URL that was refused without a request, and the name of the reason."""

    url: str
    referrer: str | None
    reason: str


class Page:
    """The outcome of one request. A failure is data here: see `ok` and `error`."""

    response: Response | None = None
    status: int | None = None
    error: FetchError | None = None  # Set whenever the body is not whole.
    content_type: str | None = None
    size: int = 0  # Decoded bytes.
    location: str | None = None  # Where a redirect leads.
    timings: Timings = Timings()
    attempts: int = 1
    connection: int | None = None
    trailers: Sequence[tuple[str, str]] = ()
    name: str | None = None  # The spider's.
    file: Path | None = None  # Where `save` put the body.
    rows: list[dict[str, Any]] | None = None  # One for each match of `each`.

    # The spider fills these in.
    _pieces: Sequence[bytes | bytearray] = ()
    _stored: Path | None = None  # Holds the body in place of `_pieces`.
    _label: str | None = None  # The charset that the headers name.
    _override: str | None = None  # The charset that the user insists on.
    _found: Found | None = None
    _follow: Callable[[Page, Request], None] | None = None

    def __init__(self, entry: Entry, request: Request, notes: list[str]) -> None:
        self._entry = entry
        self.request = request
        self.url: URL = request.url
        self.depth = entry.depth
        self.referrer = entry.referrer
        self.notes = notes
        self.fields: dict[str, Any] = {}

    @classmethod
    def from_bytes(
        cls, body: bytes, url: str, content_type: str = "text/html", encoding: str | None = None
    ) -> Page:
        """A page that you have already, such as a file, as if it had come from `url`."""
        if not isinstance(body, bytes | bytearray):
            raise ValueError("body must be bytes: encode text first")
        url = resolve(url)
        page = cls(Entry(url), Request(url), [])
        page.status, page.size, page._pieces, page._override = 200, len(body), [body], encoding
        page._set_type(content_type)
        return page

    def __repr__(self) -> str:
        outcome = self.error.kind if self.error else self.status
        return f"<Page {outcome} {self.url}>"

    def _set_type(self, content_type: str) -> None:
        self.content_type, self._label = parse_content_type(content_type)

    @property
    def ok(self) -> bool:
        """Whether the whole reply came, with a status below 400."""
        return self.error is None and self.status is not None and self.status < 400

    @property
    def broken(self) -> bool:
        """Whether a link to here is broken. A body that the user's own hook dropped is not."""
        guessed = self._entry.role == "sitemap" and self.referrer is None
        if guessed and self.status is not None and self.status < 429:
            return False  # There is no sitemap, and nothing said that there was.
        return (self.status or 0) >= 400 or bool(self.error and self.error.kind != "skipped")

    @property
    def headers(self) -> Headers:
        return self.response.headers if self.response else Headers()

    @property
    def context(self) -> Any:
        """The user's own data, from the request."""
        return self.request.context

    @property
    def redirects(self) -> tuple[str, ...]:
        """The URLs that redirected here, first to last."""
        return self._entry.detail.redirects

    @property
    def cookies(self) -> dict[str, str]:
        """The cookies that this response sets."""
        from rawspider.policy.cookies import pair_of

        return dict(filter(None, map(pair_of, self.headers.get_all("set-cookie"))))

    @cached_property
    def body(self) -> bytes:
        """The body, decompressed. With an error, as much of it as arrived."""
        body = self._stored.read_bytes() if self._stored else b"".join(self._pieces)
        self._pieces = ()
        return body

    @cached_property
    def _kind(self) -> charset.Kind | None:
        return kind_of(self.content_type, b"" if self.content_type else self.body)

    @cached_property
    def encoding(self) -> str:
        """The charset of the body: by BOM, header or meta; else UTF-8 if valid, or windows-1252."""
        return self._found.encoding if self._found else self._decoded[1]

    @cached_property
    def _decoded(self) -> tuple[str, str]:
        return charset.decode(self.body, self._kind, self._label, self._override)

    @property
    def text(self) -> str:
        return self._decoded[0]

    @property
    def _markup(self) -> str:
        return html.from_xhtml(self.text) if self.content_type == XHTML else self.text

    @cached_property
    def visible_text(self) -> str:
        """What a reader of the page sees, a line for each block."""
        from rawspider.content.visible import visible_text

        return visible_text(self._markup) if self._kind == "html" else self.text

    def json(self) -> Any:
        """The body as JSON, unwrapped if it is JSONP. Raises ValueError if it is neither."""
        from rawspider.content.jsonp import loads

        return loads(self.text)

    @cached_property
    def _document(self) -> Document:
        from rawspider.content.select import Document

        return Document(self._markup, self.url, self.encoding)

    def select(self, css: str) -> list[Element]:
        """The elements that match a CSS selector. Needs the `select` extra."""
        return self._document.select(css)

    def _scrape(self, scraper: Scraper) -> None:
        if self._stored and self._stored.stat().st_size > MAX_IN_MEMORY and self._kind == "html":
            problem = (
                f"the page was saved, but is over {MAX_IN_MEMORY:,} bytes, too large to scrape"
            )
            self.error = FetchError("too_large", problem)
        if not self.ok:  # It keeps its ordinary record, which says why.
            return
        rows = scraper.rows(self._document) if self._kind == "html" and not self.location else []
        if scraper.each:
            self.rows = rows
        elif rows:
            self.fields.update(rows[0])

    @cached_property
    def forms(self) -> list[Form]:
        from rawspider.content.forms import parse_forms

        return parse_forms(self._markup, self.url, self.encoding) if self._kind == "html" else []

    def _scan(self, assets: bool) -> Found | None:
        if self._kind is None:
            return None
        finder = LinkFinder(
            self._kind,
            label=self._label,
            override=self._override,
            assets=assets,
            xml=self.content_type == XHTML,
        )
        finder.feed(self.body)
        return finder.close()

    @cached_property
    def _references(self) -> Found | None:
        return self._found or self._scan(assets=False)

    @cached_property
    def links(self) -> list[URL]:
        """The http(s) URLs that the page links to: absolute, without fragments, once each."""
        return list(map(URL, self._references.urls(self.url))) if self._references else []

    @cached_property
    def assets(self) -> list[URL]:
        """The URLs of the images, scripts, media and styles that the page or style sheet uses."""
        if not (found := self._scan(assets=True)):
            return []
        base = found.base_url(self.url)
        urls = dict.fromkeys(found.resolve(raw, base) for raw in found.assets)
        return [URL(url) for url in urls if url]

    def follow(self, target: str | Request) -> None:
        """Add a link, or a whole request, to the crawl, one level below this page."""
        if self._follow is None:
            raise RuntimeError("only a page from a crawl can follow a link: use Spider.get")
        if not isinstance(target, str | Request):
            raise ValueError(f"follow takes a URL or a Request, not {target!r}")
        self._follow(self, Request(target) if isinstance(target, str) else target)

    @property
    def visit(self) -> Visit:
        """What is kept of this page once its body is gone."""
        error = self.error
        return Visit(
            self._entry.url,
            self.status,
            self.depth,
            self.referrer,
            self.content_type,
            self.size,
            self.location,
            error.kind if error else None,
            error.message if error else None,
        )
