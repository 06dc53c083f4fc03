"""The frontier that lives in memory: first in, first out within a level and a priority."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import batched
from typing import Any

from rawspider.frontier import Counts, Entry, Unfinished, Visit
from rawspider.url import authority_of

_GONE = -1  # In the seen set, in place of the level at which an identity is queued.

type _Rank = tuple[int, int]
# URLs alternate with the rest of their entries, which the links of one page share.
type _Line = deque[Any]


class _Host:
    __slots__ = ("lines", "ranks")

    def __init__(self) -> None:
        self.lines: dict[_Rank, _Line] = {}
        self.ranks: list[_Rank] = []  # A heap.


class MemoryFrontier:
    """See `Frontier`."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}
        self._hosts: dict[str, _Host] = {}
        self._news: dict[str, None] = {}
        self._unfinished = Unfinished()
        self._taken = self._done = 0

    def __contains__(self, identity: str) -> bool:
        return identity in self._seen

    def __iter__(self) -> Iterator[Entry]:
        """The entries that are queued."""
        for host in self._hosts.values():
            for line in host.lines.values():
                entries = (Entry(url, *rest) for url, rest in batched(line, 2, strict=True))
                yield from (e for e in entries if e.repeats or self._seen[e.identity] == e.level)

    def remember(self, identity: str) -> None:
        self._seen.setdefault(identity, _GONE)

    def add(self, entry: Entry) -> None:
        identity = entry.identity
        if entry.repeats:
            self.remember(identity)
        else:
            if (queued_at := self._seen.get(identity)) is not None:
                if queued_at <= entry.level:
                    return
                # The old entry stays in its line, where `take` will pass over it.
                self._unfinished.leave(queued_at)
            self._seen[identity] = entry.level
        line, rest = self._line_for(entry), entry[1:]
        if line and entry.detail is line[-1][-1] and rest == line[-1]:
            rest = line[-1]
        line += entry.url, rest
        self._unfinished[entry.level] += 1

    def _line_for(self, entry: Entry) -> _Line:
        name, rank = authority_of(entry.url), (entry.level, -entry.priority)
        self._news[name] = None
        if (host := self._hosts.get(name)) is None:
            host = self._hosts[name] = _Host()
        if (line := host.lines.get(rank)) is None:
            line = host.lines[rank] = deque()
            heappush(host.ranks, rank)
        return line

    def hosts(self) -> list[str]:
        news = list(self._news)
        self._news.clear()
        return news

    def take(self, host: str, level: int) -> Entry | None:
        while (queues := self._hosts.get(host)) and queues.ranks[0][0] <= level:
            line = queues.lines[queues.ranks[0]]
            entry = Entry(line.popleft(), *line.popleft())
            if not line:
                del queues.lines[heappop(queues.ranks)]
                if not queues.ranks:
                    del self._hosts[host]
            if not entry.repeats:
                if self._seen[identity := entry.identity] != entry.level:
                    continue
                self._seen[identity] = _GONE
            self._taken += 1
            return entry
        return None

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        self._taken -= 1
        self._done += visit is not None
        self._unfinished.leave(entry.level)

    def release(self, entry: Entry) -> None:
        if not entry.repeats:
            self._seen[entry.identity] = entry.level
        self._line_for(entry).extendleft((entry[1:], entry.url))
        self._taken -= 1

    def counts(self) -> Counts:
        return self._unfinished.counts(self._taken, self._done)
