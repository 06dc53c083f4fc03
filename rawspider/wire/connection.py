"""One connection to a server: its stream, its patience, and the events that tell its story."""

from collections.abc import Callable
from math import inf
from time import monotonic, time
from typing import Any, Protocol

from rawspider.errors import FetchError
from rawspider.messages import Reach, Report, Request, Timings, WireEvent
from rawspider.wire.loop import Loop
from rawspider.wire.tcp import TCPStream


class Stream(Protocol):
    """TCP, or TLS over another stream."""

    @property
    def buffered(self) -> bool: ...
    @property
    def ended_cleanly(self) -> bool: ...
    def read(self) -> bytes | None: ...
    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...


class Connection:
    tcp: TCPStream
    stream: Stream

    def __init__(
        self, loop: Loop, number: int, origin: str, listener: Callable[[Report], None] | None
    ) -> None:
        self.number = number
        self.origin = origin
        self.reach = Reach.PUBLIC  # The class of the address at the far end.
        self.proxy_fields: list[tuple[str, str]] | None = None  # Set if a proxy reads our requests.
        self.anonymous = False  # The client certificate was kept from its origin.
        self.is_open = False
        self.served = 0  # Whole replies so far.
        self.proven = False  # Its last reply was faultless HTTP/1.1, from the origin itself.
        self.received = 0  # Bytes handed to readers so far.
        self.surplus = b""  # Bytes that were read, but belong to whatever comes next.
        self.ended_by: str | None = None  # How the server closed it: "fin" or "reset".
        # The current reader sets these three.
        self.request: Request | None = None
        self.silence = inf
        self.deadline = inf
        self.listener = listener
        self._loop = loop
        self._last_receive: WireEvent | None = None
        self._opened = self._last_reply = 0.0

    def attach(self, tcp: TCPStream) -> None:
        self.tcp = self.stream = tcp
        self.is_open = True
        self._opened = self._last_reply = monotonic()

    def tell(self, event: str, data: bytes = b"", **details: Any) -> WireEvent | None:
        """Report a wire event, if anyone listens."""
        if self.listener is None:
            return None
        told = WireEvent(time(), self.number, event, self.request, data, **details)
        self.listener((None, told))
        return told

    def tell_of_end(
        self, error: FetchError | None, received: int, body: int, timings: Timings, again: bool
    ) -> None:
        self.tell(
            "end",
            error=error and {"kind": error.kind, "message": error.message},
            received=received,
            body=body,
            timings=timings._asdict(),
            again=again,
        )

    def send(self, data: bytes, part: str) -> None:
        if self.listener:
            self.tell("send", data, part=part)
        self.stream.write(data)

    async def read(self) -> bytes:
        """The stream's next bytes, or none at its end. Raises TimeoutError or OSError."""
        while True:
            if not self.stream.buffered:
                if self.tcp.owes_ack:
                    self.tcp.acknowledge()
                await self.tcp.waiter.wait(min(self._loop.now + self.silence, self.deadline))
            if (data := self._read_now()) is not None:
                return data

    def _read_now(self) -> bytes | None:
        try:
            data = self.stream.read()
        except OSError:
            self.ended_by = "reset"
            raise
        if data == b"":
            self.ended_by = "fin"
        return data

    async def receive(self, part: str) -> bytes:
        """As `read`, but surplus comes first, and the bytes are counted and reported as `part`."""
        surplus, self.surplus = self.surplus, b""
        data = surplus or await self.read()
        self.received += len(data)
        if self.listener and data:
            self._last_receive = self.tell("receive", data, part=part, same_read=bool(surplus))
        return data

    def put_back(self, surplus: bytes) -> None:
        """Return the end of what `receive` just gave, because it belongs to the next reader."""
        self.surplus = surplus
        self.received -= len(surplus)
        # Listeners have not been called yet, so each event can be cut to its own message.
        if self._last_receive and surplus:
            self._last_receive.data = self._last_receive.data[: -len(surplus)]

    def finish_reply(self) -> None:
        self.served += 1
        self._last_reply = monotonic()

    def trouble_while_idle(self) -> str | None:
        """Why this idle connection is no longer fit for a request, if it is not."""
        try:
            data = self._read_now()
        except OSError, FetchError:
            return "the server reset it while it was idle"
        if data:
            self.tell("receive", data, part="stray", same_read=False)
            return "the server sent bytes that nobody asked for"
        return None if data is None else "the server closed it while it was idle"

    def close(self, reason: str) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self.stream.close()
        if self.surplus:
            self.tell("receive", self.surplus, part="stray", same_read=True)
        now = monotonic()
        self.tell(
            "close",
            reason=reason,
            by="server" if self.ended_by else "client",
            how=self.ended_by or "fin",
            requests=self.served,
            age=now - self._opened,
            idle=now - self._last_reply,
        )
