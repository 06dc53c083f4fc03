"""What a frontier adds in order to outlast its process, and the plain form of what it stores."""

import json
import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple, Protocol

from rawspider.frontier import PLAIN, Detail, Entry, Frontier

BEGUN = "begun"  # The fact that is committed together with the seeds.
MAX_PRIORITY = 2**63 - 1  # Either way. It is what SQLite's integers hold.
MAX_NESTING = 50  # Of a context. One that holds itself has no end.
MAX_RECENT = 24 * 1024 * 1024  # Bytes of identities kept in memory.

type Facts = Mapping[str, Any]  # Values are plain data. None removes a fact.
type Tally = Mapping[str, int]  # What to add to the totals.


class Failure(NamedTuple):
    """A broken link, and what it added to the totals, which a retry takes off again."""

    url: str
    referrer: str | None
    cause: str
    tally: Tally


class Snapshot(NamedTuple):
    """A stored crawl as an onlooker sees it."""

    terms: Facts
    facts: Facts  # Only those that were asked for.
    totals: Tally
    queued: int
    failures: list[Failure]
    workers: int


class Store(Frontier, Protocol):
    """A frontier that also keeps facts, totals and failures. Any method may raise StateError.

    Nothing lasts until `commit`, which stores all or none. An entry that was taken and not
    finished is queued again for whoever comes next.
    """

    name: str  # Fit for a message.
    shared: bool  # Whether other processes work on it at the same time.

    def open(self) -> None: ...

    def agree(self, term: str, value: Any) -> Any:
        """The value that the crawl has for this term, which is `value` if it had none."""

    def news(self) -> Facts:
        """The facts that others have committed since the last call. At first, that is all."""

    def totals(self) -> Tally: ...

    def mark_sent(self, entry: Entry) -> None:
        """If this taken entry is ever taken again, it has `detail.sent`."""

    def fail(self, entry: Entry | None, failure: Failure) -> None:
        """Keep a failure. With the entry, which is still taken, it can be retried."""

    def failures(self, limit: int) -> list[Failure]:
        """The earliest ones."""

    def retry_failures(self) -> int:
        """Queue them again, as if they had never been taken. Returns how many."""

    def commit(self, facts: Facts, tally: Tally) -> None: ...

    def close(self) -> None:
        """Drop what has not been committed. It may be opened again."""

    def inspect(self, facts: list[str], failures: int) -> Snapshot:
        """Look without opening, and so without disturbing a crawl."""


def store_at(place: str) -> Store:
    """The store that a path or a URL names, not yet open. Raises ValueError or ImportError."""
    if "://" in place:
        from rawspider.frontier.redis import RedisFrontier

        return RedisFrontier(place)
    if re.match(r"rediss?:|(?:[^/]*@)?[\w.-]+:[0-9]+(?:/[0-9]*)?\Z", place):
        raise ValueError("state must be a file, or a URL as in redis://HOST:PORT/DB")
    from rawspider.frontier.sqlite import SQLiteFrontier

    return SQLiteFrontier(place)


class Recent:
    """The identities that were met last, which spare the store most questions."""

    def __init__(self, complete: bool) -> None:
        self.identities: set[str] = set()
        self.complete = complete  # Whether the store has no others.
        self._size = 0

    def add(self, identity: str) -> None:
        if identity in self.identities:
            return
        self._size += len(identity) + 120  # With the string's head, and its place in the set.
        if self._size > MAX_RECENT:
            self.identities.clear()
            self.complete, self._size = False, 0
        self.identities.add(identity)


def storable(text: str) -> str:
    """Text that UTF-8 can hold. A lone surrogate can come from the user's code."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def check_storable(context: Any, priority: int) -> None:
    """Raises ValueError unless these would come back from a store just as they went in."""
    if abs(priority) > MAX_PRIORITY:
        raise ValueError("with state, a priority must fit in 64 bits")
    if fault := _fault_in(context, MAX_NESTING):
        raise ValueError(
            "with state, a context must be plain data (None, bool, int, float, str, list, and"
            f" dict with str keys), and this one has {fault}"
        )


def _fault_in(value: Any, room: int) -> str | None:
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return None
    if kind is float:
        return None if isfinite(value) else f"the number {value}"
    if kind not in (list, dict):
        return f"a value of type {kind.__name__}"
    if not room:
        return f"more than {MAX_NESTING} levels"
    if kind is dict and any(type(key) is not str for key in value):
        return "a key that is not a str"
    parts = value.values() if kind is dict else value
    return next(filter(None, (_fault_in(part, room - 1) for part in parts)), None)


def dump_detail(detail: Detail) -> str | None:
    """As JSON, with only the fields that differ from those of a plain GET."""
    if detail is PLAIN:
        return None
    fields = zip(Detail._fields, detail, PLAIN, strict=True)
    plain = {name: value for name, value, usual in fields if value != usual}
    if detail.body is not None:
        plain["body"] = b2a_base64(detail.body, newline=False).decode()
    return json.dumps(plain)


def load_detail(text: str | None) -> Detail:
    if text is None:
        return PLAIN
    detail = Detail(**json.loads(text))
    return detail._replace(
        headers=tuple((name, value) for name, value in detail.headers),
        body=None if detail.body is None else a2b_base64(detail.body),
        redirects=tuple(detail.redirects),
        circuit=tuple(detail.circuit),
    )


def dump_entry(entry: Entry) -> str:
    return json.dumps([*entry[:-1], dump_detail(entry.detail)])


def load_entry(text: str) -> Entry:
    *fields, detail = json.loads(text)
    return Entry._make([*fields, load_detail(detail)])


def as_sent(entry: Entry, sent: bool) -> Entry:
    if entry.detail.sent == sent:
        return entry
    return entry._replace(detail=entry.detail._replace(sent=sent))


def newer(found: int, ours: int) -> str:
    return f"it has format version {found} and this rawspider reads {ours}; upgrade rawspider"
