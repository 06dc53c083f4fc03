"""Endless URL spaces, made by a relative link on a page that every path returns."""

from collections import Counter
from collections.abc import Collection

from rawspider.url import directory_of

MAX_REMEMBERED = 100_000  # Pages.


def is_trap(url: str, max_repeats: int) -> bool:
    """Whether a relative link seems to have been added to itself, as in `/more/more/more/more/`.

    Numbers, as in map tiles and dates, repeat more often than names, so they count only towards
    a total.
    """
    parts = (url.replace("?", "/").replace("&", "/") if "?" in url else url).split("/")[3:]
    repeats = len(parts) - len(set(parts))
    if repeats < max_repeats:
        return False
    path_only = "?" not in url
    counts = Counter(part for part in parts if not part.isdigit() and (part or path_only))
    return repeats > 3 * max_repeats or max(counts.values(), default=0) > max_repeats


class Echoes:
    """With a whole menu of such links, billions of URLs come before one repeats a name.

    What gives the trap away sooner is that each page has the very links of the page above it.
    """

    def __init__(self, max_repeats: int | None) -> None:
        self._max_repeats = max_repeats
        self._pages: dict[str, tuple[int, int]] = {}  # A hash of its links, and its echoes so far.

    def is_trap(self, url: str, referrer: str | None, links: Collection[bytes]) -> bool:
        # An echo is in a directory below its referrer's, so few pages need the hash.
        if self._max_repeats is None or not referrer or not _is_below(url, referrer):
            return False
        if len(self._pages) >= MAX_REMEMBERED:
            self._pages.clear()
        mark = hash(tuple(links))
        above, echoes = self._pages.get(referrer, (None, 0))
        self._pages[url] = mark, (echoes := echoes + 1 if above == mark else 1)
        return echoes >= max(2, self._max_repeats)


def _is_below(url: str, referrer: str) -> bool:
    directory = directory_of(referrer)
    return url.startswith(directory) and "/" in url[len(directory) :]
