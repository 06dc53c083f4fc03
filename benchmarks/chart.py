"""Draw results as SVG bars, a panel for each row.

To draw some rows of an earlier run: python -m benchmarks.chart results.json ROW... > chart.svg
"""

import json
import sys
import textwrap
from collections.abc import Iterator
from html import escape
from itertools import batched
from pathlib import Path

from benchmarks.report import Data, duration

MARGIN, PANEL, GUTTER = 28, 440, 32
LABELS, BARS = 160, 164  # The widths of a panel's first two columns. The figures get the rest.
LINE, NOTE = 22, 17
NOTE_LENGTH = 70  # Characters that fit across a panel.

# The chart has a background of its own, so it can be read where the page's theme is not the
# system's. No colour carries a meaning that the text does not also give.
STYLE = """
svg { --paper: #fff; --edge: #d8dee4; --ink: #1f2328; --faint: #59636e; --peer: #b4bdc8;
      --ours: #0969da; --met: #1a7f37; --missed: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --edge: #30363d; --ink: #e6edf3; --faint: #9198a1; --peer: #4b5563;
        --ours: #4493f8; --met: #3fb950; --missed: #f0883e }
}
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif;
       fill: var(--ink); font-variant-numeric: tabular-nums }
.paper { fill: var(--paper); stroke: var(--edge) } .gap { fill: var(--paper) }
.heading { font-size: 19px; font-weight: 700 } .title { font-size: 13px; font-weight: 700 }
.note { font-size: 11px; fill: var(--faint) } .end { text-anchor: end }
.met { fill: var(--met) } .missed { fill: var(--missed) }
rect.peer { fill: var(--peer) } rect.ours { fill: var(--ours) } text.ours { font-weight: 700 }
"""


def draw(results: Data) -> str:
    rows = [row for row in results["rows"] if not row["skipped"]]
    columns = 2 if len(rows) > 1 else 1
    width = 2 * MARGIN + columns * (PANEL + GUTTER) - GUTTER
    parts = [
        text(MARGIN, 42, "rawspider and its peers", "heading"),
        text(
            MARGIN, 62, "Median wall time, and its ratio to rawspider's. Shorter is better.", "note"
        ),
    ]
    top = 104
    for pair in batched(rows, columns, strict=False):
        panels = [panel(row) for row in pair]
        for column, (drawing, _) in enumerate(panels):
            left = MARGIN + column * (PANEL + GUTTER)
            parts.append(f'<g transform="translate({left} {top})">\n{drawing}\n</g>')
        top += max(height for _, height in panels) + 38
    for line in textwrap.wrap(results["hardware"], NOTE_LENGTH * columns):
        parts.append(text(MARGIN, top, line, "note"))
        top += NOTE
    height = top + 6
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img">',
            f"<title>Wall time of rawspider and its peers</title><style>{STYLE}</style>",
            f'<rect class="paper" x="1" y="1" width="{width - 2}" height="{height - 2}" rx="9"/>',
            *parts,
            "</svg>\n",
        ]
    )


def panel(row: Data) -> tuple[str, int]:
    """The drawing of one row, and its height."""
    ran = [contender for contender in row["contenders"] if contender["state"] == "ran"]
    # A slow peer would flatten everyone else, so its bar is drawn broken if it does not fit.
    quick = [contender["wall"] for contender in ran if not contender["slow"]]
    longest = max((contender["wall"] for contender in ran), default=0)
    scale = min(longest, 1.3 * max(quick, default=longest))

    title = row["title"] if len(row["title"]) < 64 else row["title"][:62] + "…"
    parts, y = [text(0, 0, title, "title")], 2
    for contender in row["contenders"]:
        y += LINE
        parts += bar(contender, y, scale, row["contenders"][0].get("wall"))
    y += 4
    for note, style in notes(row):
        for line in textwrap.wrap(note, NOTE_LENGTH):
            y += NOTE
            parts.append(text(0, y, line, f"note {style}"))
    return "\n".join(parts), y


def bar(contender: Data, y: int, scale: float, first: float | None) -> Iterator[str]:
    side = "ours" if contender["ours"] else "peer"
    yield text(0, y, contender["label"], side)
    if contender["state"] != "ran":
        yield text(LABELS + 12, y, contender["state"], "note")
        return
    wall, left = contender["wall"], LABELS + 12
    length = max(2, BARS * min(wall / scale, 1))
    yield f'<rect class="{side}" x="{left}" y="{y - 11}" width="{length:.1f}" height="14" rx="3"/>'
    if wall > scale:
        yield f'<path class="gap" d="M{left + BARS - 18} {y - 12}h4l-6 16h-4z"/>'
    yield text(left + length + 6, y, duration(wall), side)
    if first and wall != first:
        yield text(PANEL, y, f"{wall / first:.{2 if wall < 10 * first else 0}f}×", "note end")


def notes(row: Data) -> Iterator[tuple[str, str]]:
    if row["pages"]["verdict"] not in ("same", "not compared"):
        yield f"Not comparable (pages: {row['pages']['verdict']})", "missed"
    for target in row["targets"]:
        if (verdict := target["verdict"]) != "not judged":
            yield f"{verdict.title()}: {target['target']} ({target['figure']})", verdict


def text(x: float, y: float, content: str, style: str) -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y:.0f}">{escape(content)}</text>'


def main(path: str, *names: str) -> None:
    results = json.loads(Path(path).read_bytes())
    rows = {row["name"]: row for row in results["rows"]}
    if unknown := set(names) - rows.keys():
        sys.exit(f"{path} has no row {', '.join(sorted(unknown))}; it has {', '.join(rows)}")
    print(draw(results | {"rows": [rows[name] for name in names or rows]}), end="")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
