"""Run the contenders of one row in turn, and keep what each cost and what it fetched."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import RECORDS, Contender, Job
from benchmarks.tools import ROOT, NotInstalled, compiled, cores

TMPFS = "/dev/shm"  # Output goes to memory, so that no disk is measured.
TIME_LIMIT = 900  # Seconds for one run: several times what the slowest peer needs.

# Wget2's "a server answered with an error", which a site with one broken link gives.
WGET2_HTTP_ERROR = 8


class Failed(Exception):
    """A command did not run to a good end."""


class Figures(NamedTuple):
    wall: float
    cpu: float
    memory: float  # Peak resident bytes.


@dataclass
class Outcome:
    """How one contender fared."""

    contender: Contender
    runs: list[Figures] = field(default_factory=list)
    fetched: list[Counter[str]] = field(default_factory=list)  # For each run, the warm-up too.
    problem: NotInstalled | Failed | None = None

    @property
    def median(self) -> Figures:
        return Figures(*map(statistics.median, zip(*self.runs, strict=True)))


def race(
    job: Job, contenders: Sequence[Contender], rounds: int, slow_rounds: int, warm_up: bool = True
) -> list[Outcome]:
    """Interleave the contenders, so that a busy moment on the machine falls on all alike."""
    outcomes = [Outcome(contender) for contender in contenders]
    for number in range(0 if warm_up else 1, rounds + 1):
        for outcome in outcomes:
            if outcome.problem or (outcome.contender.slow and not 1 <= number <= slow_rounds):
                continue
            try:
                figures, fetched = run(outcome.contender, job)
            except (NotInstalled, Failed) as problem:
                outcome.problem = problem
                continue
            if outcome.contender.fetches:
                outcome.fetched.append(fetched)
            if number > 0:
                outcome.runs.append(figures)
    return outcomes


def run(contender: Contender, job: Job) -> tuple[Figures, Counter[str]]:
    """Run a contender once, in an empty folder."""
    command = contender.command(job)
    if job.server:
        job.server.take_requests()  # A run that failed leaves its own behind.
    with tempfile.TemporaryDirectory(prefix="rawspider-run-", dir=TMPFS) as name:
        folder = Path(name)
        figures = measure(command, folder)
        if contender.times_itself:
            seconds = float((folder / RECORDS).read_text())
            figures = figures._replace(wall=seconds, cpu=seconds * figures.cpu / figures.wall)
        if not contender.fetches:
            return figures, Counter()
        return figures, job.server.take_requests() if job.server else recorded(folder / RECORDS)


def measure(command: list[str], folder: Path) -> Figures:
    """Time a whole process on the client's core."""
    stopwatch = [compiled("stopwatch"), str(cores()[1]), str(TIME_LIMIT), "figures"]
    # No proxy, no configuration file, and no variable that changes how Python runs.
    environment = {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8"}
    with open(folder / RECORDS, "wb") as stdout:
        process = subprocess.run(
            [*stopwatch, *command],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    status = process.returncode
    if status == 128 + signal.SIGALRM:
        raise Failed(f"stopped after {TIME_LIMIT} s")
    if status and (Path(command[0]).name, status) != ("wget2", WGET2_HTTP_ERROR):
        raise Failed("\n".join([f"exit status {status}", *process.stderr.splitlines()[-8:]]))
    return Figures(*map(float, (folder / "figures").read_text().split()))


def recorded(path: Path) -> Counter[str]:
    """What a crawler says that it fetched, for when the server's log is not ours to read."""
    try:
        records = map(json.loads, path.read_text(errors="replace").splitlines())
        return Counter(f"GET {record['url']} {record['status']}" for record in records)
    except json.JSONDecodeError as error:
        raise Failed(f"wrote a record that is not JSON: {error.doc!r}") from None


class Difference(NamedTuple):
    """How one contender's requests depart from those of the reference."""

    name: str
    reference: str
    missing: list[str]
    extra: list[str]


def differences(outcomes: Sequence[Outcome]) -> list[Difference]:
    """Hold every run to the first run of the first contender. A repeated request is an extra."""
    found = []
    for outcome in outcomes:
        expected, reference = outcomes[0].fetched[0], outcomes[0].contender.name
        if odd := [fetched for fetched in outcome.fetched if fetched != expected]:
            missing, extra = (expected - odd[0]).elements(), (odd[0] - expected).elements()
            name = outcome.contender.name
            found.append(Difference(name, reference, sorted(missing), sorted(extra)))
    return found
