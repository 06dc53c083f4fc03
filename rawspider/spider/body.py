"""A body on its way in: decompressed, measured, scanned for links, and kept or passed on."""

from collections.abc import Callable, Iterable
from math import inf

from rawspider.content.decompress import Decompressor
from rawspider.errors import FetchError
from rawspider.messages import Response, codings_of
from rawspider.page import MAX_IN_MEMORY
from rawspider.spider.options import Options

MAX_STREAMED = 2 * 1024**3

type Consumer = Callable[[bytes | bytearray], object]


def size_limit(options: Options, streamed: bool) -> float:
    if options.max_body == "auto":
        return MAX_STREAMED if streamed else MAX_IN_MEMORY
    return options.max_body or inf


def announced_size(response: Response) -> int:
    length = response.headers.get("content-length", "")
    bodiless = response.request.method == "HEAD" or response.status in (204, 304)
    return int(length) if length.isdecimal() and not bodiless else 0


class Body:
    """Hands each decoded piece to every consumer. Raises FetchError when it must stop."""

    __slots__ = ("consumers", "size", "_limit", "_decompressor")

    def __init__(self, response: Response, limit: float, notes: list[str]) -> None:
        self.consumers: list[Consumer] = []
        self.size = 0
        self._limit = limit
        codings = codings_of(response)
        self._decompressor = Decompressor(codings, notes) if codings else None

    def refuse_if_announced_too_large(self, response: Response) -> None:
        if (length := announced_size(response)) > self._limit and not self._decompressor:
            raise self._too_large(f"of {length:,} bytes ")

    def feed(self, data: bytes | bytearray) -> None:
        self._deliver(self._decompressor.feed(data) if self._decompressor else (data,))

    def close(self) -> None:
        if self._decompressor:
            self._deliver(self._decompressor.close())

    def _deliver(self, pieces: Iterable[bytes | bytearray]) -> None:
        for piece in pieces:
            if over := self.size + len(piece) > self._limit:
                piece = piece[: int(self._limit) - self.size]
            self.size += len(piece)
            for consume in self.consumers:
                consume(piece)
            if over:
                raise self._too_large("once decompressed " if self._decompressor else "")

    def _too_large(self, how: str) -> FetchError:
        limit = f"the limit of {self._limit:,} bytes (see --max-body)"
        return FetchError("too_large", f"the body {how}is over {limit}")
