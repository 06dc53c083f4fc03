"""The index of a saved folder: which URL is in which file, and how to ask if it has changed.

It is JSON Lines, and a later line about a URL replaces an earlier one. So a run only appends, and
one that is killed leaves at worst a torn last line. docs/saving.md describes the format.
"""

import json
import os
import re
from typing import Any, NamedTuple

from rawspider.output.file_tree import OURS, Tree, UnusableFolder
from rawspider.output.sink import naming

NAME = f"{OURS}/index.jsonl"
FORMAT = "rawspider-index"
VERSION = 1

_is_url = re.compile(r"https?://[^/?]+/.*").fullmatch
_is_field_value = re.compile(r"[^\0\r\n\u0100-\U0010ffff]*").fullmatch


class Copy(NamedTuple):
    """A saved body, its validators, and the fields that a 304 omits (RFC 9110 section 15.4.5)."""

    url: str
    file: str
    size: int
    content_type: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    x_robots_tag: str | None = None
    converted_size: int | None = None  # Set once the original is kept elsewhere.


class Redirect(NamedTuple):
    url: str
    location: str


class Index:
    def __init__(self, tree: Tree) -> None:
        self.copies: dict[str, Copy] = {}
        self.redirects: dict[str, Redirect] = {}
        self._tree = tree
        self._path = tree.path(NAME)
        self._unwritten = bytearray()
        self._lines = 0
        if not self._load():
            self._rewrite()

    def add(self, record: Copy | Redirect) -> None:
        self._learn(record)
        self._unwritten += _line_for(record)

    def flush(self) -> None:
        if self._unwritten:
            with naming(self._path):
                self._tree.append(NAME, self._unwritten)

    def close(self) -> None:
        self.flush()
        if self._lines > len(self.copies) + len(self.redirects):
            self._rewrite()

    def _learn(self, record: Copy | Redirect) -> None:
        self._lines += 1
        if isinstance(record, Redirect):
            self.redirects[record.url] = record
            return
        self.copies[record.url] = record
        if record.converted_size is None:  # It has just come from the server.
            self.redirects.pop(record.url, None)

    def _rewrite(self) -> None:
        records: list[Copy | Redirect] = [*self.copies.values(), *self.redirects.values()]
        heading = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n"
        self._tree.write(NAME, b"".join([heading, *map(_line_for, records)]))
        self._lines = len(records)

    def _load(self) -> bool:
        """Read the file. True if it can be appended to as it is."""
        if not os.path.lexists(self._path):
            return False
        if self._tree.size_of(NAME) is None:
            raise UnusableFolder(self._path, "it is not a plain file")
        begun, line = False, ""
        with open(self._path, encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                if line.isspace():
                    continue
                fields = _object_on(line)
                if not begun:
                    self._check_heading(fields)
                    begun = True
                elif record := _record_from(fields):
                    self._learn(record)
                elif line.endswith("\n"):
                    cause = f"line {number} is damaged; delete it, and its file is fetched again"
                    raise UnusableFolder(self._path, cause)
        return begun and line.endswith("\n")

    def _check_heading(self, fields: dict[str, Any]) -> None:
        version = fields.get("version")
        if fields.get("format") != FORMAT or type(version) is not int or version < 1:
            cause = "it does not start as a rawspider index in UTF-8 does; save to another folder"
            raise UnusableFolder(self._path, cause)
        if version > VERSION:
            cause = f"it has version {version} and this rawspider reads {VERSION}; upgrade it"
            raise UnusableFolder(self._path, cause)


def _line_for(record: Copy | Redirect) -> bytes:
    pairs = zip(record._fields, record, strict=True)
    return json.dumps({name: value for name, value in pairs if value is not None}).encode() + b"\n"


def _object_on(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except ValueError, RecursionError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _record_from(fields: dict[str, Any]) -> Copy | Redirect | None:
    kind = Redirect if "location" in fields else Copy
    known = {name: fields[name] for name in kind._fields if fields.get(name) is not None}
    if not all(_is_valid(name, value) for name, value in known.items()):
        return None
    try:
        return kind(**known)
    except TypeError:  # A field is missing.
        return None


def _is_valid(name: str, value: object) -> bool:
    if name.endswith("size"):
        return type(value) is int
    if not isinstance(value, str):
        return False
    if name == "url":
        return value.isascii() and bool(_is_url(value))
    return name in ("file", "location") or bool(_is_field_value(value))
