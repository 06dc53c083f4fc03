"""Find the links in a folder of pages: tokenizers rawspider|selectolax FOLDER.

Prints the mean seconds for one pass over the pages, which are in memory by then.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

PASSES = 10


def with_rawspider() -> Callable[[bytes], object]:
    from rawspider.content.links import LinkFinder

    def find_links(html: bytes) -> object:
        finder = LinkFinder("html")
        finder.feed(html)
        return finder.close()

    return find_links


def with_selectolax() -> Callable[[bytes], object]:
    from benchmarks.programs.lexbor import find_links

    return lambda html: find_links("http://127.0.0.1/", html)


def main(name: str, folder: str) -> None:
    find_links = {"rawspider": with_rawspider, "selectolax": with_selectolax}[name]()
    pages = [path.read_bytes() for path in Path(folder).rglob("*.html")]
    if not pages:
        sys.exit(f"there is no .html file in {folder}")
    find_links(pages[0])  # Whatever is set up on first use is not timed.
    start = time.perf_counter()
    for page in pages * PASSES:
        find_links(page)
    print((time.perf_counter() - start) / PASSES)


if __name__ == "__main__":
    main(*sys.argv[1:])
