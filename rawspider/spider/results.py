"""What becomes of a page: its redirect, the user's pipeline, its records, and its links."""

from collections import deque
from contextlib import ExitStack
from time import monotonic
from typing import TYPE_CHECKING

from rawspider.errors import FetchError, Skip
from rawspider.frontier import Entry
from rawspider.messages import Request
from rawspider.output import Output
from rawspider.output.records import FORMATS, format_for
from rawspider.output.summary import Summary
from rawspider.page import Page, Skipped
from rawspider.spider.discovery import Discovery
from rawspider.spider.dispatch import Dispatcher
from rawspider.spider.fetch import Fetch
from rawspider.spider.hops import Hops
from rawspider.spider.keeper import Keeper
from rawspider.spider.session import Session

if TYPE_CHECKING:
    from rawspider.content.select import Scraper


class Results:
    def __init__(
        self,
        session: Session,
        keeper: Keeper,
        summary: Summary,
        added: deque[Entry],
        scraper: Scraper | None,
    ) -> None:
        options = self._options = session.options
        self.intake = keeper.new_intake(self.skipped)
        self.outputs: list[Output] = []
        self._session = session
        self._keeper = keeper
        self._summary = summary
        self._added = added  # Other threads append to these two.
        self._follows: deque[tuple[Page, Request]] = deque()
        self._scraper = scraper
        self._discovery = Discovery(options, self.intake, session.identity.agent)
        self.ended = False

    def open_folder(self, dispatcher: Dispatcher, closing: ExitStack) -> None:
        """Before any other output, because a run that finds the folder in use must spoil none."""
        if self._options.save:
            dispatcher.plan.folder = self._keeper.folder_at(self._options.save)
            closing.callback(dispatcher.plan.folder.close)

    def open_outputs(self, dispatcher: Dispatcher, closing: ExitStack) -> None:
        options, keeper = self._options, self._keeper
        self._hops = Hops(dispatcher.plan, self.intake)
        self.outputs = [self._summary, *self._session.outputs]
        for target in options.output:
            closing.callback((sink := self._session.sink_for(target)).close)
            records = FORMATS[options.format or format_for(target)]
            columns = self._scraper.names if self._scraper else []
            self.outputs.append(records(sink, options.name, columns, options.show_skipped))
        if dispatcher.plan.folder:
            self.outputs.append(dispatcher.plan.folder)
        self.outputs.append(keeper)

    def admit_what_was_asked_for(self) -> None:
        self.intake.admission.logged_in = self._session.identity.logged_in
        while self._added:
            self.intake.admit(self._added.popleft())
        while self._follows:
            self._discovery.add_follow(*self._follows.popleft())

    def _follow(self, page: Page, request: Request) -> None:
        if self.ended:
            raise RuntimeError("the crawl has ended: follow a link while the loop has its page")
        self._session.check(request)
        self._follows.append((page, request))

    def hop_from(self, fetch: Fetch) -> Entry | None:
        """The entry that the page redirects to. If it cannot be followed, the page says why."""
        if fetch.page.location and self._options.follow_redirects:
            try:
                return self._hops.next(fetch)
            except FetchError as error:
                fetch.page.error = error
        return None

    def run_pipeline(self, page: Page) -> None:
        options = self._options
        page._follow = self._follow
        if self._scraper:
            page._scrape(self._scraper)
        if options.on_save and page.file and page.status != 304:
            options.on_save(page)
        if options.pipeline:
            try:
                for stage in options.pipeline:
                    stage(page)
            except Skip:
                page.rows = []  # The records are the last stage.

    def record(self, fetch: Fetch, hop: Entry | None, dispatcher: Dispatcher) -> None:
        """The user has had the page. Write it out, and admit what it leads to."""
        page, entry = fetch.page, fetch.entry
        for output in self.outputs:
            output.page(page)
        self.admit_what_was_asked_for()
        if entry.role == "seed" and page.location != entry.url + "/":
            self.intake.widen(entry.url)
        if hop:
            self._hops.admit(fetch, hop)
        if page._found:
            self._discovery.add_links(page, page._found)
        if fetch.sitemap:
            self._discovery.add_listed(page, fetch.sitemap)
        if entry.role == "seed" and not (hop and hop.role == "seed"):
            self._seed_ended(page, hop, dispatcher)
        dispatcher.finish(entry, page.visit)

    def _seed_ended(self, page: Page, hop: Entry | None, dispatcher: Dispatcher) -> None:
        summary = self._summary
        if page.status is None:
            summary.seed_failure = summary.seed_failure or f"{page.url}: {page.error}"
            return
        if hop and not self.intake.scope.holds(hop.url):
            self._session.notice(
                f"{page.url} redirects to {hop.url}, where the credentials may not go;"
                " to crawl that, give it as the seed"
            )
            summary.seed_failure = summary.seed_failure or f"{page.url}: no page of it was read"
        else:
            summary.answered = True
        verdict = dispatcher.gate.verdict_for(page._entry, monotonic())
        if self._options.sitemaps:
            self._discovery.add_sitemaps(page, verdict.rules.sitemaps if verdict else ())

    def refused(self, entry: Entry, reason: str) -> None:
        if entry.role == "seed" and not self._summary.seed_failure:
            who = "robots.txt" if reason == "robots" else reason
            self._summary.seed_failure = f"{entry.url}: refused by {who}"
        self.intake.refuse(entry.url, entry.referrer, reason)

    def skipped(self, skipped: Skipped) -> None:
        for output in self.outputs:
            output.skipped(skipped)
        self._keeper.report(skipped)
