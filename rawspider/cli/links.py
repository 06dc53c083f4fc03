"""`rawspider links`."""

import os

from rawspider import Page, parse_url
from rawspider.cli.console import Arguments, Failure, UsageError, read_file, spider_from, tell

_NOWHERE = "http://no-base.invalid/"  # Stands in for the URL of a file that was given none.


def run(options: Arguments) -> int:
    source, assets = options.pop("source"), options.pop("assets", False)
    try:
        base = parse_url(options.pop("base")) if "base" in options else None
        page = _page(source, base, options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    urls = dict.fromkeys(page.links + page.assets if assets else page.links)
    absolute = [url for url in urls if not url.startswith(_NOWHERE)]
    print("".join(f"{url}\n" for url in absolute), end="")
    if relative := len(urls) - len(absolute):
        tell(f"left out the relative links ({relative:,}): give the page's URL with --base")
    return 0


def _page(source: str, base: str | None, options: Arguments) -> Page:
    spider = spider_from(options)
    encoding = spider.options.encoding
    # A name such as page.html could be a host, but is far likelier a file that is not there.
    named_as_file = ":" not in source and source.lower().endswith((".html", ".htm", ".css"))
    if source == "-" or os.path.exists(source) or source[:1] in "./" or named_as_file:
        media_type = "text/css" if source.lower().endswith(".css") else "text/html"
        return Page.from_bytes(read_file(source), base or _NOWHERE, media_type, encoding)
    page = spider.get(source)
    if not page.ok:
        raise Failure(f"{page.url}: {page.error or f'the server answered {page.status}'}")
    if base:
        return Page.from_bytes(page.body, base, page.headers.get("content-type", ""), encoding)
    return page
