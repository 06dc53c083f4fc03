"""The commands and their flags. A flag that is not given is left out, for the API's default."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from rawspider import __version__
from rawspider.cli.console import Arguments, UsageError

type Add = Callable[..., object]


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, add_help=False, **settings)
        # An argument that is in no group is tried out on a formatter, which is slow to import.
        self.main = self.add_argument_group("arguments")
        self.main.add_argument("-h", "--help", action="help", help="show this help")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.removeprefix('argument ')} (see {self.prog} --help)")

    def group(self, title: str) -> Add:
        """A way to add flags under a heading: `add("-x --name VALUE", help)`."""
        group = self.add_argument_group(title)

        def add(spelling: str, help: str, type: Callable[[str], Any] = str, **more: Any) -> None:
            flags = [word for word in spelling.split() if word.startswith("-")]
            if value := spelling.split()[len(flags) :]:
                group.add_argument(*flags, metavar=value[0], type=type, help=help, **more)
            else:
                more.setdefault("action", "store_true")
                group.add_argument(*flags, help=help, **more)

        return add


def _number(kind: Callable[[str], Any], *words: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        if text.lower() in words:
            return None if text.lower() == "none" else text.lower()
        try:
            return kind(text)
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}") from None

    return convert


def _as_typed(text: str) -> str:
    """Header text with one character for each byte that the user typed."""
    return os.fsencode(text).decode("latin-1")


def _field(text: str) -> tuple[str, str]:
    name, equals, selector = text.partition("=")
    if not (equals and name.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=CSS")
    return name.strip(), selector


_count = _number(int, "none")
_seconds = _number(float, "none")
_size = _number(str, "none")


def _reach(parser: _Parser) -> None:
    add = parser.group("reach")
    add("--max-depth N", "follow links at most N steps from a seed, which is 0", _count)
    add("--max-pages N", "stop after N requests", _count)
    add("--max-time S", "stop after S seconds", _seconds)
    add("--max-queue N", "refuse, and report, links while N URLs are waiting", _count)
    add("--max-repeats N", "a path that has one segment over N times is a trap (3)", _count)
    add("--scope KIND", "host (the default), site, prefix or any")
    add("--include RE", "follow only links that match; may be repeated", action="append")
    add("--exclude RE", "never request URLs that match; may be repeated", action="append")
    add("--ext LIST", "follow only links with these extensions, or with none", action="append")
    add("--no-extensionless", "do not follow links that have no extension")
    add("--assets", "also fetch images, scripts, media and styles")
    add("--external-assets", "as --assets, from any host")
    add("--check", "also request each link and asset that is not crawled, without reading it")
    add("--sitemaps", "also take URLs from the seeds' sitemaps")
    add("--no-robots", "ignore robots.txt and robots directives")
    add("--allow-private", "let a public site lead to private addresses")


def _load(parser: _Parser, crawling: bool) -> None:
    add = parser.group("load")
    if crawling:
        add("--concurrency N|auto", "connections in all (16)", _number(int, "auto", "none"))
        add("--per-host N", "connections to one host (4)", _count)
        add("--pipelining N", "requests in flight on one connection (1)", _number(int))
        add("--page-timeout S", "give up on one page after S seconds (600)", _seconds)
    else:
        add("-m --max-time S", "give up on a reply after S seconds", _seconds, dest="page_timeout")
    add("--delay S|MIN-MAX", "wait between requests to a host")
    add("--retries N", "further attempts after a network fault or overload (2)", _number(int))
    add("--max-redirects N", "in one chain (10)", _count)
    add("--connect-timeout S", "for DNS, TCP and TLS together (10)", _seconds)
    add("--timeout S", "give up after S seconds of silence (30; 3 with --raw)", _seconds)
    add("--max-body SIZE", "such as 500k (64M in memory, 2G to a file)", _size)


def _request(parser: _Parser) -> None:
    add = parser.group("request")
    add("-H --header NAME:VALUE", "may be repeated", _as_typed, action="append", dest="headers")
    add("-A --user-agent TEXT", "also chooses the rules of robots.txt", _as_typed)
    add("-e --referer URL", "the Referer of the first request", _as_typed)
    add("-u --user USER:PASSWORD", "for Basic authentication")
    add("-b --cookie NAME=VALUE|FILE", "send cookies", action="append", dest="cookies")
    add("-c --cookie-jar FILE", "write the cookies at the end")
    add("-x --proxy URL", "http://, https://, socks5:// or socks5h://")
    add("--noproxy HOSTS", "reach these without the proxy", dest="no_proxy")
    add("--cacert FILE", "trust these certificates in place of certifi's")
    add("--cert FILE", "a client certificate, in PEM")
    add("--key FILE", "its private key, if that is in another file")
    add("-k --insecure", "do not verify certificates")
    add("--resolve HOST:PORT:ADDRESS", "use this address; may be repeated", action="append")


def _crawl_output(parser: _Parser) -> None:
    add = parser.group("output")
    add("--format FORMAT", "text, jsonl or csv; else taken from the name of the file")
    add("-o --output FILE", "write the records here; may be repeated", action="append")
    add("--show-skipped", "also write a record for each URL that is refused")
    add(
        "--field NAME=CSS",
        "scrape a text, or CSS@attribute",
        _field,
        action="append",
        dest="fields",
    )
    add("--each CSS", "write one row for each match, with the fields inside it")
    add("--encoding LABEL", "read every page in this charset")
    add("--save DIR", "store each body as DIR/HOST/PATH")
    add("--convert-links", "make the stored copy browse offline")
    add("--fail", "exit with status 1 if a link is broken")
    add("--log FILE", "write a log")
    add("--name NAME", "label the records and the log")
    add("-q --quiet", "no progress line and no summary")


def _wire(parser: _Parser) -> None:
    add = parser.group("wire")
    add("-v --verbose", "tell each exchange on stderr; -vv adds every read", action="count")
    add("--trace FILE", "write every wire event as JSON Lines")
    add("--warc FILE", "write a WARC archive, gzipped if the name ends in .gz")
    add("--replay FILE", "take the replies from a WARC archive, with no network")
    add("--har FILE", "write an HTTP Archive")
    add("--report FILE", "write an HTML report with a waterfall")
    add("--keep-secrets", "do not mask passwords, cookies and request bodies")


def _state(parser: _Parser) -> None:
    add = parser.group("state")
    add("--state FILE|redis://...", "keep the crawl here; the same command resumes it, or joins it")
    add("--retry-failed", "queue the stored crawl's failures again")


def _crawl_flags(parser: _Parser) -> None:
    _reach(parser)
    _load(parser, crawling=True)
    _request(parser)
    _crawl_output(parser)
    _wire(parser)
    _state(parser)


def _crawl(parser: _Parser) -> None:
    parser.main.add_argument(
        "urls", nargs="*", metavar="URL", help="a seed; a bare host means http"
    )
    parser.main.add_argument(
        "-i", "--input-file", metavar="FILE", action="append", help="seeds, one a line; - is stdin"
    )
    _crawl_flags(parser)


def _get(parser: _Parser) -> None:
    parser.main.add_argument("urls", nargs="+", metavar="URL")
    add = parser.group("as in curl")
    add("-L --location", "follow redirects")
    add("-i --include", "print the head before the body")
    add("-I --head", "send HEAD, and print the head")
    add("-X --request METHOD", "use this method", dest="method")
    for flag, help in (
        ("-d --data", "POST a form, or @FILE without its line ends"),
        ("--data-binary", "POST bytes, or @FILE exactly"),
        ("--data-urlencode", "POST NAME=VALUE, encoding the value"),
        ("--json", "POST JSON, or @FILE"),
    ):
        kind = flag.split()[-1]
        add(
            f"{flag} DATA", help, lambda text, kind=kind: (kind, text), action="append", dest="data"
        )
    add("-F --form NAME=VALUE", "POST multipart; NAME=@FILE uploads a file", action="append")
    add("-o --output FILE", "write the body here", action="append")
    add("-f --fail", "exit with status 1 if the status is 400 or more")
    add("-q --quiet", "do not print notes")
    add("--encoding LABEL", "on a terminal, read the body in this charset")
    add("--log FILE", "write a log")
    add("--allow-private", "let a public site redirect to private addresses")
    add = parser.group("by hand")
    add("--repeat N", "fetch N times, to see how keep-alive fares; use with --delay", _number(int))
    add("--raw FILE", "send these very bytes to the URL's host, and explain each reply")
    add("--crlf", "with --raw, turn an editor's line ends into CRLF")
    _load(parser, crawling=False)
    _request(parser)
    _wire(parser)


def _links(parser: _Parser) -> None:
    parser.main.add_argument("source", metavar="FILE-or-URL", help="- is stdin")
    add = parser.group("links")
    add("--base URL", "the URL that the page is taken to have come from")
    add("--assets", "also images, scripts, media and styles")
    add("--encoding LABEL", "read the page in this charset")
    _load(parser, crawling=False)
    _request(parser)


def _demo(parser: _Parser) -> None:
    add = parser.group("demo")
    add("--serve", "only serve the site, until Ctrl-C")
    add("--port N", "listen here, not on a free port", _number(int))
    _crawl_flags(parser)


def _status(parser: _Parser) -> None:
    parser.main.add_argument("state", metavar="STATE", help="what --state named: a file or a URL")
    parser.group("status")("--all", "list up to 10,000 failures, not 20")


COMMANDS: dict[str, tuple[Callable[[_Parser], None], str, str]] = {
    "crawl": (_crawl, "[options] URL...", "crawl from the seeds, with a record for each request"),
    "get": (_get, "[options] URL...", "fetch each URL in turn, and write its body"),
    "links": (_links, "[options] FILE-or-URL", "print the links that a crawl would find on a page"),
    "demo": (_demo, "[options]", "crawl, or serve, a small built-in site"),
    "status": (_status, "[options] STATE", "show the progress and failures of a stored crawl"),
}  # fmt: skip


def _overview() -> str:
    commands = "".join(f"  {name:<7}{about}\n" for name, (_, _, about) in COMMANDS.items())
    return (
        "usage: rawspider COMMAND [options]\n\nA raw-socket HTTP/1.1 crawler.\n\n"
        f"commands:\n{commands}\n`rawspider COMMAND --help` lists the options of each."
    )


def parse_arguments(arguments: Sequence[str]) -> tuple[str, Arguments]:
    """Only the parser of the chosen command is built, for building one takes milliseconds."""
    match arguments:
        case []:
            print(_overview(), file=sys.stderr)
            raise SystemExit(2)
        case ["-h" | "--help" | "help", *_]:
            print(_overview())
            raise SystemExit(0)
        case ["-V" | "--version", *_]:
            print(f"rawspider {__version__}")
            raise SystemExit(0)
        case [command, *_] if command not in COMMANDS:
            raise UsageError(f"start with a command: {', '.join(COMMANDS)} (see rawspider --help)")
    command, *rest = arguments
    add_flags, usage, about = COMMANDS[command]
    parser = _Parser(
        f"rawspider {command}",
        usage=f"%(prog)s {usage}",
        description=about.capitalize().replace("url", "URL") + ".",
        epilog="A limit of `none` is no limit.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add_flags(parser)
    return command, vars(parser.parse_intermixed_args(rest))
