"""What every command shares: its errors, its files, and the spider that its flags describe."""

import os
import re
import sys
from contextlib import suppress
from typing import Any

from rawspider import Spider
from rawspider.output.terminal import printable

type Arguments = dict[str, Any]

_FLAGS = {"headers": "--header", "cookies": "--cookie", "fields": "--field"}


class UsageError(Exception):
    """The command is wrong: exit status 2."""


class Failure(Exception):
    """The job could not be done: exit status 1."""


def tell(message: str) -> None:
    with suppress(OSError):
        print(f"rawspider: {printable(message)}", file=sys.stderr)


def complain(message: str, status: int) -> int:
    tell(message)
    return status


def read_file(name: str) -> bytes:
    """The bytes of a file that a flag names. `-` is standard input."""
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {str(error.strerror).lower()}") from None


def spider_from(options: Arguments) -> Spider:
    """Raises UsageError, in terms of flags, if the spider refuses an option."""

    def as_flag(name: re.Match[str]) -> str:
        return _FLAGS.get(name[0], "--" + name[0].replace("_", "-"))

    for name in "log", "trace", "warc", "har", "report":
        if options.get(name) == "-":
            options[name] = sys.stdout.buffer if name == "warc" else sys.stdout
    for name in "cookie_jar", "state", "save":
        if options.get(name) == "-":
            raise UsageError(f"--{name.replace('_', '-')} needs a path, and cannot write to -")
    try:
        return Spider(**_proxies_from_environment() | options)
    except (ValueError, ImportError) as error:
        if "a proxy" in str(error) and "proxy" not in options:
            hint = "check http_proxy, https_proxy and all_proxy, or give -x ''"
            raise UsageError(f"{error}: {hint}") from None
        names = r"^\w+(?= (?:must|needs|takes) )|(?<= needs )\w+$"
        raise UsageError(re.sub(names, as_flag, str(error))) from None


def _proxies_from_environment() -> Arguments:
    def variable(name: str) -> str:
        return os.environ.get(name) or os.environ.get(name.upper()) or ""

    # As in curl, HTTP_PROXY is not read: a CGI program gets it from a request's Proxy header.
    http = os.environ.get("http_proxy") or variable("all_proxy")
    https = variable("https_proxy") or variable("all_proxy")
    proxy = {"http": http, "https": https} if http or https else None
    return {"proxy": proxy, "no_proxy": variable("no_proxy")}
