"""Reading one HTTP/1.1 response (RFC 9112). This is the only module that drives h11."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from time import monotonic

import h11

from rawspider.errors import FetchError
from rawspider.headers import Headers
from rawspider.messages import Report, Request, Response, note
from rawspider.wire import repair
from rawspider.wire.chunks import ChunkRepair
from rawspider.wire.connection import Connection

MAX_INTERIM = 32  # Real servers send one or two 1xx replies before the final one.


@cache
def _stand_in(method: str) -> h11.Request:
    """We write requests ourselves. All that h11 needs to know of one is its method."""
    return h11.Request(method=method, target="/", headers=[("Host", "stand-in")])


def _decode(fields: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields]


class Reply:
    """One response on a connection: call `read_head`, then `read_body`.

    Each reply gets a new h11 parser, which is as cheap as resetting one, and leaves the bytes
    that follow the reply with the connection, where the next reply's repair can see them.
    """

    __slots__ = (
        "response", "framing", "length", "size", "first_byte", "trailers", "notes",
        "_connection", "_request", "_parser", "_offset",
    )  # fmt: skip

    def __init__(self, connection: Connection, request: Request) -> None:
        self.response: Response | None = None
        self.framing = "none"  # Or "length", "chunked" or "close".
        self.length = 0  # As announced.
        self.size = 0  # Bytes of the body so far, without their framing.
        self.first_byte: float | None = None  # When it came.
        self.trailers: Sequence[tuple[str, str]] = ()
        self.notes: list[str] = []
        self._connection = connection
        self._request = request
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=2 * repair.MAX_HEAD)
        self._offset = connection.received

    @property
    def received(self) -> int:
        """Bytes of this reply so far, head and framing included."""
        return self._connection.received - self._offset

    async def read_head(self, part: str = "head") -> Response:
        connection, parser, method = self._connection, self._parser, self._request.method
        for _ in range(MAX_INTERIM + 1):
            data = await connection.receive(part)
            if not data and self.first_byte is None:
                raise FetchError("empty_reply", "the server closed the connection without replying")
            self.first_byte = self.first_byte or monotonic()

            codings: Sequence[str] = ()
            if clean := repair.CLEAN_HEAD.match(data, 0, repair.MAX_HEAD):
                head = mended = clean[0]
                connection.put_back(data[len(head) :])
            else:
                head = await self._gather_head(data, part)
                mended, codings = repair.repair_head(head, self.notes)

            # Unless told of a request, h11 reads a final reply to a GET, and that is quicker.
            status = mended[9:12]  # After "HTTP/1.1 ".
            interim = status < b"200"
            if (interim or method == "HEAD") and parser.our_state is h11.IDLE:
                parser.send(_stand_in("HEAD" if method == "HEAD" else "GET"))
            if status == b"101":
                raise FetchError("protocol", "the server switched to another protocol (101)")
            parser.receive_data(mended)
            event = self._next_event()
            if type(event) is h11.Response:
                self.response = Response(
                    self._request,
                    event.status_code,
                    Headers.unchecked(_decode(event.headers.raw_items())),
                    event.reason.decode("latin-1"),
                    event.http_version.decode(),
                    head,
                    connection.reach,
                    codings,
                )
                self._choose_framing(self.response)
                return self.response
            assert type(event) is h11.InformationalResponse
            connection.tell("interim", status=event.status_code)
        raise FetchError("protocol", f"the server sent over {MAX_INTERIM} interim (1xx) replies")

    async def _gather_head(self, data: bytes, part: str) -> bytes:
        buffer, searched = bytearray(data), 0
        while (end := repair.find_end(buffer, searched)) is None:
            searched = len(buffer)
            if not (data := data and await self._connection.receive(part)):
                return repair.unfinished(bytes(buffer), self.notes)
            buffer += data
        self._connection.put_back(bytes(buffer[end:]))
        return bytes(buffer[:end])

    def _choose_framing(self, response: Response) -> None:
        """Name the rule of section 6.3 that h11 will follow to find the end of the body."""
        if self._request.method == "HEAD" or response.status in (204, 304):
            self.framing = "none"
        elif length := response.headers.get("content-length"):
            self.framing, self.length = "length", int(length)
        else:
            self.framing = "chunked" if "transfer-encoding" in response.headers else "close"

    def tell_of_head(self, response: Response) -> None:
        length = self.length if self.framing == "length" else None
        self._connection.tell("head", status=response.status, framing=self.framing, length=length)

    async def read_body(self, report: Callable[[Report], None]) -> None:
        connection, parser = self._connection, self._parser
        chunks = None
        if self.framing == "chunked":
            chunks = ChunkRepair(self.notes, lambda size: connection.tell("chunk", size=size))
        elif self.framing != "close" and not self.length:
            return

        while data := await connection.receive("body"):
            if mended := chunks.feed(data) if chunks else data:  # To h11, no bytes is the end.
                parser.receive_data(mended)
            # One report for each read, or a server's tiny chunks would each cost an object.
            body: bytes | bytearray = bytearray()
            while type(event := self._next_event()) is h11.Data:
                if not chunks:  # There is one event for each read, and asking for more is slow.
                    body = event.data
                    break
                body += event.data
            if body:
                self.size += len(body)
                report((self._request, body))
            if chunks and chunks.fault:
                raise chunks.fault
            if chunks and type(event) is h11.EndOfMessage:
                self.trailers = _decode(event.headers.raw_items())
                connection.put_back(chunks.surplus)
                return
            if self.size == self.length and not chunks:
                connection.put_back(data[len(body) :])
                return

        if self.framing != "close":
            raise FetchError("truncated", f"the server closed the connection {self.progress()}")
        if not connection.stream.ended_cleanly:
            note(self.notes, "unconfirmed_end")

    def _next_event(self) -> object:
        try:
            return self._parser.next_event()
        except h11.RemoteProtocolError as error:
            raise FetchError("protocol", f"the reply cannot be parsed: {error}"[:200]) from None

    def progress(self) -> str:
        """How far the reply had come, to end a sentence about what went wrong."""
        if self.response is None:
            return "before replying" if self.first_byte is None else "in the head of the reply"
        if self.framing == "length":
            return f"after {self.size:,} of {self.length:,} bytes of the body"
        return f"after {self.size:,} bytes of the body"

    def is_faultless(self) -> bool:
        return not self.notes and self.response is not None and self.response.version == "1.1"

    def why_close(self) -> str | None:
        """Why the connection cannot carry another request (section 9.3), if it cannot."""
        assert self.response is not None
        options = self.response.headers.tokens("connection")
        chunked = self.framing == "chunked"  # HTTP/1.0 has no such thing (section 6.1).
        if self.framing == "close" or self._connection.ended_by:
            return "the reply ended with the connection"
        if "close" in options:
            return "the server said Connection: close"
        if self.response.version == "1.0" and ("keep-alive" not in options or chunked):
            return "HTTP/1.0 closes after each reply"
        if self.notes and not repair.DOUBTFUL_FRAMING.isdisjoint(self.notes):
            return "the framing of the reply was in doubt"
        if "close" in self._request.headers.tokens("connection"):
            return "we said Connection: close"
        return None
