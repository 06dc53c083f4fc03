"""The command line: what it prints, and its exit status."""

import contextlib
import csv
import io
import json
import os
import pty
import signal

import pytest

from tests.server import CLOSE, HANG, links, redirect, reply


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def on_terminal(cli, *arguments):
    """What a terminal is sent, when it is both stdout and stderr."""
    ours, theirs = pty.openpty()
    with cli.start(*arguments, stdout=theirs, stderr=theirs, env={"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while data := os.read(ours, 65536):
                shown += data
    os.close(ours)
    return shown.decode()


@pytest.fixture
def site(serve):
    return serve({"/": links("a", "gone", "b.zip"), "/a": redirect("/")})


def test_text_records_and_the_summary(cli, site):
    done = cli("crawl", site.url.removeprefix("http://"), "--concurrency", 1)
    assert [line.split() for line in done.stdout.splitlines()] == [
        ["200", "67", site.url],
        ["302", "0", site.url + "a", "->", site.url],
        ["404", "9", site.url + "gone"],
    ]
    for text in "3 pages, 76 B in", "over 1 connection", "1 x 200, 1 x 302, 1 x 404", "1 extension":
        assert text in done.stderr
    assert f"1 broken link\n  {site.url}gone  404\n    linked from {site.url}\n" in done.stderr
    assert done.returncode == 0


def test_json_lines(cli, site):
    done = cli("crawl", site.url, "--format", "jsonl", "--show-skipped", "-q")
    first, skipped, *_ = records(done.stdout)
    assert list(first.pop("timings")) == ["dns", "connect", "tls", "first_byte", "total"]
    assert first == {
        "url": site.url, "status": 200, "depth": 0, "referrer": None, "content_type": "text/html",
        "size": 67, "location": None, "error": None, "notes": [], "attempts": 1, "connection": 1,
        "fields": {},
    }  # fmt: skip
    assert skipped == {"url": site.url + "b.zip", "referrer": site.url, "skipped": "extension"}
    assert done.stderr == ""


def test_csv_in_a_pipe_has_no_byte_order_mark(cli, site):
    done = cli("crawl", site.url, "--format", "csv", "--field", "first=a@href")
    row = next(csv.DictReader(io.StringIO(done.stdout)))
    assert (row["url"], row["status"], row["first"]) == (site.url, "200", site.url + "a")


def test_check_and_fail_make_a_link_checker(cli, serve, site):
    assert cli("crawl", site.url, "--fail").returncode == 1
    sound = serve({"/": links(site.url) + "<img src=i.png>", "/i.png": ""})
    assert cli("crawl", sound.url, "--check", "--fail").returncode == 0
    del sound.routes["/i.png"]
    done = cli("crawl", sound.url, "--check", "--fail", "-q")
    assert (done.returncode, done.stderr) == (1, "rawspider: 1 broken link\n")


def test_a_full_queue_is_reported_even_when_quiet(cli, site):
    assert "1 URL found no room" in cli("crawl", site.url, "--max-queue", 1, "-q").stderr


@pytest.mark.parametrize("command", ["crawl", "get", "links"])
def test_a_seed_that_fails_gives_one_line_and_status_1(cli, serve, dead_port, command):
    silent = serve({"/": [HANG], "/robots.txt": [HANG]})
    for url, cause in (
        (f"127.0.0.1:{dead_port}", "connection refused"),
        ("nowhere.invalid", "unknown host nowhere.invalid"),
        (serve(tls=True).url, "bad certificate"),
        (silent.url, "silent for 0.3 s"),
    ):
        done = cli(command, url, "--retries", 0, "--timeout", 0.3)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, cause in line) == (1, True), line


def test_a_seed_that_robots_txt_refuses_says_so(cli, serve):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /"})
    done = cli("crawl", site.url)
    assert (done.returncode, done.stderr) == (1, f"rawspider: {site.url}: refused by robots.txt\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("crawl", "give a URL"),
        ("a.test", "start with a command"),
        ("crawl http://[x/", "is not a valid URL"),
        ("get ftp://a.test/", "not http or https"),
        ("crawl a.test --max-depth -1", "--max-depth must be a whole number of 0 or more"),
        ("crawl a.test --max-depth x", "'x' is not a whole number"),
        ("crawl a.test --convert-links", "--convert-links needs --save"),
        ("crawl a.test -H nonsense", "--header must be written as"),
        ("crawl a.test --nonsense", "unrecognized arguments"),
        ("crawl -i missing.txt", "cannot read missing.txt"),
        ("crawl a.test b.test -u a:b", "several sites"),
        ("get a.test -d a -F b=c", "one body"),
        ("get a.test b.test -o a -o b", "get takes one -o"),
        ("get a.test -c -", "--cookie-jar needs a path"),
        ("get a.test -d @body -o body", "would destroy"),
        ("get a.test -F f=@body;type=a/b -o body", "would destroy"),
        ("crawl a.test --state :secret@127.0.0.1:6379", "--state must be a file, or a URL as in"),
        ("crawl a.test --state redis:/:secret@127.0.0.1/0", "must be a file, or a URL as in"),
        ("links missing.html", "cannot read missing.html"),
    ],
)
def test_wrong_usage_gives_one_line_and_status_2(cli, arguments, message):
    done = cli(*arguments.split())
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, message in line) == (2, "", True), line


@pytest.mark.parametrize("command", ["crawl", "get", "links", "demo"])
def test_help(cli, command):
    assert f"  {command} " in cli("--help").stdout
    assert "--cacert FILE" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_an_interrupt_keeps_the_records_so_far(cli, serve, tmp_path, sent, status):
    site = serve({"/": links("stuck"), "/stuck": [HANG]})
    with cli.start("crawl", site.url, "-q", "-o", "out.jsonl", "-o", "-") as process:
        process.stdout.readline()
        process.send_signal(sent)
        _, errors = process.communicate(timeout=10)
    assert (process.returncode, len(errors.splitlines())) == (status, 1)
    assert [r["url"] for r in records((tmp_path / "out.jsonl").read_text())] == [site.url]


@pytest.mark.parametrize("command", ["crawl", "get", "links"])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe(cli, site, command, unbuffered):
    with cli.start(command, site.url, env={"PYTHONUNBUFFERED": unbuffered}) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert (process.returncode, errors) == (1, "rawspider: cannot write the output: broken pipe\n")


@pytest.mark.parametrize("command", ["crawl", "get"])
def test_an_output_that_cannot_be_written(cli, site, command):
    done = cli(command, site.url, "-o", "no/folder")
    assert done.returncode == 1
    assert done.stderr == "rawspider: cannot write no/folder: no such file or directory\n"


def test_a_list_of_seeds_as_people_save_it(cli, site, tmp_path):
    listed = f"\ufeff{site.url.upper()}\r\n\r\n# a comment\r\n  {site.url}a  \r\n"
    (tmp_path / "urls.txt").write_text(listed, newline="")
    cli("crawl", "-i", "urls.txt", "--max-depth", 0)
    assert sorted(site.targets) == ["/", "/a"]
    assert "would destroy the other" in cli("crawl", "-i", "urls.txt", "-o", "urls.txt").stderr


@pytest.mark.parametrize("line", ["URL", "http://a.test/\ttitle", '"http://a.test/"', "http://[x/"])
def test_a_line_that_is_no_url_is_named(cli, line):
    done = cli("crawl", "-i", "-", input=f"\n{line}\n")
    assert (done.returncode, done.stderr[:22]) == (2, "rawspider: -, line 2: ")


def test_get_reuses_its_connection_and_follows_only_when_asked(cli, serve):
    site = serve({"/a": "one", "/b": reply("moved", 302, {"Location": "/a"})})
    assert cli("get", site.url + "a", site.url + "b").stdout == "onemoved"
    assert len(site.peers) == 1
    done = cli("get", "-iL", site.url + "b", text=False)
    assert done.stdout == site.routes["/b"].removesuffix(b"moved") + reply("one")


def test_get_keeps_a_cut_body_and_fails(cli, serve):
    site = serve({"/": [reply("whole")[:-2], CLOSE]})
    done = cli("get", site.url)
    assert (done.returncode, done.stdout, site.targets) == (1, "who", ["/"])
    assert "after 3 of 5 bytes" in done.stderr


def test_get_leaves_a_file_alone_when_nothing_came(cli, dead_port, tmp_path):
    (tmp_path / "kept").write_text("old")
    cli("get", f"127.0.0.1:{dead_port}", "-o", "kept", "--retries", 0)
    assert (tmp_path / "kept").read_text() == "old"


def test_get_sends_what_curl_would(cli, serve, tmp_path):
    site = serve({"*": ""})
    (tmp_path / "data.txt").write_text("b=2\n")
    cli("get", site.url + "d", "-d", "a=1", "-d", "@data.txt", "--data-urlencode", "c=é &")
    cli("get", site.url + "j", "-X", "PUT", "--json", "{}", "-H", "Accept:", "-H", "X-a: é")
    cli("get", site.url + "f", "-F", "a=1", "-F", "up=@data.txt;type=text/x-mine")
    cli("get", site.url + "h", "-I")

    assert (site.seen("/d").method, site.seen("/d").body) == ("POST", b"a=1&b=2&c=%C3%A9+%26")
    put = site.seen("/j")
    assert (put.method, put.headers["content-type"]) == ("PUT", "application/json")
    assert "accept" not in put.headers
    assert "X-a: é\r\n".encode() in put.raw
    upload = b'name="up"; filename="data.txt"\r\nContent-Type: text/x-mine\r\n\r\nb=2\n\r\n'
    assert upload in site.seen("/f").body
    assert site.seen("/h").method == "HEAD"


def test_links(cli, serve, tmp_path):
    html = links("a#1", "a#2", "https://b.test/x", "mailto:x@b.test") + "<img src=i.png>"
    (tmp_path / "page.html").write_text(html)
    done = cli("links", "page.html", "--base", "http://a.test/d/", "--assets")
    assert done.stdout.split() == ["http://a.test/d/a", "https://b.test/x", "http://a.test/d/i.png"]
    done = cli("links", "page.html")
    assert (done.stdout, "--base" in done.stderr) == ("https://b.test/x\n", True)
    site = serve({"/": redirect("/d/"), "/d/": html})
    assert cli("links", site.url).stdout.split() == [site.url + "d/a", "https://b.test/x"]


def test_demo(cli):
    done = cli("demo", "--format", "jsonl", env={"http_proxy": "http://nowhere.invalid"})
    assert [record["status"] for record in records(done.stdout)].count(404) == 1
    assert (done.returncode, "1 broken link" in done.stderr) == (0, True)


def test_a_terminal_gets_a_progress_line_that_is_cleared(cli, serve):
    shown = on_terminal(cli, "crawl", serve({"/": links("slow"), "/slow": [0.4, ""]}).url)
    assert "1 page, 1 to go" in shown
    assert "\r\x1b[K\x1b[32m200" in shown


@pytest.mark.parametrize(
    "arguments",
    [
        "get -i",
        *(f"crawl --show-skipped --field t=p --format {f}" for f in ("text", "jsonl", "csv")),
    ],
)
def test_server_text_cannot_drive_a_terminal(cli, serve, arguments):
    evil = "\x1b]0;owned\x07\x9b2J\u202e"
    page = f"<p>{evil}</p>" + links(f"http://[{evil}", f"x:{evil}")
    site = serve({"/": reply(page, headers={"X": "\x1b]0;owned\x07"})})
    shown = on_terminal(cli, *arguments.split(), site.url)
    assert "owned" in shown
    assert not [text for text in ("\x1b]", "\x07", "\x9b", "\u202e") if text in shown]


@pytest.mark.parametrize(
    "arguments",
    [
        "crawl -i kept --log kept",
        "crawl URL -b kept -o kept",
        "get URL --raw kept --trace ./kept",
        "crawl URL --replay kept --warc kept",
        "crawl URL -o kept -o no/folder",
        "crawl URL --warc kept --report no/folder",
        "crawl URL -o kept --save kept/folder",
    ],
)
def test_a_mistake_about_files_destroys_none(cli, site, tmp_path, arguments):
    (tmp_path / "kept").write_text(site.url)
    done = cli(*arguments.replace("URL", site.url).split())
    assert (done.returncode > 0, len(done.stderr.splitlines())) == (True, 1)
    assert (tmp_path / "kept").read_text() == site.url


def test_several_lists_of_seeds_add_up(cli, serve, tmp_path):
    site = serve({"*": ""})
    (tmp_path / "a").write_text(site.url + "my photo.jpg")
    cli("crawl", "-i", "a", "-i", "-", input=site.url + "b")
    assert sorted(site.targets) == ["/b", "/my%20photo.jpg"]
    assert "line 1" in cli("crawl", "-i", "-", input=site.url + "b About us").stderr


def test_the_type_of_a_body_goes_where_the_body_goes(cli, serve):
    other = serve({"/": redirect("/done", 303), "/done": ""})
    site = serve({"/": redirect(other.url, 307)})
    cli("get", "-L", "-d", "{}", "-H", "Content-Type: application/json", site.url)
    assert other.seen("/").headers["content-type"] == "application/json"
    assert "content-type" not in other.seen("/done").headers


def test_a_password_for_two_sites_is_refused_before_any_request(cli, site):
    done = cli("get", "-u", "a:b", site.url, "nowhere.invalid")
    assert (done.returncode, site.requests) == (2, [])


def test_a_limit_that_ends_a_seeds_redirect_is_no_failure(cli, site):
    assert cli("crawl", site.url + "a", "--max-pages", 1).returncode == 0


@pytest.mark.parametrize(("closed", "status"), [(0, 2), (1, 1), (2, 2)])
def test_a_standard_stream_that_is_closed(cli, closed, status):
    done = cli("crawl", "-i", "-", input="", preexec_fn=lambda: os.close(closed))
    assert done.returncode == status


def test_a_crawl_that_was_led_away_from_its_credentials_fails(cli, serve):
    other = serve({"*": ""})
    done = cli("crawl", serve({"/": redirect(other.url)}).url, "-u", "a:b", "-q")
    assert (done.returncode, other.requests) == (1, [])
    assert "credentials may not go" in done.stderr


def test_a_bad_proxy_variable_is_named_as_the_cause(cli, serve):
    site, env = serve({"/": "hi"}), {"https_proxy": "socks4://127.0.0.1:1"}
    assert "https_proxy" in cli("get", site.url, env=env).stderr
    assert cli("get", site.url, "-x", "", env=env).stdout == "hi"
