"""Keeping a crawl in a store: where it resumes, and when it is committed.

A commit holds only whole pages: each with its record, its file and its links, or none of them.
"""

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from rawspider.frontier import Entry
from rawspider.frontier.store import BEGUN, Failure
from rawspider.messages import IDEMPOTENT
from rawspider.output import Output
from rawspider.output.summary import MAX_LISTED, Broken, Summary
from rawspider.page import Page, Skipped
from rawspider.policy.pace import Pace
from rawspider.spider.fetch import Fetch
from rawspider.spider.intake import Intake
from rawspider.spider.keeper import Keeper
from rawspider.spider.session import Session
from rawspider.spider.state import State

if TYPE_CHECKING:
    from rawspider.output.files import Folder

LOOK = 0.1  # Seconds between the clerk's looks at whether a commit is due.


class _Resting:
    """A stretch that changes nothing stored, so that a crawl which ends in it can be committed."""

    def __init__(self, state: State, unlocks: bool) -> None:
        self._state = state
        self._unlocks = unlocks

    def __enter__(self) -> None:
        self._state.sound = True
        if self._unlocks:
            self._state.lock.release()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._unlocks:
            self._state.lock.acquire()
        # While polling, an OSError comes from an output, which may have half a record.
        if kind is None or (issubclass(kind, OSError) and not self._unlocks):
            self._state.sound = False


class StoredKeeper(Keeper):
    redelivers = True
    interval = 0.5  # Seconds between commits.

    def __init__(self, session: Session, summary: Summary, stopping: Callable[[], bool]) -> None:
        super().__init__(session, summary, stopping)
        assert session.state is not None
        self._state = state = session.state
        self.frontier = self._store = state.store
        self.away, self.polling = _Resting(state, unlocks=True), _Resting(state, unlocks=False)
        self._outputs: Sequence[Output] = ()
        self._counted: Counter[str] = Counter()  # The summary, as far as the store has it.
        self._due = 0.0
        self._ended = threading.Event()
        self._trouble: Exception | None = None  # What befell a commit of the clerk's.

    @contextmanager
    def opened(self, seeds: Sequence[Entry]) -> Iterator[None]:
        state = self._state
        state.lock.acquire()
        try:
            with state.held():
                if not state.sound:
                    raise state.refusal(
                        "a crawl in this `with` block was cut short; leave the block"
                    )
                state.agree_on(seeds)
                yield
        finally:
            with suppress(RuntimeError):  # Ctrl-C can fall while the lock is lent out.
                state.lock.release()

    def folder_at(self, path: str) -> Folder:
        from rawspider.output.continued_folder import ContinuedFolder

        if (began := self._state.facts.get(BEGUN)) is None:
            return super().folder_at(path)
        if not (os.path.exists(path) or self._store.shared):
            self._state.notices.append(f"{path} is not there, so it gets only the pages to come")
        return ContinuedFolder(path, self._options.convert_links, began)

    @contextmanager
    def running(
        self, seeds: Sequence[Entry], intake: Intake, pace: Pace[Any], outputs: Sequence[Output]
    ) -> Iterator[None]:
        state, summary = self._state, self._summary
        self._outputs, state.sound = outputs, False
        state.recall.attach(intake)
        self._resume(seeds, intake)
        try:
            with self._clerk():
                yield
            if self._trouble is not None:
                raise self._trouble
            state.sound = True
        finally:
            if state.sound and self._trouble is None:
                self._commit_last()
                summary.broken = _broken(self._store.failures(MAX_LISTED))
            else:
                state.sound = False

    def _resume(self, seeds: Sequence[Entry], intake: Intake) -> None:
        state, summary = self._state, self._summary
        summary.resumed = BEGUN in state.facts
        retried = self._store.retry_failures() if self._options.retry_failed else 0
        summary.elapsed = state.facts.get("elapsed", 0.0)
        summary.seed_failure = None if retried else state.facts.get("seed_failure")
        summary.broken = _broken(self._store.failures(MAX_LISTED))
        self._take_totals()
        summary.earlier_pages = summary.pages
        if summary.resumed:
            self._session.log.say("INFO", f"resuming {self._store.name} at {summary.pages} pages")
            self._commit({"seed_failure": None} if retried else {})
        else:
            for seed in seeds:
                intake.admit(seed)
            self._commit({BEGUN: time.time()})

    # What the crawl tells

    def before_request(self, fetch: Fetch) -> bool:
        if self._state.warc and fetch.entry.role != "robots":
            self._state.warc.hold(fetch.entry, fetch.page.request)
        if fetch.page.request.method not in IDEMPOTENT:
            self._store.mark_sent(fetch.entry)
            self._commit()
        return True

    def page(self, page: Page) -> None:
        if page.broken:
            (alone := Summary()).page(page)
            self._store.fail(page._entry, Failure(*alone.broken[0], alone.tally()))
        if page.request.method not in IDEMPOTENT:
            self._due = 0.0  # Its reply cannot be had again.

    def skipped(self, skipped: Skipped) -> None:
        (alone := Summary()).skipped(skipped)
        for broken in alone.broken:
            self._store.fail(None, Failure(*broken, {}))

    def tend(self) -> None:
        if self._trouble is not None:
            raise self._trouble
        if self._is_due():
            self._commit()

    # Commits

    def _is_due(self) -> bool:
        return monotonic() >= self._due

    def _commit(self, facts: dict[str, Any] | None = None) -> None:
        state, summary = self._state, self._summary
        was_sound, state.sound = state.sound, False
        for output in self._outputs:
            output.flush()
        facts = {"elapsed": summary.elapsed} | (facts or {})
        if summary.seed_failure and not state.facts.get("seed_failure"):
            facts["seed_failure"] = summary.seed_failure
        state.commit(facts, summary.tally() - self._counted)
        summary.seed_failure = state.facts.get("seed_failure")
        self._take_totals()
        self._due, state.sound = monotonic() + self.interval, was_sound

    def _commit_last(self) -> None:
        self._commit()

    def _take_totals(self) -> None:
        self._summary.set_tally(self._store.totals())
        self._counted = self._summary.tally()

    @contextmanager
    def _clerk(self) -> Iterator[None]:
        """A thread that commits the pages before, while the user's code dwells on one."""
        thread = threading.Thread(target=self._stand_in, name="rawspider-state", daemon=True)
        # Also at exit, in case the user's program never closes the crawl.
        dismiss = weakref.finalize(self, _dismiss, thread, self._ended)
        thread.start()
        try:
            yield
        finally:
            dismiss()

    def _keep_alive(self) -> None:
        """The clerk calls this at each look, also while the crawl itself is busy."""

    def _stand_in(self) -> None:
        state = self._state
        while not self._ended.wait(LOOK) and self._trouble is None:
            self._keep_alive()
            if state.lock.acquire(blocking=False):
                try:
                    if state.sound and self._is_due():
                        self._commit()
                except Exception as error:
                    self._trouble = error
                finally:
                    state.lock.release()


def _dismiss(thread: threading.Thread, ended: threading.Event) -> None:
    ended.set()
    if thread is not threading.current_thread():
        thread.join()


def _broken(failures: list[Failure]) -> list[Broken]:
    return [Broken(url, referrer, cause) for url, referrer, cause, _ in failures]
