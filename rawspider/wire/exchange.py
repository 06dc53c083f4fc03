"""One exchange, top to bottom: find a connection, send the request, read the reply."""

from collections.abc import Callable
from math import inf
from time import monotonic
from typing import NamedTuple

from rawspider.errors import FetchError
from rawspider.messages import IDEMPOTENT, End, Report, Request, Timings
from rawspider.wire.connection import Connection
from rawspider.wire.dial import Dial
from rawspider.wire.dns import Resolver
from rawspider.wire.http11 import Reply
from rawspider.wire.loop import Loop
from rawspider.wire.pool import Pool
from rawspider.wire.request import head_of
from rawspider.wire.settings import Settings


class Network(NamedTuple):
    """What all exchanges share."""

    loop: Loop
    resolver: Resolver
    pool: Pool
    settings: Settings
    report: Callable[[Report], None]


class Exchange:
    __slots__ = ("_network", "_request", "_began", "_stale", "_connection", "_dial", "_reply")

    def __init__(self, network: Network, request: Request) -> None:
        self._network = network
        self._request = request
        self._began = monotonic()
        self._stale = False  # Whether a kept connection failed us.
        # Each of these is set once the exchange has come that far.
        self._connection: Connection | None = None
        self._dial: Dial | None = None
        self._reply: Reply | None = None

    async def run(self) -> None:
        """Reports the head, the pieces of the body and, whatever the network does, one `End`."""
        try:
            connection = await self._find_connection()
            reply = self._send(connection)
            await self._receive(connection, reply)
        except FetchError as error:
            again = self._found_stale() and self._request.method in IDEMPOTENT
            self._end(error, again)
            self._release(error.message)
            if again:
                await self.run()  # On a new connection, which cannot be stale.
        except Exception:
            self._release("the program failed")
            raise
        else:
            why_close = self._why_close(connection, reply)
            connection.proven = reply.is_faultless() and connection.proxy_fields is None
            self._end(None)
            self._release(why_close)

    async def _find_connection(self) -> Connection:
        """An idle connection to the origin, or else a new one, once there is room for it."""
        loop, resolver, pool, settings, _ = self._network
        request, origin = self._request, self._request.url.origin
        give_up = inf
        while self._stale or not (connection := pool.reuse(origin, request)):
            if not (connection := pool.new(origin)):
                await pool.vacancy()
                continue
            self._connection, self._dial = connection, Dial(loop, resolver, settings, connection)
            try:
                await self._dial.open(request)
                break
            except OSError as error:  # No descriptor is free. That slows us, unless it lasts.
                self._release("no file descriptor was free")
                if not pool.shrink():
                    give_up = min(give_up, loop.now + settings.connect_timeout)
                    if loop.now >= give_up:
                        problem = f"cannot open a socket: {error.strerror}"
                        raise FetchError("connect", problem) from None
        self._connection = connection
        return connection

    def _send(self, connection: Connection) -> Reply:
        """Write the request. This never waits: the rest of a large body goes out as we read."""
        request = connection.request = self._request
        if connection.listener:
            reused = connection.served
            connection.tell("request", method=request.method, url=str(request.url), reused=reused)
        connection.send(head_of(request, connection.proxy_fields), "head")
        if request.body:
            connection.send(request.body, "body")
        self._reply = Reply(connection, request)
        return self._reply

    async def _receive(self, connection: Connection, reply: Reply) -> None:
        loop, _, _, settings, report = self._network
        connection.silence = settings.timeout
        connection.deadline = loop.now + settings.page_timeout
        try:
            response = await reply.read_head()
            if connection.listener:
                reply.tell_of_head(response)
            report((self._request, response))
            await reply.read_body(report)
        except OSError as error:
            if not isinstance(error, TimeoutError):
                kind, problem = "reset", "the server reset the connection"
            elif loop.now < connection.deadline:
                kind, problem = "timeout", f"the server was silent for {settings.timeout:g} s"
            else:
                limit = f"{settings.page_timeout:g} s"
                kind, problem = "deadline", f"gave up at the limit of {limit} for one page,"
            raise FetchError(kind, f"{problem} {reply.progress()}") from None
        connection.finish_reply()

    @staticmethod
    def _why_close(connection: Connection, reply: Reply) -> str | None:
        """Why the connection cannot be kept after a whole reply, if it cannot."""
        if connection.surplus:
            reply.notes.append("extra_bytes")
            return "bytes followed the end of the reply"
        if connection.tcp.backlog:
            return "the server replied before it had read the whole request"
        return reply.why_close()

    def _found_stale(self) -> bool:
        """Whether the server closed a kept connection as we used it (RFC 9112 section 9.5)."""
        connection, reply = self._connection, self._reply
        if connection and reply and connection.served and connection.ended_by:
            self._stale = not reply.received
            if self._stale:
                connection.tell("note", name="stale_connection")
            return self._stale
        return False

    def _end(self, error: FetchError | None, again: bool = False) -> None:
        """Tell those who watch the wire and, unless we will try again, whoever asked."""
        connection, dial, reply = self._connection, self._dial, self._reply
        dns, connect, tls = dial.spent.values() if dial else (0.0, 0.0, 0.0)
        first_byte = reply.first_byte - self._began if reply and reply.first_byte else 0.0
        timings = Timings(dns, connect, tls, first_byte, monotonic() - self._began)

        if connection and connection.listener:
            for name in reply.notes if reply else ():
                connection.tell("note", name=name)
            received, body = (reply.received, reply.size) if reply else (0, 0)
            connection.tell_of_end(error, received, body, timings, again)
        if again:
            return

        notes = ["stale_connection"] if self._stale else []
        if connection and reply:
            notes += reply.notes
            number, opened = connection.number, 1 if dial else 0
            end = End(error, notes, timings, number, opened, reply.received, True, reply.trailers)
        else:
            end = End(error, notes, timings, sent=self._stale)
        self._network.report((self._request, end))

    def _release(self, why_close: str | None) -> None:
        """Close the connection, if there is a reason to, or keep it for the next request."""
        connection, pool = self._connection, self._network.pool
        self._connection = self._dial = self._reply = None
        if connection and why_close:
            pool.discard(connection, why_close)
        elif connection:
            if connection.listener:
                connection.tell("keep", requests=connection.served)
            pool.keep(connection)
