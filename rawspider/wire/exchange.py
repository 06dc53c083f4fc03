"""One exchange, top to bottom: find a connection, send the request, read the reply."""

from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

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
    __slots__ = ("_network", "_request", "_began", "_notes", "_opened", "_dial", "_reply")

    def __init__(self, network: Network, request: Request) -> None:
        self._network = network
        self._request = request
        self._began = monotonic()
        self._notes: list[str] = []
        self._opened = 0
        self._dial: Dial | None = None
        self._reply: Reply | None = None

    async def run(self) -> None:
        request, pool = self._request, self._network.pool
        origin = request.url.origin
        may_reuse = True
        while True:
            connection = pool.reuse(origin, request.reach) if may_reuse else None
            if not (connection := connection or pool.new(origin)):
                try:
                    await pool.vacancy()
                except FetchError as error:
                    return self._end(None, 0, error)
                continue
            before = connection.received
            try:
                if not connection.is_open and not await self._open(connection):
                    continue
                before = connection.received
                why_close = await self._converse(connection)
            except FetchError as error:
                stale = self._was_stale(connection, before)
                if stale:
                    connection.tell("note", name="stale_connection")
                    self._notes.append("stale_connection")
                if stale and request.method in IDEMPOTENT:
                    connection.tell("end", **self._details(connection, before, error), again=True)
                    pool.discard(connection, error.message)
                    may_reuse, self._reply = False, None
                    continue
                self._end(connection, before, error)
                return pool.discard(connection, error.message)
            self._end(connection, before, None)
            if why_close:
                return pool.discard(connection, why_close)
            if connection.listener:
                connection.tell("keep", requests=connection.served)
            return pool.keep(connection)

    async def _open(self, connection: Connection) -> bool:
        """False if the descriptors ran out, and we must wait for one of our own."""
        loop, resolver, pool, settings, _ = self._network
        self._dial = Dial(loop, resolver, settings, connection)
        try:
            await self._dial.open(self._request)
        except OSError as error:
            pool.discard(connection, "no file descriptor was free")
            if pool.shrink():
                return False
            raise FetchError("connect", f"cannot open a socket: {error.strerror}") from None
        self._opened += 1
        return True

    async def _converse(self, connection: Connection) -> str | None:
        """Send the request and read the reply. Returns why the connection must close, if so."""
        loop, _, _, settings, report = self._network
        request = self._request
        connection.request = request
        connection.silence = settings.timeout
        connection.deadline = loop.now + settings.page_timeout
        if connection.listener:
            reused = connection.served
            connection.tell("request", method=request.method, url=str(request.url), reused=reused)

        reply = self._reply = Reply(connection, request)
        connection.send(head_of(request, connection.proxy_fields), "head")
        if request.body:
            connection.send(request.body, "body")
        try:
            response = await reply.read_head()
            if connection.listener:
                length = reply.length if reply.framing == "length" else None
                connection.tell(
                    "head", status=response.status, framing=reply.framing, length=length
                )
            report((request, response))
            await reply.read_body(report)
        except TimeoutError:
            if loop.now >= connection.deadline:
                problem = f"gave up at the limit of {settings.page_timeout:g} s for one page"
                raise FetchError("deadline", f"{problem}, {reply.progress()}") from None
            problem = f"the server was silent for {settings.timeout:g} s"
            raise FetchError("timeout", f"{problem} {reply.progress()}") from None
        except OSError:
            raise FetchError(
                "reset", f"the server reset the connection {reply.progress()}"
            ) from None

        connection.finish_reply()
        if connection.surplus:
            reply.notes.append("extra_bytes")
            return "bytes followed the end of the reply"
        if connection.tcp.backlog:
            return "the server replied before it had read the whole request"
        return reply.why_close()

    @staticmethod
    def _was_stale(connection: Connection, received_before: int) -> bool:
        """Whether the server closed a kept connection as we used it (RFC 9112 section 9.3.1)."""
        unanswered = connection.received == received_before
        return bool(connection.served and connection.ended_by and unanswered)

    def _timings(self) -> Timings:
        first_byte = self._reply and self._reply.first_byte
        dns, connect, tls = self._dial.spent.values() if self._dial else (0.0, 0.0, 0.0)
        waited = first_byte - self._began if first_byte else 0.0
        return Timings(dns, connect, tls, waited, monotonic() - self._began)

    def _details(
        self, connection: Connection, received_before: int, error: FetchError | None
    ) -> dict[str, Any]:
        return {
            "error": error and {"kind": error.kind, "message": error.message},
            "received": connection.received - received_before,
            "body": self._reply.size if self._reply else 0,
            "timings": self._timings()._asdict(),
        }

    def _end(
        self, connection: Connection | None, received_before: int, error: FetchError | None
    ) -> None:
        reply = self._reply
        if connection and connection.listener:
            for name in reply.notes if reply else ():
                connection.tell("note", name=name)
            connection.tell("end", **self._details(connection, received_before, error), again=False)
        if connection and reply:
            end = End(
                error,
                self._notes + reply.notes,
                self._timings(),
                connection.number,
                self._opened,
                connection.received - received_before,
                True,
                reply.trailers,
            )
        else:
            end = End(error, self._notes, self._timings(), sent=bool(self._notes))
        self._network.report((self._request, end))
