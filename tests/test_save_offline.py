"""`--convert-links`: a copy that browses from disk."""

import re

import pytest

from benchmarks import nginx
from benchmarks.sites import PYTHON
from rawspider import Spider
from tests.browser import chromium
from tests.needs import missing, program
from tests.server import links, redirect
from tests.test_save import crawl, saved, statuses, tagged

PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'


def mirror(server, folder, **options):
    return crawl(server, folder, assets=True, convert_links=True, **options)


def hrefs(page):
    return re.findall('href="(.*?)"', page.file.read_text())


def test_saved_targets_become_relative_and_the_rest_absolute(serve, tmp_path):
    server = serve(
        {
            "/": links("/docs/a.html#top", "old", "gone", "mailto:a@a.test", "loop"),
            "/docs/a.html": links("/", "b.html", "?"),
            "/docs/b.html": "B",
            "/old": redirect("/older", 301),
            "/older": redirect("/docs/b.html"),
            "/loop": redirect("/loop"),
        }
    )
    pages = mirror(server, tmp_path)
    assert hrefs(pages["/"]) == [
        *["docs/a.html#top", "docs/b.html", f"{server.url}gone"],
        *["mailto:a@a.test", f"{server.url}loop"],
    ]
    assert hrefs(pages["/docs/a.html"]) == ["../index.html", "b.html", f"{server.url}docs/a.html?"]


@pytest.mark.parametrize("padding", [0, 600_000])
def test_later_runs_start_from_the_original(serve, tmp_path, padding):
    home = links("/a") + " " * padding
    server = serve({"/": tagged(home), "/a": tagged(links("/"))})
    page = mirror(server, tmp_path, max_depth=0)["/"]
    assert hrefs(page) == [f"{server.url}a"] and page.text == home

    pages = mirror(server, tmp_path)
    assert statuses(pages) == {"/": 304, "/a": 200}
    assert hrefs(pages["/"]) == ["a%5E.html"] and pages["/"].text == home

    before, written = saved(tmp_path), page.file.stat().st_mtime_ns
    assert statuses(mirror(server, tmp_path)) == {"/": 304, "/a": 304}
    assert statuses(crawl(server, tmp_path)) == {"/": 304, "/a": 304}
    assert (saved(tmp_path), page.file.stat().st_mtime_ns) == (before, written)

    server.routes["/"] = tagged(links("/a", "/"))
    assert hrefs(mirror(server, tmp_path)["/"]) == ["a%5E.html", "index.html"]


def test_a_plain_copy_can_be_converted_later(serve, tmp_path):
    server = serve({"/": tagged(links("/"))})
    crawl(server, tmp_path)
    page = mirror(server, tmp_path)["/"]
    assert (page.status, hrefs(page), page.text) == (304, ["index.html"], links("/"))


def test_a_page_whose_original_is_lost_is_fetched_again(serve, tmp_path):
    server = serve({"/": tagged(links("/"))})
    mirror(server, tmp_path)
    (original,) = (tmp_path / ".rawspider" / "originals").iterdir()
    original.unlink()
    assert statuses(mirror(server, tmp_path)) == {"/": 200}


@pytest.mark.parametrize(("status", "link"), [(302, "a.html"), (301, "b.html")])
def test_only_a_permanent_redirect_displaces_a_copy(serve, tmp_path, status, link):
    server = serve({"/": tagged(links("/a.html")), "*": "page"})
    mirror(server, tmp_path)
    server.routes["/a.html"] = redirect("/b.html", status)
    assert hrefs(mirror(server, tmp_path)["/"]) == [link]


def test_leaving_the_loop_still_converts(serve, tmp_path):
    server = serve({"/": links("/", "a")})
    pages = Spider(save=tmp_path, convert_links=True).crawl(server.url)
    page = next(pages)
    pages.close()
    assert hrefs(page) == ["index.html", f"{server.url}a"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_a_browser_finds_files_with_awkward_names(serve, tmp_path, browser):
    sources = [
        "A.svg",
        "a.svg",
        "a",
        "a/",
        "a?x=1&y=%2F",
        "100%",
        "a%23b",
        "чай",
        "a:b",
        "it's (1)",
    ]
    home = "<title>Чай</title><link rel=stylesheet href=/style?v=1>"
    home += "".join(f'<img src="/{source}">' for source in sources)
    server = serve(
        {
            "/": tagged(home.encode("koi8-r"), "text/html; charset=koi8-r"),
            "/style?v=1": tagged("@import '/css/More';", "text/css"),
            "/css/More": tagged('body { margin: 3px; background: url("/it\'s (1)") }', "text/css"),
            "*": tagged(PICTURE, "image/svg+xml"),
        }
    )
    page = mirror(server, tmp_path)["/"]
    server.close()
    browser.open(page.file.as_uri())
    assert browser.failed == []
    assert browser.evaluate("[...document.images].map(image => image.naturalWidth)") == [7] * 10
    assert browser.evaluate("getComputedStyle(document.body).margin") == "3px"
    assert browser.evaluate("document.title") == "Чай"


def test_the_python_documentation_browses_offline(tmp_path, browser):
    program("nginx")
    if not PYTHON.path.is_dir():
        missing(f"{PYTHON.name} (apt-get install {PYTHON.name})")
    with nginx.serve(PYTHON.path) as server:
        seed = server.origin + "/index.html"
        first = crawl(server, tmp_path, seed, assets=True, convert_links=True)
        server.take_requests()
        second = crawl(server, tmp_path, seed, assets=True)
        served = [line.split()[2:] for line in server.take_requests()]
    files = {target: page.file for target, page in first.items() if page.status == 200}
    assert len(files) > 500 and second.keys() == first.keys()
    assert all(second[target].status == 304 for target in files)
    assert {status for status, size in served if size != "0"} <= {"404"}

    for target in ("/index.html", "/library/turtle.html", "/library/pathlib.html", "/search.html"):
        browser.open(files[target].as_uri())
        assert (browser.failed, browser.errors) == ([], [])
        assert all(url.startswith(("file:", "data:")) for url in browser.requested)
        assert "Lucida Grande" in browser.evaluate("getComputedStyle(document.body).fontFamily")
        local = browser.evaluate(
            "[...document.links].filter(a => a.protocol == 'file:')"
            ".map(a => decodeURIComponent(a.pathname))"
        )
        assert local and set(local) <= set(map(str, files.values()))
