"""The moments in a crawl that matter to a stored one. In memory, there is nothing to do at any."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import TYPE_CHECKING, Any

from rawspider.frontier import Entry, Frontier
from rawspider.frontier.memory import MemoryFrontier
from rawspider.output import Output
from rawspider.output.summary import Summary
from rawspider.page import Skipped
from rawspider.policy.pace import Pace
from rawspider.spider.fetch import Fetch
from rawspider.spider.intake import Intake
from rawspider.spider.session import Session

if TYPE_CHECKING:
    from rawspider.output.files import Folder


class Keeper(Output):
    """It is also the last of the outputs, and so hears of each page once the others have it."""

    redelivers = False  # Whether a page that the user's loop leaves unfinished comes again.
    away: AbstractContextManager[Any] = nullcontext()  # Held while the user's code has a page.
    polling: AbstractContextManager[Any] = nullcontext()  # Held while the sockets are served.

    def __init__(self, session: Session, summary: Summary, stopping: Callable[[], bool]) -> None:
        self._session = session
        self._options = options = session.options
        self._summary = summary
        self._stopping = stopping
        self.frontier: Frontier = MemoryFrontier() if options.frontier is None else options.frontier

    def new_intake(self, on_skip: Callable[[Skipped], None]) -> Intake:
        return Intake(self._options, self.frontier, on_skip)

    def opened(self, seeds: Sequence[Entry]) -> AbstractContextManager[Any]:
        """Held around everything else, and entered before any output is touched."""
        return nullcontext()

    def folder_at(self, path: str) -> Folder:
        from rawspider.output.files import Folder

        return Folder(path, self._options.convert_links)

    def running(
        self, seeds: Sequence[Entry], intake: Intake, pace: Pace[Any], outputs: Sequence[Output]
    ) -> AbstractContextManager[Any]:
        """Admit the seeds. The result is held for as long as the loop runs."""
        for seed in seeds:
            intake.admit(seed)
        return nullcontext()

    def before_request(self, fetch: Fetch) -> bool:
        """A request is about to be sent. False if it must not be, for it has been already."""
        return True

    def report(self, skipped: Skipped) -> None:
        """Tell the user's code of a refusal."""
        if self._options.on_skip:
            self._options.on_skip(skipped)

    def tend(self) -> None:
        """The frontier and the outputs agree just now."""

    def patience(self) -> float:
        """How long the crawl may sleep before `tend` is due."""
        return inf


def keeper_for(session: Session, summary: Summary, stopping: Callable[[], bool]) -> Keeper:
    if session.state is None:
        return Keeper(session, summary, stopping)
    if session.state.store.shared:
        from rawspider.spider.fleet import FleetKeeper

        return FleetKeeper(session, summary, stopping)
    from rawspider.spider.checkpoints import StoredKeeper

    return StoredKeeper(session, summary, stopping)
