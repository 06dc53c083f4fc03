"""`state="redis://..."`: workers that share one crawl."""

import csv
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import pytest

from rawspider import URL, Request, Spider, StateError, status
from rawspider.frontier.redis_link import Link
from tests.crawling import crawl, pins
from tests.needs import ROOT
from tests.server import HANG, in_turn, links, redirect, reply
from tests.stored import RedisServer, archived, records, tree, urls_in, urls_of, wait_until

# The command line, with a lease that is short enough for a test to wait out.
WORKER = """
import sys, rawspider.cli, rawspider.frontier.redis, rawspider.spider.fleet
rawspider.frontier.redis.LEASE, rawspider.spider.fleet.BEAT = 1.5, 0.2
sys.exit(rawspider.cli.main())
"""


@pytest.fixture
def redis(tmp_path):
    yield (server := RedisServer(tmp_path, password="hush-hush"))
    server.stop()


@pytest.fixture
def worker(redis):
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-c", WORKER, "crawl", "--state", redis.url]
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([*command, *map(str, arguments)], cwd=ROOT, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def together(count, *seeds, **options):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: crawl(*seeds, **options), range(count)))


def fetched(runs):
    return sorted(page.url for run in runs for page in run.pages)


def test_three_workers_and_one_is_killed(serve, redis, worker, tmp_path):
    go = threading.Event()

    def route(request):
        go.wait(20)
        return tree(20, 0.04)["*"](request)

    servers = [serve({"*": route}) for _ in range(12)]
    command = [*(server.url for server in servers), "--per-host", 2]
    workers = [worker(*command, "-o", tmp_path / f"{n}.jsonl", "-A", n) for n in range(3)]
    wait_until(lambda: redis.run("ZCARD", "rawspider:workers") == 3)
    go.set()

    def requests():
        return [(each, seen) for each in servers for seen in each.requests]

    wait_until(lambda: sum(seen.headers["user-agent"] == "0" for _, seen in requests()) > 20)
    workers[0].kill()
    for survivor in workers[1:]:
        assert survivor.wait(30) == 0 and "240 pages" in survivor.stderr.read()

    by_url = {}
    for server, seen in requests():
        if seen.target != "/robots.txt":
            by_url.setdefault(server.origin + seen.target, []).append(seen.headers["user-agent"])
    assert sorted(by_url) == sorted(url for server in servers for url in urls_of(server, 20))
    assert {tuple(agents) for agents in by_url.values()} <= {
        ("0",), ("1",), ("2",), ("0", "1"), ("0", "2"),
    }  # fmt: skip
    recorded = {url for n in range(3) for url in urls_in(tmp_path / f"{n}.jsonl")}
    assert recorded == by_url.keys() and all(records(tmp_path / f"{n}.jsonl") for n in (1, 2))
    assert max(server.most_at_once for server in servers) == 2
    assert status(redis.url)[1:3] == (0, True)


def test_a_takeover_keeps_robots_and_the_delay_and_sends_no_post_again(serve, redis, worker):
    robots = reply("User-agent: *\nCrawl-delay: 2\nDisallow: /no", content_type="text/plain")
    server = serve({"/robots.txt": robots, "/": in_turn([HANG], links("no"))})
    first = worker(server.url)
    wait_until(lambda: redis.run("HLEN", "rawspider:gaps"))
    first.kill()
    killed = time.monotonic()
    assert crawl(server.url, state=redis.url).skipped == {"/no": "robots"}
    assert server.requests[2].time - killed > 2

    redis.run("FLUSHALL")
    server = serve({"/": "Thanks"})
    order = Request(server.url, body=b"1")
    for _ in Spider(state=redis.url).crawl(order):
        break
    assert crawl(order, state=redis.url)["/"].error.kind == "interrupted"
    assert server.targets == ["/"]


def test_a_host_rests_between_one_worker_and_the_next(serve, redis):
    server = serve(tree(3))
    for pages in 1, 2, 3:
        crawl(server.url, state=redis.url, max_pages=pages, delay=0.3, no_robots=True)
    times = [seen.time for seen in server.requests]
    assert len(times) == 3 and all(later - sooner >= 0.3 for sooner, later in pairwise(times))


def test_max_pages_and_max_depth_are_exact(serve, redis):
    servers = [serve(tree(100, 0.01)) for _ in range(6)]
    seeds, options = [server.url for server in servers], {"state": redis.url, "max_depth": 3}
    first = together(3, *seeds, **options, max_pages=37)
    assert len(fetched(first)) == sum(len(server.targets) for server in servers) == 37
    assert {(run.summary.pages, run.summary.stopped_by) for run in first} == {(37, "max_pages")}
    rest = together(3, *seeds, **options)
    assert fetched(first + rest) == sorted(url for each in servers for url in urls_of(each, 15))
    assert [run.summary.skips for run in rest] == [{"too_deep": 6 * 16}] * 3
    times = [
        (len(bin(int(s.target[1:] or 0) + 1)), s.time)
        for each in servers
        for s in each.requests
        if s.target != "/robots.txt"
    ]
    assert sorted(times) == sorted(times, key=lambda pair: pair[1]), "one level after another"


def test_scope_and_cookies_reach_a_worker_that_is_running(serve, redis):
    server = serve()
    a, b = (f"http://{name}.test:{server.port}" for name in "ab")
    server.routes |= {"/": redirect(b + "/in"), "/x": links("/y"), "/y": ""}
    server.routes["/in"] = reply(links("/x"), headers={"Set-Cookie": "id=7"})
    options = {"state": redis.url, "resolve": pins(server)}
    with ThreadPoolExecutor(1) as threads:
        for page in Spider(**options, max_pages=2).crawl(a):
            if page.location is None:  # It holds the only host, so the other can only wait.
                other = threads.submit(crawl, a, **options)
                wait_until(lambda: status(redis.url).workers == 2)
        assert fetched([other.result()]) == [b + "/x", b + "/y"]
    assert server.seen("/x").headers["cookie"] == "id=7"


def test_a_late_worker_gets_its_share_and_all_add_to_the_same_files(serve, redis, tmp_path):
    servers = [serve(tree(80, 0.04)) for _ in range(4)]
    seeds = [Request(server.url + "0", again=True) for server in servers]
    options = {"state": redis.url, "output": tmp_path / "o.csv", "warc": tmp_path / "w.warc.gz"}
    with ThreadPoolExecutor(1) as threads:
        early = threads.submit(crawl, *seeds, **options)
        wait_until(lambda: all(server.targets for server in servers))
        runs = [crawl(*seeds, **options), early.result()]
    assert all(run.pages for run in runs) and len(fetched(runs)) == 4 * 81
    rows = csv.DictReader(options["output"].read_text(encoding="utf-8-sig").splitlines())
    assert sorted(row["url"] for row in rows) == archived(options["warc"]) == fetched(runs)


def test_hosts_beyond_a_workers_room_get_their_turns(serve, redis, monkeypatch):
    monkeypatch.setattr("rawspider.spider.fleet.MAX_HOSTS", 1)
    monkeypatch.setattr("rawspider.frontier.redis.TURN", 0.05)
    seeds, hosts = [serve(tree(10**9)).url for _ in range(3)], set()
    for page in Spider(state=redis.url, max_pages=5000).crawl(*seeds):
        hosts.add(URL(page.url).authority)
        if len(hosts) == 3:
            break
    assert len(hosts) == 3


def test_a_slow_loop_or_hook_keeps_its_lease(serve, redis, monkeypatch):
    monkeypatch.setattr("rawspider.frontier.redis.LEASE", 0.8)
    monkeypatch.setattr("rawspider.spider.fleet.BEAT", 0.1)
    server = serve(tree(3))
    options = {
        "on_headers": lambda response: time.sleep(response.url == server.url),
        "pipeline": lambda page: time.sleep(page.url == server.url),
    }
    assert fetched(together(2, server.url, state=redis.url, **options)) == urls_of(server, 3)
    assert len(server.targets) == 3


def test_a_worker_that_was_taken_for_dead_joins_again(serve, redis, worker):
    server = serve(tree(60, 0.02))
    frozen = worker(server.url)
    wait_until(lambda: len(server.targets) > 10)
    frozen.send_signal(signal.SIGSTOP)
    crawl(server.url, state=redis.url, max_pages=45)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait(30) == 0
    counts = Counter(server.targets)
    assert len(counts) == 60 and max(counts.values()) <= 2


def test_a_worker_that_wakes_holding_a_post_does_not_send_it_again(serve, redis, monkeypatch):
    monkeypatch.setattr("rawspider.frontier.redis.LEASE", 0.3)
    monkeypatch.setattr("rawspider.spider.fleet.BEAT", 60)
    server = serve({"/": "Thanks"})
    order = Request(server.url, body=b"1")
    stalled = crawl(order, state=redis.url, on_request=lambda _: crawl(order, state=redis.url))
    assert stalled["/"].error.kind == "interrupted" and server.targets == ["/"]


def test_traffic_is_batched(serve, redis, monkeypatch):
    calls, call = [], Link.call
    monkeypatch.setattr(Link, "call", lambda *a, **k: calls.append(a[1]) or call(*a, **k))
    monkeypatch.setattr("rawspider.spider.fleet.FleetKeeper.interval", 60)
    monkeypatch.setattr("rawspider.spider.fleet.SOONEST", 0.2)
    page = lambda request: links(*(f"http://b.test{request.target}/{n}" for n in range(5)))  # noqa: E731
    server = serve({"/": links(*map(str, range(400))), "*": page})
    crawled = crawl(server.url, state=redis.url)
    assert (len(crawled.pages), len(crawled.skipped)) == (401, 2000) and len(calls) < 80


def test_a_commit_whose_reply_is_lost_counts_once(serve, redis, monkeypatch):
    call = Link.call

    def twice(link, *command, **more):
        call(link, *command, **more)
        return call(link, *command, **more)

    monkeypatch.setattr(Link, "call", twice)
    server = serve(tree(40))
    assert crawl(server.url, state=redis.url).summary.pages == len(server.targets) == 40


def test_ctrl_c_in_the_middle_of_a_commit_repeats_no_record(serve, redis, monkeypatch, tmp_path):
    server, call, output = serve(tree(40)), Link.call, tmp_path / "o.jsonl"

    def interrupted(link, *command, **more):
        if output.exists() and output.stat().st_size:
            monkeypatch.setattr(Link, "call", call)
            raise KeyboardInterrupt
        return call(link, *command, **more)

    monkeypatch.setattr(Link, "call", interrupted)
    with pytest.raises(KeyboardInterrupt):
        crawl(server.url, state=redis.url, output=output)
    assert crawl(server.url, state=redis.url, output=output).summary.pages == 40
    assert urls_in(output) == urls_of(server, 40)


def test_workers_wait_for_redis_and_say_so(serve, redis, worker, tmp_path):
    server = serve(tree(60, 0.02))
    workers = [worker(server.url, "-o", tmp_path / "o.jsonl", "--log", tmp_path / "log", "-q")]
    wait_until(lambda: len(server.targets) > 10)
    redis.stop(save=True)
    assert "waiting for redis://***@127.0.0.1" in workers[0].stderr.readline()
    time.sleep(1.6)  # Longer than a lease.
    redis.start()
    assert workers[0].wait(30) == 0 and "is back" in workers[0].stderr.read()
    assert urls_in(tmp_path / "o.jsonl") == urls_of(server, 60) and len(server.targets) == 60
    log = (tmp_path / "log").read_text()
    assert "WARNING waiting for" in log and "hush" not in log


@pytest.mark.parametrize(("saved", "cause"), [(False, "no longer holds"), (True, "an older copy")])
def test_redis_that_lost_its_data_is_an_error(serve, redis, saved, cause):
    pages = Spider(state=redis.url).crawl(serve(tree(60)).url)
    next(pages)
    if saved:
        redis.run("SAVE")
    for _ in range(3):
        next(pages)
    redis.stop()
    redis.start()
    with pytest.raises(StateError, match=cause):
        list(pages)


def test_max_time_ends_the_wait(serve, redis):
    pages = Spider(state=redis.url, max_time=0.5).crawl(serve(tree(60)).url)
    next(pages)
    redis.stop()
    with pytest.raises(StateError, match="does not answer"):
        list(pages)


def test_status_retry_failed_and_refusals(serve, redis, cli):
    assert cli("status", redis.url).stderr.endswith("it holds no crawl\n")
    server = serve({"/": links("a", "http://["), "/a": in_turn(reply(status=500), "Mended")})
    crawl(server.url, state=redis.url)
    shown = cli("status", redis.url).stdout
    assert "is finished" in shown and "2 broken" in shown and f"{server.url}a  500" in shown
    mended = crawl(server.url, state=redis.url, retry_failed=True).summary
    assert (mended.pages, mended.statuses, mended.broken_count) == (2, {200: 2}, 1)
    assert [broken.cause for broken in mended.broken] == ["invalid URL"]

    def dump():
        return {
            key: redis.run("HGETALL", key)
            for key in redis.run("SCAN", 0, "COUNT", 999, "TYPE", "hash")[1]
        }

    before = dump()
    with pytest.raises(StateError, match="other seeds"):
        crawl(server.url + "a", state=redis.url)
    with pytest.raises(StateError, match="max_depth none, not 1"):
        crawl(server.url, state=redis.url, max_depth=1)
    assert dump() == before
    redis.run("HSET", "rawspider:meta", "version", 2)
    with pytest.raises(StateError, match="version 2"):
        crawl(server.url, state=redis.url)


def test_no_message_shows_the_password(redis, dead_port):
    for url, cause in {
        f"redis://:secret@127.0.0.1:{redis.port}": "wants a password",
        f"redis://127.0.0.1:{dead_port}/0?password=secret": "does not answer",
        f"redis://:secret/@127.0.0.1:{dead_port}": "percent-encoded",
        f"reddis://:secret@127.0.0.1:{dead_port}": "must be a file or redis://",
        f"redis://:secret@127.0.0.1:{dead_port}?colour=red": "colour",
    }.items():
        with pytest.raises((StateError, ValueError), match=cause) as error:
            crawl(f"127.0.0.1:{dead_port}", state=url)
        assert "secret" not in repr(error.value)


def test_without_the_package_it_says_what_to_install(monkeypatch, dead_port):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(ImportError, match="pip install redis"):
        Spider(state=f"redis://127.0.0.1:{dead_port}")


def test_pages_that_were_sent_to_one_gate_are_asked_for_again(serve, redis):
    server = serve(
        {
            "/": links(*range(8)),
            "/gate": redirect("/0", Set_Cookie="ok=1"),
            "*": lambda request: "in" if "cookie" in request.headers else redirect("/gate"),
        }
    )
    pages = crawl(server.url, state=redis.url).pages
    assert {page.url.path for page in pages if page.text == "in"} == {f"/{n}" for n in range(8)}


@pytest.mark.parametrize("view", ["har", "trace", "report"])
def test_two_workers_cannot_write_one_view_of_the_wire(serve, redis, tmp_path, view):
    site, options = serve(tree(1)), {"state": redis.url, view: tmp_path / "view"}
    for _ in Spider(**options).crawl(site.url):
        with pytest.raises(StateError, match="another worker is writing it"):
            crawl(site.url, **options)
    assert site.url in (tmp_path / "view").read_text()


@pytest.mark.parametrize("change", ["fields", "format", "warc"])
def test_a_shared_file_takes_no_records_of_another_form(serve, redis, tmp_path, change):
    site, path = serve(tree(3)), tmp_path / "pages.csv"
    options = {"state": redis.url, "output": path}
    crawl(site.url, **options, max_pages=1)
    before = path.read_bytes()
    changes = {"fields": {"h": "h1"}, "format": "jsonl", "warc": path}
    other = options | {change: changes[change]} | ({"output": []} if change == "warc" else {})
    with pytest.raises(StateError, match="another format, or other fields"):
        crawl(site.url, **other)
    assert path.read_bytes() == before
    assert len(crawl(site.url, **options).pages) == 2
