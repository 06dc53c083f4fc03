"""Hosts that have nothing to take just now, but may once the level changes or budget is freed."""

from collections.abc import Iterable


class Barrier:
    def __init__(self) -> None:
        self._state = 0, True  # The level, and whether there was budget left.
        self._fed: set[str] = set()  # Hosts that were given entries during this level.
        self._waiting: dict[str, None] = {}
        # Hosts that were not are nearly always done, and asking each at every level is quadratic.
        self._drained: dict[str, None] = {}
        self._drained_asked = False

    def release(self, level: int, has_budget: bool, news: Iterable[str]) -> list[str]:
        """The hosts to ask for entries: those with news, and any whose wait is over."""
        hosts = list(news)
        if level != self._state[0]:
            self._fed.clear()
            self._drained_asked = False
        self._fed.update(hosts)
        if (level, has_budget) != self._state:
            self._state = level, has_budget
            hosts += self._waiting
            self._waiting.clear()
        return hosts

    def hold(self, host: str, level: int, has_budget: bool) -> None:
        self._state = level, has_budget
        (self._drained if has_budget and host not in self._fed else self._waiting)[host] = None

    def last_resort(self) -> list[str]:
        """Entries are queued and no host gave one: a seed that came late has skewed the levels."""
        if self._drained_asked:
            return []
        hosts, self._drained, self._drained_asked = list(self._drained), {}, True
        return hosts
