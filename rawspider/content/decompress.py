"""Content codings (RFC 9110, section 8.4), undone as the body arrives and in bounded steps."""

from collections.abc import Iterator, Sequence
from importlib.machinery import BuiltinImporter, PathFinder
from itertools import islice

from rawspider.content.formats import PIECE, Brotli, Corrupt, Deflate, Gzip, Stream, Zlib, Zstd
from rawspider.errors import FetchError
from rawspider.messages import note

MAX_CODINGS = 5  # As in curl. Each one costs a window of memory and multiplies a bomb.

# The caller stops a bomb by counting what it gets, so it cannot see input that yields nothing:
# empty blocks, empty members, padding. We allow input as large as 5/4 of its output, plus this.
MAX_WASTE = 1024 * 1024
_STREAM_COST = 256  # Starting a member or a frame is work too, charged as this many bytes.
_STEP = 64 * 1024  # The waste is checked at each multiple of this, wherever the reads fall.

_MAX_REPLAY = 1024 * 1024  # How much of a stream is kept, to save its last bytes from a fault.

_FORMATS: dict[str, type[Stream]] = {
    "gzip": Gzip,
    "x-gzip": Gzip,  # RFC 9110, section 8.4.1.3.
    "deflate": Zlib,
    "zstd": Zstd,
    "br": Brotli,
}

# A body that was never compressed is known by its start: it is text, with no "binary data byte"
# (MIME Sniffing, section 3), or has the signature of UTF-16 or of a common kind of file.
_SAMPLE = 512
_BINARY_BYTES = bytes(set(range(0x20)) - set(b"\t\n\x0c\r\x1b"))
_SIGNATURES = (b"\xff\xfe", b"\xfe\xff", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"%PDF")
_LONGEST_MAGIC = 4


def accept_encoding() -> str:
    """The value of Accept-Encoding: what we can decode. Nothing is imported to find out."""
    codings = ["gzip", "deflate"]
    for coding, module in ("zstd", "_zstd"), ("br", "brotli"):
        if BuiltinImporter.find_spec(module) or PathFinder.find_spec(module):
            codings.append(coding)
    return ", ".join(codings)


class Decompressor:
    """Undoes `codings`, which are in lower case and in the order in which they were applied.

    Nothing is decoded until it is asked for: to stop a bomb, stop iterating. A fault raises
    `FetchError`, after what came before it. Each departure tolerated is named once in `notes`.
    """

    def __init__(self, codings: Sequence[str], notes: list[str]) -> None:
        self._layers: list[_Layer] = []
        for coding in reversed(codings):
            if coding in _FORMATS:
                self._layers.append(_Layer(coding, notes))
            elif coding not in ("identity", ""):
                note(notes, "unknown_coding")

    def feed(self, data: bytes | bytearray) -> Iterator[bytes]:
        if data and len(self._layers) > MAX_CODINGS:
            raise FetchError("decoding", f"the body has more than {MAX_CODINGS} codings")
        for start in range(0, len(data), PIECE):
            yield from self._through(0, bytes(data[start : start + PIECE]))

    def close(self) -> Iterator[bytes]:
        """Yield what was held back. Raises if the compressed data stops before its end."""
        for depth, layer in enumerate(self._layers, 1):
            for piece in layer.feed(b"", last=True):
                yield from self._through(depth, piece)

    def _through(self, depth: int, data: bytes) -> Iterator[bytes]:
        """Pass `data` through the layer at `depth` and all those beneath it."""
        if depth == len(self._layers):
            yield data
        else:
            for piece in self._layers[depth].feed(data):
                yield from self._through(depth + 1, piece)


class _Layer:
    """One coding: a stream or a series of them, then perhaps junk. Or a label that lied."""

    def __init__(self, coding: str, notes: list[str]) -> None:
        self._coding = coding
        self._notes = notes
        self._format = _FORMATS[coding]
        self._reader: _Reader | None = None  # Of the stream under way.
        self._held = b""  # Too few bytes to tell what they begin.
        self._streams = self._taken = self._given = 0
        self._plain = self._junk = False

    def feed(self, data: bytes, last: bool = False) -> Iterator[bytes]:
        while True:
            room = _STEP - self._taken % _STEP
            step, data = data[:room], data[room:]
            self._taken += len(step)
            for piece in self._decode(step, last):
                self._given += len(piece)
                yield piece
            if len(step) == room:
                self._check_waste(self._taken)
            if not data:
                break
        if last and self._reader:
            raise self._error(f"is cut short after {self._taken} bytes")

    def _decode(self, data: bytes, last: bool) -> Iterator[bytes]:
        data, self._held = self._held + data, b""
        while data and not self._junk:
            if self._plain:
                yield data
                return
            if self._reader:
                try:
                    yield from self._reader.decode(data)
                except Corrupt as error:
                    raise self._error(f"cannot be decoded: {error}") from None
                if (rest := self._reader.stream.rest) is None:
                    return
                data, self._reader = rest, None
            elif not last and self._is_too_soon_to_tell(data):
                self._held = data
                return
            elif self._streams:
                self._begin_another(data)
            else:
                self._begin(data[:_SAMPLE])

    def _is_too_soon_to_tell(self, data: bytes) -> bool:
        if len(data) < _LONGEST_MAGIC:
            return True
        return not self._streams and len(data) < _SAMPLE and _looks_plain(data)

    def _begin(self, sample: bytes) -> None:
        """Believe the first bytes rather than the label."""
        labelled = self._format
        if labelled in (Gzip, Zlib):
            if sample.startswith(Gzip.magic):
                self._format = Gzip
            elif Zlib.starts(sample):
                self._format = Zlib
            elif labelled is Zlib:
                self._format = Deflate
        if _looks_plain(sample) and not _decodes(self._format(), sample):
            self._plain = True
            note(self._notes, "coding_not_applied")
            return
        if self._format is not labelled:
            note(self._notes, "raw_deflate" if self._format is Deflate else "wrong_coding")
        self._open()

    def _begin_another(self, data: bytes) -> None:
        """gzip and zstd may go on with another stream (RFC 1952, 2.2; RFC 8878, 3.1)."""
        magics = getattr(self._format, "magic", ())
        if any(magic.startswith(data[: len(magic)]) for magic in magics):
            self._check_waste(self._taken - len(data))
            self._open()
        else:
            self._junk = True
            note(self._notes, "junk_after_coding")

    def _open(self) -> None:
        self._streams += 1
        self._reader = _Reader(self._format)

    def _check_waste(self, taken: int) -> None:
        if taken + self._streams * _STREAM_COST > self._given * 5 // 4 + MAX_WASTE:
            raise self._error(f"is mostly padding: {taken} bytes gave only {self._given}")

    def _error(self, problem: str) -> FetchError:
        return FetchError("decoding", f"the {self._coding} data {problem}")


class _Reader:
    """Reads one stream, and saves what comes before a fault.

    The libraries drop the output of the step that fails, so a wrong checksum would cost a whole
    page. After a fault we therefore start again, and take the last input a byte at a time.
    """

    def __init__(self, kind: type[Stream]) -> None:
        self.stream = kind()
        self._earlier: bytearray | None = bytearray()
        self._given = 0

    def decode(self, data: bytes) -> Iterator[bytes]:
        try:
            for piece in self.stream.decode(data):
                self._given += len(piece)
                yield piece
        except Corrupt:
            if self._earlier is None:
                raise
            for piece in self._replay(bytes(self._earlier), data):
                if self._given < len(piece):
                    yield piece[max(self._given, 0) :]
                self._given -= len(piece)
        if self._earlier is not None and len(self._earlier) < _MAX_REPLAY:
            self._earlier += data
        else:
            self._earlier = None

    def _replay(self, earlier: bytes, data: bytes) -> Iterator[bytes]:
        stream = self.stream = type(self.stream)()
        yield from stream.decode(earlier)
        for end in range(1, len(data) + 1):
            yield from stream.decode(data[end - 1 : end])
            if stream.rest is not None:  # No fault after all: only junk after a brotli stream.
                stream.rest += data[end:]
                return


def _looks_plain(sample: bytes) -> bool:
    return sample.startswith(_SIGNATURES) or sample.translate(None, _BINARY_BYTES) == sample


def _decodes(stream: Stream, sample: bytes) -> bool:
    """Whether a sample that looks like text is compressed data all the same, as a short one may."""
    try:
        if any(islice(stream.decode(sample), 2, None)):  # Enough: it may be a bomb.
            return True
    except Corrupt:
        return False
    if stream.rest is not None:
        return not stream.rest
    return len(sample) == _SAMPLE or not sample.isascii()
