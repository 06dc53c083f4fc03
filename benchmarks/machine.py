"""The hardware and the versions, without which a figure means nothing."""

import importlib.metadata
import os
import platform
import re
import ssl
import subprocess

from benchmarks.sites import OPENJDK, POSTGRESQL, PYTHON
from benchmarks.tools import NotInstalled, cores, program


def hardware() -> str:
    model = output(r"Model name:\s*(.+)", "lscpu") or "unknown CPU"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    server, client = cores()
    return (
        f"{model} ({platform.machine()}), {os.process_cpu_count()} cores, {memory:.0f} GiB, "
        f"Linux {platform.release()}; server on core {server}, client on core {client}"
    )


def versions() -> dict[str, str]:
    """Of whatever is installed. The rows name what is not."""
    packages = ("rawspider", "h11", "pycurl", "selectolax", "Scrapy")
    found = {
        "Python": platform.python_version(),
        "Python's OpenSSL": ssl.OPENSSL_VERSION.split()[1],
        **{name: package_version(name) for name in packages},
        "pycurl's libcurl": pycurl_libcurl(),
        "libcurl": output(r"(.+)", "pkg-config", "--modversion", "libcurl"),
        "libxml2": output(r"(.+)", "pkg-config", "--modversion", "libxml-2.0"),
        "cc": output(r"(.+)", "cc", "-dumpfullversion"),
        "curl": output(r"curl (\S+)", "curl", "--version"),
        "Wget2": output(r"Wget2 (\S+)", "wget2", "--version"),
        "nginx": output(r"nginx/(\S+)", "nginx", "-v"),
        **{
            site.name: output(r"\t(\S+)", "dpkg-query", "--show", site.name)
            for site in (OPENJDK, PYTHON, POSTGRESQL)
        },
    }
    return {name: version for name, version in found.items() if version}


def package_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def pycurl_libcurl() -> str | None:
    """pycurl's wheel brings a libcurl of its own."""
    try:
        import pycurl
    except ImportError:
        return None
    return pycurl.version_info()[1]


def output(pattern: str, name: str, *arguments: str) -> str | None:
    """The first group of `pattern` in what a program prints."""
    try:
        command = [program(name), *arguments]
    except NotInstalled:
        return None
    process = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"})
    match = re.search(pattern, process.stdout + process.stderr)
    return match[1] if match and process.returncode == 0 else None
