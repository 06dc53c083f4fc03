"""CSS selectors on a page, and rows of named fields made with them. Needs selectolax."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rawspider.content.elements import names
from rawspider.content.visible import visible_text
from rawspider.url import absolute

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_URL_ATTRIBUTES = names("action background cite data data-src formaction href poster src")

# An `@` inside a selector is escaped, or is in quotes, which still have to close after it.
_ATTRIBUTE_AT_END = re.compile(r"""(?<!\\)@\s*+([^\s@'"\[\]()]++)\s*+\Z""")


class Document:
    """A page parsed as a browser parses it."""

    def __init__(self, html: str, base_url: str, encoding: str) -> None:
        try:
            from selectolax.lexbor import LexborHTMLParser
        except ImportError as error:
            raise ImportError(
                "CSS selectors need rawspider's `select` extra: pip install selectolax",
                name="selectolax",
            ) from error
        self._tree = LexborHTMLParser(html)
        self._encoding = encoding
        self._base = base_url
        if base := self._tree.css_first("base[href]"):
            self._base = absolute(base.attributes["href"] or "", base_url, encoding) or base_url

    def select(self, css: str) -> list[Element]:
        """The elements that match, in the order of the page."""
        return [Element(node, self) for node in _matches(self._tree, css)]

    def resolve(self, reference: str) -> str:
        """An http(s) URL made absolute, with its fragment; any other reference, as written."""
        reference = reference.strip()
        url = absolute(reference, self._base, self._encoding)
        return url + "".join(reference.partition("#")[1:]) if url else reference


class Element:
    """One element of a page."""

    __slots__ = ("_node", "_document")

    def __init__(self, node: LexborNode, document: Document) -> None:
        self._node = node
        self._document = document

    def __repr__(self) -> str:
        return f"<Element {self.html[:60]!r}>"

    @property
    def tag(self) -> str:
        return self._node.tag or ""

    @property
    def html(self) -> str:
        """The element's markup, with its own tags."""
        return self._node.html or ""

    @property
    def text(self) -> str:
        """The visible text inside, on one line. A `title` or `script` asked for gives its own."""
        node = self._node
        has_elements = any(child.is_element_node for child in node.iter())
        text = visible_text(node.inner_html or "") if has_elements else node.text()
        return " ".join(text.split())

    @property
    def attrs(self) -> dict[str, str]:
        return {name: value or "" for name, value in self._node.attributes.items()}

    def get(self, name: str, default: str | None = None) -> str | None:
        attrs = self.attrs  # HTML's names are in lower case here, and SVG's are not.
        return attrs.get(name, attrs.get(name.lower(), default))

    def __getitem__(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise KeyError(f"<{self.tag}> has no attribute {name!r}; it has {list(self.attrs)}")
        return value

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def url(self, attribute: str) -> str | None:
        """The attribute as an absolute URL, or None if the element lacks it."""
        value = self.get(attribute)
        return None if value is None else self._document.resolve(value)

    def select(self, css: str) -> list[Element]:
        """The descendants that match, in the order of the page."""
        found = _matches(self._node, css)
        return [Element(node, self._document) for node in found if node.mem_id != self._node.mem_id]


def _matches(root: LexborHTMLParser | LexborNode, css: str) -> Iterable[LexborNode]:
    from selectolax.lexbor import SelectolaxError

    try:
        nodes = root.css(css)
    except SelectolaxError, UnicodeError:
        raise ValueError(f"{css!r} is not a CSS selector that can be used here") from None
    # lexbor gives an element once for each selector of a list that it matches.
    return {node.mem_id: node for node in nodes}.values()


class Scraper:
    """Makes rows from pages. A field is `CSS` for a text, or `CSS@name` for an attribute.

    With `each`, every match of it gives a row. Fields are then sought inside the match, and one
    without a selector means the match itself.
    """

    def __init__(self, fields: Mapping[str, str], each: str | None = None) -> None:
        self.each = each
        self.names = list(fields)
        self._fields = {name: _split_field(field) for name, field in fields.items()}
        trial = Document("", "http://localhost/", "utf-8")
        if each is not None:
            trial.select(each)
        for name, (css, _) in self._fields.items():
            if css:
                trial.select(css)
            elif each is None:
                raise ValueError(f"the field {name!r} needs a selector, as there is no `each`")

    def rows(self, document: Document) -> list[dict[str, str | None]]:
        scopes = [document] if self.each is None else document.select(self.each)
        return [
            {name: _value(scope, *field) for name, field in self._fields.items()}
            for scope in scopes
        ]


def _split_field(field: str) -> tuple[str, str | None]:
    if found := _ATTRIBUTE_AT_END.search(field):
        return field[: found.start()].strip(), found[1]
    return field.strip(), None


def _value(scope: Document | Element, css: str, attribute: str | None) -> str | None:
    element = next(iter(scope.select(css)), None) if css else scope
    if not isinstance(element, Element):
        return None
    if attribute is None:
        return element.text
    return (
        element.url(attribute) if attribute.lower() in _URL_ATTRIBUTES else element.get(attribute)
    )
