"""TCP: connecting to the first address that answers (RFC 8305), then reading and writing."""

import errno
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import zip_longest

from rawspider.wire.loop import READ, WRITE, Loop, Waiter

HEAD_START = 0.25  # How long one address has to itself before the next is tried (section 5).


class TCPStream:
    """A connected socket. Writing never waits: what does not fit goes out while we await the reply.

    That way a server that answers before it has read a large upload is heard.
    """

    __slots__ = ("waiter", "address", "backlog", "owes_ack", "_loop", "_socket", "_failure")
    buffered = False  # Whatever there is to read, the selector knows of it.
    ended_cleanly = True  # A FIN is all the confirmation that plain TCP has.

    def __init__(self, loop: Loop, sock: socket.socket, address: str) -> None:
        self.waiter = Waiter()
        self.address = address
        self.backlog: deque[memoryview] = deque()
        self.owes_ack = False  # We have read since we last wrote.
        self._loop = loop
        self._socket = sock
        self._failure: OSError | None = None
        loop.watch(sock, READ, self.waiter)

    def write(self, data: bytes) -> None:
        self.owes_ack = False
        sent = 0 if self.backlog else self._send(data)
        if sent < len(data):
            self.backlog.append(memoryview(data)[sent:])
            self._loop.watch(self._socket, READ | WRITE, self.waiter)

    def _send(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            return len(data)  # The peer has closed. A read will tell, after any reply.
        except OSError as error:
            self._failure = error  # The system tells a reset once. To a read it now looks like FIN.
            return len(data)

    def _flush(self) -> None:
        while self.backlog:
            data = self.backlog.popleft()
            if (sent := self._send(data)) < len(data):
                self.backlog.appendleft(data[sent:])
                return
        self._loop.watch(self._socket, READ, self.waiter)

    def read(self) -> bytes | None:
        """What has arrived: None if nothing has, and no bytes once the peer has closed."""
        if self.backlog:
            self._flush()
        buffer = self._loop.buffer
        try:
            size = self._socket.recv_into(buffer)
        except BlockingIOError:
            return None
        if not size and self._failure:
            raise self._failure
        self.owes_ack = True
        return buffer[:size].tobytes()

    def acknowledge(self) -> None:
        """The system holds an acknowledgement for 40 ms, hoping for data to send it with.

        A peer that runs Nagle's algorithm holds the rest of its reply for just as long: a proxy,
        a server that writes head and body apart, or nginx in a pipeline.
        """
        self.owes_ack = False
        if hasattr(socket, "TCP_QUICKACK"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def close(self) -> None:
        self.waiter.unattended = None
        self.backlog.clear()
        self._loop.discard(self._socket)


async def connect(
    loop: Loop, addresses: Sequence[str], port: int, deadline: float, tell: Callable[..., object]
) -> TCPStream:
    """Race the addresses, each starting a little after the last. Raises OSError if all fail."""
    untried = deque(_alternate_families(addresses))
    racing: dict[socket.socket, str] = {}
    waiter = Waiter()
    failure: OSError | None = None
    next_start = loop.now
    try:
        while untried or racing:
            if untried and (not racing or loop.now >= next_start):
                address = untried.popleft()
                tell("connect", address=address, port=port)
                try:
                    sock = _begin(address, port)
                except OSError as error:
                    tell("connect_failed", address=address, port=port, error=error.strerror)
                    if out_of_descriptors(error) and not racing:
                        raise
                    # An address that we cannot even try, such as IPv6 on IPv4, says the least.
                    failure = failure or error
                    continue
                racing[sock] = address
                loop.watch(sock, WRITE, waiter)
                next_start = loop.now + HEAD_START
            try:
                await waiter.wait(min(next_start, deadline) if untried else deadline)
            except TimeoutError:
                if loop.now >= deadline:
                    raise
            for sock, address in list(racing.items()):
                if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    failure = OSError(code, os.strerror(code))
                    tell("connect_failed", address=address, port=port, error=failure.strerror)
                    del racing[sock]
                    loop.discard(sock)
                    next_start = loop.now
                elif _is_connected(sock):
                    del racing[sock]
                    tell("connected", address=address, port=port, local_port=sock.getsockname()[1])
                    return TCPStream(loop, sock, address)
        assert failure is not None
        raise failure
    finally:
        for sock in racing:
            loop.discard(sock)


def _alternate_families(addresses: Sequence[str]) -> list[str]:
    """Keep the system's order, but let IPv6 and IPv4 take turns (section 4)."""
    first = [address for address in addresses if (":" in address) == (":" in addresses[0])]
    other = [address for address in addresses if address not in first]
    return [address for pair in zip_longest(first, other) for address in pair if address]


def _begin(address: str, port: int) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(BlockingIOError):
            sock.connect((address, port))
    except OSError:
        sock.close()
        raise
    return sock


def _is_connected(sock: socket.socket) -> bool:
    try:
        sock.getpeername()
    except OSError:
        return False
    return True


def out_of_descriptors(error: OSError) -> bool:
    return error.errno in (errno.EMFILE, errno.ENFILE)
