"""What rawspider aims for, and whether the medians of one run get there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.race import Figures


class Verdict(NamedTuple):
    figure: str
    met: bool


@dataclass(frozen=True)
class Speed:
    """The subject is at least `factor` times as fast as the fastest of its rivals."""

    wording: str
    factor: float
    rivals: tuple[str, ...]
    subject: str = "rawspider"

    def judge(self, medians: Mapping[str, Figures]) -> Verdict:
        ratio = min(medians[name].wall for name in self.rivals) / medians[self.subject].wall
        figure = f"{ratio:.2f}x the speed" if ratio >= 1 else f"{ratio:.0%} of the speed"
        return Verdict(figure, ratio >= self.factor)


@dataclass(frozen=True)
class Time:
    """The subject takes at most `factor` times as long as the fastest of its rivals."""

    wording: str
    factor: float
    rivals: tuple[str, ...]
    subject: str = "rawspider"

    def judge(self, medians: Mapping[str, Figures]) -> Verdict:
        ratio = medians[self.subject].wall / min(medians[name].wall for name in self.rivals)
        return Verdict(f"{ratio:.2f}x the time", ratio <= self.factor)


@dataclass(frozen=True)
class Memory:
    """The subject's peak resident memory is under a limit."""

    megabytes: int
    rivals: tuple[str, ...] = ()
    subject: str = "rawspider"

    @property
    def wording(self) -> str:
        return f"peak memory under {self.megabytes} MB"

    def judge(self, medians: Mapping[str, Figures]) -> Verdict:
        peak = medians[self.subject].memory / 1e6
        return Verdict(f"{peak:.1f} MB", peak < self.megabytes)


type Target = Speed | Time | Memory
