"""A streaming HTML tokenizer (HTML Standard §13.2.5), with scripting off.

Regular expressions pass over all that is dull. Python sees only the notable tags, and the token
that the end of a read cuts in two. No tree is built: of the open elements, only the few that
change how markup is read are tracked.
"""

import re
from collections.abc import Callable
from functools import cache

from rawspider.content import grammar
from rawspider.content.attributes import NAMES, Attributes, parse, shorten
from rawspider.content.grammar import RAW_TEXT, compiled

# §13.2.6.5: inside SVG and MathML, `<title>` and `<style>` hold markup and CDATA is text...
_FOREIGN = ("svg", "math")
# ...but for these islands of HTML...
_ISLANDS = {
    "svg": {"foreignobject", "desc", "title"},
    "math": {"mi", "mo", "mn", "ms", "mtext"},
}
_HTML_TYPES = (b"text/html", b"application/xhtml+xml")  # They make `<annotation-xml>` an island.
# ...and until one of these tags shows that the author forgot to close them.
_BREAKOUTS = frozenset({
    "b", "big", "blockquote", "body", "br", "center", "code", "dd", "div", "dl", "dt", "em",
    "embed", "h1", "h2", "h3", "h4", "h5", "h6", "head", "hr", "i", "img", "li", "listing", "menu",
    "meta", "nobr", "ol", "p", "pre", "ruby", "s", "small", "span", "strike", "strong", "sub",
    "sup", "table", "tt", "u", "ul", "var",
})  # fmt: skip
_NOTABLE_IN_CONTEXT = _BREAKOUTS.union(*_ISLANDS.values(), {"annotation-xml", "font"})

# Deeper nesting is not tracked, so that memory and the work for each end tag are bounded.
_MAX_DEPTH = 64
# The longest text that cannot be told from its start: `</plaintext` and one more byte.
_LOOKAHEAD = 12
# An unfinished tag up to this size is carried over as it is.
_SMALL_TAG = 4096

# A state reads on from a position and gives the next one, or None when it needs more input.
type State = Callable[[Tokenizer, bytes, int], int | None]


class Tokenizer:
    """Calls `start_tag` for the `notable` tags, and perhaps others, and `style` for style sheets.

    With `styles`, a tag is notable also for having a `style` or `background` attribute. With
    `xml`, `<script/>` is a whole element, as it is in XHTML.
    """

    raw_text = RAW_TEXT

    def __init__(self, notable: frozenset[str], styles: bool = False, xml: bool = False) -> None:
        self.notable = notable
        self.styles = styles
        self.xml = xml
        self.carry = b""  # What must be read again with the next input.
        self._state: State = Tokenizer._markup
        self._open: list[str] = []  # Contexts and islands, outermost first.
        self._element = ""  # The element whose text is being read.
        self._until = ""  # The pattern that ends that text, or a comment.
        self._final = False

    def start_tag(self, name: str, attributes: Attributes, tag: re.Match[bytes]) -> None:
        """Receive a start tag, and its match of `grammar.tag`."""

    def style(self, data: bytes, start: int, end: int, final: bool) -> None:
        """Receive the next part of a style element's text."""

    def skip(self, data: bytes, position: int) -> int:
        """Pass over dull markup that is in no context. A subclass may know a faster way."""
        return _end_of(grammar.dull_run(self.notable, self.styles), data, position)

    @property
    def inert(self) -> bool:
        """Whether this is a template's content, which is no part of the document."""
        return "template" in self._open

    @property
    def foreign(self) -> bool:
        """Whether this is SVG or MathML."""
        return bool(self._open) and self._open[-1] in _FOREIGN

    def feed(self, data: bytes, final: bool = False) -> None:
        """Read the next part of the document."""
        data, self.carry, self._final = self.carry + data, b"", final
        position: int | None = 0
        while position is not None:
            position = self._state(self, data, position)

    # -- Markup ------------------------------------------------------------------------------------

    def _markup(self, data: bytes, position: int) -> int | None:
        if self._open:
            position = _end_of(_dull_run_in_context(self.notable, self.styles), data, position)
        else:
            position = self.skip(data, position)
        if position == len(data):
            return None
        tag = grammar.tag().match(data, position)
        if tag is None:
            return self._declaration(data, position)
        slash, raw_name, raw_attributes, gap, finished = tag.groups()
        if not finished:
            self.carry = tag[0] if len(tag[0]) <= _SMALL_TAG else _abridge(tag)
            return None
        name = raw_name.lower().decode("latin-1")
        ends_text, self._element = name == self._element, ""
        if slash:
            if not ends_text:  # HTML's `</title>` leaves no SVG `<title>` around it.
                self._leave(name)
        else:
            attributes = parse(raw_attributes)
            if self._open and _breaks_out(name, attributes):
                self._leave_foreign()
            self.start_tag(name, attributes, tag)
            self._enter(name, attributes, self_closing=gap.endswith(b"/"))
        return tag.end()

    def _declaration(self, data: bytes, position: int) -> int | None:
        """Read a `<` that starts no tag, which the dull run has left."""
        start = data[position : position + _LOOKAHEAD]
        if len(start) < _LOOKAHEAD and b">" not in start:
            self.carry = start
            return None
        if start.startswith(b"<!--"):
            return self._read_text(grammar.COMMENT_END, position + len(b"<!--"))
        if start.startswith(b"<![CDATA[") and self._open[-1:] not in ([], ["template"]):
            return self._read_text(r"\]\]>", position + len(b"<![CDATA["), self._element)
        return self._read_text(">", position)

    # -- Context -----------------------------------------------------------------------------------

    def _enter(self, name: str, attributes: Attributes, self_closing: bool) -> None:
        if self_closing and (self.xml or self.foreign):
            return
        if self.foreign:
            island = name in _ISLANDS[self._open[-1]] or _is_html_annotation(name, attributes)
            if island or name in _FOREIGN:
                self._push(name)
            elif name == "style":
                self._read_text("<", element=name)
        elif name in self.raw_text:
            self._read_text(grammar.end_tag(name), element=name)
            if name == "script":
                self._state = Tokenizer._script
            elif name == "plaintext":
                self._until = "(?!)"  # Nothing ends it.
        elif name == "template" or (name in _FOREIGN and not self_closing):
            self._push(name)

    def _push(self, name: str) -> None:
        if len(self._open) < _MAX_DEPTH:
            self._open.append(name)

    def _leave(self, name: str) -> None:
        for depth in reversed(range(len(self._open))):
            if self._open[depth] == name:
                del self._open[depth:]
                return
            if self._open[depth] == "template":
                break
        if name in _BREAKOUTS:  # Most likely it closes an element around the SVG.
            self._leave_foreign()

    def _leave_foreign(self) -> None:
        while self.foreign:
            self._open.pop()

    # -- Text --------------------------------------------------------------------------------------

    def _read_text(self, until: str, position: int = 0, element: str = "") -> int:
        self._state, self._until, self._element = Tokenizer._text, until, element
        return position

    def _text(self, data: bytes, position: int) -> int | None:
        """Read a comment or raw text, of which only the last few bytes are ever held."""
        found = compiled(self._until).search(data, position)
        end = found.start() if found else self._hold_back(data, position)
        if self._element == "style":
            self.style(data, position, end, bool(found) or self._final)
        if not found:
            return None
        self._state = Tokenizer._markup
        return end if self._element else found.end()  # An end tag is read as any other tag.

    def _hold_back(self, data: bytes, position: int) -> int:
        """Carry over what may be the start of the awaited text, and say where that is."""
        end = len(data) if self._final else max(position, len(data) - _LOOKAHEAD)
        self.carry = data[end:]
        return end

    # A script's text has three states (§13.2.5.15-31), for the sake of old pages that say
    # `<script><!-- document.write("<script></script>") --></script>`.

    def _script(self, data: bytes, position: int) -> int | None:
        return self._script_step(data, position, "<!(?=--)", Tokenizer._escaped_script)

    def _escaped_script(self, data: bytes, position: int) -> int | None:
        inner_script = f"<(?i:script){grammar.NAME_END}"
        return self._script_step(data, position, f"-->|{inner_script}", Tokenizer._inner_script)

    def _inner_script(self, data: bytes, position: int) -> int | None:
        return self._script_step(data, position, "-->", None)

    def _script_step(
        self, data: bytes, position: int, marks: str, deeper: State | None
    ) -> int | None:
        found = compiled(f"{marks}|{grammar.end_tag('script')}").search(data, position)
        if not found:
            self._hold_back(data, position)
            return None
        if found[0] == b"-->":
            self._state = Tokenizer._script
        elif deeper is None:
            self._state = Tokenizer._escaped_script
        elif found[0].startswith(b"</"):
            self._state = Tokenizer._markup
            return found.start()
        else:
            self._state = deeper
        return found.end()


def from_xhtml(text: str) -> str:
    """For an HTML parser, to which `<script/>` would make all the rest of the page a script."""
    attributes = r"""(?:\s(?:[^<>"'/]++|"[^"<]*+"|'[^'<]*+')*+)?"""
    return re.sub(rf"<({'|'.join(sorted(RAW_TEXT))})({attributes})/>", r"<\1\2></\1>", text)


@cache
def _dull_run_in_context(notable: frozenset[str], styles: bool) -> grammar.Pattern:
    return grammar.dull_run(notable | _NOTABLE_IN_CONTEXT, styles)


def _end_of(run: grammar.Pattern, data: bytes, position: int) -> int:
    match = run.match(data, position)
    return match.end() if match else position


def _breaks_out(name: str, attributes: Attributes) -> bool:
    if name == "font":
        return not attributes.keys().isdisjoint(("color", "face", "size"))
    return name in _BREAKOUTS


def _is_html_annotation(name: str, attributes: Attributes) -> bool:
    return name == "annotation-xml" and attributes.get("encoding", b"").lower() in _HTML_TYPES


def _abridge(tag: re.Match[bytes]) -> bytes:
    """A short unfinished tag that means what this long one does, however it goes on."""
    slash, name, raw_attributes, gap, _ = tag.groups()
    longest_name = 32  # No name that matters is as long.
    kept: dict[bytes, bytes] = {}
    last = b""
    for key, equals, value in grammar.attribute().findall(raw_attributes):
        last = b" /" + key[:longest_name] + (equals and b"=") + shorten(value)
        if key.lower() in NAMES:
            kept.setdefault(key.lower(), last)
    others = b"".join(attribute for attribute in kept.values() if attribute is not last)
    gap = gap[:1] + (b"/" if b"/" in gap else b"") + gap[-1:]
    return b"<" + slash + name[:longest_name] + others + last + gap
