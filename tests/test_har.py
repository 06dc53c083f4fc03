"""--har, judged by har-validator and by what the server did."""

import base64
import gzip
import json
import os
import signal
import subprocess
import time
from datetime import datetime

import pytest

from rawspider import Request, Spider, get
from tests.awkward import LARGE, OK, REPLIES, ZIPPED, awkward_site
from tests.needs import ROOT, missing, program
from tests.server import CLOSE, HANG, in_turn, links, reply

VALIDATE = """
require("har-validator").har(JSON.parse(fs.readFileSync(0, "utf8"))).catch((error) => {
  console.log(JSON.stringify(error.errors));
  process.exit(3);
});
"""


@pytest.fixture
def har(tmp_path):
    return tmp_path / "a.har"


def entries(path):
    return json.loads(path.read_text())["log"]["entries"]


def by_target(path):
    return {"/" + entry["request"]["url"].split("/", 3)[3]: entry for entry in entries(path)}


def complaints(text):
    env = {"NODE_PATH": str(ROOT / "build" / "node_modules")} | os.environ
    command = [program("node", "nodejs"), "-e", VALIDATE]
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=env)
    if "Cannot find module" in done.stderr:
        missing("har-validator (npm install --prefix build har-validator)")
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


def test_a_published_validator_passes_it(serve, cacert, dead_port, har):
    server = serve(awkward_site() | {"/post": reply(headers={"Set-Cookie": "a=b"})}, tls=True)
    seeds = server.url, f"http://127.0.0.1:{dead_port}/", Request(server.url + "post", body=b"\xff")
    Spider(har=har, retries=0, cacert=cacert, keep_secrets=True).run(*seeds)
    assert len(entries(har)) > len(REPLIES)
    assert complaints(har.read_text()) == ""
    assert "wait" in complaints(har.read_text().replace('"wait"', '"weight"'))


def test_entries_describe_the_exchanges(serve, har):
    server = serve(awkward_site())
    pages = list(Spider(har=har, retries=0).crawl(server.url))
    found = by_target(har)
    for page in pages:
        entry = found[page.url.target]
        response, content = entry["response"], entry["response"]["content"]
        assert (response["status"], content["size"]) == (page.status or 0, page.size)
        assert [(one["name"], one["value"]) for one in response["headers"]] == page.headers.items()
        assert response.get("_error") == (page.error and page.error.kind)
        assert response["redirectURL"] == (page.location or "")
        assert entry.get("_notes", []) == page.notes
        assert (entry["connection"], entry["serverIPAddress"]) == (
            str(page.connection),
            "127.0.0.1",
        )
        if page.body != LARGE:
            assert content.get("text", "").encode() == page.body

    assert "text" not in found["/large"]["response"]["content"]
    assert found["/gzip"]["response"]["content"]["compression"] == 1800 - len(ZIPPED)
    chunked = found["/chunked"]["response"]
    assert chunked["headersSize"] + chunked["bodySize"] == len(REPLIES["/chunked"][0])
    request, seen = found["/plain?from=moved&x"]["request"], server.seen("/plain?from=moved&x")
    assert {one["name"].lower(): one["value"] for one in request["headers"]} == seen.headers
    assert request["headersSize"] == len(seen.raw)
    assert request["queryString"] == [
        {"name": "from", "value": "moved"},
        {"name": "x", "value": ""},
    ]


def test_bodies_and_cookies(serve, har):
    server = serve({"/": reply(b"\xff\0", headers={"Set-Cookie": "id=abc; Path=/"})})
    get(Request(server.url, form={"q": "x"}), har=har, cookies="a=1; b=22")
    ((request, response),) = ((entry["request"], entry["response"]) for entry in entries(har))
    assert request["postData"] == {"mimeType": "application/x-www-form-urlencoded", "text": "***"}
    assert request["cookies"] == [{"name": "a", "value": "*"}, {"name": "b", "value": "**"}]
    assert response["cookies"] == [{"name": "id", "value": "***"}]
    assert response["content"]["encoding"] == "base64"
    assert base64.b64decode(response["content"]["text"]) == b"\xff\0"


def test_a_bomb_is_not_counted_to_its_end(serve, har):
    bomb = gzip.compress(bytes(2**20)) * 200
    get(serve({"/": reply(bomb, headers={"Content-Encoding": "gzip"})}).url, har=har, max_body=999)
    assert entries(har)[0]["response"]["content"]["size"] < 70 * 2**20


def test_each_delay_is_charged_to_its_phase(serve, cacert, har):
    """The delays are lower bounds, and the phases must add up to no more than the crawl took."""

    def slow_lookup(host):
        time.sleep(0.1)
        return ["127.0.0.1"]

    page = reply(links("/next"))
    server = serve({"/": [0.2, page[:-3], 0.3, page[-3:]], "/next": "next"}, tls=True)
    spider = Spider(har=har, cacert=cacert, resolver=slow_lookup, no_robots=True)
    before = time.time()
    pages = list(spider.crawl(f"https://a.test:{server.port}/"))
    after = time.time()

    first, second = (entry["timings"] for entry in entries(har))
    assert first["dns"] >= 100 and first["wait"] >= 200 and first["wait"] + first["receive"] >= 500
    assert first["receive"] >= 150 and first["connect"] > first["ssl"] > 0
    assert second["dns"] == second["connect"] == second["ssl"] == -1
    for entry, page in zip(entries(har), pages, strict=True):
        spent = [ms for name, ms in entry["timings"].items() if name != "ssl" and ms != -1]
        began = datetime.fromisoformat(entry["startedDateTime"]).timestamp()
        assert entry["time"] == pytest.approx(sum(spent))
        assert before <= began and began + page.timings.total - 0.001 <= after
        assert entry["time"] / 1000 >= page.timings.total - 0.001
        before = began + entry["time"] / 1000 - 0.001


def test_every_attempt_is_an_entry(serve, dead_port, har):
    server = serve({"/": links("/stale"), "/stale": in_turn([0.1, CLOSE], "again")})
    Spider(har=har, retries=1, no_robots=True).run(server.url)
    _, dead, alive = entries(har)
    assert (dead["response"]["_error"], alive["_notes"]) == ("empty_reply", ["stale_connection"])
    dead_at, alive_at = (datetime.fromisoformat(one["startedDateTime"]) for one in (dead, alive))
    assert (alive_at - dead_at).total_seconds() >= 0.1

    get(f"http://127.0.0.1:{dead_port}/", har=har, retries=1)
    failures = [(one["response"]["status"], one["response"]["_error"]) for one in entries(har)]
    assert failures == [(0, "connect")] * 2


def test_ctrl_c_leaves_a_valid_file(serve, cli, har):
    def stall(request):
        yield from (OK + b"\r\nthe start", 0.2)
        process.send_signal(signal.SIGINT)
        yield HANG

    server = serve({"/": links("/stall"), "/stall": stall})
    with cli.start("crawl", server.url, "--har", har) as process:
        process.communicate(timeout=30)
    assert process.returncode == 130
    response = by_target(har)["/stall"]["response"]
    assert (response["_error"], response["content"]["text"]) == ("cancelled", "the start")
