"""Which pages a crawl reaches: depth, scope, filters, limits and the seen set."""

import itertools
import random

import pytest

from rawspider import Request, Spider
from tests.crawling import crawl, pins
from tests.server import HANG, links, redirect, reply


def test_each_url_is_requested_once(serve):
    site = serve(
        {
            "/": links("a", "/a#top", "./a", "a?x=1", "a/", "#here", "", "b/../a"),
            "/a": links("/", "a"),
            "*": "",
        }
    )
    found = crawl(site.url, site.url)
    assert sorted(site.targets) == ["/", "/a", "/a/", "/a?x=1"]
    assert found.depths == {"/": 0, "/a": 1, "/a/": 1, "/a?x=1": 1}
    assert found["/a"].referrer == site.url


def test_equal_raw_links_mean_different_urls_on_different_pages(serve):
    site = serve(
        {
            "/": links("d/p", "d/q", "e/p", "d/based"),
            "/d/based": '<a href="x"></a><base href="/f/">',
            "*": links("x", "?page=2", " ?page=3", "&#63;page=4"),
        }
    )
    crawl(site.url, concurrency=1)
    for page in ("/d/p", "/d/q", "/e/p", "/d/x"):
        assert {f"{page}?page={n}" for n in (2, 3, 4)} <= set(site.targets)
    assert {"/d/x", "/e/x", "/f/x"} <= set(site.targets)


def test_equal_raw_links_in_different_charsets(serve):
    def page(charset):
        return reply(
            b'<a href="/x?\xe9"></a><a href="/\xe9">', content_type=f"text/html;charset={charset}"
        )

    site = serve({"/": links("a", "b"), "/a": page("latin1"), "/b": page("koi8-r"), "*": ""})
    crawl(site.url)
    assert set(site.targets) == {"/", "/a", "/b", "/x?%E9", "/%C3%A9", "/%D0%98"}


@pytest.mark.parametrize("concurrency", [1, 16])
def test_depth_does_not_depend_on_the_order_of_arrival(serve, concurrency):
    site = serve(
        {
            "/": links("slow", "a"),
            "/slow": [0.2, links("t")],
            "/a": links("b"),
            "/b": links("t"),
            "/t": links("leaf"),
            "/leaf": links("beyond"),
        }
    )
    found = crawl(site.url, max_depth=3, concurrency=concurrency)
    assert found.depths == {"/": 0, "/slow": 1, "/a": 1, "/b": 2, "/t": 2, "/leaf": 3}
    assert found.skipped == {"/beyond": "too_deep"}


def test_a_late_redirect_brings_a_queued_page_up_a_level(serve):
    site = serve(
        {"/": links("a", "r"), "/a": links("t"), "/r": [0.1, redirect("/t")], "/t": links("leaf")}
    )
    found = crawl(site.url, max_depth=2)
    assert (found.depths["/t"], found.depths["/leaf"]) == (1, 2)
    assert site.targets.count("/t") == 1


@pytest.mark.parametrize("seed", range(6))
def test_random_sites_match_a_serial_breadth_first_crawl(serve, seed):
    chance = random.Random(seed)
    names = [f"/{n}" for n in range(60)]
    moved = {name: chance.choice(names[15:]) for name in names[1:15]}
    graph = {name: chance.sample(names, 3) for name in names if name not in moved}
    routes = {name: [chance.random() / 100, links(*to)] for name, to in graph.items()}
    routes |= {name: [chance.random() / 50, redirect(to)] for name, to in moved.items()}

    expected, level = {}, {"/0"}
    for depth in range(4):
        level |= {moved[name] for name in level if name in moved}
        level -= expected.keys()
        expected |= dict.fromkeys(level, depth)
        level = {to for name in level for to in graph.get(name, ())}
    site = serve(routes)
    assert crawl(site.url + "0", max_depth=3, per_host=16).depths == expected
    assert sorted(site.targets) == sorted(expected)


def test_max_pages_is_exact_and_the_rest_are_named(serve):
    site = serve({"/": links(*range(50)), "*": ""})
    found = crawl(site.url, max_pages=5, per_host=16)
    assert len(site.targets) == len(found.pages) == 5
    assert list(found.skipped.values()) == ["max_pages"] * 46
    assert (found.summary.stopped_by, found.summary.queued) == ("max_pages", 46)


def test_urls_that_robots_txt_refuses_do_not_use_up_max_pages(serve):
    robots = "User-agent: *\nDisallow: /no"
    site = serve({"/robots.txt": robots, "/": links("no1", "no2", "no3", "a", "b", "c"), "*": ""})
    assert sorted(crawl(site.url, max_pages=3).depths) == ["/", "/a", "/b"]


def test_max_time_ends_a_crawl_that_a_server_holds_up(serve):
    site = serve({"/": links("stuck"), "/stuck": [HANG]})
    found = crawl(site.url, max_time=0.5)
    assert list(found.depths) == ["/"]
    assert found.skipped == {"/stuck": "max_time"}


def test_a_full_queue_is_reported_and_its_links_get_another_chance(serve):
    site = serve({"/": links("a", "b", "c"), "/b": links("c"), "*": ""})
    found = crawl(site.url, max_queue=2, concurrency=1)
    assert found.skipped == {"/c": "queue_full"}
    assert site.targets == ["/", "/a", "/b", "/c"]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("prefix", {"a.test/d/x", "www.a.test/d/y"}),
        ("host", {"a.test/d/x", "www.a.test/d/y", "a.test/do"}),
        ("site", {"a.test/d/x", "www.a.test/d/y", "a.test/do", "sub.a.test/"}),
        ("any", {"a.test/d/x", "www.a.test/d/y", "a.test/do", "sub.a.test/", "b.test/"}),
    ],
)
def test_scope(serve, scope, expected):
    site = serve({"*": ""})
    port = f":{site.port}"
    others = (f"//{host}{port}{path}" for host, path in
              [("www.a.test", "/d/y"), ("sub.a.test", "/"), ("b.test", "/")])  # fmt: skip
    site.routes["/d/p"] = links("x", "/do", *others)
    found = crawl(f"a.test{port}/d/p", scope=scope, resolve=pins(site))
    urls = {page.url.replace(port, "").removeprefix("http://") for page in found.pages[1:]}
    assert urls == expected


def test_another_port_is_out_of_scope_and_several_seeds_add_up(serve):
    third = serve({"*": ""})
    second = serve({"*": links("x")})
    first = serve({"/": links(second.url + "y", third.url)})
    found = crawl(first.url, second.url)
    assert sorted(second.targets) == ["/", "/x", "/y"]
    assert (third.requests, found.skipped) == ([], {third.url: "out_of_scope"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"/a.html", "/b.PHP?x=1.png", "/c", "/v1.2", "/d.pdf"}),
        ({"assets": True}, {"/a.html", "/b.PHP?x=1.png", "/c", "/v1.2", "/d.pdf", "/e.JPG"}),
        ({"ext": "html,.php"}, {"/a.html", "/b.PHP?x=1.png", "/c", "/v1.2"}),
        ({"ext": ["jpg"], "no_extensionless": True}, {"/e.JPG"}),
        ({"include": r"\.(html|pdf)", "exclude": ["d.pdf", "never"]}, {"/a.html"}),
    ],
)
def test_filters_spare_the_seed(serve, options, expected):
    names = {"/a.html", "/b.PHP?x=1.png", "/c", "/v1.2", "/d.pdf", "/e.JPG"}
    site = serve({"/never.zip": links(*names), "*": ""})
    found = crawl(site.url + "never.zip", **options)
    assert set(site.targets[1:]) == expected
    assert set(found.skipped) == names - expected


def test_every_refused_url_has_a_reason_and_the_crawl_goes_on(serve):
    hrefs = "http://[x/", "mailto:a@b.test", "/" + "x" * 9000, "http://u:secret@[y/", "/ok"
    site = serve({"/": links(*hrefs), "/ok": links(*hrefs)})
    found = crawl(site.url)
    assert site.targets == ["/", "/ok"]
    assert sorted(found.skipped.values()) == ["invalid_url"] * 2 + ["scheme", "url_too_long"]
    assert found.skipped["mailto:a@b.test"] == "scheme"
    assert "secret" not in str(found.skipped)
    assert [broken.referrer for broken in found.summary.broken] == [site.url] * 2


def test_a_host_that_the_resolver_cannot_even_encode_is_one_failed_url(serve):
    site = serve({"/": links("http://b..a.test/", "/ok"), "/ok": ""})
    found = crawl(site.url, scope="any", resolver=lambda host: [host.encode("idna")])
    assert found["http://b..a.test/"].error.kind == "unknown_host"
    assert found["/ok"].ok


def test_assets_come_from_the_last_level_and_from_css(serve):
    other = serve({"*": ""})
    css = "@import 't.css';a{background:url(../1.png)}"
    site = serve(
        {
            "/d/": f'<link rel=stylesheet href=/c/s.css><img src="{other.url}i.png"><a href=next>',
            "/c/s.css": reply(css, content_type="text/css"),
            "/c/t.css": reply("b{background:url('2.png')}", content_type="text/css"),
            "*": reply(content_type="image/png"),
        }
    )
    found = crawl(site.url + "d/", assets=True, max_depth=0, scope="prefix")
    assert sorted(site.targets) == ["/1.png", "/c/2.png", "/c/s.css", "/c/t.css", "/d/"]
    assert found.skipped == {"/d/next": "too_deep", other.url + "i.png": "out_of_scope"}
    crawl(site.url + "d/", external_assets=True, max_depth=0)
    assert other.targets == ["/i.png"]


def test_an_asset_that_is_a_page_does_not_lead_past_the_depth_limit(serve):
    site = serve({"*": lambda request: f'<img src="{request.target}x">'})
    crawl(site.url, assets=True, max_depth=1)
    assert site.targets == ["/", "/x", "/xx"]


def test_links_are_followed_only_from_successful_html(serve):
    site = serve(
        {
            "/": links("gone", "text", "untyped", "long"),
            "/gone": reply(links("no1"), 404),
            "/text": reply(links("no2"), content_type="text/plain"),
            "/untyped": reply("<html>" + links("yes1"), content_type=None),
            "/long": reply("<html>" + " " * 600 + links("yes2"), content_type=None),
        }
    )
    crawl(site.url)
    assert {t for t in site.targets if t[1:].startswith(("no", "yes"))} == {"/yes1", "/yes2"}


def test_check_asks_once_for_what_is_not_crawled_and_reads_none_of_it(serve, dead_port):
    other = serve({"/fine": links("unseen"), "/moved": redirect("/gone")})
    other.routes["/endless"] = lambda _: itertools.chain(
        [b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b"x" * 4096, 100_000)
    )
    outside = [other.url + name for name in ("fine", "moved", "endless", "excluded")]
    page = links(*outside, f"http://127.0.0.1:{dead_port}/", "a", "a.zip") + "<img src=no.png>"
    site = serve({"/": page, "/a": page, "/a.zip": ""})
    found = crawl(site.url, check=True, exclude="excluded", retries=0)

    assert sorted(other.targets) == ["/endless", "/fine", "/gone", "/moved"]
    assert sorted(site.targets) == ["/", "/a", "/a.zip", "/no.png"]
    assert found[other.url + "endless"].ok
    assert found[other.url + "fine"].size == 0
    assert {(broken.url, broken.referrer) for broken in found.summary.broken} == {
        (other.url + "moved", site.url),
        (site.url + "no.png", site.url),
        (f"http://127.0.0.1:{dead_port}/", site.url),
    }


@pytest.mark.parametrize("hrefs", [["more/"], ["a/b/"], ["a/", "b/"], ["1/"]])
def test_a_path_that_repeats_itself_is_cut_off(serve, hrefs):
    site = serve({"*": links(*hrefs)})
    found = crawl(site.url, max_pages=200)
    assert 3 < len(found.pages) < 100
    assert set(found.skipped.values()) == {"trap"}


def test_a_query_that_repeats_itself_is_cut_off(serve):
    site = serve({"*": lambda request: links(request.target + "&amp;sort=up")})
    assert set(crawl(site.url + "?a=1", max_pages=50).skipped.values()) == {"trap"}


def test_honest_repeats_are_no_trap(serve):
    paths = (
        "/tiles/0/0/0/0/0",
        "/docs/docs/x",
        "/go?a=http://a/&b=http://b/&c=http://c/&d=http://d/",
    )
    site = serve({"/": links(*paths), "*": ""})
    assert crawl(site.url).skipped == {}


def test_priority_orders_within_a_level(serve):
    site = serve({"*": ""})
    for page in Spider(max_depth=2, concurrency=1).crawl(site.url):
        if page.depth == 0:
            for name, priority in ("low", -1), ("plain", 0), ("high", 5):
                page.follow(Request(name, priority=priority))
        elif page.url.path == "/high":
            page.follow(Request("deeper", priority=9))
    assert site.targets == ["/", "/high", "/plain", "/low", "/deeper"]


def test_a_request_is_its_method_url_and_body(serve):
    site = serve({"*": ""})
    requests = [Request(site.url, form={"n": n}) for n in (1, 2, 1)]
    crawl(site.url, *requests, Request(site.url), Request(site.url, again=True))
    made = sorted((seen.method, seen.body) for seen in site.requests if seen.target == "/")
    assert made == [("GET", b""), ("GET", b""), ("POST", b"n=1"), ("POST", b"n=2")]


def test_a_menu_of_relative_links_on_every_path_is_cut_off(serve):
    found = crawl(serve({"*": links(*(f"{name}/" for name in "abcde"))}).url, max_pages=1000)
    assert (len(found.pages), set(found.skipped.values())) == (1 + 5 + 25 + 125, {"trap"})


@pytest.mark.parametrize(("docs", "outside"), [(redirect("/docs/", 301), False), (None, True)])
def test_a_prefix_seed_without_its_slash(serve, docs, outside):
    page = links("/docs/x", "/other")
    site = serve({"/docs": docs or page, "*": page})
    crawl(site.url + "docs", scope="prefix")
    assert ("/docs/x" in site.targets, "/other" in site.targets) == (True, outside)


def test_check_reads_own_style_sheets_and_no_large_download(serve):
    css = reply("a{background:url(gone.png)}", content_type="text/css")
    large = reply(b"x" * 2000, content_type="application/pdf")
    home = "<link rel=stylesheet href=s.css><img src=p>" + links("p", "a.pdf")
    site = serve({"/": home, "/s.css": css, "/a.pdf": large, "/p": ""})
    found = crawl(site.url, check=True, max_body=1000)
    assert [broken.url for broken in found.summary.broken] == [site.url + "gone.png"]
    assert site.targets.count("/p") == 1


def test_a_seed_added_late_does_not_strand_deeper_entries(serve):
    other = serve({"*": lambda request: links(request.target + "x")})
    site = serve({"*": lambda request: links(request.target + "x")})
    spider = Spider(max_depth=5)
    for page in spider.crawl(site.url):
        if page.url == site.url + "xxx":
            spider.add(other.url)
    assert len(site.targets) == len(other.targets) == 6


@pytest.mark.parametrize("pattern", ["文档|my file|café", "%E6%96%87|my%20file|%C3%A9"])
def test_a_pattern_may_be_written_as_a_url_is_shown_or_as_it_is_sent(serve, pattern):
    site = serve({"/": links("文档/a", "my file", "caf%C3%A9", "other"), "*": ""})
    assert set(crawl(site.url, exclude=pattern).depths) == {"/", "/other"}
    assert crawl(site.url, include=pattern).skipped == {"/other": "not_included"}
