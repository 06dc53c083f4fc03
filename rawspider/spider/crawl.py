"""The crawl itself: an ordinary loop that starts what is allowed, polls, and hands on pages."""

from collections import deque
from collections.abc import Generator
from contextlib import ExitStack, suppress
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from rawspider.errors import FetchError, Skip
from rawspider.frontier import Counts, Entry, Frontier
from rawspider.frontier.memory import MemoryFrontier
from rawspider.messages import Request
from rawspider.output import Output
from rawspider.output.records import FORMATS, format_for
from rawspider.output.sink import Sink
from rawspider.output.summary import Summary
from rawspider.page import Page, Skipped
from rawspider.policy.redirect import RedirectMap
from rawspider.spider.discovery import Discovery
from rawspider.spider.dispatch import Dispatcher
from rawspider.spider.fetch import Fetch
from rawspider.spider.hops import loop_error, next_hop
from rawspider.spider.intake import Intake
from rawspider.spider.session import Session
from rawspider.url import origin_of

if TYPE_CHECKING:
    from rawspider.content.select import Scraper

TICK = 0.1  # Seconds between flushes of the outputs, and between reports of progress.


class Crawl:
    def __init__(self, session: Session, seeds: deque[Entry], scraper: Scraper | None) -> None:
        options = self._options = session.options
        self.summary = Summary()
        self.stopping = False
        self._session = session
        self._seeds = seeds  # Other threads append to these two.
        self._follows: deque[tuple[Page, Request]] = deque()
        self._scraper = scraper
        self._frontier: Frontier = (
            MemoryFrontier() if options.frontier is None else options.frontier
        )
        self._intake = Intake(options, self._frontier, self._skipped)
        self._discovery = Discovery(options, self._intake, session.identity.agent)
        self._dispatcher = Dispatcher(
            session, self._frontier, self.summary, self._refused, options.max_pages
        )
        self._redirects = RedirectMap()
        self._outputs: list[Output] = []
        self._began = 0.0

    def pages(self) -> Generator[Page]:
        with self._session as session, ExitStack() as closing:
            self._open_outputs(closing)
            closing.callback(self._close)
            dispatcher = self._dispatcher
            self._began = next_tick = monotonic()
            deadline = self._began + (self._options.max_time or inf)
            while True:
                self._admit_what_was_asked_for()
                counts, now = self._frontier.counts(), monotonic()
                if now >= next_tick:
                    self._tick(counts)
                    next_tick = now + TICK
                if self._is_over(counts, now >= deadline):
                    break
                dispatcher.start(counts)
                session.poll(min(dispatcher.patience(), next_tick - now, deadline - now))
                # Nothing new starts until the user has taken these, so a slow user slows the crawl.
                while dispatcher.finished and not self.stopping:
                    fetch = dispatcher.finished.popleft()
                    hop = self._prepare(fetch)
                    try:
                        yield fetch.page
                    finally:
                        self._record(fetch, hop)
            self._list_leftovers()

    def _open_outputs(self, closing: ExitStack) -> None:
        options = self._options
        self._outputs = [self.summary, *self._session.outputs]
        for target in options.output:
            closing.callback((sink := Sink(target)).close)
            records = FORMATS[options.format or format_for(target)]
            columns = self._scraper.names if self._scraper else []
            self._outputs.append(records(sink, options.name, columns, options.show_skipped))
        if options.save:
            from rawspider.output.files import Folder

            folder = self._dispatcher.plan.folder = Folder(options.save, options.convert_links)
            closing.callback(folder.close)
            self._outputs.append(folder)

    def _is_over(self, counts: Counts, out_of_time: bool) -> bool:
        if counts.taken == counts.queued == 0 and not (self._options.wait_for_more or self._seeds):
            return True
        if self.stopping:
            self.summary.stopped_by = "stop"
        elif out_of_time:
            self.summary.stopped_by = "max_time"
        elif counts.taken == 0 and self._dispatcher.budget_spent(counts):
            self.summary.stopped_by = "max_pages"
        return self.summary.stopped_by is not None

    def _admit_what_was_asked_for(self) -> None:
        self._intake.admission.logged_in = self._session.identity.logged_in
        while self._seeds:
            self._intake.admit(self._seeds.popleft())
        while self._follows:
            self._discovery.add_follow(*self._follows.popleft())

    def _follow(self, page: Page, request: Request) -> None:
        self._follows.append((page, request))

    def _prepare(self, fetch: Fetch) -> Entry | None:
        """Complete the page and run the pipeline. Returns the entry that it redirects to."""
        page, options, hop = fetch.page, self._options, None
        page._follow = self._follow
        if page.location and options.follow_redirects:
            try:
                hop = self._hop(fetch)
            except FetchError as error:
                page.error = error
        if self._scraper:
            page._scrape(self._scraper)
        if options.on_save and page.file and page.status != 304:
            options.on_save(page)
        if options.pipeline:
            with suppress(Skip):
                for stage in options.pipeline:
                    stage(page)
        return hop

    def _hop(self, fetch: Fetch) -> Entry | None:
        page, identity = fetch.page, self._session.identity
        assert page.location is not None
        if not (hop := next_hop(fetch, self._options, self._options.max_redirects)):
            self._intake.refuse(page.location, fetch.entry.url, "scheme")
            return None
        plain = not (hop.repeats or fetch.cookies_changed)
        if plain and self._redirects.closes_loop(fetch.entry.identity, hop.identity):
            raise loop_error(hop)
        # Elsewhere we would not be logged in, and might crawl a login service by mistake.
        elsewhere = not identity.credentials.trusts(origin_of(hop.url))
        if hop.role == "seed" and identity.logged_in and elsewhere:
            return hop._replace(role="link")
        return hop

    def _record(self, fetch: Fetch, hop: Entry | None) -> None:
        """The user has had the page. Write it out, and admit what it leads to."""
        page, entry = fetch.page, fetch.entry
        for output in self._outputs:
            output.page(page)
        self._admit_what_was_asked_for()
        if hop:
            self._intake.admit(hop)
        if page._found:
            self._discovery.add_links(page, page._found)
        if fetch.sitemap:
            self._discovery.add_listed(page, fetch.sitemap)
        if entry.role == "seed" and not (hop and hop.role == "seed"):
            self._seed_ended(page)
        self._dispatcher.finish(entry, page.visit)

    def _seed_ended(self, page: Page) -> None:
        summary = self.summary
        if page.status is None:
            summary.seed_failure = summary.seed_failure or f"{page.url}: {page.error}"
            return
        summary.answered = True
        verdict = self._dispatcher.gate.verdict_for(page._entry, monotonic())
        if self._options.sitemaps:
            self._discovery.add_sitemaps(page, verdict.rules.sitemaps if verdict else ())

    def _refused(self, entry: Entry, reason: str) -> None:
        if entry.role == "seed" and not self.summary.seed_failure:
            who = "robots.txt" if reason == "robots" else reason
            self.summary.seed_failure = f"{entry.url}: refused by {who}"
        self._intake.refuse(entry.url, entry.referrer, reason)

    def _skipped(self, skipped: Skipped) -> None:
        for output in self._outputs:
            output.skipped(skipped)
        if self._options.on_skip:
            self._options.on_skip(skipped)

    def _list_leftovers(self) -> None:
        """Give a reason for each URL that a limit left in the queue, which is about to be lost."""
        reason = self.summary.stopped_by
        wanted = self._options.show_skipped or self._options.on_skip
        if wanted and reason in ("max_pages", "max_time") and self._options.frontier is None:
            assert isinstance(self._frontier, MemoryFrontier)
            self._dispatcher.close()
            for entry in self._frontier:
                self._skipped(Skipped(entry.url, entry.referrer, reason))

    def _tick(self, counts: Counts) -> None:
        self._update_summary(counts)
        for output in self._outputs:
            output.flush()
        if self._options.on_progress:
            self._options.on_progress(self.summary)

    def _update_summary(self, counts: Counts) -> None:
        self.summary.queued = counts.queued + counts.taken
        self.summary.elapsed = monotonic() - self._began

    def _close(self) -> None:
        self._dispatcher.close()
        self._update_summary(self._frontier.counts())
        summary = self.summary
        ending = f"stopped by {summary.stopped_by}" if summary.stopped_by else "ended"
        self._session.log.say(
            "INFO", f"{ending} after {summary.pages} pages, with {summary.queued} left"
        )
