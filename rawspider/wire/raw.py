"""Requests that a person typed: sent byte for byte, with every reply read as any other is."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import NamedTuple

from rawspider.errors import FetchError
from rawspider.messages import End, Request, Timings
from rawspider.wire.connection import Connection
from rawspider.wire.dial import Dial
from rawspider.wire.downloader import SocketDownloader
from rawspider.wire.http11 import Reply

# A server that reads the bytes otherwise than we do sends a reply or two more, never this many.
MAX_UNASKED = 32

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_START_OF_HEAD = re.compile(rb"[\r\n]*+")
_REQUEST_LINE = rb"[-\w]++ \S++ (?i:HTTP)/"
_LENGTH = re.compile(rb"(?im)^content-length[ \t]*+:[ \t]*+([0-9]{1,18})")
_CHUNKED = re.compile(rb"(?im)^transfer-encoding[ \t]*+:.*chunked")
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,15}).*\n")


class Typed(NamedTuple):
    """One request of several, however malformed."""

    head: bytes
    body: bytes
    length: int | None  # What its Content-Length says.

    @property
    def method(self) -> str:
        return self._word(0)

    @property
    def target(self) -> str:
        return self._word(1)

    @property
    def has_blank_line(self) -> bool:
        return bool(_END_OF_HEAD.search(self.head.lstrip(b"\r\n")))

    def _word(self, number: int) -> str:
        words = self.head.lstrip().partition(b"\n")[0].split()
        return b"".join(words[number : number + 1]).decode("latin-1")


def split_requests(data: bytes) -> list[Typed]:
    """Cut bytes into requests (RFC 9112 section 6.3). Joined, the pieces are the same bytes."""
    requests, start = [], 0
    here, later = re.compile(_REQUEST_LINE), re.compile(rb"(?<=\n)" + _REQUEST_LINE)
    while start < len(data):
        first = _START_OF_HEAD.match(data, start)
        blank = first and _END_OF_HEAD.search(data, first.end())
        middle = blank.end() if blank else len(data)
        head = data[start:middle]
        length = int(found[1]) if (found := _LENGTH.search(head)) else None
        declared = _skip_chunks(data, middle) if _CHUNKED.search(head) else middle + (length or 0)
        # Whatever is no request counts as body: it may be one whose length was left out.
        following = here.match(data, declared) or later.search(data, declared)
        end = following.start() if following else len(data)
        if declared == middle and not data[middle:end].strip():
            middle = end
        requests.append(Typed(data[start:middle], data[middle:end], length))
        start = end
    return requests


def _skip_chunks(data: bytes, at: int) -> int:
    while (line := _CHUNK_SIZE.match(data, at)) and (size := int(line[1], 16)):
        at = line.end() + size
    return min(at, len(data))


class Conversation:
    """One connection of its own: write everything, then read until a close or a silence.

    `expect` makes the request that a reply is reported under. It is given None for a reply to
    nothing that we took for a request.
    """

    def __init__(
        self,
        downloader: SocketDownloader,
        typed: Sequence[Typed],
        expect: Callable[[Typed | None], Request],
        quiet: float,
    ) -> None:
        self.is_over = False
        self._network = downloader._network or downloader._open()
        self._tasks = downloader._tasks
        self._typed = typed
        self._expect = expect
        self._quiet = quiet
        self._waiting: deque[Request] = deque()  # For their replies, in order (section 9.3.2).
        self._reply: Reply | None = None
        self._began = monotonic()
        self._spent = dict.fromkeys(("dns", "connect", "tls"), 0.0)
        self._received = 0  # Bytes of the replies that have ended.
        self._task = self._run()

    def start(self) -> None:
        self._network.loop.step(self._task)

    def _await_reply_to(self, typed: Typed | None) -> None:
        self._waiting.append(request := self._expect(typed))
        self._tasks[request] = self._task  # So the downloader can cancel it, and all behind it.

    async def _run(self) -> None:
        pool, connection = self._network.pool, None
        for typed in self._typed:
            self._await_reply_to(typed)
        first = self._waiting[0]
        self._tasks[lingering := Request(first.url)] = self._task
        try:
            while not (connection := pool.new(first.url.origin)):
                await pool.vacancy()
            await self._open(connection, first)
            self._write(connection)
            reason = await self._read_all(connection)
        except FetchError as error:
            reason = error.message
            if self._reply:
                self._end(connection, error)
                error = FetchError(error.kind, f"no reply, for an earlier one failed: {reason}")
            while self._waiting:
                self._end(connection, error)
        finally:
            del self._tasks[lingering]
            self.is_over = True
        if connection:
            connection.request = None
            pool.discard(connection, reason)

    async def _open(self, connection: Connection, request: Request) -> None:
        loop, resolver, _, settings, _ = self._network
        dial = Dial(loop, resolver, settings, connection)
        self._spent = dial.spent
        try:
            await dial.open(request)
            # A proxy would rewrite what it read, so ask it for a tunnel for plain HTTP too.
            proxy = settings.proxies and settings.proxies.choose(request.url)
            if proxy and connection.proxy_fields is not None:
                from rawspider.wire.proxy import http_tunnel

                await http_tunnel(connection, proxy, request)
        except OSError as error:
            raise FetchError(
                "connect", f"cannot connect: {error.strerror or 'timed out'}"
            ) from None
        connection.silence = self._quiet
        connection.deadline = loop.now + settings.page_timeout
        self._received = connection.received

    def _write(self, connection: Connection) -> None:
        """The events go request by request, but the bytes in one write, as they were given."""
        for ahead, (typed, request) in enumerate(zip(self._typed, self._waiting, strict=True)):
            connection.request = request
            url = str(request.url)
            connection.tell("request", method=request.method, url=url, reused=0, ahead=ahead)
            connection.tell("send", typed.head, part="head", typed=True)
            if typed.body:
                connection.tell("send", typed.body, part="body", typed=True)
        connection.stream.write(b"".join(typed.head + typed.body for typed in self._typed))

    async def _read_all(self, connection: Connection) -> str:
        """Returns why there is no more to read."""
        while self._waiting:
            await self._read(connection)
        for _ in range(MAX_UNASKED):
            connection.request = None
            try:
                if not connection.ended_by:
                    connection.surplus = connection.surplus or await connection.read()
            except OSError:  # A timeout is one too.
                if not connection.ended_by:
                    return self._why_quiet(connection)
            if not connection.surplus:
                return "it had no more to say"
            if not b"HTTP/".startswith(connection.surplus[:5]):
                return "the server sent bytes that are no reply"
            self._await_reply_to(None)
            connection.request = request = self._waiting[0]
            connection.tell("request", method="GET", url=str(request.url), reused=0, unasked=True)
            await self._read(connection)
        return f"the server sent {MAX_UNASKED} replies that nothing asked for"

    async def _read(self, connection: Connection) -> None:
        report = self._network.report
        connection.request = request = self._waiting[0]
        if connection.ended_by and not connection.surplus:
            raise FetchError("empty_reply", "the server closed the connection without replying")
        reply = self._reply = Reply(connection, request)
        try:
            response = await reply.read_head()
            length = reply.length if reply.framing == "length" else None
            connection.tell("head", status=response.status, framing=reply.framing, length=length)
            report((request, response))
            await reply.read_body(report)
        except TimeoutError:
            problem = f"{self._why_quiet(connection)} {reply.progress()}"
            raise FetchError("timeout", problem) from None
        except OSError:
            problem = f"the server reset the connection {reply.progress()}"
            raise FetchError("reset", problem) from None
        connection.finish_reply()
        self._end(connection, None)

    def _why_quiet(self, connection: Connection) -> str:
        if self._network.loop.now >= connection.deadline:
            return f"gave up at the limit of {self._network.settings.page_timeout:g} s"
        return f"the server was silent for {self._quiet:g} s"

    def _end(self, connection: Connection | None, error: FetchError | None) -> None:
        request, reply = self._waiting.popleft(), self._reply
        del self._tasks[request]
        waited = reply.first_byte - self._began if reply and reply.first_byte else 0.0
        timings = Timings(**self._spent, first_byte=waited, total=monotonic() - self._began)
        end = End(error, reply.notes if reply else (), timings)
        if connection:
            received, self._received = connection.received - self._received, connection.received
            trailers = reply.trailers if reply else ()
            end = end._replace(connection=connection.number, received=received, trailers=trailers)
            connection.request = request
            for name in end.notes:
                connection.tell("note", name=name)
            connection.tell(
                "end",
                error=error and {"kind": error.kind, "message": error.message},
                received=received,
                body=reply.size if reply else 0,
                timings=timings._asdict(),
                again=False,
            )
        self._reply, self._spent = None, dict.fromkeys(self._spent, 0.0)
        self._network.report((request, end))
