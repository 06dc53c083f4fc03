"""What each feature costs, at a size and at ten times that: python -m benchmarks.features.

The site is a made-up shop, with markup unlike that of the documentation sites. Each feature is
timed through the command line and through the API, and must fetch every page.
"""

import argparse
import compileall
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.contenders import rawspider
from benchmarks.nginx import HOST, Nginx, free_ports, serve
from benchmarks.race import TMPFS, measure
from benchmarks.tools import ROOT, cores, program

type Options = dict[str, Any]

API = "import json, sys, rawspider; rawspider.Spider(**json.loads(sys.argv[1])).run(sys.argv[2])"
PAGE = """<!doctype html><html lang=en><head><meta charset={charset}><title>{word} {n}</title>
<link rel=stylesheet href="/shop.css"><script>var item = {{"id": {n}, "more": "<b>"}};</script>
</head><body><h1 style="margin: 0">{word} {n}</h1><ul>{cards}</ul></body></html>"""
CARD = """
<li data-id='{n}' class='card item'><a data-track="card" href='{link}'><img alt="{word} > {n}"
  src="/logo.png" loading=lazy></a><p>{word} {word} {word}, from <b class=price>{n}.50</b>
  <svg viewBox="0 0 8 8"><path d="M0 0h8v8z"/></svg><!-- card {n} --></p></li>"""


def build_shop(folder: Path, kind: str, pages: int, origin: str) -> None:
    """Every page links to the next and to 39 others, in the manner that `kind` names."""
    charset, word = ("gbk", "茶叶") if kind == "legacy" else ("utf-8", "Tea")

    def link(n: int) -> str:
        if kind == "queries":
            return f"{origin}/{kind}/{n % 50}/{word}-{n}.html?ref=card&amp;sort=a b&amp;id={n}"
        return f"../{n % 50}/{word}-{n}.html"

    chance = random.Random(pages)
    for n in range(pages):
        others = [(n + 1) % pages, *(chance.randrange(pages) for _ in range(39))]
        cards = "".join(CARD.format(n=other, link=link(other), word=word) for other in others)
        (path := folder / kind / str(n % 50) / f"{word}-{n}.html").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(PAGE.format(charset=charset, word=word, n=n, cards=cards), charset)
    (folder / kind / "0" / "index.html").write_text(
        f"<meta charset={charset}><a href='{link(0)}'>", charset
    )


def features(home: Path, proxy: str) -> dict[str, tuple[str, Options]]:
    """For each, the kind of site and the options."""
    cookies = "".join(f"{HOST}\tFALSE\t/\tFALSE\t0\tname{n}\tvalue{n}\n" for n in range(20))
    (home / "cookies").write_text(cookies)
    on_plain: dict[str, Options] = {
        "text": {},
        "jsonl": {"format": "jsonl"},
        "csv": {"format": "csv"},
        "assets": {"assets": True},
        "check": {"check": True},
        "max-depth": {"max_depth": 10_000},
        "field": {"fields": {"title": "h1", "price": ".price"}},
        "cookies": {"cookies": str(home / "cookies")},
        "proxy": {"proxy": proxy},
        "save": {"save": "saved"},
        "convert-links": {"save": "saved", "convert_links": True},
        "verbose": {"verbose": 1},
        "trace": {"trace": "trace"},
        "warc": {"warc": "a.warc.gz"},
        "replay": {"replay": str(home / "a.warc.gz")},
        "har": {"har": "a.har"},
        "report": {"report": "a.html"},
        "state": {"state": "state"},
    }
    others = {"legacy charset": ("legacy", {}), "absolute links, queries": ("queries", {})}
    return {name: ("plain", options) for name, options in on_plain.items()} | others


def flags_for(options: Options) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + {"cookies": "cookie"}.get(name, name).replace("_", "-")
        if name == "fields":
            yield from (f"--field={key}={css}" for key, css in value.items())
        else:
            yield flag if value is True or name == "verbose" else f"{flag}={value}"


def seconds(command: list[str], pages: int, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=TMPFS) as name:
            times.append(measure(command, Path(name)).wall)
            if (records := Path(name, "out").read_bytes().count(b"\n")) < pages:
                sys.exit(f"only {records} of {pages} pages were fetched by {command}")
    return statistics.median(times)


@contextmanager
def socks_proxy() -> Iterator[str]:
    port = str(free_ports()[0])
    command = ["taskset", "-c", str(cores()[0]), program("microsocks"), "-i", HOST, "-p", port]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(0.2)
            yield f"socks5h://{HOST}:{port}"
        finally:
            process.kill()


def time_all(pages: int, chosen: list[str], rounds: int) -> dict[str, tuple[float, float]]:
    """Seconds through the command line and through the API, for each feature."""
    results = {}
    with tempfile.TemporaryDirectory(dir=TMPFS) as name, socks_proxy() as proxy:
        (site := Path(name, "site")).mkdir()
        (site / "shop.css").write_text("body { background: url(logo.png) }")
        (site / "logo.png").write_bytes(bytes(1000))
        with serve(site, core=cores()[0]) as server:
            for kind in "plain", "legacy", "queries":
                build_shop(site, kind, pages, server.origin)
            record = rawspider("crawl", _seed(server, "plain"), "-q", "--warc", "a.warc.gz")
            measure(record, Path(name))
            for feature, (kind, options) in features(Path(name), proxy).items():
                if chosen and feature not in chosen:
                    continue
                seed, options = _seed(server, kind), {"per_host": 16, "output": "out"} | options
                cli = rawspider("crawl", seed, "-q", *flags_for(options))
                api = [sys.executable, "-c", API, json.dumps(options), seed]
                results[feature] = seconds(cli, pages, rounds), seconds(api, pages, rounds)
    return results


def _seed(server: Nginx, kind: str) -> str:
    return f"{server.origin}/{kind}/0/"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help="only these")
    parser.add_argument("--pages", type=int, default=1000, help="the smaller size")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    compileall.compile_dir(ROOT / "rawspider", quiet=1)
    small, large = (
        time_all(n, given.features, given.rounds) for n in (given.pages, 10 * given.pages)
    )
    print(f"| Seconds | {given.pages:,} pages | API | {10 * given.pages:,} pages | API | Growth |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in small:
        figures = " | ".join(f"{figure:.2f}" for figure in (*small[name], *large[name]))
        print(f"| {name} | {figures} | {large[name][0] / small[name][0]:.1f}x |")


if __name__ == "__main__":
    main()
