"""The links of a page, as selectolax finds them with its Lexbor parser."""

from urllib.parse import urljoin

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from benchmarks.programs.job import refresh_link


def find_links(url: str, html: bytes) -> tuple[str, list[str | None]]:
    """The base URL of a page, and its links as written."""
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    # Looking up six tag names is cheaper than matching one selector that lists them.
    links = [node.attrs.get("href") for tag in ("a", "area") for node in tree.tags(tag)]
    links += [node.attrs.get("src") for tag in ("frame", "iframe") for node in tree.tags(tag)]
    for node in tree.head.css("meta[http-equiv=refresh i], base[href]"):
        if node.tag == "base":
            url = urljoin(url, node.attrs["href"])
        else:
            links.append(refresh_link(node.attrs.get("content") or ""))
    return url, links
