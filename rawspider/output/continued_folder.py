"""The saved folder of a stored crawl that is resumed."""

import os

from rawspider.messages import Request
from rawspider.output.file_index import Copy
from rawspider.output.files import Folder

CLOCK_LAG = 0.05  # The clock that stamps files runs a little behind the true one.


class ContinuedFolder(Folder):
    def __init__(self, path: str, convert_links: bool, began: float) -> None:
        super().__init__(path, convert_links)
        self._began = began - CLOCK_LAG

    def make_conditional(self, request: Request) -> Copy | None:
        """If this very crawl made the copy, its page was never done, and must not pass as a 304."""
        if copy := self._index.copies.get(request.url):
            path = self._tree.path(copy.file)
            if os.path.isfile(path) and os.path.getmtime(path) > self._began:
                return None
        return super().make_conditional(request)
