"""The frontier in Redis, which any number of workers share.

A worker leases whole hosts, and holds a small window of each one's entries. What it does is
gathered in a batch, and one round trip commits that batch and fills the windows again.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush
from itertools import batched
from math import ceil
from typing import Any

from rawspider.frontier import Counts, Entry, StateError, Visit
from rawspider.frontier import redis_scripts as scripts
from rawspider.frontier.redis_link import Link
from rawspider.frontier.redis_scripts import PREFIX, VERSION
from rawspider.frontier.store import (
    MAX_PRIORITY,
    Facts,
    Failure,
    Recent,
    Snapshot,
    Tally,
    as_sent,
    dump_entry,
    load_entry,
    newer,
    storable,
)
from rawspider.url import authority_of

LEASE = 10.0  # Seconds of silence after which a worker counts as dead.
TURN = 60.0  # Seconds for which a host keeps its place while others wait for one.
WINDOW = 16  # Entries in hand for a host. A quick one gets more, by what it has just finished.


class _Batch:
    """What a worker has done since its last commit."""

    def __init__(self) -> None:
        self.added: list[tuple[str, str, str, str, bool]] = []
        self.remembered: list[str] = []
        self.finished: list[tuple[str, str, bool]] = []
        self.returned: list[tuple[str, str]] = []
        self.sent: dict[str, str] = {}
        self.failures: list[str] = []
        self.rests: dict[str, tuple[int, int]] = {}
        self.retry = False


class RedisFrontier:
    """See `Frontier` and `Store`. An entry can be taken only after a commit has brought it."""

    shared = True

    def __init__(self, url: str) -> None:
        self.link = Link(url)
        self.name = self.link.name
        self.recent = Recent(complete=False)

    def open(self) -> None:
        self._worker = os.urandom(8).hex()
        self._batch = _Batch()
        self._number = 1  # Of the batch, so that one which is sent twice counts once.
        self._intended: tuple[int, str] | None = None  # A batch that may or may not be in.
        self._work: dict[str, int] = {"capacity": 0}
        self._absent: set[str] = set()  # Identities that Redis did not have a moment ago.
        self._unsent: set[str] = set()  # Those in the batch, which `recent` may have dropped.
        self._windows: dict[str, list[tuple[str, Entry]]] = {}  # Heaps, by ticket.
        self._taken: dict[int, tuple[str, Entry]] = {}  # Tickets, by the `id` of their entries.
        self._hosts: dict[str, None] = {}
        self._facts: dict[str, Any] = {}
        self._totals: dict[str, int] = {}
        self._done = self._level = 0
        self.leases: dict[str, float] = {}  # Each with how long it must first be left alone.
        self.recent.identities.clear()
        try:
            self._check_version(self._first("meta", "version", str(VERSION)))
            self._crawl = self._first("meta", "crawl", self._worker)
            self.commit({}, {})
        except BaseException:
            self.link.close()
            raise

    def _first(self, key: str, field: str, value: str) -> Any:
        self.link.call("HSETNX", PREFIX + key, field, value)
        return self.link.call("HGET", PREFIX + key, field)

    def _check_version(self, version: str | None) -> None:
        if version is None:
            raise self.link.refusal("it holds no crawl")
        if not version.isdecimal():
            raise self.link.refusal("it is not a rawspider state")
        if int(version) > VERSION:
            raise self.link.refusal(newer(int(version), VERSION))

    def close(self) -> None:
        with suppress(StateError):  # Its leases expire in any case.
            if self._intended:  # Ctrl-C fell in a commit, whose records are written already.
                self.commit({}, {})
            if self._work["capacity"]:
                rests, self._batch = self._batch.rests, _Batch()
                self._batch.rests = rests
                self.work_on(0)
                self.commit({}, {})
            self.link.call("HDEL", PREFIX + "batches", self._worker)
        self.link.close()

    # The frontier

    def __contains__(self, identity: str) -> bool:
        self.foresee([identity])
        return identity not in self._absent

    def remember(self, identity: str) -> None:
        self._see(identity)
        self._batch.remembered.append(storable(identity))

    def _see(self, identity: str) -> None:
        self.recent.add(identity)
        self._absent.discard(identity)
        self._unsent.add(identity)

    def add(self, entry: Entry) -> None:
        if entry.level < self._level:  # It may take the place of one in a window.
            self._return_windows()
        self._see(identity := entry.identity)
        place = f"{entry.level:08x}{MAX_PRIORITY - entry.priority:016x}"
        self._batch.added.append(
            (storable(identity), authority_of(entry.url), place, dump_entry(entry), entry.repeats)
        )

    def _return_windows(self) -> None:
        for host, window in self._windows.items():
            self._batch.returned += ((host, ticket) for ticket, _ in window)
        self._windows.clear()

    def hosts(self) -> list[str]:
        hosts, self._hosts = self._hosts, {}
        return list(hosts)

    def take(self, host: str, level: int) -> Entry | None:
        if not (window := self._windows.get(host)) or window[0][1].level > level:
            return None
        ticket, entry = heappop(window)
        if not window:
            del self._windows[host]
        self._taken[id(entry)] = ticket, entry
        return entry

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        ticket, _ = self._taken.pop(id(entry))
        self._batch.finished.append((authority_of(entry.url), ticket, visit is not None))
        self._done += visit is not None

    def release(self, entry: Entry) -> None:
        self._batch.returned.append((authority_of(entry.url), self._taken.pop(id(entry))[0]))

    def counts(self) -> Counts:
        """All but our own taken entries count as queued, until a commit says that they are done."""
        queued = self._unfinished + len(self._batch.added) - len(self._taken)
        return Counts(max(0, queued), len(self._taken), self._done, self._level)

    # The store

    def agree(self, term: str, value: Any) -> Any:
        return json.loads(self._first("terms", term, json.dumps(value)))

    def news(self) -> Facts:
        facts, self._facts = self._facts, {}
        return facts

    def totals(self) -> Tally:
        return self._totals

    def mark_sent(self, entry: Entry) -> None:
        self._batch.sent[self._taken[id(entry)][0]] = dump_entry(as_sent(entry, True))

    def fail(self, entry: Entry | None, failure: Failure) -> None:
        fields = {"link": json.dumps(failure[:3]), "tally": failure.tally}
        if entry:
            fields["host"], fields["ticket"] = authority_of(entry.url), self._taken[id(entry)][0]
            fields["entry"] = dump_entry(as_sent(entry, False))
        self._batch.failures.append(json.dumps(fields))

    def failures(self, limit: int) -> list[Failure]:
        found = map(json.loads, self.link.call("LRANGE", PREFIX + "failures", 0, limit - 1))
        return [Failure._make([*json.loads(each["link"]), each["tally"]]) for each in found]

    def retry_failures(self) -> int:
        self._batch.retry = True
        return int(self._exchange({}, {})["retried"])

    def commit(self, facts: Facts, tally: Tally) -> None:
        self._exchange(facts, tally)

    def _message(self, facts: Facts, tally: Tally) -> str:
        finished = Counter(host for host, _, _ in self._batch.finished)
        message = vars(self._batch) | self._work | {
            "crawl": self._crawl,
            "worker": self._worker,
            "number": self._number,
            "since": self._totals.get("changes", 0),
            "facts": {name: json.dumps(value) for name, value in facts.items()},
            "tally": tally,
            "lease": _milliseconds(LEASE),
            "turn": _milliseconds(TURN),
            "window": WINDOW,
            "windows": {host: WINDOW + 2 * count for host, count in finished.items()},
        }  # fmt: skip
        return json.dumps(message)

    def _exchange(self, facts: Facts, tally: Tally) -> Any:
        self._intended = self._intended or (self._number, self._message(facts, tally))
        number, message = self._intended
        reply = json.loads(self.link.call("EVAL", scripts.COMMIT, 0, message))
        self._batch, self._number, self._intended = _Batch(), number + 1, None
        self._absent.clear()
        self._unsent.clear()
        try:
            self._take_reply(reply)
        except (ValueError, TypeError) as error:
            raise self.link.refusal(f"it is damaged ({error})") from None
        return reply

    def _take_reply(self, reply: Any) -> None:
        self._facts |= {name: json.loads(value) for name, value in reply["facts"].items()}
        self._totals = _numbers(reply["totals"])
        self._forestalled = [
            entry for ticket, entry in self._taken.values() if ticket in reply["forestalled"]
        ]
        levels = _numbers(reply["levels"])
        self._unfinished, self._level = sum(levels.values()), min(map(int, levels), default=0)
        self._done = self._totals.get("done", 0)
        self.leases = {host: wait / 1000 for host, wait in reply["leases"].items()}
        if reply["dismissed"] or not self._work["capacity"]:
            self._windows.clear()  # They have gone back to the queues.
        held = {ticket for window in self._windows.values() for ticket, _ in window}
        held.update(ticket for ticket, _ in self._taken.values())
        for host, ticket, text in reply["entries"]:
            if ticket not in held:
                heappush(self._windows.setdefault(host, []), (ticket, load_entry(text)))
                self._hosts[host] = None

    def inspect(self, facts: list[str], failures: int) -> Snapshot:
        call = self.link.call
        try:
            self._check_version(call("HGET", PREFIX + "meta", "version"))
            stored = zip(facts, call("HMGET", PREFIX + "facts", *facts), strict=True)
            return Snapshot(
                {
                    name: json.loads(text)
                    for name, text in call("HGETALL", PREFIX + "terms").items()
                },
                {name: json.loads(text) for name, text in stored if text},
                {name: int(text) for name, text in call("HGETALL", PREFIX + "totals").items()},
                sum(map(int, call("HVALS", PREFIX + "levels"))),
                self.failures(failures),
                call("EVAL", scripts.COUNT_WORKERS, 0),
            )
        finally:
            self.link.close()

    # The fleet

    def work_on(self, hosts: int, max_pages: int | None = None) -> None:
        """From the next commit on, lease up to this many hosts. With none, leave the fleet."""
        self._work = {"capacity": hosts} | ({"max_pages": max_pages} if max_pages else {})

    def foresee(self, identities: Iterable[str]) -> None:
        """Ask about many identities at once, so that `in` need not ask about each."""
        unknown = set(identities) - self._absent - self._unsent - self.recent.identities
        for some in batched(unknown, 10_000, strict=False):
            tickets = self.link.call("HMGET", PREFIX + "seen", *map(storable, some))
            for identity, ticket in zip(some, tickets, strict=True):
                (self._absent.add if ticket is None else self.recent.add)(identity)

    def is_forestalled(self, entry: Entry) -> bool:
        """Whether the commit of `mark_sent` found that another worker had sent the entry."""
        return any(each is entry for each in self._forestalled)

    def rest(self, host: str, wait: float, gap: float) -> None:
        """Whoever has the host next must `wait`, or leave a `gap` if we end without warning."""
        if wait or gap:
            self._batch.rests[host] = _milliseconds(wait), _milliseconds(gap)

    def beat(self) -> None:
        """Renew the leases. This is the one method that a second thread may call."""
        with suppress(StateError):
            self.link.call("EVAL", scripts.BEAT, 0, self._worker, _milliseconds(LEASE), wait=False)

    @property
    def is_running_dry(self) -> bool:
        """Whether we have nothing left to start, and a commit may well bring more."""
        return not self._windows and bool(self._batch.finished or self._batch.added)


def _milliseconds(seconds: float) -> int:
    return ceil(min(seconds, 1e9) * 1000)


def _numbers(pairs: Iterable[str]) -> dict[str, int]:
    return {name: int(number) for name, number in batched(pairs, 2, strict=True)}
