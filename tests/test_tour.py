"""Each command of docs/tour.md prints the lines that the tour quotes, in their order."""

import os
import re
import subprocess
import sys

import pytest

from rawspider.cli.demo_server import DemoServer
from tests.needs import ROOT

TOUR = (ROOT / "docs/tour.md").read_text()
EXAMPLES = [
    (command.replace("\n> ", "\n"), quoted.splitlines())
    for block in re.findall(r"```console\n(.*?)```", TOUR, re.S)
    for command, quoted in re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:[^$].*\n)*)", block, re.M)
]
COMMANDS = 'python3() { "$PYTHON" "$@"; }; rawspider() { python3 -m rawspider "$@"; }\n'


@pytest.fixture(scope="module")
def port():
    with DemoServer() as server:
        yield server.url.rstrip("/").rpartition(":")[2]


@pytest.mark.parametrize(("command", "quoted"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_command_prints_what_is_quoted(port, tmp_path, command, quoted):
    done = subprocess.run(
        ["sh", "-c", COMMANDS + command.replace("8000", port)],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
    assert quoted
    assert "Traceback" not in done.stdout
    printed = iter(done.stdout.splitlines())
    for line in quoted:
        pattern = ".*".join(map(re.escape, line.replace("8000", port).split("...")))
        assert any(re.fullmatch(pattern, each) for each in printed), f"{line}\n{done.stdout}"


def test_no_command_is_overlooked():
    assert len(EXAMPLES) == TOUR.count("\n$ ")


def test_the_files_to_read_exist():
    paths = re.findall(r"`(rawspider/[\w/]+\.py)`", TOUR)
    assert paths
    assert [path for path in paths if not (ROOT / path).is_file()] == []
