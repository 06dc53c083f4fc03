"""The contract of `Downloader`, held against each implementation."""

import threading
import time

import pytest

import rawspider
from examples.custom_downloader import FolderDownloader
from rawspider import End, Reach, Request, Response, Spider
from tests.needs import missing
from tests.server import links, reply

FILES = {"index.html": links("a.txt", "gone").encode(), "a.txt": bytes(range(256)) * 4000}


@pytest.fixture
def site(serve):
    routes = {f"/{name}": reply(body) for name, body in FILES.items()}
    return serve(routes)


@pytest.fixture(params=["sockets", "pipelining", "replay", "folder", "libcurl"])
def downloader(request, site, tmp_path):
    match request.param:
        case "folder":
            for name, body in FILES.items():
                (tmp_path / name).write_bytes(body)
            made = FolderDownloader(tmp_path)
        case "libcurl":
            try:
                from benchmarks.programs.curl_downloader import CurlDownloader
            except ImportError:
                missing("pycurl (pip install --group bench)")
            made = CurlDownloader()
        case "replay":
            urls = [site.url + name for name in (*FILES, "gone", "robots.txt")]
            rawspider.get_all(urls, warc=tmp_path / "a.warc")
            made = Spider(replay=tmp_path / "a.warc")._session.downloader
        case kind:
            made = Spider(pipelining=4 if kind == "pipelining" else 1)._session.downloader
    yield made
    made.close()


def start(downloader, url):
    request = Request(url)
    request.reach = Reach.PRIVATE
    downloader.start(request)
    return request


def drain(downloader, *requests):
    news = {request: [] for request in requests}
    for _ in range(1000):
        for request, item in downloader.poll(0.05):
            news.get(request, []).append(item)
        if all(items and isinstance(items[-1], End) for items in news.values()):
            return list(news.values())
    pytest.fail("a request never ended")


def test_a_head_then_the_body_then_one_end(downloader, site):
    requests = [start(downloader, site.url + name) for name in (*FILES, "gone")]
    *found, gone = drain(downloader, *requests)
    for (head, *pieces, end), request, body in zip(found, requests, FILES.values(), strict=False):
        assert (type(head), head.request, head.status) == (Response, request, 200)
        assert (b"".join(pieces), end.error) == (body, None)
    assert (gone[0].status, gone[-1].error) == (404, None)
    assert list(downloader.poll(0)) == []


def test_a_cancelled_request_still_ends_once(downloader, site):
    cancelled, other = (start(downloader, site.url + name) for name in ("a.txt", "index.html"))
    downloader.cancel(cancelled)
    first, second = drain(downloader, cancelled, other)
    assert [type(item) for item in first].count(End) == 1
    assert first[-1].error is None or first[-1].error.kind == "cancelled"
    assert second[-1].error is None
    downloader.cancel(other)
    assert list(downloader.poll(0)) == []


def test_wake_ends_a_poll(downloader):
    threading.Timer(0.1, downloader.wake).start()
    began = time.monotonic()
    assert list(downloader.poll(60)) == []
    assert time.monotonic() - began < 30


def test_it_serves_a_spider_and_then_another(downloader, site):
    for _ in range(2):
        visits = Spider(downloader=downloader).run(site.url + "index.html")
        assert sorted(visit.status for visit in visits) == [200, 200, 404]
