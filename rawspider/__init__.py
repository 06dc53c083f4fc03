"""A raw-socket HTTP/1.1 crawler in pure Python. Only the names exported here are public."""

from rawspider.errors import FetchError, InvalidURL, Skip
from rawspider.frontier import Counts, Entry, Frontier, StateError, Visit
from rawspider.frontier.memory import MemoryFrontier
from rawspider.headers import Headers
from rawspider.messages import Downloader, End, Reach, Request, Response, Timings, WireEvent
from rawspider.output.summary import Broken, Summary
from rawspider.page import Page, Skipped
from rawspider.spider import Spider, get, get_all
from rawspider.spider.seeds import parse_url
from rawspider.spider.status import Status, status
from rawspider.url import URL
from rawspider.version import __version__

__all__ = [
    "URL",
    "Broken",
    "Counts",
    "Downloader",
    "End",
    "Entry",
    "FetchError",
    "Frontier",
    "Headers",
    "InvalidURL",
    "MemoryFrontier",
    "Page",
    "Reach",
    "Request",
    "Response",
    "Skip",
    "Skipped",
    "Spider",
    "StateError",
    "Status",
    "Summary",
    "Timings",
    "Visit",
    "WireEvent",
    "__version__",
    "get",
    "get_all",
    "parse_url",
    "status",
]
