"""`Spider.send`: bytes that the user typed go out, and a page comes back for each reply."""

from contextlib import suppress
from copy import replace
from math import inf

from rawspider.errors import InvalidURL
from rawspider.headers import Headers, is_token
from rawspider.messages import Request
from rawspider.page import Page
from rawspider.spider.crawl import TICK
from rawspider.spider.fetch import Fetch, Plan
from rawspider.spider.options import Options
from rawspider.spider.seeds import entries_for
from rawspider.spider.session import Session
from rawspider.url import URL, resolve
from rawspider.wire.downloader import SocketDownloader
from rawspider.wire.raw import Conversation, Typed, split_requests

QUIET = 3.0  # Seconds. Every conversation that the server does not close ends in this wait.


def send_raw(session: Session, url: URL, data: bytes) -> list[Page]:
    if not isinstance(data, bytes) or not data:
        raise ValueError("send takes the bytes of one or more requests")
    if not isinstance(session.downloader, SocketDownloader):
        raise ValueError("raw bytes need real sockets, not a replay or another downloader")
    options = replace(session.options, retries=0, follow_redirects=False)
    # The default timeout suits a crawl. One that the user gave is another object, even if equal.
    quiet = QUIET if options.timeout is Options.timeout else options.timeout or inf
    (entry,) = entries_for([url], "get", session.identity.credentials)
    pages: list[Page] = []
    finished: list[Fetch] = []
    plan = Plan(options, session.identity, finished.append)

    def expect(typed: Typed | None) -> Request:
        fetch = Fetch(plan, entry._replace(url=_url_of(typed, URL(entry.url))), 1)
        request = fetch.page.request
        request.headers = Headers()  # None of ours is sent.
        if typed and is_token(typed.method):
            request.method, request.body = typed.method, typed.body or None
        session._fetches[request] = fetch
        pages.append(fetch.page)
        return request

    with session:
        conversation = Conversation(session.downloader, split_requests(data), expect, quiet)
        conversation.start()
        while True:
            was_over = conversation.is_over  # Then one more poll brings the last of its news.
            session.poll(0 if was_over else TICK)
            for output in session.outputs:
                for fetch in finished:
                    output.page(fetch.page)
                output.flush()
            finished.clear()
            if was_over:
                return pages


def _url_of(typed: Typed | None, url: URL) -> str:
    """What a request asks for, as far as that can be told. The origin is always the URL's."""
    if typed and typed.target.startswith("/"):
        with suppress(InvalidURL):
            return resolve(url.origin + typed.target.encode("latin-1").decode(errors="replace"))
    return str(url)
