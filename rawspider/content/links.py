"""The links of an HTML page or a style sheet, found as its bytes arrive."""

import codecs
import re
from functools import lru_cache

from rawspider.content import charset, css, grammar, html, tags
from rawspider.content.attributes import Attributes, simplify, unescape, without_fragment
from rawspider.content.charset import Kind
from rawspider.url import absolute

# A body is scanned in windows of this size, however it arrives, so most pages take one scan.
# A larger window would cost more at each notable tag, where the fast lane copies what is left.
WINDOW = 64 * 1024
# A huge unfinished tag makes for a huge window, in which that copying would be quadratic.
_MAX_LANE = 4 * WINDOW

XHTML = "application/xhtml+xml"
_KINDS: dict[str, Kind] = {"text/html": "html", XHTML: "html", "text/css": "css"}
SNIFFED = 512  # Bytes that decide whether a body with no Content-Type is HTML.
# MIME Sniffing Standard §7.1.
_HTML_START = (
    r"(?:\xef\xbb\xbf)?\s*+<(?i:!doctype html|html|head|script|iframe|h1|div|font|table|a|style"
    r"|title|b|body|br|p|!--)[\s>]"
)
# In these encodings a byte that looks like `<` may be none, so they are scanned as UTF-8...
_NOT_ASCII = frozenset({"utf-16le", "utf-16be", "iso-2022-jp", "replacement"})
# ...and in these a character's second byte may look like CSS's backslash.
TRANSCODED = {"html": _NOT_ASCII, "css": _NOT_ASCII | {"big5", "gb18030", "gbk", "shift_jis"}}


def kind_of(media_type: str | None, start: bytes) -> Kind | None:
    """Which tokenizer a body needs, if any. Its `start` matters only when it has no type."""
    if media_type:
        return _KINDS.get(media_type.lower())
    return "html" if grammar.compiled(_HTML_START).match(start, 0, SNIFFED) else None


class Found:
    """What a body links to.

    `links` and `assets` have raw references as their keys, in document order. All are spelled as
    in an HTML attribute, those from CSS too, so equal bytes in one encoding mean the same.
    """

    __slots__ = ("kind", "links", "assets", "base", "encoding", "guessed", "nofollow")

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.links: dict[bytes, None] = {}
        self.assets: dict[bytes, None] = {}
        self.base: bytes | None = None
        self.encoding = "utf-8"
        self.guessed = False
        self.nofollow = False

    def text(self, raw: bytes) -> str:
        """A raw reference as a browser hands it to the URL parser."""
        if raw.isascii():
            text = raw.decode()
        else:
            transcoded = self.encoding in TRANSCODED[self.kind]
            text = charset.to_text(raw, "utf-8" if transcoded else self.encoding)
        if "&" in text:
            text = unescape(text)
        return text.replace("\0", "\ufffd") if "\0" in text else text

    def base_url(self, url: str) -> str:
        """What references are relative to, in the document at `url`."""
        return url if self.base is None else self.resolve(self.base, url) or url

    def resolve(self, raw: bytes, base: str) -> str | None:
        """The http(s) URL that a raw reference stands for, if any."""
        return absolute(self.text(raw), base, self.encoding)

    def urls(self, url: str, assets: bool = False) -> list[str]:
        """The http(s) URLs that the document at `url` links to, once each."""
        base = self.base_url(url)
        references = self.links | self.assets if assets else self.links
        return list(dict.fromkeys(filter(None, (self.resolve(raw, base) for raw in references))))


class LinkFinder:
    """Feed it a body, then close it. `label` is the header's charset, `override` the user's."""

    def __init__(
        self,
        kind: Kind,
        *,
        label: str | None = None,
        override: str | None = None,
        assets: bool = False,
        agent: str = "rawspider",
        xml: bool = False,
    ) -> None:
        self._kind = kind
        self._label = label
        self._override = override
        self._assets = assets
        self._agent = agent
        self._xml = xml
        self._pending: list[bytes | bytearray] = []
        self._size = 0
        self._window = WINDOW
        self._reader: _Page | _Sheet | None = None
        self._decoder: codecs.IncrementalDecoder | None = None

    def feed(self, data: bytes | bytearray) -> None:
        """Take the next part of the body."""
        self._pending.append(data)
        self._size += len(data)
        if self._size <= self._window:
            return
        data, start = b"".join(self._pending), 0
        while (end := start + self._window) < len(data):
            reader = self._scan(data[start:end], final=False)
            # Reading at least as much as is read again keeps the total linear.
            start, self._window = end, max(WINDOW, len(reader.carry))
        self._pending, self._size = [data[start:]], len(data) - start

    def close(self) -> Found:
        """End the body. A tag that it leaves unfinished does not count."""
        found = self._scan(b"".join(self._pending), final=True).found
        encoding = self._detector.verdict()
        found.encoding, found.guessed = encoding or charset.FALLBACK, encoding is None
        return found

    def _scan(self, window: bytes, final: bool) -> _Page | _Sheet:
        if self._reader is None:
            self._reader = self._scan_first(window, final)
        else:
            self._reader.feed(self._transcode(window, final), final)
        self._detector.observe(window, final)
        return self._reader

    def _scan_first(self, window: bytes, final: bool) -> _Page | _Sheet:
        detector = self._detector = charset.Detector(
            window, self._kind, self._label, self._override
        )
        transcoded = TRANSCODED[self._kind]
        if detector.declared not in transcoded:
            reader = self._new_reader(window, final)
            if detector.declared not in transcoded:  # A meta may have changed that.
                return reader
        assert detector.declared
        self._decoder = charset.codec(detector.declared).incrementaldecoder("replace")
        return self._new_reader(self._transcode(window, final), final)

    def _new_reader(self, start: bytes, final: bool) -> _Page | _Sheet:
        found = Found(self._kind)
        if self._kind == "html":
            reader: _Page | _Sheet = _Page(
                found, self._detector, self._assets, self._agent, self._xml
            )
        else:
            reader = _Sheet(found)
        reader.feed(start.removeprefix(codecs.BOM_UTF8), final)
        return reader

    def _transcode(self, window: bytes, final: bool) -> bytes:
        if self._decoder is None:
            return window
        try:
            return self._decoder.decode(window, final).encode()
        except UnicodeError:  # Python's ISO-2022-JP cannot carry over a long, broken escape.
            return self._decoder.decode(window, final=True).encode()


class _Sheet(css.Tokenizer):
    """Collects the assets of a style sheet or a style element."""

    def __init__(self, found: Found) -> None:
        super().__init__()
        self.found = found

    def url(self, url: bytes) -> None:
        _add_asset(self.found, css.as_attribute(url, from_sheet=True))


class _Page(html.Tokenizer):
    """Collects the links of an HTML page."""

    def __init__(
        self, found: Found, detector: charset.Detector, assets: bool, agent: str, xml: bool
    ) -> None:
        super().__init__(tags.ASSET_TAGS if assets else tags.LINK_TAGS, styles=assets, xml=xml)
        self.found = found
        self._detector = detector
        self._robots, self._lane = _robots_and_lane(agent, self.notable, assets)
        self._sheet: _Sheet | None = None

    def skip(self, data: bytes, position: int) -> int:
        """Pass over dull markup, and take the links of anchors on the way, all inside `re`."""
        if len(data) - position > _MAX_LANE or self.xml:
            return super().skip(data, position)
        # `split` is `findall` without a tuple for each match. It gives one flat list: for each
        # match, the empty gap before it and its three groups. The last match is the empty end.
        groups = self._lane.split(memoryview(data)[position:])
        left = groups[-6] if len(groups) > 5 else None
        if not self._detector.declared and any(groups[3:-6:4]):
            self._detector.declared = "utf-8"
        if groups[2::4].count(None) == len(groups) // 4:  # Every anchor was tidy.
            groups = groups[1::4]
        else:
            del groups[3::4], groups[::3]
        links = dict.fromkeys(groups)
        links.pop(None, None)
        if self.found.links:
            self.found.links |= links
        else:
            self.found.links = links
        return len(data) - len(left or b"")

    def start_tag(self, name: str, attributes: Attributes, tag: re.Match[bytes]) -> None:
        found, foreign = self.found, self.foreign
        if name == "meta" and not self._detector.declared:
            self._detector.declared = charset.by_meta(attributes)
        if self.inert:
            return
        if name == "meta" and tags.forbids_following(attributes, self._robots):
            found.nofollow = True
        elif name == "base" and found.base is None and not foreign:
            found.base = attributes.get("href")
        for key in tags.link_attributes(name, attributes, foreign):
            for link in _links_in(attributes, key):
                found.links[without_fragment(link)] = None
        if self.styles:
            for key in tags.asset_attributes(name, attributes, foreign):
                for link in _links_in(attributes, key):
                    _add_asset(found, link)

    def style(self, data: bytes, start: int, end: int, final: bool) -> None:
        if self.styles and not self.inert:
            sheet = self._sheet or _Sheet(self.found)
            sheet.feed(data[start:end], final)
            self._sheet = None if final else sheet


@lru_cache(maxsize=16)
def _robots_and_lane(
    agent: str, notable: frozenset[str], assets: bool
) -> tuple[frozenset[str], grammar.Pattern]:
    robots = frozenset({"robots", agent.lower()})
    return robots, grammar.fast_lane(notable, assets, robots)


def _links_in(attributes: Attributes, key: str) -> list[bytes]:
    if key not in attributes:
        return []
    find = tags.grammar_of(key)
    if find is None:
        return [attributes[key]]
    value = simplify(attributes[key])
    links = [value[start:end] for start, end in find(value)]
    return [css.as_attribute(url, from_sheet=False) for url in links] if key == "style" else links


def _add_asset(found: Found, link: bytes) -> None:
    if not tags.is_local(link):
        found.assets[without_fragment(link)] = None
