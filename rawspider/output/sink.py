"""A file or stream that an output writes to, whose failures name it."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

type Target = str | os.PathLike[str] | IO[Any]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """A failed write does not say which file it was to. Add that."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or name
        raise


def takes_bytes(stream: object) -> bool:
    return hasattr(stream, "write") and not isinstance(stream, io.TextIOBase)


def takes_text(stream: object) -> bool:
    return hasattr(stream, "write") and not isinstance(stream, io.RawIOBase | io.BufferedIOBase)


class Sink:
    """A path is opened here and closed here. A stream stays open, for it is the user's."""

    has_start = False  # Whether it goes on from an earlier run.

    def __init__(self, target: Target, binary: bool = False, append: bool = False) -> None:
        self._owned = isinstance(target, str | os.PathLike)
        self._file: IO[Any]
        mode = "a" if append else "w"
        if not isinstance(target, str | os.PathLike):
            self._file = target
        elif binary:
            self._file = open(target, mode + "b")  # noqa: SIM115
        else:
            self._file = open(target, mode, encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
        self.name = str(getattr(self._file, "name", "the output"))
        self.is_terminal = hasattr(self._file, "isatty") and self._file.isatty()

    @property
    def is_file(self) -> bool:
        """Whether this ends up on disk, rather than in a pipe or on a terminal."""
        try:
            return stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        except OSError, AttributeError:
            return False

    def write(self, data: str | bytes | bytearray) -> None:
        try:
            self._file.write(data)
        except OSError:
            with naming(self.name):
                raise

    def write_whole(self, pieces: Iterable[bytes]) -> None:
        """Write one record. If Ctrl-C cuts it short, take it back, so that the file stays valid."""
        start = self._file.tell() if self._file.seekable() else None
        try:
            for piece in pieces:
                self.write(piece)
        except BaseException:
            with suppress(OSError):
                if start is not None:
                    self._file.truncate(self._file.seek(start))
            raise

    def begin(self, heading: str) -> None:
        """Write what belongs only at the very start of the output."""
        if not self.has_start:
            self.write(heading)

    def replace(self) -> None:
        """There is something to write, so whatever an earlier run left may go."""

    def flush(self) -> None:
        with naming(self.name):
            self._file.flush()

    def close(self) -> None:
        with naming(self.name):
            self._file.close() if self._owned else self._file.flush()
