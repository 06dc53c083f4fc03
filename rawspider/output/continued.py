"""Output files that go on from one run of a stored crawl to the next."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from rawspider.frontier import StateError
from rawspider.output.file_tree import try_to_lock
from rawspider.output.sink import Sink, naming

SAMPLE = 4096  # Bytes at each end of a file by which we know it again.
IN_MEMORY = 1024 * 1024  # Of what waits to be written. The rest is in a temporary file.

_STARTS = {"warc": rb"WARC/|\x1f\x8b", "jsonl": rb"\{", "text": rb"(?:[0-9]{3}|ERR|---) "}
_OTHER_FORM = "it holds records of another format, or other fields; write to another file"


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

    def __init__(self, path: str, form: Any) -> None:
        from tempfile import SpooledTemporaryFile

        super().__init__(path, None, None)
        self._lines = form != "warc"
        if isinstance(form, str) and not self._starts_as(_STARTS[form]):
            self._kept.close()
            raise StateError(path, _OTHER_FORM)
        self._heading = b""
        self._waiting = self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    @property
    def is_file(self) -> bool:
        return True

    def begin(self, heading: str) -> None:
        self._heading = heading.encode()  # Whoever finds the file empty writes it.
        if not self._starts_as(re.escape(self._heading)):
            raise StateError(self.name, _OTHER_FORM)

    def _starts_as(self, pattern: bytes) -> bool:
        with _locked(self._kept):
            self._kept.seek(0)
            start = self._kept.read(SAMPLE + len(pattern))
        return not start or bool(re.match(pattern, start))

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


class ViewSink(Sink):
    """A view of one run's wire. An earlier run's view stays until there is something to show."""

    def __init__(self, path: str, resumed: bool) -> None:
        super().__init__(path, append=True)
        if not try_to_lock(self._file.fileno()):
            self._file.close()
            raise StateError(path, "another worker is writing it; give each its own name")
        self._heading: list[str | bytes | bytearray] | None = []
        if not (resumed and os.path.getsize(path)):
            self.replace()

    def replace(self) -> None:
        if (heading := self._heading) is not None:
            self._heading = None
            with naming(self.name):
                self._file.truncate(0)
            for piece in heading:
                self.write(piece)

    def write(self, data: str | bytes | bytearray) -> None:
        super().write(data) if self._heading is None else self._heading.append(data)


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
