"""Which URLs belong to a crawl, judged by its seeds."""

from typing import Literal

from rawspider.policy.sites import registrable_domain
from rawspider.url import URL, authority_of, directory_of

type ScopeKind = Literal["host", "site", "prefix", "any"]

# Images, media and archives: large, and with no links to find.
BINARY_EXTENSIONS = frozenset(
    "apng avif bmp gif heic ico jpeg jpg jxl png psd svg svgz tif tiff webp "  # noqa: SIM905
    "3gp aac avi flac flv m4a m4v mid mkv mov mp3 mp4 mpeg mpg oga ogg ogv opus wav webm wma wmv "
    "7z apk bz2 deb dmg exe gz iso jar msi rar rpm tar tbz2 tgz txz whl xz zip zst".split()
)


def without_www(host: str) -> str:
    return host.removeprefix("www.")


def extension_of(url: str) -> str:
    """The extension of the last segment of the path, in lower case. `v1.2` has none."""
    name = url.partition("?")[0].rpartition("/")[2].partition(";")[0]
    _, dot, extension = name.rpartition(".")
    return extension.lower() if dot and extension.isalnum() and not extension.isdigit() else ""


class Scope:
    def __init__(self, kind: ScopeKind) -> None:
        self.seeds: list[str] = []  # Those that widened it.
        self._kind = kind
        # The scheme does not count, and so neither does a default port.
        self._directories: dict[str, set[str]] = {}
        self._sites: set[str] = set()

    def add(self, seed: str) -> bool:
        """Widen the scope to take in a seed. True if that changed it."""
        if self.holds(seed):
            return False
        self.seeds.append(seed)
        host = without_www(authority_of(seed))
        directory = URL(directory_of(seed)).path if self._kind == "prefix" else "/"
        self._directories.setdefault(host, set()).add(directory)
        if self._kind == "site":
            self._sites.add(registrable_domain(URL(seed).hostname))
        return True

    def holds_host(self, url: str) -> bool:
        if self._kind == "any" or without_www(authority_of(url)) in self._directories:
            return True
        return bool(self._sites) and registrable_domain(URL(url).hostname) in self._sites

    def holds(self, url: str) -> bool:
        if self._kind != "prefix":
            return self.holds_host(url)
        directories = self._directories.get(without_www(authority_of(url)), ())
        path, end = URL(url).path, 0
        while end := path.find("/", end) + 1:
            if path[:end] in directories:
                return True
        return False
