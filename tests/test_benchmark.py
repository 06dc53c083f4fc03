"""The benchmark runs, and can be believed. How fast anything is, is not tested here."""

import json
import socket
import subprocess
import sys
import time
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import chart, contenders, report, rows, tools
from benchmarks.contenders import Contender, Job
from benchmarks.nginx import HOST
from benchmarks.race import Figures, Outcome, measure, race
from benchmarks.relay import relay
from benchmarks.sites import SAMPLE, Site, write_sample
from benchmarks.targets import Memory, Speed, Time
from benchmarks.tools import NotInstalled
from tests.needs import ROOT, missing, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")

SMOKE_ROWS = [
    *("crawl", "crawl-tls", "save", "latency", "fetch"),
    *("body", "body-tls", "body-save", "tokenizer", "start-up"),
]
WINNING = Speed("any speed", 0, ("peer",))


@pytest.fixture(scope="module", autouse=True)
def programs():
    program("nginx")
    program("cc", "gcc")


@pytest.fixture
def sample(tmp_path):
    return write_sample(tmp_path / "site")


def bench(out, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--out", out, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def results(out):
    return {row["name"]: row for row in json.loads((out / "results.json").read_text())["rows"]}


def run_row(row):
    with row.stage() as job:
        return report.summarise(row, race(job, row.contenders, 1, 1, warm_up=False))


def against(site, command):
    """A row of rawspider and one other contender, with a target that it cannot miss."""
    peer = Contender("peer", "Peer", command)
    return run_row(rows.crawl("test", site, [contenders.RAWSPIDER, peer], [WINNING]))


def all_ran(row):
    states = {contender["state"]: contender.get("problem") for contender in row["contenders"]}
    assert "failed" not in states, states["failed"]
    if "not installed" in states:
        missing(f"every peer: {states['not installed']}")


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke")
    return bench(out, "--smoke"), out


@pytest.mark.parametrize("name", SMOKE_ROWS)
def test_in_the_smoke_pass_all_fetch_the_same_pages(smoke, name):
    row = results(smoke[1])[name]
    all_ran(row)
    alone = name in ("body-save", "tokenizer", "start-up")
    assert row["pages"]["verdict"] == ("not compared" if alone else "same"), row["pages"]


def test_the_smoke_pass_ends_well_and_draws_every_row(smoke):
    process, out = smoke
    assert (process.returncode, process.stderr) == (0, ""), process.stdout
    assert list(results(out)) == SMOKE_ROWS
    drawn = list(ElementTree.parse(out / "chart.svg").getroot().itertext())
    assert all(row["title"] in drawn for row in results(out).values())


def test_the_job_is_the_whole_sample_but_for_what_is_never_fetched(sample):
    with rows.served(sample) as job:
        [outcome] = race(job, [contenders.RAWSPIDER], 1, 1)
    pages = {f"/{name}" for name in SAMPLE if "never" not in name} - {"/folder/index.html"}
    pages |= {"/folder", "/folder/", "/missing.html", "/chapter/1.html?a=1"}
    assert {request.split()[1] for request in outcome.fetched[0]} == pages
    assert (len(outcome.fetched), len(outcome.runs)) == (2, 1)  # The warm-up is not a figure.


def test_our_peers_also_agree_where_wget2_would_not(sample):
    robots = "\ufeffUser-agent: *\r\nUser-agent: x\r\nDisallow: /*r/\r\nAllow: /chapter/b*l$\r\n"
    (sample.path / "robots.txt").write_text(robots, "utf-8")
    with socket.create_server((HOST, 0)) as elsewhere:
        (sample.path / "index.html").write_text(
            '<meta http-equiv="Refresh" content="0; url=\'area.html?a=1&amp;b=2\'">'
            '<meta charset="utf-8"><a href="é è.html">a 404</a>'
            '<a href="chapter/0.html">disallowed</a><a href="chapter/based.html">allowed</a>'
            f'<a href="http://{HOST}:{elsewhere.getsockname()[1]}/">another origin</a>',
            "utf-8",
        )
        ours = [crawler for crawler in rows.CRAWLERS if crawler is not contenders.WGET2]
        row = run_row(rows.crawl("test", sample, ours))
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()
    all_ran(row)
    assert row["pages"] == {"verdict": "same", "requests": 5, "differences": []}


def test_a_peer_that_fetches_other_pages_is_caught(sample):
    row = against(sample, contenders.rawspider_crawl("--exclude", "notes", "--no-robots"))
    text = "\n".join(report.row_text(row))
    assert "DIFFERENT PAGES: beside rawspider, peer left out 2 and added 1" in text
    assert "- 'GET /notes.txt 200 21'" in text
    assert "+ 'GET /private/never.html 200 0'" in text
    assert row["targets"][0]["verdict"] == "not judged"
    assert not report.is_sound(row)


def test_a_peer_that_fetches_pages_twice_is_caught(sample):
    crawl = contenders.RAWSPIDER.command
    row = against(sample, lambda job: ["sh", "-c", '"$@" && "$@"', "sh", *crawl(job)])
    [difference] = row["pages"]["differences"]
    assert (difference["missing"], len(difference["extra"])) == ([], row["pages"]["requests"])


def test_agreeing_on_a_404_is_not_a_result(sample):
    (sample.path / "robots.txt").unlink()
    row = against(replace(sample, start="/absent.html"), contenders.RAWSPIDER.command)
    assert (row["pages"]["verdict"], report.is_sound(row)) == ("nothing fetched", False)


def test_a_command_that_fails_is_reported_with_its_stderr(sample):
    row = against(sample, lambda job: ["sh", "-c", "echo no such flag >&2; exit 2"])
    assert "FAILED: exit status 2\n      no such flag" in "\n".join(report.row_text(row))
    assert (row["targets"][0]["verdict"], report.is_sound(row)) == ("not judged", False)


def test_what_is_not_installed_is_named_with_its_remedy(sample):
    row = against(sample, lambda job: [tools.program("no-such-crawler")])
    text = "\n".join(report.row_text(row))
    assert "no-such-crawler is not installed (apt-get install no-such-crawler)" in text
    assert report.is_sound(row)
    with pytest.raises(NotInstalled, match=r"not installed \(apt-get install some-doc\)"):
        Site("some-doc", sample.path / "absent").folder()


def test_a_folder_or_url_of_ones_own(sample, tmp_path):
    choice = ("--peers", "libcurl", "--rounds", "1")
    bench(tmp_path, "--folder", sample.path, "--rows", "folder", "--tls", "--gzip", *choice)
    from_folder = results(tmp_path)["folder"]
    with rows.served(sample) as job:
        bench(tmp_path, "--url", job.server.origin, *choice)
    for row in (from_folder, results(tmp_path)["url"]):
        all_ran(row)
        assert row["pages"]["verdict"] == "same"
        assert row["pages"]["requests"] > 40


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rows", "openjdk,nope"], "there is no row nope"),
        (["--peers", "nope"], "there is no peer nope"),
        (["--rounds", "0"], "not a number from 1 up"),
        (["--folder", "nope"], "not a folder"),
        (["--url", "nope"], "not an http or https URL"),
        (["--tls"], "go with --folder"),
    ],
)
def test_wrong_usage_names_its_cause(tmp_path, arguments, cause):
    process = bench(tmp_path, "--list", *arguments)
    assert process.returncode == 2
    assert cause in process.stderr


def test_peak_memory_is_the_commands_own(tmp_path):
    ballast = b"x" * 100_000_000
    assert measure(["true"], tmp_path).memory < len(ballast) / 10
    assert measure([sys.executable, "-c", "b'x' * 50_000_000"], tmp_path).memory > 50e6


def test_the_relay_delays_both_ways_and_passes_on_the_end():
    with (
        socket.create_server((HOST, 0)) as listener,
        relay(listener.getsockname()[1], round_trip=0.1) as port,
        socket.create_connection((HOST, port), timeout=10) as client,
        listener.accept()[0] as server,
    ):
        for sender, receiver in [(client, server), (server, client)]:
            start = time.monotonic()
            sender.sendall(b"one ")
            sender.sendall(b"two")
            sender.shutdown(socket.SHUT_WR)
            with receiver.makefile("rb") as stream:
                assert stream.read() == b"one two"
            assert time.monotonic() - start >= 0.05


def outcome(name, *walls):
    return Outcome(Contender(name, name, list), [Figures(wall, wall, 70e6) for wall in walls])


@pytest.mark.parametrize(
    ("target", "verdict", "figure"),
    [
        (Speed("", 2, ("slow",)), "met", "3.00x the speed"),
        (Speed("", 2, ("slow", "quick")), "missed", "50% of the speed"),
        (Speed("", 2, ("slow", "absent")), "not judged", "no figure for absent"),
        (Time("", 2, ("quick",)), "met", "2.00x the time"),
        (Time("", 1.75, ("slow", "quick")), "missed", "2.00x the time"),
        (Memory(80), "met", "70.0 MB"),
        (Memory(60), "missed", "70.0 MB"),
    ],
)
def test_targets_are_judged_on_medians_against_the_fastest_rival(target, verdict, figure):
    outcomes = [outcome("rawspider", 1, 2, 9), outcome("slow", 6), outcome("quick", 1)]
    [judged] = report.summarise(rows.Row("", "", Job, [], [target]), outcomes)["targets"]
    assert (judged["verdict"], judged["figure"]) == (verdict, figure)


def test_a_title_stays_text_in_the_chart():
    row = report.summarise(rows.Row("", "<a&b>", Job, []), [outcome("rawspider", 1)])
    drawing = chart.draw({"rows": [row], "hardware": ""})
    assert "<a&b>" in ElementTree.fromstring(drawing).itertext()
