"""One attempt at one request: the downloader's reports go in, and a page comes out."""

import re
from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING

from rawspider.errors import FetchError, Skip
from rawspider.frontier import Entry
from rawspider.messages import End, Request, Response
from rawspider.page import Page
from rawspider.policy import redirect, retry, robots
from rawspider.policy.pace import MAX_WAIT
from rawspider.spider.body import Body, Consumer, announced_size, size_limit
from rawspider.spider.identity import Identity
from rawspider.spider.options import Options
from rawspider.spider.scan import LinkScan, SitemapScan, scan_for
from rawspider.url import authority_of

if TYPE_CHECKING:
    from rawspider.content.sitemap import Sitemap
    from rawspider.output.file_index import Copy
    from rawspider.output.files import Draft, Folder

_QUOTES = re.compile("['\"@]").search  # Other text holds nothing that a server wrote.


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
        "entry", "page", "end", "again", "wait", "cookies", "userinfo", "sitemap",
        "_plan", "_body", "_pieces", "_scan", "_draft", "_copy", "_poured",
    )  # fmt: skip

    def __init__(self, plan: Plan, entry: Entry, attempts: int) -> None:
        notes: list[str] = []
        self.entry = entry
        self.cookies = plan.identity.cookies_for(entry.url)
        self.page = page = Page(entry, plan.identity.request_for(entry, self.cookies, notes), notes)
        page.attempts = attempts
        page.name, page._override = plan.options.name, plan.options.encoding
        self.end: End | None = None  # Stays None if no request was made.
        self.again = False  # Whether another attempt is due.
        self.wait: float | None = None  # What Retry-After asked for.
        self.userinfo = ""  # That of a redirect's target, which records must not show.
        self.sitemap: Sitemap | None = None
        self._plan = plan
        self._body: Body | None = None  # None while, or once, no body is wanted.
        self._pieces: list[bytes | bytearray] = []
        self._scan: LinkScan | SitemapScan | None = None
        self._draft: Draft | None = None
        self._copy: Copy | None = None  # The saved body that a 304 would stand for.
        self._poured = False  # Bytes have gone where they cannot be taken back from.

    def prepare(self) -> None:
        """Give the user's hook its turn, which may raise Skip."""
        request, role, plan = self.page.request, self.entry.role, self._plan
        if plan.options.on_request and role != "robots":
            plan.options.on_request(request)
            if request.url is not self.page.url:
                raise ValueError("on_request cannot change the URL: raise Skip, and add another")
            tidied = Request(request.url, request.method, request.headers, request.body)
            request.method, request.headers = tidied.method, tidied.headers
            request.body = tidied.body
        # An archive needs the body, even if the folder has it already.
        if plan.folder and role not in ("robots", "check") and not plan.options.warc:
            self._copy = plan.folder.make_conditional(request)

    def head(self, response: Response) -> bool:
        """Decide what to do with the body. False if it is not wanted."""
        page, plan, role = self.page, self._plan, self.entry.role
        page.response, page.status = response, response.status
        if self._copy and response.status == 304 and self._copy.content_type:
            # So that a hook judges the page as it did when it first came (RFC 9111 section 4.3.4).
            response.headers["Content-Type"] = self._copy.content_type
        page._set_type(response.headers.get("content-type", ""))
        plan.identity.learn(self.entry, response)
        try:
            if response.status >= 300:
                self.wait = retry.retry_after(response, time())
                self.again = self._may_retry(None, sent=True)
                if location := redirect.location_of(response):
                    page.location, self.userinfo = location
            if plan.options.on_headers and role != "robots" and not self.again:
                plan.options.on_headers(response)
                self._poured = plan.into is not None  # The hook may have written the head there.
            if plan.options.check and self._is_only_checked(response):
                page.notes.append("body_not_read")
            else:
                self._open_body(response)
        except Skip:
            page.error = FetchError("skipped", "on_headers dropped the body")
        except FetchError as error:
            page.error = error
        return self._body is not None

    def _is_only_checked(self, response: Response) -> bool:
        entry, kind = self.entry, self.page.content_type
        if entry.role == "check":  # But a site's own style sheets name assets that may be missing.
            return (
                kind != "text/css" or authority_of(entry.referrer or "//") != response.url.authority
            )
        # A download that is too large to hold is not thereby a broken link.
        limit = size_limit(self._plan.options, self._plan.folder is not None)
        return entry.role == "link" and kind != "text/html" and announced_size(response) > limit

    def _open_body(self, response: Response) -> None:
        page, plan, role = self.page, self._plan, self.entry.role
        options = plan.options
        page._pieces = self._pieces = []
        if role == "robots":
            self._body = Body(response, robots.MAX_SIZE, page.notes)
            self._body.consumers.append(self._keep)
            return

        final = not self.again and not (page.location and options.follow_redirects)
        pouring = plan.into is not None and final
        draft = plan.folder.draft(response) if plan.folder and role != "check" else None
        body = Body(response, size_limit(options, pouring or draft is not None), page.notes)
        body.refuse_if_announced_too_large(response)
        body.consumers.append(draft.write if draft else self._pour if pouring else self._keep)
        if 200 <= response.status < 300 and (scan := scan_for(page, options, plan.identity.agent)):
            self._scan = scan
            body.consumers.append(scan.feed)
        self._body, self._draft = body, draft

    def _keep(self, piece: bytes | bytearray) -> None:
        # An object for each read would make a one-byte drip weigh fifty times its size.
        if self._pieces and len(self._pieces[-1]) < 1024:
            piece = self._pieces.pop() + piece
        self._pieces.append(piece)

    def _pour(self, piece: bytes | bytearray) -> None:
        assert self._plan.into is not None
        self._poured = True
        self._plan.into(piece)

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
        # Without a body we ended it ourselves and know why, unless the reply was not ours at all.
        if body or page.response is None or (end.error and end.error.kind == "unanswered"):
            page.error = end.error
        if body:
            try:
                body.close()
            except FetchError as error:
                page.error = page.error or error
            page.size = body.size
        if page.error and not self._poured:
            self.again |= self._may_retry(page.error.kind, end.sent)
        elif page.error and page.error.kind == "unanswered":  # It cannot be asked for again.
            page.error = FetchError("protocol", page.error.message)

        if self._draft and page.error:
            self._drop_draft(self._draft)
        elif self._copy and page.status == 304 and page.error is None:
            self._restore(self._copy)
        if self._scan and not self.again:
            self.sitemap = self._scan.close()
        self._body = self._scan = None
        if (page.error or page.location) and _QUOTES(f"{page.error} {page.location}"):
            self._mask_secrets()
        self._plan.done(self)

    def _mask_secrets(self) -> None:
        """A message may quote a line of the head, and a redirect out of HTTP keeps its userinfo."""
        from rawspider.output.mask import Mask

        page, options = self.page, self._plan.options
        if not options.keep_secrets:
            mask = Mask(name for name, _ in options.headers).text
            page.error = page.error and FetchError(page.error.kind, mask(page.error.message))
            if page.location and not page.location.startswith(("http://", "https://")):
                page.location = mask(page.location)

    def save(self) -> None:
        """Give the body its file: only as the page is handed over, so that none goes untold."""
        if draft := self._draft:
            try:
                draft.commit(self.page)
            except FetchError as error:
                self.page.error = error
                self._drop_draft(draft)
            self._draft = None

    def _drop_draft(self, draft: Draft) -> None:
        self.page._pieces, self._draft = [draft.abandon()], None

    def _restore(self, copy: Copy) -> None:
        """The page has not changed, so its links are those of the body that was saved."""
        page, plan = self.page, self._plan
        assert plan.folder is not None
        try:
            pieces = plan.folder.restore(page, copy)
            if scan := scan_for(page, plan.options, plan.identity.agent):
                self._scan = scan
                for piece in pieces:
                    scan.feed(piece)
        except FetchError as error:
            page.error = error

    def _may_retry(self, fault: str | None, sent: bool) -> bool:
        page = self.page
        if page.attempts > self._plan.options.retries or (self.wait or 0) > MAX_WAIT:
            return False
        return retry.worth_retrying(page.request.method, page.status, fault, sent)

    def abandon(self) -> None:
        """The crawl is over, and this fetch is not."""
        if self._draft:
            self._draft.abandon()
