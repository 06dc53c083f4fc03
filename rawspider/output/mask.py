"""The one place where secrets leave the wire events. Each becomes as many stars as it had bytes."""

import re
from collections.abc import Iterable

from rawspider.messages import WireEvent
from rawspider.output.trailers import TrailerFinder
from rawspider.policy.credentials import is_harmless

_SECRET_LOOKING = re.compile(
    rb"(?i)auth(?!or\b)|cookie|token|secret|passw|session|credential|signature|[cx]srf|jwt|key$"
)
# A name starts a line, or follows a bare CR. Its colon may have been folded onto the next line.
_FIELD = re.compile(rb"(?:^|\r)[ \t\v\f]*+([^\s:]++(?=\s*+:)|[\w-]++(?=\s*+\Z))\s*+:?[ \t]*+")
_START_LINE = re.compile(rb"HTTP/|^\S++ [/*]")
_SCHEME = re.compile(rb"(?i)(?:basic|bearer|digest|negotiate|ntlm) ++(?=\S)")
_USERINFO = re.compile(rb"(?<=[/\\]{2})[^/\\?#\s]+(?=@)")
# A URL parser forgives more than that: missing slashes, and spaces in a password.
_LOCATION_USERINFO = re.compile(
    rb"(?i)\A(\s*+location\s*+:\s*+(?:https?:|[/\\]{2})[/\\]*+)([^/\\?#]+)@"
)
_CUT_AUTHORITY = re.compile(rb"(?<=[/\\]{2})[^/\\?#\s@]++\Z")
# A quotation may stop short of the "@". What follows this colon is no port, so it is a password.
_CUT_QUOTE = re.compile(rb"(?<=//)[^/\s@:'\[]++:(?![0-9]*+')[^/\s@']++(?=')")
_QUOTED_FIELD = re.compile(rb"(?<![\w-])([\w-]++)[ \t]*+:[ \t]*+")


def _stars(secret: bytes) -> bytes:
    """Line ends stay, so that the head still parses."""
    return b"\r".join(b"*" * len(piece) for piece in secret.split(b"\r"))


def _without_userinfo(text: bytes) -> bytes:
    if b"@" not in text:
        return text
    text = _LOCATION_USERINFO.sub(lambda match: match[1] + _stars(match[2]) + b"@", text)
    return _USERINFO.sub(lambda match: _stars(match[0]), text)


def _cookie(pair: bytes) -> bytes:
    name, equals, value = pair.partition(b"=")
    return name + equals + _stars(value) if equals else _stars(pair)


def _masked_value(name: bytes, value: bytes) -> bytes:
    """What explains the protocol stays: a cookie's name and attributes, and a login's scheme."""
    if name.lower() == b"set-cookie":
        pair, semicolon, attributes = value.partition(b";")
        kept, cr, rest = attributes.partition(b"\r")
        return _cookie(pair) + semicolon + kept + cr + _stars(rest)
    if name.lower() == b"cookie":
        return b";".join(map(_cookie, value.split(b";")))
    scheme = match[0] if (match := _SCHEME.match(value)) else b""
    return scheme + _stars(value[len(scheme) :])


class _Fields:
    """Masks a head or trailers, a whole line at a time (RFC 9112 section 5)."""

    def __init__(self, private: frozenset[bytes] | None) -> None:
        self._private = private  # None stands for every name.
        self._in_secret = False  # Whether a folded line would continue a secret.

    def is_secret(self, name: bytes) -> bool:
        if is_harmless(name.decode("latin-1")):
            return False
        private = self._private is None or name.lower() in self._private
        return private or bool(_SECRET_LOOKING.search(name))

    def mask(self, lines: bytes) -> bytes:
        return b"\n".join(line and self._line(line) for line in lines.split(b"\n"))

    def _line(self, line: bytes) -> bytes:
        if line[0] in b" \t" and self._in_secret:
            kept = len(line) - len(line.lstrip(b" \t:"))
            return line[:kept] + _stars(line[kept:])
        self._in_secret = False
        for field in _FIELD.finditer(line):
            if self.is_secret(field[1]):
                value = line[field.end() :]
                self._in_secret = not (field[1].lower() == b"set-cookie" and b";" in value)
                return _without_userinfo(line[: field.end()] + _masked_value(field[1], value))
        # A field that lacks its colon, or a body that lacks the blank line before it.
        word = re.match(rb"[^\s:]++(?!\s*+:)", line)
        if word and self.is_secret(word[0]) and not _START_LINE.search(line):
            return _stars(line)
        return _without_userinfo(line)


class _Incoming:
    """What one connection receives. It finds the lines of fields, wherever the reads cut them."""

    def __init__(self, fields: _Fields) -> None:
        self.trailers: TrailerFinder | None = None  # Set if the body under way is chunked.
        self.held: list[WireEvent] = []
        self._fields = fields
        self._unmasked: list[tuple[WireEvent, int]] = []  # Each with where its fields start.

    def receive(self, event: WireEvent) -> None:
        start = 0
        if event.details.get("part") == "body":
            start = self.trailers.start_in(event.data) if self.trailers else len(event.data)
        if start < len(event.data):
            self._unmasked.append((event, start))
            if event.data.endswith(b"\n"):
                self.mask()

    @property
    def in_line(self) -> bool:
        return bool(self._unmasked)

    def mask(self) -> None:
        """Mask the lines so far as one text, and deal it out to its events again."""
        text = self._fields.mask(b"".join(event.data[start:] for event, start in self._unmasked))
        text = _CUT_AUTHORITY.sub(lambda match: _stars(match[0]), text)  # No "@" came to tell.
        at = 0
        for event, start in self._unmasked:
            size = len(event.data) - start
            event.data = event.data[:start] + text[at : at + size]
            at += size
        self._unmasked.clear()


class Mask:
    """`header_names` are those that the user gave. Any of them might hold a secret."""

    def __init__(self, header_names: Iterable[str] = ()) -> None:
        self._private = frozenset(name.lower().encode() for name in header_names)
        self._connections: dict[int, _Incoming] = {}

    def apply(self, event: WireEvent) -> list[WireEvent]:
        """Mask the event in place, and return the events that may now be shown, in order.

        That is this one alone, unless a read ends inside a line of a head. Only the rest of the
        line can tell a password from a host, so the connection's events wait for it.
        """
        kind, details = event.event, event.details
        if kind == "send":
            event.data = self._sent(event)
        elif kind == "end" and (error := details["error"]):
            details["error"] = {**error, "message": self.text(error["message"])}
        for key in ("url", "reason"):
            if isinstance(details.get(key), str):
                details[key] = self.text(details[key])

        if (incoming := self._connections.get(event.connection)) is None:
            if kind != "receive":
                return [event]
            incoming = self._connections[event.connection] = _Incoming(_Fields(self._private))
        if kind == "receive" and details.get("part") != "socks":
            incoming.receive(event)
        elif kind == "head":
            incoming.trailers = TrailerFinder() if details["framing"] == "chunked" else None
        if kind in ("head", "end", "close"):
            incoming.mask()
        if kind == "close":
            del self._connections[event.connection]
        incoming.held.append(event)
        if incoming.in_line:
            return []
        ready, incoming.held = incoming.held, []
        return ready

    def _sent(self, event: WireEvent) -> bytes:
        data = event.data
        match event.details.get("part"):
            case "body":
                return b"*" * len(data)
            case "socks":
                return data
            case "socks_login":  # A version, then two strings that each follow their length.
                user, password = data[1], data[2 + data[1]]  # RFC 1929 section 2.
                return data[:2] + b"*" * user + bytes([password]) + b"*" * password
        # A request that the user typed has only headers that the user gave.
        return _Fields(None if event.details.get("typed") else self._private).mask(data)

    def text(self, message: str) -> str:
        """A message for people, which may quote a URL or a line of a head."""
        text = _without_userinfo(message.encode(errors="surrogatepass"))
        text = _CUT_QUOTE.sub(lambda match: _stars(match[0]), text)
        fields = _Fields(self._private)
        quote = re.search(rb"['\"]", text)
        for field in _QUOTED_FIELD.finditer(text, quote.end()) if quote else ():
            if fields.is_secret(field[1]):
                text = text[: field.end()] + _stars(text[field.end() :])
                break
        return text.decode(errors="surrogatepass")
