"""The way into the frontier. Every URL passes `admit`, and a refused one is reported once."""

from collections.abc import Callable

from rawspider.frontier import Entry, Frontier
from rawspider.page import Skipped
from rawspider.policy.admission import CHECKABLE, Admission
from rawspider.policy.credentials import basic_from
from rawspider.policy.scope import Scope, extension_of
from rawspider.spider.options import Options
from rawspider.spider.seeds import shown
from rawspider.url import split_userinfo


class Intake:
    def __init__(
        self, options: Options, frontier: Frontier, on_skip: Callable[[Skipped], None]
    ) -> None:
        self.frontier = frontier
        self.known: Frontier | set[str] = frontier  # What is in here needs no admitting.
        self.scope = Scope(options.scope)
        self.scope_version = 0  # Goes up when links that were out of scope may no longer be.
        self.admission = Admission(
            self.scope,
            max_depth=options.max_depth,
            include=options.include,
            exclude=options.exclude,
            extensions=frozenset(options.ext),
            extensionless=not options.no_extensionless,
            assets=options.assets,
            external_assets=options.external_assets,
            max_repeats=options.max_repeats,
        )
        self._options = options
        self._on_skip = on_skip

    def level_of(self, depth: int) -> int:
        return 0 if self._options.max_depth is None else depth

    def widen(self, seed: str) -> None:
        self.scope_version += self.scope.add(seed)

    def admit(self, entry: Entry) -> str | None:
        """Queue an entry, unless it has been seen. Returns the reason if it is refused."""
        options, frontier = self._options, self.frontier
        if "@" in entry.url:
            entry = _with_userinfo_as_header(entry)
        if entry.role == "seed":
            # `/docs` may be a file in `/`, or about to redirect to `/docs/`. Its reply will tell.
            unsure = options.scope == "prefix" and "?" not in entry.url and entry.url[-1] != "/"
            self.widen(entry.url + "/" if unsure and not extension_of(entry.url) else entry.url)

        reason = self.admission.refusal(entry.url, entry.role, entry.depth)
        if reason and entry.identity in frontier:
            return None
        if reason in CHECKABLE and options.check and entry.identity == entry.url:
            entry, reason = entry._replace(role="check"), None
        if entry.role == "check" and entry.url in frontier:
            return None
        if reason is None and options.max_queue and not self._has_room(entry, options.max_queue):
            reason = "queue_full"
        if reason:
            self.refuse(entry.url, entry.referrer, reason)
        else:
            frontier.add(entry)
        return reason

    def _has_room(self, entry: Entry, max_queue: int) -> bool:
        """Seeds always fit, and a redirect takes the place of the request that it ends."""
        if entry.role in ("seed", "get") or entry.detail.redirects:
            return True
        return entry.identity in self.frontier or self.frontier.counts().queued < max_queue

    def refuse_if_new(self, url: str, referrer: str | None, reason: str) -> None:
        if url not in self.frontier:
            self.refuse(url, referrer, reason)

    def refuse(self, url: str, referrer: str | None, reason: str) -> None:
        if (mark := mark_of(url, reason)) not in self.frontier:
            self.frontier.remember(mark)
            self._on_skip(Skipped(mark.removeprefix("SKIP "), referrer, reason))


def mark_of(url: str, reason: str | None) -> str:
    """What the seen set holds once a URL has been reported as refused."""
    is_odd = reason in ("invalid_url", "url_too_long", "scheme") or "@" in url
    return f"SKIP {shown(url) if is_odd else url}"


def _with_userinfo_as_header(entry: Entry) -> Entry:
    """A password in a link goes with that one request, and so stays out of every record."""
    url, userinfo = split_userinfo(entry.url)
    if not userinfo:
        return entry
    headers = (*entry.detail.headers, basic_from(userinfo))
    return entry._replace(url=url, detail=entry.detail._replace(headers=headers))
