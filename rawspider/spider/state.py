"""A spider's `state`: the store, the terms on which it is resumed, and the files that go on."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from os.path import realpath
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeGuard

from rawspider.frontier import Entry, StateError
from rawspider.frontier.store import BEGUN, Facts, Tally, store_at
from rawspider.output.continued import KeptSink, Mark, SharedSink, ViewSink
from rawspider.output.records import format_for
from rawspider.output.sink import Sink, Target
from rawspider.spider.identity import Identity
from rawspider.spider.options import Options
from rawspider.spider.recall import Recall

if TYPE_CHECKING:
    from rawspider.output.continued_warc import ContinuedWarc

# These decide which URLs belong to the crawl. Pages that are done are not read again, so with
# other values the result would be that of neither the old crawl nor the new.
TERMS = (
    "scope", "max_depth", "max_repeats", "include", "exclude", "ext", "no_extensionless", "assets",
    "external_assets", "check", "sitemaps", "no_robots", "allow_private", "follow_links",
    "follow_redirects",
)  # fmt: skip


class State:
    def __init__(self, options: Options, identity: Identity) -> None:
        assert options.state is not None
        self.store = store_at(options.state)
        self.recall = Recall(identity)
        self.lock = RLock()  # Held by whoever may change what a commit stores.
        self.facts: dict[str, Any] = {}  # The crawl's own, such as whether it has begun.
        self.sound = True  # False while the parts may disagree, so that none may be committed.
        self.warc: ContinuedWarc | None = None
        self.notices: list[str] = []  # For the user, once there is a log to say them in.
        self._options = options
        self._holders = 0
        self._sinks: dict[str, KeptSink] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        """It is open while anyone holds it. Opening changes nothing, so a refusal does not."""
        with ExitStack() as closing:
            if not self._holders:
                self.store.open()
                closing.callback(self._close)
                self._resume()
            self._holders += 1
            try:
                yield
            finally:
                self._holders -= 1

    def _resume(self) -> None:
        self.sound, self.facts, self._used = True, {}, False
        ours = {name: _plain(getattr(self._options, name)) for name in TERMS}
        theirs = self.store.agree("options", ours)
        for name, value in ours.items():
            if theirs.get(name) != value:
                raise self.refusal(
                    f"it is of a crawl with {name} {_shown(theirs.get(name))}, not {_shown(value)}"
                )
        try:
            self.recall.begin(self._sort(self.store.news()))
            self._plan_files()
        except TypeError as error:
            raise self.refusal(f"it is damaged ({error})") from None
        except ValueError as error:
            raise self.refusal(str(error)) from None

    def _sort(self, news: Facts) -> Facts:
        """Keep the crawl's own facts. Returns all the news."""
        recalled = ("cookie ", "origin ", "scope ")
        self.facts |= {name: news[name] for name in news if not name.startswith(recalled)}
        return news

    def agree_on(self, seeds: Sequence[Entry]) -> None:
        identities = sorted({seed.identity for seed in seeds})
        digest = sha256("\n".join(identities).encode()).hexdigest()
        ours = {"count": len(identities), "first": identities[:1], "digest": digest}
        if (theirs := self.store.agree("seeds", ours)) != ours:
            raise self.refusal(f"it is of a crawl with other seeds ({seeds_in(theirs)})")

    def refusal(self, cause: str) -> StateError:
        return StateError(self.store.name, cause)

    # Files

    def _plan_files(self) -> None:
        """Decide where each file goes on from. All are judged before any is touched."""
        options = self._options
        columns = list(options.fields or (["text"] if options.each else []))
        forms: list[tuple[Any, Any]] = [(options.warc, "warc")]
        for target in options.output:
            kind = options.format or format_for(target)
            forms.append((target, [kind, *columns] if kind == "csv" else kind))
        self.notices = []
        self._plans: dict[str, tuple[Any, int | None]] = {}
        for target, form in forms:
            if _is_file(target):
                length = None if self.store.shared else self._length_of(target, form)
                self._plans[target] = form, length

    def _length_of(self, path: str, form: Any) -> int | None:
        if not os.path.exists(path) or not os.path.getsize(path):
            stored = self.facts.get(self._fact_for(path))
            if Mark(*stored).length if stored else BEGUN in self.facts:
                what = "gone or empty" if stored else "new to this crawl"
                self.notices.append(f"{path} is {what}, so it gets only the pages to come")
            return 0
        if not (stored := self.facts.get(self._fact_for(path))):
            if BEGUN not in self.facts:
                return 0  # A new crawl replaces its outputs, as it does without a state.
            fault: str | None = "was not written by this crawl"
        elif (mark := Mark(*stored)).form != form:
            fault = "holds records of another format, or other fields"
        elif not (fault := mark.mismatch(path)):
            return None if mark.closed else mark.length
        raise self.refusal(f"{path} {fault}; move it away, or write to another file")

    def _fact_for(self, path: str) -> str:
        """A file is known by its place beside the state, so that they can be moved together."""
        path, home = realpath(path), os.path.dirname(realpath(self.store.name))
        return "file " + json.dumps(path.removeprefix(os.path.join(home, "")))

    def sink_for(self, target: Target, binary: bool = False) -> Sink:
        """A file goes on where it stopped. A stream or a device is written to as ever."""
        if not isinstance(target, str) or target not in self._plans:
            return Sink(target, binary)
        if target not in self._sinks:
            self._sinks[target] = (
                SharedSink(target, self._plans[target][0])
                if self.store.shared
                else KeptSink(target, *self._plans[target])
            )
            self.commit({}, {})  # From here on, what follows the mark is ours to cut.
        return self._sinks[target]

    def view_for(self, target: Target) -> Sink:
        return ViewSink(target, BEGUN in self.facts) if _is_file(target) else Sink(target)

    def open_warc(self, target: Target) -> ContinuedWarc:
        from rawspider.output.continued_warc import ContinuedWarc

        self.warc = ContinuedWarc(self.sink_for(target, binary=True))
        return self.warc

    # Commits

    def use(self) -> None:
        """It has been accepted, and from now on closing commits it."""
        self._used = True

    def commit(self, facts: Facts, tally: Tally, closed: bool = False) -> None:
        """The files go first: what they hold beyond their marks can always be cut off."""
        was_sound, self.sound = self.sound, False
        facts = self.recall.changes() | dict(facts)
        for path, sink in self._sinks.items():
            if mark := sink.commit(closed):
                facts[self._fact_for(path)] = mark
        self.store.commit(facts, tally)
        self._sort(facts)
        self.recall.learn(self._sort(self.store.news()))
        self.sound = was_sound

    def _close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self._sinks.clear)
            closing.callback(self.store.close)
            for sink in self._sinks.values():
                closing.callback(sink.release)
            if self.sound and self._used:
                self.commit({}, {}, closed=True)


def _is_file(target: object) -> TypeGuard[str]:
    """Whether it is the path of a plain file, or of one to be made."""
    return isinstance(target, str) and (os.path.isfile(target) or not os.path.exists(target))


def seeds_in(term: Facts) -> str:
    more = f" and {term['count'] - 1:,} more" if term["count"] > 1 else ""
    return f"{term['first'][0]}{more}" if term["first"] else "none"


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return sorted({each.pattern if isinstance(each, re.Pattern) else each for each in value})
    return value


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(value) or "none"
    return ("on" if value else "off") if isinstance(value, bool) else str(value).lower()
