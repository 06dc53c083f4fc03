"""Pointing the links of a page or a style sheet elsewhere, for a copy that browses offline."""

import re
from collections.abc import Callable, Iterable, Iterator

from rawspider.content import charset, css, grammar, html, tags
from rawspider.content.attributes import Attributes, Span, escape, simplify, unquote
from rawspider.content.charset import BOMS, Kind
from rawspider.content.links import TRANSCODED, Found, LinkFinder

type Replace = Callable[[str], str | None]
type Edit = tuple[Span, bytes]

# A crawl does not follow these, but in a copy they should lead where they did.
_ALSO_REWRITTEN = {"form": ("action",), "link": ("href",)}
# A rewritten file has another hash, and a file: URL fails every CORS check.
_DROPPED = frozenset({"integrity", "crossorigin"})

# What the URL parser would percent-encode anyway, and so may be written that way everywhere.
_NEVER_LITERAL = r'[^!-~]|["<>]'
# What would end a URL early inside these attributes, which have no escapes of their own.
_DELIMITERS = {"content": "|'", "srcset": "|^,|,$", "imagesrcset": "|^,|,$"}


def rewrite(
    body: bytes,
    kind: Kind,
    url: str,
    label: str | None,
    override: str | None,
    replace: Replace,
    xml: bool = False,
) -> bytes:
    """The body at `url`, with each link replaced by what `replace` gives for its absolute URL.

    Where that is None, the link stays. Fragments stay too. UTF-16, and other encodings whose bytes
    cannot be edited as ASCII, come out as UTF-8.
    """
    finder = LinkFinder(kind, label=label, override=override, xml=xml)
    finder.feed(body)
    found = finder.close()
    encoding = found.encoding
    if encoding in TRANSCODED[kind]:
        text, _ = charset.decode(body, kind, label, override)
        body, encoding = BOMS["utf-8"] + text.encode(), "utf-8"
    rewriter = _Rewriter(found, url, replace, xml)
    bom = BOMS["utf-8"] if body.startswith(BOMS["utf-8"]) else b""
    body = body.removeprefix(bom)
    if kind == "html":
        rewriter.feed(body, final=True)
    else:
        rewriter.style(body, 0, len(body), final=True)
    body = _apply(body, rewriter.edits)
    return _with_charset(bom + body if encoding == "utf-8" else body, kind, encoding)


class _Rewriter(html.Tokenizer):
    """Lists the edits to a document that it is given whole."""

    def __init__(self, found: Found, url: str, replace: Replace, xml: bool) -> None:
        super().__init__(tags.ASSET_TAGS.union(_ALSO_REWRITTEN), styles=True, xml=xml)
        self.edits: list[Edit] = []
        self._found = found
        self._base = found.base_url(url)
        self._rebased = self._base != url
        self._replace = replace

    def start_tag(self, name: str, attributes: Attributes, tag: re.Match[bytes]) -> None:
        if self.inert:
            return
        links = {*tags.link_attributes(name, attributes, self.foreign)}
        links.update(_ALSO_REWRITTEN.get(name, ()))
        assets = {*tags.asset_attributes(name, attributes, self.foreign)}
        unseen = links | assets
        for attribute in grammar.attribute().finditer(tag.string, *tag.span(3)):
            key = attribute[1].lower().decode("latin-1")
            if key in _DROPPED or (name, key) == ("base", "href"):
                self.edits.append(((attribute.start(1), attribute.end()), b""))
            elif key in unseen:
                unseen.remove(key)
                value = unquote(attribute[3] or b"")
                new = self._new_value(key, value, is_asset=key in assets)
                if new is not None:
                    self.edits.append(_set_value(attribute, new))

    def style(self, data: bytes, start: int, end: int, final: bool) -> None:
        if not self.inert:
            sheet = data[start:end]
            self.edits.append(((start, end), _apply(sheet, self._css_edits(sheet, True))))

    def _new_value(self, key: str, value: bytes, is_asset: bool) -> bytes | None:
        find = tags.grammar_of(key)
        if find is None:
            return self._new_attribute_link(key, value, is_asset)
        value = simplify(value)
        if key == "style":
            edits = list(self._css_edits(value, from_sheet=False))
        else:
            edits = [
                ((start, end), new)
                for start, end in find(value)
                if (new := self._new_attribute_link(key, value[start:end], is_asset)) is not None
            ]
        return _apply(value, edits) if edits else None

    def _new_attribute_link(self, key: str, raw: bytes, is_asset: bool) -> bytes | None:
        link = self._new_link(raw, is_asset, _DELIMITERS.get(key, ""))
        return None if link is None else escape(link)

    def _css_edits(self, sheet: bytes, from_sheet: bool) -> Iterator[Edit]:
        for start, end in css.links(sheet):
            link = self._new_link(css.as_attribute(sheet[start:end], from_sheet), is_asset=True)
            if link is not None:
                link = re.sub(r"['()\\]", lambda found: rf"\{ord(found[0]):06x} ", link)
                yield (start, end), link.encode() if from_sheet else escape(link)

    def _new_link(self, raw: bytes, is_asset: bool, delimiters: str = "") -> str | None:
        if tags.is_local(raw) and (is_asset or not self._rebased):
            return None
        url = self._found.resolve(raw, self._base)
        if url is None:
            return None
        link = self._replace(url)
        if link is None:
            if not self._rebased:
                return None
            link = url  # The base that gave it its meaning is gone.
        _, mark, fragment = self._found.text(raw).partition("#")
        link += mark + re.sub(r"[\t\n\r]", "", fragment).rstrip(" \f")
        return re.sub(_NEVER_LITERAL + delimiters, _percent_encode, link)


def _percent_encode(character: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in character[0].encode())


def _set_value(attribute: re.Match[bytes], value: bytes) -> Edit:
    if (attribute[3] or b"").startswith(b"'"):
        quoted = b"'%b'" % value.replace(b"'", b"&#39;")
    else:
        quoted = b'"%b"' % value.replace(b'"', b"&quot;")
    if attribute[2] is None:  # As in `<a href>`.
        return (attribute.end(), attribute.end()), b"=" + quoted
    return attribute.span(3), quoted


def _apply(data: bytes, edits: Iterable[Edit]) -> bytes:
    parts: list[bytes] = []
    position = 0
    for (start, end), new in edits:
        parts += data[position:start], new
        position = end
    return b"".join([*parts, data[position:]])


def _with_charset(body: bytes, kind: Kind, encoding: str) -> bytes:
    """A file has no header, so make the body name its own encoding."""
    if body.isascii() or charset.Detector.of(body, kind, None, None).declared == encoding:
        return body
    if encoding == "utf-8":
        return BOMS["utf-8"] + body
    if kind == "css":
        return b'@charset "%b";' % encoding.encode() + body
    # Anything before the doctype would put the page in quirks mode.
    outer_tag = rf"(?i:html|head)(?={grammar.NAME_END}){grammar.attributes()}{grammar.GAP}>"
    token = f"<(?:{grammar.COMMENT}|{grammar.BOGUS_COMMENT}|{outer_tag})"
    prologue = grammar.compiled(f"(?:[{grammar.SPACE}]*+{token})*+").match(body)
    end = prologue.end() if prologue else 0
    return _apply(body, [((end, end), b'<meta charset="%b"/>' % encoding.encode())])
