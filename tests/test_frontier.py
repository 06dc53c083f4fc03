"""The contract of `Frontier`, which ours and the example's all keep."""

import runpy
from contextlib import contextmanager
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rawspider import URL, Counts, Entry, MemoryFrontier, Visit
from rawspider.frontier import PLAIN, Detail
from rawspider.frontier.store import store_at
from tests.crawling import crawl
from tests.needs import ROOT
from tests.server import links, redirect
from tests.stored import RedisServer

DepthFirstFrontier = runpy.run_path(ROOT / "examples" / "custom_frontier.py")["DepthFirstFrontier"]
A, B = "a.test", "b.test:81"
VISIT = Visit("http://a.test/", 200, 0, None, None, 0, None, None, None)


def entry(name, level=0, priority=0, host=A, again=False):
    detail = Detail(again=True) if again else PLAIN
    return Entry(f"http://{host}/{name}", level, level, priority, detail=detail)


class Committing:
    """A store, committed after each change: only then does a shared one show the change."""

    def __init__(self, store):
        self.store = store

    def __contains__(self, identity):
        return identity in self.store

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.store, name)(*arguments)
            if name not in ("hosts", "counts"):
                self.store.commit({}, {})
            return result

        return call


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    yield (server := RedisServer(tmp_path_factory.mktemp("redis")))
    server.stop()


@pytest.fixture(params=["memory", "example", "sqlite", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def place(kind, request, tmp_path):
    """A function that gives an empty place for a store."""
    numbers = count()

    def new_place():
        if kind == "sqlite":
            return str(tmp_path / f"{next(numbers)}.db")
        (server := request.getfixturevalue("redis")).run("FLUSHALL")
        return server.url

    return new_place


@contextmanager
def opened(place):
    (store := store_at(place)).open()
    try:
        if store.shared:
            store.work_on(10)
            store.commit({}, {})
        yield store
    finally:
        store.close()


@pytest.fixture
def new(kind, place):
    @contextmanager
    def new_frontier():
        if kind in ("memory", "example"):
            yield MemoryFrontier() if kind == "memory" else DepthFirstFrontier()
        else:
            with opened(place()) as store:
                yield Committing(store)

    return new_frontier


@pytest.fixture
def frontier(new):
    with new() as frontier:
        yield frontier


def drain(frontier, host=A):
    taken = []
    while each := frontier.take(host, frontier.counts().level):
        frontier.finish(each, VISIT)
        taken.append(each)
    return taken


def add(frontier, *entries):
    for each in entries:
        frontier.add(each)
    return list(entries)


def test_an_identity_is_queued_once(frontier):
    assert "http://a.test/x" not in frontier and frontier.counts() == (0, 0, 0, 0)
    frontier.remember("http://a.test/y")
    add(frontier, entry("x"), entry("x", priority=5), entry("y"))
    assert drain(frontier) == [entry("x")]
    frontier.add(entry("x"))
    assert drain(frontier) == [] and "http://a.test/x" in frontier and "http://a.test/y" in frontier


def test_an_entry_comes_back_whole(frontier):
    detail = Detail("POST", (("A", "é"),), b"\0\xff", {"k": [1]}, redirects=("http://a.test/r",))
    whole = Entry("http://a.test/x", 3, 0, -(2**63) + 1, "http://a.test/", "follow", 1, detail)
    added = add(frontier, entry("x"), whole)
    assert drain(frontier) == added


def test_lower_levels_go_first_and_then_higher_priorities(frontier):
    x, y, z, w = add(frontier, entry("x", 2, 9), entry("y", 1, -1), entry("z", 1, 3), entry("w", 1))
    assert frontier.take(A, 0) is None
    assert drain(frontier) == [z, w, y, x]


def test_a_level_lasts_until_its_last_entry_is_finished(frontier):
    add(frontier, entry("x", 1), entry("y", 2, host=B))
    taken = frontier.take(A, 1)
    assert frontier.counts() == Counts(queued=1, taken=1, done=0, level=1)
    assert frontier.take(B, 1) is None
    frontier.finish(taken, None)
    assert frontier.counts() == Counts(queued=1, taken=0, done=0, level=2)


def test_a_lower_level_replaces_a_queued_entry(frontier):
    add(frontier, entry("x", 3), entry("x", 1), entry("x", 2))
    assert frontier.counts() == (1, 0, 0, 1)
    assert drain(frontier) == [entry("x", 1)]


def test_an_entry_that_repeats_passes_the_seen_set(frontier):
    add(frontier, entry("x", again=True), entry("x", again=True), entry("x"))
    assert drain(frontier) == [entry("x", again=True)] * 2


def test_hosts_are_told_once_and_again_after_a_release(frontier):
    add(frontier, entry("x"), entry("y"), entry("x", host=B))
    assert sorted(frontier.hosts()) == [A, B] and not frontier.hosts()
    frontier.release(frontier.take(B, 0))
    assert list(frontier.hosts()) == [B] and frontier.counts() == (3, 0, 0, 0)
    assert drain(frontier, B) == [entry("x", host=B)]


ENTRIES = st.builds(
    entry, st.sampled_from("wxyz"), st.integers(0, 2), st.integers(-1, 1), st.sampled_from([A, B])
)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["add", "add", "again", "remember"]), ENTRIES),
    st.tuples(st.just("take"), st.sampled_from([A, B])),
    st.tuples(st.sampled_from(["finish", "drop", "release"]), st.integers(0, 5)),
)


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(STEPS, min_size=10, max_size=30))
def test_it_behaves_as_a_plain_list_would(new, steps):
    seen, queued, taken, done = set(), [], [], 0
    with new() as frontier:
        for step, what in steps:
            level = min((each.level for each in queued + taken), default=0)
            assert frontier.counts() == (len(queued), len(taken), done, level)
            if step == "take":
                due = [e for e in queued if URL(e.url).authority == what and e.level == level]
                if got := frontier.take(what, level):
                    assert got in due and got.priority == max(each.priority for each in due)
                    queued.remove(got)
                    taken.append(got)
                assert bool(got) == bool(due)
            elif isinstance(what, Entry):
                assert (what.url in frontier) == (what.url in seen)
                if step == "remember":
                    frontier.remember(what.url)
                else:
                    what = what._replace(detail=Detail(again=True)) if step == "again" else what
                    frontier.add(what)
                    same = [each for each in queued if each.url == what.url and not each.repeats]
                    if what.repeats or what.url not in seen:
                        queued.append(what)
                    elif same and same[0].level > what.level:
                        queued[queued.index(same[0])] = what
                seen.add(what.url)
            elif taken and step == "release":
                frontier.release(got := taken.pop(what % len(taken)))
                queued.append(got)
            elif taken:
                frontier.finish(taken.pop(what % len(taken)), VISIT if step == "finish" else None)
                done += step == "finish"


def test_a_crawl_has_the_same_depths_and_refusals_with_each(kind, place, serve):
    routes = {"/": links("a", "r", "mailto:x"), "/a": links("b", "c"), "/r": redirect("/b")}
    server = serve(routes | {"/b": links("d", "/"), "/c": links("a", "e"), "/d": links("b", "f")})
    parts = {"memory": MemoryFrontier, "example": DepthFirstFrontier}
    options = {"frontier": parts[kind]()} if kind in parts else {"state": place()}
    crawled = crawl(server.url, max_depth=2, **options)
    assert crawled.depths == {"/": 0, "/a": 1, "/r": 1, "/b": 1, "/c": 2, "/d": 2}
    assert crawled.skipped == {"mailto:x": "scheme", "/e": "too_deep", "/f": "too_deep"}


stores = pytest.mark.parametrize("kind", ["sqlite", "redis"])


@stores
def test_a_store_keeps_what_was_committed_and_nothing_else(place):
    with opened(where := place()) as store:
        add(store, entry("x"), entry("y"), entry("z"))
        store.commit({"kept": [1], "removed": 1}, {"pages": 2})
        store.finish(store.take(A, 0), VISIT)
        store.mark_sent(store.take(A, 0))
        store.commit({"removed": None}, {"pages": 1})
        store.finish(store.take(A, 0), VISIT)
        store.add(entry("lost"))
    with opened(where) as store:
        news = store.news()
        assert (news["kept"], news.get("removed"), store.totals()["pages"]) == ([1], None, 3)
        assert "http://a.test/x" in store and "http://a.test/lost" not in store
        assert list(store.hosts()) == [A] and store.counts() == (2, 0, 1, 0)
        assert drain(store) == [entry("y")._replace(detail=Detail(sent=True)), entry("z")]


@stores
def test_a_store_answers_for_more_identities_than_it_holds_in_memory(place, monkeypatch):
    monkeypatch.setattr("rawspider.frontier.store.MAX_RECENT", 1000)
    with opened(place()) as store:
        entries = [entry(number) for number in range(50)]
        for _ in range(2):
            add(store, *entries)
            assert all(each.url in store for each in entries) and "other" not in store
        store.commit({}, {})
        assert drain(Committing(store)) == entries
