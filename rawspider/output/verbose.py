"""`-v` and `-vv`: each exchange, told as it happens.

A line starts with its connection and a mark: `>` sent, `<` received, `*` explained, `!` amiss.
"""

from rawspider.messages import Request, WireEvent, codings_of
from rawspider.output import Output, phrases
from rawspider.output.sink import Sink
from rawspider.output.terminal import Paint, counted, printable
from rawspider.output.trailers import TrailerFinder
from rawspider.page import Page

# Red and yellow are kept for trouble.
_CONNECTION_COLOURS = ("cyan", "magenta", "green", "blue")
_STATUS_COLOURS = {"2": "green", "3": "cyan", "4": "yellow", "5": "red"}
_AS_TEXT = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))
# An attempt that is retried never gets a page, so only this many are remembered for theirs.
MAX_ENDED = 1024


class _Story:
    """What has been told of one request so far."""

    def __init__(self) -> None:
        self.pipelined = False  # If so, its reply does not follow it in the story.
        self.line = bytearray()  # The start of a line that a read cut.
        self.in_head = False  # Whether the status line has been shown.
        self.finder: TrailerFinder | None = None
        self.trailers = bytearray()
        self.notes: set[str] = set()
        self.body = 0  # Bytes, before decoding.
        self.failed = False


class Narrator(Output):
    def __init__(self, sink: Sink, level: int) -> None:
        self._sink = sink
        self._every_byte = level > 1
        self._paint = Paint(sink.is_terminal)
        self._stories: dict[Request | None, _Story] = {}
        self._ended: dict[Request | None, _Story] = {}
        self._began: float | None = None
        self._elapsed = 0.0
        self._margin = ""

    def wire(self, event: WireEvent) -> None:
        self._began = self._began or event.time
        self._elapsed = event.time - self._began
        self._turn_to(event.connection)
        details = event.details
        match event.event:
            case "resolve" if details["source"] != "literal":
                self._explain(phrases.resolved(details))
            case "proxy":
                self._explain(f"using the {details['scheme']} proxy {phrases.peer(details)}")
            case "connect":
                self._explain(f"trying {phrases.peer(details)}")
            case "connect_failed":
                self._warn(f"{phrases.peer(details)} failed: {details['error']}")
            case "connected":
                port = details["local_port"]
                self._explain(f"connected to {phrases.peer(details)} from port {port}")
            case "tls":
                for line in phrases.secured(details):
                    self._explain(line)
            case "request":
                self._story(event).pipelined = bool(details.get("ahead"))
                self._say("*", self._paint(printable(phrases.requested(details)), "bold"))
            case "send":
                self._sent(event)
            case "receive":
                self._received(event)
            case "interim":
                self._explain(f"{details['status']} is an interim reply: the final one follows")
            case "head":
                self._head(event)
            case "chunk":
                size = details["size"]
                self._explain(f"chunk of {size:,} (0x{size:x})" if size else "last chunk (size 0)")
            case "note":
                self._story(event).notes.add(details["name"])
                self._warn(phrases.noted(details["name"]))
            case "end":
                self._end(event)
            case "keep":
                self._explain("kept open: the reply was framed, and neither side asked to close")
            case "close":
                self._explain(phrases.closed(details))

    def page(self, page: Page) -> None:
        """Add what happened above the wire. Other lines may have come between, so name the URL."""
        story = self._ended.pop(page.request, None) or _Story()
        self._turn_to(page.connection)
        codings = codings_of(page.response) if page.response else []
        if codings and page.size:
            sizes = f"{counted(story.body, 'byte')} of {', '.join(codings)} to {page.size:,}"
            self._explain(f"decoded {sizes}: {page.url}")
        for name in page.notes:
            if name not in story.notes:
                self._warn(f"{phrases.noted(name)} [{page.url}]")
        if page.error and not story.failed:
            self._warn(f"{page.error.kind}: {page.error} [{page.url}]", "red")

    def flush(self) -> None:
        self._sink.flush()

    def close(self) -> None:
        self._sink.close()

    # The bytes.

    def _story(self, event: WireEvent) -> _Story:
        return self._stories.setdefault(event.request, _Story())

    def _sent(self, event: WireEvent) -> None:
        part = event.details["part"]
        self._dump(">", "write", event)
        if part in ("head", "tunnel"):
            for number, line in enumerate(_lines(event.data)):
                self._show(">", line, "bold" if number == 0 else None)
        else:
            what = "body" if part == "body" else "SOCKS"
            self._say(">", self._paint(f"[{counted(len(event.data), 'byte')} of {what}]", "dim"))

    def _received(self, event: WireEvent) -> None:
        part, data = event.details["part"], event.data
        self._dump("<", "same read" if event.details.get("same_read") else "read", event)
        if part == "stray":
            self._warn(phrases.stray(data))
        elif part == "socks":
            self._say("<", self._paint(f"[{counted(len(data), 'byte')} of SOCKS]", "dim"))
        elif part == "body":
            if finder := (story := self._story(event)).finder:
                story.trailers += data[finder.start_in(data) :]
        else:
            story = self._story(event)
            if story.pipelined and event.request:
                story.pipelined = False
                self._explain(f"the reply to {event.request.method} {event.request.url}")
            whole, newline, rest = data.rpartition(b"\n")
            if newline:
                story.line += whole + newline
                self._show_head(story)
            story.line += rest

    def _show_head(self, story: _Story) -> None:
        for line in _lines(story.line):
            colour = None
            if not story.in_head:
                status = b"".join(line.split()[1:2])[:1].decode("latin-1")
                colour = _STATUS_COLOURS.get(status, "bold")
            self._show("<", line, colour)
            story.in_head = bool(line.strip())
        story.line.clear()

    def _head(self, event: WireEvent) -> None:
        if event.details["framing"] == "chunked":
            self._story(event).finder = TrailerFinder()
        self._explain(phrases.framed(event.details, event.request.method if event.request else ""))

    def _end(self, event: WireEvent) -> None:
        story = self._ended[event.request] = self._story(event)
        del self._stories[event.request]
        if len(self._ended) > MAX_ENDED:
            del self._ended[next(iter(self._ended))]
        self._show_head(story)
        for line in _lines(story.trailers) if story.trailers.strip() else ():
            self._show("<", line)
        story.trailers.clear()
        story.body = event.details["body"]
        if not (error := event.details["error"]):
            self._explain(phrases.finished(event.details))
        elif event.details.get("again"):
            self._story(event).notes = story.notes
            self._explain("sending the request again, on a new connection")
        elif error["kind"] == "cancelled":
            self._explain(f"stopped: {error['message']}")
        else:
            story.failed = True
            self._warn(f"{error['kind']}: {error['message']}", "red")

    def _show(self, mark: str, line: bytes, colour: str | None = None) -> None:
        """One line of a head. Only a line end other than CRLF is worth a remark."""
        bare = line.removesuffix(b"\r\n").removesuffix(b"\n")
        text = printable(bare.decode(errors="backslashreplace"))
        name, colon, value = text.partition(":")
        if colour and text:
            text = self._paint(text, colour)
        elif colon:
            text = self._paint(name + colon, "blue" if mark == ">" else "cyan") + value
        if not line.endswith(b"\r\n"):
            remark = self._paint("[LF alone]" if line != bare else "[no line end]", "yellow")
            text = f"{text} {remark}" if text else remark
        self._say(mark, text)

    def _dump(self, mark: str, verb: str, event: WireEvent) -> None:
        if not self._every_byte:
            return
        data = event.data
        self._explain(f"{verb}: {counted(len(data), 'byte')} of {event.details['part']}")
        for offset in range(0, len(data), 16):
            row = data[offset : offset + 16]
            digits = f"  {offset:04x}  {row[:8].hex(' '):<23}  {row[8:].hex(' '):<23}"
            self._say(mark, f"{self._paint(digits, 'dim')}  {row.translate(_AS_TEXT).decode()}")

    # The lines.

    def _turn_to(self, connection: int | None) -> None:
        colour = _CONNECTION_COLOURS[((connection or 0) - 1) % len(_CONNECTION_COLOURS)]
        label = f"#{connection or '-':<2}"
        self._margin = self._paint(self._paint(label, "bold"), colour)
        if self._every_byte:
            self._margin = f"{self._paint(f'{self._elapsed:10.6f}', 'dim')} {self._margin}"

    def _explain(self, text: str) -> None:
        self._say(self._paint("*", "dim"), self._paint(printable(text), "dim"))

    def _warn(self, text: str, colour: str = "yellow") -> None:
        self._say(self._paint("!", colour), self._paint(printable(text), colour))

    def _say(self, mark: str, text: str) -> None:
        self._sink.write(f"{self._margin} {mark}{text and ' '}{text}\n")


def _lines(data: bytes | bytearray) -> list[bytes]:
    """Each with its end. A bare CR ends no line."""
    *whole, rest = bytes(data).split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])
