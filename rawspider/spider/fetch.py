"""One attempt at one request: the downloader's reports go in, and a page comes out."""

from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING

from rawspider.content.links import LinkFinder, kind_of
from rawspider.errors import FetchError, Skip
from rawspider.frontier import Entry
from rawspider.messages import End, Response
from rawspider.page import Page
from rawspider.policy import redirect, retry, robots
from rawspider.policy.pace import MAX_WAIT
from rawspider.spider.body import Body, Consumer, size_limit
from rawspider.spider.identity import Identity
from rawspider.spider.options import Options

if TYPE_CHECKING:
    from rawspider.content.sitemap import Sitemap, SitemapReader
    from rawspider.output.files import Draft, Folder

SNIFFED = 512  # Bytes that decide whether a body with no Content-Type is HTML.


class Plan:
    """What a crawl does with its bodies."""

    def __init__(self, options: Options, identity: Identity, done: Callable[[Fetch], None]) -> None:
        self.options = options
        self.identity = identity
        self.done = done
        self.folder: Folder | None = None
        self.into: Consumer | None = None  # Takes the final body in place of the page.


class Fetch:
    __slots__ = (
        "entry", "page", "end", "again", "wait", "cookies_changed", "userinfo", "sitemap",
        "_plan", "_sitemap_reader", "_body", "_finder", "_start", "_draft", "_poured",
    )  # fmt: skip

    def __init__(self, plan: Plan, entry: Entry, attempts: int) -> None:
        notes: list[str] = []
        self.entry = entry
        self.page = page = Page(entry, plan.identity.request_for(entry, notes), notes)
        page.attempts, page.name, page._override = (
            attempts,
            plan.options.name,
            plan.options.encoding,
        )
        self.end: End | None = None  # Stays None if no request was made.
        self.again = False  # Whether another attempt is due.
        self.wait: float | None = None  # What Retry-After asked for.
        self.cookies_changed = False
        self.userinfo = ""  # That of a redirect's target, which records must not show.
        self.sitemap: Sitemap | None = None
        self._sitemap_reader: SitemapReader | None = None
        self._plan = plan
        self._body: Body | None = None  # None while, or once, no body is wanted.
        self._finder: LinkFinder | None = None
        self._start = b""
        self._draft: Draft | None = None
        self._poured = False  # Bytes have gone where they cannot be taken back from.

    def prepare(self) -> None:
        """Give the user's hook its turn, which may raise Skip."""
        request, role, plan = self.page.request, self.entry.role, self._plan
        if plan.folder and role not in ("robots", "check"):
            plan.folder.make_conditional(request)
        if plan.options.on_request and role != "robots":
            plan.options.on_request(request)
            if request.url is not self.page.url:
                raise ValueError("on_request cannot change the URL: raise Skip, and add another")

    def head(self, response: Response) -> bool:
        """Decide what to do with the body. False if it is not wanted."""
        page, plan, role = self.page, self._plan, self.entry.role
        page.response, page.status = response, response.status
        page._set_type(response.headers.get("content-type", ""))
        self.cookies_changed = plan.identity.learn(response)
        try:
            if response.status >= 300:
                self.wait = retry.retry_after(response, time())
                self.again = self._may_retry(None, sent=True)
                if location := redirect.location_of(response):
                    page.location, self.userinfo = location
            if plan.options.on_headers and role != "robots" and not self.again:
                plan.options.on_headers(response)
            if role == "check":
                page.notes.append("body_not_read")
            else:
                self._open_body(response)
        except Skip:
            page.error = FetchError("skipped", "on_headers dropped the body")
        except FetchError as error:
            page.error = error
        return self._body is not None

    def _open_body(self, response: Response) -> None:
        page, plan, role = self.page, self._plan, self.entry.role
        options, success = plan.options, 200 <= response.status < 300
        pieces: list[bytes | bytearray] = []
        page._pieces = pieces
        if role == "robots":
            self._body = Body(response, robots.MAX_SIZE, page.notes)
            self._body.consumers.append(pieces.append)
            return

        final = not self.again and not (page.location and options.follow_redirects)
        pouring = plan.into is not None and final
        saving = plan.folder is not None and plan.folder.wants(response)
        body = Body(response, size_limit(options, pouring or saving), page.notes)
        body.refuse_if_announced_too_large(response)
        if plan.folder and saving:
            self._draft = plan.folder.draft(response)
            body.consumers.append(self._draft.write)
        else:
            body.consumers.append(self._pour if pouring else pieces.append)
        if success:
            body.consumers += self._readers()
        self._body = body

    def _pour(self, piece: bytes | bytearray) -> None:
        assert self._plan.into is not None
        self._poured = True
        self._plan.into(piece)

    def _readers(self) -> list[Consumer]:
        """What looks for URLs in this body."""
        options = self._plan.options
        if self.entry.role == "sitemap":
            from rawspider.content.sitemap import SitemapReader

            self._sitemap_reader = SitemapReader()
            return [self._read_sitemap]
        if self.entry.role == "get" or not options.follow_links:
            return []
        if self.page.content_type is None:
            return [self._sniff]
        self._choose_finder()
        return [self._finder.feed] if self._finder else []

    def _read_sitemap(self, piece: bytes | bytearray) -> None:
        assert self._sitemap_reader is not None
        self._sitemap_reader.feed(piece)
        if self._sitemap_reader.stopped and (error := self._sitemap_reader.close().error):
            raise error

    def _choose_finder(self) -> None:
        page, options = self.page, self._plan.options
        kind = kind_of(page.content_type, self._start[:SNIFFED])
        if kind == "html" or (kind == "css" and options.assets):
            self._finder = LinkFinder(
                kind,
                label=page._label,
                override=options.encoding,
                assets=options.assets or options.check,
                agent=self._plan.identity.agent,
            )
            if self._start:
                self._finder.feed(self._start)

    def _sniff(self, piece: bytes | bytearray) -> None:
        if self._finder:
            self._finder.feed(piece)
        elif len(self._start) < SNIFFED:
            self._start += piece
            if len(self._start) >= SNIFFED:
                self._choose_finder()

    def data(self, data: bytes | bytearray) -> bool:
        """Take a piece of the body. False if no more is wanted."""
        if self._body is None:
            return False
        try:
            self._body.feed(data)
        except FetchError as error:
            self.page.size, self.page.error, self._body = self._body.size, error, None
            return False
        return True

    def finish(self, end: End) -> None:
        page, body = self.page, self._body
        self.end = end
        page.timings, page.connection, page.trailers = end.timings, end.connection, end.trailers
        if end.notes:
            page.notes[:0] = end.notes
        if body or page.response is None:  # Else we ended it ourselves, and know why.
            page.error = end.error
        if body:
            try:
                body.close()
            except FetchError as error:
                page.error = page.error or error
            page.size = body.size
        if page.error and not self._poured:
            self.again |= self._may_retry(page.error.kind, end.sent)

        if self._plan.folder:
            self._store(self._plan.folder)
        if 0 < len(self._start) < SNIFFED:
            self._choose_finder()
        if self._finder and not self.again:
            page._found = found = self._finder.close()
            if found.guessed:
                page.notes.append("charset_guessed")
        if self._sitemap_reader:
            self.sitemap = self._sitemap_reader.close()
            page.error = page.error or self.sitemap.error
        self._body = self._finder = None
        self._plan.done(self)

    def _store(self, folder: Folder) -> None:
        page = self.page
        if draft := self._draft:
            self._draft = None
            if page.error is None:
                page.file, page._stored = draft.commit()
            else:
                page._pieces = [draft.abandon()]
        elif page.status == 304 and self._body and (copy := folder.copy_of(page.url)):
            # The links to follow are those of the body as it first came.
            page.file, page._stored = copy.file, copy.original
            page._set_type(copy.content_type)
            if readers := self._readers():
                with copy.original.open("rb") as file:
                    while piece := file.read(1024 * 1024):
                        readers[0](piece)

    def _may_retry(self, fault: str | None, sent: bool) -> bool:
        page = self.page
        if page.attempts > self._plan.options.retries or (self.wait or 0) > MAX_WAIT:
            return False
        return retry.worth_retrying(page.request.method, page.status, fault, sent)

    def abandon(self) -> None:
        """The crawl is over, and this fetch is not."""
        if self._draft:
            self._draft.abandon()
