"""The event loop: it steps coroutines when their sockets are ready or their deadlines pass.

It knows no protocol. A coroutine sleeps by awaiting a `Waiter`, and must check on waking that
what it waited for has happened.
"""

import selectors
import socket
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from heapq import heappop, heappush
from math import inf
from time import monotonic

READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
LONGEST_WAIT = 3600.0  # The system calls refuse a timeout that is infinite, or nearly so.

type Task = Coroutine[Waiter, None, None]


class Waiter:
    """A place where one task at a time sleeps."""

    __slots__ = ("task", "deadline", "timer", "unattended")

    def __init__(self) -> None:
        self.task: Task | None = None
        self.deadline = inf
        self.timer = inf  # When the loop will next look at the deadline.
        self.unattended: Callable[[], None] | None = None  # Called if woken with no task here.

    @types.coroutine
    def wait(self, deadline: float) -> Generator[Waiter]:
        """Sleep until woken, or raise TimeoutError when the loop's clock reaches `deadline`."""
        self.deadline = deadline
        try:
            yield self
        finally:
            self.task = None


class Loop:
    def __init__(self) -> None:
        # The clock stands still between calls to `run_once`, so no deadline is charged with the
        # time that the caller spends elsewhere.
        self.now = 0.0
        # Every read lands here first: asking the allocator for this much each time is slow.
        self.buffer = memoryview(bytearray(1024 * 1024))
        # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Otherwise
        # it hands each piece of a large body back to the system, which halves the speed.
        bytes(8 * 1024 * 1024)
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[float, int, Waiter]] = []
        self._woken: deque[Waiter] = deque()
        self._bell, self._clapper = socket.socketpair()
        self._bell.setblocking(False)
        self._clapper.setblocking(False)
        bell = Waiter()
        bell.unattended = self._hush
        self.watch(self._bell, READ, bell)

    def watch(self, sock: socket.socket, events: int, waiter: Waiter) -> None:
        """Wake `waiter` whenever `sock` is ready, from now on."""
        if sock.fileno() in self._selector.get_map():
            self._selector.modify(sock, events, waiter)
        else:
            self._selector.register(sock, events, waiter)

    def discard(self, sock: socket.socket) -> None:
        """Stop watching a socket, and close it."""
        if sock.fileno() in self._selector.get_map():
            self._selector.unregister(sock)
        sock.close()

    def ready(self) -> set[Waiter]:
        """Those whose sockets are ready now. None is woken."""
        return {key.data for key, _ in self._selector.select(0)}

    def wake(self, waiter: Waiter) -> None:
        self._woken.append(waiter)

    def interrupt(self) -> None:
        """End the current wait for sockets. Other threads may call this, and `wake` before it."""
        with suppress(OSError):  # It is ringing already, or the loop has closed.
            self._clapper.send(b"!")

    def _hush(self) -> None:
        with suppress(BlockingIOError):
            self._bell.recv(4096)

    def step(self, task: Task, error: Exception | None = None) -> None:
        """Run a task until it next sleeps, raising `error` inside it if one is given."""
        try:
            waiter = task.send(None) if error is None else task.throw(error)
        except StopIteration:
            return
        waiter.task = task
        if waiter.deadline < waiter.timer:
            self._set_timer(waiter)

    def _set_timer(self, waiter: Waiter) -> None:
        waiter.timer = waiter.deadline
        heappush(self._timers, (waiter.timer, id(waiter), waiter))

    def run_once(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for something to do, and do it."""
        offset = self.now - monotonic()
        woken, timers = self._woken, self._timers
        if timers:
            timeout = min(timeout, timers[0][0] - self.now)
        for key, _ in self._selector.select(0 if woken else min(timeout, LONGEST_WAIT)):
            woken.append(key.data)
        self.now = monotonic() + offset
        while woken:
            waiter = woken.popleft()
            if waiter.task:
                self.step(waiter.task)
            elif waiter.unattended:
                waiter.unattended()
        # Each read moves its deadline on. Rather than move the timer too, let it ring early, and
        # set it again then: a busy connection touches the heap once in many seconds.
        while timers and timers[0][0] <= self.now:
            timer, _, waiter = heappop(timers)
            if timer != waiter.timer:
                continue
            waiter.timer = inf
            if waiter.task and waiter.deadline <= self.now:
                self.step(waiter.task, TimeoutError())
            elif waiter.task:
                self._set_timer(waiter)
        self.now = monotonic() + offset

    def close(self) -> None:
        self._selector.close()
        self._bell.close()
        self._clapper.close()
