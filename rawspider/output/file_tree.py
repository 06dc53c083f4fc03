"""The folder on disk: one run has it at a time, files appear whole, and nothing lands outside."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from rawspider.output.sink import naming

OURS = ".rawspider"  # No host's directory starts with a dot.
_DRAFTS = f"{OURS}/drafts"
_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_MAX_KNOWN = 50_000  # Directories remembered, to save a system call for each file.


class UnusableFolder(OSError, ValueError):
    """The folder was a bad choice for `save`, so the output cannot be written."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(errno.EINVAL, cause, path)

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


class Tree:
    """Files by their names under a root. No descriptor of a file outlives the call that uses it."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(os.path.abspath(root), "")
        self._directories: set[str] = set()
        self._numbers = count()
        if os.path.lexists(root) and not os.path.isdir(root):
            raise UnusableFolder(root, "it is not a folder")
        os.makedirs(root, exist_ok=True)
        self._enter(_DRAFTS, create=True)
        self._lock = os.open(self.path(f"{OURS}/lock"), os.O_RDWR | os.O_CREAT | _FLAGS, 0o666)
        if not try_to_lock(self._lock):
            os.close(self._lock)
            raise UnusableFolder(root, "another crawl is saving to this folder")
        # Sockets may take every descriptor that the process is allowed, so one is kept back.
        self._spare: int | None = os.open(os.devnull, os.O_RDONLY)
        self._clear_drafts()

    def path(self, name: str) -> str:
        return self._root + name.replace("/", os.sep)

    def size_of(self, name: str) -> int | None:
        """None unless it is a plain file, reached through no link."""
        try:
            self._enter(name.rpartition("/")[0], create=False)
            status = os.lstat(self.path(name))
        except OSError, UnicodeError:
            return None
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def new_draft(self) -> str:
        """A name under which to write a file until it is whole."""
        return f"{_DRAFTS}/{next(self._numbers)}"

    def append(self, name: str, data: bytearray) -> None:
        """Move `data` to the end of a file. After a failure, it holds what was not written."""
        descriptor = self._open(name, _APPEND)
        try:
            while data:
                del data[: os.write(descriptor, data)]
        finally:
            self._close(descriptor)

    def read(self, name: str, size: int = 512 * 1024) -> Iterator[bytes]:
        """The file, in pieces of up to `size` bytes."""
        descriptor = self._open(name, os.O_RDONLY)
        try:
            while piece := os.read(descriptor, size):
                yield piece
        finally:
            self._close(descriptor)

    def publish(self, draft: str, name: str) -> None:
        """Give a draft its name in one step. A link of that name is replaced, not followed."""
        directory = name.rpartition("/")[0]
        self._enter(directory, create=True)
        try:
            os.replace(self.path(draft), self.path(name))
        except FileNotFoundError:  # The user's code has moved or removed the directory.
            self._directories.clear()
            self._enter(directory, create=True)
            os.replace(self.path(draft), self.path(name))

    def write(self, name: str, data: bytes) -> None:
        """Make or replace a whole file."""
        with naming(self.path(name)):
            self.append(draft := self.new_draft(), bytearray(data))
        self.publish(draft, name)

    def remove(self, name: str) -> None:
        if self.size_of(name) is not None:
            with suppress(OSError):
                os.unlink(self.path(name))

    def close(self) -> None:
        if self._spare is not None:
            os.close(self._spare)
        try:
            self._clear_drafts()
        finally:
            os.close(self._lock)

    def _clear_drafts(self) -> None:
        with suppress(FileNotFoundError):
            for name in os.listdir(self.path(_DRAFTS)):
                os.unlink(self.path(f"{_DRAFTS}/{name}"))

    def _enter(self, directory: str, create: bool) -> None:
        """Make sure that each step down to here is a real directory."""
        if not directory or directory in self._directories:
            return
        self._enter(directory.rpartition("/")[0], create)
        path = self.path(directory)
        if not (create and _try_to_make(path)):
            if os.path.islink(path) or os.path.isjunction(path):
                raise UnusableFolder(path, "it is a link, which could lead out of the folder")
            if not os.path.isdir(path):
                raise UnusableFolder(path, "it is not a folder")
        if len(self._directories) >= _MAX_KNOWN:
            self._directories.clear()
        self._directories.add(directory)

    def _open(self, name: str, flags: int) -> int:
        try:
            return os.open(self.path(name), flags | _FLAGS, 0o666)
        except OSError as error:
            if error.errno != errno.EMFILE or self._spare is None:
                raise
        os.close(self._spare)
        self._spare = None
        return self._open(name, flags)

    def _close(self, descriptor: int) -> None:
        os.close(descriptor)
        if self._spare is None:
            with suppress(OSError):
                self._spare = os.open(os.devnull, os.O_RDONLY)


def _try_to_make(directory: str) -> bool:
    try:
        os.mkdir(directory)
    except FileExistsError:
        return False
    return True


def try_to_lock(descriptor: int) -> bool:
    """The system lifts such a lock when its holder dies, however that happens."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other failure means that the file system has no locks, which is no reason to stop.
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
