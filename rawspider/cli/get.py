"""`rawspider get`."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import IO, cast

from rawspider import Page, Request, Response, Spider, parse_url
from rawspider.cli import by_hand
from rawspider.cli.console import Arguments, UsageError, complain, spider_from, tell
from rawspider.cli.request_body import body_arguments
from rawspider.output.sink import Sink
from rawspider.output.terminal import printable


class Destination:
    """Where bodies go. A file is not touched until there is something to put in it."""

    def __init__(self, name: str, narrated: bool) -> None:
        self._target = sys.stdout.buffer if name == "-" else name
        self._sink: Sink | None = None
        self.is_terminal = name == "-" and sys.stdout.isatty()
        # After `2>&1` the story and the body share a file, so the body waits for its turn.
        self._held: IO[bytes] | None = None
        if narrated and name == "-" and not self.is_terminal and os.path.sameopenfile(1, 2):
            from tempfile import TemporaryFile

            self._held = TemporaryFile()  # noqa: SIM115

    def write(self, data: bytes) -> None:
        if self._held:
            self._held.write(data)
        else:
            self._pass_on(data)

    def _pass_on(self, data: bytes) -> None:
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

    def finish(self, page: Page) -> None:
        """The page has ended. A terminal gets its body only now, when it is known to be text."""
        if self._held:
            self._release(self._held)
        elif not self.is_terminal:
            if page.error is None:
                self.write(b"")  # An empty body makes an empty file.
        elif "\0" in page.text:
            tell(f"{page.url}: the body is binary ({page.size:,} bytes); use -o FILE to save it")
        elif page.text:
            self.show(page.text)

    def _release(self, held: IO[bytes]) -> None:
        held.seek(0)
        last = b"\n"
        while piece := held.read(1024 * 1024):
            self._pass_on(last := piece)
        held.seek(0)
        held.truncate()
        sys.stdout.buffer.flush()
        if not last.endswith(b"\n"):
            print(file=sys.stderr)

    def close(self) -> None:
        if self._held:
            with self._held:
                self._release(self._held)
        if self._sink:
            self._sink.close()


def run(options: Arguments) -> int:
    quiet, fail = options.pop("quiet", False), options.pop("fail", False)
    repeat = options.pop("repeat", None)
    if repeat is not None and repeat < 1:
        raise UsageError(f"--repeat must be 1 or more, not {repeat}")
    data = by_hand.typed_bytes(options, repeat)
    head = options.pop("head", False)
    method = options.pop("method", "HEAD" if head else None)
    try:
        body = body_arguments(options)
        requests = [Request(parse_url(url), method, **body) for url in options.pop("urls")]
    except ValueError as error:
        raise UsageError(str(error)) from None

    if data and not quiet:
        options.setdefault("verbose", 1)
    narrated = bool(options.get("verbose"))
    reporting = repeat is not None and not (quiet or narrated)
    if reporting:
        options["on_wire"] = by_hand.tell_of_connection
    output, *more = options.pop("output", ["-"])
    if more:
        raise UsageError("get takes one -o; for a file each, use crawl --max-depth 0 --save DIR")
    destination = Destination(output, narrated or reporting)
    include = options.pop("include", False) or head
    if include and not data:
        options["on_headers"] = destination.head
    options["follow_redirects"] = options.pop("location", False)
    options.setdefault("page_timeout", None)
    status = 0
    with closing(destination), spider_from(options) as spider:
        if data:
            pages = _send(spider, requests[0].url, data, destination, include)
        else:
            pages = _fetch_each(spider, requests, repeat or 1, destination)
        for page in pages:
            if page.notes and not (quiet or narrated):
                tell(f"{page.url}: note: {', '.join(page.notes)}")
            if page.error:
                status = complain(f"{page.url}: {page.error}", 1)
            elif fail and page.broken:
                status = complain(f"{page.url}: the server answered {page.status}", 1)
    return status


def _fetch_each(
    spider: Spider, requests: list[Request], times: int, destination: Destination
) -> Iterator[Page]:
    try:
        spider.crawl(*requests).close()  # Starts nothing, but refuses a password for two sites.
    except ValueError as error:
        raise UsageError(str(error)) from None
    for number, request in enumerate(each for _ in range(times) for each in requests):
        if number and spider.options.delay[1]:
            from random import uniform

            spider.idle(uniform(*spider.options.delay))
        into = None if destination.is_terminal else cast(IO[bytes], destination)
        page = spider.get(request, into=into)
        destination.finish(page)
        yield page


def _send(
    spider: Spider, url: str, data: bytes, destination: Destination, include: bool
) -> Iterator[Page]:
    try:
        pages = spider.send(url, data)
    except ValueError as error:
        raise UsageError(str(error)) from None
    for page in pages:
        if page.response and include:
            destination.head(page.response)
        if page.body and not destination.is_terminal:
            destination.write(page.body)
        destination.finish(page)
        yield page
