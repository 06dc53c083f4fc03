"""The text that a reader sees, by the default styles (HTML Standard, 15.3). CSS is not read."""

from rawspider.content.elements import BLOCKS, ElementReader, names

# These are all that has text in a head. `noscript` is shown, because no script is run.
_UNSEEN = names(
    "audio datalist desc iframe metadata noembed noframes rp script style template title video"
)
_PREFORMATTED = names("listing plaintext pre textarea xmp")
_OWN_LINE = BLOCKS | names("br caption legend optgroup option textarea tr")
_SET_APART = names("button input select td th")


def visible_text(html: str) -> str:
    """A line for each block, with white space collapsed everywhere but in `pre`."""
    reader = _TextReader()
    reader.read(html)
    reader.end_line()
    return "\n".join(reader.lines)


class _TextReader(ElementReader):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._pieces: list[str] = []
        self._unseen = 0  # How many of the open elements are hidden, or inside one that is.
        self._preformatted = 0

    def opened(self, tag: str, attrs: dict[str, str]) -> None:
        shut = tag == "dialog" and "open" not in attrs
        if self._unseen or tag in _UNSEEN or "hidden" in attrs or shut:
            self._unseen += 1
        elif tag == "br" and self._preformatted:
            self._pieces.append("\n")
        else:
            self._edge(tag)
            self._preformatted += tag in _PREFORMATTED

    def closed(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= 1
        elif tag != "br":
            self._edge(tag)
            self._preformatted -= tag in _PREFORMATTED

    def text(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data.replace("\0", ""))

    def _edge(self, tag: str) -> None:
        if tag in _OWN_LINE:
            self.end_line()
        elif tag in _SET_APART:
            self._pieces.append(" ")

    def end_line(self) -> None:
        text = "".join(self._pieces)
        self._pieces.clear()
        if words := text.split():
            self.lines.append(text.removesuffix("\n") if self._preformatted else " ".join(words))
