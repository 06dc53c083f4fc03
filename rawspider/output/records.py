"""One record for each request, as text, JSON Lines or CSV."""

import io
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from rawspider.messages import Timings
from rawspider.output import Output
from rawspider.output.sink import Sink, Target
from rawspider.output.terminal import UNSAFE, Paint, printable
from rawspider.page import Page, Skipped

type Record = dict[str, Any]


def record_of(page: Page, fields: dict[str, Any]) -> Record:
    error, timings = page.error, page.timings
    record = {
        "url": page.url,
        "status": page.status,
        "depth": page.depth,
        "referrer": page.referrer,
        "content_type": page.content_type,
        "size": page.size,
        "location": page.location,
        "error": error and {"kind": error.kind, "message": error.message},
        "notes": page.notes,
        "attempts": page.attempts,
        "connection": page.connection,
        "fields": fields,
        # Whole microseconds: more digits would be noise, and slow to print.
        "timings": {name: round(time * 1e6) / 1e6 for name, time in zip(Timings._fields, timings)},  # noqa: B905
    }
    if page.file:
        record["file"] = str(page.file)
    return record


@cache
def _json_encoder() -> Callable[[Any], str]:
    import json

    return json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode


def to_json(value: Any) -> str:
    """One line of JSON that is safe on a terminal, with other scripts left readable."""
    try:
        text = _json_encoder()(value)
    except ValueError:  # JSON has no NaN or infinity.
        from json import dumps, loads

        text = _json_encoder()(loads(dumps(value, default=str), parse_constant=lambda _: None))
    return text if text.isascii() else re.sub(UNSAFE, lambda m: f"\\u{ord(m[0]):04x}", text)


class Records(Output):
    def __init__(self, sink: Sink, name: str | None, columns: Sequence[str], skips: bool) -> None:
        self.sink = sink
        self._label = {"name": name} if name else {}
        self._columns = columns
        self._skips = skips

    def page(self, page: Page) -> None:
        if page.rows is None:
            self._write_page(page, page.fields)
        for row in page.rows or ():
            self._write_page(page, page.fields | row)

    def skipped(self, skipped: Skipped) -> None:
        if self._skips:
            url, referrer, reason = skipped
            self._write({"url": url, "referrer": referrer, "skipped": reason} | self._label)

    def _write_page(self, page: Page, fields: dict[str, Any]) -> None:
        record = record_of(page, fields)
        self._write(record | self._label if self._label else record)

    def _write(self, record: Record) -> None:
        self.sink.write(to_json(record) + "\n")

    def flush(self) -> None:
        self.sink.flush()

    def close(self) -> None:
        self.sink.close()


class TextRecords(Records):
    """Status, size and URL in columns, then whatever else there is to say."""

    def __init__(self, sink: Sink, name: str | None, columns: Sequence[str], skips: bool) -> None:
        super().__init__(sink, name, columns, skips)
        self._paint = Paint(sink.is_terminal)
        self._suffix = f"  ({printable(name)})\n" if name else "\n"

    def _write_page(self, page: Page, fields: dict[str, Any]) -> None:
        paint = self._paint
        colour = "red" if page.broken else "yellow" if page.location else "green"
        line = f"{paint(str(page.status or 'ERR'), colour)} {page.size:>9}  {page.url}"
        if page.location:
            line += f" -> {printable(page.location)}"
        if page.error:
            line += "  " + paint(printable(page.error.message), "red")
        if page.notes:
            line += "  " + paint(f"[{', '.join(page.notes)}]", "dim")
        for name, value in fields.items():
            line += f"  {printable(str(name))}={to_json(value)}"
        self.sink.write(line + self._suffix)

    def _write(self, record: Record) -> None:
        line = f"--- {'skipped':>9}  {printable(record['url'])}  [{record['skipped']}]"
        self.sink.write(self._paint(line, "dim") + self._suffix)


class CSVRecords(Records):
    """RFC 4180, with a column for each field that was named beforehand."""

    _OWN = (
        "status", "depth", "referrer", "content_type", "size", "location", "error", "message",
        "notes", "attempts", "connection", *Timings._fields, "fields", "file", "skipped", "name",
    )  # fmt: skip

    def __init__(self, sink: Sink, name: str | None, columns: Sequence[str], skips: bool) -> None:
        import csv

        super().__init__(sink, name, columns, skips)
        self._writer = csv.writer(sink)
        # Without a byte order mark, spreadsheets guess a legacy charset.
        heading = io.StringIO()
        heading.write("\ufeff" if sink.is_file else "")
        url, *own = (f"page_{each}" if each in columns else each for each in ("url", *self._OWN))
        csv.writer(heading).writerow(map(self._cell, (url, *columns, *own)))
        sink.begin(heading.getvalue())

    def _write(self, record: Record) -> None:
        fields = dict(record.get("fields", {}))
        named = [fields.pop(column, None) for column in self._columns]
        error = record.get("error") or {}
        record |= {key: f"{time:.6f}" for key, time in record.get("timings", {}).items()}
        record |= {
            "error": error.get("kind"),
            "message": error.get("message"),
            "notes": " ".join(record.get("notes", ())),
            "fields": fields or None,
        }
        self._writer.writerow(map(self._cell, (record["url"], *named, *map(record.get, self._OWN))))

    def _cell(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = to_json(value) if isinstance(value, dict | list | tuple) else str(value)
        # A spreadsheet runs a cell that starts like a formula. A plain number is no danger.
        if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
            text = text if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else "'" + text
        return text if self.sink.is_file else "\n".join(map(printable, text.split("\n")))


FORMATS: dict[str, type[Records]] = {"text": TextRecords, "jsonl": Records, "csv": CSVRecords}
_BY_EXTENSION = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv"}


def format_for(target: Target) -> str:
    """The format that a file's name asks for."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    return _BY_EXTENSION.get(os.path.splitext(name)[1].lower(), "text")
