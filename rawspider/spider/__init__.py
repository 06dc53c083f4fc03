"""The spider: the one place where the wire, the content, the policies and the frontier meet."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from functools import partial
from time import monotonic
from typing import IO, TYPE_CHECKING, Any, Self

from rawspider.frontier import Entry, Visit
from rawspider.messages import Request
from rawspider.output.sink import takes_bytes
from rawspider.output.summary import Summary
from rawspider.page import Page
from rawspider.spider.crawl import TICK, Crawl
from rawspider.spider.options import Options, parse_options
from rawspider.spider.seeds import entries_for, parse_url
from rawspider.spider.session import Session
from rawspider.spider.single import fetch_all

if TYPE_CHECKING:
    from rawspider.content.select import Scraper
    from rawspider.spider.asynchronous import AsyncPages


class Spider:
    """A crawler. Its options are named as the command line's flags are: see docs/api.md.

    Its cookies last as long as it does. Its connections last for one call, or for a whole `with`
    block. `add` and `stop` may be called from any thread.
    """

    def __init__(self, **options: Any) -> None:
        self.options: Options = parse_options(options)
        self.summary = Summary()  # Of the latest crawl.
        self._session = Session(self.options)
        self._seeds: deque[Entry] = deque()
        self._latest: Crawl | None = None
        self._crawling = self._stopped_early = False
        self._scraper: Scraper | None = None
        if self.options.fields or self.options.each:
            from rawspider.content.select import Scraper

            self._scraper = Scraper(self.options.fields or {"text": ""}, self.options.each)

    def __enter__(self) -> Self:
        self._session.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.__exit__(*exception)

    def crawl(self, *seeds: str | Request) -> Generator[Page]:
        """Yield a page for each request, as it ends. Leaving the loop closes everything."""
        return self._pages(*self._new_crawl(seeds))

    def acrawl(self, *seeds: str | Request) -> AsyncPages:
        """`crawl` for `async for`. Hooks and stages run in a thread of the crawl's own."""
        from rawspider.spider.asynchronous import AsyncPages

        crawl, entries = self._new_crawl(seeds)
        return AsyncPages(self._pages(crawl, entries), partial(self._stop, crawl))

    def run(self, *seeds: str | Request) -> list[Visit]:
        """Crawl to the end, and return the visits."""
        return [page.visit for page in self.crawl(*seeds)]

    def _new_crawl(self, seeds: Sequence[str | Request]) -> tuple[Crawl, list[Entry]]:
        self._refuse_second_crawl()
        entries = self._entries_for(seeds)
        self._latest = Crawl(self._session, self._seeds, self._scraper)
        self._latest.stopping, self._stopped_early = self._stopped_early, False
        self.summary = self._latest.summary
        return self._latest, entries

    def _entries_for(self, seeds: Sequence[str | Request]) -> list[Entry]:
        for seed in seeds:
            self._session.check(seed)
        return entries_for(seeds, "seed", self._session.identity.credentials)

    def _refuse_second_crawl(self) -> None:
        if self._crawling:
            raise RuntimeError("this spider is crawling already: use add(), or another Spider")

    def _pages(self, crawl: Crawl, seeds: list[Entry]) -> Generator[Page]:
        self._refuse_second_crawl()
        self._crawling = True
        pages, engine = crawl.pages(seeds), self._session.engine
        try:
            while True:
                with engine:
                    page = next(pages, None)
                if page is None:
                    return
                yield page
        finally:
            self._crawling = False
            with engine:
                pages.close()

    def add(self, seed: str | Request) -> None:
        """Add a seed to the crawl that is running, or to the next one."""
        self._seeds += self._entries_for([seed])
        self._session.downloader.wake()

    def stop(self) -> None:
        """End the crawl. Requests that are under way are given up."""
        if self._latest:
            self._stop(self._latest)
        else:  # The thread that is to crawl has not come so far yet.
            self._stopped_early = True

    def _stop(self, crawl: Crawl) -> None:
        crawl.stopping = True
        self._session.downloader.wake()

    def get(self, target: str | Request, *, into: IO[bytes] | None = None) -> Page:
        """Fetch one page, after redirects. With `into`, the body is written there, not kept."""
        if into is not None and not takes_bytes(into):
            raise ValueError(f"into must be a file open for writing bytes, not {into!r}")
        return self._get([target], into)[0]

    def get_all(self, targets: Iterable[str | Request]) -> list[Page]:
        """Fetch many pages at once. They are returned in the order given."""
        if isinstance(targets, str | Request):
            raise ValueError("get_all takes a list of URLs: for one, use get")
        return self._get(targets, None)

    def send(self, url: str, data: bytes) -> list[Page]:
        """Send these very bytes to the URL's origin. Read replies until it closes or is quiet."""
        from rawspider.spider.raw import send_raw

        with self._session.undisturbed():
            return send_raw(self._session, parse_url(url), data)

    def idle(self, seconds: float) -> None:
        """Inside a `with` block, wait while watching the idle connections for what befalls them."""
        until = monotonic() + seconds
        with self._session.undisturbed(), self._session as session:
            while (left := until - monotonic()) > 0:
                session.poll(min(left, TICK))
                for output in session.outputs:
                    output.flush()

    def _get(self, targets: Iterable[str | Request], into: IO[bytes] | None) -> list[Page]:
        # In the middle of a crawl the URL is likely a page's choice, so it earns no credentials.
        trust = None if self._crawling else self._session.identity.credentials
        entries = entries_for(targets, "get", trust)
        if self._crawling:  # Nor may it reach further than the seeds did.
            entries = list(map(self._session.identity.confine, entries))
        with self._session.undisturbed():
            pages = fetch_all(self._session, entries, None if into is None else into.write)
        if self._scraper:
            for page in pages:
                page._scrape(self._scraper)
        return pages


_CRAWL_ONLY = (
    "max_depth", "max_pages", "max_queue", "scope", "include", "exclude", "ext", "assets", "check",
    "sitemaps", "output", "save", "pipeline", "frontier", "state",
)  # fmt: skip


def _fetcher(options: dict[str, Any]) -> Spider:
    if misplaced := [name for name in _CRAWL_ONLY if options.get(name) is not None]:
        raise ValueError(f"{misplaced[0]} applies only to a crawl: use Spider(...).crawl")
    if options.get("max_time") is not None:
        options["page_timeout"] = options["max_time"]
    return Spider(**options)


def get(target: str | Request, **options: Any) -> Page:
    """Fetch one page, after redirects."""
    return _fetcher(options).get(target)


def get_all(targets: Iterable[str | Request], **options: Any) -> list[Page]:
    """Fetch many pages at once. They are returned in the order given."""
    return _fetcher(options).get_all(targets)
