"""Whose turn it is: a lane for each host, with its own limit on connections and its own delays."""

from collections import deque
from heapq import heappop, heappush
from itertools import count
from math import inf

# A server may ask us to wait this long. Past it, the host's URLs fail with a named error, since
# obeying would hang the crawl and ignoring it would be rude.
MAX_WAIT = 300.0

# With more hosts than this in the rotation, a host's connection, address and robots.txt would be
# forgotten before its next turn. So then a turn lasts for many requests, and the others wait.
CROWD = 48
TURN = 32

# The gap that a host earns by turning requests away, in seconds. If even the longest is no help
# so many times in a row, the host is down rather than busy, and going slowly would take for ever.
FIRST_GAP, LONGEST_GAP = 0.1, 1.0
HOPELESS = 10


class Lane[Job]:
    __slots__ = (
        "host", "jobs", "has_queue", "held", "active", "limit", "pipelining", "crawl_delay",
        "not_before", "closed_until", "latency", "scheduled", "turn", "gap", "refusals",
    )  # fmt: skip

    def __init__(self, host: str, limit: float) -> None:
        self.host = host
        self.jobs: list[Job] = []  # In hand already, such as retries. They go first.
        self.has_queue = False  # The frontier may have entries for this host.
        self.held = 0  # While this is above zero, no entry is taken from the frontier.
        self.active = 0
        self.limit = limit  # Connections.
        self.pipelining = 1  # Requests on each.
        self.crawl_delay = 0.0
        self.gap = 0.0
        self.refusals = 0  # In a row.
        self.not_before = 0.0
        self.closed_until = 0.0
        self.latency = inf  # The host's usual time to a first byte, at its best.
        self.scheduled = False  # It is in the rotation, or asleep until `not_before`.
        self.turn = 0  # Requests left in its turn.

    def pause(self, seconds: float, now: float) -> None:
        """Keep away from the host, because it asked."""
        if seconds > MAX_WAIT:
            self.closed_until = max(self.closed_until, now + seconds)
        else:
            self.not_before = max(self.not_before, now + seconds)

    def throttle(self, status: int | None) -> None:
        """Find the rate of a host that limits it without saying how long to wait."""
        if status not in (429, 503):
            self.refusals = 0
            self.gap = self.gap * 0.95 if self.gap > FIRST_GAP / 10 else 0.0
        elif not self.gap or self.active == 1:  # The others left before there was a gap.
            self.refusals += 1
            if self.refusals > HOPELESS:
                self.gap = 0.0
            elif self.gap or self.refusals > 1 or status == 429:  # One 503 may be one page's.
                self.gap = min(max(2 * self.gap, FIRST_GAP), LONGEST_GAP)


class Pace[Job]:
    """Hosts take turns. Finding the next one takes the same time however many there are."""

    def __init__(self, per_host: float, delay: tuple[float, float], adaptive: bool) -> None:
        self._per_host = per_host
        self._delay = delay
        self._adaptive = adaptive
        self._lanes: dict[str, Lane[Job]] = {}
        self._rotation: deque[Lane[Job]] = deque()
        self._asleep: list[tuple[float, int, str, Job | None]] = []  # A heap.
        self._order = count()
        self._sweep_at = 4096

    def lane(self, host: str) -> Lane[Job]:
        if (lane := self._lanes.get(host)) is None:
            lane = self._lanes[host] = Lane(host, 1 if self._adaptive else self._per_host)
        return lane

    def has_queue(self, host: str) -> None:
        lane = self.lane(host)
        lane.has_queue = True
        self.offer(lane)

    def offer(self, lane: Lane[Job]) -> None:
        """Put the lane in the rotation, if it has work and room for it."""
        if lane.scheduled or not self._can_start(lane):
            return
        if not lane.turn or len(self._rotation) <= CROWD:
            lane.scheduled = True
            self._rotation.append(lane)
        elif lane.active < lane.pipelining:  # In a crowd, each host has one connection.
            lane.scheduled = True
            self._rotation.appendleft(lane)

    def _can_start(self, lane: Lane[Job]) -> bool:
        # A delay is a gap between requests, so with one there is one request at a time.
        spaced = lane.crawl_delay or lane.gap or self._delay[1]
        limit = 1 if spaced else lane.limit * lane.pipelining
        return lane.active + 1 <= limit and bool(lane.jobs or (lane.has_queue and not lane.held))

    def next(self, now: float) -> Lane[Job] | None:
        """A lane that may start a request now. `offer` it again afterwards."""
        if len(self._lanes) > self._sweep_at:
            self._sweep(now)
        while self._asleep and self._asleep[0][0] <= now:
            _, _, host, job = heappop(self._asleep)
            lane = self.lane(host)
            if job is None:
                lane.scheduled = False
            else:
                lane.jobs.append(job)
            self.offer(lane)
        while self._rotation:
            lane = self._rotation.popleft()
            if lane.not_before > now:
                heappush(self._asleep, (lane.not_before, next(self._order), lane.host, None))
                continue
            lane.scheduled = False
            if self._can_start(lane):
                lane.turn = (lane.turn or TURN) - 1
                return lane
        return None

    def put(self, host: str, job: Job, when: float = 0.0) -> None:
        """Give a job to its host's lane, at `when` or at once."""
        heappush(self._asleep, (when, next(self._order), host, job))

    def rest_of(self, host: str, now: float) -> tuple[float, float]:
        """How long the host must still be left alone, and the gap after each request to it."""
        lane = self.lane(host)
        wait = max(lane.not_before, lane.closed_until, now) - now
        return wait, max(lane.crawl_delay, self._delay[1])

    def next_waking(self) -> float:
        return self._asleep[0][0] if self._asleep else inf

    def finished(self, lane: Lane[Job], now: float, latency: float, overloaded: bool) -> None:
        """A request has ended. `latency` is 0 if it got no reply."""
        lane.active -= 1
        if self._delay[1]:
            from random import uniform

            lane.not_before = max(lane.not_before, now + uniform(*self._delay))
        if lane.crawl_delay or lane.gap:
            lane.pause(max(lane.crawl_delay, lane.gap), now)
        if self._adaptive:
            self._adapt(lane, latency, overloaded)
        self.offer(lane)

    def _adapt(self, lane: Lane[Job], latency: float, overloaded: bool) -> None:
        """As TCP does: add one for each round of good replies, and halve on a sign of overload."""
        if overloaded:
            lane.limit = max(1.0, lane.limit / 2)
        elif latency:
            # The best time drifts up, so that one lucky reply does not set the standard for good.
            lane.latency = min(latency, lane.latency * 1.01)
            holds = latency <= 2 * lane.latency + 0.01
            lane.limit = min(
                max(1.0, lane.limit + (1 if holds else -1) / lane.limit), self._per_host
            )

    def _sweep(self, now: float) -> None:
        """Forget the hosts that have nothing to do and nothing to wait for."""
        self._lanes = {
            host: lane
            for host, lane in self._lanes.items()
            if lane.active or lane.jobs or lane.has_queue or lane.held or lane.scheduled
            or max(lane.not_before, lane.closed_until) > now
        }  # fmt: skip
        self._sweep_at = max(4096, 2 * len(self._lanes))
