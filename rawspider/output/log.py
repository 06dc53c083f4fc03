"""The story of a crawl, told to the `rawspider` logger and to the file that `--log` names."""

import sys
import time
from typing import TYPE_CHECKING

from rawspider.output import Output
from rawspider.output.sink import Sink
from rawspider.output.terminal import printable
from rawspider.page import Page, Skipped

if TYPE_CHECKING:
    from logging import Logger

_LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30}


class Log(Output):
    def __init__(self, sink: Sink | None, name: str | None) -> None:
        self._sink = sink
        self._name = name
        self._logger: Logger | None = None
        # `logging` is slow to import, and a program that has not imported it is not listening.
        if logging := sys.modules.get("logging"):
            logger = logging.getLogger("rawspider")
            self._logger = logger if logger.hasHandlers() else None

    def say(self, level: str, message: str) -> None:
        message = printable(f"[{self._name}] {message}" if self._name else message)
        if self._logger:
            self._logger.log(_LEVELS[level], "%s", message, extra={"spider": self._name})
        if self._sink:
            self._sink.write(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {level:<7} {message}\n")

    def page(self, page: Page) -> None:
        if self._logger or self._sink:
            outcome = " ".join(str(part) for part in (page.status, page.error, *page.notes) if part)
            self.say(
                "WARNING" if page.broken else "INFO", f"{page.request.method} {page.url}: {outcome}"
            )

    def skipped(self, skipped: Skipped) -> None:
        if self._logger or self._sink:
            level = "WARNING" if skipped.reason in ("queue_full", "trap") else "DEBUG"
            self.say(level, f"skipped {skipped.url}: {skipped.reason}")

    def flush(self) -> None:
        if self._sink:
            self._sink.flush()

    def close(self) -> None:
        if self._sink:
            self._sink.close()
