"""A crawler on pycurl's multi interface and selectolax. job.py has its arguments and rules."""

import sys
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urljoin

import pycurl

from benchmarks.programs.job import Frontier, record
from benchmarks.programs.lexbor import find_links


class Reply(NamedTuple):
    url: str
    status: int
    content_type: str
    location: str | None
    body: bytes


class Fetcher:
    """One handle for each connection, used again and again."""

    def __init__(self, connections: int, ca: str) -> None:
        self.multi = pycurl.CurlMulti()
        self.multi.setopt(pycurl.M_MAXCONNECTS, connections)
        self.idle = [pycurl.Curl() for _ in range(connections)]
        self.busy: dict[pycurl.Curl, tuple[str, list[bytes]]] = {}
        for handle in self.idle:
            handle.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
            handle.setopt(pycurl.ACCEPT_ENCODING, "")
            handle.setopt(pycurl.BUFFERSIZE, 256 * 1024)
            handle.setopt(pycurl.NOSIGNAL, True)
            handle.setopt(pycurl.PROXY, "")
            if ca:
                handle.setopt(pycurl.CAINFO, ca)
                handle.unsetopt(pycurl.CAPATH)

    def fetch(self, queue: deque[str]) -> Iterator[Reply]:
        """Fetch until the queue, which may grow meanwhile, is empty."""
        while queue or self.busy:
            while queue and self.idle:
                self.start(self.idle.pop(), queue.popleft())
            self.multi.perform()
            _, done, failed = self.multi.info_read()
            for handle, _, message in failed:
                sys.exit(f"{self.busy[handle][0]}: {message}")
            if not done:
                milliseconds = self.multi.timeout()  # Negative if libcurl has no timer running.
                self.multi.select(milliseconds / 1000 if milliseconds >= 0 else 1.0)
            yield from map(self.finish, done)

    def start(self, handle: pycurl.Curl, url: str) -> None:
        pieces: list[bytes] = []
        self.busy[handle] = url, pieces
        handle.setopt(pycurl.URL, url.encode())
        handle.setopt(pycurl.WRITEFUNCTION, pieces.append)
        self.multi.add_handle(handle)

    def finish(self, handle: pycurl.Curl) -> Reply:
        url, pieces = self.busy.pop(handle)
        self.multi.remove_handle(handle)
        self.idle.append(handle)
        status, location = handle.getinfo(pycurl.RESPONSE_CODE), handle.getinfo(pycurl.REDIRECT_URL)
        content_type = handle.getinfo(pycurl.CONTENT_TYPE) or ""
        return Reply(url, status, content_type, location, b"".join(pieces))


def crawl(seed: str, connections: str, ca: str, skipped: str) -> None:
    fetcher, frontier = Fetcher(int(connections), ca), Frontier(seed, skipped)
    [robots] = fetcher.fetch(deque([urljoin(seed, "/robots.txt")]))
    rules = None
    if robots.status == 200:
        from protego import Protego

        rules = Protego.parse(robots.body.decode("utf-8-sig", "replace"))

    def allowed(url: str) -> bool:
        return rules is None or rules.can_fetch(url, "pycurl")

    queue = deque(filter(allowed, [seed]))
    for page in fetcher.fetch(queue):
        record(page.url, page.status, len(page.body))
        base, links = page.url, [page.location]
        if page.status // 100 == 2 and "html" in page.content_type:
            base, links = find_links(page.url, page.body)
        queue.extend(filter(allowed, frontier.new_urls(base, links)))


if __name__ == "__main__":
    crawl(*sys.argv[1:])
