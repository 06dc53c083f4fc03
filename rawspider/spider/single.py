"""Fetching given URLs through their redirects, with no crawl: no links, scope or robots.txt."""

from contextlib import closing

from rawspider.errors import FetchError
from rawspider.frontier import Entry
from rawspider.frontier.memory import MemoryFrontier
from rawspider.output.summary import Summary
from rawspider.page import Page
from rawspider.spider.body import Consumer
from rawspider.spider.crawl import TICK
from rawspider.spider.dispatch import Dispatcher
from rawspider.spider.fetch import Fetch
from rawspider.spider.hops import next_hop
from rawspider.spider.session import Session


def fetch_all(session: Session, entries: list[Entry], into: Consumer | None) -> list[Page]:
    """The last page of each entry's chain of redirects, in the order of the entries."""
    options, frontier = session.options, MemoryFrontier()
    pages: dict[int, Page] = {}

    def dropped(entry: Entry, reason: str) -> None:
        page = pages[entry.detail.place] = Fetch(dispatcher.plan, entry, 0).page
        page.error = FetchError("skipped", "on_request dropped the request")

    for place, entry in enumerate(entries):
        frontier.add(entry._replace(detail=entry.detail._replace(again=True, place=place)))
    with session, closing(Dispatcher(session, frontier, Summary(), dropped, None)) as dispatcher:
        dispatcher.plan.into = into
        while len(pages) < len(entries):
            dispatcher.start(frontier.counts())
            session.poll(min(dispatcher.patience(), TICK))
            while dispatcher.finished:
                fetch = dispatcher.finished.popleft()
                page, hop = fetch.page, None
                try:
                    if page.location and options.follow_redirects:
                        hop = next_hop(fetch, dispatcher.plan, options.max_redirects)
                        if hop is None:
                            raise FetchError("bad_redirect", f"cannot follow {page.location[:200]}")
                except FetchError as error:
                    page.error = error
                if hop:
                    frontier.add(hop)
                else:
                    pages[fetch.entry.detail.place] = page
                dispatcher.finish(fetch.entry, None)
                for output in session.outputs:
                    output.page(page)
            for output in session.outputs:
                output.flush()
    return [pages[place] for place in range(len(entries))]
