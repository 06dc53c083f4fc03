"""Crawls of far more hosts than there are connections."""

import json
import subprocess
import sys
from collections import Counter

from rawspider.policy.pace import TURN, Pace
from tests.crawling import crawl, pins
from tests.needs import ROOT, program
from tests.server import links
from tests.stored import tree


def seeds_at(server, hosts):
    return [f"http://h{number}.test:{server.port}/" for number in range(hosts)]


def test_a_host_keeps_its_connection_and_its_robots_rules(serve, monkeypatch):
    monkeypatch.setattr("rawspider.spider.gate.MAX_CACHED", 100 * 2048)
    server = serve(tree(5))
    crawled = crawl(*seeds_at(server, 300), resolve=pins(server), concurrency=8)
    assert len(crawled.pages) == 1500
    assert len(server.requests) - len(server.targets) == 300
    assert len(server.peers) < 500  # Taking plain turns, it would be one for nearly each request.


def test_endless_hosts_do_not_starve_the_rest(serve):
    server = serve({"*": lambda request: links(f"/{int(request.target[1:] or 0) + 1}")})
    options = {"resolve": pins(server), "concurrency": 2, "no_robots": True}
    crawled = crawl(*seeds_at(server, 60), **options, max_pages=60 * TURN)
    pages = Counter(page.url.authority for page in crawled.pages)
    assert len(pages) == 60 and max(pages.values()) <= 2 * TURN


class CountingPace(Pace):
    looks = 0

    def _can_start(self, lane):
        self.looks += 1
        return super()._can_start(lane)


def test_the_next_host_is_found_without_a_scan_and_done_hosts_are_forgotten():
    pace = CountingPace(4, (0, 0), adaptive=False)
    for wave in range(10):
        for number in range(3000):
            pace.has_queue(f"{wave}-{number}")
        for _ in range(3000):
            pace.looks = 0
            pace.next(1.0).has_queue = False
            assert pace.looks == 1
    assert len(pace._lanes) < 10_000


def test_the_full_size_trials_run_at_a_small_size(tmp_path):
    for name in "nginx", "cc":
        program(name)
    command = [sys.executable, "-m", "benchmarks.scale", "--smoke", "--out", tmp_path]
    trials = "kill", "speed", "memory", "wide"
    done = subprocess.run([*command, *trials], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "scale.json").read_text())
    assert all("value" in found for trial in trials for found in results[trial])


def test_every_feature_can_be_timed(tmp_path):
    program("nginx", "nginx-light"), program("microsocks")
    command = [sys.executable, "-m", "benchmarks.features", "--pages", "3", "--rounds", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "| legacy charset |" in done.stdout
