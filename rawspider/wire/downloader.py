"""The downloader that uses real sockets. No coroutine gets past this module."""

from contextlib import suppress
from itertools import count

from rawspider.errors import FetchError
from rawspider.messages import Report, Request
from rawspider.wire.dns import Resolver
from rawspider.wire.exchange import Exchange, Network
from rawspider.wire.loop import Loop, Task
from rawspider.wire.pool import Pool
from rawspider.wire.settings import Settings


def cancellation() -> FetchError:
    return FetchError("cancelled", "we did not want the rest")


class SocketDownloader:
    """See `Downloader`. It holds no socket until it is used, and none after `close`."""

    def __init__(self, settings: Settings, pool_size: float, wire_events: bool) -> None:
        self._settings = settings
        self._pool_size = pool_size
        self._wire_events = wire_events
        self._numbers = count(1)
        self._network: Network | None = None
        self._tasks: dict[Request, Task] = {}
        self._reports: list[Report] = []

    def _open(self) -> Network:
        loop, settings, report = Loop(), self._settings, self._reports.append
        pool = Pool(loop, self._pool_size, self._numbers, report if self._wire_events else None)
        resolver = Resolver(loop, settings.pinned, settings.lookup)
        self._network = Network(loop, resolver, pool, settings, report)
        return self._network

    def start(self, request: Request) -> None:
        network = self._network or self._open()
        task = self._tasks[request] = self._exchange(network, request)
        network.loop.step(task)

    async def _exchange(self, network: Network, request: Request) -> None:
        try:
            await Exchange(network, request).run()
        finally:
            del self._tasks[request]

    def poll(self, timeout: float) -> list[Report]:
        if self._network or timeout:
            (self._network or self._open()).loop.run_once(0 if self._reports else timeout)
        reports = self._reports.copy()
        self._reports.clear()
        return reports

    def cancel(self, request: Request) -> None:
        if self._network and (task := self._tasks.get(request)):
            with suppress(FetchError):  # Ctrl-C may have fallen before its first step.
                self._network.loop.step(task, cancellation())

    def wake(self) -> None:
        if network := self._network:
            network.loop.interrupt()

    def close(self) -> None:
        """The next `poll` still reports what closing did."""
        if self._network is None:
            return
        for request in list(self._tasks):
            self.cancel(request)
        network, self._network = self._network, None
        network.pool.close()
        network.loop.close()
