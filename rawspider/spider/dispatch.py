"""From the frontier to the wire: starting what is allowed, and settling what comes back."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import NamedTuple

from rawspider.errors import FetchError, Skip
from rawspider.frontier import Counts, Entry, Frontier, Visit
from rawspider.output.summary import Summary
from rawspider.policy import retry
from rawspider.policy.pace import MAX_WAIT, Lane, Pace
from rawspider.spider import gate
from rawspider.spider.barrier import Barrier
from rawspider.spider.fetch import Fetch, Plan
from rawspider.spider.hops import next_hop
from rawspider.spider.session import Session
from rawspider.url import URL, authority_of

LONG_WAIT = 5.0  # Seconds. Unless told why, the user would think that the crawl had hung.
_NOT_AGAIN = "the crawl was interrupted once this request was under way, so it is not sent again"


class Job(NamedTuple):
    entry: Entry
    attempt: int = 1
    verdict: gate.Verdict | None = None  # Of robots.txt, if the entry has waited for it.


class Dispatcher:
    """Retries and robots.txt stay in here. All else ends up in `finished`, or is refused."""

    def __init__(
        self,
        session: Session,
        frontier: Frontier,
        summary: Summary,
        refuse: Callable[[Entry, str], None],
        max_pages: int | None,
    ) -> None:
        options = self._options = session.options
        self.plan = Plan(options, session.identity, self._settle)
        self.finished: deque[Fetch] = deque()
        self.gate = gate.RobotsGate(session.identity.agent)
        self.before_request: Callable[[Fetch], bool] = lambda fetch: True
        self._session = session
        self._frontier = frontier
        self._summary = summary
        self._refuse = refuse
        self._max_pages = max_pages or inf
        self._limit = options.connections * options.pipelining
        self.pace: Pace[Job] = Pace(
            options.per_host or inf, options.delay, adaptive=options.concurrency == "auto"
        )
        self._active: dict[Fetch, Lane[Job]] = {}
        self._in_hand: dict[int, Entry] = {}  # Taken from the frontier and not yet finished.
        self._barrier = Barrier()
        self.busy = False  # There may be more to start at once.

    def budget_spent(self, counts: Counts) -> bool:
        return counts.done + counts.taken >= self._max_pages

    def start(self, counts: Counts) -> None:
        """Start every request that the limits allow now."""
        pace, now, limit = self.pace, monotonic(), self._limit
        budget = self._max_pages - counts.done - counts.taken
        for host in self._barrier.release(counts.level, budget > 0, self._frontier.hosts()):
            pace.has_queue(host)

        self.busy = False
        for _ in range(1000):  # Refusals cost no request, but must not keep the sockets waiting.
            if len(self._active) + len(self.finished) >= limit:
                break
            if (lane := pace.next(inf if self._options.replay else now)) is None:
                break
            if lane.jobs:
                self._begin(lane.jobs.pop(0), lane, now)
            elif budget > 0 and (entry := self._frontier.take(lane.host, counts.level)):
                budget -= 1
                self._in_hand[id(entry)] = entry
                self._begin(Job(entry), lane, now)
            else:
                lane.has_queue = False
                if budget <= 0 or self._options.max_depth is not None:
                    self._barrier.hold(lane.host, counts.level, budget > 0)
            pace.offer(lane)
        else:
            self.busy = True
        if counts.queued and not (self._in_hand or self.busy) and pace.next_waking() == inf:
            for host in self._barrier.last_resort():
                pace.has_queue(host)
                self.busy = True

    def _begin(self, job: Job, lane: Lane[Job], now: float) -> None:
        entry, options = job.entry, self._options
        failure, attempts = None, job.attempt - 1
        if entry.detail.sent:
            failure, attempts = FetchError("interrupted", _NOT_AGAIN), 1
        elif entry.role not in ("robots", "get") and job.attempt == 1 and self._needs_robots(entry):
            if not (verdict := job.verdict or self.gate.verdict_for(entry, now)):
                lane.held += 1
                if request := self.gate.wait(entry):
                    lane.jobs.append(Job(request))
                return
            if not options.no_robots:
                if not verdict.rules.allows(URL(entry.url).target):
                    self._give_up(entry, "robots")
                    return
                failure, lane.crawl_delay = verdict.failure, verdict.rules.delay or 0.0
                attempts = verdict.attempts
        if now < lane.closed_until and not entry.detail.sent:
            wait = f"{lane.closed_until - now:,.0f} s"
            failure = FetchError("told_to_wait", f"{lane.host} asked us to stay away for {wait}")

        fetch = Fetch(self.plan, entry, job.attempt)
        if failure:
            fetch.page.error, fetch.page.attempts = failure, attempts
            self._conclude(fetch, now)
            return
        try:
            fetch.prepare()
        except Skip:
            self._give_up(entry, "on_request")
            return
        if not self.before_request(fetch):
            fetch.page.error = FetchError("interrupted", _NOT_AGAIN)
            self._conclude(fetch, now)
            return
        lane.active += 1
        self._active[fetch] = lane
        self._session.start(fetch)

    def _needs_robots(self, entry: Entry) -> bool:
        return not self._options.no_robots or (self._options.sitemaps and entry.role == "seed")

    def _give_up(self, entry: Entry, reason: str) -> None:
        self._refuse(entry, reason)
        self.finish(entry, None)
        self.busy = True

    def _settle(self, fetch: Fetch) -> None:
        """An attempt has ended."""
        page, end, lane, now = fetch.page, fetch.end, self._active.pop(fetch), monotonic()
        assert end is not None
        self._summary.received += end.received
        self._summary.connections += end.opened
        overloaded = page.status in (429, 503) or bool(page.error and page.error.kind == "timeout")
        if fetch.wait is not None:
            self._tell_of_wait(lane, fetch.wait, now)
            lane.pause(fetch.wait, now)
        elif page.status and (lane.refusals or lane.gap or overloaded):
            lane.throttle(page.status)
        lane.pipelining = self._options.pipelining if end.pipelines else 1
        dns, connect, tls, first_byte, _ = end.timings
        self.pace.finished(lane, now, max(0.0, first_byte - dns - connect - tls), overloaded)

        if page.error and page.error.kind == "unanswered":  # Through no fault of its own.
            self.pace.put(lane.host, Job(fetch.entry, page.attempts))
        elif fetch.again:
            wait = retry.back_off(page.attempts) if fetch.wait is None else fetch.wait
            self._summary.retries += 1
            cause = page.error or page.status
            self._session.log.say("INFO", f"trying {page.url} again in {wait:.1f} s: {cause}")
            self.pace.put(lane.host, Job(fetch.entry, page.attempts + 1), now + wait)
        else:
            self._conclude(fetch, now)

    def _tell_of_wait(self, lane: Lane[Job], seconds: float, now: float) -> None:
        if LONG_WAIT <= seconds <= MAX_WAIT and now + seconds >= lane.not_before + LONG_WAIT:
            self._session.notice(f"{lane.host} asked us to wait {seconds:.0f} s (Retry-After)")

    def _conclude(self, fetch: Fetch, now: float) -> None:
        page = fetch.page
        if fetch.entry.role != "robots":
            self.finished.append(fetch)
            return
        self.busy = True
        with suppress(FetchError):
            if page.location and (hop := next_hop(fetch, self.plan, gate.MAX_REDIRECTS)):
                self.pace.put(authority_of(hop.url), Job(hop))
                return
        verdict, entries = self.gate.settle(page, now)
        delay = 0 if self._options.no_robots else verdict.rules.delay or 0
        if LONG_WAIT <= delay <= MAX_WAIT:
            host = authority_of(entries[0].url)
            self._session.notice(f"{host} asks for {delay:g} s between requests (Crawl-delay)")
        for entry in entries:
            lane = self.pace.lane(authority_of(entry.url))
            lane.held -= 1
            lane.jobs.append(Job(entry, verdict=verdict))
            self.pace.offer(lane)

    def patience(self) -> float:
        """How long the crawl may sleep before there is something here to start."""
        if self.busy or self.finished:
            return 0.0
        if len(self._active) >= self._limit:
            return inf
        return max(0.0, self.pace.next_waking() - monotonic())

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        del self._in_hand[id(entry)]
        self._frontier.finish(entry, visit)

    def close(self) -> None:
        """Give up what is under way, and hand its entries back."""
        for fetch in *self._active, *self.finished:
            self._session.abandon(fetch)
        for entry in reversed(self._in_hand.values()):
            self._frontier.release(entry)
        self._active.clear()
        self._in_hand.clear()
