"""rawspider as a library: api_crawler SEED CONNECTIONS CA."""

import sys

from rawspider import Spider


def crawl(seed: str, connections: int, ca: str | None) -> None:
    for page in Spider(concurrency=connections, per_host=connections, cacert=ca).crawl(seed):
        print(f'{{"url": "{page.url}", "status": {page.status or 0}, "size": {len(page.body)}}}')


if __name__ == "__main__":
    crawl(sys.argv[1], int(sys.argv[2]), sys.argv[3] or None)
