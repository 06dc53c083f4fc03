"""What a finished page adds to the crawl: its links, its assets, and the URLs of sitemaps."""

from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING

from rawspider.content.links import Found
from rawspider.errors import InvalidURL, UnsupportedScheme
from rawspider.frontier import Detail, Entry, Role
from rawspider.messages import Reach, Request
from rawspider.page import Page
from rawspider.policy.robots import header_forbids_following
from rawspider.policy.traps import Echoes
from rawspider.spider.intake import Intake
from rawspider.spider.options import Options
from rawspider.spider.seeds import detail_of
from rawspider.url import authority_of, directory_of, origin_of, resolve

if TYPE_CHECKING:
    from rawspider.content.sitemap import Sitemap

MAX_KNOWN = 200_000  # Raw links remembered: about 25 MB.
MAX_NESTING = 3  # The protocol allows an index no indexes, but real sites have them.
_FROM_ROOT = (b"/", b"http://", b"https://")


def reach_below(page: Page, options: Options) -> int:
    """Whatever descends from a seed may reach the class of address that the seed did."""
    reach = page._entry.reach
    if page._entry.role in ("seed", "get", "robots") and page.response:
        reach = min(reach, page.response.reach.value)
    return max(reach, Reach.PRIVATE.value) if options.allow_private else reach


class Discovery:
    def __init__(self, options: Options, intake: Intake, agent: str) -> None:
        self._options = options
        self._intake = intake
        self._agent = agent
        self._known: dict[object, set[bytes]] = {}
        self._known_size = 0
        self._echoes = Echoes(options.max_repeats)

    def _below(self, page: Page, role: Role) -> Entry:
        """An entry for something that the page leads to, still without its URL."""
        depth, reach = page.depth + 1, reach_below(page, self._options)
        return Entry("", depth, self._intake.level_of(depth), 0, page._entry.url, role, reach)

    def _resolve(
        self, reference: str, base: str, encoding: str, referrer: str | None
    ) -> str | None:
        try:
            return resolve(reference, base, encoding)
        except UnsupportedScheme:
            self._intake.refuse(reference.strip(), referrer, "scheme")
        except InvalidURL:
            self._intake.refuse(reference.strip(), referrer, "invalid_url")
        return None

    def add_links(self, page: Page, found: Found) -> None:
        intake, role = self._intake, page._entry.role
        # An image that turns out to be a page is read only where a link to it would have been.
        misfit = role == "asset" and found.kind == "html"
        if misfit and intake.admission.refusal(page._entry.url, "link", page.depth):
            return
        base = found.base_url(page._entry.url)
        # What is both a link and an asset should pass as the one that is read.
        if found.assets and self._options.assets:
            self._add_all(found, found.assets, base, self._below(page, "asset"))
        if not self._options.no_robots and self._says_nofollow(page, found):
            self._refuse_all(found, base, page._entry.url, "nofollow")
        elif self._echoes.is_trap(page._entry.url, page.referrer, found.links):
            self._refuse_all(found, base, page._entry.url, "trap")
        else:
            self._add_all(found, found.links, base, self._below(page, "link"))
        if found.assets and not self._options.assets:
            self._add_all(found, found.assets, base, self._below(page, "asset"))

    def _refuse_all(self, found: Found, base: str, referrer: str, reason: str) -> None:
        for raw in found.links:
            if url := self._resolve(found.text(raw), base, found.encoding, referrer):
                self._intake.refuse_if_new(url, referrer, reason)

    def _says_nofollow(self, page: Page, found: Found) -> bool:
        values = page.headers.get_all("x-robots-tag")
        return found.nofollow or (bool(values) and header_forbids_following(values, self._agent))

    def _add_all(self, found: Found, links: Collection[bytes], base: str, model: Entry) -> None:
        """Most links on a page were on the page before, so drop those without parsing them.

        A raw link has been dealt with only if all that bears on its fate is the same again.
        """
        intake, seen, encoding = self._intake, self._intake.known, found.encoding
        if self._known_size > MAX_KNOWN:
            self._forget_oldest()
        too_deep = intake.admission.too_deep(model.depth)
        circumstances = encoding, model.role, model.reach, too_deep, intake.scope_version
        in_directory = self._known_at(directory_of(base), circumstances)
        at_origin = self._known_at(origin_of(base), circumstances)
        own_path, rest = base.partition("?")[0], model[1:]

        for raw in filterfalse(in_directory.__contains__, links):
            if raw in at_origin:
                continue
            url = self._resolve(found.text(raw), base, encoding, model.referrer) if raw else base
            if url:
                if url not in seen and intake.admit(Entry(url, *rest)) == "queue_full":
                    continue
                if url.startswith(own_path) and url.partition("?")[0] == own_path:
                    continue  # It may be a link such as `?page=2`, which depends on the whole base.
            (at_origin if raw.startswith(_FROM_ROOT) else in_directory).add(raw)
            self._known_size += 1

    def _known_at(self, place: str, circumstances: object) -> set[bytes]:
        # Taken out and put back, so that the dictionary stays in order of use.
        if (known := self._known.pop(key := (place, circumstances), None)) is None:
            known = set()
            self._known_size += 4  # An empty set weighs as much as a few links.
        self._known[key] = known
        return known

    def _forget_oldest(self) -> None:
        for key in list(self._known):
            self._known_size -= 4 + len(self._known.pop(key))
            if self._known_size <= MAX_KNOWN // 2:
                break

    def add_follow(self, page: Page, request: Request) -> None:
        """What the user's code asked to follow."""
        found, url = page._references, page._entry.url
        base, encoding = (found.base_url(url), found.encoding) if found else (url, "utf-8")
        if target := self._resolve(request.url, base, encoding, url):
            entry = self._below(page, "follow")
            self._intake.admit(
                entry._replace(url=target, priority=request.priority, detail=detail_of(request))
            )

    def add_sitemaps(self, seed: Page, named: Sequence[str]) -> None:
        """Those that robots.txt names, or else the one in the usual place."""
        robots_url = origin_of(seed.url) + "/robots.txt"
        referrer, reach = robots_url if named else None, reach_below(seed, self._options)
        if (seed.content_type or "").endswith(("/xml", "gzip")):  # The user may have named one.
            self._intake.admit(Entry(seed._entry.url, 0, 0, 0, None, "sitemap", reach))
        for reference in named or ["/sitemap.xml"]:
            if url := self._resolve(reference, robots_url, "utf-8", referrer):
                self._intake.admit(Entry(url, 0, 0, 0, referrer, "sitemap", reach))

    def add_listed(self, page: Page, sitemap: Sitemap) -> None:
        """A sitemap's pages are one level below it. An index's sitemaps are on its own level."""
        intake, entry = self._intake, page._entry
        rest = self._below(page, "link")[1:]
        for reference in sitemap.pages:
            if url := self._resolve(reference, entry.url, "utf-8", entry.url):
                intake.admit(Entry(url, *rest))
        detail = Detail(nesting=entry.detail.nesting + 1)
        for reference in sitemap.sitemaps:
            if not (url := self._resolve(reference, entry.url, "utf-8", entry.url)):
                continue
            if authority_of(url) != authority_of(entry.url) and not intake.scope.holds_host(url):
                intake.refuse(url, entry.url, "out_of_scope")
            elif detail.nesting > MAX_NESTING:
                intake.refuse(url, entry.url, "trap")
            else:
                intake.admit(entry._replace(url=url, referrer=entry.url, detail=detail))
