"""Pipelining (RFC 9112 section 9.3.2): several requests in one write, then their replies in order.

Only its place in line says which request a reply is for, so one reply too many or too few would
shift all the rest. Requests therefore go in batches, and none is reported as ended until its batch
has come out even. If it does not, the requests are handed back as "unanswered".
"""

from collections import Counter, deque
from collections.abc import Sequence
from copy import copy
from math import ceil

from rawspider.errors import FetchError
from rawspider.messages import End, Report, Request, Response
from rawspider.wire.connection import Connection
from rawspider.wire.downloader import SocketDownloader, cancellation
from rawspider.wire.exchange import Exchange, Network
from rawspider.wire.http11 import Reply
from rawspider.wire.request import head_of
from rawspider.wire.settings import Settings

# A server that drops pipelined requests just goes quiet. Do not wait long to learn that.
PATIENCE = 5.0
# Servers limit a connection's life, Apache to 100 requests. That is no sign of trouble.
LONG_LIFE = 50
MAX_REMEMBERED = 10_000  # Hosts.


class Turn(Exchange):
    """An exchange whose request is written, and whose connection is released, by someone else."""

    __slots__ = ()

    def take(self, connection: Connection) -> Reply:
        connection.request, self._connection = self._request, connection
        self._reply = self._reply or Reply(connection, self._request)
        return self._reply

    async def read(self, connection: Connection) -> Reply:
        reply = self.take(connection)
        if connection.ended_by and not connection.surplus:
            raise FetchError("empty_reply", "the server closed the connection without replying")
        await self._receive(connection, reply)
        return reply


class Batch:
    def __init__(self, network: Network, connection: Connection, requests: list[Request]) -> None:
        self.misbehaved = False
        self._pool, self._report = network.pool, network.report
        self._network = network._replace(settings=copy(network.settings), report=self._hold_end)
        self._network.settings.timeout = min(network.settings.timeout, PATIENCE)
        self._connection = connection
        self._requests = requests
        self._turns = deque(Turn(self._network, request) for request in requests)
        self._ends: dict[Request, End] = {}

    def _hold_end(self, report: Report) -> None:
        if report[0] is not None and isinstance(report[1], End):
            self._ends[report[0]] = report[1]
        else:
            self._report(report)

    async def run(self) -> None:
        connection = self._connection
        self._write()
        try:
            why_close = await self._read()
        except FetchError as error:
            why_close, self.misbehaved = error.message, True
        if self._turns:  # It did not come out even, so any reply so far may have been another's.
            self._ends.clear()
        unanswered = FetchError("unanswered", f"the pipeline ended: {why_close}")
        for turn in self._turns:
            turn.take(connection)
            turn._end(unanswered, again=True)
        for request in self._requests:
            self._report((request, self._ends.get(request) or End(unanswered)))
        if why_close:
            self._pool.discard(connection, why_close)
        else:
            connection.tell("keep", requests=connection.served)
            self._pool.keep(connection)

    def _write(self) -> None:
        connection = self._connection
        heads = [head_of(request, None) for request in self._requests]
        if connection.listener:
            for ahead, request in enumerate(self._requests):
                connection.request, url = request, str(request.url)
                reused = connection.served + ahead
                connection.tell(
                    "request", method=request.method, url=url, reused=reused, ahead=ahead
                )
                connection.tell("send", heads[ahead], part="head")
        connection.stream.write(b"".join(heads))

    async def _read(self) -> str | None:
        """Returns why to close, if the server asks for that. Raises FetchError on any doubt."""
        connection = self._connection
        while self._turns:
            reply = await self._turns[0].read(connection)
            assert reply.response is not None
            # A server that loses its place in the requests complains of the next, or of the wait.
            if not reply.is_faultless() or reply.response.status in (400, 408):
                raise FetchError("protocol", "a pipelined reply was not in order")
            why_close = reply.why_close()
            if why_close or len(self._turns) == 1:
                if connection.surplus:
                    raise FetchError("protocol", "bytes followed the last reply")
                self.misbehaved = len(self._turns) > 1 and connection.served < LONG_LIFE
            self._turns.popleft()._end(None)
            if why_close:
                return why_close
        return None


class PipeliningDownloader(SocketDownloader):
    """Gathers the requests that are started between two polls, and deals them out in batches."""

    def __init__(
        self,
        settings: Settings,
        pool_size: float,
        wire_events: bool,
        *,
        depth: int,
        connections: float,
        per_host: float,
    ) -> None:
        super().__init__(settings, pool_size, wire_events)
        self._depth = depth
        self._connections = connections
        self._per_host = per_host
        self._waiting: dict[str, list[Request]] = {}  # By host.
        self._busy: Counter[str] = Counter()  # Connections, by host.
        self._refused: set[Request] = set()  # Answered with 429 or 503, and not yet ended.
        self._pipelines: dict[str, bool] = {}  # True once a host has proved fit, False if unfit.

    def start(self, request: Request) -> None:
        self._waiting.setdefault(request.url.authority, []).append(request)

    def poll(self, timeout: float) -> list[Report]:
        for host, waiting in list(self._waiting.items()):
            while waiting and (free := self._free_connections(host)):
                self._deal(host, waiting, share=min(self._depth, ceil(len(waiting) / free) or 1))
            if not waiting:
                del self._waiting[host]
        reports = super().poll(timeout)
        for place, (request, news) in enumerate(reports):
            if request and isinstance(news, Response) and news.status in (429, 503):
                self._refused.add(request)
            elif request and isinstance(news, End):
                host = request.url.authority
                if request in self._refused:
                    self._refused.remove(request)
                    self._hand_back(host, reports)
                elif news.sent and self._pipelines.get(host):
                    reports[place] = request, news._replace(pipelines=True)
        return reports

    def _hand_back(self, host: str, reports: list[Report]) -> None:
        """The host may want a rest, and it is for the caller to say when these go."""
        unsent = End(FetchError("unanswered", "the host is turning requests away"), sent=False)
        reports += [(request, unsent) for request in self._waiting.pop(host, ())]

    def _free_connections(self, host: str) -> float:
        return min(self._per_host - self._busy[host], self._connections - self._busy.total())

    def _deal(self, host: str, waiting: list[Request], share: int) -> None:
        """Give one connection the first request that waits and, if it is fit for them, more."""
        network, first = self._network or self._open(), waiting[0]
        requests = [each for each in waiting[:share] if _can_share(first, each)]
        batch = None
        if len(requests) > 1 and requests[0] is first and self._pipelines.get(host):
            connection = network.pool.reuse(first.url.origin, first)
            if connection and connection.proven:
                batch = Batch(network, connection, requests)
            elif connection:
                network.pool.keep(connection)
        if not batch:
            requests = [first]
        waiting[:share] = (each for each in waiting[:share] if each not in requests)
        task = self._occupy(network, host, requests, batch)
        self._tasks |= dict.fromkeys(requests, task)
        network.loop.step(task)

    async def _occupy(
        self, network: Network, host: str, requests: Sequence[Request], batch: Batch | None
    ) -> None:
        self._busy[host] += 1
        try:
            await (batch or Exchange(network, requests[0])).run()
        finally:
            self._busy[host] -= 1
            if not self._busy[host]:
                del self._busy[host]
            for request in requests:
                del self._tasks[request]
        if len(self._pipelines) >= MAX_REMEMBERED:
            del self._pipelines[next(iter(self._pipelines))]
        if batch and batch.misbehaved:
            self._pipelines[host] = False
        elif network.pool.holds_proven(requests[0].url.origin):
            self._pipelines.setdefault(host, True)

    def cancel(self, request: Request) -> None:
        if request in (waiting := self._waiting.get(request.url.authority, [])):
            waiting.remove(request)
            self._reports.append((request, End(cancellation(), sent=False)))
        super().cancel(request)

    def close(self) -> None:
        for waiting in self._waiting.values():
            for request in waiting.copy():
                self.cancel(request)
        super().close()


def _can_share(first: Request, other: Request) -> bool:
    """Only what is safe to send again may be pipelined."""
    alike = (other.url.origin, other.reach) == (first.url.origin, first.reach)
    return alike and other.method in ("GET", "HEAD") and not other.body
