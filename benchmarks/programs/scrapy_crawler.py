"""Two Scrapy spiders: `extractor` or `tuned`, followed by the arguments that job.py explains.

The first is what Scrapy's manual teaches, and spends most of its time on links that it has seen
before. The second leaves out LinkExtractor for the repeat filter that the other peers have.
"""

import os
import sys
from collections.abc import AsyncIterator, Iterable, Iterator

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor

from benchmarks.programs.job import Frontier, record, refresh_link

SETTINGS = {
    "ROBOTSTXT_OBEY": True,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "HTTPERROR_ALLOW_ALL": True,
    "LOG_LEVEL": "ERROR",
    # Redirects pass the scope like any link, and the rest is work that the job does not ask for.
    "REDIRECT_ENABLED": False,
    "METAREFRESH_ENABLED": False,
    "COOKIES_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    "REFERER_ENABLED": False,
    "DOWNLOADER_STATS": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
REFRESHES = "/html/head/meta[translate(@http-equiv, 'REFSH', 'refsh') = 'refresh']/@content"


class Crawler(Spider):
    """What the two spiders share."""

    seed: str
    frontier: Frontier

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.seed)

    def parse(self, response: Response) -> Iterator[Request]:
        record(response.url, response.status, len(response.body))
        if response.status // 100 == 3:
            location = response.headers.get("Location", b"").decode()
            yield from map(Request, self.frontier.new_urls(response.url, [location]))
        elif response.status // 100 == 2 and isinstance(response, HtmlResponse):
            refreshes = [refresh_link(text) for text in response.xpath(REFRESHES).getall()]
            yield from map(Request, self.frontier.new_urls(response.url, refreshes))
            yield from map(Request, self.urls(response))

    def urls(self, page: HtmlResponse) -> Iterable[str]:
        raise NotImplementedError


class Extractor(Crawler):
    name = "extractor"
    extractor = LinkExtractor(
        tags=("a", "area", "frame", "iframe"),
        attrs=("href", "src"),
        deny_extensions=(),
        process_value=lambda link: link.partition("#")[0],
    )

    def urls(self, page: HtmlResponse) -> Iterable[str]:
        return filter(self.frontier.wants, (x.url for x in self.extractor.extract_links(page)))


class Tuned(Crawler):
    name = "tuned"

    def urls(self, page: HtmlResponse) -> Iterable[str]:
        tree = page.selector.root
        links = [node.get("href") for node in tree.iter("a", "area")]
        links += [node.get("src") for node in tree.iter("frame", "iframe")]
        return self.frontier.new_urls(page.urljoin(""), links)


def crawl(kind: str, seed: str, connections: str, ca: str, skipped: str) -> None:
    if ca:
        os.environ["SSL_CERT_FILE"] = ca
    load = dict.fromkeys(["CONCURRENT_REQUESTS", "CONCURRENT_REQUESTS_PER_DOMAIN"], connections)
    process = AsyncCrawlerProcess(SETTINGS | load)
    spider = {"extractor": Extractor, "tuned": Tuned}[kind]
    process.crawl(spider, seed=seed, frontier=Frontier(seed, skipped))
    process.start()


if __name__ == "__main__":
    crawl(*sys.argv[1:])
