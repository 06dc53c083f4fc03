"""The job of every crawler here, which is rawspider's default, and the peers' frontier.

    PROGRAM SEED CONNECTIONS CA SKIPPED

Read robots.txt, then crawl the seed's origin over CONNECTIONS persistent connections. Trust the
certificate authority in the file CA, unless that is empty. Follow redirects, and from 2xx HTML
pages `a`, `area`, `frame`, `iframe` and meta refresh. Skip the extensions in the comma-separated
list SKIPPED. Print a line of JSON for each page.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote, urljoin

KEPT = "%/:?@[]!$&'()*+,;="  # What percent-encoding leaves alone (RFC 3986 §2.2).
REFRESH = re.compile(r"""[\d.;,\s]*(?:url\s*=\s*)?['"]?([^'"]*)""", re.IGNORECASE)


def record(url: str, status: int, size: int) -> None:
    print(f'{{"url": "{url}", "status": {status}, "size": {size}}}')


def refresh_link(content: str) -> str:
    """The link in `<meta http-equiv=refresh content=...>`."""
    return REFRESH.match(content)[1]


class Frontier:
    """Decides which links lead to new pages."""

    def __init__(self, seed: str, skipped: str) -> None:
        self.root = urljoin(seed, "/")
        self.skipped = tuple(f".{extension}" for extension in skipped.split(","))
        self.urls = {seed}
        self.links: defaultdict[str, set[str]] = defaultdict(set)

    def wants(self, url: str) -> bool:
        path = url.partition("?")[0]
        return url.startswith(self.root) and not path.lower().endswith(self.skipped)

    def new_urls(self, base: str, links: Iterable[str | None]) -> Iterator[str]:
        # Most links were on the page before: drop those without parsing them.
        known = self.links[base.partition("?")[0].rpartition("/")[0]]
        for link in {link.partition("#")[0] for link in links if link} - known:
            if not link.startswith("?"):  # That kind depends on more than the directory.
                known.add(link)
            if " " in link or not link.isascii():
                link = quote(link.strip(), safe=KEPT)
            try:
                url = urljoin(base, link)
            except ValueError:
                continue
            if url not in self.urls:
                self.urls.add(url)
                if self.wants(url):
                    yield url
