"""One HTML page that shows a whole crawl. Rows of data stream into it, for its script to draw."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from rawspider.messages import WireEvent, codings_of
from rawspider.notes import NOTES
from rawspider.output.exchanges import Exchange, ExchangeOutput, decoded
from rawspider.output.sink import Sink
from rawspider.page import Page, Skipped
from rawspider.version import __version__

# These keep 10,000 requests within a page that opens at once.
MAX_HEAD = 16 * 1024
MAX_BODY = 1024
_SCRIPTS = "common.js", "waterfall.js", "detail.js", "lists.js", "main.js"


class Report(ExchangeOutput):
    keep = 256 * 1024  # zstd gives nothing until it has a whole block, of up to 128 KiB.

    def __init__(self, sink: Sink, name: str | None = None) -> None:
        super().__init__(sink)
        self._notes: set[str] = set()
        opening, self._ending = _template().split("@ROWS@")
        sink.write(opening + _json({"row": "about", "name": name, "version": __version__}))

    def _row(self, kind: str, **values: Any) -> None:
        present = {name: value for name, value in values.items() if value}
        self._sink.write(",\n" + _json({"row": kind, **present}))

    def write(self, exchange: Exchange) -> None:
        response, body = exchange.parse()
        plain = bytearray()
        if response and codings_of(response):
            for piece in decoded(response, body, []):
                plain += piece[: MAX_BODY - len(plain)]
                if len(plain) == MAX_BODY:
                    break
        self._notes.update(exchange.notes)
        self._row(
            "exchange",
            method=exchange.request.method,
            url=exchange.url,
            status=exchange.status,
            type=response and response.content_type,
            error=exchange.error and exchange.error.args,
            again=exchange.again,
            notes=exchange.notes,
            connection=exchange.connection,
            address=exchange.peer.address,
            tls=exchange.peer.tls,
            reused=exchange.reused,
            dialled=exchange.dialled,
            began=round(exchange.began * 1000, 3),
            phases=[round(seconds * 1000, 3) for seconds in exchange.phases],
            framing=exchange.framing,
            sentHead=_excerpt(exchange.sent_head[:MAX_HEAD], len(exchange.sent_head)),
            sentBody=_excerpt(exchange.sent_body[:MAX_BODY], len(exchange.sent_body)),
            head=_excerpt(exchange.head[:MAX_HEAD], len(exchange.head)),
            body=_excerpt(next(exchange.stored_body(), b"")[:MAX_BODY], exchange.received),
            decoded=plain.decode("latin-1"),
        )

    def wire(self, event: WireEvent) -> None:
        super().wire(event)
        if event.event == "close":
            self._row(
                "close",
                connection=event.connection,
                time=round(event.time * 1000, 3),
                by=event.details["by"],
                reason=event.details["reason"],
            )

    def page(self, page: Page) -> None:
        super().page(page)
        self._notes.update(page.notes)
        self._row(
            "page",
            method=page.request.method,
            url=page.url,
            status=page.status,
            error=page.error and (page.error.kind, page.error.message),
            broken=page.broken,
            notes=page.notes,
            depth=page.depth,
            referrer=page.referrer,
            redirects=page.redirects,
            location=page.location,
            size=page.size,
        )

    def skipped(self, skipped: Skipped) -> None:
        if skipped.reason == "invalid_url":
            self._row("invalid", url=skipped.url, referrer=skipped.referrer)

    def write_ending(self) -> None:
        for name in sorted(self._notes & NOTES.keys()):
            note = NOTES[name]
            self._row("note", name=name, section=note.section, explanation=note.explanation)
        self._sink.write(self._ending)


def _excerpt(start: bytes | bytearray, size: int) -> tuple[str, int] | None:
    """One character for each byte, and how many bytes there were in all."""
    return (start.decode("latin-1"), size) if size else None


def _json(value: object) -> str:
    """With no "<" in it, nothing that a server wrote can end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _template() -> str:
    """The page. Its policy allows its own style and script, by their digests, and no more."""
    folder = files("rawspider.output") / "report_page"

    def read(*names: str) -> str:
        return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)

    page = read("page.html")
    for mark, text in ("STYLE", read("style.css")), ("SCRIPT", read(*_SCRIPTS)):
        digest = b64encode(sha256(text.encode()).digest()).decode()
        page = page.replace(f"@{mark}_DIGEST@", digest).replace(f"@{mark}@", text)
    return page
