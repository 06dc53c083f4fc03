"""A connection whose bytes were stored, so that `Reply` reads them as it does a live one."""

import types
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import cast

from rawspider.errors import FetchError
from rawspider.messages import Report, Request, Response
from rawspider.wire.connection import Connection
from rawspider.wire.http11 import Reply
from rawspider.wire.loop import Loop

PIECE = 256 * 1024


@types.coroutine
def pause() -> Generator[None]:
    """Hand control to whoever steps this coroutine, as waiting for a socket would."""
    yield


class StoredStream:
    """Gives its pieces, which may end by raising FetchError. What is written goes nowhere."""

    buffered = True
    ended_cleanly = True

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def read(self) -> bytes:
        return next(self._pieces, b"")

    def write(self, data: bytes) -> None:
        pass

    def close(self) -> None:
        pass


class StoredConnection(Connection):
    def __init__(
        self,
        request: Request,
        pieces: Iterator[bytes],
        listener: Callable[[Report], None] | None = None,
    ) -> None:
        # Only waiting needs a loop, and nothing here waits.
        super().__init__(cast(Loop, None), 1, request.url.origin, listener)
        self.request = request
        self.stream = StoredStream(pieces)

    async def read(self) -> bytes:
        if self.received:
            await pause()  # One piece is taken before the next is read, so memory stays flat.
        return self.stream.read() or b""


def reread(request: Request, pieces: Iterator[bytes]) -> tuple[Response | None, Iterator[bytes]]:
    """The head of a stored reply, and its body without the framing, as far as they make sense."""
    reply = Reply(StoredConnection(request, pieces), request)
    with suppress(StopIteration, FetchError):
        task = reply.read_head()
        while True:
            task.send(None)
    return reply.response, _body_of(reply) if reply.response else iter(())


def _body_of(reply: Reply) -> Iterator[bytes]:
    reports: list[Report] = []
    with closing(reply.read_body(reports.append)) as task:
        more = True
        while more:
            try:
                task.send(None)
            except StopIteration, FetchError:
                more = False
            yield b"".join(piece for _, piece in reports if isinstance(piece, bytes | bytearray))
            reports.clear()
