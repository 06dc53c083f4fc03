"""Output files that go on from one run of a stored crawl to the next."""

import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from rawspider.output.sink import Sink, naming

SAMPLE = 4096  # Bytes at each end of a file by which we know it again.
IN_MEMORY = 1024 * 1024  # Of what waits to be written. The rest is in a temporary file.


class Mark(NamedTuple):
    """How far a file had got at a commit."""

    length: int
    checksum: int
    closed: bool  # The run ended here, so whatever follows was added by someone else.
    form: Any  # What kind of records it holds.

    def mismatch(self, path: str) -> str | None:
        """Why the file cannot be the one that was marked."""
        if (size := os.path.getsize(path)) < self.length:
            return f"is shorter than the crawl left it ({size:,} bytes of {self.length:,})"
        with open(path, "rb") as file:
            same = _checksum(file, self.length) == self.checksum
        return None if same else "is not as the crawl left it"


def _checksum(file: io.BufferedIOBase, length: int) -> int:
    checksum, size = 0, min(SAMPLE, length)
    for start in 0, length - size:
        file.seek(start)
        checksum = zlib.crc32(file.read(size), checksum)
    return checksum


class KeptSink(Sink):
    """A file that the crawl's state opens and closes, so that it outlasts the output using it."""

    def __init__(self, path: str, form: Any, length: int | None) -> None:
        """The file is cut to `length`, if that is given."""
        self._kept = open(path, "a+b")  # noqa: SIM115
        super().__init__(self._kept)
        self._form = form
        if length is not None:
            with naming(path):
                self._kept.truncate(length)
        self.has_start = os.path.getsize(path) > 0

    def write(self, data: str | bytes | bytearray) -> None:
        super().write(data.encode(errors="backslashreplace") if isinstance(data, str) else data)
        self.has_start = True

    def close(self) -> None:
        self.flush()

    def commit(self, closed: bool) -> Mark | None:
        """Hand everything to the system, where it is safe from a kill."""
        with naming(self.name):
            length = self._kept.seek(0, os.SEEK_END)
            self._kept.flush()
            return Mark(length, _checksum(self._kept, length), closed, self._form)

    def release(self) -> None:
        with suppress(OSError):  # What could not be written was not committed either.
            self._kept.close()


class SharedSink(KeptSink):
    """A file that several workers may add to, each a commit's worth at a time. It is never cut."""

    def __init__(self, path: str, lines: bool) -> None:
        from tempfile import SpooledTemporaryFile

        super().__init__(path, None, None)
        self._lines = lines
        self._heading = b""
        self._waiting = self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    @property
    def is_file(self) -> bool:
        return True

    def begin(self, heading: str) -> None:
        self._heading = heading.encode()  # Whoever finds the file empty writes it.

    def commit(self, closed: bool) -> None:
        with naming(self.name), _locked(self._kept):
            if not (length := self._kept.seek(0, os.SEEK_END)):
                self._kept.write(self._heading)
            elif self._lines:
                self._kept.seek(length - 1)
                if self._kept.read(1) != b"\n":  # A worker was killed in mid-line.
                    self._kept.write(b"\n")
            self._waiting.seek(0)
            while piece := self._waiting.read(IN_MEMORY):
                self._kept.write(piece)
            self._kept.flush()
        self._waiting.seek(0)
        self._waiting.truncate()

    def release(self) -> None:
        self._waiting.close()
        super().release()


@contextmanager
def _locked(file: io.BufferedIOBase) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)
