"""A redirect is a new entry for the frontier, at the same depth as the one that it ends."""

from binascii import crc32

from rawspider.errors import FetchError
from rawspider.frontier import Entry
from rawspider.policy import redirect
from rawspider.policy.admission import MAX_URL
from rawspider.policy.credentials import basic_from
from rawspider.spider.discovery import reach_below
from rawspider.spider.fetch import Fetch, Plan
from rawspider.spider.intake import Intake
from rawspider.url import origin_of


def stop_on_circuit(entry: Entry, cookies: str | None) -> str:
    """A request with the cookies that it carries: with others, it may be answered otherwise."""
    return f"{entry.identity} {crc32(cookies.encode())}" if cookies else entry.identity


def next_hop(fetch: Fetch, plan: Plan, limit: int | None) -> Entry | None:
    """The entry that a redirect leads to, unless it leaves HTTP. May raise FetchError."""
    page, entry, detail = fetch.page, fetch.entry, fetch.entry.detail
    assert page.location is not None and page.status is not None
    if not page.location.startswith(("http://", "https://")):
        return None
    if len(page.location) > MAX_URL:
        raise FetchError("bad_redirect", f"the redirect's target is over {MAX_URL:,} bytes long")
    method = redirect.next_method(page.status, detail.method)
    keeps_body = method == detail.method and page.status != 303
    headers = redirect.next_headers(detail.headers, entry.url, page.location, keeps_body)
    own = [field for field in detail.headers if not field[0].lower().startswith("content-")]
    redirects = (*detail.redirects, entry.url)
    hop = entry._replace(
        url=page.location,
        reach=reach_below(page, plan.options),
        detail=detail._replace(
            method=method,
            headers=(*headers, basic_from(fetch.userinfo)) if fetch.userinfo else headers,
            body=detail.body if keeps_body else None,
            redirects=redirects,
            circuit=(*detail.circuit, stop_on_circuit(entry, fetch.cookies)),
            revisit=page.location in redirects,
            withheld=detail.withheld or any(field not in headers for field in own),
        ),
    )
    if stop_on_circuit(hop, plan.identity.cookies_for(hop.url)) in hop.detail.circuit:
        raise loop_error(hop)
    if limit is not None and len(redirects) > limit:
        raise FetchError("too_many_redirects", f"gave up after {limit} redirects")
    return hop


def loop_error(hop: Entry) -> FetchError:
    return FetchError("redirect_loop", f"the redirects go round in a loop, back to {hop.url}")


class Hops:
    """The redirects of a crawl, where the seen set cuts chains short and so hides where they go."""

    MAX_TURNED_AWAY = 10_000

    def __init__(self, plan: Plan, intake: Intake) -> None:
        self._plan = plan
        self._intake = intake
        self._map = redirect.RedirectMap()
        # Requests that were redirected for the time being, by target, with their cookies then.
        self._turned_away: dict[str, list[tuple[Entry, str | None]]] = {}
        self._turned_away_count = 0
        self._gates: set[str] = set()  # Redirects that have set a cookie.

    def next(self, fetch: Fetch) -> Entry | None:
        """Raises FetchError if the chain must end here."""
        plan, identity, entry = self._plan, self._plan.identity, fetch.entry
        if not (hop := next_hop(fetch, plan, plan.options.max_redirects)):
            self._intake.refuse(str(fetch.page.location), entry.url, "scheme")
            return None
        target = stop_on_circuit(hop, identity.cookies_for(hop.url))
        if not hop.repeats and self._map.closes_loop(hop.detail.circuit[-1], target):
            raise loop_error(hop)
        if hop.role == "check":  # It may lead back in; if not, admission makes it a check again.
            return hop._replace(role="link")
        # Elsewhere we would not be logged in, and might crawl a login service by mistake.
        elsewhere = not identity.credentials.trusts(origin_of(hop.url))
        if hop.role == "seed" and identity.logged_in and elsewhere:
            return hop._replace(role="link")
        return hop

    def admit(self, fetch: Fetch, hop: Entry) -> None:
        """Many pages may redirect to one gate, which sets a cookie and sends only one back."""
        entry, intake = fetch.entry, self._intake
        temporary = fetch.page.status in (302, 303, 307) and entry.detail.method == "GET"
        if temporary and not (hop.repeats or entry.repeats):
            if self._turned_away_count >= self.MAX_TURNED_AWAY:
                self._turned_away, self._turned_away_count = {}, 0
            self._turned_away.setdefault(hop.url, []).append((entry, fetch.cookies))
            self._turned_away_count += 1
            self._send_back(hop.url)
        intake.admit(hop._replace(priority=hop.priority + temporary))  # A gate should go first.
        if "set-cookie" in fetch.page.headers:
            if len(self._gates) >= self.MAX_TURNED_AWAY:
                self._gates.clear()
            self._gates.add(entry.url)
            self._send_back(entry.url, but=hop.url if hop.repeats else None)

    def _send_back(self, gate: str, but: str | None = None) -> None:
        if gate in self._gates:
            for entry, cookies in self._turned_away.pop(gate, ()):
                self._turned_away_count -= 1
                if entry.url != but and self._plan.identity.cookies_for(entry.url) != cookies:
                    self._intake.admit(entry._replace(detail=entry.detail._replace(revisit=True)))
