"""`rawspider get`."""

import sys
import time
from contextlib import closing
from typing import IO, cast

from rawspider import Page, Request, Response, Spider, parse_url
from rawspider.cli.console import Arguments, UsageError, complain, spider_from, tell
from rawspider.cli.request_body import body_arguments
from rawspider.output.sink import Sink
from rawspider.output.terminal import printable


class Destination:
    """Where bodies go. A file is not touched until there is something to put in it."""

    def __init__(self, name: str) -> None:
        self._target = sys.stdout.buffer if name == "-" else name
        self._sink: Sink | None = None
        self.is_terminal = name == "-" and sys.stdout.isatty()

    def write(self, data: bytes) -> None:
        self._sink = self._sink or Sink(self._target, binary=True)
        self._sink.write(data)

    def show(self, text: str) -> None:
        """Print a server's text on the terminal, as text."""
        lines = text.replace("\r\n", "\n").expandtabs().removesuffix("\n").split("\n")
        print("\n".join(map(printable, lines)), flush=True)

    def head(self, response: Response) -> None:
        if self.is_terminal:
            self.show(response.head.decode(errors="backslashreplace"))
        else:
            self.write(response.head)

    def close(self) -> None:
        if self._sink:
            self._sink.close()


def run(options: Arguments) -> int:
    quiet, fail = options.pop("quiet", False), options.pop("fail", False)
    head = options.pop("head", False)
    method = options.pop("method", "HEAD" if head else None)
    try:
        body = body_arguments(options)
        requests = [Request(parse_url(url), method, **body) for url in options.pop("urls")]
    except ValueError as error:
        raise UsageError(str(error)) from None

    destination = Destination(options.pop("output", "-"))
    if options.pop("include", False) or head:
        options["on_headers"] = destination.head
    options["follow_redirects"] = options.pop("location", False)
    options.setdefault("page_timeout", None)
    status = 0
    with closing(destination), spider_from(options) as spider:
        for number, request in enumerate(requests):
            if number:
                _pause(spider)
            page = _fetch(spider, request, destination)
            if page.notes and not quiet:
                tell(f"{page.url}: note: {', '.join(page.notes)}")
            if page.error:
                status = complain(f"{page.url}: {page.error}", 1)
            elif fail and page.broken:
                status = complain(f"{page.url}: the server answered {page.status}", 1)
    return status


def _pause(spider: Spider) -> None:
    if spider.options.delay[1]:
        from random import uniform

        time.sleep(uniform(*spider.options.delay))


def _fetch(spider: Spider, request: Request, destination: Destination) -> Page:
    try:
        into = None if destination.is_terminal else cast(IO[bytes], destination)
        page = spider.get(request, into=into)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not destination.is_terminal:
        if page.error is None:
            destination.write(b"")  # An empty body makes an empty file.
    elif "\0" in page.text:
        tell(f"{page.url}: the body is binary ({page.size:,} bytes); use -o FILE to save it")
    elif page.text:
        destination.show(page.text)
    return page
