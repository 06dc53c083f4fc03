"""The compressed formats behind HTTP's content codings, each with the same small interface.

The three libraries bound their output, end a stream and report a fault in three different ways.
"""

import zlib
from collections.abc import Iterator
from typing import Protocol

from rawspider.errors import FetchError

PIECE = 256 * 1024  # The most that one step decodes (brotli: up to double), whatever the ratio.
_ZSTD_WINDOW_LOG = 23  # RFC 9659: 8 MiB. The library would let a server claim 128 MiB.


class Corrupt(Exception):
    """Bytes that are not in the format. What the failing step had decoded is lost."""


class Stream(Protocol):
    """One gzip member, zstd frame, or zlib, deflate or brotli stream."""

    rest: bytes | None  # None until the stream has ended; then the input that came after it.

    def decode(self, data: bytes) -> Iterator[bytes]:
        """Yield all that can be decoded so far, in pieces that are not empty."""


class Deflate:
    """RFC 1951, with nothing around it."""

    wbits = -zlib.MAX_WBITS
    rest: bytes | None = None

    def __init__(self) -> None:
        self._decoder = zlib.decompressobj(self.wbits)

    def decode(self, data: bytes) -> Iterator[bytes]:
        decoder = self._decoder
        try:
            while not decoder.eof and (piece := decoder.decompress(data, PIECE)):
                yield piece
                data = decoder.unconsumed_tail
        except zlib.error as error:
            raise Corrupt(str(error).rpartition(": ")[2]) from None
        if decoder.eof:
            self.rest = decoder.unused_data


class Zlib(Deflate):
    """RFC 1950: deflate with a header and a checksum."""

    wbits = zlib.MAX_WBITS

    @staticmethod
    def starts(data: bytes) -> bool:
        """The header names method 8 and is a multiple of 31."""
        return len(data) >= 2 and data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0


class Gzip(Deflate):
    """RFC 1952: deflate with a longer header and a checksum."""

    wbits = 16 + zlib.MAX_WBITS
    magic = (b"\x1f\x8b",)


class Zstd:
    """RFC 8878. Some builds of Python lack it."""

    magic = (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % skippable for skippable in range(80, 96)))
    rest: bytes | None = None

    def __init__(self) -> None:
        try:
            from compression.zstd import DecompressionParameter, ZstdDecompressor
        except ImportError:
            raise FetchError("decoding", "the body is in zstd, which this Python lacks") from None
        self._decoder = ZstdDecompressor(
            options={DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
        )

    def decode(self, data: bytes) -> Iterator[bytes]:
        from compression.zstd import ZstdError

        decoder = self._decoder
        try:
            while not decoder.eof and (data or not decoder.needs_input):
                if piece := decoder.decompress(data, PIECE):
                    yield piece
                data = b""
        except ZstdError as error:
            raise Corrupt(str(error).rpartition(": ")[2]) from None
        if decoder.eof:
            self.rest = decoder.unused_data


class Brotli:
    """RFC 7932. The library takes any input past the end of the stream for a fault."""

    rest: bytes | None = None

    def __init__(self) -> None:
        try:
            import brotli
        except ImportError:
            message = "the body is in brotli: `pip install brotli` to decode it"
            raise FetchError("decoding", message) from None
        self._decoder = brotli.Decompressor()

    def decode(self, data: bytes) -> Iterator[bytes]:
        import brotli

        decoder = self._decoder
        try:
            while piece := decoder.process(data, output_buffer_limit=PIECE):
                yield piece
                data = b""
        except brotli.error:
            raise Corrupt("invalid stream") from None
        if decoder.is_finished():
            self.rest = b""
