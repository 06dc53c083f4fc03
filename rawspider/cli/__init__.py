"""The command line. Data goes to stdout, and all else to stderr; nothing ends in a traceback."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from rawspider import StateError
from rawspider.cli.arguments import parse_arguments
from rawspider.cli.console import Arguments, Failure, UsageError, complain
from rawspider.output.paths import refuse_clashes


def main(arguments: Sequence[str] | None = None) -> int:
    # Nothing imported so far is garbage, and a crawl makes few cycles: collect seldom.
    gc.freeze()
    gc.set_threshold(50_000)
    for name in "SIGTERM", "SIGHUP":  # Unless it is ignored, as under nohup, or unknown here.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _terminate)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        return complain("cannot write the output: it is closed", 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    try:
        command, options = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        _refuse_clashes(options)
        status: int = import_module(f"rawspider.cli.{command}").run(options)
        sys.stdout.flush()
    except UsageError as error:
        return complain(str(error), 2)
    except (Failure, StateError) as error:
        return complain(str(error), 1)
    except KeyboardInterrupt:
        return complain("interrupted", 130)
    except _Terminated as terminated:
        return complain("terminated", 128 + terminated.args[0])
    except OSError as error:
        with suppress(OSError):
            sys.stdout.flush()
        # Or Python would try to flush it again on the way out, and complain in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        name = "the output" if error.filename in (None, "<stdout>") else error.filename
        return complain(f"cannot write {name}: {(error.strerror or str(error)).lower()}", 1)
    return status


def _refuse_clashes(options: Arguments) -> None:
    uploads = [text[1:] for _, text in options.get("data", ()) if text.startswith("@")]
    values = (field.partition("=")[2] for field in options.get("form", ()))
    uploads += (value[1:].partition(";")[0] for value in values if value.startswith(("@", "<")))
    try:
        refuse_clashes(options | {"upload": uploads})
    except ValueError as error:
        raise UsageError(str(error)) from None


class _Terminated(BaseException):
    """A signal, raised so that the outputs are closed on the way out."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated(number)
