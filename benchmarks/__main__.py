"""Race rawspider against other crawlers, on loopback. Linux only.

The exit status is 1 if a command failed or the crawlers fetched different pages. A missed target
and a peer that is not installed are reported, and are not errors.
"""

import argparse
import compileall
import json
import os
import sys
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import chart, machine, report, rows
from benchmarks.race import race
from benchmarks.sites import Site, write_sample
from benchmarks.tools import ROOT, NotInstalled, compiled, cores

VECTORS = Path(os.environ.get("RAWSPIDER_VECTORS", ROOT.parent / "shared" / "vectors"))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", type=names, metavar="A,B", help="run only these rows")
    add("--peers", type=names, metavar="A,B", help="run only these peers beside rawspider")
    add("--list", action="store_true", help="name the rows and their peers, and run nothing")
    add("--rounds", type=count, metavar="N", help="timed runs of each contender (default: 5)")
    add("--slow-rounds", type=count, default=1, metavar="N", help="of Scrapy (default: 1)")
    add("--pages", type=folder, metavar="DIR", help="saved pages for the tokenizer's row")
    add(
        "--out",
        type=Path,
        default=ROOT / "build" / "bench",
        metavar="DIR",
        help="where results.json and chart.svg go (default: build/bench)",
    )
    instead = parser.add_argument_group("instead of the standard rows")
    add = instead.add_mutually_exclusive_group().add_argument
    add("--smoke", action="store_true", help="one small, quick pass, to see that all of it works")
    add("--url", type=seed, help="crawl a site of your own: all of it, many times, at full speed")
    add("--folder", type=folder, metavar="DIR", help="serve a folder of your own, and crawl that")
    instead.add_argument("--tls", action="store_true", help="serve --folder over TLS")
    instead.add_argument("--gzip", action="store_true", help="serve --folder compressed")
    return parser


def names(text: str) -> set[str]:
    return set(text.lower().replace(",", " ").split())


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text).resolve()


def seed(text: str) -> str:
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname:
        raise argparse.ArgumentTypeError(f"{text!r} is not an http or https URL")
    return url._replace(netloc=url.netloc.lower(), path=url.path or "/", fragment="").geturl()


def choose_rows(options: argparse.Namespace, scratch: Path) -> list[rows.Row]:
    """The rows and contenders that the options ask for. Raises ValueError for an unknown name."""
    if (options.tls or options.gzip) and not options.folder:
        raise ValueError("--tls and --gzip go with --folder")
    if options.smoke:
        chosen = rows.smoke_rows(write_sample(scratch))
    elif options.url:
        chosen = [rows.own_url(options.url)]
    elif options.folder:
        site = Site(options.folder.name, options.folder, "/")
        chosen = [
            rows.crawl("folder", site, rows.CRAWLERS, tls=options.tls, gzip=options.gzip),
            rows.tokenizer(options.pages or options.folder),
        ]
    else:
        chosen = rows.standard_rows(options.pages or VECTORS / "pages")

    wanted = pick("row", options.rows, [row.name for row in chosen])
    peers = pick("peer", options.peers, [c.name for row in chosen for c in row.contenders])
    return [
        replace(row, contenders=[c for c in row.contenders if c.ours or c.name in peers])
        for row in chosen
        if row.name in wanted
    ]


def pick(kind: str, wanted: set[str] | None, known: list[str]) -> set[str]:
    if wanted is None:
        return set(known)
    if unknown := wanted - set(known):
        choices = ", ".join(dict.fromkeys(known))
        raise ValueError(f"there is no {kind} {', '.join(sorted(unknown))}; choose from {choices}")
    return wanted


def method(options: argparse.Namespace) -> str:
    warm_up = "without a warm-up" if options.smoke else "after a warm-up"
    shared = " There is only one core, which the server shares." if len(set(cores())) == 1 else ""
    return (
        "Each figure is of a whole process, start-up included, and is the median of "
        f"{options.rounds} interleaved round(s) {warm_up}. Scrapy is slow, so it gets "
        f"{min(options.rounds, options.slow_rounds)} and no warm-up. "
        "Crawls use 16 connections unless their row says otherwise. "
        "The ratio is wall time over rawspider's; the spread is from the fastest run to the "
        f"slowest.{shared}"
    )


def run_row(row: rows.Row, options: argparse.Namespace) -> report.Data:
    rounds = options.rounds * row.repeat
    try:
        compiled("stopwatch")
        with row.stage() as job:
            outcomes = race(job, row.contenders, rounds, options.slow_rounds, not options.smoke)
    except NotInstalled as error:
        return report.summarise(row, [], skipped=str(error))
    return report.summarise(row, outcomes)


def run_rows(chosen: list[rows.Row], options: argparse.Namespace) -> bool:
    """Run and report, saving after each row. Returns whether all the results are sound."""
    for package in ("rawspider", "benchmarks"):  # As an installation would have done.
        compileall.compile_dir(ROOT / package, quiet=1)
    hardware, versions, done = machine.hardware(), machine.versions(), []
    results = {"hardware": hardware, "versions": versions, "method": method(options), "rows": done}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(*(textwrap.fill(text, 100) for text in (hardware, listed, method(options))), sep="\n\n")

    for row in chosen:
        print(f"\n{row.name}: {row.title}", flush=True)
        done.append(run_row(row, options))
        print(*report.row_text(done[-1]), sep="\n", flush=True)
        (options.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        (options.out / "chart.svg").write_text(chart.draw(results), encoding="utf-8")
    print("", *report.summary_text(done), sep="\n")
    print(f"Wrote results.json and chart.svg in {options.out}")
    return all(map(report.is_sound, done))


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    options.rounds = options.rounds or (1 if options.smoke else 5)
    with tempfile.TemporaryDirectory(prefix="rawspider-sample-") as scratch:
        try:
            chosen = choose_rows(options, Path(scratch))
            options.out.mkdir(parents=True, exist_ok=True)
        except (ValueError, OSError) as error:
            parser.error(str(error))
        if options.list:
            for row in chosen:
                peers = ", ".join(c.name for c in row.contenders if not c.ours)
                print(f"{row.name:<13}{row.title}{f' [{peers}]' if peers else ''}")
            return 0
        return 0 if run_rows(chosen, options) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
