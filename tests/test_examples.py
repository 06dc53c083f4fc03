"""The programs in examples/, and the commands and code in the manual, run on the demo site."""

import csv
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest

import rawspider
from rawspider.cli.demo_server import DemoServer
from tests.needs import ROOT

ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def demo():
    with DemoServer() as server:
        yield server.url


@pytest.fixture
def example(demo, tmp_path):
    def run(name, argument=demo, status=0):
        command = [sys.executable, "-W", "error", ROOT / "examples" / f"{name}.py", argument]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout.splitlines()

    return run


def test_every_example_has_a_test():
    names = [path.stem for path in (ROOT / "examples").glob("*.py")]
    assert [name for name in names if f"test_{name}" not in globals()] == []


def test_link_checker(example, demo):
    assert example("link_checker", status=1) == [f"{demo}missing: 404 (on {demo})"]


def test_scrape_to_csv(example, demo, tmp_path):
    example("scrape_to_csv")
    with (tmp_path / "teas.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["tea"] for row in rows}) == 9
    assert rows[0]["picture"] == demo + "pictures/assam.png"


def test_login_then_crawl(example):
    assert example("login_then_crawl") == ["/members/ - Members", "/members/orders - Your orders"]


def test_json_api(example):
    assert len(set(example("json_api"))) == 9


def test_download_pictures(example, tmp_path):
    files = example("download_pictures")
    assert len(files) >= 9
    assert {(tmp_path / file).read_bytes()[:4] for file in files} == {b"\x89PNG"}


def test_sqlite_pipeline(example, demo, tmp_path):
    example("sqlite_pipeline")
    with closing(sqlite3.connect(tmp_path / "pages.db")) as database:
        titles = dict(database.execute("SELECT url, title FROM pages"))
    assert "Log in" in titles[demo + "login"]
    assert demo + "missing" not in titles


def test_custom_frontier(example):
    lines = example("custom_frontier")
    place = lines.index("  /redirect")
    assert lines[place + 1 : place + 3] == ["  /redirect/again", "  /redirect/end"]
    assert len(lines) == 29


def test_custom_downloader(example, tmp_path):
    (tmp_path / "index.html").write_text('<a href="a b.html"></a><a href="..%2Fsecret"></a>')
    (tmp_path / "a b.html").write_text("")
    assert example("custom_downloader", tmp_path) == [
        "200 /",
        "200 /a%20b.html",
        "404 /..%2Fsecret",
    ]


def test_inside_asyncio(example, demo):
    assert {line.split(",")[0] for line in example("inside_asyncio")} == {
        f"{demo}: 29 pages",
        f"{demo}catalogue/: 12 pages",
    }


def runnable_blocks():
    """Blocks of `sh` and `python` that name the demo site. The tour has a test of its own."""
    for path in PAGES:
        blocks = re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", path.read_text())
        for number, (language, code) in enumerate(blocks, 1):
            if "127.0.0.1:8000" in code and "--serve" not in code and path.name != "tour.md":
                yield pytest.param(language, code, id=f"{path.name}-{number}")


@pytest.mark.parametrize(("language", "code"), list(runnable_blocks()))
def test_the_manual_runs(language, code, demo, tmp_path):
    code = code.replace("http://127.0.0.1:8000/", demo)
    command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | ENV, capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_between_pages_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_reference_has_every_option_name_and_flag(cli):
    options, api = (ROOT / "docs/options.md").read_text(), (ROOT / "docs/api.md").read_text()
    names = [field.name for field in fields(rawspider.Spider().options)]
    assert [name for name in names if f"`{name}`" not in options] == []
    assert [name for name in rawspider.__all__ if f"`{name}" not in api] == []

    manual = options + (ROOT / "docs/commands.md").read_text()
    helps = "".join(cli(command, "--help").stdout for command in ("crawl", "get", "links", "demo"))
    flags = set(re.findall(r"--[a-z][a-z-]+", helps))
    assert [flag for flag in flags if not re.search(rf"{flag}(?![a-z-])", manual)] == []
