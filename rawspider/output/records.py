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
    """`columns` are the fields that were named beforehand."""

    def __init__(self, sink: Sink, name: str | None, columns: Sequence[str], skips: bool) -> None:
        self.sink = sink
        self._name = name
        self._columns = columns
        self._skips = skips
        self._begin()

    def _begin(self) -> None:
        raise NotImplementedError

    def _write_page(self, page: Page, fields: dict[str, Any]) -> None:
        raise NotImplementedError

    def _write_skipped(self, skipped: Skipped) -> None:
        raise NotImplementedError

    def page(self, page: Page) -> None:
        if page.rows is None:
            self._write_page(page, page.fields)
        else:
            for row in page.rows:
                self._write_page(page, page.fields | row)

    def skipped(self, skipped: Skipped) -> None:
        if self._skips:
            self._write_skipped(skipped)

    def flush(self) -> None:
        self.sink.flush()

    def close(self) -> None:
        self.sink.close()


class JSONRecords(Records):
    """Written from a template, which takes a third of the time that encoding a dictionary does."""

    def _begin(self) -> None:
        from json.encoder import encode_basestring_ascii

        self._quote = encode_basestring_ascii
        self._end = f', "name": {to_json(self._name)}}}\n' if self._name else "}\n"

    def _write_page(self, page: Page, fields: dict[str, Any]) -> None:
        quote, error = self._quote, page.error
        dns, connect, tls, first_byte, total = page.timings
        fault = to_json({"kind": error.kind, "message": error.message}) if error else "null"
        file = f', "file": {to_json(str(page.file))}' if page.file else ""
        self.sink.write(
            f'{{"url": {quote(page.url)}, "status": {page.status or "null"}, "depth": {page.depth}'
            f', "referrer": {quote(page.referrer) if page.referrer else "null"}'
            f', "content_type": {quote(page.content_type) if page.content_type else "null"}'
            f', "size": {page.size}'
            f', "location": {quote(page.location) if page.location else "null"}'
            f', "error": {fault}, "notes": {to_json(page.notes) if page.notes else "[]"}'
            f', "attempts": {page.attempts}, "connection": {page.connection or "null"}'
            f', "fields": {to_json(fields) if fields else "{}"}'
            f', "timings": {{"dns": {_seconds(dns)}, "connect": {_seconds(connect)}'
            f', "tls": {_seconds(tls)}, "first_byte": {first_byte:.6f}, "total": {total:.6f}}}'
            f"{file}{self._end}"
        )

    def _write_skipped(self, skipped: Skipped) -> None:
        record = {"url": skipped.url, "referrer": skipped.referrer, "skipped": skipped.reason}
        self.sink.write(to_json(record).removesuffix("}") + self._end)


def _seconds(time: float) -> str:
    return f"{time:.6f}" if time else "0.0"


class TextRecords(Records):
    """Status, size and URL in columns, then whatever else there is to say."""

    def _begin(self) -> None:
        self._paint = Paint(self.sink.is_terminal)
        self._suffix = f"  ({printable(self._name)})\n" if self._name else "\n"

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

    def _write_skipped(self, skipped: Skipped) -> None:
        line = f"--- {'skipped':>9}  {printable(skipped.url)}  [{skipped.reason}]"
        self.sink.write(self._paint(line, "dim") + self._suffix)


class CSVRecords(Records):
    """RFC 4180, with a column for each field that was named beforehand."""

    _OWN = (
        "status", "depth", "referrer", "content_type", "size", "location", "error", "message",
        "notes", "attempts", "connection", *Timings._fields, "fields", "file", "skipped", "name",
    )  # fmt: skip

    def _begin(self) -> None:
        import csv

        columns, self._is_file = self._columns, self.sink.is_file
        self._writer = csv.writer(self.sink)
        # Without a byte order mark, spreadsheets guess a legacy charset.
        heading = io.StringIO()
        heading.write("\ufeff" if self._is_file else "")
        url, *own = (f"page_{each}" if each in columns else each for each in ("url", *self._OWN))
        csv.writer(heading).writerow(map(self._cell, (url, *columns, *own)))
        self.sink.begin(heading.getvalue())

    def _write_page(self, page: Page, fields: dict[str, Any]) -> None:
        fields, cell, error = dict(fields), self._cell, page.error
        named = [cell(fields.pop(column, None)) for column in self._columns]
        self._writer.writerow(
            (
                page.url, *named, page.status, page.depth, page.referrer, cell(page.content_type),
                page.size, cell(page.location), error and error.kind, error and cell(error.message),
                " ".join(page.notes), page.attempts, page.connection, *map(_seconds, page.timings),
                cell(fields or None), cell(page.file), None, cell(self._name),
            )
        )  # fmt: skip

    def _write_skipped(self, skipped: Skipped) -> None:
        own = {"referrer": skipped.referrer, "skipped": skipped.reason, "name": self._name}
        row = skipped.url, *(None for _ in self._columns), *map(own.get, self._OWN)
        self._writer.writerow(map(self._cell, row))

    def _cell(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = to_json(value) if isinstance(value, dict | list | tuple) else str(value)
        # A spreadsheet runs a cell that starts like a formula. A plain number is no danger.
        if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
            text = text if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else "'" + text
        return text if self._is_file else "\n".join(map(printable, text.split("\n")))


FORMATS: dict[str, type[Records]] = {"text": TextRecords, "jsonl": JSONRecords, "csv": CSVRecords}
_BY_EXTENSION = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv"}


def format_for(target: Target) -> str:
    """The format that a file's name asks for."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    return _BY_EXTENSION.get(os.path.splitext(name)[1].lower(), "text")
