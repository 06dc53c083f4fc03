"""Stored, shared and wide crawls at full size, on loopback. Linux only.

The exit status is 1 if a crawl lost, repeated or overran anything. A missed target, and a program
that is not installed, are reported and are not errors.
"""

import argparse
import compileall
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import rawspider
from benchmarks import machine
from benchmarks.fleet_stage import redis_server, slow_hosts
from benchmarks.nginx import HOST, serve
from benchmarks.race import Failed, Figures, measure
from benchmarks.sites import OPENJDK, Site
from benchmarks.tools import ROOT, NotInstalled, cores, require

CRAWL = [sys.executable, "-m", "rawspider", "crawl", "-q"]
PATIENCE = 600  # Seconds for any one wait.


class Finding(NamedTuple):
    what: str
    value: float
    target: str = ""
    met: bool = True


type Trial = Callable[[Path, int, int], Iterator[Finding]]  # Of a folder, a divisor and rounds.


def check(holds: object, complaint: str) -> None:
    if not holds:
        raise Failed(complaint)


def write_tree(site: Path, pages: int) -> Path:
    """Pages of 2 kB, each with links to the first and to four more."""
    site.mkdir()
    for number in range(pages):
        targets = [0, *range(4 * number + 1, min(4 * number + 5, pages))]
        links = "".join(f'<a href="{target}.html">page {target}</a>' for target in targets)
        (site / f"{number}.html").write_text(links + "<p>Some words to read.</p>" * 70)
    return site


def write_sections(site: Path, sections: int) -> Path:
    """A first page that links to the sections, each of which links to 1,000 articles."""
    (site / "all").mkdir(parents=True)
    articles = (f'<a href="an-article-{n}.html">read</a>' for n in range(1000))
    (site / "all" / "index.html").write_text("".join(articles))
    names = [f"section-{n}" for n in range(sections)]
    (site / "index.html").write_text("".join(f'<a href="{name}/">go</a>' for name in names))
    for name in names:
        (site / name).symlink_to("all")
    return site


def start(folder: Path, *arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([*CRAWL, *arguments], cwd=folder, env={"PYTHONPATH": str(ROOT)})


def wait_until(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    """Or until the process ends."""
    deadline = time.monotonic() + PATIENCE
    while not condition() and process.poll() is None:
        check(time.monotonic() < deadline, "the crawl made no progress")
        time.sleep(0.002)


def run(folder: Path, *arguments: str) -> Figures:
    return measure([*CRAWL, *arguments], folder)


def records_in(path: Path) -> Counter[str]:
    """Without what differs from run to run in any case."""
    records = map(json.loads, path.read_text().splitlines())
    return Counter(json.dumps(each | {"timings": None, "connection": None}) for each in records)


def responses_in(path: Path) -> Counter[str]:
    """The URLs that an archive has a response for, as another reader sees it."""
    from warcio.archiveiterator import ArchiveIterator

    urls: Counter[str] = Counter()
    with open(path, "rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            record.raw_stream.read()
            url = record.rec_headers["WARC-Target-URI"]
            if record.rec_type == "response" and not url.endswith("/robots.txt"):
                urls[url] += 1
    return urls


def kill(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """A 20,000-page crawl, killed at 20 random moments"""
    require("warcio")
    pages, kills, chance = 20_000 // divisor, 0, random.Random(0)
    with serve(write_tree(folder / "site", pages)) as server:
        seed, whole, broken = f"{server.origin}/0.html", folder / "a.jsonl", folder / "b.jsonl"
        run(folder, seed, "-o", whole.name)
        server.take_requests()
        broken.touch()
        command = seed, "-o", broken.name, "--warc", "b.warc.gz", "--state", "state"
        moments = (chance.uniform(0, 0.95) for _ in range(max(2, 20 // divisor)))
        for size in sorted(moment * whole.stat().st_size for moment in moments):
            logged = server.log.stat().st_size

            def is_due(size: float = size, logged: int = logged) -> bool:
                return server.log.stat().st_size > logged and broken.stat().st_size > size

            with start(folder, *command) as process:
                wait_until(is_due, process)
                time.sleep(chance.uniform(0, 0.01))
                process.kill()
            kills += process.returncode < 0
        run(folder, *command)
        served = server.take_requests()
    expected = records_in(whole)
    check(len(expected) == pages and records_in(broken) == expected, "the records differ")
    urls = Counter(json.loads(record)["url"] for record in expected)
    check(responses_in(folder / "b.warc.gz") == urls, "the archive does not have each page once")
    again = sum(count - 1 for line, count in served.items() if "robots.txt" not in line)
    yield Finding("pages, each once in the records and in a valid WARC", pages)
    yield Finding("kills", kills)
    yield Finding("pages fetched again for each kill", again / max(kills, 1))


def speed(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """--state FILE against a crawl in memory"""
    pages = 20_000 // divisor
    small = Site(f"{pages:,} small pages", write_tree(folder / "site", pages), "/0.html")
    for site in [small, OPENJDK] if divisor == 1 else [small]:
        name, target = site.name, site.start
        with serve(site.folder(), core=cores()[0]) as server:
            times: list[tuple[float, float]] = []
            for _ in range(rounds):
                command = server.origin + target, "-o", "records.jsonl"
                plain, fetched = run(folder, *command), server.take_requests()
                stored = run(folder, *command, "--state", "state")
                check(server.take_requests() == fetched, "the two crawls fetched different pages")
                (folder / "state").unlink()
                times.append((plain.wall, stored.wall))
        plain_time, stored_time = map(statistics.median, zip(*times, strict=True))
        share = 100 * plain_time / stored_time
        yield Finding(f"{name}: seconds in memory", plain_time)
        yield Finding(f"{name}: % of that speed with --state", share, "at least 70", share >= 70)


def queue(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """Memory with 5 million URLs queued in --state FILE"""
    sections = 5000 // divisor
    with serve(write_sections(folder / "site", sections)) as server:
        command = server.origin, "--state", "state", "--max-pages"
        filling = run(folder, *command, str(1 + sections))
        queued = rawspider.status(folder / "state").summary.queued
        check(queued == 1000 * sections, f"{queued:,} URLs are queued")
        resuming = run(folder, *command, str(2 + sections))
    peak = max(filling.memory, resuming.memory) / 1e6
    yield Finding("URLs queued", queued)
    yield Finding("peak MB, while filling and resuming", peak, "under 150", peak < 150)
    yield Finding("bytes on disk for each URL", (folder / "state").stat().st_size / queued)
    yield Finding("seconds to check the file and resume", resuming.wall)


def memory(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """What a queued URL costs in memory"""
    sections = 1000 // divisor
    with serve(write_sections(folder / "site", sections)) as server:
        empty = run(folder, server.origin, "--max-pages", "1")
        full = run(folder, server.origin, "--max-pages", str(1 + sections))
    cost = (full.memory - empty.memory) / (1000 * sections)
    length = len(f"{server.origin}/section-500/an-article-500.html")
    what = f"bytes for each of {1000 * sections:,} URLs of {length} characters"
    yield Finding(what, cost, "at most 250", cost <= 250)


def fleet(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """Three workers on 50 hosts, and one is killed"""
    require("redis")
    pages, limit = max(20, 200 // divisor), 2
    with ExitStack() as stack:
        state = stack.enter_context(redis_server(folder))
        hosts = stack.enter_context(slow_hosts(max(6, 50 // divisor), pages))
        command = *hosts.seeds, "--state", state, "--per-host", str(limit), "--concurrency", "48"
        workers = [start(folder, *command, "-A", name, "-o", f"{name}.jsonl") for name in "abc"]
        for worker in workers:
            stack.enter_context(worker)
            stack.callback(worker.kill)
        total = len(hosts.seeds) * pages
        wait_until(lambda: hosts.by_agent["a"] > total // 8, workers[0])
        check(workers[0].poll() is None, "the crawl ended before the kill")
        workers[0].kill()
        check([worker.wait(PATIENCE) for worker in workers[1:]] == [0, 0], "a survivor failed")
        summary = rawspider.status(state).summary
    lines = (line for name in "abc" for line in records_in(folder / f"{name}.jsonl"))
    recorded = {json.loads(line)["url"] for line in lines}
    check(len(hosts.agents) == len(recorded) == summary.pages == total, "pages were lost")
    twice = [agents for agents in hosts.agents.values() if len(agents) > 1]
    check(all(each in (["a", "b"], ["a", "c"]) for each in twice), "a survivor's page came again")
    check(hosts.most_at_once <= limit, f"a host had {hosts.most_at_once} requests at once")
    yield Finding("pages, all fetched and recorded", total)
    yield Finding("fetched twice, each first by the dead worker", len(twice))
    yield Finding(f"most requests at once at a host, whose limit is {limit}", hosts.most_at_once)


def wide(folder: Path, divisor: int, rounds: int) -> Iterator[Finding]:
    """2,000 connections to 10,000 hosts, against 200 to 1,000"""
    pages, costs = 10, []
    site, witness = write_tree(folder / "site", pages), "$status $connections_active"
    with serve(site, core=cores()[0], connections=4096, witness=witness) as server:
        start_up = run(folder, f"{server.origin}/0.html", "--max-pages", "1").cpu
        for connections in 200 // divisor, 2000 // divisor:
            hosts = 5 * connections
            seeds = (f"http://h{n}.test:{server.port}/0.html\n" for n in range(hosts))
            (folder / "seeds").write_text("".join(seeds))
            command = "-i", "seeds", "--resolve", f"*:{server.port}:{HOST}"
            cpu, most = [], 0
            for _ in range(rounds):
                server.take_requests()
                cpu.append(run(folder, *command, "--concurrency", str(connections)).cpu)
                served = [line.split() for line in server.take_requests().elements()]
                statuses = Counter(status for status, _ in served)
                check(statuses == {"200": hosts * pages, "404": hosts}, f"served {statuses}")
                most = max(most, *(int(active) for _, active in served))
            costs.append(1e6 * (statistics.median(cpu) - start_up) / (hosts * pages))
            yield Finding(f"{hosts:,} hosts: most connections open at the server", most)
            yield Finding(f"{hosts:,} hosts: microseconds of CPU a page, less start-up", costs[-1])
    ratio = costs[1] / costs[0]
    yield Finding("ratio of those costs", ratio, "at most 1.3", ratio <= 1.3)


TRIALS: dict[str, Trial] = {t.__name__: t for t in (kill, speed, queue, memory, fleet, wide)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("trials", nargs="*", choices=TRIALS, help="run only these")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="for times (3)")
    add("--smoke", action="store_true", help="at a twentieth of the size, and so without targets")
    add("--out", type=Path, default=ROOT / "build" / "bench", metavar="DIR", help="for scale.json")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    compileall.compile_dir(ROOT / "rawspider", quiet=1)  # As an installation would have done.

    results: dict[str, object] = {"hardware": machine.hardware()}
    print(results["hardware"])
    sound = True
    for name in options.trials or TRIALS:
        print(f"\n{name}: {TRIALS[name].__doc__}", flush=True)
        size = (20, 1) if options.smoke else (1, options.rounds)
        results[name] = findings = []
        try:
            # On a disk, not in memory: that is where a state is kept.
            with tempfile.TemporaryDirectory(prefix="rawspider-scale-", dir=options.out) as folder:
                for found in TRIALS[name](Path(folder).resolve(), *size):
                    judged = found.target and not options.smoke
                    verdict = (
                        f"  ({'met' if found.met else 'MISSED'}: {found.target})" if judged else ""
                    )
                    print(f"  {round(found.value, 2):>12,}  {found.what}{verdict}", flush=True)
                    findings.append(found._asdict())
        except (NotInstalled, Failed) as problem:
            print(f"  {'FAILED' if isinstance(problem, Failed) else 'skipped'}: {problem}")
            findings.append({"problem": str(problem)})
            sound &= isinstance(problem, NotInstalled)
        (options.out / "scale.json").write_text(json.dumps(results, indent=1) + "\n")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
