"""Every option of a spider, with its default. A bad one is refused here, by name."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from rawspider.content import charset
from rawspider.frontier import Frontier
from rawspider.headers import Headers
from rawspider.messages import Downloader, Request, Response, WireEvent
from rawspider.output.paths import refuse_clashes
from rawspider.output.records import FORMATS
from rawspider.output.sink import Target, takes_bytes, takes_text
from rawspider.output.summary import Summary
from rawspider.page import Page, Skipped
from rawspider.policy.scope import ScopeKind
from rawspider.wire.dns import Lookup, system_lookup

type Path = str | os.PathLike[str]
type Cookies = Path | Mapping[str, str]

AUTO_CONCURRENCY = 64  # In all, when each host finds its own level.


@dataclass(kw_only=True, repr=False, eq=False, match_args=False)
class Options:
    """As the user gave them, then tidied: after `parse_options`, each has one form."""

    # Reach
    max_depth: int | None = None
    max_pages: int | None = None
    max_time: float | None = None
    max_queue: int | None = None
    max_repeats: int | None = 3
    scope: ScopeKind = "host"
    include: Sequence[re.Pattern[str]] = ()
    exclude: Sequence[re.Pattern[str]] = ()
    ext: Sequence[str] = ()
    no_extensionless: bool = False
    assets: bool = False
    external_assets: bool = False
    check: bool = False
    sitemaps: bool = False
    no_robots: bool = False
    allow_private: bool = False
    follow_links: bool = True
    follow_redirects: bool = True
    wait_for_more: bool = False

    # Load
    concurrency: int | Literal["auto"] | None = 16
    per_host: int | None = 4
    pipelining: int = 1
    delay: tuple[float, float] = (0.0, 0.0)
    retries: int = 2
    max_redirects: int | None = 10
    connect_timeout: float | None = 10.0
    timeout: float | None = 30.0
    page_timeout: float | None = 600.0
    max_body: int | Literal["auto"] | None = "auto"

    # Request
    headers: Sequence[tuple[str, str | None]] = ()
    user_agent: str | None = None
    referer: str | None = None
    user: str | None = None
    cookies: Sequence[Cookies] = ()
    cookie_jar: str | None = None
    proxy: str | Mapping[str, str] | None = None
    no_proxy: str = ""
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    resolve: Sequence[str] = ()
    resolver: Lookup = system_lookup

    # Output
    output: Sequence[Target] = ()
    format: str | None = None
    show_skipped: bool = False
    fields: Mapping[str, str] | None = None
    each: str | None = None
    encoding: str | None = None
    save: str | None = None
    convert_links: bool = False
    log: Target | None = None
    name: str | None = None

    # Wire
    verbose: int = 0
    trace: Target | None = None
    warc: Target | None = None
    replay: str | None = None
    har: Target | None = None
    report: Target | None = None
    keep_secrets: bool = False

    # State
    state: str | None = None
    retry_failed: bool = False

    # Hooks and parts
    on_request: Callable[[Request], object] | None = None
    on_headers: Callable[[Response], object] | None = None
    on_wire: Callable[[WireEvent], object] | None = None
    on_skip: Callable[[Skipped], object] | None = None
    on_save: Callable[[Page], object] | None = None
    on_notice: Callable[[str], object] | None = None
    on_progress: Callable[[Summary], object] | None = None
    pipeline: Sequence[Callable[[Page], object]] = ()
    frontier: Frontier | None = None
    downloader: Downloader | None = None

    @property
    def connections(self) -> float:
        if self.concurrency == "auto":
            return max(AUTO_CONCURRENCY, self.per_host or 0)
        return self.concurrency or inf


def parse_options(given: Mapping[str, Any]) -> Options:
    tidied: dict[str, Any] = {}
    for name, value in given.items():
        if name not in Options.__dataclass_fields__:
            from difflib import get_close_matches

            close = get_close_matches(name, Options.__dataclass_fields__, n=1)
            hint = f": did you mean {close[0]}?" if close else ""
            raise ValueError(f"there is no option {name}{hint}")
        default = getattr(Options, name)
        if value is None and (default is None or name in _UNLIMITED):
            tidied[name] = None
        elif value is not None:
            try:
                tidied[name] = _CHECKS.get(name, _flag if type(default) is bool else _text)(value)
            except _Expected as expected:
                shown = "" if name in _SECRET else f", not {value!r}"
                raise ValueError(f"{name} must be {expected}{shown}") from None
        elif name == "retries":
            raise ValueError("retries must have a limit")
    options = Options(**tidied)
    options.assets |= options.external_assets
    for name, needed in _NEEDS.items():
        if getattr(options, name) and not getattr(options, needed):
            raise ValueError(f"{name} needs {needed}")
    if options.state and options.frontier is not None:
        raise ValueError("state takes the place of frontier: give only one of them")
    refuse_clashes(vars(options))
    return options


class _Expected(Exception):
    """Says what an option should have been."""


def _instance(kind: Any, description: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise _Expected(description)
        return value

    return check


_flag = _instance(bool, "True or False")
_text = _instance(str, "text")


def _function(value: Any) -> Any:
    # Calling any of these runs none of its code.
    deferred = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if not callable(value) or any(test(value) for test in deferred):
        raise _Expected("a plain function, neither async nor a generator")
    return value


def _texts_by_name(description: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        pairs = _instance(Mapping, description)(value).items()
        if not all(isinstance(part, str) for pair in pairs for part in pair):
            raise _Expected(description)
        return value

    return check


def _whole(least: int, *words: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if value not in words and (type(value) is not int or value < least):
            raise _Expected(" or ".join([f"a whole number of {least} or more", *map(repr, words)]))
        return value

    return check


def _one_of(*words: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if value not in words:
            raise _Expected(f"one of {', '.join(words)}")
        return value

    return check


def _having(*methods: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if isinstance(value, type) or not all(hasattr(value, method) for method in methods):
            raise _Expected(f"an object with the methods {', '.join(methods)}")
        return value

    return check


def _several(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Accept one value or a list of them."""
    return lambda value: [
        check(each) for each in (value if isinstance(value, list | tuple | set) else [value])
    ]


def _seconds(value: Any) -> float:
    if type(value) not in (int, float) or not value > 0:
        raise _Expected("a number of seconds above 0")
    return float(value)


def _delay(value: Any) -> tuple[float, float]:
    try:
        ends = value.split("-") if isinstance(value, str) else value
        low, *rest = map(float, ends if isinstance(ends, Iterable) else [ends])
        (high,) = rest or [low]
    except ValueError, TypeError:
        low = high = -1
    if not 0 <= low <= high < inf:
        raise _Expected("seconds, or a range of them such as 1-3")
    return low, high


def _size(value: Any) -> int | str:
    if isinstance(value, str) and (
        match := re.fullmatch(
            r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", value.strip().lower()
        )
    ):
        value = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    if value != "auto" and (type(value) is not int or value < 1):
        raise _Expected("a size above 0, such as 500000, 500k or 2G")
    return value  # type: ignore[no-any-return]


def _pattern(value: Any) -> re.Pattern[str]:
    try:
        pattern = re.compile(_instance(str | re.Pattern, "a regular expression")(value))
        pattern.search("")  # One for bytes would fail in mid-crawl.
        return pattern
    except (re.PatternError, OverflowError, TypeError, RecursionError) as error:
        raise _Expected(f"a regular expression ({error})") from None


def _extensions(value: Any) -> list[str]:
    names = ",".join(_several(_text)(value)).lower().replace(",", " ").split()
    if not all(name.lstrip(".").isalnum() for name in names):
        raise _Expected("a list of extensions, such as html,php")
    return [name.lstrip(".") for name in names]


def _headers(value: Any) -> list[tuple[str, str | None]]:
    """From a mapping, pairs, or lines as curl takes them. None removes a default header."""
    if isinstance(value, Mapping | Headers):
        value = list(value.items())
    fields: list[tuple[str, str | None]] = []
    for field in value if isinstance(value, list | tuple) else [value]:
        match field:
            case (str(name), text):
                fields.append((name, text))
            case str() if ":" in field:
                name, _, text = field.partition(":")
                fields.append((name.strip(), text.strip(" \t") or None))
            case str() if field.endswith(";"):
                fields.append((field[:-1], ""))
            case _:
                raise _Expected("written as 'Name: value'")
    return fields


def _user(value: Any) -> str:
    match value:
        case str():
            return value
        case (str(user), str(password)):
            return f"{user}:{password}"
    raise _Expected("'USER:PASSWORD' or a pair")


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise _Expected("a path")
    return os.fsdecode(value)


def _target(value: Any) -> Any:
    if hasattr(value, "write") and not takes_text(value):
        raise _Expected("a path or a text stream")
    return value if hasattr(value, "write") else _path(value)


def _binary_target(value: Any) -> Any:
    if hasattr(value, "write") and not takes_bytes(value):
        raise _Expected("a path or a binary stream")
    return value if hasattr(value, "write") else _path(value)


def _label(value: Any) -> Any:
    if not charset.lookup(_text(value)):
        raise _Expected("the label of a charset, such as utf-8 or gbk")
    return value


_proxy_by_scheme = _texts_by_name("a URL, or a mapping from scheme to URL")

_UNLIMITED = (
    "max_repeats", "concurrency", "per_host", "max_redirects", "connect_timeout", "timeout",
    "page_timeout", "max_body",
)  # fmt: skip
_SECRET = ("headers", "user", "cookies", "proxy", "state")
_NEEDS = {"convert_links": "save", "on_save": "save", "key": "cert", "retry_failed": "state"}

# An option that is not listed is a flag or text, as its default is.
_CHECKS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("max_depth", "retries", "max_redirects"), _whole(0)),
    **dict.fromkeys(("max_pages", "max_queue", "max_repeats", "per_host", "pipelining"), _whole(1)),
    **dict.fromkeys(("max_time", "connect_timeout", "timeout", "page_timeout"), _seconds),
    **dict.fromkeys(("include", "exclude"), _several(_pattern)),
    **dict.fromkeys(("cookie_jar", "cacert", "cert", "key", "save", "replay", "state"), _path),
    **dict.fromkeys(("on_request", "on_headers", "on_wire", "on_skip", "on_save"), _function),
    **dict.fromkeys(("on_notice", "on_progress", "resolver"), _function),
    "scope": _one_of("host", "site", "prefix", "any"),
    "ext": _extensions,
    "concurrency": _whole(1, "auto"),
    "delay": _delay,
    "max_body": _size,
    "headers": _headers,
    "user": _user,
    "cookies": _several(_instance(str | os.PathLike | Mapping, "NAME=VALUE, a mapping or a path")),
    "proxy": lambda value: value if isinstance(value, str) else _proxy_by_scheme(value),
    "resolve": _several(_text),
    "output": _several(_target),
    "format": _one_of(*FORMATS),
    "fields": _texts_by_name("a mapping from name to CSS selector"),
    "encoding": _label,
    "verbose": lambda value: _whole(0)(int(value) if isinstance(value, bool) else value),
    **dict.fromkeys(("log", "trace", "har", "report"), _target),
    "warc": _binary_target,
    "pipeline": _several(_function),
    "frontier": _having(*(name for name in vars(Frontier) if not name.startswith("_"))),
    "downloader": _having(*(name for name in vars(Downloader) if not name.startswith("_"))),
}
