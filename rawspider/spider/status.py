"""How far a stored crawl has got, for someone who is not running it."""

import os
from typing import NamedTuple

from rawspider.output.summary import MAX_LISTED, Broken, Summary


class Status(NamedTuple):
    seeds: str  # The first, and how many more there are.
    workers: int  # Processes that are crawling it now.
    finished: bool
    summary: Summary  # Of the whole crawl, as of the last commit.


def status(state: str | os.PathLike[str]) -> Status:
    """Look at a stored crawl, which may be running. Raises StateError if it cannot be read."""
    from rawspider.frontier.store import BEGUN, store_at
    from rawspider.spider.state import seeds_in

    seen = store_at(os.fspath(state)).inspect([BEGUN, "elapsed", "seed_failure"], MAX_LISTED)
    summary = Summary()
    summary.set_tally(seen.totals)
    summary.queued, summary.elapsed = seen.queued, seen.facts.get("elapsed", 0.0)
    summary.seed_failure = seen.facts.get("seed_failure")
    summary.broken = [Broken(*failure[:3]) for failure in seen.failures]
    seeds = seeds_in(seen.terms["seeds"]) if "seeds" in seen.terms else "none"
    return Status(seeds, seen.workers, BEGUN in seen.facts and not seen.queued, summary)
