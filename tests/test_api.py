"""Programming and embedding a spider."""

import asyncio
import csv
import io
import json
import logging
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rawspider
from rawspider import Page, Request, Skip, Spider
from tests.crawling import crawl
from tests.needs import ROOT
from tests.server import HANG, links, redirect, reply


def all_closed(server):
    return all(peer.closed.wait(5) for peer in server.peers)


@pytest.fixture
def site(serve):
    return serve({"/": links("a", "b"), "*": "<title>Leaf</title><h1>Hello</h1>"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_dept": 1}, "no option max_dept: did you mean max_depth"),
        ({"max_depth": -1}, "max_depth must be a whole number of 0 or more, not -1"),
        ({"max_pages": 0}, "max_pages must be"),
        ({"concurrency": True}, "concurrency must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"delay": "3-1"}, "delay must be"),
        ({"max_body": "lots"}, "max_body must be"),
        ({"scope": "world"}, "scope must be one of host, site, prefix, any"),
        ({"include": "("}, "include must be a regular expression"),
        ({"headers": {"X": "a\r\nY: b"}}, "header X holds a line break"),
        ({"user_agent": "a\nb"}, "holds a line break"),
        ({"cookies": "no-such-file"}, "cannot read the cookie file no-such-file"),
        ({"cacert": "no-such-file"}, "cannot use no-such-file"),
        ({"resolve": "a.test:80"}, "HOST:PORT:ADDRESS"),
        ({"proxy": "ftp://a.test"}, "scheme must be"),
        ({"encoding": "klingon"}, "encoding must be"),
        ({"fields": {"a": "h1["}}, "h1"),
        ({"convert_links": True}, "convert_links needs save"),
        ({"pipeline": asyncio.sleep}, "neither async nor a generator"),
        ({"include": "a{99999999999999}"}, "include must be"),
        ({"fields": {"a": 1}}, "fields must be"),
        ({"output": "same", "har": "./same"}, "same is named as both output and har"),
        ({"frontier": object()}, "frontier must be an object with the methods"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Spider(**options)


@pytest.mark.parametrize(
    "url", ["", "http://", "ftp://a.test", "/path", "a b", "http://a:b/", None]
)
def test_a_bad_seed_is_refused_at_once(url):
    with pytest.raises(ValueError, match="URL"):
        Spider().crawl(url)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("Example.test", "http://example.test/"),
        (" localhost:8000/a b#c ", "http://localhost:8000/a%20b"),
        ("[::1]:81", "http://[::1]:81/"),
        ("u:p@a.test/x", "http://u:p@a.test/x"),
        ("bücher.test", "http://xn--bcher-kva.test/"),
    ],
)
def test_a_url_as_a_person_types_it(typed, url):
    assert rawspider.parse_url(typed) == url


def test_get_all_keeps_the_order_and_failures_are_data(serve, dead_port):
    site = serve({"/slow": [0.1, "slow"], "/r": redirect("/x"), "/x": "x"})
    urls = [site.url + name for name in ("slow", "r", "x", "x", "gone")]
    *pages, dead = rawspider.get_all([*urls, f"127.0.0.1:{dead_port}"], retries=0)
    assert [page.text for page in pages] == ["slow", "x", "x", "x", "Not found"]
    assert (pages[-1].ok, pages[-1].error) == (False, None)
    assert (dead.status, dead.error.kind, dead.body, dead.links) == (None, "connect", b"", [])
    assert "/robots.txt" not in [seen.target for seen in site.requests]


def test_get_refuses_the_options_of_a_crawl():
    with pytest.raises(ValueError, match="save applies only to a crawl"):
        rawspider.get("a.test", save="out")


def test_a_page(serve):
    html = '<meta charset=gbk><base href="/b/"><h1>茶</h1><a href="x#y">x</a><img src=i.png>'
    site = serve({"/": reply(html.encode("gbk"), content_type="Text/HTML", headers={"X-A": "1"})})
    page = rawspider.get(site.url)
    assert (page.content_type, page.encoding, page.text) == ("text/html", "gbk", html)
    assert (page.links, page.assets) == ([site.url + "b/x"], [site.url + "b/i.png"])
    assert (page.visible_text, page.select("h1")[0].text) == ("茶\nx", "茶")
    assert (page.headers["x-a"], page.url.port, page.size) == ("1", site.port, len(page.body))
    assert 0 < page.timings.first_byte <= page.timings.total


def test_a_charset_that_had_to_be_guessed_is_noted_and_can_be_overridden(serve):
    site = serve({"/": reply("<a href=ж>ж</a>".encode("cp1251"), content_type="text/html")})
    guessed, told = crawl(site.url)["/"], crawl(site.url, encoding="windows-1251")["/"]
    assert (guessed.visible_text, guessed.notes) == ("æ", ["charset_guessed"])
    assert (told.visible_text, told.notes, told.links) == ("ж", [], [site.url + "%D0%B6"])


def test_a_page_from_bytes():
    page = Page.from_bytes(b'cb({"a": 1});', "http://a.test/", "text/javascript")
    assert page.json() == {"a": 1}


def test_run_returns_the_visits(site):
    visits = sorted(Spider().run(site.url))
    assert [(v.url, v.status, v.depth, v.referrer) for v in visits] == [
        (site.url, 200, 0, None),
        (site.url + "a", 200, 1, site.url),
        (site.url + "b", 200, 1, site.url),
    ]


def test_on_request_edits_or_drops(site):
    def on_request(request):
        if request.url.path == "/b":
            raise Skip
        request.method, request.body = "PUT", b"hi"
        request.headers["X-Path"] = request.url.path

    found = crawl(site.url, on_request=on_request)
    seen = site.seen("/a")
    assert (seen.method, seen.body, seen.headers["x-path"]) == ("PUT", b"hi", "/a")
    assert (found.skipped, site.seen("/robots.txt").method) == ({"/b": "on_request"}, "GET")


def test_on_headers_cancels_the_body(serve):
    def on_headers(response):
        if response.content_type == "video/mp4":
            raise Skip

    film = [reply(b"x" * 100, content_type="video/mp4")[:-50], HANG]
    found = crawl(serve({"/": links("film"), "/film": film}).url, on_headers=on_headers)
    page = found["/film"]
    assert (page.status, page.body, page.error.kind) == (200, b"", "skipped")
    assert found.summary.broken == []


def test_stages_run_in_order_until_one_skips(site):
    def first(page):
        page.fields["n"] = 1
        if page.depth:
            raise Skip

    numbers, out = [], io.StringIO()
    stages = [first, lambda page: page.fields.update(n=2)]
    for page in Spider(pipeline=stages, output=out, format="jsonl", name="t").crawl(site.url):
        numbers.append(page.fields["n"])
        page.fields["loop"] = True
    records = [json.loads(line) for line in out.getvalue().splitlines()]
    assert numbers == [2, 1, 1]
    assert [(r["fields"], r["name"]) for r in records] == [({"n": 2, "loop": True}, "t")]


def test_following_by_hand(site):
    contexts = {}
    for page in Spider(follow_links=False).crawl(site.url):
        contexts[page.url.target] = page.context, page.depth
        if page.depth == 0:
            page.follow("picture.png")
            page.follow(Request("form", form={"a": "é"}, headers={"X": "1"}, context=[7]))
            page.follow("http://b.test/")
    assert contexts == {"/": (None, 0), "/picture.png": (None, 1), "/form": ([7], 1)}
    assert (site.seen("/form").body, site.seen("/form").headers["x"]) == (b"a=%C3%A9", "1")


def test_a_hook_may_fetch(site):
    spider = Spider(
        on_headers=lambda r: r.url.path == "/a" and got.append(spider.get(site.url + "c"))
    )
    got = []
    assert len(spider.run(site.url)) == 3
    assert got[0].select("h1")[0].text == "Hello"


def test_break_closes_everything_and_keeps_the_record(serve, tmp_path):
    site = serve({"/": links("a", "stuck"), "/a": [0.1, ""], "/stuck": [HANG]})
    spider = Spider(output=tmp_path / "out.txt")
    for page in spider.crawl(site.url):
        if page.depth:
            break
    assert all_closed(site)
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 2
    assert spider.run(site.url + "a")[0].status == 200


@pytest.mark.parametrize("hook", ["on_request", "on_headers", "on_wire", "pipeline", "loop"])
@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError(), KeyError("mine")])
def test_an_exception_in_the_users_code_propagates_unchanged(site, hook, error):
    def fail(_):
        raise error

    with pytest.raises(type(error)) as caught:
        for page in Spider(**{} if hook == "loop" else {hook: fail}).crawl(site.url):
            fail(page)
    assert caught.value is error
    assert all_closed(site)


def test_add_and_stop_from_another_thread(site):
    spider, paths = Spider(wait_for_more=True, follow_links=False), []
    threading.Timer(0.2, spider.add, [site.url + "late"]).start()
    for page in spider.crawl(site.url):
        paths.append(page.url.path)
        if len(paths) == 2:
            threading.Timer(0.2, spider.stop).start()
    assert (paths, spider.summary.stopped_by) == (["/", "/late"], "stop")


def test_one_spider_runs_one_crawl_at_a_time(site):
    spider = Spider()
    for _ in spider.crawl(site.url):
        with pytest.raises(RuntimeError, match="crawling already"):
            spider.crawl(site.url)


def test_spiders_in_threads_share_nothing(serve):
    def route(request):
        return reply(links(*range(30)), headers={"Set-Cookie": f"who={request.headers['x-who']}"})

    site, counts = serve({"*": route}), []
    spiders = [Spider(headers={"X-Who": who}) for who in "ab"]
    threads = [
        threading.Thread(target=lambda s=s: counts.append(len(s.run(site.url)))) for s in spiders
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [31, 31]
    pairs = {
        (s.headers["x-who"], s.headers["cookie"]) for s in site.requests if "cookie" in s.headers
    }
    assert pairs == {("a", "who=a"), ("b", "who=b")}


def test_a_slow_consumer_slows_the_crawl(serve):
    site = serve({"/": links(*range(100)), "*": ""})
    for taken, _ in enumerate(Spider(concurrency=4).crawl(site.url), 1):
        time.sleep(0.005)
        assert len(site.targets) <= taken + 4


def test_with_keeps_connections_between_calls(site):
    with Spider() as spider:
        assert {spider.get(site.url).connection for _ in range(3)} == {1}
    assert all_closed(site)


def test_acrawl_does_not_block_the_event_loop(serve):
    released = threading.Event()
    site = serve({"/": lambda _: links("a") if released.wait(5) else "", "/a": ""})

    async def main():
        asyncio.get_running_loop().call_later(0.1, released.set)
        return [page.url.path async for page in Spider().acrawl(site.url)]

    assert asyncio.run(main()) == ["/", "/a"]


def test_acrawl_ends_on_break_and_on_cancellation(serve):
    site, spider = serve({"/": links("stuck"), "/stuck": [HANG]}), Spider()

    async def main():
        async for _ in spider.acrawl(site.url):
            break
        assert all_closed(site)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.5):
                async for _ in spider.acrawl(site.url):
                    pass
        assert all_closed(site)

    asyncio.run(main())


def test_leaving_acrawl_completes_the_outputs_before_the_next_line_runs(site, tmp_path):
    spider = Spider(har=tmp_path / "a.har")

    async def main():
        for _ in range(20):
            async for _ in spider.acrawl(site.url):
                break
            assert json.loads((tmp_path / "a.har").read_text())
        async with spider.acrawl(site.url) as pages:
            await anext(pages)
        assert json.loads((tmp_path / "a.har").read_text())

    asyncio.run(main())


def test_what_on_request_sets_is_read_as_a_requests_arguments_are(site):
    def on_request(request):
        request.method, request.body, request.headers = "post", "é", {"X": "1"}

    assert rawspider.get(site.url, on_request=on_request).ok
    seen = site.seen("/")
    assert (seen.method, seen.body, seen.headers["x"]) == ("POST", "é".encode(), "1")


def test_a_hook_that_judges_by_type_lets_an_unchanged_page_through(serve, tmp_path):
    def page(request):
        if "if-none-match" in request.headers:
            return b"HTTP/1.1 304 Not Modified\r\n\r\n"
        return reply(links("a"), headers={"ETag": '"1"'})

    def html_only(response):
        if response.content_type != "text/html":
            raise Skip

    site, options = serve({"*": page}), {"on_headers": html_only, "save": tmp_path / "site"}
    assert [visit.status for visit in Spider(**options).run(site.url)] == [200, 200]
    assert [visit.status for visit in Spider(**options).run(site.url)] == [304, 304]
    # An archive gets the bodies, though the folder has them.
    Spider(**options, warc=tmp_path / "whole.warc").run(site.url)
    assert [v.status for v in Spider(replay=tmp_path / "whole.warc").run(site.url)] == [200, 200]
    # One that has only a 304 must not pass it off as the page.
    Spider(headers={"If-None-Match": '"1"'}, warc=tmp_path / "a.warc").run(site.url)
    assert Spider(replay=tmp_path / "a.warc").run(site.url)[0].error == "not_archived"


def test_each_keeps_the_record_of_a_page_that_failed(serve):
    site, out = serve({"/": "<p>1</p>" + links("gone", "empty"), "/empty": ""}), io.StringIO()
    Spider(each="p", fields={"n": ""}, output=out, format="jsonl").run(site.url)
    records = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [(r["status"], r["fields"]) for r in records] == [(200, {"n": "1"}), (404, {})]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Spider().crawl("http://u:SEK/RET@a.test/"),
        lambda: Spider(headers="Authorization Bearer SEKRET:x"),
    ],
)
def test_a_refusal_does_not_quote_a_secret(mistake):
    with pytest.raises(ValueError, match="not a valid") as refusal:
        mistake()
    assert "RET" not in str(refusal.value)


def test_logs_carry_the_name(site, caplog, tmp_path):
    with caplog.at_level(logging.INFO, "rawspider"):
        Spider(name="nightly", log=tmp_path / "log").run(site.url)
    line = f"[nightly] GET {site.url}a: 200"
    assert line in caplog.messages
    assert line in (tmp_path / "log").read_text()


def test_several_outputs_and_a_csv_that_is_safe_in_a_spreadsheet(serve, tmp_path):
    cells = "=1+1", "@x", "-5", "+33 1", '茶, "x"'
    site = serve({"/": "".join(f"<p><b>{cell}</b><a href=/>" + "</a>" for cell in cells)})
    outputs = [tmp_path / "a.CSV", tmp_path / "b.jsonl"]
    Spider(output=outputs, each="p", fields={"name": "b", "url": "a@href"}).run(site.url)

    assert outputs[0].read_bytes().startswith(b"\xef\xbb\xbfpage_url,name,url,status,")
    with outputs[0].open(encoding="utf-8-sig", newline="") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names == ["'=1+1", "'@x", "-5", "'+33 1", '茶, "x"']
    rows = [json.loads(line)["fields"] for line in outputs[1].read_text().splitlines()]
    assert rows == [{"name": cell, "url": site.url} for cell in cells]


def test_a_plain_crawl_is_quiet_and_imports_nothing_heavy(site, tmp_path):
    program = f"""
import signal, sys
import rawspider
assert len(rawspider.Spider().run({site.url!r})) == 3
heavy = "asyncio http.client requests tldextract idna sqlite3 ssl logging selectolax".split()
assert not [name for name in heavy if name in sys.modules]
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
sys.modules["selectolax"] = sys.modules["selectolax.lexbor"] = None
try:
    rawspider.get({site.url!r}).select("a")
except ImportError as error:
    print(error)
"""
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stderr == ""
    assert "pip install selectolax" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_every_saved_file_is_told_of_even_when_the_crawl_stops(serve, tmp_path):
    site, told = serve({"/": links(*range(60)), "*": "leaf"}), []
    spider = Spider(save=tmp_path, on_save=lambda page: told.append(page.file), per_host=16)
    for number, _ in enumerate(spider.crawl(site.url)):
        if number == 5:
            spider.stop()
    assert sorted(told) == sorted(tmp_path.glob("127*/*"))


def test_a_spider_that_is_used_again_adds_to_its_outputs(site, tmp_path):
    spider = Spider(output=tmp_path / "a.csv", trace=tmp_path / "trace", follow_links=False)
    spider.run(site.url + "a")
    spider.run(site.url + "b")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert [row["url"][-1] for row in csv.DictReader(file)] == ["a", "b"]
    assert all(site.url + name in (tmp_path / "trace").read_text() for name in "ab")


def test_a_stage_that_skips_drops_the_record_but_not_the_links(site):
    def leaves_only(page):
        page.fields["ratio"] = float("nan")
        if page.depth == 0:
            raise Skip

    out = io.StringIO()
    assert len(Spider(pipeline=leaves_only, output=out, format="jsonl").run(site.url)) == 3
    records = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [(r["depth"], r["fields"]) for r in records] == [(1, {"ratio": None})] * 2


def test_following_after_the_end_is_refused(site):
    pages = list(Spider().crawl(site.url))
    with pytest.raises(RuntimeError, match="has ended"):
        pages[0].follow("late")


def test_a_stop_that_comes_before_the_crawl_counts(site):
    spider = Spider(wait_for_more=True)
    spider.stop()
    assert spider.run(site.url) == []


def test_threads_that_share_a_spider_get_whole_bodies(serve):
    def page(request):
        whole = reply(request.target * 5000)
        return [whole[:3000], 0.001, whole[3000:]]

    site = serve({"*": page})
    with Spider(timeout=5) as spider, ThreadPoolExecutor(4) as threads:
        pages = list(threads.map(spider.get, (f"{site.url}{n}" for n in range(40))))
    assert [page.body for page in pages] == [b"/%d" % n * 5000 for n in range(40)]


def test_another_thread_may_fetch_only_while_the_crawl_rests(serve):
    site, refusals = serve({"*": "hi"}), []

    def hook(response):
        if response.url == site.url:
            refusals.append(thread.submit(spider.get, site.url + "a").exception(5))

    spider = Spider(on_headers=hook)
    with ThreadPoolExecutor(1) as thread:
        got = [thread.submit(spider.get, site.url + "b").result(5) for _ in spider.crawl(site.url)]
    assert [page.body for page in got] == [b"hi"]
    assert ["crawling in another thread" in str(error) for error in refusals] == [True]


def test_a_form_sent_by_get_goes_in_the_query(serve):
    site = serve({"*": ""})
    rawspider.get(Request(site.url + "find?a=1#top", "GET", form={"q": "b c"}))
    assert (site.targets, site.requests[0].body) == (["/find?a=1&q=b+c"], b"")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Spider(output=io.BytesIO()),
        lambda: Spider(warc=io.StringIO()),
        lambda: Spider().get("http://a.test/", into="file.bin"),
        lambda: Page.from_bytes("<a href=x>", "http://a.test/"),
    ],
)
def test_text_in_place_of_bytes_is_refused_at_once(mistake):
    with pytest.raises(ValueError, match="must be"):
        mistake()


def test_in_xhtml_an_empty_script_hides_nothing(serve, tmp_path):
    body = """<html><head><title/><script src="a/b.js" /></head><body><h1>Tea</h1>
        <form action="f"><textarea name="t"/></form><a href="/n">on</a><script>1</script></body>"""
    site = serve({"/": reply(body, content_type="application/xhtml+xml"), "/n": ""})
    page = crawl(site.url, fields={"h": "h1"}, save=tmp_path, convert_links=True)["/"]
    assert (site.targets, page.fields) == (["/", "/n"], {"h": "Tea"})
    assert page.visible_text.split() == ["Tea", "on"]
    assert 'href="n^.html"' in page.file.read_text().replace("%5E", "^")
    assert rawspider.get(site.url).links == [site.url + "n"]
    assert Page.from_bytes(body.encode(), site.url).links == []  # As HTML, all that is a title.
