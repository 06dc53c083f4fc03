"""The frontier: which requests are still to be made, and which have been seen."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Protocol

# Why a URL is wanted. The user names a "seed" or asks to "follow"; pages yield the next three.
type Role = Literal["seed", "follow", "link", "asset", "check", "sitemap", "get", "robots"]


class Detail(NamedTuple):
    """What an entry needs when it is more than a plain GET of a link."""

    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes | None = None
    context: Any = None
    again: bool = False  # It passes the seen set, and so do its redirects.
    redirects: tuple[str, ...] = ()  # The URLs that led here, first to last.
    circuit: tuple[str, ...] = ()  # Each with the cookies that it got: a return to one is a loop.
    revisit: bool = False  # This hop alone passes the seen set.
    withheld: bool = False  # Headers were left behind at another origin.
    nesting: int = 0  # How many sitemap indexes led here.
    place: int = 0  # In the list that `get_all` returns.
    sent: bool = False  # An earlier run sent it, and it is not safe to repeat.


PLAIN = Detail()


class Entry(NamedTuple):
    """One request that is waiting to be made."""

    url: str
    depth: int = 0
    level: int = 0  # Lower levels must end first. It is the depth under a depth limit, else 0.
    priority: int = 0  # Within a level, the highest goes first.
    referrer: str | None = None
    role: Role = "link"
    reach: int = 0
    detail: Detail = PLAIN

    @property
    def identity(self) -> str:
        """A request is its method, URL and body. For a plain GET this is just the URL."""
        detail = self.detail
        if self.role in ("check", "sitemap"):  # Neither uses up the chance to read it as a page.
            return f"{self.role.upper()} {self.url}"
        if detail is PLAIN or (detail.method == "GET" and detail.body is None):
            return self.url
        import hashlib

        return f"{detail.method} {self.url} {hashlib.sha256(detail.body or b'').hexdigest()}"

    @property
    def repeats(self) -> bool:
        """Whether it is queued even if its identity has been seen."""
        return self.detail.again or self.detail.revisit


class Visit(NamedTuple):
    """What is kept of a page once its body is gone."""

    url: str
    status: int | None
    depth: int
    referrer: str | None
    content_type: str | None
    size: int
    location: str | None
    error: str | None  # The kind.
    message: str | None


class Counts(NamedTuple):
    queued: int
    taken: int
    done: int  # Finished with a visit.
    level: int  # The lowest that has an entry queued or taken; 0 if there is none.


class Unfinished(Counter[int]):
    """How many entries are queued or taken, by level. A level with none is left out."""

    def leave(self, level: int) -> None:
        self[level] -= 1
        if not self[level]:
            del self[level]

    def counts(self, taken: int, done: int) -> Counts:
        return Counts(self.total() - taken, taken, done, min(self, default=0))


class StateError(Exception):
    """A stored crawl cannot be opened, or cannot go on. The message is one line, with the cause."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)

    def __str__(self) -> str:
        return "cannot use the state {}: {}".format(*self.args)


class Frontier(Protocol):
    """A queue for each host (`host[:port]`), and the seen set. One thread at a time calls it."""

    def __contains__(self, identity: str) -> bool:
        """Whether this identity has been added or remembered."""

    def remember(self, identity: str) -> None:
        """Put an identity in the seen set without queueing anything."""

    def add(self, entry: Entry) -> None:
        """Queue the entry if its identity is new, or if it `repeats`.

        If an entry with the same identity is queued at a higher level, this one replaces it.
        """

    def hosts(self) -> Iterable[str]:
        """The hosts that have been given an entry, by `add` or `release`, since the last call."""

    def take(self, host: str, level: int) -> Entry | None:
        """The host's next entry, if it has one at `level` or below."""

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        """A taken entry is done. There is no visit if it was refused without a request."""

    def release(self, entry: Entry) -> None:
        """Put a taken entry back in the queue."""

    def counts(self) -> Counts:
        """Called on every turn of the crawl, so it must be quick."""
