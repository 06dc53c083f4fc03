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
from rawspider.cli.console import Failure, UsageError, complain


def main(arguments: Sequence[str] | None = None) -> int:
    # Nothing imported so far is garbage, and a crawl makes few cycles: collect seldom.
    gc.freeze()
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    try:
        command, options = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        status: int = import_module(f"rawspider.cli.{command}").run(options)
        sys.stdout.flush()
    except UsageError as error:
        return complain(str(error), 2)
    except (Failure, StateError) as error:
        return complain(str(error), 1)
    except KeyboardInterrupt:
        return complain("interrupted", 130)
    except _Terminated:
        return complain("terminated", 143)
    except OSError as error:
        with suppress(OSError):
            sys.stdout.flush()
        # Or Python would try to flush it again on the way out, and complain in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        name = "the output" if error.filename in (None, "<stdout>") else error.filename
        return complain(f"cannot write {name}: {(error.strerror or str(error)).lower()}", 1)
    return status


class _Terminated(BaseException):
    """SIGTERM, raised so that the outputs are closed on the way out."""


def _terminate(*_: object) -> None:
    raise _Terminated
