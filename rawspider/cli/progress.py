"""What a crawl tells the person at the terminal: a live line, and a summary at the end."""

import os
import sys
from collections import Counter
from typing import TextIO

from rawspider import Summary
from rawspider.output.terminal import Paint, counted, human_size, printable

LISTED = 20  # Broken links, unless finding them was the purpose of the crawl.
_HINTS = {
    "logout": "logout links were not followed, so that the session would last",
    "trap": "paths that repeat themselves were cut off (see --max-repeats)",
}


def _rate(summary: Summary) -> str:
    seconds = summary.elapsed or 1
    pages = summary.pages / seconds
    return f"{pages:,.{0 if pages >= 10 else 1}f} pages/s, {human_size(summary.size / seconds)}/s"


class ProgressLine:
    def __init__(self, shown: bool) -> None:
        self.shown = shown and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn = False

    def show(self, summary: Summary) -> None:
        minutes, seconds = divmod(int(summary.elapsed), 60)
        line = (
            f"{minutes}:{seconds:02}  {counted(summary.pages, 'page')}, {summary.queued:,} to go, "
            f"{summary.broken_count:,} broken, {human_size(summary.size)}  ({_rate(summary)})"
        )
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r{line[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = True

    def clear(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False


def closing_summary(summary: Summary, list_all: bool, stream: TextIO | None = None) -> str:
    paint = Paint((stream or sys.stderr).isatty())
    totals = (
        f"{counted(summary.pages, 'page')}, {human_size(summary.size)} in {summary.elapsed:.2f} s"
    )
    over = counted(summary.connections, "connection")
    lines = ["", f"{paint(totals, 'bold')} ({_rate(summary)}) over {over}"]

    def row(title: str, text: str) -> None:
        if text:
            lines.append(f"  {paint(title.ljust(8), 'dim')} {text}")

    def tally(counter: Counter[str]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counter.most_common())

    row("resumed", f"after {counted(summary.earlier_pages, 'page')}" if summary.resumed else "")
    row("status", ", ".join(f"{n:,} x {status}" for status, n in sorted(summary.statuses.items())))
    row("errors", tally(summary.errors))
    row("retries", f"{summary.retries:,}" if summary.retries else "")
    row("notes", tally(summary.notes))
    row("saved", counted(summary.saved, "file") if summary.saved else "")
    row("skipped", tally(summary.skips))
    for reason, hint in _HINTS.items():
        row("", hint if summary.skips[reason] else "")
    if summary.statuses[429] or summary.statuses[503] > 1:
        row("", "a server may be limiting the rate: try --delay")
    if summary.stopped_by:
        limit = "--" + summary.stopped_by.replace("_", "-")
        row("stopped", f"at {limit}, with {counted(summary.queued, 'URL')} to go")

    if summary.broken_count:
        lines += ["", paint(counted(summary.broken_count, "broken link"), "red")]
        listed = summary.broken if list_all else summary.broken[:LISTED]
        for url, referrer, cause in listed:
            lines.append(f"  {printable(url)}  {paint(printable(cause), 'red')}")
            if referrer:
                lines.append(paint(f"    linked from {printable(referrer)}", "dim"))
        if more := summary.broken_count - len(listed):
            lines.append(f"  and {more:,} more, which are in the records")
    return "\n".join(lines)
