import random
import select
from collections import Counter

import pytest

import rawspider
from rawspider import Request
from tests.crawling import crawl
from tests.server import CLOSE, HANG, RESET, in_turn, links, reply

NAMES = [f"/{n}" for n in range(24)]
ONE_LANE = {"pipelining": 4, "per_host": 1, "retries": 0, "timeout": 0.5}


def echo(request):
    return reply(request.target, content_type="text/plain")


def site_with(serve, routes=(), **more):
    return serve({"/": links(*NAMES), "*": echo, **dict(routes)}, **more)


def watch(site, **options):
    """Crawl, check that each page is its own, and give how many went ahead of each request."""
    events = []
    found = crawl(site.url, on_wire=events.append, **ONE_LANE | options)
    assert sorted(page.text for page in found.pages[1:]) == sorted(NAMES)
    for page in found.pages[1:]:
        assert (page.text, page.error, page.attempts) == (page.url.path, None, 1)
    return [event.details.get("ahead", 0) for event in events if event.event == "request"]


@pytest.mark.parametrize("tls", [None, True])
def test_requests_go_in_batches_on_one_connection(serve, cacert, tls):
    site = site_with(serve, tls=tls)
    assert watch(site, cacert=cacert) == [0, 0] + [0, 1, 2, 3] * 6
    assert (site.targets, len(site.peers)) == (["/", *NAMES], 1)


def test_it_is_off_by_default_and_under_a_delay(serve):
    assert not any(watch(site_with(serve), pipelining=1))
    assert not any(watch(site_with(serve), delay=0.001))


def test_the_limits_on_connections_hold(serve):
    site = site_with(serve, {"*": lambda request: [0.01, echo(request)]})
    assert max(watch(site, per_host=8, concurrency=2)) == 3
    assert len(site.peers) == 2


def test_http_1_0_is_never_pipelined(serve):
    def old(request):
        text = links(*NAMES) if request.target == "/" else request.target
        return reply(text, headers={"Connection": "keep-alive"}).replace(b"1.1", b"1.0", 1)

    site = serve({"*": old, "/robots.txt": old})
    assert not any(watch(site))


FAULTS = {
    "closes": [CLOSE],
    "resets": [RESET],
    "goes quiet": [HANG],
    "skips a request": [],
    "announces a close": [reply("/5", headers={"Connection": "close"}), CLOSE],
    "cuts a body": [reply("/5")[:-1], CLOSE],
    "says too short a length": [reply("/") + b"5"],
    "says too long a length": [reply("/5" + "x" * 30)[:-30]],
    "puts a body on a 304": [reply(reply("wrong"), 304)],
    "complains": [reply("bad request", 400)],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_server_that_misbehaves_costs_no_page_and_ends_pipelining(serve, fault):
    steps = FAULTS[fault]
    if fault == "puts a body on a 304":  # The extra reply must be there when the batch ends.
        steps = [steps[0] + reply("/6") + reply("/7")]
    site = site_with(serve, {"/5": in_turn(steps, reply("/5"))})
    if fault == "puts a body on a 304":
        site.routes |= {name: in_turn([], reply(name)) for name in ("/6", "/7")}
    ahead = watch(site)
    assert ahead[:10] == [0, 0] + [0, 1, 2, 3] * 2
    assert not any(ahead[10:])


def test_a_server_that_reads_only_the_first_request_of_each_write(serve):
    def first_only(request):
        if request.peer.number == 1 and request.target not in ("/", "/0"):
            return []
        return echo(request)

    assert not any(watch(site_with(serve, {"*": first_only}))[6:])


def test_an_announced_close_after_a_long_life_is_no_fault(serve):
    closing = [reply("/61", headers={"Connection": "close"}), CLOSE]
    site = serve({"*": echo, "/61": in_turn(closing, echo)})
    events = []
    urls = [f"{site.url}{n}" for n in range(100)]
    pages = rawspider.get_all(urls, on_wire=events.append, **ONE_LANE)
    assert [page.text for page in pages] == [f"/{n}" for n in range(100)]
    assert any(event.details.get("ahead") for event in events if event.connection == 2)


def test_a_post_waits_for_a_connection_of_its_own_and_head_shares(serve):
    def careful(request):
        if request.body:
            waiting.append(bool(select.select([request.peer.socket], [], [], 0.02)[0]))
        answer = echo(request)
        return answer.removesuffix(request.target.encode()) if request.method == "HEAD" else answer

    site, waiting, events = serve({"*": careful}), [], []
    methods = ["GET", "GET", "HEAD", "GET", "POST"] * 4
    requests = [
        Request(f"{site.url}{n}", method, body=b"x" if method == "POST" else None)
        for n, method in enumerate(methods)
    ]
    pages = rawspider.get_all(requests, on_wire=events.append, **ONE_LANE)
    assert [p.text for p in pages] == [
        "" if m == "HEAD" else f"/{n}" for n, m in enumerate(methods)
    ]
    assert waiting == [False] * 4
    assert {e.details["method"] for e in events if e.details.get("ahead")} == {"GET", "HEAD"}


def test_a_body_that_we_drop_does_not_hurt_the_rest_of_its_batch(serve):
    site = site_with(serve, {"/5": [reply(b"x" * 5000)[:-1], HANG]})
    found = crawl(site.url, max_body=1000, **ONE_LANE)
    assert found["/5"].error.kind == "too_large"
    assert [page.text for page in found.pages[1:] if page.ok] == [n for n in NAMES if n != "/5"]


@pytest.mark.parametrize("seed", range(5))
def test_replies_split_anywhere_reach_their_own_urls(serve, seed):
    chance = random.Random(seed)

    def in_pieces(request):
        body = request.target.encode()
        chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
        data = chance.choice([echo(request), chunked % (len(body), body)])
        cut = chance.randrange(1, len(data))
        return [data[:cut], 0.002, data[cut:]]

    site = site_with(serve, {"*": in_pieces})
    assert sum(watch(site)) == 36
    assert set(Counter(site.targets).values()) == {1}


def test_every_view_of_the_wire_survives_a_broken_pipeline(serve, cli, tmp_path):
    site = site_with(serve, {"/5": in_turn([CLOSE], reply("/5"))})
    views = "-v", "--warc", "a.warc", "--har", "a.har", "--report", "a.html"
    live = cli("crawl", site.url, "--pipelining", 4, "--per-host", 1, *views)
    assert "pipelined" in live.stderr
    replayed = cli("crawl", site.url, "--replay", "a.warc")
    assert sorted(replayed.stdout.splitlines()) == sorted(live.stdout.splitlines())


@pytest.mark.parametrize(
    "last", [[reply(b"x" * 5000)[:-1], HANG], [reply("/3", headers={"Connection": "close"}), CLOSE]]
)
def test_a_batch_that_ends_early_cannot_hide_a_dropped_request(serve, last):
    routes = {"/0": in_turn([], reply("/0")), "/3": in_turn(last, reply("/3"))}
    watch(site_with(serve, routes), max_body=1000)


def test_retry_after_holds_back_requests_that_wait_for_a_connection(serve):
    def closing(request):
        return [reply(request.target, headers={"Connection": "close"}), CLOSE]

    busy = reply(status=429, headers={"Retry-After": "1", "Connection": "close"})
    site = site_with(serve, {"*": closing, "/0": in_turn([busy, CLOSE], closing)})
    crawl(site.url, **ONE_LANE | {"retries": 1})
    refused = next(seen for seen in site.requests if seen.target == "/0")
    later = [seen for seen in site.requests if seen.peer.number > refused.peer.number]
    # The first 429 is in a batch that is disowned. The host is obeyed all the same.
    assert min(seen.time for seen in later) - refused.time >= 1
