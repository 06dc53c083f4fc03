"""Persistent connections (RFC 9112 section 9.3), and the budget of file descriptors for them."""

import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from math import inf
from time import monotonic

from rawspider.messages import Report, Request
from rawspider.wire.connection import Connection
from rawspider.wire.loop import Loop, Waiter
from rawspider.wire.tcp import out_of_descriptors

# Descriptors left to the rest of the process: its output files, lookups and late imports.
RESERVE = 16
BURST = 0.001  # Seconds. Within so little, a look at the sockets is as good as a new one.
RECOUNT = 0.25  # While they are short, seconds between looks at whether others have freed some.


def _descriptor_budget(ours: int) -> float:
    """How many sockets the process can afford. Windows, which cannot say, selects on 512."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    try:
        others = len(os.listdir("/dev/fd")) - ours
    except OSError as error:
        others = limit - ours if out_of_descriptors(error) else 0
    return max(1, limit - others - RESERVE) if limit > 0 else inf


class Pool:
    def __init__(
        self,
        loop: Loop,
        size: float,
        numbers: count[int],
        listener: Callable[[Report], None] | None,
    ) -> None:
        self._loop = loop
        self._size = size  # Idle connections make way for new ones beyond this many.
        self._numbers = numbers
        self._listener = listener
        self._budget = _descriptor_budget(0)
        self._next_count = loop.now + RECOUNT
        self._all: set[Connection] = set()  # Opening, busy or idle.
        self._idle: OrderedDict[Connection, None] = OrderedDict()  # The longest idle comes first.
        self._idle_at: dict[str, list[Connection]] = {}
        self._stirring: set[Waiter] = set()  # Of the sockets that had something to read.
        self._next_look = 0.0
        self._waiting: OrderedDict[Waiter, None] = OrderedDict()

    def reuse(self, origin: str, request: Request) -> Connection | None:
        """An idle connection that is still alive, and that the request might itself have opened."""
        # One question to the selector serves a whole burst of requests, and spares a read on each.
        if origin in self._idle_at and (now := monotonic()) > self._next_look:
            self._stirring, self._next_look = self._loop.ready(), now + BURST
        for connection in reversed(self._idle_at.get(origin, ())):
            if connection.reach > request.reach or (connection.anonymous and request.trusted):
                continue
            suspect = connection.tcp.waiter in self._stirring or connection.stream.buffered
            if suspect and (trouble := connection.trouble_while_idle()):
                self.discard(connection, trouble)
            else:
                self._leave_idle(connection)
                return connection
        return None

    def holds_proven(self, origin: str) -> bool:
        return any(connection.proven for connection in self._idle_at.get(origin, ()))

    def new(self, origin: str) -> Connection | None:
        """A connection to be opened, or None if there is no descriptor for one."""
        if len(self._all) >= self._budget and self._loop.now >= self._next_count:
            self._set_budget(_descriptor_budget(sum(each.is_open for each in self._all)))
        while self._idle and len(self._all) >= min(self._size, self._budget):
            self.discard(next(iter(self._idle)), "its place was needed for another")
        if len(self._all) >= self._budget:
            return None
        connection = Connection(self._loop, next(self._numbers), origin, self._listener)
        self._all.add(connection)
        return connection

    def shrink(self) -> bool:
        """The system has no descriptors left: use fewer. False if we hold none to wait for."""
        self._set_budget(max(1, len(self._all) - RESERVE) if self._all else 0)
        return bool(self._all)

    def _set_budget(self, budget: float) -> None:
        self._budget, self._next_count = budget, self._loop.now + RECOUNT

    async def vacancy(self) -> None:
        """Wait until a connection has become idle or has closed, or it is time to count again."""
        self._waiting[waiter := Waiter()] = None
        try:
            with suppress(TimeoutError):
                await waiter.wait(self._loop.now + RECOUNT)
        finally:
            self._waiting.pop(waiter, None)

    def _offer_vacancy(self) -> None:
        if self._waiting:
            self._loop.wake(self._waiting.popitem(last=False)[0])

    def keep(self, connection: Connection) -> None:
        connection.request, self._next_look = None, 0.0
        if not connection.tcp.waiter.unattended:
            connection.tcp.waiter.unattended = partial(self._inspect, connection)
        self._idle[connection] = None
        self._idle_at.setdefault(connection.origin, []).append(connection)
        if self._waiting:
            self._offer_vacancy()

    def _inspect(self, connection: Connection) -> None:
        if connection in self._idle and (trouble := connection.trouble_while_idle()):
            self.discard(connection, trouble)

    def _leave_idle(self, connection: Connection) -> None:
        del self._idle[connection]
        siblings = self._idle_at[connection.origin]
        siblings.remove(connection)
        if not siblings:
            del self._idle_at[connection.origin]

    def discard(self, connection: Connection, reason: str) -> None:
        if connection in self._idle:
            self._leave_idle(connection)
        self._all.discard(connection)
        connection.close(reason)
        self._offer_vacancy()

    def close(self) -> None:
        for connection in sorted(self._all, key=lambda each: each.number):
            self.discard(connection, "the work is done")
