"""A redirect is a new entry for the frontier, at the same depth as the one that it ends."""

from rawspider.errors import FetchError
from rawspider.frontier import Entry
from rawspider.policy import redirect
from rawspider.policy.admission import MAX_URL
from rawspider.policy.credentials import basic_from
from rawspider.spider.discovery import reach_below
from rawspider.spider.fetch import Fetch
from rawspider.spider.options import Options


def next_hop(fetch: Fetch, options: Options, limit: int | None) -> Entry | None:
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
        reach=reach_below(page, options),
        detail=detail._replace(
            method=method,
            headers=(*headers, basic_from(fetch.userinfo)) if fetch.userinfo else headers,
            body=detail.body if keeps_body else None,
            redirects=redirects,
            # With a new cookie, a URL may answer differently the second time.
            circuit=() if fetch.cookies_changed else (*detail.circuit, entry.identity),
            revisit=page.location in redirects,
            withheld=detail.withheld or any(field not in headers for field in own),
        ),
    )
    if hop.identity in hop.detail.circuit:
        raise loop_error(hop)
    if limit is not None and len(redirects) > limit:
        raise FetchError("too_many_redirects", f"gave up after {limit} redirects")
    return hop


def loop_error(hop: Entry) -> FetchError:
    return FetchError("redirect_loop", f"the redirects go round in a loop, back to {hop.url}")
