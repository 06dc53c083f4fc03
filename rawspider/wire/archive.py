"""What a WARC file knows of each request: its records, put together and indexed by URL."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from hashlib import sha256
from typing import NamedTuple

from rawspider.errors import FetchError, InvalidURL
from rawspider.messages import Request
from rawspider.url import resolve, split_userinfo
from rawspider.wire import repair
from rawspider.wire.records import Block, Record, WarcFile, parse_fields

_MASK = b"*"  # What each byte of a request's body is stored as, unless secrets were kept.
_ESCAPED_BY_WGET = r"[\\^`{|}]|%(?![0-9A-Fa-f]{2})"  # The URL Standard leaves these alone.
_QUALIFIERS = {"range": b"206", "if-none-match": b"304", "if-modified-since": b"304"}


class Key(NamedTuple):
    method: str
    url: str
    body: bytes  # Its digest, or nothing.
    only_for: str  # The header that was answered with less than the page, by a 206 or a 304.


class Capture:
    """One attempt at a request."""

    __slots__ = (
        "url", "date", "run", "method", "body", "asked", "status", "sent", "blocks", "error",
        "notes", "provisional",
    )  # fmt: skip

    def __init__(self, url: str, date: str, run: str = "") -> None:
        self.url = url
        self.date = date
        self.run = run  # The `warcinfo` record that it comes under.
        self.method = "GET"  # Not every archive has request records.
        self.body = b""
        self.asked: frozenset[str] = frozenset()  # Which of `_QUALIFIERS` the request had.
        self.status: bytes | None = None
        self.sent = False
        self.blocks: tuple[Block, ...] = ()  # The bytes of the reply.
        self.error: FetchError | None = None  # What came after them.
        self.notes: tuple[str, ...] = ()
        self.provisional = False  # Interrupted or in doubt: any other attempt is better.


class Archive:
    """Holds offsets, never bodies. Raises ValueError if the file cannot be read as a WARC."""

    def __init__(self, path: str) -> None:
        self._file = WarcFile(path)
        self._captures: dict[Key, list[Capture]] = {}
        self._taken: Counter[Key] = Counter()
        for capture in sorted(self._gather(), key=lambda capture: capture.date):
            if capture.blocks or capture.error:
                answered = (name for name in capture.asked if _QUALIFIERS[name] == capture.status)
                key = Key(capture.method, capture.url, capture.body, max(answered, default=""))
                self._captures.setdefault(key, []).append(capture)
        for captures in self._captures.values():
            captures[:] = [capture for capture in captures if not capture.provisional] or captures
            captures[:] = _without_failed_runs(captures)

    def take(self, request: Request) -> Capture | None:
        """A request's attempts are given in the order they were made, and then the last again."""
        for key in _keys_for(request):
            if captures := self._captures.get(key):
                self._taken[key] += 1
                return captures[min(self._taken[key], len(captures)) - 1]
        return None

    def pieces(self, capture: Capture) -> Generator[bytes]:
        """The bytes that the server sent. If the attempt failed after them, so does this."""
        first = last = b""
        try:
            for block in capture.blocks:
                for last in self._file.read(block):
                    first = first or last
                    yield last
        except OSError as error:
            problem = f"cannot read {self._file.path}: {error.strerror or error}"
            raise FetchError("not_archived", problem) from None
        if capture.error:
            raise FetchError(capture.error.kind, capture.error.message)
        # Wget stores one line after the last chunk. If that is a trailer, the blank line is lost.
        if _chunked(first) and re.search(rb"\n0\r\n[-\w]++:.*\n\Z", last[-4096:]):
            yield b"\r\n"

    def _gather(self) -> list[Capture]:
        """The records of one attempt name each other in WARC-Concurrent-To, in either order."""
        captures: list[Capture] = []
        by_id: dict[str, Capture] = {}
        originals: dict[str, Capture] = {}  # By each name that a revisit record may use.
        revisits: list[tuple[Capture, dict[str, str]]] = []
        for record in self._file.records():
            fields, kind = record.fields, record.fields.get("warc-type", "").lower()
            url = _normal(fields.get("warc-target-uri", ""))
            if not url or kind not in ("request", "response", "revisit", "metadata"):
                continue
            ids = [fields[n] for n in ("warc-record-id", "warc-concurrent-to") if n in fields]
            capture = next((by_id[name] for name in ids if name in by_id), None)
            if capture is None or capture.url != url:
                date, run = fields.get("warc-date", ""), fields.get("warc-warcinfo-id", "")
                captures.append(capture := Capture(url, date, run))
            by_id.update(dict.fromkeys(ids, capture))
            if kind == "request":
                self._add_request(capture, record)
            elif kind == "metadata":
                _add_outcome(capture, parse_fields(record.start))
            elif kind == "revisit":
                capture.sent, capture.blocks = True, (record.block,)
                revisits.append((capture, fields))
            else:
                _add_response(capture, record)
                names = *ids, fields.get("warc-payload-digest"), f"{url} {fields.get('warc-date')}"
                originals.update(dict.fromkeys(filter(None, names), capture))
        for capture, fields in revisits:
            self._complete_revisit(capture, fields, originals)
        return captures

    def _add_request(self, capture: Capture, record: Record) -> None:
        head, blank, _ = record.start.partition(b"\r\n\r\n")
        capture.sent = True
        capture.method = head.partition(b" ")[0].decode("latin-1")
        capture.asked = frozenset(n for n in _QUALIFIERS if f"\n{n}:".encode() in head.lower())
        if record.block.length > len(head + blank):
            digest = sha256(record.start[len(head + blank) :])
            for piece in self._file.read(record.block.after(len(record.start))):
                digest.update(piece)
            capture.body = digest.digest()

    def _complete_revisit(
        self, capture: Capture, fields: dict[str, str], originals: dict[str, Capture]
    ) -> None:
        """A revisit record has a head at most. Its body is that of an earlier response."""
        earlier_url = _normal(fields.get("warc-refers-to-target-uri", ""))
        names = (
            fields.get("warc-refers-to"),
            f"{earlier_url} {fields.get('warc-refers-to-date')}",
            fields.get("warc-payload-digest"),
        )
        if not (original := next((originals[name] for name in names if name in originals), None)):
            problem = "the archive has only a revisit record, whose body is in another file"
            capture.blocks, capture.error = (), FetchError("not_archived", problem)
            capture.provisional = True
            return
        own, earlier = self._head(capture.blocks[0]), self._head(original.blocks[0])
        # Our own head will not do if it is a 304, or if it frames the body in another way.
        if own and earlier and _status(own) != b"304" and _chunked(own) == _chunked(earlier):
            head = capture.blocks[0]._replace(length=len(own))
            capture.blocks = head, original.blocks[0].after(len(earlier))
        else:
            capture.blocks = original.blocks
        capture.error = original.error

    def _head(self, block: Block) -> bytes:
        start = next(self._file.read(block), b"")
        try:
            return start[: repair.find_end(bytearray(start), 0) or 0]
        except FetchError:
            return b""


def _without_failed_runs(captures: list[Capture]) -> list[Capture]:
    """Where a run gave up on a request and a later run made it again, the later one counts."""
    last = {capture.run: capture for capture in captures}
    failed = {run for run, each in last.items() if each.error or (each.status or b"") >= b"400"}
    failed.discard(captures[-1].run)
    return [capture for capture in captures if capture.run not in failed]


def _add_response(capture: Capture, record: Record) -> None:
    capture.sent, capture.blocks = True, (record.block,)
    capture.status = _status(record.start)
    segmented = "warc-segment-number" in record.fields
    if reason := record.fields.get("warc-truncated", "in segments" if segmented else None):
        problem = f"the archive has only the start of the reply ({reason})"
        capture.error = capture.error or FetchError("truncated", problem)


def _add_outcome(capture: Capture, fields: dict[str, str]) -> None:
    """Take what our own metadata records say, which the bytes of a reply cannot."""
    capture.notes += tuple(fields.get("rawspider-notes", "").split())
    capture.method = fields.get("rawspider-method", capture.method)
    kind, _, message = fields.get("rawspider-error", "").partition(" ")
    capture.provisional |= "rawspider-doubt" in fields
    if kind == "unanswered":  # Its pipeline broke off, so whatever came may be another's.
        capture.blocks = ()
    if kind in ("cancelled", "unanswered"):
        capture.provisional = True
        capture.error = FetchError("not_archived", "the archived crawl did not read all the reply")
    elif kind:
        capture.error = FetchError(kind, message)


def _keys_for(request: Request) -> Iterator[Key]:
    """The keys that a request may be stored under, the most exact first."""
    url, body = split_userinfo(request.url)[0], request.body
    bodies = [sha256(body).digest(), sha256(_MASK * len(body)).digest(), b""] if body else [b""]
    for spelling in url, re.sub(_ESCAPED_BY_WGET, lambda match: f"%{ord(match[0]):02X}", url):
        for digest in bodies:
            for name in _QUALIFIERS:
                if name in request.headers:
                    yield Key(request.method, spelling, digest, only_for=name)
            yield Key(request.method, spelling, digest, only_for="")


def _normal(uri: str) -> str | None:
    try:
        # The grammar of WARC 1.0 had angle brackets here, and Wget writes them.
        return split_userinfo(resolve(uri.removeprefix("<").removesuffix(">")))[0]
    except InvalidURL:
        return None


def _status(head: bytes) -> bytes:
    return head[len("HTTP/1.1 ") :][:3]


def _chunked(head: bytes) -> bool:
    return bool(
        re.search(rb"(?i)\ntransfer-encoding:.{0,99}chunked", head.partition(b"\r\n\r\n")[0])
    )
