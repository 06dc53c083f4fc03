"""Where the results of a crawl go: records, logs, files and views of the wire."""

from rawspider.messages import WireEvent
from rawspider.page import Page, Skipped


class Output:
    """Something that is told of a crawl as it goes. Each kind overrides what it cares about."""

    def wire(self, event: WireEvent) -> None:
        """Something happened on a connection. Secrets are masked already."""

    def page(self, page: Page) -> None:
        """A request has had its last attempt, and the user's code has seen the page."""

    def skipped(self, skipped: Skipped) -> None:
        """A URL was refused."""

    def flush(self) -> None:
        """Called several times a second, so that a reader of the output is never far behind."""

    def close(self) -> None:
        """Leave the output complete and valid, however the crawl ended."""
