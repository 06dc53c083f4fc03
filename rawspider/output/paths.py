"""The files that options name: none may destroy another, and a mistake must cost none of them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

_WRITTEN = "output", "log", "trace", "warc", "har", "report", "cookie_jar", "state"
_READ = "input_file", "raw", "upload", "replay", "cookies", "cacert", "cert", "key"


def _paths(options: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for name in names:
        value = options.get(name)
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, str | os.PathLike) and path != "-" and "://" not in str(path):
                yield name, os.fspath(path)


def refuse_clashes(options: Mapping[str, Any]) -> None:
    """Raises ValueError if one file is written twice, or both read and written."""
    writers: dict[object, str] = {}
    for name, path in _paths(options, _WRITTEN + _READ):
        if os.path.isfile(path):
            file: object = os.stat(path)[1:3]  # Its inode and device, whatever its name.
        elif os.path.exists(path):
            continue  # Such as /dev/null.
        else:
            file = os.path.realpath(path)
        if (writer := writers.get(file)) and (writer, name) != ("cookie_jar", "cookies"):
            uses = " and ".join(each.replace("_", " ") for each in (writer, name))
            raise ValueError(f"one would destroy the other: {path} is named as both {uses}")
        if name in _WRITTEN:
            writers[file] = name


def check_writable(options: Mapping[str, Any]) -> None:
    """Raises the OSError that opening an output would, before any of them has been emptied."""
    for _, path in _paths(options, _WRITTEN[:-2]):
        if os.path.isfile(path) or os.path.isdir(path):
            os.close(os.open(path, os.O_WRONLY))
        elif not os.path.lexists(path):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.remove(path)
