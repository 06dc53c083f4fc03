"""Sitemaps (sitemaps.org, protocol 0.9): a list of pages, or an index of further sitemaps.

One is XML, an RSS or Atom feed, or text with a URL on each line. Any of them may be gzipped.
"""

from collections.abc import Iterable
from typing import NamedTuple
from xml.parsers import expat

import webencodings

from rawspider.content.decompress import Decompressor
from rawspider.content.formats import Gzip
from rawspider.errors import FetchError

# The protocol's own limits.
MAX_URLS = 50_000
MAX_SIZE = 50 * 1024 * 1024

MAX_URL_LENGTH = 8192  # The protocol says 2,048, but a crawl takes URLs as long as this.
MAX_DEPTH = 32  # A sitemap with every extension is five elements deep.
MAX_ELEMENTS = 30 * MAX_URLS  # Each costs a call into Python. A page with a video has about 20.
MAX_MARKUP = 1024 * 1024  # expat holds a tag or a comment in memory until it ends.
MAX_NAMES = 16 * 1024  # It also keeps each different name for good. This is their total length.

_STEP = 64 * 1024  # We read in steps of one size, so it does not matter how the bytes arrive.

# Where the URLs are, by the local names of the elements from the root down.
_SITEMAP = ["sitemapindex", "sitemap", "loc"]
_ATOM_LINK = ["feed", "entry", "link"]
_PLACES = [["urlset", "url", "loc"], _SITEMAP, ["rss", "channel", "item", "link"], _ATOM_LINK]


class Sitemap(NamedTuple):
    """URLs as the file writes them. With an error, they are those that could be read."""

    pages: list[str]
    sitemaps: list[str]
    error: FetchError | None


class SitemapReader:
    """Reads a sitemap as it arrives, its HTTP codings already undone. It never raises."""

    def __init__(self) -> None:
        self.stopped = False  # After a fault that ends the reading, further input is ignored.
        self._entries = _Entries()
        self._head = b""
        self._unzip: Decompressor | None = None
        self._buffer = bytearray()
        self._size = 0
        self._charset = webencodings.IncrementalDecoder("utf-8")  # A BOM overrides it.
        self._blank_lines = 0
        self._syntax: _XML | _Lines | None = None

    def feed(self, data: bytes | bytearray) -> None:
        if not self._unzip:
            data = self._head = self._head + data
            if len(data) < 2:
                return
            self._unzip = Decompressor(["gzip"] if data.startswith(Gzip.magic) else [], [])
        self._take(self._unzip.feed(data), last=False)

    def close(self) -> Sitemap:
        self._take(self._unzip.close() if self._unzip else [self._head], last=True)
        return Sitemap(self._entries.pages, self._entries.sitemaps, self._entries.error)

    def _take(self, pieces: Iterable[bytes], last: bool) -> None:
        if self.stopped:
            return
        try:
            try:
                for piece in pieces:
                    self._buffer += piece
                    while len(self._buffer) >= _STEP:
                        self._step(last=False)
            except FetchError as error:  # The gzip layer is damaged: read what came before that.
                self._step(last=False)
                self._entries.error, self.stopped = error, True
            else:
                if last:
                    self._step(last=True)
        except _Fault as fault:
            self._entries.error, self.stopped = FetchError("sitemap", str(fault)), True

    def _step(self, last: bool) -> None:
        data = bytes(self._buffer[:_STEP])
        del self._buffer[:_STEP]
        self._size += len(data)
        if self._size > MAX_SIZE:
            raise _Fault(f"the sitemap is larger than {MAX_SIZE >> 20} MiB")
        text = self._charset.decode(data, last)
        if not self._syntax:
            # XML allows nothing before its declaration, but templates often leave blank lines.
            content = text.lstrip()
            self._blank_lines += text.count("\n", 0, len(text) - len(content))
            if not (text := content):
                if last:
                    raise _Fault("the sitemap is empty")
                return
            is_xml = text.startswith("<")
            self._syntax = (
                _XML(self._entries, self._blank_lines) if is_xml else _Lines(self._entries)
            )
        self._syntax.feed(text, last)


class _Fault(Exception):
    """Why the rest of the sitemap is not read."""


class _Entries:
    """What has been found so far."""

    def __init__(self) -> None:
        self.pages: list[str] = []
        self.sitemaps: list[str] = []
        self.error: FetchError | None = None
        self._count = 0

    def add(self, url: str, urls: list[str]) -> None:
        if "\N{REPLACEMENT CHARACTER}" in url:
            self.skip(url, "is not in UTF-8")
        else:
            self._count_one(url)
            urls.append(url)

    def skip(self, entry: str, reason: str) -> None:
        """One bad entry does not spoil the others. The first is reported."""
        self._count_one(entry)
        if not self.error:
            self.error = FetchError("sitemap", f"the sitemap's entry {entry[:80]!r} {reason}")

    def _count_one(self, entry: str) -> None:
        _check_length(entry)
        self._count += 1
        if self._count > MAX_URLS:
            raise _Fault(f"the sitemap has more than {MAX_URLS:,} entries")


def _check_length(entry: str) -> None:
    if len(entry) > MAX_URL_LENGTH:
        raise _Fault(f"the sitemap has an entry of more than {MAX_URL_LENGTH:,} characters")


class _Lines:
    """The text format: a whole URL on each line, and nothing else."""

    def __init__(self, entries: _Entries) -> None:
        self._entries = entries
        self._unfinished = ""

    def feed(self, text: str, last: bool) -> None:
        lines = (self._unfinished + text).replace("\r", "\n").split("\n")
        self._unfinished = "" if last else lines.pop().lstrip()
        for line in filter(None, map(str.strip, lines)):
            if line.startswith("<"):
                raise _Fault("not a sitemap: text with markup in it, such as an error page")
            if line.lower().startswith(("http://", "https://")) and "\t" not in line:
                self._entries.add(line, self._entries.pages)
            else:
                self._entries.skip(line, "is not an http or https URL")
        _check_length(self._unfinished)


class _XML:
    """The XML formats. Namespaces go unchecked: real sitemaps misspell them or leave them out."""

    def __init__(self, entries: _Entries, blank_lines: int) -> None:
        self._entries = entries
        self._blank_lines = blank_lines
        self._size = self._elements = 0
        self._path: list[str] = []
        self._prefixes: list[str] = []
        self._url = ""
        self._names: dict[str, str] = {}
        self._parser = expat.ParserCreate("utf-8", intern=self._names)
        self._parser.SetReparseDeferralEnabled(False)  # MAX_MARKUP bounds the reparsing instead.
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end

    def feed(self, text: str, last: bool) -> None:
        if not self._size and text[:14].lower() == "<!doctype html":  # Lower case is not XML.
            raise _Fault("not a sitemap: an HTML page")
        data = text.encode()
        try:
            self._parser.Parse(data, last)
        except expat.ExpatError as error:
            line, cause = error.lineno + self._blank_lines, expat.ErrorString(error.code)
            raise _Fault(f"the sitemap is not valid XML at line {line}: {cause}") from None
        self._size += len(data)
        if self._size - self._parser.CurrentByteIndex > MAX_MARKUP:
            raise _Fault(f"the sitemap has a tag or comment of more than {MAX_MARKUP >> 20} MiB")
        if sum(map(len, filter(None, self._names))) > MAX_NAMES:
            raise _Fault("the sitemap has too many different names of elements and attributes")

    def _doctype(self, name: str, system: str | None, public: str | None, has_subset: int) -> None:
        if has_subset:  # No sitemap needs entities, and every XML bomb does.
            raise _Fault("the sitemap has a DOCTYPE with declarations, which we do not read")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        path, prefixes = self._path, self._prefixes
        prefix, _, local_name = name.lower().rpartition(":")
        if not path and not any(local_name == place[0] for place in _PLACES):
            what = "an HTML page" if local_name == "html" else f"it starts with <{name[:40]}>"
            raise _Fault(f"not a sitemap: {what}")
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise _Fault(f"the sitemap has more than {MAX_ELEMENTS:,} elements")
        if len(path) == MAX_DEPTH:
            raise _Fault(f"the sitemap's elements are nested more than {MAX_DEPTH} deep")

        # Beneath an entry, another prefix marks an extension: `image:loc` is not a page.
        is_extension = len(path) > 1 and prefix != prefixes[-1]
        path.append("" if is_extension else local_name)
        prefixes.append(prefix)
        if path == _ATOM_LINK:
            if attributes.get("rel", "alternate") == "alternate":  # RFC 4287, section 4.2.7.2.
                self._url = attributes.get("href", "")
        elif path in _PLACES:
            self._parser.CharacterDataHandler = self._text

    def _text(self, text: str) -> None:
        self._url = (self._url + text).lstrip()
        _check_length(self._url)

    def _end(self, name: str) -> None:
        if self._path in _PLACES:
            self._parser.CharacterDataHandler = None
            url, self._url = self._url.strip(), ""
            if url:
                entries = self._entries
                entries.add(url, entries.sitemaps if self._path == _SITEMAP else entries.pages)
        self._path.pop()
        self._prefixes.pop()
