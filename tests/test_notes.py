"""The source, the catalogue of notes and the manual agree."""

import ast
import re

from rawspider.notes import NOTES
from tests.needs import ROOT


def literals(node):
    """The strings that an expression may give."""
    if isinstance(node, ast.IfExp):
        return literals(node.body) | literals(node.orelse)
    if isinstance(node, ast.List):
        return {name for each in node.elts for name in literals(each)}
    return {node.value} if isinstance(node, ast.Constant) else set()


def test_every_note_in_the_source_is_in_the_catalogue_and_no_other():
    found = set()
    for path in (ROOT / "rawspider").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if re.search(r"(\b_?note|notes\.append)$", called):
                found |= literals(node.args[-1])
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith("notes"):
                found |= literals(node.value)
    assert found == set(NOTES)


def test_the_manual_lists_each_note_as_the_catalogue_has_it():
    manual = (ROOT / "docs/notes.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (.+?) \|(?: (RFC .+) \|)?$", manual, re.M)
    assert {name: (section, text) for name, text, section in rows} == NOTES
