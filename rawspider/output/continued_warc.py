"""The WARC archive of a stored crawl, which gets a page's exchanges only once the page is done."""

from tempfile import SpooledTemporaryFile

from rawspider.frontier import Entry
from rawspider.messages import Request
from rawspider.output.continued import IN_MEMORY
from rawspider.output.exchanges import Exchange
from rawspider.output.sink import Sink
from rawspider.output.warc import Warc
from rawspider.page import Page


class _Held:
    def __init__(self) -> None:
        self.requests: list[Request] = []  # One for each attempt.
        self.records = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115


class ContinuedWarc(Warc):
    """A page that is not done is fetched again by the next run, and would be archived twice."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._by_entry: dict[int, _Held] = {}
        self._by_request: dict[Request, _Held] = {}

    def hold(self, entry: Entry, request: Request) -> None:
        """Keep back the records of this attempt at an entry."""
        held = self._by_entry[id(entry)] = self._by_entry.get(id(entry)) or _Held()
        held.requests.append(request)
        self._by_request[request] = held

    def write(self, exchange: Exchange) -> None:
        archive = self._sink
        try:
            if held := self._by_request.get(exchange.request):
                self._sink = Sink(held.records)
            super().write(exchange)
        finally:
            self._sink = archive

    def page(self, page: Page) -> None:
        super().page(page)
        if held := self._by_entry.pop(id(page._entry), None):
            for request in held.requests:
                del self._by_request[request]
            with held.records as records:
                records.seek(0)
                self._sink.write_whole(iter(lambda: records.read(IN_MEMORY), b""))

    def close(self) -> None:
        try:
            super().close()
        finally:
            for held in self._by_entry.values():
                held.records.close()
