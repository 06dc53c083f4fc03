"""`rawspider crawl`."""

import re
import sys
from contextlib import closing

from rawspider import InvalidURL, parse_url
from rawspider.cli.console import Arguments, Failure, UsageError, read_file, spider_from, tell
from rawspider.cli.progress import ProgressLine, closing_summary
from rawspider.output.sink import Sink
from rawspider.output.terminal import counted

_FILE_WITH_SPACES = r"(?!.* (?:https?://|#)).*\.\w{2,5}"


def run(options: Arguments) -> int:
    seeds: list[str] = options.pop("urls", [])
    for name in options.pop("input_file", ()):
        seeds += read_seeds(name)
    if not seeds:
        raise UsageError("give a URL to crawl, or -i FILE (see rawspider crawl --help)")
    return crawl(seeds, options)


def read_seeds(name: str) -> list[str]:
    """One URL a line. Blank lines and comments are passed over."""
    try:
        lines = read_file(name).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}, line {number}: not UTF-8; save the file as UTF-8") from None
    seeds: list[str] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            try:
                seeds.append(_seed_on(line))
            except InvalidURL as error:
                raise UsageError(f"{name}, line {number}: {error}") from None
    if not seeds:
        raise UsageError(f"{name} holds no URL")
    return seeds


def _seed_on(line: str) -> str:
    # Each of these would pass for a URL, and quietly fetch something that was not meant.
    if "\t" in line or (" " in line and not re.fullmatch(_FILE_WITH_SPACES, line)):
        raise InvalidURL("there is more than a URL on this line; a space in a URL is written %20")
    if line.isalnum() and line.lower() != "localhost":
        raise InvalidURL(f"{line!r} looks like a heading; if it is a host, write http://{line}/")
    return parse_url(line)


def crawl(seeds: list[str], options: Arguments) -> int:
    quiet, fail = options.pop("quiet", False), options.pop("fail", False)
    outputs = [sys.stdout if name == "-" else name for name in options.get("output", ["-"])]
    options["output"] = outputs
    if pairs := options.get("fields"):
        options["fields"] = dict(pairs)
        if len(options["fields"]) < len(pairs):
            raise UsageError("each --field needs a name of its own")

    # At the end of a pipe, the records may reach this terminal at moments that we cannot know.
    piped = sys.stdout in outputs and not (sys.stdout.isatty() or Sink(sys.stdout).is_file)
    progress = ProgressLine(shown=not (quiet or piped or options.get("verbose")))
    shares_terminal = progress.shown and sys.stdout in outputs and sys.stdout.isatty()
    if progress.shown:
        options["on_progress"] = progress.show
    if shares_terminal and options.get("show_skipped"):
        options["on_skip"] = lambda _: progress.clear()

    def notice(message: str) -> None:
        progress.clear()
        tell(message)

    spider = spider_from(options | {"on_notice": notice})
    try:
        pages = spider.crawl(*seeds)
    except ValueError as error:
        raise UsageError(str(error)) from None
    summary, list_all = spider.summary, fail or spider.options.check
    try:
        with closing(pages):
            for _ in pages:
                if shares_terminal:  # The page's record comes next.
                    progress.clear()
    except KeyboardInterrupt:
        progress.clear()
        if not quiet and summary.pages:
            print(closing_summary(summary, list_all), file=sys.stderr)
        raise
    finally:
        progress.clear()

    nothing_to_do = summary.resumed and summary.pages == summary.earlier_pages
    if not summary.answered and (summary.seed_failure or not summary.pages):
        cause = summary.seed_failure or "the crawl ended before any seed was answered"
        stale = nothing_to_do and summary.broken_count
        raise Failure(f"{cause} (in an earlier run: see --retry-failed)" if stale else cause)
    if nothing_to_do and not summary.queued and not quiet:
        tell("this crawl is finished already; to crawl again, remove its state or name another")
    if not quiet:
        print(closing_summary(summary, list_all), file=sys.stderr)
    if dropped := summary.skips["queue_full"]:
        tell(f"--max-queue was reached: {counted(dropped, 'URL')} found no room")
    if fail and summary.broken_count:
        if quiet:
            tell(counted(summary.broken_count, "broken link"))
        return 1
    return 0
