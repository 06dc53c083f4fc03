"""Whole crawls under stress: a server that keeps failing, and a process short of descriptors."""

import json
import os
import resource
import subprocess
import sys
from collections import Counter

import pytest

from rawspider import Spider
from tests.faults import FAULTS, FaultySite
from tests.needs import ROOT
from tests.server import links, reply

PAGES = int(os.environ.get("RAWSPIDER_FAULT_PAGES", 400))


def descriptors():
    return len(os.listdir("/dev/fd"))


@pytest.mark.parametrize("tls", [None, True])
def test_a_faulty_site(serve, cacert, tls):
    """RAWSPIDER_FAULT_PAGES=20000 with `pytest -s` makes a long run of it, and shows figures."""
    site, before = FaultySite(PAGES, seed=1), descriptors()
    server = serve({"*": site}, tls=tls)
    spider = Spider(timeout=0.5, concurrency=64, per_host=64, cacert=cacert)
    records, outcomes = Counter(), Counter()
    for page in spider.crawl(*(f"{server.url}{number}" for number in range(PAGES))):
        number = int(page.url.target[1:])
        records[number] += 1
        outcomes[page.error.kind if page.error else "whole"] += 1
        right = site.body(number)
        assert right.startswith(page.body) if page.error else page.body == right
    server.close()

    print(f"\n{len(server.targets)} requests, faults {Counter(site.faults)}, pages {outcomes}")
    assert records == Counter(range(PAGES))
    assert descriptors() == before
    assert set(site.faults) == set(FAULTS) and outcomes["whole"] > 0.9 * PAGES


@pytest.mark.parametrize("tls", [None, True])
def test_a_low_limit_on_descriptors_loses_no_page(serve, cli, cacert, tls):
    servers = [serve({"/": links(*range(40)), "*": [0.005, "leaf"]}, tls=tls) for _ in range(3)]
    done = cli(
        *("crawl", "--format", "jsonl", "--retries", 0, "--cacert", cacert),
        *("--concurrency", 120, "--per-host", 40, *(server.url for server in servers)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == [200] * 123
    assert done.returncode == 0


GLUTTON = """
import json, os, resource, sys, threading
from rawspider import Spider

url, hold, patience = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
eaten = []

def give_back():
    while eaten:
        os.close(eaten.pop())

spider = Spider(per_host=16, retries=0, connect_timeout=patience, resolver=lambda _: ["127.0.0.1"])
for page in spider.crawl(url):
    print(json.dumps(page.error and page.error.message))
    if page.depth == 0:
        try:
            while True:
                eaten.append(os.dup(0))
        except OSError:
            timer = threading.Timer(hold, give_back)
            timer.daemon = True
            timer.start()
"""


def crawl_while_eating(url, hold, patience=10):
    """Each page's error, in a program that takes every free descriptor for `hold` seconds."""
    command = [sys.executable, "-c", GLUTTON, url, str(hold), str(patience)]
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True}
    done = subprocess.run(command, cwd=ROOT, text=True, timeout=30, **pipes)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


class TestDescriptorsEatenInMidCrawl:
    CLOSING = reply(links(*range(60)), headers={"Connection": "close"})

    def test_the_one_connection_that_we_hold_does_all_the_work(self, serve):
        server = serve({"/": links(*range(60)), "*": "leaf"})
        assert crawl_while_eating(server.url, hold=60) == [None] * 61
        assert server.most_at_once == 1

    def test_holding_none_we_wait(self, serve):
        server = serve({"/": self.CLOSING, "*": "leaf"})
        assert crawl_while_eating(f"http://a.test:{server.port}/", hold=0.4) == [None] * 61

    def test_the_crawl_speeds_up_again(self, serve):
        server = serve({"/": links(*range(60)), "*": [0.05, "leaf"]})
        assert crawl_while_eating(server.url, hold=0.2) == [None] * 61
        assert server.most_at_once > 4

    def test_but_we_do_not_wait_for_ever(self, serve):
        server = serve({"/": reply(links(1, 2), headers={"Connection": "close"})})
        errors = crawl_while_eating(server.url, hold=60, patience=0.2)
        assert errors == [None] + ["cannot open a socket: Too many open files"] * 2
