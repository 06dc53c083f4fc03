"""The running totals of a crawl, for a progress line or a closing summary."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rawspider.output import Output
from rawspider.page import Page, Skipped

MAX_LISTED = 10_000  # A dead host can break millions of links. The records have them all.

_NUMBERS = "pages", "size", "received", "connections", "retries", "saved", "broken_count"
_COUNTERS = "statuses", "errors", "skips", "notes"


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
        self.resumed = False  # Whether it goes on from a stored crawl. The totals are of it all.
        self.earlier_pages = 0  # Those that the stored crawl had when this run began.

    def tally(self) -> Counter[str]:
        """Everything that adds up from run to run, under flat names such as `statuses 200`."""
        tally = Counter({name: getattr(self, name) for name in _NUMBERS})
        tally["answered"] = int(self.answered)
        for name in _COUNTERS:
            tally.update({f"{name} {key}": count for key, count in getattr(self, name).items()})
        return +tally

    def set_tally(self, tally: Mapping[str, int]) -> None:
        counters: dict[str, Counter[object]] = {name: Counter() for name in _COUNTERS}
        for flat, count in tally.items():
            name, _, key = flat.partition(" ")
            if count and name in counters:
                counters[name][int(key) if name == "statuses" else key] = count
        vars(self).update(counters, **{name: tally.get(name, 0) for name in _NUMBERS})
        self.answered = tally.get("answered", 0) > 0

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
