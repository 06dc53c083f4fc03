"""--replay: a crawl of an archive gives what the crawl of the server did."""

import gzip
import io
import json
import re
import socket
import subprocess
import threading

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from rawspider import Request, Spider, get, get_all
from tests.awkward import CHUNKED, LARGE, OK, REPLIES, awkward_site
from tests.needs import program
from tests.server import CLOSE, DROP, HANG, in_turn, links, reply


def outcome(page):
    error = page.error and (page.error.kind, page.error.message)
    return page.status, page.body, page.notes, error, page.attempts, page.location, page.trailers


def crawl(*seeds, **options):
    return {str(page.url): outcome(page) for page in Spider(**options).crawl(*seeds)}


@pytest.fixture
def warc(tmp_path):
    return tmp_path / "a.warc"


@pytest.fixture
def small(serve, warc):
    """The URL of a site of three pages, which `warc` holds in order."""
    server = serve({"/": links("/a", "/b"), "/a": "A", "/b": "B"})
    Spider(warc=warc, concurrency=1).run(server.url)
    return server.url


@pytest.mark.parametrize("form", ["plain", "by record", "whole"])
def test_a_replay_equals_the_live_crawl(serve, dead_port, tmp_path, monkeypatch, form):
    path = tmp_path / ("a.warc.gz" if form == "by record" else "a.warc")
    server = serve(awkward_site())
    seeds = server.url, f"http://127.0.0.1:{dead_port}/"
    live = crawl(*seeds, warc=path, retries=1)
    server.close()
    if form == "whole":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))

    monkeypatch.setattr(socket, "socket", None)
    assert crawl(*seeds, replay=path, retries=1) == live
    assert len(live) == len(REPLIES) + 5
    assert live[server.url + "flaky"][:5] == (200, b"recovered", [], None, 2)
    assert live[server.url + "extra"][2] == ["extra_bytes"]
    assert live[seeds[1]][3][0] == "connect"


def test_what_only_the_connection_knew_is_replayed(serve, cacert, warc):
    routes = {
        "/": links("/stale", "/dropped", "/slow"),
        "/stale": in_turn([CLOSE], "second try"),
        "/dropped": [OK + b"\r\nall of it?", DROP],
        "/slow": [OK + b"\r\nthe start", HANG],
    }
    server = serve(routes, tls=True)
    live = crawl(server.url, warc=warc, cacert=cacert, concurrency=1, retries=0, timeout=0.3)
    assert crawl(server.url, replay=warc, retries=0) == live
    assert live[server.url + "stale"][2] == ["stale_connection"]
    assert live[server.url + "dropped"][2] == ["unconfirmed_end"]
    assert live[server.url + "slow"][3][0] == "timeout"


def test_bodies_that_we_cut(serve, warc):
    inside = serve({"/big": [OK + b"\r\n" + bytes(5000), HANG]})
    outside = serve({"/": [OK + b"Content-Length: 9\r\n\r\n", HANG]})
    inside.routes["/"] = links("/big", outside.url)
    live = crawl(inside.url, warc=warc, max_body=1000, check=True)
    assert crawl(inside.url, replay=warc, max_body=1000, check=True) == live
    assert live[outside.url][2] == ["body_not_read"]
    # Asked for more than was stored, a replay never passes the start off as the whole.
    assert get(inside.url + "big", replay=warc).error.kind == "too_large"
    assert get(outside.url, replay=warc).error.kind == "not_archived"


@pytest.mark.parametrize("keep", [False, True])
def test_repeats_methods_and_bodies(serve, warc, keep):
    def answer(seen):
        return (
            reply(f"{seen.method} {seen.body} {len(server.requests)}")
            if seen.method != "HEAD"
            else OK + b"Content-Length: 7\r\n\r\n"
        )

    server = serve({"/": answer})
    url = server.url
    asks = [(url,), (url,), (url, "HEAD"), (url, "POST", (), "a=1"), (url, "POST", (), "a=2")]

    def ask(asks, **options):
        return [outcome(page) for page in get_all([Request(*a) for a in asks], **options)]

    live = ask(asks, warc=warc, concurrency=1, keep_secrets=keep)
    assert ask(asks, replay=warc) == live and len({one[1] for one in live}) == 5
    assert ask([(url,)] * 3, replay=warc) == [live[0], live[1], live[1]]
    assert ask([asks[4]], replay=warc) == [live[4 if keep else 3]]  # Masked, they look alike.
    for other in (url, "PUT", (), "a=1"), (url, "POST", (), "longer"), (url + "other",):
        assert ask([other], replay=warc)[0][3][0] == "not_archived"


def test_an_archive_without_robots_txt_allows_everything(serve, warc):
    server = serve({"/": links("/a")})
    get(server.url, warc=warc)
    pages = crawl(server.url, replay=warc)
    assert pages[server.url][0] == 200
    assert pages[server.url + "a"][3:5] == (
        ("not_archived", "the archive has no reply to this GET"),
        1,
    )


def test_a_replay_does_not_wait(serve, warc):
    routes = {
        "/robots.txt": "User-agent: *\nCrawl-delay: 200\n",
        "/": in_turn(reply(status=503, headers={"Retry-After": "200"}), "at last"),
    }
    server = serve(routes)
    urls = [server.url + "robots.txt", server.url, server.url]
    with warc.open("wb") as file:
        for url in urls:
            get(url, warc=file, retries=0)
    assert crawl(server.url, replay=warc, max_time=2)[server.url][1] == b"at last"


def test_a_resumed_crawl_supersedes_what_was_interrupted(serve, warc):
    server = serve({"/": in_turn([OK + b"\r\nhal", HANG], "whole")})
    with warc.open("wb") as file:
        Spider(warc=file, max_time=0.2, no_robots=True).run(server.url)
        get(server.url, warc=file)
    assert len(server.requests) == 2
    assert get(server.url, replay=warc).body == b"whole"


def test_a_pipelined_request_that_got_no_turn_is_not_an_attempt(warc):
    """The spider asks again for as long as it is told so, and an archive never changes its mind."""
    outcome = b"rawspider-error: unanswered the connection closed first\r\n"
    with warc.open("wb") as file:
        writer = WARCWriter(file, gzip=False)
        for path, kind, data in (
            ("a", "metadata", outcome),
            ("a", "response", reply("A")),
            ("b", "metadata", outcome),
        ):
            parts = f"http://a.test/{path}", kind, io.BytesIO(data), len(data)
            writer.write_record(writer.create_warc_record(*parts))
    a, b = get_all(["http://a.test/a", "http://a.test/b"], replay=warc)
    assert (a.text, a.attempts, b.error.kind) == ("A", 1, "not_archived")


def wget(tmp_path, *arguments):
    command = [program("wget"), "--no-config", "--no-proxy", "-q", "--waitretry=0", *arguments]
    subprocess.run(command, cwd=tmp_path, timeout=30)


@pytest.mark.parametrize("form", ["plain", "by record", "whole"])
def test_an_archive_made_by_wget(serve, tmp_path, form):
    targets = "/plain", "/chunked", "/until-close", "/large", "/moved", "/missing", "/holds-warc"
    odd = "/caf\xe9 noir", "/a|b", "/?q={x}^`'[1]", "/100%", "/~me", "/%7Eyou"
    server = serve(REPLIES | {"/": links(*targets, *odd), "*": "odd"})
    flags = [] if form == "by record" else ["--no-warc-compression"]
    wget(tmp_path, "-r", "--warc-file=w", *flags, server.url)
    (path,) = tmp_path.glob("w.warc*")
    if form == "whole":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    live = crawl(server.url)
    assert crawl(server.url, replay=path) == live
    assert live[server.url + "large"][1] == LARGE and len(live) == 15


def test_wgets_revisit_records(serve, tmp_path):
    version = in_turn(*(reply("same", headers={"X-Visit": n}) for n in (1, 2)))
    server = serve({"/": version})
    wget(tmp_path, "--warc-file=old", "--warc-cdx", server.url)
    wget(tmp_path, "--warc-file=new", "--warc-dedup=old.cdx", server.url)
    old, new, both = (tmp_path / f"{name}.warc.gz" for name in ("old", "new", "both"))
    error = get(server.url, replay=new).error
    assert error.kind == "not_archived" and "revisit" in error.message

    both.write_bytes(old.read_bytes() + new.read_bytes())
    pages = get_all([server.url] * 2, replay=both)
    assert [(page.headers["x-visit"], page.text) for page in pages] == [
        ("1", "same"),
        ("2", "same"),
    ]


def test_the_rest_of_a_download_is_not_a_page(serve, tmp_path):
    start = [OK + b"Content-Length: 8\r\n\r\nabcd", CLOSE]
    rest = reply("efgh", 206, {"Content-Range": "bytes 4-7/8"})
    server = serve({"/": lambda seen: rest if "range" in seen.headers else start})
    wget(tmp_path, "--warc-file=w", server.url)
    path = tmp_path / "w.warc.gz"
    page = get(server.url, replay=path, retries=1)
    assert (page.status, page.body, page.error.kind) == (200, b"abcd", "truncated")
    assert get(server.url, replay=path, headers={"Range": "bytes=4-"}).body == b"efgh"


def test_an_archive_made_by_warcio(warc):
    """Its responses come before their requests, which may be missing."""

    def record(path, kind, data, **fields):
        url = f"http://a.test/{path}"
        return writer.create_warc_record(url, kind, io.BytesIO(data), len(data), **fields)

    with warc.open("wb") as file:
        writer = WARCWriter(file, gzip=False)
        posted = record("", "request", b"POST / HTTP/1.1\r\n\r\n")
        writer.write_request_response_pair(posted, record("", "response", reply("posted")))
        writer.write_record(first := record("a", "response", CHUNKED + b"1\r\nA\r\n0\r\n\r\n"))
        cut = {"WARC-Truncated": "length"}
        writer.write_record(record("cut", "response", OK + b"\r\nab", warc_headers_dict=cut))
        digest, date = (first.rec_headers[f"WARC-{name}"] for name in ("Payload-Digest", "Date"))
        heads = {
            "headless": None,
            "unchanged": StatusAndHeaders("304 Not Modified", [], "HTTP/1.1"),
            "reframed": StatusAndHeaders("200 OK", [("Content-Length", "1")], "HTTP/1.1"),
        }
        for path, head in heads.items():
            names = f"http://a.test/{path}", digest, "http://a.test/a", date
            writer.write_record(writer.create_revisit_record(*names, http_headers=head))

    assert get(Request("http://a.test/", "POST"), replay=warc).text == "posted"
    assert get("http://a.test/", replay=warc).error.kind == "not_archived"
    for path in "a", *heads:
        assert outcome(get(f"http://a.test/{path}", replay=warc))[:4] == (200, b"A", [], None)
    page = get("http://a.test/cut", replay=warc, retries=0)
    assert (page.body, page.error.kind) == (b"ab", "truncated")


@pytest.mark.parametrize("form", ["plain", "by record", "whole"])
def test_a_torn_tail_loses_only_its_last_record(small, warc, form):
    data = warc.read_bytes()
    earlier, last = data[: (start := data.rindex(b"WARC/1.1\r\n"))], data[start:]
    for cut in range(0, len(last) - 4, 7):
        if form == "plain":
            warc.write_bytes(earlier + last[:cut])
        elif form == "by record":  # Stored, not deflated, so that the cut falls where we put it.
            records = re.split(rb"(?=WARC/1\.1\r\n)", earlier)[1:]
            warc.write_bytes(b"".join(map(gzip.compress, records)) + gzip.compress(last, 0)[:cut])
        else:
            warc.write_bytes(gzip.compress(data, 0)[: 15 + start + cut])
        a, b = get_all([small + "a", small + "b"], replay=warc)
        assert a.text == "A" and b.error.kind == "not_archived"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "holds no whole record"),
        (
            lambda data: b"<!doctype html>",
            "not a valid WARC file: expected WARC/1.1, but found '<!d",
        ),
        (lambda data: gzip.compress(b"PK\3\4"), "not a valid WARC file: expected WARC/1.1"),
        (lambda data: b"\x1f\x8b" + data, "not a valid WARC file: .*unknown compression"),
        (lambda data: data.replace(b"\r\n", b"\n"), "saved as text"),
        (lambda data: data.replace(b"\r\n", b"\r"), r"found 'WARC/1.1\\rWARC-Type"),
        (lambda data: data.replace(b"Not found", b"Not here at all"), "damaged at record 3"),
        (
            lambda data: data.replace(b"Content-Length: ", b"Content-Length: -"),
            "no valid Content-L",
        ),
        (lambda data: data + b"WARC/1.1\r\n" + b"a: b\r\n" * 200_000, "header is over"),
    ],
)
def test_a_bad_archive_is_refused_with_the_cause(small, warc, spoil, cause):
    warc.write_bytes(spoil(warc.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        Spider(replay=warc)


@pytest.mark.parametrize(
    ("before", "after"), [(b"\xef\xbb\xbf", b""), (b"\r\n", b"\n" + bytes(99))]
)
def test_padding_is_ignored(small, warc, before, after):
    clean = crawl(small, replay=warc)
    warc.write_bytes(before + warc.read_bytes() + after)
    assert crawl(small, replay=warc) == clean


def test_a_missing_archive(cli):
    done = cli("crawl", "http://a.test/", "--replay", "none.warc")
    assert done.returncode == 2 and "none.warc: no such file" in done.stderr


def test_an_archive_that_goes_away_is_an_error_on_the_page(small, warc):
    spider = Spider(replay=warc)
    warc.write_bytes(b"")
    assert "has changed" in spider.get(small).error.message


def test_a_waiting_replay_can_be_woken(small, warc):
    spider = Spider(replay=warc, wait_for_more=True, follow_links=False)
    threading.Timer(0.05, spider.add, [small + "b"]).start()
    for page in spider.crawl():
        assert page.text == "B"
        spider.stop()


def test_a_replay_can_be_watched_and_archived_again(serve, cli, warc, tmp_path):
    server = serve(awkward_site())
    live = crawl(server.url, warc=warc, retries=0)
    views = "-v", "--har", "a.har", "--report", "a.html", "--warc", "b.warc"
    done = cli("crawl", server.url, "--replay", warc, "--retries", "0", *views)
    assert done.returncode == 0 and "103 Early Hints" in done.stderr
    entries = json.loads((tmp_path / "a.har").read_text())["log"]["entries"]
    statuses = {entry["request"]["url"]: entry["response"]["status"] or None for entry in entries}
    assert statuses == {url: one[0] for url, one in live.items()} | {server.url + "robots.txt": 200}
    assert "Early Hints" in (tmp_path / "a.html").read_text()
    assert crawl(server.url, replay=tmp_path / "b.warc", retries=0) == live


@pytest.mark.parametrize(
    "trouble",
    [[reply("last", headers={"Connection": "close"}), HANG], reply("wrong") + reply(status=400)],
    ids=["close", "shift"],
)
def test_a_pipelined_crawl_is_replayed(serve, warc, trouble):
    """A reply too many disowns its whole batch, whose earlier replies are archived already."""
    pages = {f"/{n}": reply(f"page {n}") for n in range(30)}
    server, kinds = serve(pages | {"/": links(*pages), "/6": in_turn(trouble, "calm")}), set()

    def watch(event):
        kinds.add(event.event == "end" and (event.details["error"] or {}).get("kind"))

    live = crawl(server.url, warc=warc, pipelining=4, per_host=1, on_wire=watch)
    assert "unanswered" in kinds and len(live) == 31
    assert crawl(server.url, replay=warc) == live


@pytest.mark.parametrize("failure", [reply(status=500), [CLOSE]])
def test_a_failure_that_a_later_run_made_good_is_not_replayed(serve, tmp_path, failure):
    site = serve({"/": links("a"), "/a": failure, "/b": "behind"})
    options = {"state": tmp_path / "s", "warc": tmp_path / "w", "retries": 0}
    crawl(site.url, **options)
    site.routes["/a"] = links("b")
    crawl(site.url, **options, retry_failed=True)
    replayed = Spider(replay=tmp_path / "w", retries=0).run(site.url)
    assert [visit.status for visit in replayed] == [200, 200, 200]


def test_masked_cookies_do_not_replace_those_in_a_file(serve, tmp_path):
    site, jar = serve({"/": reply(headers={"Set-Cookie": "id=secret"})}), tmp_path / "jar"
    crawl(site.url, cookie_jar=jar, warc=tmp_path / "w")
    notices = []
    crawl(site.url, cookies=jar, cookie_jar=jar, replay=tmp_path / "w", on_notice=notices.append)
    assert "\tid\tsecret" in jar.read_text()
    assert ["masked" in notice for notice in notices] == [True]
