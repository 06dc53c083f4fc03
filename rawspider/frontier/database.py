"""The SQLite file that holds a crawl: its format, its lock, and why one may be refused.

docs/state.md describes the format. A change to it needs a new VERSION, and a way up from the old.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rawspider.frontier import StateError
from rawspider.frontier.store import newer

APPLICATION_ID = int.from_bytes(b"rspd")
VERSION = 1

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE terms (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE seen (identity TEXT PRIMARY KEY, entry INTEGER) WITHOUT ROWID;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY, host TEXT NOT NULL, taken INTEGER NOT NULL,
    url TEXT NOT NULL, depth INTEGER NOT NULL, level INTEGER NOT NULL, priority INTEGER NOT NULL,
    referrer TEXT, role TEXT NOT NULL, reach INTEGER NOT NULL, detail TEXT
);
CREATE INDEX turns ON queue (host, level, priority DESC) WHERE NOT taken;
CREATE TABLE visits (
    id INTEGER PRIMARY KEY, url TEXT NOT NULL, status INTEGER, depth INTEGER NOT NULL,
    referrer TEXT, content_type TEXT, size INTEGER NOT NULL, location TEXT, error TEXT, message TEXT
);
CREATE TABLE failures (visit INTEGER, entry TEXT, failure TEXT NOT NULL);
COMMIT;
"""

# With a write-ahead log, a commit outlasts the process without waiting for the disk.
SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -32000;
PRAGMA wal_autocheckpoint = 10000;
PRAGMA journal_size_limit = 64000000;
"""


class Database:
    """Once it is open, it is always inside a transaction."""

    _connection: sqlite3.Connection
    _cursor: sqlite3.Cursor

    def __init__(self, name: str) -> None:
        self._name = name
        self._path = os.path.realpath(name)
        self._lock_path = self._path + "-lock"

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._cursor.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def changes(self, statement: str, values: Sequence[Any]) -> bool:
        """Run a statement, and say whether it changed a row."""
        self.run(statement, values)
        return self._cursor.rowcount > 0

    def commit(self) -> None:
        self.run("COMMIT")
        self._leave_log_alone(False)
        self.run("BEGIN IMMEDIATE")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open it for this process alone, and create it if it is missing or empty."""
        self._create(self._path)
        with self._locked(), self._connected() as is_new:
            with self._explaining():
                if is_new:
                    os.chmod(self._path, 0o600)  # SQLite gives its side files the same mode.
                    self._connection.executescript(SCHEMA)
                elif (verdict := self.run("PRAGMA quick_check(1)")[0][0]) != "ok":
                    raise self.refusal(f"it is damaged ({verdict.splitlines()[-1]})")
                self._connection.executescript(SETTINGS)
            self.run("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        if not os.path.exists(self._path):
            raise self.refusal("there is no such file")
        with self._connected() as is_new:
            if is_new:
                raise self.refusal("it is empty")
            self.run("BEGIN")
            yield

    def is_in_use(self) -> bool:
        try:
            with closing(_connect(self._lock_path, "mode=ro", timeout=0)) as lock:
                lock.execute("PRAGMA user_version")
        except sqlite3.Error as error:
            return _code(error) == sqlite3.SQLITE_BUSY
        return False

    def refusal(self, cause: str) -> StateError:
        return StateError(self._name, cause)

    def _create(self, path: str) -> None:
        # Never opened if it exists: closing a file lifts every lock that the process has on it.
        with self._explaining(), suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold an empty database beside this one. The system lifts the lock if we are killed."""
        self._refuse_a_stranger()
        self._create(self._lock_path)
        with self._explaining():
            lock = _connect(self._lock_path, "mode=rw", timeout=0.2)  # `status` may be looking.
        with closing(lock):
            with self._explaining():
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(self._lock_path)

    @contextmanager
    def _connected(self) -> Iterator[bool]:
        """Gives whether the file is new."""
        self._refuse_a_stranger()
        has_log = os.path.exists(self._path + "-wal")
        with self._explaining():
            self._connection = _connect(self._path, "mode=rw", timeout=5)
        with closing(self._connection):
            self._cursor = self._connection.cursor()
            self._leave_log_alone(has_log)
            [(owner, version, pages)] = self.run(
                "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
            )
            if pages and owner != APPLICATION_ID:
                raise self.refusal(_NOT_OURS)
            if version > VERSION:
                raise self.refusal(newer(version, VERSION))
            yield not pages

    def _refuse_a_stranger(self) -> None:
        """Read only the header, for SQLite would recover another program's file as it opened it."""
        if not os.path.isfile(self._path):
            raise self.refusal("it is not a plain file")
        if not os.path.getsize(self._path):
            return
        try:
            with closing(_connect(self._path, "immutable=1", timeout=0)) as peek:
                [(owner,)] = peek.execute("PRAGMA application_id")
        except sqlite3.Error as error:
            if _code(error) == sqlite3.SQLITE_CORRUPT:
                return  # Without its log, a sound file can look so.
            raise self._failure(error) from None
        if owner != APPLICATION_ID:
            raise self.refusal(_NOT_OURS)

    def _leave_log_alone(self, alone: bool) -> None:
        """Closing folds a killed run's log into the file, which a refusal must leave untouched."""
        self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, alone)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure(error) from None
        except OSError as error:
            raise self.refusal(str(error.strerror).lower()) from None

    def _failure(self, error: sqlite3.Error) -> StateError:
        match _code(error):
            case sqlite3.SQLITE_BUSY:
                return self.refusal("it is in use by another crawl")
            case sqlite3.SQLITE_NOTADB:
                return self.refusal(_NOT_OURS)
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR | None:
                return self.refusal(f"it is damaged ({error})")
        return self.refusal(str(error))


_NOT_OURS = "it is not a rawspider state"


def _connect(path: str, query: str, timeout: float) -> sqlite3.Connection:
    uri = f"{Path(path).as_uri()}?{query}"
    return sqlite3.connect(uri, timeout=timeout, uri=True, autocommit=True, check_same_thread=False)


def _code(error: sqlite3.Error) -> int | None:
    """The primary result code. Python's own errors, such as for bad UTF-8, have none."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF
