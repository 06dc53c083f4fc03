"""Whether a URL may join the crawl, and the name of the reason when it may not."""

import re
from collections.abc import Collection, Sequence

from rawspider.policy.scope import BINARY_EXTENSIONS, Scope, extension_of
from rawspider.policy.traps import is_trap
from rawspider.url import URL, percent_decode

MAX_URL = 8 * 1024  # RFC 9110 section 4.1 asks servers to take 8,000 bytes; few take more.
_LOGOUT = r"(?<![a-zA-Z])(?i:(?:log|sign)[-_]?(?:out|off))(?![a-z])|(?:Log|Sign)[oO](?:ut|ff)\b"


class Admission:
    def __init__(
        self,
        scope: Scope,
        *,
        max_depth: int | None,
        include: Sequence[re.Pattern[str]],
        exclude: Sequence[re.Pattern[str]],
        extensions: Collection[str],
        extensionless: bool,
        assets: bool,
        external_assets: bool,
        max_repeats: int | None,
    ) -> None:
        self.logged_in = False
        self._scope = scope
        self._max_depth = max_depth
        self._include = include
        self._exclude = exclude
        self._extensions = extensions
        self._extensionless = extensionless
        self._assets = assets
        self._external_assets = external_assets
        self._max_repeats = max_repeats

    def too_deep(self, depth: int) -> bool:
        return self._max_depth is not None and depth > self._max_depth

    def refusal(self, url: str, role: str, depth: int) -> str | None:
        """Why the URL is refused. The reasons that forbid any request to it come first."""
        if len(url) > MAX_URL:
            return "url_too_long"
        if role in ("seed", "get"):
            return None
        if self._exclude and _matches(self._exclude, url):
            return "excluded"
        if self.logged_in and role != "follow" and re.search(_LOGOUT, URL(url).target):
            return "logout"
        if role in ("check", "sitemap"):
            return None

        if role == "asset":  # What a page needs is taken from any directory, at any depth.
            if not self._assets:
                return "asset"
            if not (self._external_assets or self._scope.holds_host(url)):
                return "out_of_scope"
        elif not self._scope.holds(url):
            return "out_of_scope"
        if self._max_repeats is not None and is_trap(url, self._max_repeats):
            return "trap"
        if role == "link":
            if self._include and not _matches(self._include, url):
                return "not_included"
            if not self._wants_extension(extension_of(url)):
                return "extension"
        return "too_deep" if role != "asset" and self.too_deep(depth) else None

    def _wants_extension(self, extension: str) -> bool:
        if not extension:
            return self._extensionless
        if self._extensions:
            return extension in self._extensions
        return self._assets or extension not in BINARY_EXTENSIONS


def _matches(patterns: Sequence[re.Pattern[str]], url: str) -> bool:
    """A person writes `café`, as the browser shows it, where the URL has `caf%C3%A9`."""
    forms = (url, percent_decode(url).decode(errors="replace")) if "%" in url else (url,)
    return any(pattern.search(form) for pattern in patterns for form in forms)


# `--check` asks for these although the crawl does not read them.
CHECKABLE = frozenset({"asset", "out_of_scope", "not_included", "extension", "too_deep"})
