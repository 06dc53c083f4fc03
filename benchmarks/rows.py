"""The rows of the benchmark: for each a stage, the contenders on it, and rawspider's targets."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import contenders as c
from benchmarks.contenders import Contender, Job
from benchmarks.nginx import HOST, serve
from benchmarks.relay import relay
from benchmarks.sites import OPENJDK, POSTGRESQL, PYTHON, Site
from benchmarks.targets import Memory, Speed, Target, Time
from benchmarks.tools import NotInstalled, cores

LIBCURL_PEERS = ("libcurl", "pycurl")
QUICK_CRAWLERS = (c.RAWSPIDER, c.API, c.OVER_LIBCURL, c.LIBCURL, c.PYCURL, c.WGET2)
CRAWLERS = (*QUICK_CRAWLERS, c.SCRAPY, c.SCRAPY_TUNED)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    stage: Callable[[], AbstractContextManager[Job]]
    contenders: Sequence[Contender]
    targets: Sequence[Target] = ()
    repeat: int = 1  # Multiplies the rounds, for work so short that noise would swamp it.


def standard_rows(pages: Path) -> list[Row]:
    twice = [
        Speed("at least 2x the faster libcurl peer", 2, LIBCURL_PEERS),
        Speed("at least 30x Scrapy with LinkExtractor", 30, ("scrapy",)),
        Speed("at least 30x Scrapy with a repeat filter", 30, ("scrapy-tuned",)),
    ]
    over_tls = [Speed("at least 1.5x the faster libcurl peer", 1.5, LIBCURL_PEERS)]
    level = [Speed("no slower than the faster libcurl peer", 1, LIBCURL_PEERS)]
    return [
        crawl("openjdk", OPENJDK, CRAWLERS, [*twice, Memory(80)]),
        crawl("python", PYTHON, CRAWLERS, twice),
        crawl("postgresql", POSTGRESQL, CRAWLERS, level),
        crawl("openjdk-tls", OPENJDK, QUICK_CRAWLERS, over_tls, tls=True, gzip=True),
        crawl("python-tls", PYTHON, QUICK_CRAWLERS, over_tls, tls=True, gzip=True),
        save(OPENJDK),
        latency(POSTGRESQL),
        fetch_only(replies=20_000),
        *big_body(mebibytes=1024),
        tokenizer(pages),
        start_up(),
    ]


def smoke_rows(sample: Site) -> list[Row]:
    """One row of each kind, too small to say anything about speed, and so without targets."""
    rows = [
        crawl("crawl", sample, CRAWLERS),
        crawl("crawl-tls", sample, QUICK_CRAWLERS, tls=True, gzip=True),
        save(sample),
        latency(sample),
        fetch_only(replies=100),
        *big_body(mebibytes=4),
        tokenizer(sample.path),
        start_up(),
    ]
    return [replace(row, targets=(), repeat=1) for row in rows]


def crawl(
    name: str,
    site: Site,
    contenders: Sequence[Contender],
    targets: Sequence[Target] = (),
    *,
    tls: bool = False,
    gzip: bool = False,
) -> Row:
    title = f"Crawl of {site.name}{' over TLS' * tls}{' with gzip' * gzip}"
    return Row(name, title, lambda: served(site, tls=tls, gzip=gzip), contenders, targets)


def own_url(url: str) -> Row:
    """A server that is not ours has no log for us, so the crawlers' own records are compared.

    Wget2 is left out: it writes no such records, and follows redirects to any host.
    """
    crawlers = [crawler for crawler in CRAWLERS if crawler is not c.WGET2]
    return Row("url", f"Crawl of {url}", lambda: nullcontext(Job(url)), crawlers)


def save(site: Site) -> Row:
    targets = [Speed("no slower than Wget2", 1, ("wget2",))]
    title = f"Saving {site.name} to tmpfs"
    return Row("save", title, lambda: served(site), [c.RAWSPIDER_SAVE, c.WGET2_SAVE], targets)


def latency(site: Site) -> Row:
    @contextmanager
    def stage() -> Iterator[Job]:
        with served(site) as job, relay(job.server.port, 0.020, core=cores()[0]) as port:
            yield Job(f"http://{HOST}:{port}{site.start}", job.server, connections=4)

    targets = [
        Time("without pipelining, within 5% of libcurl", 1.05, LIBCURL_PEERS),
        Speed("with pipelining, at least 4x libcurl", 4, LIBCURL_PEERS, c.PIPELINING.name),
    ]
    title = f"Crawl of {site.name}, 20 ms round trip, 4 connections"
    return Row("latency", title, stage, [c.RAWSPIDER, c.PIPELINING, c.LIBCURL, c.PYCURL], targets)


def fetch_only(replies: int) -> Row:
    @contextmanager
    def stage() -> Iterator[Job]:
        with one_file(2000) as job, tempfile.NamedTemporaryFile("w", suffix=".txt") as urls:
            urls.writelines(f"{job.source}?{number}\n" for number in range(replies))
            urls.flush()
            yield Job(urls.name, job.server)

    targets = [Speed("at least 70% of a bare selectors + h11 loop", 0.7, ("h11",))]
    title = f"Fetching {replies:,} replies of 2 kB"
    return Row("fetch", title, stage, [c.RAWSPIDER_LIST, c.H11_LOOP, c.LIBCURL_LIST], targets)


def big_body(mebibytes: int) -> list[Row]:
    size, body = mebibytes << 20, f"body of {mebibytes:,} MiB"
    getters, targets = [c.RAWSPIDER_GET, c.CURL], [Speed("at least 70% of curl", 0.7, ("curl",))]
    return [
        Row("body", f"One {body}", lambda: one_file(size), getters, targets),
        Row("body-tls", f"One {body} over TLS", lambda: one_file(size, tls=True), getters, targets),
        Row(
            "body-save",
            f"Saving a {body}",
            lambda: one_file(size),
            [c.RAWSPIDER_SAVE],
            [Memory(60)],
        ),
    ]


def tokenizer(pages: Path) -> Row:
    def stage() -> AbstractContextManager[Job]:
        if not pages.is_dir():
            raise NotInstalled("a folder of saved pages", "name one with --pages")
        return nullcontext(Job(str(pages.resolve())))

    targets = [Speed("at least 2x selectolax", 2, ("selectolax",))]
    title = "Finding the links in saved pages (one pass, without start-up)"
    contenders = [c.tokenizer("rawspider"), c.tokenizer("selectolax")]
    return Row("tokenizer", title, stage, contenders, targets)


def start_up() -> Row:
    wording = "at most 1.75x the time to import h11, ssl, selectors, argparse and json"
    title, targets = "Start-up: getting one small page", [Time(wording, 1.75, ("python",))]
    return Row("start-up", title, lambda: one_file(2000), [c.RAWSPIDER_GET, c.IMPORTS], targets, 5)


@contextmanager
def served(site: Site, *, tls: bool = False, gzip: bool = False) -> Iterator[Job]:
    with serve(site.folder(), tls=tls, gzip=gzip, core=cores()[0]) as server:
        yield Job(server.origin + site.start, server)


@contextmanager
def one_file(size: int, *, tls: bool = False) -> Iterator[Job]:
    """Serve `size` zeros, from a sparse file that takes no room on the disk."""
    with tempfile.TemporaryDirectory(prefix="rawspider-body-") as folder:
        Path(folder, "body").touch()
        os.truncate(Path(folder, "body"), size)
        with served(Site("one file", Path(folder), "/body"), tls=tls) as job:
            yield job
