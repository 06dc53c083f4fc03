"""Which attributes of which elements hold links, and what a meta element says."""

from collections.abc import Callable, Iterator

from rawspider.content import css
from rawspider.content.attributes import (
    WHITESPACE,
    Attributes,
    Span,
    keyword,
    refresh_links,
    simplify,
    srcset_links,
)
from rawspider.content.grammar import compiled

# Finds the URLs in a value that holds more than a URL. It needs the value simplified.
type Grammar = Callable[[bytes], Iterator[Span]]

_LINKS = {
    "a": ("href",),
    "area": ("href",),
    "frame": ("src",),
    "iframe": ("src",),
}
_ASSETS = {
    "audio": ("src",),
    "embed": ("src",),
    "image": ("src", "srcset"),  # Outside SVG, a parser takes it for `img`.
    "img": ("src", "srcset"),
    "input": ("src",),
    "link": ("href", "imagesrcset"),
    "object": ("data",),
    "script": ("src",),
    "source": ("src", "srcset"),
    "track": ("src",),
    "video": ("src", "poster"),
}
_SVG_ASSETS = frozenset({"feimage", "image", "script", "use"})
_WITH_BACKGROUND = frozenset({"body", "table", "tbody", "td", "tfoot", "th", "thead", "tr"})
# The relations that make a browser load the target for this page. `rel=next` does not.
_LOADED = frozenset(
    b"apple-touch-icon apple-touch-icon-precomposed icon manifest mask-icon modulepreload preload"
    b" stylesheet".split()
)
_GRAMMARS: dict[str, Grammar] = {
    "content": refresh_links,
    "imagesrcset": srcset_links,
    "srcset": srcset_links,
    "style": css.links,
}

LINK_TAGS = frozenset({*_LINKS, "base", "meta"})
ASSET_TAGS = frozenset({*LINK_TAGS, *_ASSETS, *_SVG_ASSETS, "style"})


def link_attributes(element: str, attributes: Attributes, foreign: bool) -> tuple[str, ...]:
    """The attributes that would lead from this element to another page."""
    if foreign:
        return _svg_href(attributes) if element == "a" else ()
    if element == "meta":
        return ("content",) if keyword(attributes, "http-equiv") == b"refresh" else ()
    return _LINKS.get(element, ())


def asset_attributes(element: str, attributes: Attributes, foreign: bool) -> tuple[str, ...]:
    """The attributes that would make this element load something."""
    if foreign:
        names = _svg_href(attributes) if element in _SVG_ASSETS else ()
    elif element in _WITH_BACKGROUND:
        names = ("background",)
    else:
        names = _ASSETS.get(element, ()) if _loads(element, attributes) else ()
    return (*names, "style")


def _loads(element: str, attributes: Attributes) -> bool:
    if element == "link":
        return not _LOADED.isdisjoint(keyword(attributes, "rel").split())
    return element != "input" or keyword(attributes, "type") == b"image"


def _svg_href(attributes: Attributes) -> tuple[str, ...]:
    return ("href",) if "href" in attributes else ("xlink:href",)


def grammar_of(attribute: str) -> Grammar | None:
    """How to find the URLs in this attribute, or None if its whole value is one."""
    return _GRAMMARS.get(attribute)


def is_local(link: bytes) -> bool:
    """Whether nothing is loaded for this asset, as for `src=""` and `fill: url(#gradient)`."""
    return simplify(link).lstrip(WHITESPACE)[:1] in (b"", b"#")


def forbids_following(meta: Attributes, robots: frozenset[str]) -> bool:
    """Whether a meta element tells one of these robots not to follow the page's links."""
    if "name" not in meta or keyword(meta, "name").strip().decode("latin-1") not in robots:
        return False
    rules = compiled(r"[^\s,;]++(?:(?<=:)\s*+[^\s,;]*+)?").findall(keyword(meta, "content"))
    return b"nofollow" in rules or b"none" in rules  # Not `max-image-preview: none`.
