"""The charset rule: BOM, header, meta; else UTF-8 if valid; else windows-1252.

Labels and encodings are those of the WHATWG Encoding Standard, by their lower-case names.
"""

import codecs
import re
from functools import cache, lru_cache
from typing import Literal, Self

import webencodings

from rawspider.content import html
from rawspider.content.attributes import Attributes, keyword
from rawspider.content.grammar import EQUALS, SPACE, compiled

type Kind = Literal["html", "css"]

BOMS = {"utf-8": codecs.BOM_UTF8, "utf-16le": codecs.BOM_UTF16_LE, "utf-16be": codecs.BOM_UTF16_BE}
FALLBACK = "windows-1252"
# How far HTML's prescan (§13.2.3.2) and CSS's `@charset` rule (CSS Syntax §3.2) look.
_PRESCAN = 1024
_META = frozenset({"meta"})


@lru_cache(maxsize=64)
def lookup(label: str) -> str | None:
    """The name of the encoding that a label stands for, if any."""
    encoding = webencodings.lookup(label) if label.isascii() else None
    return str(encoding.name) if encoding else None


def decode(
    body: bytes, kind: Kind | None, label: str | None = None, override: str | None = None
) -> tuple[str, str]:
    """A whole body as text, and the name of its encoding."""
    detector = Detector.of(body, kind, label, override)
    encoding = detector.verdict() or FALLBACK
    return to_text(body.removeprefix(BOMS.get(encoding, b"")), encoding), encoding


class Detector:
    """Gathers the evidence as a body streams by. Whoever reads its meta elements reports them."""

    def __init__(
        self, start: bytes, kind: Kind | None, label: str | None, override: str | None
    ) -> None:
        self._start = start[:_PRESCAN]
        self._kind = kind
        self._utf8: codecs.IncrementalDecoder | None = None
        self._valid = True
        self.declared = (
            (override and lookup(override))
            or _by_bom(start)
            or (label and lookup(label))
            or (_by_css_rule(self._start) if kind == "css" else None)
        )

    @classmethod
    def of(cls, body: bytes, kind: Kind | None, label: str | None, override: str | None) -> Self:
        """The evidence in a whole body."""
        detector = cls(body, kind, label, override)
        if kind == "html" and not detector.declared:
            detector.declared = _MetaReader().first_in(body)
        detector.observe(body, final=True)
        return detector

    def observe(self, data: bytes, final: bool) -> None:
        """Check, as long as it may matter, that the body is UTF-8."""
        if self.declared or not self._valid or (self._utf8 is None and data.isascii()):
            return
        self._utf8 = self._utf8 or codecs.getincrementaldecoder("utf-8")()
        try:
            self._utf8.decode(data, final)
        except UnicodeDecodeError:
            self._valid = False

    def verdict(self) -> str | None:
        """The encoding, or None if there is only the fallback."""
        hinted = self.declared or (_by_prescan(self._start) if self._kind == "html" else None)
        return hinted or ("utf-8" if self._valid else None)


# -- What a body says of itself --------------------------------------------------------------------


def by_meta(meta: Attributes) -> str | None:
    """The encoding that a meta element declares, wherever in the page it is (§13.2.6.4.4)."""
    if "charset" in meta and (encoding := _by_own_label(keyword(meta, "charset"))):
        return encoding
    if keyword(meta, "http-equiv") != b"content-type":
        return None
    parameter = rf"""charset{EQUALS}(?:"([^"]*+)"|'([^']*+)'|([^;{SPACE}]*+))"""
    found = compiled(parameter).search(keyword(meta, "content"))
    return _by_own_label(found[found.lastindex or 0]) if found else None


def _by_bom(start: bytes) -> str | None:
    if start[:1].isascii():
        return None
    for encoding, bom in BOMS.items():
        if start.startswith(bom):
            return encoding
    return None


def _by_css_rule(start: bytes) -> str | None:
    rule = compiled(r'@charset "([^"]*+)";').match(start)
    return _by_own_label(rule[1]) if rule else None


def _by_prescan(start: bytes) -> str | None:
    """What a browser settles for without a real meta: one in a script, or an XML declaration."""
    if b"charset" in start.lower() and (encoding := _Prescanner().first_in(start)):
        return encoding
    if not start.startswith(b"<?xml"):
        return None
    declaration = compiled(rf"""<\?xml[^>]*?encoding{EQUALS}["']([^"'>]*+)["']""").match(start)
    return _by_own_label(declaration[1]) if declaration else None


def _by_own_label(label: bytes) -> str | None:
    encoding = lookup(label.decode("latin-1")) if len(label) <= _PRESCAN else None
    if encoding in ("utf-16le", "utf-16be"):  # It cannot be: we have just read it as ASCII.
        return "utf-8"
    return FALLBACK if encoding == "x-user-defined" else encoding


class _MetaReader(html.Tokenizer):
    def __init__(self) -> None:
        super().__init__(_META)
        self._encoding: str | None = None

    def start_tag(self, name: str, attributes: Attributes, tag: re.Match[bytes]) -> None:
        if name == "meta":
            self._encoding = self._encoding or by_meta(attributes)

    def first_in(self, body: bytes) -> str | None:
        start, size = 0, _PRESCAN
        while start < len(body) and not self._encoding:  # Nearly always, the first part will do.
            self.feed(body[start : start + size])
            start, size = start + size, size * 2
        return self._encoding


class _Prescanner(_MetaReader):
    raw_text = frozenset()


# -- Decoding --------------------------------------------------------------------------------------


def to_text(data: bytes, encoding: str) -> str:
    """Decode as a browser does: what is malformed becomes U+FFFD."""
    if encoding.startswith("windows-"):
        return codecs.charmap_decode(data, "replace", _windows_table(encoding))[0]
    return str(codec(encoding).decode(data, _error_handler(encoding))[0])


def codec(encoding: str) -> codecs.CodecInfo:
    """Python's codec for an encoding. The standard reads GBK as its superset."""
    info: codecs.CodecInfo = webencodings.lookup(
        "gb18030" if encoding == "gbk" else encoding
    ).codec_info
    return info


@cache
def _windows_table(encoding: str) -> str:
    """Python leaves holes in 0x80-0x9F, five in windows-1252; the standard has controls there."""
    table = codec(encoding).decode(bytes(range(256)), "replace")[0]
    return "".join(
        chr(byte) if character == "\ufffd" and byte < 0xA0 else character
        for byte, character in enumerate(table)
    )


@cache
def _error_handler(encoding: str) -> str:
    """Python's gb18030 lacks GBK's one-byte euro sign."""
    if encoding not in ("gbk", "gb18030"):
        return "replace"
    codecs.register_error("rawspider.gbk", _euro_or_replacement)
    return "rawspider.gbk"


def _euro_or_replacement(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "€" if error.object[error.start] == 0x80 else "\ufffd", error.start + 1
