"""Attribute values, which have small grammars of their own.

Values stay bytes, in the page's charset and with their character references, until a link is known
to be new: a page may declare its charset late, and most of its links have been seen before.
"""

import re
from collections.abc import Iterator

from rawspider.content import grammar
from rawspider.content.grammar import SPACE, compiled

type Attributes = dict[str, bytes]
type Span = tuple[int, int]

# The attributes that bear on links, charsets or tokenizing. No others are kept.
NAMES = {
    name.encode(): name
    for name in (
        *("href", "xlink:href", "src", "srcset", "imagesrcset", "poster", "data", "background"),
        *("style", "rel", "type", "name", "content", "http-equiv", "charset"),
        *("encoding", "color", "face", "size"),
    )
}

# Twice the longest URL that a crawl admits, so that a link cut to this length is still refused.
MAX_LINK = 16 * 1024
# A style or srcset attribute lists several links. Real ones, less their data: URLs, are smaller.
MAX_VALUE = 128 * 1024

WHITESPACE = b"\t\n\f\r "


def parse(source: bytes) -> Attributes:
    """The attributes of one tag. Of two with the same name, the first counts."""
    attributes: Attributes = {}
    for key, _, value in grammar.attribute().findall(source):
        name = NAMES.get(key.lower())
        if name and name not in attributes:
            attributes[name] = shorten(unquote(value))
    return attributes


def unquote(value: bytes) -> bytes:
    return value[1:-1] if value.startswith((b'"', b"'")) else value


def shorten(value: bytes) -> bytes:
    """Cut a huge value down: first any base64 or padding in it, to save the links after those."""
    if len(value) <= MAX_LINK:
        return value
    for ballast in "[A-Za-z0-9+/%]", f"[{SPACE}]":
        run = compiled(f"(?<!{ballast})({ballast}{{{MAX_LINK}}}){ballast}++")
        value = run.sub(rb"\1", value)
    # The last byte may be a closing quote.
    return value if len(value) <= MAX_VALUE else value[:MAX_VALUE] + value[-1:]


def without_fragment(link: bytes) -> bytes:
    """The link, less its fragment where cutting that off cannot change its meaning."""
    if b"#" not in link:
        return link
    plain = compiled(grammar.PLAIN + "*+(?=#)").match(link)
    return plain[0] if plain else link


# -- Character references (HTML Standard §13.2.5.77) -----------------------------------------------

_REFERENCE = r"&(?:#[xX]([0-9a-fA-F]++);?|#([0-9]++);?|([a-zA-Z0-9]++(?:;|(?!=))))"


def unescape(value: str) -> str:
    """Decode character references as in an attribute, where `?a=1&copy=2` holds none."""
    if value.count("&") == value.count("&amp;"):
        return value.replace("&amp;", "&")
    return re.sub(_REFERENCE, _character, value)


def _character(reference: re.Match[str]) -> str:
    hexadecimal, decimal, name = reference.groups()
    if name:
        from html.entities import html5

        return html5.get(name, reference[0])
    # Eight digits are already out of range, and int() refuses thousands.
    digits = (hexadecimal or decimal).lstrip("0")[:8] or "0"
    number = int(digits, 16 if hexadecimal else 10)
    if 0x80 <= number <= 0x9F:  # Authors meant windows-1252.
        return bytes([number]).decode("cp1252", "ignore") or chr(number)
    return code_point(number)


def code_point(number: int) -> str:
    """The character for a number in a reference or an escape."""
    valid = 0 < number <= 0x10FFFF and not 0xD800 <= number <= 0xDFFF
    return chr(number) if valid else "\ufffd"


def escape(text: str) -> bytes:
    """Text as an attribute value that is right in any charset."""
    return text.replace("&", "&amp;").encode("ascii", "xmlcharrefreplace")


def simplify(value: bytes) -> bytes:
    """The same value with its ASCII spelled out, `&` aside, so that a grammar can be applied."""
    if b"&" not in value:
        return value
    return compiled(r"&[#\w]*+[;=]?").sub(lambda m: escape(unescape(m[0].decode())), value)


def keyword(attributes: Attributes, name: str) -> bytes:
    """A value that is compared without regard to letter case."""
    return simplify(attributes[name]).lower() if name in attributes else b""


# -- Values that hold links among other things -----------------------------------------------------


def srcset_links(value: bytes) -> Iterator[Span]:
    """Where the URLs are in `a.png 1x, b.png 2x` (§4.8.4.3.10). A URL may have commas inside."""
    url = rf"(?:,*+[^{SPACE},]++)++"
    descriptors = r"(?:[^,(]++|\([^)]*+\)?)*+"
    for candidate in compiled(rf"(?!,)({url}){descriptors}").finditer(value):
        yield candidate.span(1)


def refresh_links(value: bytes) -> Iterator[Span]:
    """Where the URL is, if any, in `5; url='next.html'` (§4.2.5.3)."""
    spaces = f"[{SPACE}]*+"
    delay = rf"{spaces}[0-9.]++(?=[;,{SPACE}]){spaces}[;,]?+{spaces}"
    label = rf"(?:(?i:url){spaces}={spaces})?+"
    found = compiled(rf"""{delay}(?!\Z){label}(?:"([^"]*+)|'([^']*+)|(.*))""").match(value)
    if found:
        yield found.span(found.lastindex or 0)
