"""Where each element of a page opens and closes, though tags are left out or misplaced.

`html.parser` gives tags. This adds the parts of tree construction (HTML Standard, 13.2.6) that
decide what lies inside what. It builds no tree, and never moves or reopens an element.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from html.parser import HTMLParser


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BLOCKS = names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption"
    " figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p"
    " plaintext pre search section summary table ul xmp"
)
_VOID = names("area base br col embed frame hr img input keygen link meta param source track wbr")
_ALWAYS_OPEN = names("html head body")
_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_TABLE_PARTS = names("caption colgroup tbody td tfoot th thead tr")
_END_TAG_OPTIONAL = names("dd dt li optgroup option p rp rt")
_SKIP_FIRST_NEWLINE = names("listing pre textarea")

# A tag closes nothing that lies outside the nearest of these.
_TABLE = names("table template")
_CELL = _TABLE | names("caption object td th")

# For a start tag: the open elements that it ends, and the walls that keep it from them.
_ENDS = {
    "a": (names("a"), _CELL),
    "button": (names("button"), _CELL),
    "li": (names("li"), _CELL | names("menu ol ul")),
    "option": (names("option"), _CELL),
    "optgroup": (names("optgroup option"), _CELL),
    "tr": (names("caption colgroup td th tr"), _TABLE),
    **dict.fromkeys(["dd", "dt"], (names("dd dt"), _CELL | {"dl"})),
    **dict.fromkeys(["input", "select"], (names("select"), _CELL)),
    **dict.fromkeys(["rp", "rt"], (names("rp rt"), _CELL | {"ruby"})),
    **dict.fromkeys(["td", "th"], (names("caption colgroup td th"), _TABLE)),
    **dict.fromkeys(["tbody", "tfoot", "thead"], (_TABLE_PARTS, _TABLE)),
}

# html.parser hands these to int(), which refuses thousands of digits. Eight are out of range too.
_LONG_NUMBER = re.compile(r"&#(?=[0-9]{9})0*+([0-9]{0,8})[0-9]*+")


class ElementReader(HTMLParser):
    """Calls `opened` and `closed` in well-nested pairs, and `text` for what lies between."""

    def __init__(self) -> None:
        super().__init__()
        self._open: list[str] = []
        # Where each tag is in `_open`, so that no question needs a walk down a deep page.
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        self._ended_forms: set[int] = set()
        self._skip_newline = False

    def opened(self, tag: str, attrs: dict[str, str]) -> None:
        raise NotImplementedError

    def closed(self, tag: str) -> None:
        raise NotImplementedError

    def text(self, data: str) -> None:
        raise NotImplementedError

    def read(self, html: str) -> None:
        html = html.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.feed(_LONG_NUMBER.sub(r"&#0\1", html))
        self.close()
        self._close_to(0)

    def inside(self, tag: str) -> bool:
        return bool(self._depths.get(tag))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._skip_newline = tag in _SKIP_FIRST_NEWLINE
        if tag in _ALWAYS_OPEN:
            return
        if tag in _ENDS:
            self._close(*_ENDS[tag])
        if tag in BLOCKS and self.inside("p"):
            self._close(["p"], _CELL | {"button"})
        # Of two attributes with one name, the first counts.
        self.opened(tag, {name: value or "" for name, value in reversed(attrs)})
        if tag in _VOID:
            self.closed(tag)
        else:
            self._depths[tag].append(len(self._open))
            self._open.append(tag)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """The slash of `<x/>` closes the element only in SVG and MathML."""
        self.handle_starttag(tag, attrs)
        if self.inside("svg") or self.inside("math"):
            self.handle_endtag(tag)
        elif tag in self.CDATA_CONTENT_ELEMENTS + self.RCDATA_CONTENT_ELEMENTS:
            self.set_cdata_mode(tag, escapable=tag in self.RCDATA_CONTENT_ELEMENTS)

    def handle_endtag(self, tag: str) -> None:
        self._skip_newline = False
        if self._open and self._open[-1] == tag:
            self._close_to(len(self._open) - 1)
        elif tag == "form":
            self._end_form()
        elif tag == "template":
            self._close([tag], [])
        elif tag == "table" or tag in _TABLE_PARTS:
            self._close([tag], _TABLE)
        else:
            self._close(_HEADINGS if tag in _HEADINGS else [tag], _CELL)

    def handle_data(self, data: str) -> None:
        self.text(data.removeprefix("\n") if self._skip_newline else data)
        self._skip_newline = False

    def parse_comment(self, i: int, report: bool = True) -> int:
        """`<!-->` is a whole comment, but html.parser would read on to the next `-->`."""
        if self.rawdata.startswith(("<!-->", "<!--->"), i):
            return self.rawdata.index(">", i) + 1
        return super().parse_comment(i, report)

    def _end_form(self) -> None:
        """`</form>` leaves open what is open inside the form, which ends when that does."""
        if self.inside("form"):
            self._ended_forms.add(self._depths["form"][-1])
            while self.inside("form") and self._open[-1] in _END_TAG_OPTIONAL:
                self._close_to(len(self._open) - 1)

    def _close(self, tags: Iterable[str], walls: Iterable[str]) -> None:
        wall = max(self._innermost(walls), default=0)
        if reachable := [depth for depth in self._innermost(tags) if depth >= wall]:
            self._close_to(min(reachable))

    def _innermost(self, tags: Iterable[str]) -> list[int]:
        return [depths[-1] for tag in tags if (depths := self._depths.get(tag))]

    def _close_to(self, depth: int) -> None:
        while len(self._open) > depth or len(self._open) - 1 in self._ended_forms:
            tag = self._open.pop()
            self._ended_forms.discard(self._depths[tag].pop())
            self.closed(tag)
