"""Reading the records of a WARC file (ISO 28500): plain, gzipped by record, or gzipped whole."""

import io
import re
import tempfile
import weakref
import zlib
from collections.abc import Buffer, Generator, Iterator
from contextlib import suppress
from typing import IO, Literal, NamedTuple

from rawspider.wire.stored import PIECE

MAX_HEADER = 1024 * 1024  # Real ones are under 1 KiB, plus a URL.
_GZIP_MAGIC = b"\x1f\x8b"
_END_OF_RECORD = b"\r\n\r\n"


class Block(NamedTuple):
    """Where a record's content lies: `skip` bytes into what is read from `offset`."""

    source: Literal["file", "member", "spill"]
    offset: int
    skip: int
    length: int

    def after(self, size: int) -> Block:
        return self._replace(skip=self.skip + size, length=self.length - size)


class Record(NamedTuple):
    fields: dict[str, str]  # The names are in lower case.
    block: Block
    start: bytes  # The first piece of the block.


def parse_fields(text: bytes) -> dict[str, str]:
    """The named fields of a record's header, or of an application/warc-fields block."""
    unfolded = re.sub(r"\n[ \t]++", " ", text.decode(errors="replace").replace("\r\n", "\n"))
    fields = (line.partition(":") for line in unfolded.split("\n"))
    return {name.strip().lower(): value.strip() for name, colon, value in fields if colon}


class _Members(io.RawIOBase):
    """A series of gzip members as one stream. `gzip` does not tell where each one begins."""

    def __init__(self, file: IO[bytes]) -> None:
        self.starts: dict[int, int] = {}  # From a place in this stream to one in the file.
        self._file = file
        self._position = 0
        self._input = b""
        self._member: zlib._Decompress | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        room = memoryview(buffer)
        while True:
            fed = self._input or self._file.read(16 * 1024)
            if self._member is None:
                if not fed:
                    return 0
                self._input = fed.lstrip(b"\0")  # Padding, which gzip allows.
                if self._input:
                    self.starts[self._position] = self._file.tell() - len(self._input)
                    self._member = zlib.decompressobj(wbits=31)
                continue
            data = self._member.decompress(fed, len(room))
            self._input = self._member.unconsumed_tail
            if self._member.eof:
                self._input, self._member = self._member.unused_data, None
            if data or not fed:
                room[: len(data)] = data
                self._position += len(data)
                return len(data)


class WarcFile:
    """Goes through the records once, and can then read any block again."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._spill: IO[bytes] | None = None

    def records(self) -> Iterator[Record]:
        """Raises ValueError, but for a last record that is torn: that one is left out."""
        count = 0
        try:
            with open(self.path, "rb") as file:
                members = _Members(file) if file.peek(2).startswith(_GZIP_MAGIC) else None
                stream = io.BufferedReader(members) if members else file
                with suppress(EOFError):
                    while True:
                        yield self._next(stream, members)
                        count += 1
        except OSError as error:
            cause = (error.strerror or str(error)).lower()
            raise ValueError(f"cannot read the archive {self.path}: {cause}") from None
        except (ValueError, zlib.error) as error:
            state = f"is damaged at record {count + 1:,}" if count else "is not a valid WARC file"
            raise ValueError(f"{self.path} {state}: {error}") from None
        if not count:
            raise ValueError(f"{self.path} is not a valid WARC file: it holds no whole record")

    def _next(self, stream: IO[bytes], members: _Members | None) -> Record:
        began, fields = _read_header(stream)
        if not (text := fields.get("content-length", "")).isdecimal():
            raise ValueError("the record has no valid Content-Length")
        length, spill = int(text), None
        if members is None:
            block = Block("file", stream.tell(), 0, length)
        elif began in members.starts:
            block = Block("member", members.starts.pop(began), stream.tell() - began, length)
        else:
            # Nothing can seek into the middle of a gzip member, so such a block is copied out.
            spill = self._spill or self._open_spill()
            block = Block("spill", spill.tell(), 0, length)

        start = b""
        for piece in _take(stream, length):
            start = start or piece
            if spill:
                spill.write(piece)
        if not _END_OF_RECORD.startswith(stream.read(len(_END_OF_RECORD)).rstrip(b"\0")):
            raise ValueError(
                "the record does not end where its Content-Length says; was it saved as text?"
            )
        return Record(fields, block, start)

    def _open_spill(self) -> IO[bytes]:
        self._spill = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spill.close)
        return self._spill

    def read(self, block: Block) -> Generator[bytes]:
        """The block in pieces. Raises OSError if the file is no longer as it was."""
        if block.source == "spill":
            assert self._spill is not None
            for done in range(0, block.length, PIECE):
                self._spill.seek(block.offset + block.skip + done)
                yield self._spill.read(min(PIECE, block.length - done))
            return
        with open(self.path, "rb") as file:
            file.seek(block.offset)
            stream = io.BufferedReader(_Members(file)) if block.source == "member" else file
            try:
                stream.read(block.skip)
                yield from _take(stream, block.length)
            except EOFError, zlib.error:
                raise OSError("it has changed since it was opened") from None


def _read_header(stream: IO[bytes]) -> tuple[int, dict[str, str]]:
    """Where the next record begins, and its fields. Raises EOFError if there is no whole one."""
    version = b""
    while not version:
        began = stream.tell()
        if not (line := stream.readline(MAX_HEADER)):
            raise EOFError
        version = line.removeprefix(b"\xef\xbb\xbf").strip(b"\0\r\n\t ")
    if not (re.fullmatch(rb"WARC/[0-9.]*+", version) or b"WARC/".startswith(version)):
        raise ValueError(f"expected WARC/1.1, but found {repr(version[:20])[1:]}")
    header = bytearray()
    while (line := stream.readline(MAX_HEADER)) not in (b"\r\n", b"\n"):
        if not line:
            raise EOFError
        header += line
        if len(header) > MAX_HEADER:
            raise ValueError(f"the record's header is over {MAX_HEADER:,} bytes")
    return began, parse_fields(bytes(header))


def _take(stream: IO[bytes], length: int) -> Iterator[bytes]:
    while length:
        if not (piece := stream.read(min(length, PIECE))):
            raise EOFError
        length -= len(piece)
        yield piece
