"""On real documentation sites, a crawl fetches what an independent breadth-first crawl does."""

import http.client
from collections import deque
from contextlib import closing
from typing import NamedTuple

import ada_url
import pytest

from benchmarks.nginx import HOST, serve
from benchmarks.sites import OPENJDK, POSTGRESQL, PYTHON
from benchmarks.tools import NotInstalled
from rawspider import Spider
from rawspider.policy.scope import BINARY_EXTENSIONS
from tests.needs import missing, program
from tests.oracle import oracle_links


class Visit(NamedTuple):
    status: int
    size: int
    depth: int


def oracle_crawl(server, start):
    """The Visit of each target, found one request at a time with none of rawspider's code."""
    visits, queue = {}, deque([(start, 0)])

    def targets(urls):
        for url in urls:
            extension = url.partition("?")[0].rpartition(".")[2].lower()
            if url.startswith(server.origin + "/") and extension not in BINARY_EXTENSIONS:
                yield url.removeprefix(server.origin)

    with closing(http.client.HTTPConnection(HOST, server.port, timeout=30)) as connection:
        while queue:
            target, depth = queue.popleft()
            if target in visits:
                continue
            connection.request("GET", target)
            response = connection.getresponse()
            url, body = server.origin + target, response.read()
            visits[target] = Visit(response.status, len(body), depth)
            if location := response.getheader("Location"):
                hop = targets([ada_url.join_url(url, location)])
                queue.extendleft((found, depth) for found in hop)
            elif response.status == 200 and response.headers.get_content_type() == "text/html":
                queue.extend((found, depth + 1) for found in targets(oracle_links(body, url)))
    return visits


def crawl(server, start, connections, **options):
    """The same from rawspider, once the server's log has borne it out."""
    server.take_requests()
    spider = Spider(concurrency=connections, per_host=connections, **options)
    visits = {}
    for page in spider.crawl(server.origin + start):
        assert page.error is None, page.url
        target = str(page.url).removeprefix(server.origin)
        assert target not in visits
        visits[target] = Visit(page.status, len(page.body), page.depth)
    requested = [request.split()[1] for request in server.take_requests().elements()]
    assert sorted(requested) == sorted([*visits, "/robots.txt"])
    return visits


def without_depth(visits):
    """With no limit, a page's depth is as first found, which depends on timing."""
    return {target: (visit.status, visit.size) for target, visit in visits.items()}


@pytest.fixture(scope="module", params=[POSTGRESQL, PYTHON, OPENJDK], ids=lambda site: site.name)
def site(request):
    program("nginx")
    try:
        request.param.folder()
    except NotInstalled:
        missing(f"{request.param.name} (apt-get install {request.param.name})")
    return request.param


@pytest.fixture(scope="module")
def server(site):
    with serve(site.path) as server:
        yield server


@pytest.fixture(scope="module")
def expected(site, server):
    visits = oracle_crawl(server, site.start)
    assert len(visits) > 500, "the oracle got lost, and a comparison with it would prove little"
    return visits


@pytest.mark.parametrize("connections", [1, 16])
def test_the_whole_site(site, server, expected, connections):
    assert without_depth(crawl(server, site.start, connections)) == without_depth(expected)


@pytest.mark.parametrize("connections", [1, 16])
def test_under_a_depth_limit(site, server, expected, connections):
    limit = max(visit.depth for visit in expected.values()) - 1  # The highest that cuts something.
    within = {target: visit for target, visit in expected.items() if visit.depth <= limit}
    assert crawl(server, site.start, connections, max_depth=limit) == within


def test_over_tls(site, expected):
    with serve(site.path, tls=True) as server:
        visits = crawl(server, site.start, 16, cacert=server.ca)
    assert without_depth(visits) == without_depth(expected)
