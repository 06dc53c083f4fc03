"""`state=FILE`: a crawl that stops, for whatever reason, goes on where it was."""

import csv
import gzip
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import pytest

from rawspider import Request, Spider, status
from tests.crawling import crawl, pins
from tests.needs import ROOT
from tests.server import HANG, in_turn, links, redirect, reply
from tests.stored import archived, records, tree, urls_in, urls_of, wait_until


@pytest.fixture
def state(tmp_path):
    return tmp_path / "crawl.db"


def test_killed_at_random_moments_it_ends_as_an_unbroken_crawl(serve, cli, tmp_path):
    def route(request):
        wait, body = tree(600, 0.02)["*"](request)
        fresh = "if-none-match" in request.headers
        return [wait, reply(status=304) if fresh else reply(body, headers={"ETag": '"1"'})]

    server, chance = serve({"*": route}), random.Random(6)
    outputs = "-o", "a.jsonl", "-o", "a.csv", "-o", "a.txt", "--warc", "a.warc.gz", "--save", "copy"
    command = "crawl", server.url, "--state", "crawl.db", *outputs
    for requests in 0, 1, 40, 160, 130, 150:
        goal = len(server.requests) + requests
        with cli.start(*command) as process:
            wait_until(lambda: len(server.requests) >= goal)  # noqa: B023
            time.sleep(chance.uniform(0, 0.02 if requests else 0.2))
            process.kill()
    done = cli(*command)
    assert done.returncode == 0 and "600 pages" in done.stderr and "600 x 200" in done.stderr

    expected = urls_of(server, 600)
    assert urls_in(tmp_path / "a.jsonl") == archived(tmp_path / "a.warc.gz") == expected
    assert gzip.decompress((tmp_path / "a.warc.gz").read_bytes()).endswith(b"\r\n\r\n")
    for record in records(tmp_path / "a.jsonl"):
        number = int(record["url"].rpartition("/")[2] or 0)
        assert (record["status"], record["depth"]) == (200, (number + 1).bit_length() - 1)
        assert (tmp_path / record["file"]).stat().st_size == record["size"]
    lines = (tmp_path / "a.txt").read_text().splitlines()
    assert sorted(line.split()[2] for line in lines) == expected
    table = (tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines()
    assert sorted(row["url"] for row in csv.DictReader(table)) == expected
    assert 600 < len(server.targets) < 1050, "some work is repeated, and some is kept"


@pytest.mark.parametrize("ending", ["break", "exception", "interrupt", "pipeline"])
def test_an_unfinished_page_comes_again_and_is_recorded_once(serve, state, tmp_path, ending):
    server, given = serve(tree(15)), []
    options = {"state": state, "output": tmp_path / "a.jsonl", "warc": tmp_path / "a.warc"}

    def use(page):
        given.append(page.url)
        if len(given) == 5 and ending != "break":
            raise KeyboardInterrupt if ending == "interrupt" else OSError("mine")

    pages = Spider(**options, pipeline=[use] * (ending == "pipeline")).crawl(server.url)
    try:
        with closing(pages):
            for page in pages:
                if ending != "pipeline":
                    use(page)
                if len(given) == 5:
                    break
    except KeyboardInterrupt, OSError:
        assert ending != "break"
    assert urls_in(options["output"]) == sorted(given[:4])
    rest = [page.url for page in Spider(**options).crawl(server.url)]
    assert sorted(given[:4] + rest) == urls_of(server, 15)
    assert urls_in(options["output"]) == archived(options["warc"]) == urls_of(server, 15)


def test_ctrl_c_commits(serve, cli, tmp_path):
    server = serve(tree(7) | {"/6": in_turn([HANG], "End")})
    command = "crawl", server.url, "--state", "crawl.db", "--concurrency", 1, "--format", "jsonl"
    with cli.start(*command) as process:
        wait_until(lambda: "/6" in server.targets)
        time.sleep(0.03)
        process.send_signal(signal.SIGINT)
        first = process.communicate()[0]
    assert process.returncode == 130
    (tmp_path / "all").write_text(first + cli(*command).stdout)
    assert urls_in(tmp_path / "all") == urls_of(server, 7)


def test_it_commits_while_the_users_loop_is_slow(serve, state):
    for number, _ in enumerate(Spider(state=state).crawl(serve(tree(7)).url)):
        if number == 3:
            wait_until(lambda: status(state).summary.pages == 3, seconds=5)
            assert status(state).workers == 1
    assert status(state)[1:3] == (0, True)


def test_a_program_may_exit_with_its_crawl_still_open(serve, state):
    server = serve(tree(7))
    program = (
        "import rawspider, sys; pages = rawspider.Spider(state=sys.argv[1]).crawl(sys.argv[2])"
    )
    command = [sys.executable, "-c", f"{program}; next(pages); next(pages)", state, server.url]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, "")
    assert crawl(server.url, state=state).summary.pages == 7


def test_a_post_is_not_sent_again_until_that_is_asked_for(serve, state):
    server = serve({"/pay": in_turn([HANG], "Thanks")})
    program = (
        "import rawspider as r, sys;"
        "r.Spider(state=sys.argv[1]).run(r.Request(sys.argv[2], body=b'1', again=True))"
    )
    command = [sys.executable, "-c", program, state, server.url + "pay"]
    with subprocess.Popen(command, cwd=ROOT) as process:
        wait_until(lambda: server.targets)
        process.kill()
    order = Request(server.url + "pay", body=b"1", again=True)
    assert crawl(order, state=state)["/pay"].error.kind == "interrupted"
    assert server.targets == ["/pay"]
    assert crawl(order, state=state, retry_failed=True)["/pay"].text == "Thanks"


def test_a_get_that_a_hook_made_a_post_is_not_sent_again(serve, state):
    server = serve({"/": "Done"})
    options = {"state": state, "on_request": lambda request: setattr(request, "method", "POST")}
    for _ in Spider(**options).crawl(server.url):
        break
    assert crawl(server.url, **options)["/"].error.kind == "interrupted"
    assert server.targets == ["/"]


def test_max_pages_counts_the_whole_crawl_and_can_be_raised(serve, state):
    server = serve(tree(31))
    runs = [crawl(server.url, state=state, max_pages=n, max_depth=3) for n in (5, 5, 12, None)]
    assert [len(run.pages) for run in runs] == [5, 0, 7, 3]
    assert [run.summary.pages for run in runs] == [5, 5, 12, 15]
    assert [run.summary.stopped_by for run in runs] == ["max_pages"] * 3 + [None]
    assert runs[-1].summary.skips == {"too_deep": 16} and len(server.targets) == 15


def test_summary_status_fail_and_retry_failed_speak_of_the_whole_crawl(serve, cli, tmp_path):
    server = serve({"/": links("a", "b", "c"), "/a": in_turn(reply(status=500), links("d"))})
    server.routes |= {"/b": "B", "/c": "C", "/d": "D"}
    command = "crawl", server.url, "--state", "s", "--concurrency", 1, "-o", "o.jsonl", "--log", "l"
    cli(*command, "--max-pages", 2)
    assert "is stopped; 2 URLs to go" in cli("status", "s").stdout

    done = cli(*command, "--fail")
    assert done.returncode == 1
    for text in done.stderr, cli("status", "s").stdout:
        assert "4 pages" in text and "3 x 200, 1 x 500" in text and f"{server.url}a  500" in text
    again = cli(*command)
    assert again.returncode == 0 and "finished already" in again.stderr
    assert server.targets == ["/", "/a", "/b", "/c"]

    mended = cli(*command, "--fail", "--retry-failed")
    assert mended.returncode == 0 and "5 x 200\n" in mended.stderr and "broken" not in mended.stderr
    assert [each["status"] for each in records(tmp_path / "o.jsonl")] == [200, 500] + [200] * 4
    assert (tmp_path / "l").read_text().count(" GET ") == 6
    assert "is finished" in cli("status", "s").stdout
    with closing(sqlite3.connect(tmp_path / "s")) as file:
        assert file.execute("SELECT status FROM visits").fetchall() == [(200,)] * 5


def test_a_seed_that_failed_still_fails_the_next_run(cli, dead_port):
    command = "crawl", f"127.0.0.1:{dead_port}", "--state", "s", "--retries", 0
    first, second = cli(*command), cli(*command)
    assert first.returncode == second.returncode == 1
    assert second.stderr.startswith(first.stderr.strip()) and "--retry-failed" in second.stderr


def test_cookies_login_scope_and_named_origins_are_restored(serve, state):
    server = serve()
    a, b, c = (f"http://{name}.test:{server.port}" for name in "abc")
    server.routes |= {
        "/": redirect(b + "/moved"),
        "/moved": reply(links("/more"), headers=[("Set-Cookie", "old=1"), ("Set-Cookie", "x=2")]),
        "/login": reply(links("/account"), headers={"Set-Cookie": "id=7"}),
        "/more": reply(links("/last"), headers={"Set-Cookie": "old=; Max-Age=0"}),
        "/account": links("/logout", "/inside"),
    }
    options = {"state": state, "resolve": pins(server), "concurrency": 1}
    crawl(a, **options, max_pages=2)
    spider = Spider(**options, max_pages=4)
    spider.add(Request(c + "/login", form={"user": "u"}))
    spider.run(a)
    rest = crawl(a, **options, headers={"X-Key": "k"})
    assert server.seen("/last").headers["cookie"] == "x=2"
    assert "x-key" not in server.seen("/last").headers
    assert server.seen("/inside").headers.items() >= {"cookie": "id=7", "x-key": "k"}.items()
    assert rest.skipped == {c + "/logout": "logout"}


def test_a_login_is_remembered(serve, state):
    server = serve({"/in": reply(headers={"Set-Cookie": "id=7"}), "/": links("a")})
    server.routes["/a"] = links("logout")
    spider = Spider(state=state, max_pages=1)
    spider.get(Request(server.url + "in", form={"user": "u"}))
    spider.run(server.url)
    assert crawl(server.url, state=state).skipped == {"/logout": "logout"}
    assert server.seen("/a").headers["cookie"] == "id=7"


def test_a_cookie_file_yields_to_the_state_until_it_changes(serve, state, tmp_path):
    server = serve({"/": reply(links("a", "b"), headers={"Set-Cookie": "id=renewed"})})
    for pages, value in (1, "first"), (2, "first"), (3, "second"):
        (tmp_path / "jar").write_text(f"127.0.0.1\tFALSE\t/\tFALSE\t0\tid\t{value}\n")
        crawl(server.url, state=state, cookies=tmp_path / "jar", max_pages=pages)
    sent = [server.seen(target).headers["cookie"] for target in ("/", "/a", "/b")]
    assert sent == ["id=first", "id=renewed", "id=second"]


def test_a_fetch_before_or_inside_the_crawl_does_not_cost_the_archive(serve, state, tmp_path):
    server = serve(tree(3) | {"/before": "B", "/inside": "I"})
    for pages in 1, 3:
        with Spider(state=state, warc=tmp_path / "a.warc", max_pages=pages) as spider:
            spider.get(server.url + "before")
            for _ in spider.crawl(server.url):
                spider.get(server.url + "inside")
    targets = Counter(url.removeprefix(server.origin) for url in archived(tmp_path / "a.warc"))
    assert targets == Counter(server.targets) and targets["/inside"] == 3


def test_a_whole_request_is_stored(serve, state):
    server, context = serve({"/": "", "/next": ""}), {"n": [1, 2.5, None, "é\ud800"]}
    for page in Spider(state=state, max_pages=1).crawl(server.url):
        page.follow(Request("/next", "PUT", {"X-A": "é"}, b"\0\xff", context=context))
        page.follow("odd:\ud800")
    assert crawl(server.url, state=state)["/next"].context == context
    seen = server.seen("/next")
    assert (seen.method, seen.headers["x-a"], seen.body) == ("PUT", "é", b"\0\xff")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"context": object()}, "type object"),
        ({"context": [(1, 2)]}, "type tuple"),
        ({"context": {1: 2}}, "key that is not a str"),
        ({"context": float("nan")}, "nan"),
        ({"priority": 2**63}, "64 bits"),
    ],
)
def test_what_cannot_be_stored_is_refused_where_it_is_given(serve, state, more, cause):
    server = serve({"/": ""})
    request, spider = Request(server.url + "x", **more), Spider(state=state)
    for give in spider.crawl, spider.add:
        with pytest.raises(ValueError, match=cause):
            give(request)
    assert not state.exists()
    for page in spider.crawl(server.url):
        with pytest.raises(ValueError, match=cause):
            page.follow(request)
    assert spider.summary.pages == 1
