"""`--save`: files, second runs, the index, and what happens when the disk or the run fails."""

import gzip
import json
import os
import random
import resource
import time
import tracemalloc
import zlib

import pytest

from rawspider import Request, Spider
from tests.server import CLOSE, HANG, in_turn, links, redirect, reply

BIG = random.Random(1).randbytes(1_500_000)
DATE = "Tue, 01 Jan 2019 00:00:00 GMT"


def tagged(body, content_type="text/html", **headers):
    """A route with an ETag, which it honours."""
    body = body.encode() if isinstance(body, str) else body
    etag = f'"{zlib.crc32(body)}"'

    def answer(request):
        if request.headers.get("if-none-match") == etag:
            return b"HTTP/1.1 304 Not Modified\r\n\r\n"
        fields = {name.replace("_", "-"): value for name, value in headers.items()}
        return reply(body, headers={"ETag": etag} | fields, content_type=content_type)

    return answer


def crawl(server, folder, *seeds, **options):
    spider = Spider(save=folder, **{"retries": 0} | options)
    return {page.url.target: page for page in spider.crawl(*seeds or [server.url])}


def statuses(pages):
    return {target: page.status for target, page in pages.items()}


def saved(folder):
    """The files under each host's directory, and any drafts."""
    files = [*folder.glob("[!.]*/**/*"), *folder.glob(".rawspider/drafts/*")]
    return {
        "/".join(file.relative_to(folder).parts[1:]): file.read_bytes()
        for file in files
        if file.is_file()
    }


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def index(out):
    return out / ".rawspider" / "index.jsonl"


@pytest.fixture
def site(serve):
    return serve({"/": tagged(links("a.html")), "/a.html": tagged("<h1>A</h1>")})


@pytest.mark.parametrize("step", [1, -1])
def test_twins_get_a_file_each_in_any_order(serve, out, step):
    targets = ["/n", "/n/", "/n/index.html", "/n/k", "/N", "/a.html", "/a.html/b"][::step]
    server = serve({"*": lambda request: request.target})
    crawl(server, out, *(server.origin + target for target in targets), concurrency=1)
    assert saved(out) == {
        "n^.html": b"/n",
        "n/index.html": b"/n/",
        "n/index^0.html": b"/n/index.html",
        "n/k^.html": b"/n/k",
        "N^1^.html": b"/N",
        "a.html": b"/a.html",
        "a.html^0/b^.html": b"/a.html/b",
    }


def test_only_whole_answers_to_a_get_are_saved(serve, out):
    server = serve(
        {
            "/robots.txt": reply("", content_type="text/plain"),
            "/": links("gone", "moved", "part", "zipped", "untyped", "empty"),
            "/moved": redirect("/"),
            "/part": reply("ab", 206),
            "/zipped": reply(gzip.compress(b"plain"), headers={"Content-Encoding": "gzip"}),
            "/untyped": reply("<p>Hello", content_type=None),
            "/empty": reply(""),
            "/form": "thanks",
        }
    )
    told = []
    seeds = server.url, Request(server.url + "form", body="x"), Request(server.url + "form", "HEAD")
    pages = crawl(server, out, *seeds, on_save=told.append)
    assert saved(out) == {
        "index.html": server.routes["/"].encode(),
        "zipped^.html": b"plain",
        "untyped^.html": b"<p>Hello",
        "empty^.html": b"",
    }
    assert sorted(page.file.read_bytes() for page in told) == sorted(saved(out).values())
    assert (pages["/gone"].file, pages["/gone"].body) == (None, b"Not found")


def test_a_list_of_pictures(serve, cli, tmp_path, out):
    one = serve({"/a/cat.png": reply(BIG, content_type="image/png")})
    other = serve({"/cat": reply(b"JFIF", content_type="image/jpeg")})
    (tmp_path / "urls.txt").write_text(f"{one.url}a/cat.png\n{other.url}cat\n")
    assert cli("crawl", "-i", "urls.txt", "--max-depth", 0, "--save", "out").returncode == 0
    assert (out / f"127.0.0.1+{one.port}/a/cat.png").read_bytes() == BIG
    assert (out / f"127.0.0.1+{other.port}/cat^.jpg").read_bytes() == b"JFIF"


def test_a_large_body_is_not_held_in_memory(serve, out):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (50 * len(BIG))
    server = serve({"/": lambda request: stream(request.peer)})

    def stream(peer):
        yield head
        for _ in range(50):
            yield BIG
            peer.written.clear()

    tracemalloc.start()
    try:
        page = crawl(server, out)["/"]
        assert tracemalloc.get_traced_memory()[1] < 16 * 1024**2
    finally:
        tracemalloc.stop()
    assert page.ok and page.body == BIG * 50


@pytest.mark.parametrize("arrived", [10, 1_400_000])
def test_a_cut_body_leaves_the_old_file(serve, out, arrived):
    whole = reply(BIG, content_type="image/png")
    cut = whole[: len(whole) - len(BIG) + arrived]
    server = serve({"/": in_turn(reply("old", content_type="image/png"), [cut, CLOSE])})
    crawl(server, out)
    page = crawl(server, out)["/"]
    assert page.error and page.file is None and page.size == arrived
    assert page.body == BIG[: min(arrived, 512 * 1024)]
    assert list(saved(out).values()) == [b"old"]


def test_a_second_run_downloads_what_changed_and_follows_the_rest(serve, out):
    def dated(request):
        if request.headers.get("if-modified-since") == DATE:
            return b"HTTP/1.1 304 Not Modified\r\nContent-Encoding: gzip\r\n\r\n"
        return reply(links("deep"), headers={"Last-Modified": DATE})

    home = "<h1>Чай</h1>" + links("dated", "b", "c", "d", "e")
    server = serve(
        {
            "/": tagged(home.encode("koi8-r"), "text/html; charset=koi8-r"),
            "/dated": dated,
            "/e": tagged(links("never"), X_Robots_Tag="nofollow"),
            "*": tagged("same"),
        }
    )
    first = crawl(server, out)
    server.routes["/b"] = tagged("changed")
    first["/c"].file.unlink()
    first["/d"].file.write_text("the wrong size")
    told = []
    second = crawl(server, out, fields={"title": "h1"}, on_save=told.append)
    assert statuses(second) == {
        **dict.fromkeys(["/", "/dated", "/deep", "/e"], 304),
        **dict.fromkeys(["/b", "/c", "/d"], 200),
    }
    assert all(page.ok for page in second.values())
    assert sorted(page.file.read_text() for page in told) == ["changed", "same", "same"]
    assert second["/"].fields == {"title": "Чай"}
    assert (second["/"].body, second["/"].file) == (first["/"].body, first["/"].file)


def test_an_unchanged_sitemap_is_still_read(serve, out):
    server = serve({"*": tagged("page")})
    listing = f"<urlset><url><loc>{server.url}listed</loc></url></urlset>"
    server.routes["/sitemap.xml"] = tagged(listing, "text/xml")
    crawl(server, out, sitemaps=True)
    pages = crawl(server, out, sitemaps=True)
    assert statuses(pages) == {"/": 304, "/sitemap.xml": 304, "/listed": 304}


def test_the_users_own_condition_is_left_alone(site, out):
    crawl(site, out)
    crawl(site, out, max_depth=0, headers={"If-None-Match": '"mine"'})
    assert site.requests[-1].headers["if-none-match"] == '"mine"'


def test_a_new_type_replaces_the_old_file(serve, out):
    server = serve({"/x": in_turn("page", reply("{}", content_type="application/json"))})
    for _ in range(2):
        crawl(server, out, server.url + "x")
    assert saved(out) == {"x^.json": b"{}"}


def test_a_name_that_cannot_be_made_spoils_one_page(serve, out):
    server = serve({"/": links("a.html", "b/c.html"), "/a.html": links("d.html"), "*": "fine"})
    (host := out / f"127.0.0.1+{server.port}").joinpath("a.html").mkdir(parents=True)
    (host / "b").write_text("mine")
    pages = crawl(server, out)
    for target in ("/a.html", "/b/c.html"):
        assert pages[target].error.kind == "not_saved" and pages[target].file is None
        assert str(host) + target in pages[target].error.message
    assert saved(out).keys() == {"index.html", "b", "d.html"}


def test_links_in_the_folder_are_not_followed(serve, out, tmp_path):
    server = serve({"/": links("a/x.html", "b.html"), "*": "theirs"})
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").write_text("mine")
    (host := out / f"127.0.0.1+{server.port}").mkdir(parents=True)
    (host / "a").symlink_to(outside)
    (host / "b.html").symlink_to(outside / "mine")
    pages = crawl(server, out)
    assert "is a link" in pages["/a/x.html"].error.message
    assert (host / "b.html").read_text() == "theirs"
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("mine", "mine")]


def test_the_users_code_may_move_files_away(serve, out):
    def take(page):
        page.file.unlink()
        page.file.parent.rmdir()

    server = serve({"/": links("a"), "/a": "A"})
    assert [page.ok for page in crawl(server, out, on_save=take).values()] == [True, True]


def test_a_full_disk_ends_the_run_with_no_half_file(serve, cli, out):
    server = serve({"/": links("big.dat"), "/big.dat": reply(BIG, content_type=None)})
    done = cli("crawl", server.url, "--save", "out", preexec_fn=limit(resource.RLIMIT_FSIZE, 10**6))
    file = out / f"127.0.0.1+{server.port}" / "big.dat"
    assert (done.returncode, done.stderr) == (
        1,
        f"rawspider: cannot write {file}: file too large\n",
    )
    assert saved(out).keys() == {"index.html"}


def test_a_disk_that_fills_in_the_index_is_mended_later(serve, cli, out, index):
    server = serve({"/": tagged(links(*range(20))), "*": tagged("x")})
    done = cli("crawl", server.url, "--save", "out", preexec_fn=limit(resource.RLIMIT_FSIZE, 1000))
    assert (done.returncode, done.stderr) == (
        1,
        f"rawspider: cannot write {index}: file too large\n",
    )
    assert set(statuses(crawl(server, out)).values()) == {200, 304}
    assert len([json.loads(line) for line in index.read_text().splitlines()]) == 22


def limit(which, value):
    return lambda: resource.setrlimit(which, (value, value))


def test_saving_goes_on_when_no_descriptor_is_free(serve, out):
    server = serve({"/": links("a"), "/a": [reply(BIG)[:900], 0.05, reply(BIG)[900:]]})
    limits, taken = resource.getrlimit(resource.RLIMIT_NOFILE), []

    def take_them_all(response):
        if response.url.target == "/a":
            resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
            with pytest.raises(OSError, match="Too many open files"):
                for _ in range(200):
                    taken.append(os.open(os.devnull, os.O_RDONLY))

    try:
        page = crawl(server, out, on_headers=take_them_all)["/a"]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in taken:
            os.close(descriptor)
    assert page.file.read_bytes() == BIG


def test_a_killed_run_is_taken_up_by_the_next(serve, cli, out, index):
    server = serve({"/": tagged(links("big")), "/big": in_turn([reply(BIG)[:-1], HANG], "small")})
    with cli.start("crawl", server.url, "--save", "out") as process:
        try:
            wait_until(lambda: len(saved(out)) == 2 and "big^.html" not in saved(out))
            wait_until(lambda: "/big" in server.targets and "etag" in index.read_text())
            other = cli("crawl", server.url, "--save", "out")
        finally:
            process.kill()
    assert other.returncode and "another crawl is saving to this folder" in other.stderr
    assert [name.partition("/")[0] for name in sorted(saved(out))] == ["drafts", "index.html"]
    assert statuses(crawl(server, out)) == {"/": 304, "/big": 200}
    assert saved(out).keys() == {"index.html", "big^.html"}


def test_the_index_has_one_line_for_each_url(site, out, index):
    crawl(site, out)
    site.routes["/a.html"] = reply("new", headers={"ETag": '"2"', "Last-Modified": DATE})
    crawl(site, out)
    heading, _, record = map(json.loads, index.read_text().splitlines())
    assert heading == {"format": "rawspider-index", "version": 1}
    assert record == {
        "url": site.url + "a.html",
        "file": f"127.0.0.1+{site.port}/a.html",
        "size": 3,
        "content_type": "text/html; charset=utf-8",
        "etag": '"2"',
        "last_modified": DATE,
    }


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda text: text[:-20], 200),
        (lambda text: text[:-1], 304),
        (lambda text: text + "\0" * 50, 304),
        (lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"), 304),
    ],
)
def test_an_index_that_is_torn_or_was_saved_by_an_editor(site, out, index, change, status):
    crawl(site, out)
    index.write_bytes(change(index.read_text()).encode())
    assert statuses(crawl(site, out)) == {"/": 304, "/a.html": status}
    assert statuses(crawl(site, out)) == {"/": 304, "/a.html": 304}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ("rawspider-index", "another", "does not start as a rawspider index"),
        ('"size": ', '"size": x', "line 2 is damaged"),
        ('"size"', '"sighs"', "line 2 is damaged"),
        ('"etag": "', r'"etag": "\r\nEvil: ', "line 2 is damaged"),
        ('"url": "http://', '"url": "', "line 2 is damaged"),
    ],
)
def test_an_index_that_we_cannot_read_is_refused_untouched(site, out, index, old, new, cause):
    crawl(site, out)
    index.write_text(text := index.read_text().replace(old, new))
    for _ in range(2):  # The first refusal does not keep the lock.
        with pytest.raises(ValueError, match=cause):
            crawl(site, out)
    assert index.read_text() == text


@pytest.mark.parametrize("path", ["../mine.html", "{}/mine.html"])
def test_a_path_in_the_index_is_not_trusted(site, out, index, tmp_path, path):
    (mine := tmp_path / "mine.html").write_text(text := links("a.html").replace("a.", "z."))
    crawl(site, out)
    ours = f"127.0.0.1+{site.port}/index.html"
    index.write_text(index.read_text().replace(ours, path.format(tmp_path)))
    crawl(site, out, site.url + "a.html", convert_links=True)
    assert statuses(crawl(site, out)) == {"/": 200, "/a.html": 304}
    assert mine.read_text() == text


def test_a_file_is_no_folder(site, cli, out):
    out.write_text("mine")
    done = cli("crawl", site.url, "--save", "out")
    assert done.returncode and "out: it is not a folder" in done.stderr
    assert not site.requests
