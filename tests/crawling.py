"""A whole crawl in one call, with its results in a form that is easy to assert on."""

from rawspider import Spider, parse_url


def pins(*servers):
    """`resolve` entries that send every host name on these servers' ports to loopback."""
    return [f"*:{server.port}:127.0.0.1" for server in servers]


class Crawled:
    """URLs at the first seed's origin are given by their targets."""

    def __init__(self, seeds, options):
        self._origin = parse_url(getattr(seeds[0], "url", seeds[0])).origin
        skips = []
        spider = Spider(on_skip=skips.append, **options)
        self.pages = list(spider.crawl(*seeds))
        self.summary = spider.summary
        self.depths = {self._name(page.url): page.depth for page in self.pages}
        self.skipped = {self._name(skip.url): skip.reason for skip in skips}
        assert len(self.skipped) == len(skips), "a URL was reported twice"

    def _name(self, url):
        return url.removeprefix(self._origin) if url.startswith(self._origin + "/") else str(url)

    def __getitem__(self, name):
        (page,) = (page for page in self.pages if self._name(page.url) == name)
        return page


def crawl(*seeds, **options):
    return Crawled(seeds, options)
