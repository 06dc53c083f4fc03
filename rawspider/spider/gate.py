"""Getting each origin's robots.txt before its first page (RFC 9309 section 2.3)."""

from collections import OrderedDict
from math import inf
from typing import NamedTuple

from rawspider.errors import FetchError
from rawspider.frontier import Detail, Entry
from rawspider.page import Page
from rawspider.policy import robots
from rawspider.url import origin_of

MAX_REDIRECTS = 5
MAX_CACHED = 32 * 1024 * 1024  # Bytes of robots.txt, counting each file as at least 2 KiB.
LIFETIME = 24 * 3600.0  # Section 2.4.
RETRY_AFTER = 60.0  # How long a failure to get the file stands.
HOST_IS_DOWN = (
    "unknown_host",
    "dns",
    "connect",
    "timeout",
    "tls",
    "certificate",
    "private_address",
)


class Verdict(NamedTuple):
    """What an origin's robots.txt says, or why it could not be had."""

    rules: robots.Rules
    failure: FetchError | None = None
    expires: float = inf
    weight: int = 2048
    reach: int = 0  # Of the request that failed.
    attempts: int = 0


class RobotsGate:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._verdicts: OrderedDict[str, Verdict] = OrderedDict()
        self._weight = 0
        self._waiting: dict[str, list[Entry]] = {}  # By origin.

    def verdict_for(self, entry: Entry, now: float) -> Verdict | None:
        origin = origin_of(entry.url)
        verdict = self._verdicts.get(origin)
        if (
            verdict is None
            or verdict.expires < now
            or (verdict.failure and verdict.reach < entry.reach)
        ):
            return None
        self._verdicts.move_to_end(origin)
        return verdict

    def wait(self, entry: Entry) -> Entry | None:
        """Hold an entry back. Returns the request for its robots.txt, unless one is under way."""
        origin = origin_of(entry.url)
        waiting = self._waiting.setdefault(origin, [])
        waiting.append(entry)
        if len(waiting) > 1:
            return None
        detail = Detail(context=(origin, entry.reach))
        return Entry(f"{origin}/robots.txt", role="robots", reach=entry.reach, detail=detail)

    def settle(self, page: Page, now: float) -> tuple[Verdict, list[Entry]]:
        """Take the last reply to a request for robots.txt. The entries that waited may go on."""
        origin, reach = page.context
        try:
            verdict = Verdict(self._rules(page), None, now + LIFETIME, max(2048, page.size))
        except FetchError as error:
            verdict = Verdict(
                robots.Rules(), error, now + RETRY_AFTER, reach=reach, attempts=page.attempts
            )
        if old := self._verdicts.pop(origin, None):
            self._weight -= old.weight
        self._verdicts[origin] = verdict
        self._weight += verdict.weight
        while self._weight > MAX_CACHED:
            self._weight -= self._verdicts.popitem(last=False)[1].weight
        return verdict, self._waiting.pop(origin)

    def _rules(self, page: Page) -> robots.Rules:
        status, error = page.status, page.error
        if status is None:
            assert error is not None
            if page.redirects:
                raise FetchError(error.kind, f"robots.txt redirects to {page.url}: {error}")
            if error.kind not in HOST_IS_DOWN:
                raise FetchError(error.kind, f"could not get robots.txt: {error}")
            raise error  # The page itself would fail in the same way, so this is its cause.
        if status >= 500 or status == 429:
            raise FetchError("robots", f"robots.txt answered {status}, which forbids crawling")
        if status >= 300:  # There is none, or its redirects lead nowhere.
            return robots.Rules()
        if error and error.kind != "too_large":  # Of a large file, the start is what counts.
            raise FetchError(error.kind, f"could not read robots.txt: {error}")
        return robots.parse(page.body, self._agent)
