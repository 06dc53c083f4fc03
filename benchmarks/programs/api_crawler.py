"""rawspider as a library: api_crawler sockets|libcurl SEED CONNECTIONS CA."""

import sys

from rawspider import Spider


def crawl(transport: str, seed: str, connections: int, ca: str | None) -> None:
    downloader = None
    if transport == "libcurl":
        from benchmarks.programs.curl_downloader import CurlDownloader

        downloader = CurlDownloader(ca)
    spider = Spider(concurrency=connections, per_host=connections, cacert=ca, downloader=downloader)
    for page in spider.crawl(seed):
        print(f'{{"url": "{page.url}", "status": {page.status or 0}, "size": {len(page.body)}}}')


if __name__ == "__main__":
    crawl(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] or None)
