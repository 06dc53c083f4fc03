"""Where the links of a copy that browses offline lead: to a saved file, or else to the web."""

from collections.abc import Mapping
from functools import cache

from rawspider.content.rewrite import Replace
from rawspider.output.file_index import Redirect
from rawspider.percent import PATH_SET, percent_encode

_MAX_HOPS = 20  # Where browsers give up (Fetch Standard, section 4.5).


class Targets:
    """The saved file, if any, that each URL comes to."""

    def __init__(self, files: Mapping[str, str], redirects: Mapping[str, Redirect]) -> None:
        self._files = dict(files)
        for url in redirects:
            at = url
            for _ in range(_MAX_HOPS):
                if not (redirect := redirects.get(at)):
                    break
                if (at := redirect.location) in files:
                    self._files[url] = files[at]

    def links_from(self, file: str) -> Replace:
        """What to write in `file` for a link to each URL."""

        @cache
        def link_to(url: str) -> str:
            target = self._files.get(url)
            return _relative(target, file) if target else url

        return link_to


def _relative(target: str, file: str) -> str:
    here, there = file.split("/")[:-1], target.split("/")
    while here and here[0] == there[0]:
        del here[0], there[0]
    return "../" * len(here) + percent_encode("/".join(there), PATH_SET + "%")
