"""Wire events, gathered into one exchange for each attempt at a request."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from math import inf
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from rawspider.content.decompress import Decompressor
from rawspider.errors import FetchError
from rawspider.messages import Request, Response, Timings, WireEvent, codings_of
from rawspider.output import Output
from rawspider.output.sink import Sink, naming
from rawspider.page import Page
from rawspider.url import split_userinfo
from rawspider.wire.stored import PIECE, reread

IN_MEMORY = 1024 * 1024  # Of each body under way. The rest waits in a temporary file.
# Other events, such as "close", may name a request whose exchange is over.
_OPENERS = frozenset({"resolve", "proxy", "connect", "request", "receive", "end"})


class Phases(NamedTuple):
    """Seconds, in order. They add up to the whole exchange."""

    blocked: float  # Waiting for a connection.
    dns: float
    connect: float
    tls: float
    send: float
    wait: float  # For the first byte of the reply.
    receive: float


class Peer(NamedTuple):
    """What is at the other end of a connection."""

    address: str | None = None  # Unknown behind a proxy.
    proxied: bool = False
    tls: str | None = None


class Exchange:
    """All its bytes come from events, and so are masked. Those of `request` are not."""

    def __init__(self, request: Request, began: float) -> None:
        self.request = request
        self.url = split_userinfo(request.url)[0]
        self.began = self.ended = began
        self.connection = 0
        self.peer = Peer()
        self.dialled = False  # Whether it opened its connection, or tried to.
        self.reused = 0  # How many replies the connection had carried before.
        self.sent_head = self.sent_body = b""
        self.head = bytearray()  # As it arrived, after any interim (1xx) heads.
        self.status: int | None = None
        self.framing: str | None = None
        self.received = 0  # Bytes after the head, with their framing.
        self.size = 0  # And without it.
        self.notes: list[str] = []
        self.error: FetchError | None = None
        self.again = False  # The connection failed it, so the request goes out on another.
        self.second_try = False
        self.pipelined = False
        self.doubtful = False  # Its pipeline broke off later, so the reply may be another's.
        self._timings = Timings()
        self._first_send = self._last_send = self._first_byte = 0.0
        self._body = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def add(self, event: WireEvent, keep: float) -> None:
        """Take an event, and store about `keep` bytes of the body at most."""
        details, data = event.details, event.data
        self.connection, self.ended = event.connection, event.time
        match event.event, details.get("part"):
            case "receive", "body":
                if self.received < keep:
                    with naming("a temporary file"):
                        self._body.write(data)
                self.received += len(data)
            case "receive", "head":
                self._first_byte = self._first_byte or event.time
                self.head += data
            case "send", "head":
                self.sent_head += data
                self._first_send = self._last_send = event.time
            case "send", "body":
                self.sent_body += data
                self._last_send = event.time
            case "resolve" | "connect", _:
                self.dialled = True
            case "request", _:
                self.reused, self.pipelined = details["reused"], "ahead" in details
            case "head", _:
                self.status, self.framing = details["status"], details["framing"]
            case "note", _:
                self.notes.append(details["name"])
            case "end", _:
                self._end(details)

    def _end(self, details: dict[str, Any]) -> None:
        self._timings = Timings(**details["timings"])
        self.size, self.again = details["body"], details["again"]
        if not self.second_try:  # Whose total counts the first try too.
            self.began = min(self.began, self.ended - self._timings.total)
        if error := details["error"]:
            self.error = FetchError(error["kind"], error["message"])
        elif details["received"] > len(self.head) + self.received:
            self.interrupt()  # Ctrl-C fell between an event and us.

    def interrupt(self) -> None:
        self.error = FetchError("cancelled", "the crawl was interrupted")

    @property
    def phases(self) -> Phases:
        dns, connect, tls, _, _ = self._timings
        first_send = self._first_send or self.ended
        last_send = self._last_send or self.ended
        first_byte = self._first_byte or self.ended
        blocked = first_send - self.began - dns - connect - tls
        rest = last_send - first_send, first_byte - last_send, self.ended - first_byte
        # Events carry the time of day, which can be set back.
        return Phases(*(max(0.0, seconds) for seconds in (blocked, dns, connect, tls, *rest)))

    def stored_body(self) -> Iterator[bytes]:
        """What followed the head, as it arrived."""
        self._body.seek(0)
        return iter(lambda: self._body.read(PIECE), b"")

    def parse(self) -> tuple[Response | None, Iterator[bytes]]:
        """The head of the reply, and its body without framing, but still compressed."""

        def pieces() -> Iterator[bytes]:
            yield bytes(self.head)
            yield from self.stored_body()

        return reread(self.request, pieces()) if self.status else (None, iter(()))

    def close(self) -> None:
        self._body.close()


def decoded(response: Response, body: Iterator[bytes], notes: list[str]) -> Iterator[bytes]:
    """The body decompressed, as far as it can be."""
    if not (codings := codings_of(response)):
        yield from body
        return
    decompressor = Decompressor(codings, notes)
    with suppress(FetchError):
        for piece in body:
            yield from decompressor.feed(piece)
        yield from decompressor.close()


def timestamp(seconds: float) -> str:
    """ISO 8601 in UTC, to the microsecond."""
    whole, micros = divmod(round(seconds * 1e6), 10**6)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(whole))}.{micros:06}Z"


class ExchangeOutput(Output):
    """An output that writes each exchange when it ends."""

    keep: float = inf  # How much of each body it needs.

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._open: dict[Request, Exchange] = {}
        self._peers: dict[int, Peer] = {}
        self._batches: dict[int, list[Exchange]] = {}  # By connection, until their last ends.
        self._cancelled: dict[str, Exchange] = {}  # By URL, until their pages say why.

    def write(self, exchange: Exchange) -> None:
        raise NotImplementedError

    def write_ending(self) -> None:
        """Write what makes the file complete."""

    def wire(self, event: WireEvent) -> None:
        self._note_peer(event)
        if (request := event.request) is None or event.details.get("part") == "stray":
            return
        if (exchange := self._open.get(request)) is None:
            if event.event not in _OPENERS:
                return
            exchange = self._open[request] = Exchange(request, event.time)
        exchange.add(event, self.keep)
        if event.event == "request":
            exchange.peer = self._peers.get(event.connection, Peer())
        elif event.event == "end":
            self._end(self._open.pop(request))

    def _note_peer(self, event: WireEvent) -> None:
        number, details = event.connection, event.details
        peer = self._peers.get(number, Peer())
        match event.event:
            case "proxy":
                self._peers[number] = Peer(proxied=True)
            case "connected" if not peer.proxied:
                self._peers[number] = Peer(details["address"])
            case "tls":
                self._peers[number] = peer._replace(tls=f"{details['version']} {details['cipher']}")
            case "close":
                self._peers.pop(number, None)

    def _end(self, exchange: Exchange) -> None:
        number = exchange.connection
        self._batches.setdefault(number, []).append(exchange)
        if exchange.pipelined and any(other.connection == number for other in self._open.values()):
            return
        batch = self._batches[number]
        while batch:
            batch[0].doubtful = exchange.again and not batch[0].again
            self._finish(batch.pop(0))
        del self._batches[number]

    def _finish(self, exchange: Exchange) -> None:
        self._release(exchange.url)
        if exchange.dialled and not exchange.sent_head:  # It never opened, so it will not close.
            self._peers.pop(exchange.connection, None)
        if exchange.again and "stale_connection" in exchange.notes:
            # The notes belong to the reply, which the next attempt will get.
            successor = self._open[exchange.request] = Exchange(exchange.request, exchange.ended)
            successor.second_try, successor.notes, exchange.notes = True, exchange.notes, []
        if exchange.error and exchange.error.kind == "cancelled":
            self._cancelled[exchange.url] = exchange
        else:
            with closing(exchange):
                self.write(exchange)

    def _release(self, url: str) -> None:
        if url in self._cancelled:
            with closing(self._cancelled.pop(url)) as exchange:
                self.write(exchange)

    def page(self, page: Page) -> None:
        url = split_userinfo(page.url)[0]
        if url in self._cancelled and page.error and page.error.kind == "too_large":
            self._cancelled[url].error = page.error
        self._release(url)

    def flush(self) -> None:
        for url in list(self._cancelled):
            self._release(url)
        self._sink.flush()

    def close(self) -> None:
        with closing(self._sink):
            try:
                while self._open:
                    exchange = self._open.pop(next(iter(self._open)))
                    exchange.interrupt()
                    self._end(exchange)
                self.flush()
                self.write_ending()
            finally:
                left = self._open.values(), self._cancelled.values(), *self._batches.values()
                for exchange in chain(*left):
                    exchange.close()
