"""The state's file and the outputs beside it: what is accepted, and what is refused untouched."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from rawspider import Spider, StateError, status
from tests.crawling import crawl
from tests.needs import ROOT
from tests.server import HANG, in_turn, links, reply
from tests.stored import tree, urls_in, urls_of, wait_until


@pytest.fixture
def server(serve):
    return serve(tree(7))


@pytest.fixture
def half(server, tmp_path):
    """The options of a crawl that has done three of its seven pages."""
    options = {"state": tmp_path / "s", "output": tmp_path / "o.jsonl", "warc": tmp_path / "w"}
    crawl(server.url, **options, max_pages=3)
    return options


def contents(folder):
    """`-shm` is only SQLite's index to `-wal`, and `-lock` is empty."""
    files = (file for file in folder.iterdir() if not file.name.endswith(("-shm", "-lock")))
    return {file.name: file.read_bytes() for file in files}


def refused(cause, *seeds, **options):
    before = contents(options["state"].parent)
    with pytest.raises(StateError, match=cause) as error:
        crawl(*seeds, **options)
    assert "\n" not in str(error.value)
    assert contents(options["state"].parent) == before


def sql(path, script):
    with closing(sqlite3.connect(path)) as file:
        file.executescript(script)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scope": "prefix"}, "scope host, not prefix"),
        ({"max_depth": 2}, "max_depth none, not 2"),
        ({"exclude": "x"}, "exclude none, not x"),
        ({"assets": True}, "assets off, not on"),
        ({"format": "csv"}, "o.jsonl holds records of another format"),
    ],
)
def test_other_terms(server, half, change, cause):
    refused(cause, server.url, **half | change)


def test_other_seeds(server, half):
    refused(f"other seeds .{server.url}.", server.url, server.url + "1", **half)


def test_seeds_in_another_order_or_spelling_and_other_load_are_the_same_crawl(server, tmp_path):
    crawl(server.url + "1", server.url, state=tmp_path / "s", max_pages=1)
    again = crawl(server.origin, server.url + "1#a", server.url, state=tmp_path / "s", per_host=1)
    assert again.summary.pages == 7


def test_in_use(server, half, cli):
    for _ in Spider(**half).crawl(server.url):
        with pytest.raises(StateError, match="in use"):
            crawl(server.url, **half)
        assert status(half["state"]).workers == 1
        done = cli("crawl", server.url, "--state", "s", "-o", "other")
        assert done.returncode == 1
        assert done.stderr == "rawspider: cannot use the state s: it is in use by another crawl\n"
        break
    crawl(server.url, **half)
    assert urls_in(half["output"]) == urls_of(server, 7)
    assert sorted(os.listdir(half["state"].parent)) == ["o.jsonl", "s", "w"]


def test_newer(server, half):
    sql(half["state"], "PRAGMA user_version = 2")
    refused("version 2 and this rawspider reads 1", server.url, **half)


@pytest.mark.parametrize("harm", ["cut", "zeros", "value", "cookie", "table"])
def test_damaged(server, half, harm):
    data = half["state"].read_bytes()
    if harm in ("cut", "zeros"):
        rest = b"" if harm == "cut" else bytes(4096) + data[-8192:]
        half["state"].write_bytes(data[:-12288] + rest)
    elif harm == "cookie":
        sql(half["state"], "INSERT INTO facts VALUES ('cookie []', '[1]')")
    else:
        sql(half["state"], "DROP TABLE seen" if harm == "table" else "UPDATE facts SET value = '{'")
    refused("damaged", server.url, **half)


@pytest.mark.parametrize("kind", ["text", "byte", "database"])
def test_not_ours(server, tmp_path, kind):
    if kind == "database":
        sql(tmp_path / "s", "PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
    else:
        (tmp_path / "s").write_text("\n" if kind == "byte" else "http://a.test/\n" * 50)
    refused("not a rawspider state", server.url, state=tmp_path / "s")


def test_bad_places(server, tmp_path, cli):
    for place, cause in (tmp_path, "not a plain file"), (tmp_path / "no" / "s", "no such file"):
        with pytest.raises(StateError, match=cause):
            crawl(server.url, state=place)
    with pytest.raises(ValueError, match="both log and state"):
        crawl(server.url, state=tmp_path / "s", log=tmp_path / "s")
    assert cli("status", "missing").stderr.endswith("there is no such file\n")
    assert not (tmp_path / "missing").exists()
    assert "--retry-failed needs --state" in cli("crawl", server.url, "--retry-failed").stderr


def test_a_killed_run_is_private_is_left_alone_by_a_refusal_and_is_mended(server, cli, tmp_path):
    server.routes["/6"] = in_turn([HANG], "End")
    state, output = tmp_path / "s ?#%é", tmp_path / "o.jsonl"
    state.touch(0o644)
    with cli.start("crawl", server.url, "--state", state, "-o", output) as process:
        wait_until(lambda: "/6" in server.targets and status(state).summary.pages == 6)
        process.kill()
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("s *")] == [0o600] * 4
    with open(output, "a") as file:
        file.write('{"url": "torn')
    refused("other seeds", server.url + "1", state=state, output=output)
    crawl(server.url, state=state, output=output)
    assert urls_in(output) == urls_of(server, 7)


def test_an_output_that_is_shorter_or_another_file_is_refused(server, half, tmp_path):
    ours = half["output"].read_bytes()
    half["output"].write_bytes(ours[:-1])
    refused("o.jsonl is shorter", server.url, **half)
    half["output"].write_bytes(b"precious\n" * 1000)
    refused("o.jsonl is not as the crawl left it", server.url, **half)
    (tmp_path / "other").write_text("precious")
    refused(
        "other was not written by this crawl", server.url, **half | {"output": tmp_path / "other"}
    )


def test_an_output_that_was_moved_away_starts_anew(server, half, tmp_path):
    first = half["output"].rename(tmp_path / "first")
    crawl(server.url, **half)
    assert sorted(urls_in(first) + urls_in(half["output"])) == urls_of(server, 7)


def test_what_someone_added_after_a_clean_end_is_kept(server, half):
    with open(half["output"], "a") as file:
        file.write('{"url": "mine"}\n')
    crawl(server.url, **half)
    assert urls_in(half["output"]) == [*urls_of(server, 7), "mine"]


def test_a_new_crawl_replaces_its_output_and_the_two_move_together(server, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "o.jsonl").write_text("stale\n")
    crawl(server.url, state=old / "s", output=old / "o.jsonl", max_pages=2)
    new = old.rename(tmp_path / "new")
    crawl(server.url, state=new / "s", output=new / "o.jsonl")
    assert urls_in(new / "o.jsonl") == urls_of(server, 7)


def test_pages_whose_records_could_not_be_written_are_not_done(server, tmp_path):
    if not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    with pytest.raises(OSError, match="No space"):
        crawl(server.url, state=tmp_path / "s", output="/dev/full")
    assert len(crawl(server.url, state=tmp_path / "s").pages) == 7


def test_version_1_always_opens(serve, tmp_path):
    """The stored crawl has done `/`, `/gone` and `/a`. Never change its file to suit the code."""
    sql(tmp_path / "s", (ROOT / "tests" / "data" / "state-1.sql").read_text())
    server = serve({"*": "Here"})
    assert status(tmp_path / "s").summary.broken == [
        ("http://a.test/gone", "http://a.test/", "404")
    ]
    rest = crawl("http://a.test/", state=tmp_path / "s", proxy=server.origin, retry_failed=True)
    assert rest.depths == {"/gone": 1, "/b": 1, "/form": 2}
    assert rest["/form"].context == {"n": 1} and rest.summary.statuses == {200: 5}
    seen = server.seen("http://a.test/form")
    assert (seen.method, seen.body, seen.headers["cookie"]) == ("POST", b"q=1", "id=7")


def test_views_of_the_wire_are_replaced_only_by_a_run_that_sends_something(server, tmp_path):
    views = {name: tmp_path / name for name in ("har", "trace", "report")}
    crawl(server.url, state=tmp_path / "s", max_pages=3, **views)
    crawl(server.url, state=tmp_path / "s", **views)
    written = [path.read_text() for path in views.values()]
    assert len(json.loads(written[0])["log"]["entries"]) == 5  # With robots.txt.
    assert written[2].lower().count("<!doctype html>") == 1
    crawl(server.url, state=tmp_path / "s", **views)
    assert [path.read_text() for path in views.values()] == written


@pytest.mark.parametrize("option", ["output", "warc", "save"])
def test_an_output_that_is_new_on_a_resume_is_said_to_be_partial(server, half, tmp_path, option):
    notices = []
    crawl(server.url, **half | {option: tmp_path / "new"}, on_notice=notices.append)
    assert ["only the pages to come" in notice for notice in notices] == [True]


def test_a_typed_cookie_wins_over_the_stored_one_once_it_changes(serve, tmp_path):
    first = reply(links("a", "b"), headers={"Set-Cookie": "id=renewed"})
    site = serve({"/": first, "*": ""})
    for pages, typed in enumerate(["id=old", "id=old", "id=new"], 1):
        crawl(site.url, state=tmp_path / "s", cookies=typed, max_pages=pages)
    sent = [site.seen(target).headers["cookie"] for target in ("/", "/a", "/b")]
    assert sent == ["id=old", "id=renewed", "id=new"]
