"""The result of a row: first as plain data, which is the JSON, and from that as text."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.race import Failed, Outcome, differences
from benchmarks.rows import Row
from benchmarks.targets import Target

type Data = dict[str, Any]

EXAMPLES = 5  # Of the requests that differ. The JSON has them all.


def summarise(row: Row, outcomes: Sequence[Outcome], skipped: str | None = None) -> Data:
    pages = compare_pages([o for o in outcomes if o.fetched and not o.problem])
    return {
        "name": row.name,
        "title": row.title,
        "skipped": skipped,
        "contenders": [describe(outcome) for outcome in outcomes],
        "pages": pages,
        "targets": [judge(target, outcomes, pages) for target in row.targets],
    }


def describe(outcome: Outcome) -> Data:
    contender = outcome.contender
    data = {key: getattr(contender, key) for key in ("name", "label", "ours", "slow")}
    if outcome.problem:
        state = "failed" if isinstance(outcome.problem, Failed) else "not installed"
        return data | {"state": state, "problem": str(outcome.problem)}
    runs = [run._asdict() for run in outcome.runs]
    return data | {"state": "ran", **outcome.median._asdict(), "runs": runs}


def compare_pages(outcomes: Sequence[Outcome]) -> Data:
    found = differences(outcomes)
    requests = outcomes[0].fetched[0] if outcomes else {}
    if found:
        verdict = "different"
    elif outcomes and not any(request.split()[2].startswith("2") for request in requests):
        verdict = "nothing fetched"  # Crawlers that all fail at the seed agree, too.
    else:
        verdict = "same" if len(outcomes) > 1 else "not compared"
    return {
        "verdict": verdict,
        "requests": sum(requests.values()),
        "differences": [difference._asdict() for difference in found],
    }


def judge(target: Target, outcomes: Sequence[Outcome], pages: Data) -> Data:
    """A target is judged only if all whom it names ran, and did the same work."""
    medians = {o.contender.name: o.median for o in outcomes if not o.problem}
    named = {target.subject, *target.rivals}
    if absent := named - medians.keys():
        verdict, figure = "not judged", f"no figure for {' or '.join(sorted(absent))}"
    elif pages["verdict"] == "nothing fetched":
        verdict, figure = "not judged", "nothing was fetched"
    elif any(difference["name"] in named for difference in pages["differences"]):
        verdict, figure = "not judged", "the pages differ"
    else:
        figure, met = target.judge(medians)
        verdict = "met" if met else "missed"
    return {"target": target.wording, "verdict": verdict, "figure": figure}


def is_sound(row: Data) -> bool:
    """Whether the row's figures can be believed. A missed target is a sound result."""
    failed = any(contender["state"] == "failed" for contender in row["contenders"])
    return not failed and row["pages"]["verdict"] in ("same", "not compared")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.{2 + (seconds < 1)}f} s"


def row_text(row: Data) -> Iterator[str]:
    if row["skipped"]:
        yield f"  skipped: {row['skipped']}"
        return
    yield from table(row["contenders"])
    yield from pages_text(row["pages"])
    for target in row["targets"]:
        yield f"  {target['verdict']}: {target['target']} ({target['figure']})"


def table(contenders: Sequence[Data]) -> Iterator[str]:
    line = "  {:<26}{:>10}{:>8}{:>10}{:>10}{:>8}{:>6}".format
    yield line("", "wall", "spread", "CPU", "memory", "ratio", "runs")
    first = contenders[0].get("wall")
    for contender in contenders:
        if contender["state"] != "ran":
            failed = "FAILED: " if contender["state"] == "failed" else ""
            problem = contender["problem"].replace("\n", "\n      ")
            yield f"  {contender['label']:<26}{failed}{problem}"
            continue
        wall, walls = contender["wall"], [run["wall"] for run in contender["runs"]]
        yield line(
            contender["label"],
            duration(wall),
            f"{(max(walls) - min(walls)) / wall:.0%}" if len(walls) > 1 else "",
            duration(contender["cpu"]),
            f"{contender['memory'] / 1e6:.1f} MB",
            f"{wall / first:.2f}x" if first else "",
            len(walls),
        )


def pages_text(pages: Data) -> Iterator[str]:
    if pages["verdict"] == "same":
        yield f"  same pages: all made the same requests ({pages['requests']:,}) in every run"
    elif pages["verdict"] == "nothing fetched":
        yield "  NOTHING FETCHED: no request got a 2xx reply"
    for difference in pages["differences"]:
        missing, extra = difference["missing"], difference["extra"]
        yield (
            f"  DIFFERENT PAGES: beside {difference['reference']}, {difference['name']} "
            f"left out {len(missing):,} and added {len(extra):,}"
        )
        yield from (f"    - {request!a}" for request in missing[:EXAMPLES])
        yield from (f"    + {request!a}" for request in extra[:EXAMPLES])


def summary_text(rows: Sequence[Data]) -> Iterator[str]:
    """Every target on one screen, and the rows whose figures are not to be believed."""
    for row in rows:
        for target in row["targets"]:
            yield f"{target['verdict']:<12}{row['name']:<13}{target['target']}: {target['figure']}"
    if unsound := [row["name"] for row in rows if not is_sound(row)]:
        yield f"A command failed, or the pages differ, in: {', '.join(unsound)}"
