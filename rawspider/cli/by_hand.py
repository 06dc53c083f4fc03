"""`get --raw` and `get --repeat`: trying a server by hand."""

import codecs
import re
from collections.abc import Iterator

from rawspider import WireEvent
from rawspider.cli.console import Arguments, UsageError, read_file, tell
from rawspider.output import phrases
from rawspider.output.terminal import counted
from rawspider.wire.raw import split_requests

# The file is the whole request, so these would be silently ignored.
_SHAPE_THE_REQUEST = {
    "head": "-I", "method": "-X", "data": "-d", "form": "-F", "location": "-L", "headers": "-H",
    "user_agent": "-A", "referer": "-e", "user": "-u", "cookies": "-b",
}  # fmt: skip


def typed_bytes(options: Arguments, repeat: int | None) -> bytes | None:
    """Take `--raw` and `--crlf` out of the options, and give the bytes that they mean."""
    name, crlf = options.pop("raw", None), options.pop("crlf", False)
    if name is None:
        if crlf:
            raise UsageError("--crlf needs --raw FILE")
        return None
    for key, flag in _SHAPE_THE_REQUEST.items():
        if key in options:
            raise UsageError(f"--raw sends the file and nothing else, so it cannot go with {flag}")
    if repeat or len(options["urls"]) > 1:
        raise UsageError("--raw takes one URL, once: to send more requests, put them in the file")
    data = read_file(name)
    if crlf:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UsageError(f"{name} is UTF-16: save it as UTF-8")
        data = re.sub(rb"\r*+\n|\r", b"\r\n", data.removeprefix(codecs.BOM_UTF8))
    if not data:
        raise UsageError(f"{name} is empty: it should hold a request")
    for hint in dict.fromkeys(_hints(data)):
        tell(f"hint: {hint}")
    return data


def _hints(data: bytes) -> Iterator[str]:
    """Why a server may wait, or refuse. The bytes go as they are: the flaw may be the point."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield "the file is UTF-16, which no server reads: save it as UTF-8"
        return
    if data.startswith(codecs.BOM_UTF8):
        yield "the file starts with a byte order mark; --crlf drops it"
    for number, typed in enumerate(split_requests(data), 1):
        if typed.head.count(b"\n") != typed.head.count(b"\r\n"):
            yield "lines end in LF alone, where HTTP wants CRLF; --crlf converts them"
        if re.search(rb"(?m)^[ \t]++\r?$|HTTP/[0-9.]++[ \t]++\r?$", typed.head):
            yield f"request {number} has spaces after its version, or on a line that looks blank"
        if not typed.has_blank_line:
            yield f"request {number} does not end in a blank line, so the server will wait for more"
        elif (length := typed.length) and not (
            len(typed.body.rstrip(b"\r\n")) <= length <= len(typed.body)
        ):
            size = counted(len(typed.body), "byte")
            yield f"request {number} says Content-Length: {length}, but its body is {size}"


def tell_of_connection(event: WireEvent) -> None:
    """The part of `-v` that concerns keep-alive."""
    details = event.details
    match event.event:
        case "request":
            text = phrases.requested(details)
            text += "" if details["reused"] else " (on a new connection)"
        case "receive" if details["part"] == "stray":
            text = phrases.stray(event.data)
        case "close":
            text = phrases.closed(details)
        case _:
            return
    tell(f"#{event.connection} {text}")
