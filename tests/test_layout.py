"""Imports point down only, and packages on one layer do not import each other."""

import ast

import pytest

import rawspider
from tests.needs import ROOT

PACKAGE = ROOT / "rawspider"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"spider"},
    {"output"},
    {"page"},
    {"wire", "content", "policy", "frontier"},
    {"messages"},
    {"bodies"},
    {"url", "headers"},
    {"host"},
    {"percent"},
    {"errors", "notes", "version"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
FILES = sorted(str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py"))


def imported(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(name):
    part = name.split(".")[1]
    return "__init__" if part in rawspider.__all__ and part not in RANK else part


@pytest.mark.parametrize("file", FILES)
def test_imports_point_down(file):
    own = file.split("/")[0].removesuffix(".py")
    used = {part_of(name) for name in imported(file) if name.startswith("rawspider.")}
    assert [part for part in used - {own} if RANK[part] <= RANK[own]] == []


def test_one_module_drives_h11_for_the_client():
    users = [file for file in FILES if "h11" in imported(file) and not file.startswith("cli/demo")]
    assert users == ["wire/http11.py"]
