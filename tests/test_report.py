"""--report, as headless Chromium shows it."""

import json
import shutil
import subprocess
import sys
import zipapp

import pytest

from rawspider import Request, Spider, Timings, WireEvent, get
from rawspider.notes import NOTES
from rawspider.output.report import Report
from rawspider.output.sink import Sink
from tests.awkward import awkward_site
from tests.browser import chromium
from tests.needs import ROOT
from tests.server import links, redirect, reply

FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
# The runs of a colour in the waterfall, as [top, bottom, left, right], one for each band of rows.
PAINTED = """((name) => {
  const canvas = document.querySelector("canvas"), { width, height } = canvas;
  canvas.style.color = `var(--${name})`;
  const colour = getComputedStyle(canvas).color.match(/\\d+/g).map(Number);
  const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data, bands = [];
  for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) {
    const at = 4 * (y * width + x), band = bands.at(-1);
    if (pixels[at + 3] < 255 || colour.some((value, n) => value !== pixels[at + n])) continue;
    if (!band || band[1] < y - 1) bands.push([y, y, x, x]);
    else band.splice(1, 3, y, Math.min(band[2], x), Math.max(band[3], x));
  }
  return bands;
})"""


class View:
    """A report in the browser, worked by mouse and keyboard."""

    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def open(self, width=1300, scheme="light"):
        call = self.browser.call
        size = {"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
        call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        call("Emulation.setEmulatedMedia", features=features)
        self.browser.open(self.path.as_uri())
        self.browser.evaluate(FRAMES)

    def each(self, css, expression):
        script = f"[...document.querySelectorAll({json.dumps(css)})].map(it => {expression})"
        return self.browser.evaluate(script)

    def texts(self, css):
        return [" ".join(text.split()) for text in self.each(css, "it.innerText")]

    def text(self, css):
        (text,) = self.texts(css)
        return text

    def click(self, css, words=""):
        assert any(self.each(css, f"it.innerText.includes({json.dumps(words)}) && !it.click()"))

    def click_waterfall(self, x, y):
        ((left, top),) = self.each("canvas", "(({x, y}) => [x, y])(it.getBoundingClientRect())")
        for kind in "mousePressed", "mouseReleased":
            where = {"x": left + x, "y": top + y, "button": "left", "clickCount": 1}
            self.browser.call("Input.dispatchMouseEvent", type=kind, **where)

    def press(self, *keys, on=None):
        if on:
            self.each(on, "it.focus()")
        for key in keys:
            self.browser.call("Input.dispatchKeyEvent", type="keyDown", key=key)
        self.browser.evaluate(FRAMES)

    def filter(self, words):
        self.each("#filter", "it.value = ''")
        self.press("/", on="#theme")
        self.browser.call("Input.insertText", text=words)

    def painted(self, colour):
        return self.browser.evaluate(f"{PAINTED}({json.dumps(colour)})")


@pytest.fixture(scope="module")
def browser():
    with chromium(patience=180) as browser:
        yield browser


@pytest.fixture
def view(browser, tmp_path):
    yield (view := View(browser, tmp_path / "report.html"))
    assert not browser.errors and browser.requested == [view.path.as_uri()]


@pytest.fixture
def crawled(serve, view):
    """The server of a site with everything wrong, whose report is open."""
    more = {
        "/": links(*awkward_site(), "/one", "/loop", "http://bad host/"),
        "/one": redirect("/two"),
        "/two": redirect("/lost", 307),
        "/loop": redirect("/loop"),
    }
    server = serve(awkward_site() | more)
    Spider(report=view.path, retries=0).run(server.url)
    view.open()
    return server


def write_exchanges(path, exchanges):
    """Report on exchanges given as (connection, start, seconds to open, wait and transfer)."""
    report = Report(Sink(path))
    for number, (connection, start, (dns, connect, tls), wait, transfer) in enumerate(exchanges):
        request, sent = Request(f"http://a.test/{number}"), start + dns + connect + tls
        timings = Timings(dns, connect, tls, sent + wait - start, sent + wait + transfer - start)
        ending = {"error": None, "received": 0, "body": 0, "again": False}
        for time, event, data, details in [
            (sent, "request", b"", {"reused": 0}),
            (sent, "send", b"GET / HTTP/1.1\r\n\r\n", {"part": "head"}),
            (sent + wait, "receive", b"HTTP/1.1 204 None\r\n\r\n", {"part": "head"}),
            (sent + wait, "head", b"", {"status": 204, "framing": "none"}),
            (start + timings.total, "end", b"", ending | {"timings": timings._asdict()}),
        ]:
            report.wire(WireEvent(1e9 + time, connection, event, request, data, **details))
    report.close()


def test_the_summary_counts_what_the_server_saw(crawled, view):
    tiles = dict(zip(view.texts("#summary dt"), view.texts("#summary strong"), strict=True))
    assert tiles["REQUESTS"] == str(len(crawled.requests))
    assert tiles["CONNECTIONS"] == str(len(crawled.peers))
    assert (tiles["RECEIVED"], tiles["BROKEN LINKS"]) == ("2.5 MB", "11")
    assert view.text("h1") == crawled.url


def test_a_click_shows_bytes_and_notes(crawled, view):
    def detail(words):
        view.filter(words)
        view.click("#requests .row")
        return view.text("#detail")

    sloppy = detail("/sloppy")
    assert r"GET /sloppy HTTP/1.1\r\n Host:" in sloppy and r"http/1.1 200OK\n X-Fold: a\n" in sloppy
    assert NOTES["folded_header"].section in sloppy and NOTES["bare_lf"].explanation in sloppy
    assert r"5;a=b\r\n hello\r\n" in detail("/chunked")
    assert "1f 8b 08" in detail("/gzip") and "squeezed squeezed" in view.text("#detail")
    assert "first 128 B of 2.5 MB" in detail("/large")
    assert "after 9 of 100 bytes" in detail("/cut -head")
    assert view.path.stat().st_size < 100_000


def test_findings(crawled, view):
    view.click("[role=tab]", "Broken links")
    broken = view.texts("#findings li")
    assert "404 /missing Linked from /" in broken
    assert "404 /one Linked from / · after a redirect to /lost" in broken
    assert "fail http://bad host/ Linked from / · the URL is not valid" in broken

    view.press("ArrowRight", on="[role=tab][aria-selected=true]")
    assert sorted(view.texts("#findings li")) == [
        "301 /moved 200 /plain?from=moved&x",
        f"302 /loop the redirects go round in a loop, back to {crawled.url}loop",
        "302 /one 307 /two 404 /lost",
    ]
    view.click("#findings button", "/two")
    assert view.text("#detail h2") == f"307 GET {crawled.url}two"

    view.click("[role=tab]", "Faults")
    kinds = dict(
        zip(
            view.texts("#findings > ul > li > div > .badge"),
            view.texts("#findings > ul > li"),
            strict=True,
        )
    )
    assert "2 requests" in kinds["truncated"] and "/cut-head" in kinds["truncated"]
    assert NOTES["malformed_chunk"].section in kinds["malformed_chunk"]


def test_filters_apply_to_every_list(crawled, view):
    view.click("#chips button", "4xx")
    assert sorted(view.texts("#requests .url")) == ["/lost", "/missing"]
    view.filter("LOST")
    assert view.texts("[role=tab] .count") == ["1", "1", "1", "0"]
    view.filter("nothing like it")
    assert view.text("#requests") == "No request to show." and not view.painted("wait")


def test_markup_stays_text(serve, view):
    markup = "</script><!--<script><img src=/x id=x>&amp;@SCRIPT@"
    fields = {"X-Markup": markup + "\x1b", "Content-Type": markup}
    page = reply(links("/go", "http://<b id=x>\u202e/") + markup, headers=fields)
    server = serve(
        {"*": page.replace(b"Whatever", markup.encode()), "/go": redirect("a:" + markup)}
    )
    Spider(report=view.path, name=markup).run(f"{server.url}?{markup}")
    view.open()
    assert view.text("h1") == markup and view.text("#detail").count(markup) == 4
    assert rf"{markup}\x1b\r\n" in view.text("#detail")
    for tab, words in ("Broken", r"http://<b id=x>\u202e/"), ("Redirects", markup):
        view.click("[role=tab]", tab)
        assert words in view.text("#findings")
    assert view.each("#x, img, a, script", "it.tagName") == ["SCRIPT", "SCRIPT"]


def test_the_policy_forbids_the_network(serve, browser, tmp_path):
    server = serve({"*": "hello"})
    get(server.url, report=tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    attempt = f"fetch('{server.url}x', {{mode: 'no-cors'}}).then(() => 'sent', () => 'refused')"
    assert browser.evaluate(attempt) == "refused" and server.targets == ["/"]


def test_the_waterfall_is_drawn_to_scale(view):
    kept = 0, 0, 0
    write_exchanges(view.path, [(1, 0, (1, 2, 1), 2, 4), (2, 4, kept, 2, 1), (2, 5, kept, 2, 1)])
    view.open()
    first = [view.painted(name)[0] for name in ("dns", "connect", "tls", "wait", "transfer")]
    second = (first[-1][3] - first[0][2]) / 10
    assert [(right - left) / second for *_, left, right in first] == pytest.approx(
        [1, 2, 1, 2, 4], abs=0.05
    )
    # The pipelined request lies below the one before it, and overlaps it in time.
    _, ahead, behind = view.painted("wait")
    assert ahead[2] < behind[2] < ahead[3]
    view.click_waterfall(behind[2] + 9, behind[0] + 3)
    assert view.text("#detail h2") == "204 GET http://a.test/2"
    assert "#2, request 2 on it" in view.text("#detail")

    view.press("ArrowLeft", on="#lanes")
    assert view.text("#detail h2").endswith("/1")
    view.press("ArrowUp", "+")
    assert view.text("#detail h2").endswith("/0")
    ((*_, left, right),) = view.painted("connect")
    assert (right - left) / second == pytest.approx(4, abs=0.05)
    view.click("#zoom-fit")
    assert view.painted("connect") == [first[1]]


@pytest.mark.parametrize("connections", [4, 10_000])
def test_ten_thousand_requests_make_few_elements(view, connections):
    rows = ((n % connections + 1, n, (0, 0, 0), 0.5, 0.5) for n in range(10_000))
    write_exchanges(view.path, rows)
    view.open()
    view.press("End", "ArrowUp", on="#requests")
    assert view.text("#requests [aria-selected=true] .url") == "/9998"
    assert view.text("#detail h2").endswith("/9998")
    assert len(view.each("body *", "1")) < 600 and view.each("canvas", "it.height")[0] < 400
    view.filter("/123")
    assert view.text("[role=tab][aria-selected=true] .count") == "11"


def test_themes_and_narrow_screens(crawled, view):
    def paper():
        return view.each("body", "getComputedStyle(it).backgroundColor")

    light = paper()
    view.open(width=360, scheme="dark")
    assert paper() != light and view.each("html", "it.scrollWidth <= it.clientWidth") == [True]
    view.click("#theme")
    assert paper() == light and view.painted("wait")


def test_a_crawl_with_no_request(view):
    Report(Sink(view.path)).close()
    view.open()
    assert view.text("h1") == "No request was made"


def test_it_can_be_written_from_a_zipapp(serve, tmp_path):
    shutil.copytree(ROOT / "rawspider", tmp_path / "app" / "rawspider")
    zipapp.create_archive(tmp_path / "app", tmp_path / "r.pyz", main="rawspider.cli:main")
    command = [sys.executable, "r.pyz", "get", serve({"/": "hi"}).url, "--report", "r.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "class Waterfall" in (tmp_path / "r.html").read_text()
