"""The running totals of a crawl, for a progress line or a closing summary."""

from collections import Counter
from typing import NamedTuple

from rawspider.output import Output
from rawspider.page import Page, Skipped

MAX_LISTED = 10_000  # A dead host can break millions of links. The records have them all.


class Broken(NamedTuple):
    url: str  # As the page links to it, before any redirect.
    referrer: str | None
    cause: str


class Summary(Output):
    def __init__(self) -> None:
        self.pages = 0
        self.statuses: Counter[int] = Counter()
        self.errors: Counter[str] = Counter()  # By kind.
        self.skips: Counter[str] = Counter()  # By reason.
        self.notes: Counter[str] = Counter()
        self.size = 0  # Decoded bytes of the pages.
        self.received = 0  # Bytes of HTTP, with retries and robots.txt.
        self.connections = 0
        self.retries = 0
        self.saved = 0
        self.queued = 0  # Entries not yet finished.
        self.elapsed = 0.0
        self.broken_count = 0
        self.broken: list[Broken] = []
        self.answered = False  # Whether any seed led to a response.
        self.seed_failure: str | None = None  # Why the first seed that failed did.
        self.stopped_by: str | None = None  # "max_pages", "max_time" or "stop".

    def page(self, page: Page) -> None:
        self.pages += 1
        self.size += page.size
        if page.status:
            self.statuses[page.status] += 1
        if page.error:
            self.errors[page.error.kind] += 1
        if page.notes:
            self.notes.update(page.notes)
        if page.file:
            self.saved += page.status != 304
        if page.broken:
            cause = page.error.message if page.error else str(page.status)
            if page.redirects:
                cause += f" at {page.url}"
            self._add_broken(Broken((*page.redirects, str(page.url))[0], page.referrer, cause))

    def skipped(self, skipped: Skipped) -> None:
        self.skips[skipped.reason] += 1
        if skipped.reason == "invalid_url":
            self._add_broken(Broken(skipped.url, skipped.referrer, "invalid URL"))

    def _add_broken(self, broken: Broken) -> None:
        self.broken_count += 1
        if len(self.broken) < MAX_LISTED:
            self.broken.append(broken)
