"""What a spider's crawls and single fetches share: the downloader and those who watch it."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from math import inf
from threading import RLock
from typing import TYPE_CHECKING, Self

from rawspider.messages import Downloader, End, Report, Request, Response, WireEvent
from rawspider.output import Output
from rawspider.output.log import Log
from rawspider.output.paths import check_writable
from rawspider.output.sink import Sink, Target
from rawspider.spider.fetch import Fetch
from rawspider.spider.identity import Identity
from rawspider.spider.options import Options
from rawspider.spider.watchers import Watchers, is_watched
from rawspider.wire.downloader import SocketDownloader
from rawspider.wire.settings import Settings, parse_pin

if TYPE_CHECKING:
    from rawspider.spider.state import State


def downloader_for(options: Options) -> Downloader:
    if options.downloader is not None:
        return options.downloader
    if options.replay:
        from rawspider.wire.replay import ReplayDownloader

        return ReplayDownloader(options.replay, wire_events=is_watched(options))
    proxies = None
    if options.proxy:
        from rawspider.wire.proxy import Proxies

        proxies = Proxies(options.proxy, options.no_proxy)
    settings = Settings(
        connect_timeout=options.connect_timeout or inf,
        timeout=options.timeout or inf,
        page_timeout=options.page_timeout or inf,
        pinned=dict(map(parse_pin, options.resolve)),
        lookup=options.resolver,
        proxies=proxies,
        cacert=options.cacert,
        insecure=options.insecure,
        cert=options.cert,
        key=options.key,
    )
    # Hosts take turns, so it pays to keep more connections than are ever busy at once.
    pool_size = options.connections + 64
    if options.pipelining > 1:
        from rawspider.wire.pipeline import PipeliningDownloader

        return PipeliningDownloader(
            settings,
            pool_size,
            wire_events=is_watched(options),
            depth=options.pipelining,
            connections=options.connections,
            per_host=options.per_host or inf,
        )
    return SocketDownloader(settings, pool_size, wire_events=is_watched(options))


class Session:
    """Open while any `with` holds it, so a fetch inside a crawl shares the crawl's connections."""

    log: Log

    def __init__(self, options: Options) -> None:
        self.options = options
        self.identity = Identity(options)
        self.downloader = downloader_for(options)
        self.outputs: list[Output] = []
        self.state: State | None = None
        if options.state:
            from rawspider.spider.state import State

            self.state = State(options, self.identity)
        self.engine = RLock()  # Held by the thread that is using the downloader.
        self._queue = RLock()  # Where single fetches from several threads wait their turn.
        self._watchers: Watchers | None = None
        self._written: set[str] = set()
        self._holders = 0
        self._closing = ExitStack()
        self._fetches: dict[Request, Fetch] = {}
        self._reports: deque[Report] = deque()

    def __enter__(self) -> Self:
        if not self._holders:
            with ExitStack() as stack:
                options, state = self.options, self.state
                check_writable(vars(options))
                if state:
                    stack.enter_context(state.held())
                    state.use()
                stack.callback(self.identity.save_cookies)
                log = (
                    self.plain_sink(options.log, append=state is not None) if options.log else None
                )
                self.log = Log(log, options.name)
                stack.callback(self.log.close)
                self.outputs = [self.log]
                for message in state.notices if state else ():
                    self.notice(message)
                if is_watched(options):
                    self._watchers = Watchers(options, stack, state, self.plain_sink)
                    self.outputs += self._watchers.outputs
                stack.callback(self._hang_up)
                self._closing = stack.pop_all()
        self._holders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._holders -= 1
        if not self._holders:
            self._closing.close()

    def _hang_up(self) -> None:
        self.downloader.close()
        try:
            self.poll(0)  # Those who watch the wire see the connections close.
        finally:
            self._reports.clear()

    def plain_sink(self, target: Target, binary: bool = False, append: bool = False) -> Sink:
        """A file that this spider has written before goes on, rather than being lost."""
        again = isinstance(target, str) and target in self._written and os.path.isfile(target)
        sink = Sink(target, binary, append or again)
        sink.has_start = again
        self._written.add(sink.name)
        return sink

    def sink_for(self, target: Target) -> Sink:
        return self.state.sink_for(target) if self.state else self.plain_sink(target)

    def notice(self, message: str) -> None:
        """Tell of something that the user should hear of now, and that is about no one page."""
        self.log.say("WARNING", message)
        self.log.flush()
        if self.options.on_notice:
            self.options.on_notice(message)

    def check(self, request: object) -> None:
        """Raises ValueError for a request that the crawl's state could not keep."""
        if self.state and isinstance(request, Request):
            from rawspider.frontier.store import check_storable

            check_storable(request.context, request.priority)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Held by a single fetch, so that no other thread and no commit comes into the middle."""
        with self._queue:
            if not self.engine.acquire(blocking=False):  # A crawl might never let go.
                raise RuntimeError("this spider is crawling in another thread: use add()")
            try:
                with self.state.lock if self.state else nullcontext():
                    yield
            finally:
                self.engine.release()

    def start(self, fetch: Fetch) -> None:
        self.downloader.start(fetch.page.request)
        self._fetches[fetch.page.request] = fetch

    def abandon(self, fetch: Fetch) -> None:
        if self._fetches.pop(fetch.page.request, None):
            self.downloader.cancel(fetch.page.request)
        fetch.abandon()

    def poll(self, timeout: float) -> None:
        """Wait for the downloader, and hand its news to the fetches that it concerns."""
        reports = self._reports  # Shared, because a hook may fetch, and so poll, in the middle.
        reports += self.downloader.poll(0 if reports else timeout)
        while reports:
            request, news = reports.popleft()
            if isinstance(news, WireEvent):
                if self._watchers:
                    self._watchers.tell(news)
            elif request is None or (fetch := self._fetches.get(request)) is None:
                continue
            elif isinstance(news, End):
                del self._fetches[request]
                fetch.finish(news)
            elif not (fetch.head(news) if isinstance(news, Response) else fetch.data(news)):
                self.downloader.cancel(request)
