"""The frontier in a SQLite file, which holds any number of URLs and outlasts a kill."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from rawspider.frontier import Counts, Entry, Unfinished, Visit
from rawspider.frontier.database import Database
from rawspider.frontier.store import (
    Facts,
    Failure,
    Recent,
    Snapshot,
    Tally,
    as_sent,
    dump_detail,
    dump_entry,
    load_detail,
    load_entry,
    storable,
)
from rawspider.url import authority_of

_NEXT = """
SELECT id, url, depth, level, priority, referrer, role, reach, detail FROM queue
WHERE host = ? AND level <= ? AND NOT taken ORDER BY level, priority DESC, id LIMIT 1
"""
_DROP_IF_HIGHER = """
DELETE FROM queue WHERE id = (SELECT entry FROM seen WHERE identity = ?) AND level > ? AND NOT taken
RETURNING level
"""
_SET = "INSERT INTO {} VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"


class SQLiteFrontier:
    """See `Frontier` and `Store`."""

    shared = False

    def __init__(self, path: str) -> None:
        self.name = path
        self._database = Database(path)
        self._run = self._database.run
        self._closing = ExitStack()

    def open(self) -> None:
        run = self._run
        with ExitStack() as stack:
            stack.enter_context(self._database.writing())
            run("UPDATE queue SET taken = 0 WHERE taken")
            hosts = run("SELECT DISTINCT host FROM queue WHERE NOT taken")
            levels = run("SELECT level, count(*) FROM queue WHERE NOT taken GROUP BY level")
            self._hosts: dict[str, None] = dict.fromkeys(host for (host,) in hosts)
            self._unfinished = Unfinished(dict(levels))
            self._taken: dict[int, tuple[int, Entry]] = {}  # Rows, by the `id` of their entries.
            self._totals: Counter[str] = Counter(dict(run("SELECT * FROM totals")))
            self._recent = Recent(complete=not run("SELECT 1 FROM seen LIMIT 1"))
            self._facts = self._values_in("facts")
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    # The frontier

    def __contains__(self, identity: str) -> bool:
        recent = self._recent
        if identity in recent.identities:
            return True
        if recent.complete:
            return False
        if found := bool(self._run("SELECT 1 FROM seen WHERE identity = ?", [storable(identity)])):
            recent.add(identity)
        return found

    def remember(self, identity: str) -> None:
        self._see(identity, None)

    def _see(self, identity: str, row: int | None) -> bool:
        """True if it is new."""
        if identity in self._recent.identities:
            return False
        self._recent.add(identity)
        values = storable(identity), row
        return self._database.changes("INSERT OR IGNORE INTO seen VALUES (?, ?)", values)

    def add(self, entry: Entry) -> None:
        identity, row = entry.identity, self._totals["entries"] + 1
        if entry.repeats:
            self.remember(identity)
        elif not (self._see(identity, row) or self._promote(identity, entry.level, row)):
            return
        self._insert(row, entry)
        self._totals["entries"] = row

    def _promote(self, identity: str, level: int, row: int) -> bool:
        """If the identity is queued at a higher level, give its place to `row`."""
        if level >= max(self._unfinished, default=0):
            return False
        if not (dropped := self._run(_DROP_IF_HIGHER, (identity, level))):
            return False
        self._run("UPDATE seen SET entry = ? WHERE identity = ?", (row, identity))
        self._unfinished.leave(dropped[0][0])
        return True

    def _insert(self, row: int, entry: Entry) -> None:
        host = authority_of(entry.url)
        values = row, host, *entry[:-1], dump_detail(entry.detail)
        self._run("INSERT INTO queue VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        self._hosts[host] = None
        self._unfinished[entry.level] += 1

    def hosts(self) -> list[str]:
        hosts, self._hosts = self._hosts, {}
        return list(hosts)

    def take(self, host: str, level: int) -> Entry | None:
        if not (rows := self._run(_NEXT, (host, level))):
            return None
        row, *fields, detail = rows[0]
        entry = Entry._make([*fields, self._decode(load_detail, detail)])
        self._run("UPDATE queue SET taken = 1 WHERE id = ?", [row])
        self._taken[id(entry)] = row, entry
        return entry

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        row, _ = self._taken.pop(id(entry))
        self._run("DELETE FROM queue WHERE id = ?", [row])
        self._unfinished.leave(entry.level)
        if visit:
            values = row, *visit[:-1], visit.message and storable(visit.message)
            self._run("INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
            self._totals["done"] += 1

    def release(self, entry: Entry) -> None:
        row, _ = self._taken.pop(id(entry))
        self._run("UPDATE queue SET taken = 0 WHERE id = ?", [row])
        self._hosts[authority_of(entry.url)] = None

    def counts(self) -> Counts:
        return self._unfinished.counts(len(self._taken), self._totals["done"])

    # The store

    def agree(self, term: str, value: Any) -> Any:
        self._run("INSERT OR IGNORE INTO terms VALUES (?, ?)", (term, json.dumps(value)))
        return self._values_in("terms")[term]

    def news(self) -> Facts:
        facts, self._facts = self._facts, {}
        return facts

    def totals(self) -> Tally:
        return self._totals

    def mark_sent(self, entry: Entry) -> None:
        values = dump_detail(as_sent(entry, True).detail), self._taken[id(entry)][0]
        self._run("UPDATE queue SET detail = ? WHERE id = ?", values)

    def fail(self, entry: Entry | None, failure: Failure) -> None:
        source = (self._taken[id(entry)][0], dump_entry(entry)) if entry else (None, None)
        self._run("INSERT INTO failures VALUES (?, ?, ?)", (*source, json.dumps(failure)))

    def failures(self, limit: int) -> list[Failure]:
        rows = self._run("SELECT failure FROM failures ORDER BY rowid LIMIT ?", [limit])
        return [self._decode(_load_failure, text) for (text,) in rows]

    def retry_failures(self) -> int:
        count, some = 0, "SELECT rowid, * FROM failures WHERE entry NOT NULL LIMIT 1000"
        while rows := self._run(some):
            for number, row, entry, failure in rows:
                self._run("DELETE FROM failures WHERE rowid = ?", [number])
                self._run("DELETE FROM visits WHERE id = ?", [row])
                self._insert(row, as_sent(self._decode(load_entry, entry), False))
                self._totals.subtract(self._decode(_load_failure, failure).tally)
                self._totals["done"] -= 1
            count += len(rows)
        return count

    def commit(self, facts: Facts, tally: Tally) -> None:
        for name, value in facts.items():
            if value is None:
                self._run("DELETE FROM facts WHERE name = ?", [name])
            else:
                self._run(_SET.format("facts"), (name, json.dumps(value)))
        self._totals.update(tally)
        self._totals["unfinished"] = self._unfinished.total()
        for total in self._totals.items():
            self._run(_SET.format("totals"), total)
        self._database.commit()

    def inspect(self, facts: list[str], failures: int) -> Snapshot:
        with self._database.reading():
            totals = dict(self._run("SELECT * FROM totals"))
            return Snapshot(
                self._values_in("terms"),
                self._values_in("facts", facts),
                totals,
                totals.get("unfinished", 0),
                self.failures(failures),
                int(self._database.is_in_use()),
            )

    def _values_in(self, table: str, names: Sequence[str] = ()) -> dict[str, Any]:
        which = f"WHERE name IN ({','.join('?' * len(names))})" if names else ""
        rows = self._run(f"SELECT name, value FROM {table} {which} ORDER BY rowid", names)
        return {name: self._decode(json.loads, value) for name, value in rows}

    def _decode[T](self, load: Callable[[Any], T], text: str | None) -> T:
        try:
            return load(text)
        except (ValueError, TypeError) as error:
            raise self._database.refusal(f"it is damaged ({error})") from None


def _load_failure(text: str) -> Failure:
    return Failure(*json.loads(text))
