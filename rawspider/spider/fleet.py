"""One worker's part in a crawl that several share."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from rawspider.frontier import Entry
from rawspider.frontier.redis import RedisFrontier
from rawspider.output import Output
from rawspider.output.summary import Summary
from rawspider.page import Skipped
from rawspider.policy.pace import Pace
from rawspider.spider.checkpoints import StoredKeeper
from rawspider.spider.fetch import Fetch
from rawspider.spider.intake import Intake, mark_of
from rawspider.spider.options import Options
from rawspider.spider.session import Session

SOONEST = 0.01  # Seconds between commits, for a worker that has run out of entries.
BEAT = 1.0  # Seconds without a commit after which the leases are renewed by themselves.
# A worker leases more hosts than it has connections, for some will be resting between requests.
MIN_HOSTS, MAX_HOSTS = 256, 4096


class BatchedIntake(Intake):
    """Puts admission off until `settle`, so that one question to Redis serves many pages."""

    def __init__(
        self, options: Options, frontier: RedisFrontier, on_skip: Callable[[Skipped], None]
    ) -> None:
        super().__init__(options, frontier, on_skip)
        self.known = frontier.recent.identities
        self.waiting: deque[Callable[[], object]] = deque()
        self._foresee = frontier.foresee
        self._questions: set[str] = set()
        self._settling = False

    def _put_off(self, step: Callable[[], object], *questions: str) -> None:
        if self._settling:
            step()
        else:
            self.waiting.append(step)
            self._questions.update(questions)

    def admit(self, entry: Entry) -> str | None:
        questions = entry.identity, mark_of(entry.url, None)
        self._put_off(partial(super().admit, entry), *questions)
        return "queue_full" if self._options.max_queue else None  # For all that we know yet.

    def refuse_if_new(self, url: str, referrer: str | None, reason: str) -> None:
        step = partial(super().refuse_if_new, url, referrer, reason)
        self._put_off(step, url, mark_of(url, reason))

    def refuse(self, url: str, referrer: str | None, reason: str) -> None:
        self._put_off(partial(super().refuse, url, referrer, reason), mark_of(url, reason))

    def settle(self) -> None:
        self._foresee(self._questions)
        self._questions.clear()
        self._settling = True
        try:
            while self.waiting:
                self.waiting.popleft()()
        finally:
            self._settling = False


class FleetKeeper(StoredKeeper):
    interval = 0.1

    def __init__(self, session: Session, summary: Summary, stopping: Callable[[], bool]) -> None:
        super().__init__(session, summary, stopping)
        assert isinstance(self._store, RedisFrontier)
        self._redis = self._store
        self._unreported: deque[Skipped] = deque()
        self._last_commit = self._last_beat = 0.0
        self._patient = True

    def new_intake(self, on_skip: Callable[[Skipped], None]) -> Intake:
        self._intake = BatchedIntake(self._options, self._redis, on_skip)
        return self._intake

    @contextmanager
    def running(
        self, seeds: Sequence[Entry], intake: Intake, pace: Pace[Any], outputs: Sequence[Output]
    ) -> Iterator[None]:
        link, options = self._redis.link, self._options
        self._pace = pace
        hosts = min(max(MIN_HOSTS, 2 * options.connections), MAX_HOSTS)
        self._redis.work_on(int(hosts), options.max_pages)
        link.tell = self._session.notice
        link.is_patient = lambda: self._patient and not (self._stopping() or sys.is_finalizing())
        try:
            with super().running(seeds, intake, pace, outputs):
                try:
                    yield
                except BaseException:
                    self._patient = False
                    raise
        finally:
            self._patient = False
        self._report_refusals()

    def before_request(self, fetch: Fetch) -> bool:
        """A worker that was taken for dead may wake up holding what another has sent since."""
        return super().before_request(fetch) and not self._redis.is_forestalled(fetch.entry)

    def report(self, skipped: Skipped) -> None:
        """Later, for this may be the clerk's thread, in which the user's code must not run."""
        if self._options.on_skip:
            self._unreported.append(skipped)

    def _report_refusals(self) -> None:
        while self._unreported:
            super().report(self._unreported.popleft())

    def tend(self) -> None:
        super().tend()
        self._report_refusals()

    def patience(self) -> float:
        return max(0.0, self._next_commit() - monotonic())

    def _is_due(self) -> bool:
        return monotonic() >= self._next_commit()

    def _next_commit(self) -> float:
        if self._intake.waiting and not any(self._redis.counts()[:2]):
            return -inf  # Or the crawl would seem to be over.
        if self._redis.is_running_dry:
            return min(self._due, self._last_commit + SOONEST)
        return self._due

    def _commit(self, facts: dict[str, Any] | None = None) -> None:
        redis, pace, state = self._redis, self._pace, self._state
        was_sound, state.sound = state.sound, False
        self._intake.settle()
        now = monotonic()
        for host in redis.leases:
            redis.rest(host, *pace.rest_of(host, now))
        super()._commit(facts)
        self._last_commit = self._last_beat = now = monotonic()
        for host, wait in redis.leases.items():
            if wait:
                pace.lane(host).pause(wait, now)
        state.sound = was_sound

    def _commit_last(self) -> None:
        self._redis.work_on(0)
        self._commit()
        self._summary.queued = self._redis.counts().queued

    def _keep_alive(self) -> None:
        if monotonic() > self._last_beat + BEAT:
            self._last_beat = monotonic()
            self._redis.beat()
