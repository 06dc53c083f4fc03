"""The crawl itself: an ordinary loop that starts what is allowed, polls, and hands on pages."""

from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from rawspider.frontier import Counts, Entry
from rawspider.frontier.memory import MemoryFrontier
from rawspider.output.summary import Summary
from rawspider.page import Page, Skipped
from rawspider.spider.dispatch import Dispatcher
from rawspider.spider.fetch import Fetch
from rawspider.spider.keeper import keeper_for
from rawspider.spider.results import Results
from rawspider.spider.session import Session

if TYPE_CHECKING:
    from rawspider.content.select import Scraper

TICK = 0.1  # Seconds between flushes of the outputs, and between reports of progress.


class Crawl:
    def __init__(self, session: Session, added: deque[Entry], scraper: Scraper | None) -> None:
        options = self._options = session.options
        self.summary = summary = Summary()
        self.stopping = False
        self._session = session
        self._added = added  # Seeds from `Spider.add`.
        self._keeper = keeper = keeper_for(session, summary, self._must_stop)
        self._frontier = keeper.frontier
        self._results = results = Results(session, keeper, summary, added, scraper)
        self._dispatcher = Dispatcher(
            session, self._frontier, summary, results.refused, options.max_pages
        )
        self._dispatcher.before_request = keeper.before_request
        self._clock = 0.0  # When `summary.elapsed` was last brought up to date.
        self._deadline = inf

    def pages(self, seeds: list[Entry]) -> Generator[Page]:
        session, keeper = self._session, self._keeper
        results, dispatcher = self._results, self._dispatcher
        with keeper.opened(seeds), ExitStack() as closing:
            self._begin(seeds, closing)
            next_tick = 0.0
            while True:
                results.admit_what_was_asked_for()
                keeper.tend()
                counts, now = self._frontier.counts(), monotonic()
                if now >= next_tick:
                    self._tick(counts)
                    next_tick = now + TICK
                if self._is_over(counts):
                    break
                dispatcher.start(counts)
                wait = min(next_tick, self._deadline) - now
                with keeper.polling:
                    session.poll(min(wait, dispatcher.patience(), keeper.patience()))
                # Nothing new starts until the user has taken these, so a slow user slows the crawl.
                while dispatcher.finished and not self.stopping:
                    yield from self._hand_over(dispatcher.finished.popleft())
            self._list_leftovers()

    def _hand_over(self, fetch: Fetch) -> Generator[Page]:
        results, keeper = self._results, self._keeper
        fetch.save()
        hop = results.hop_from(fetch)
        delivered = False
        try:
            with keeper.away:
                results.run_pipeline(fetch.page)
                delivered = True
                yield fetch.page
        except BaseException:  # The user's code has ended the crawl on this page.
            if delivered and not keeper.redelivers:
                results.record(fetch, hop, self._dispatcher)
            raise
        results.record(fetch, hop, self._dispatcher)
        keeper.tend()

    def _begin(self, seeds: list[Entry], closing: ExitStack) -> None:
        results = self._results
        results.open_folder(self._dispatcher, closing)
        closing.enter_context(self._session)
        results.open_outputs(self._dispatcher, closing)
        self._clock = monotonic()
        self._deadline = self._clock + (self._options.max_time or inf)
        closing.enter_context(
            self._keeper.running(seeds, results.intake, self._dispatcher.pace, results.outputs)
        )
        closing.callback(self._close)
        seeds.clear()  # There may be millions.

    def _must_stop(self) -> bool:
        return self.stopping or monotonic() >= self._deadline

    def _is_over(self, counts: Counts) -> bool:
        if counts.taken == counts.queued == 0 and not (self._options.wait_for_more or self._added):
            return True
        if self._must_stop():
            self.summary.stopped_by = "stop" if self.stopping else "max_time"
        elif counts.taken == 0 and self._dispatcher.budget_spent(counts):
            self.summary.stopped_by = "max_pages"
        return self.summary.stopped_by is not None

    def _list_leftovers(self) -> None:
        """Give a reason for each URL that a limit left in the queue, which is about to be lost."""
        options, reason = self._options, self.summary.stopped_by
        lost = options.frontier is None and options.state is None
        if (
            lost
            and reason in ("max_pages", "max_time")
            and (options.show_skipped or options.on_skip)
        ):
            assert isinstance(self._frontier, MemoryFrontier)
            self._dispatcher.close()
            for entry in self._frontier:
                self._results.skipped(Skipped(entry.url, entry.referrer, reason))

    def _tick(self, counts: Counts) -> None:
        self._update_summary(counts)
        for output in self._results.outputs:
            output.flush()
        if self._options.on_progress:
            self._options.on_progress(self.summary)

    def _update_summary(self, counts: Counts) -> None:
        self.summary.queued = counts.queued + counts.taken
        before, self._clock = self._clock, monotonic()
        self.summary.elapsed += self._clock - before

    def _close(self) -> None:
        self._results.ended = True
        self._dispatcher.close()
        self._update_summary(self._frontier.counts())
        summary = self.summary
        if summary.stopped_by == "max_pages" and not summary.queued:
            summary.stopped_by = None
        ending = f"stopped by {summary.stopped_by}" if summary.stopped_by else "ended"
        self._session.log.say(
            "INFO", f"{ending} after {summary.pages} pages, with {summary.queued} left"
        )
