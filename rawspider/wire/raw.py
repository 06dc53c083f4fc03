"""Requests that a person typed: sent byte for byte, with every reply read as any other is."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from rawspider.errors import FetchError
from rawspider.messages import Request
from rawspider.wire.connection import Connection
from rawspider.wire.downloader import SocketDownloader
from rawspider.wire.pipeline import Turn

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


class _Turn(Turn):
    """A turn that can also open the connection, which must be a new one."""

    __slots__ = ()

    async def connect(self) -> Connection:
        request, proxies = self._request, self._network.settings.proxies
        self._stale = True  # That rules out the kept connections.
        try:
            connection = await self._find_connection()
        finally:
            self._stale = False
        # A proxy would rewrite what it read, so ask it for a tunnel for plain HTTP too.
        if proxies and connection.proxy_fields is not None:
            from rawspider.wire.proxy import http_tunnel

            proxy = proxies.choose(request.url)
            assert proxy is not None
            try:
                await http_tunnel(connection, proxy, request)
            except OSError:
                raise proxy.refusal("did not answer CONNECT") from None
        return connection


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
        network = downloader._network or downloader._open()
        self._network = network._replace(settings=copy(network.settings))
        self._network.settings.timeout = quiet
        self.is_over = False
        self._tasks = downloader._tasks
        self._typed = typed
        self._expect = expect
        self._requests: list[Request] = []
        self._waiting: deque[_Turn] = deque()  # For their replies, in order (section 9.3.2).
        self._task = self._run()

    def start(self) -> None:
        self._network.loop.step(self._task)

    def _await_reply_to(self, typed: Typed | None) -> Request:
        self._requests.append(request := self._expect(typed))
        self._waiting.append(_Turn(self._network, request))
        self._tasks[request] = self._task  # To cancel one request is to cancel them all.
        return request

    async def _run(self) -> None:
        for typed in self._typed:
            self._await_reply_to(typed)
        first, connection = self._waiting[0], None
        try:
            connection = await first.connect()
            self._write(connection)
            reason = await self._read_all(connection)
        except FetchError as error:
            reason = error.message
            for number, turn in enumerate(self._waiting):
                if connection:
                    turn.take(connection)
                behind = FetchError(error.kind, f"no reply, for an earlier one failed: {reason}")
                turn._end(behind if number and connection else error)
        finally:
            for request in self._requests:
                del self._tasks[request]
            self.is_over = True
        first._release(reason)

    def _write(self, connection: Connection) -> None:
        """The events go request by request, but the bytes in one write, as they were given."""
        for ahead, (typed, request) in enumerate(zip(self._typed, self._requests, strict=True)):
            connection.request = request
            url = str(request.url)
            connection.tell("request", method=request.method, url=url, reused=0, ahead=ahead)
            connection.tell("send", typed.head, part="head", typed=True)
            if typed.body:
                connection.tell("send", typed.body, part="body", typed=True)
        connection.stream.write(b"".join(typed.head + typed.body for typed in self._typed))

    async def _read_all(self, connection: Connection) -> str:
        """Returns why there is no more to read."""
        while True:
            while self._waiting:
                await self._waiting[0].read(connection)
                self._waiting.popleft()._end(None)
            if reason := await self._linger(connection):
                return reason
            connection.request = request = self._await_reply_to(None)
            connection.tell("request", method="GET", url=str(request.url), reused=0, unasked=True)

    async def _linger(self, connection: Connection) -> str | None:
        """Wait for what follows the last reply. Returns why to stop, unless another begins."""
        connection.request, settings = None, self._network.settings
        with suppress(OSError):  # A reset or a silence: `ended_by` tells which.
            if not (connection.surplus or connection.ended_by):
                connection.surplus = await connection.read()
        if not b"HTTP/".startswith(connection.surplus[:5]):
            return "the server sent bytes that are no reply"
        if len(self._requests) - len(self._typed) >= MAX_UNASKED:
            return f"the server sent {MAX_UNASKED} replies that nothing asked for"
        if connection.surplus:
            return None
        if connection.ended_by:
            return "it had no more to say"
        return f"the server was silent for {min(settings.timeout, settings.page_timeout):g} s"
