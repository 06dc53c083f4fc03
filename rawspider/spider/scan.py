"""Looking for URLs in a body as it arrives: a page's links, a sheet's assets, a sitemap's list."""

from typing import TYPE_CHECKING

from rawspider.content.links import SNIFFED, XHTML, LinkFinder, kind_of
from rawspider.page import Page
from rawspider.spider.options import Options

if TYPE_CHECKING:
    from rawspider.content.sitemap import Sitemap


def scan_for(page: Page, options: Options, agent: str) -> LinkScan | SitemapScan | None:
    """What should read this page's body, if anything."""
    role = page._entry.role
    if role == "sitemap":
        return SitemapScan(page)
    if role == "get" or not options.follow_links:
        return None
    scan = LinkScan(page, options, agent)
    return scan if page.content_type is None or scan.begin() else None


class LinkScan:
    __slots__ = ("_page", "_options", "_agent", "_start", "_finder")

    def __init__(self, page: Page, options: Options, agent: str) -> None:
        self._page = page
        self._options = options
        self._agent = agent
        self._start = b""  # Of a body with no type, until there is enough to tell by.
        self._finder: LinkFinder | None = None

    def begin(self) -> bool:
        """Choose a tokenizer. False if the body needs none."""
        page, options = self._page, self._options
        kind = kind_of(page.content_type, self._start)
        if kind != "html" and not (kind == "css" and (options.assets or options.check)):
            return False
        self._finder = LinkFinder(
            kind,
            label=page._label,
            override=options.encoding,
            assets=options.assets or options.check,
            agent=self._agent,
            xml=page.content_type == XHTML,
        )
        if self._start:
            self._finder.feed(self._start)
        return True

    def feed(self, piece: bytes | bytearray) -> None:
        if self._finder:
            self._finder.feed(piece)
        elif len(self._start) < SNIFFED:
            self._start += piece
            if len(self._start) >= SNIFFED:
                self.begin()

    def close(self) -> None:
        """Leave what was found on the page."""
        if 0 < len(self._start) < SNIFFED:
            self.begin()
        if self._finder:
            self._page._found = found = self._finder.close()
            if found.guessed:
                self._page.notes.append("charset_guessed")


class SitemapScan:
    def __init__(self, page: Page) -> None:
        from rawspider.content.sitemap import SitemapReader

        self._page = page
        self._reader = SitemapReader()

    def feed(self, piece: bytes | bytearray) -> None:
        self._reader.feed(piece)
        if self._reader.stopped and (error := self._reader.close().error):
            raise error

    def close(self) -> Sitemap:
        sitemap = self._reader.close()
        self._page.error = self._page.error or sitemap.error
        return sitemap
