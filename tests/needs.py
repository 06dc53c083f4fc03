"""What tests need from outside the project: public test data, programs and documentation sites."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
VECTORS = Path(os.environ.get("RAWSPIDER_VECTORS", ROOT.parent / "shared" / "vectors"))


def missing(what):
    """Skip for lack of a server or an oracle, except in CI, where that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def program(name, package=None):
    """The path of an installed program."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or missing(f"{name} (apt-get install {package or name})")


def vectors(name):
    """A folder or file of public test data, which is not part of the project."""
    path = VECTORS / name
    if not path.exists():
        pytest.skip(f"needs the public test data {name!r}; set RAWSPIDER_VECTORS to its folder")
    return path
