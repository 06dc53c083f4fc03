"""Find or build what the benchmark needs from the machine, or say how to get it."""

import atexit
import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class NotInstalled(Exception):
    """A program, library or site is absent. The message says how to get it."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(f"{what} is not installed ({remedy})")


def program(name: str, package: str | None = None) -> str:
    """The path of a program, which the Debian package `package` provides."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise NotInstalled(name, f"apt-get install {package or name}")
    return path


def require(*modules: str) -> None:
    """Check that Python modules can be found, without importing them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise NotInstalled(module, "pip install --group bench")


def python(name: str, *needs: str) -> list[str]:
    """The command that runs programs/`name`.py, which imports the modules `needs`."""
    require(*needs)
    return [sys.executable, "-m", f"benchmarks.programs.{name}"]


@functools.cache
def compiled(name: str, **libraries: str) -> str:
    """Build programs/`name`.c. `libraries` maps a Debian package to its name in pkg-config."""
    folder = tempfile.mkdtemp(prefix="rawspider-build-")
    atexit.register(shutil.rmtree, folder)
    source, binary = ROOT / "benchmarks" / "programs" / f"{name}.c", f"{folder}/{name}"
    command = [program("cc", "gcc"), "-O2", "-Wall", "-Wextra", "-o", binary, str(source)]
    for package, library in libraries.items():
        query = [program("pkg-config"), "--cflags", "--libs", library]
        flags = subprocess.run(query, capture_output=True, text=True)
        if flags.returncode:
            raise NotInstalled(library, f"apt-get install {package}")
        command += shlex.split(flags.stdout)
    subprocess.run(command, check=True)
    return binary


def cores() -> tuple[int, int]:
    """The server's core and the client's: as far apart as we may go, and the same only if alone."""
    allowed = sorted(os.sched_getaffinity(0))
    return allowed[0], allowed[-1]
