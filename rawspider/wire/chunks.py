"""Mending chunked framing (RFC 9112 section 7.1) on its way to h11."""

import re
from collections.abc import Callable, Iterator

from rawspider.errors import FetchError
from rawspider.messages import note
from rawspider.wire import repair

MAX_LINE = 16 * 1024  # A size line, extensions and all. Chromium's limit too.
_SIZE_LINE = re.compile(rb"(?=[0-9A-Fa-f])0*+([0-9A-Fa-f]{0,16})([ \t]*+)(;.*)?", re.S)
_ENDS_OF_DATA = (b"\r\n", b"\n", b"\r")  # The last is what a split CRLF looks like so far.


class ChunkRepair:
    """Takes a chunked body in any pieces, and gives it out as the grammar has it."""

    def __init__(self, notes: list[str], on_chunk: Callable[[int], object]) -> None:
        self.surplus = b""  # What followed the end of the body.
        self.fault: FetchError | None = None  # Why the body cannot be read any further.
        self._notes = notes
        self._on_chunk = on_chunk
        self._remaining = 0  # Bytes of data left in this chunk.
        self._line = bytearray()
        self._expect: Callable[[bytes], bytes] | None = self._size
        self._trailers = bytearray()

    def feed(self, data: bytes) -> bytes:
        """`data`, mended. If that sets `fault`, what came before the fault."""
        mended = []
        try:
            for piece in self._mend(data):
                mended.append(piece)
        except FetchError as error:
            self.fault = error
        return b"".join(mended)

    def _mend(self, data: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(data) and self._expect:
            if self._remaining:
                piece = data[at : at + self._remaining]
                self._remaining -= len(piece)
                at += len(piece)
                yield piece
                continue
            end = data.find(b"\n", at) + 1 or len(data)
            self._line += data[at:end]
            at = end
            if self._expect == self._end_of_data and bytes(self._line) not in _ENDS_OF_DATA:
                raise FetchError("protocol", "a chunk is longer than its size line says")
            if len(self._line) > MAX_LINE:
                raise FetchError("too_large", f"a line between chunks is over {MAX_LINE} bytes")
            if self._line.endswith(b"\n"):
                line = bytes(self._line)
                self._line.clear()
                if not line.endswith(b"\r\n") or line.count(b"\r") > 1:
                    note(self._notes, "malformed_chunk")
                if mended := self._expect(line):
                    yield mended
        self.surplus = data[at:]

    def _size(self, line: bytes) -> bytes:
        if not (match := _SIZE_LINE.fullmatch(line.rstrip(b"\r\n"))):
            raise FetchError("protocol", f"a chunk size cannot be read: {repr(line[:40])[1:]}")
        digits, spaces, extension = match.groups()
        if spaces and not extension:
            note(self._notes, "malformed_chunk")
        size = self._remaining = int(digits or b"0", 16)
        self._expect = self._end_of_data if size else self._trailer
        self._on_chunk(size)
        return b"%x\r\n" % size

    def _end_of_data(self, line: bytes) -> bytes:
        self._expect = self._size
        return b"\r\n"

    def _trailer(self, line: bytes) -> bytes:
        if line.rstrip(b"\r\n"):
            self._trailers += line
            if len(self._trailers) > repair.MAX_HEAD:
                raise FetchError("too_large", f"the trailers are over {repair.MAX_HEAD} bytes")
            return b""
        self._expect = None
        if not self._trailers:
            return b"\r\n"
        lines = repair.split_lines(bytes(self._trailers), self._notes)
        return repair.join_fields(repair.without_framing(repair.repair_fields(lines, self._notes)))
