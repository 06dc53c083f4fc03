"""A streaming tokenizer for the URLs in a style sheet (CSS Syntax Level 3, §4)."""

import re
from collections.abc import Iterator

from rawspider.content.attributes import MAX_LINK, WHITESPACE, Span, code_point, escape
from rawspider.content.grammar import SPACE, compiled

_LETTER = r"-\w\x80-\xff"
_ESCAPE = rf"\\(?:[0-9a-fA-F]{{1,6}}+(?:\r\n|[{SPACE}])?+|\r\n|.)"
_INLINE_ESCAPE = rf"(?!\\[\n\r\f]){_ESCAPE}"  # Only a string can escape a line break.
_COMMENT_TEXT = r"[^*]*+(?:\*(?!/)[^*]*+)*+"


def _text_up_to(stop: str, escape: str = _ESCAPE) -> str:
    return rf"[^{stop}\\]*+(?:{escape}[^{stop}\\]*+)*+"


# A string cannot hold a line break: that ends it, and spoils it.
_DOUBLE_QUOTED = _text_up_to(r'"\n\r\f')
_SINGLE_QUOTED = _text_up_to(r"'\n\r\f")

# Any token, or as much of it as there is. A backslash at the very end belongs to it.
_TOKEN = "|".join(
    [
        rf"/\*(?P<comment>{_COMMENT_TEXT})(?:\*/)?",
        rf'"(?P<double>{_DOUBLE_QUOTED})["\\]?',
        rf"'(?P<single>{_SINGLE_QUOTED})['\\]?",
        rf"""(?i:url)\([{SPACE}]*+(?!["'])(?P<bare>{_text_up_to(")")})[)\\]?""",
        rf"(?P<word>[@#]?(?:[{_LETTER}]++|{_INLINE_ESCAPE})++)[(\\]?",
        rf"(?P<space>[{SPACE}]++)",
        r"(?P<other>.)",
    ]
)
_IMAGE_SETS = (b"image-set(", b"-webkit-image-set(")
# Finished tokens that neither hold a URL nor announce one.
_DULL_RUN = "(?:{})*+".format(
    "|".join(
        [
            rf"""[^{_LETTER}"'/\\@#]++""",
            rf"(?!(?i:url\(|(?:-webkit-)?image-set\(|@import|@namespace))[@#]?[{_LETTER}]++(?=[^\\])",
            rf"/\*{_COMMENT_TEXT}\*/|/(?=[^*])",
            rf""""{_DOUBLE_QUOTED}"|'{_SINGLE_QUOTED}'""",
        ]
    )
)
# §4.3.6: without quotes, a URL may not hold a quote, a bracket, a space or a control character.
_GOOD_BARE_URL = "(" + _text_up_to(r"""\x01- "'(\x7f""", _INLINE_ESCAPE) + rf")[{SPACE}]*+"


class Tokenizer:
    """Finds the URLs of `url()`, `@import` and `image-set()`."""

    def __init__(self) -> None:
        self.carry = b""  # The unfinished token, to be read again with the next input.
        self._after = b""  # The last token, if it says what the next one means.
        self._depth = 0  # Brackets open since `image-set(`, that one included.

    def url(self, url: bytes) -> None:
        """Receive a URL, with its escapes."""

    def feed(self, data: bytes, final: bool = False) -> None:
        """Read the next part of the style sheet."""
        data = self.carry + data
        for start, end in self.scan(data, final):
            self.url(data[start : min(end, start + MAX_LINK)])

    def scan(self, data: bytes, final: bool) -> Iterator[Span]:
        """Where the URLs are in `data`, which starts with what was carried over."""
        self.carry = b""
        position = 0
        while True:
            if not (self._after or self._depth) and (
                run := compiled(_DULL_RUN).match(data, position)
            ):
                position = run.end()
            token = compiled(_TOKEN).match(data, position)
            if token is None:
                return
            position = token.end()
            if position == len(data) and not final:
                self.carry = _abridge(token)
                return
            if span := self._read(token):
                yield span

    def _read(self, token: re.Match[bytes]) -> Span | None:
        kind = token.lastgroup or ""
        if kind in ("comment", "space"):
            return None
        after, self._after = self._after, b""
        start, end = token.span(kind)
        if kind == "bare":
            good = compiled(_GOOD_BARE_URL).fullmatch(token.string, start, end)
            return good.span(1) if good and after not in (b"@namespace", b"prefix") else None
        if kind in ("double", "single"):
            spoiled = end == token.end() < len(token.string)
            wanted = after in (b"url(", b"@import") or self._depth == 1
            return (start, end) if wanted and not spoiled else None
        text = token[0].lower()
        if after in (b"@namespace", b"prefix") and kind == "word":
            self._after = b"prefix"  # A namespace looks like a URL, but is only a name.
        elif text in (b"url(", b"@import", b"@namespace"):
            self._after = text
        if text.endswith(b"(") and (self._depth or text in _IMAGE_SETS):
            self._depth += 1
        elif text == b")" and self._depth:
            self._depth -= 1
        return None


def links(sheet: bytes) -> Iterator[Span]:
    """Where the URLs are in a whole style sheet, or in a style attribute."""
    return Tokenizer().scan(sheet, final=True)


def as_attribute(url: bytes, from_sheet: bool) -> bytes:
    """A URL from a style sheet or a style attribute, as `href` would spell it."""
    if from_sheet:
        url = url.replace(b"&", b"&amp;")
    return compiled(_ESCAPE).sub(_unescape, url) if b"\\" in url else url


def _unescape(match: re.Match[bytes]) -> bytes:
    text = match[0][1:]
    if text[:1] in b"0123456789abcdefABCDEF":
        return escape(code_point(int(text, 16)))
    return b"" if text[:1] in b"\n\r\f" else text


def _abridge(token: re.Match[bytes]) -> bytes:
    """A short token that goes on as this one would: its middle is left out if it is huge."""
    kind = token.lastgroup or ""
    data, (start, end) = token.string, token.span(kind)
    if end - start <= 2 * MAX_LINK:
        return token[0] if start - token.start() <= MAX_LINK else b"url(" + data[start:]
    # What is kept must not end in half an escape, nor hide half of `*/`.
    head = data[token.start() : start].rstrip(WHITESPACE) + data[start : start + MAX_LINK]
    star = b"*" if kind == "comment" and data[end - 1] == ord("*") else b""
    return head.rstrip(b"\\*") + star + data[end:]
