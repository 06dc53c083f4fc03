"""robots.txt, delays, retries, limits on load, and sitemaps."""

import gzip
from itertools import pairwise

import pytest

import rawspider
from rawspider import Request
from tests.crawling import crawl
from tests.server import CLOSE, RESET, in_turn, links, redirect, reply


def gaps(server):
    times = [seen.time for seen in server.requests if seen.target != "/robots.txt"]
    return [later - earlier for earlier, later in pairwise(times)]


def test_robots_txt_is_fetched_once_and_obeyed(serve):
    rules = "\ufeffUser-agent: *\n\nDisallow: /\nAllow: /$\nAllow: /pub/\nDisallow: /pub/*.pdf$"
    site = serve({"/robots.txt": rules, "/": links("pub/a", "pub/a.pdf", "x"), "*": ""})
    found = crawl(site.url, site.url + "seed")
    assert [seen.target for seen in site.requests] == ["/robots.txt", "/", "/pub/a"]
    assert found.skipped == dict.fromkeys(["/pub/a.pdf", "/x", "/seed"], "robots")
    assert len(crawl(site.url, no_robots=True).pages) == 4


def test_the_user_agent_chooses_the_group(serve):
    site = serve({"/robots.txt": "User-agent: mybot\nDisallow: /", "/": ""})
    assert crawl(site.url, user_agent="MyBot/2.0").pages == []
    assert crawl(site.url)["/"].ok


@pytest.mark.parametrize(("status", "allowed"), [(404, True), (401, True), (500, False)])
def test_the_status_of_robots_txt(serve, status, allowed):
    site = serve({"/robots.txt": reply("User-agent: *\nDisallow: /", status), "/": ""})
    page = crawl(site.url)["/"]
    assert (page.ok, site.targets) == (allowed, ["/"] * allowed)
    assert allowed or "robots.txt answered 500" in page.error.message


def test_robots_txt_is_followed_through_redirects_even_between_two_hosts(serve):
    first, second = serve({"*": ""}), serve({"*": ""})
    for site, other in (first, second), (second, first):
        site.routes["/robots.txt"] = redirect(other.url + "rules")
        site.routes["/rules"] = "User-agent: *\nDisallow: /no"
    found = crawl(first.url, first.url + "no", second.url, second.url + "no")
    assert {page.url for page in found.pages} == {first.url, second.url}


def test_a_robots_txt_that_redirects_for_ever_is_no_robots_txt(serve):
    site = serve({"/robots.txt": redirect("/robots.txt"), "/": ""})
    assert crawl(site.url)["/"].ok


def test_of_an_endless_robots_txt_the_start_counts(serve):
    endless = [b"HTTP/1.1 200 OK\r\n\r\nUser-agent: *\nDisallow: /no\n", *[b"#\n" * 9999] * 9999]
    site = serve({"/robots.txt": endless, "/": links("no")})
    assert crawl(site.url).skipped == {"/no": "robots"}


def test_a_cut_robots_txt_is_not_taken_for_permission(serve):
    site = serve({"/robots.txt": [reply("User-agent: *\nDisallow: /")[:-12], CLOSE], "/": ""})
    assert crawl(site.url, retries=0)["/"].error.kind == "truncated"
    assert site.targets == []


@pytest.mark.parametrize(
    "page",
    [
        '<meta name="ROBOTS" content="noindex, nofollow">' + links("x"),
        reply(links("x"), headers={"X-Robots-Tag": "rawspider: none"}),
    ],
)
def test_nofollow(serve, page):
    site = serve({"/": page, "/open": [0.1, links("x")], "/x": ""})
    assert crawl(site.url).skipped == {"/x": "nofollow"}
    assert "/x" in crawl(site.url, no_robots=True).depths
    assert "/x" in crawl(site.url, site.url + "open").depths


@pytest.mark.parametrize(
    ("robots", "options"), [("User-agent: *\nCrawl-delay: 0.2", {}), ("", {"delay": "0.2-0.25"})]
)
def test_a_delay_is_a_gap_between_requests(serve, robots, options):
    site = serve({"/robots.txt": robots, "/": links("a", "b"), "*": ""})
    crawl(site.url, **options)
    assert len(gaps(site)) == 2
    assert min(gaps(site)) >= 0.2


@pytest.mark.parametrize(
    "routes",
    [
        {"/robots.txt": "User-agent: *\nCrawl-delay: 1", "/": links("a"), "/a": ""},
        {"/": in_turn(reply(status=429, headers={"Retry-After": "1"}), "")},
    ],
)
def test_a_host_that_asks_for_time_slows_only_itself(serve, routes):
    slow, quick = serve(routes), serve({"/": links(*range(10)), "*": ""})
    found = crawl(slow.url, quick.url, concurrency=1)
    assert gaps(slow)[0] >= 1
    assert len(quick.targets) == 11
    assert found.pages[-1].url.origin == slow.origin


@pytest.mark.parametrize(
    ("routes", "told"),
    [
        ({"/robots.txt": "User-agent: *\nCrawl-delay: 30", "*": ""}, "30 s between requests"),
        ({"*": reply(status=429, headers={"Retry-After": "30"})}, "wait 30 s"),
    ],
)
def test_a_long_wait_is_told_once(serve, routes, told):
    site, notices = serve({"/robots.txt": ""} | routes), []
    crawl(site.url, site.url + "a", site.url + "b", max_time=0.5, on_notice=notices.append)
    assert [told in notice for notice in notices] == [True]


def test_a_link_to_a_site_that_is_down_is_broken(serve):
    down = serve({"/robots.txt": reply(status=503), "*": reply(status=503)})
    [broken] = crawl(serve({"/": links(down.url)}).url, check=True, retries=0).summary.broken
    assert (broken.url, down.targets) == (down.url, [])
    assert "robots.txt answered 503" in broken.cause


def test_retry_after_as_a_date_holds_back_the_whole_host(serve):
    dates = {
        "Date": "Sun, 06 Nov 1994 08:49:37 GMT",
        "Retry-After": "Sun, 06 Nov 1994 08:49:38 GMT",
    }
    site = serve({"/": links("a", "b"), "/a": reply(status=503, headers=dates), "/b": ""})
    crawl(site.url, per_host=1, retries=0)
    assert site.targets == ["/", "/a", "/b"]
    assert gaps(site)[1] >= 1


@pytest.mark.parametrize(
    "routes",
    [
        {"/robots.txt": "User-agent: *\nCrawl-delay: 86400", "*": ""},
        {"*": reply(status=429, headers={"Retry-After": "9" * 400})},
    ],
)
def test_a_host_cannot_make_the_crawl_wait_for_days(serve, routes):
    site = serve(routes)
    found = crawl(site.url, site.url + "next", per_host=1)
    assert site.targets == ["/"]
    assert found["/next"].error.kind == "told_to_wait"


@pytest.mark.parametrize(
    ("failure", "attempts"),
    [
        (reply(status=503), 2),
        (reply(status=408), 2),
        ([RESET], 2),
        ([reply("whole")[:-1], CLOSE], 2),
        (reply(status=500), 1),
        (reply(status=404), 1),
    ],
)
def test_what_is_retried(serve, failure, attempts):
    site = serve({"/": in_turn(failure, "whole")})
    page = crawl(site.url, no_robots=True)["/"]
    assert (page.attempts, page.body == b"whole") == (attempts, attempts == 2)


def test_retries_back_off_and_then_give_one_record(serve):
    site = serve({"/": reply(status=502)})
    page = crawl(site.url)["/"]
    assert (page.status, page.attempts, page.error) == (502, 3, None)
    assert gaps(site)[0] >= 0.25
    assert gaps(site)[1] >= 0.5


@pytest.mark.parametrize("failure", [reply(status=503), [RESET]])
def test_a_post_is_never_sent_twice(serve, failure):
    site = serve({"/": failure})
    assert not rawspider.get(Request(site.url, form={"pay": 1})).ok
    assert site.targets == ["/"]


def test_limits_on_connections(serve):
    routes = {"/": links(*range(12)), "*": [0.05, ""]}
    site = serve(routes)
    crawl(site.url)
    assert site.most_at_once == len(site.peers) == 4
    site = serve(routes)
    crawl(site.url, concurrency=2, per_host=8)
    assert site.most_at_once == 2


def test_auto_rises_to_per_host_and_no_further(serve):
    site = serve({"/": [0.05, links(*range(40))], "*": [0.05, ""], "/robots.txt": [0.05, ""]})
    crawl(site.url, concurrency="auto", per_host=3)
    assert site.most_at_once == 3


def test_auto_falls_when_the_host_is_overloaded(serve):
    def busy_after_a_while(request):
        busy = reply(status=503, headers={"Retry-After": "0"})
        return [0.03, "" if len(site.requests) < 40 else busy]

    site = serve({"/": [0.03, links(*range(60))], "/robots.txt": [0.03, ""]})
    site.routes["*"] = busy_after_a_while
    crawl(site.url, concurrency="auto", per_host=8, retries=0)
    assert site.most_at_once > 2
    assert min(gaps(site)[-5:]) >= 0.03  # One at a time.


def urlset(*urls, tag="url", root="urlset"):
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
    return (
        f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'.encode()
    )


def index(*urls):
    return reply(urlset(*urls, tag="sitemap", root="sitemapindex"), content_type="text/xml")


@pytest.mark.parametrize("no_robots", [False, True])
def test_sitemaps_indexes_and_gzip(serve, no_robots):
    site = serve({"*": ""})
    once = gzip.compress(urlset(site.url + "a", "http://b.test/"))
    twice = gzip.compress(gzip.compress(urlset(site.url + "b")))
    site.routes |= {
        "/robots.txt": f"Sitemap: {site.url}index.xml",
        "/index.xml": index(site.url + "1.xml.gz", site.url + "2.xml.gz", "http://b.test/s.xml"),
        "/1.xml.gz": reply(once, headers={"Content-Encoding": "gzip"}),
        "/2.xml.gz": reply(twice, headers={"Content-Encoding": "gzip"}),
    }
    found = crawl(site.url, sitemaps=True, max_depth=1, no_robots=no_robots)
    assert (found.depths["/a"], found.depths["/b"]) == (1, 1)
    assert found.skipped == dict.fromkeys(["http://b.test/", "http://b.test/s.xml"], "out_of_scope")


def test_a_sitemap_that_was_only_guessed_at_is_not_a_broken_link(serve):
    found = crawl(serve({"/": ""}).url, sitemaps=True)
    assert (found["/sitemap.xml"].status, found.summary.broken) == (404, [])


def test_endless_sitemaps_end(serve):
    site = serve({"/": ""})
    site.routes["*"] = lambda request: index(site.origin + request.target + "x")
    assert list(crawl(site.url, sitemaps=True).skipped.values()) == ["trap"]
    site.routes["*"] = [b"HTTP/1.1 200 OK\r\n\r\n<urlset>", *[b"<a>" * 9999] * 9999]
    assert crawl(site.url, sitemaps=True)["/sitemap.xml"].error.kind == "sitemap"


def test_a_sitemap_that_a_page_links_to_is_still_read(serve):
    site = serve({"/": links("sitemap.xml"), "/listed": ""})
    site.routes["/sitemap.xml"] = reply(urlset(site.url + "listed"), content_type="text/xml")
    site.routes["/named.xml"] = reply(urlset(site.url + "named"), content_type="text/xml")
    assert "/listed" in crawl(site.url, sitemaps=True).depths
    assert "/named" in crawl(site.url + "named.xml", sitemaps=True).depths


@pytest.mark.parametrize("status", [429, 503])
def test_a_host_that_limits_the_rate_loses_no_page(serve, status):
    def limited(request):
        if request.time - served[-1] < 0.05:
            return reply(status=status)
        served.append(request.time)
        return links(*range(15))

    served = [0]
    found = crawl(serve({"*": limited}).url)
    assert [page.status for page in found.pages] == [200] * 16
