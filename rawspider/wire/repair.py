"""Mending the head of a sloppy reply, so that h11, which is strict, can parse it.

What curl or Chromium accepts is accepted, and each repair is named in `notes`.
A reply whose length cannot be known is an error. A clean head costs one match of `CLEAN_HEAD`.
"""

import re
from typing import NamedTuple

from rawspider.errors import FetchError
from rawspider.headers import TOKEN
from rawspider.messages import note

MAX_HEAD = 256 * 1024  # Chromium's limit too.

_TEXT = r"[^\0\n\v\f\r]*+"
_OTHER_FIELDS = rf"(?:(?!(?i:content-length|transfer-encoding):){TOKEN}:{_TEXT}\r\n)*+"
_FRAMING_FIELD = r"(?i:content-length: [0-9]{1,18}|transfer-encoding: chunked)\r\n"
CLEAN_HEAD = re.compile(
    rf"HTTP/1\.[01] [1-9][0-9][0-9](?: {_TEXT})?\r\n"
    rf"{_OTHER_FIELDS}(?:{_FRAMING_FIELD}{_OTHER_FIELDS})?\r\n".encode()
)

# The rest are for sloppy replies only, and `re` compiles them when they are first needed.
_LINE_END = rb"\r{0,2}\n"
_BLANK_LINE = rb"\n\r{0,2}\n"
_STATUS_LINE = rb"(?is)http(?:/([0-9.]{1,3}))?[ \t]++([1-9][0-9][0-9])(?![0-9])[ \t]*+(.*)"
_MAX_JUNK = 4  # Bytes before the status line: enough for a byte order mark or two empty lines.
_CODINGS = ("gzip", "x-gzip", "deflate", "zstd", "br")

# After one of these, we and the server may disagree on where the reply ends.
DOUBTFUL_FRAMING = frozenset(
    {
        "junk_before_status",
        "bad_header_line",
        "space_before_colon",
        "indented_header",
        "bare_cr",
        "repeated_length",
        "malformed_length",
        "length_with_chunked",
        "odd_transfer_encoding",
        "malformed_chunk",
    }
)

type Field = tuple[bytes, bytes]


class Repaired(NamedTuple):
    head: bytes
    transfer_codings: list[str]


def _refuse(problem: str, text: bytes | bytearray) -> FetchError:
    return FetchError("protocol", f"{problem}: {repr(bytes(text[:60]))[1:]}")


def _start_of_status_line(buffer: bytes | bytearray) -> int:
    return buffer[: _MAX_JUNK + 4].upper().find(b"HTTP")


def find_end(buffer: bytearray, searched: int) -> int | None:
    """Where the head in `buffer` ends, given that it did not end in the first `searched` bytes."""
    start = _start_of_status_line(buffer)
    if start < 0 and len(buffer) >= _MAX_JUNK + 4:
        raise _refuse("the reply is not HTTP; it begins", buffer[: _MAX_JUNK + 4])
    blank = start >= 0 and re.compile(_BLANK_LINE).search(buffer, max(start, searched - 3))
    if (blank.end() if blank else len(buffer)) > MAX_HEAD:
        raise FetchError("too_large", f"the head of the reply is over {MAX_HEAD // 1024} KiB")
    return blank.end() if blank else None


def unfinished(head: bytes, notes: list[str]) -> bytes:
    """Accept a head that ended with the connection, if it is known to have lost no body."""
    no_body = (
        rb"(?i)\AHTTP/\S++ (?:[23]04\s|30[12378](?=\s)(?s:.*)\nlocation:)"
        rb"|\ncontent-length: *+0\r?\n"
    )
    if _start_of_status_line(head) < 0:
        if not b"HTTP".startswith(head.strip().upper()):
            raise _refuse("the reply is not HTTP; it begins", head)
    elif head.endswith(b"\n") and re.search(no_body, head):
        note(notes, "unfinished_head")
        return head
    problem = f"the server closed the connection {len(head):,} bytes into the head"
    raise FetchError("truncated", problem)


def repair_head(head: bytes, notes: list[str]) -> Repaired:
    if CLEAN_HEAD.fullmatch(head):  # It only came in several reads.
        return Repaired(head, [])
    if start := _start_of_status_line(head):
        note(notes, "junk_before_status")
    status_line, *lines = split_lines(head[start:], notes)
    status_line = _repair_status_line(status_line, notes)
    fields, codings = _repair_framing(repair_fields(lines, notes), notes)
    return Repaired(status_line + b"\r\n" + join_fields(fields), codings)


def split_lines(block: bytes, notes: list[str]) -> list[bytes]:
    """The lines of a head or of trailers, with no control character that could end one."""
    if b"\0" in block:
        raise FetchError("protocol", "the header fields of the reply hold a NUL byte")
    if block.count(b"\n") != block.count(b"\r\n"):
        note(notes, "bare_lf")
    if block.count(b"\r") != block.count(b"\r\n"):
        note(notes, "bare_cr")
    if b"\v" in block or b"\f" in block:
        note(notes, "control_character")
    spaced = bytes.maketrans(b"\r\v\f", b"   ")
    return [line.translate(spaced) for line in re.split(_LINE_END, block) if line]


def _repair_status_line(line: bytes, notes: list[str]) -> bytes:
    if not (match := re.match(_STATUS_LINE, line)):
        raise _refuse("the status line cannot be read", line)
    version, status, reason = match.groups()
    start = b"HTTP/%b %b" % (b"1.0" if version in (None, b"0.9", b"1.0") else b"1.1", status)
    if line != start and not line.startswith(start + b" "):
        note(notes, "malformed_status_line")
    return b"%b %b" % (start, reason)


def repair_fields(lines: list[bytes], notes: list[str]) -> list[Field]:
    unfolded: list[list[bytes]] = []
    for line in lines:
        if line[0] in b" \t":
            note(notes, "folded_header" if unfolded else "indented_header")
            if unfolded:
                unfolded[-1].append(line.strip())
                continue
        unfolded.append([line.strip()])

    fields = []
    for pieces in unfolded:
        name, colon, value = b" ".join(pieces).partition(b":")
        if not colon or not re.fullmatch(TOKEN.encode(), name.rstrip()):
            note(notes, "bad_header_line")
            continue
        if name != name.rstrip():
            note(notes, "space_before_colon")
        fields.append((name.rstrip(), value.strip()))
    return fields


def join_fields(fields: list[Field]) -> bytes:
    return b"".join(b"%b: %b\r\n" % field for field in fields) + b"\r\n"


def without_framing(fields: list[Field]) -> list[Field]:
    return [f for f in fields if f[0].lower() not in (b"content-length", b"transfer-encoding")]


def _repair_framing(fields: list[Field], notes: list[str]) -> tuple[list[Field], list[str]]:
    """Leave at most one field that says where the body ends (section 6.3)."""

    def members(wanted: bytes) -> list[bytes]:
        values = (value for name, value in fields if name.lower() == wanted)
        return [member.strip().lower() for value in values for member in value.split(b",")]

    lengths = members(b"content-length")
    codings = [coding.decode("latin-1") for coding in members(b"transfer-encoding")]
    if codings and codings != ["chunked"]:
        note(notes, "odd_transfer_encoding")
    layers = [coding for coding in codings if coding in _CODINGS]

    name, value = b"", None
    if "chunked" in codings:
        if any(coding in _CODINGS for coding in codings[codings.index("chunked") :]):
            raise _refuse("chunked is not the last transfer coding", ", ".join(codings).encode())
        if lengths:
            note(notes, "length_with_chunked")
        name, value = b"transfer-encoding", b"chunked"
    elif lengths and not layers:
        name, value = b"content-length", _one_length(lengths, notes)
    if value is None:
        return without_framing(fields), layers
    # The field that counts keeps its place and its spelling.
    at = [other.lower() for other, _ in fields].index(name)
    kept = fields[at][0], value
    return [*without_framing(fields[:at]), kept, *without_framing(fields[at:])], layers


def _one_length(lengths: list[bytes], notes: list[str]) -> bytes | None:
    numbers = set()
    for length in lengths:
        digits = length.removeprefix(b"+").removesuffix(b";")
        if not digits.isdigit():
            raise _refuse("Content-Length is not a number", length)
        if digits != length:
            note(notes, "malformed_length")
        numbers.add(digits.lstrip(b"0") or b"0")
    if len(numbers) > 1:
        raise _refuse("the reply has conflicting lengths", b", ".join(lengths))
    if len(lengths) > 1:
        note(notes, "repeated_length")
    if len(number := numbers.pop()) > 18:  # No body is that long: read until the server closes.
        note(notes, "malformed_length")
        return None
    return number
