"""HAR 1.2, the format of browsers' network panels: one entry for each exchange."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from rawspider.errors import FetchError
from rawspider.messages import Response, codings_of
from rawspider.output.exchanges import Exchange, ExchangeOutput, decoded, timestamp
from rawspider.output.sink import Sink
from rawspider.policy.cookies import pair_of
from rawspider.policy.redirect import location_of
from rawspider.version import __version__

MAX_TEXT = 1024 * 1024  # Viewers load the whole file at once, so larger bodies are left out.
MAX_COUNTED = 64 * 1024**2  # Decompressed bytes. Counting must stop somewhere: it may be a bomb.
UNKNOWN = -1

type Json = dict[str, Any]


class Har(ExchangeOutput):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        creator = json.dumps({"name": "rawspider", "version": __version__})
        sink.write(f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": [')
        self._separator = "\n"

    def write(self, exchange: Exchange) -> None:
        self._sink.write(self._separator + json.dumps(_entry(exchange)))
        self._separator = ",\n"

    def write_ending(self) -> None:
        self._sink.write("\n]}}\n")


def _entry(exchange: Exchange) -> Json:
    timings, notes = _timings(exchange), exchange.notes.copy()
    # The format counts TLS twice: by itself, and as part of connecting.
    total = sum(spent for phase, spent in timings.items() if phase != "ssl" and spent != UNKNOWN)
    entry = {
        "startedDateTime": timestamp(exchange.began),
        "time": round(total, 3),
        "request": _request(exchange),
        "response": _response(exchange, notes),
        "cache": {},
        "timings": timings,
        "connection": str(exchange.connection),
    }
    if exchange.peer.address:
        entry["serverIPAddress"] = exchange.peer.address
    if notes:
        entry["_notes"] = notes
    return entry


def _timings(exchange: Exchange) -> Json:
    blocked, dns, connect, tls, send, wait, receive = (round(s * 1000, 3) for s in exchange.phases)
    return {
        "blocked": blocked,
        "dns": dns if exchange.dialled else UNKNOWN,
        "connect": round(connect + tls, 3) if exchange.dialled else UNKNOWN,
        "ssl": tls or UNKNOWN,
        "send": send,
        "wait": wait,
        "receive": receive,
    }


def _request(exchange: Exchange) -> Json:
    lines = exchange.sent_head.decode("latin-1").split("\n")[1:]
    parts = (line.partition(":") for line in lines)
    fields = [(name, value.strip(" \t\r")) for name, colon, value in parts if colon]
    cookies = (pair for value in _values(fields, "cookie") for pair in value.split(";"))
    request = {
        "method": exchange.request.method,
        "url": exchange.url,
        "httpVersion": "HTTP/1.1",
        "cookies": _cookies(cookies),
        "headers": _pairs(fields),
        "queryString": _pairs(parse_qsl(exchange.url.partition("?")[2], keep_blank_values=True)),
        "headersSize": len(exchange.sent_head) or UNKNOWN,
        "bodySize": len(exchange.sent_body),
    }
    if exchange.sent_body:
        media_type = ", ".join(_values(fields, "content-type"))
        request["postData"] = {"mimeType": media_type, **_text(exchange.sent_body, "_encoding")}
    return request


def _response(exchange: Exchange, notes: list[str]) -> Json:
    response, body = exchange.parse()
    described: Json = {
        "status": 0,  # As browsers write it for a request that failed.
        "statusText": "",
        "httpVersion": "",
        "cookies": [],
        "headers": [],
        "content": {"size": 0, "mimeType": ""},
        "redirectURL": "",
        "headersSize": UNKNOWN,
        "bodySize": UNKNOWN,
    }
    if response:
        described |= {
            "status": response.status,
            "statusText": response.reason,
            "httpVersion": f"HTTP/{response.version}",
            "cookies": _cookies(response.headers.get_all("set-cookie")),
            "headers": _pairs(response.headers),
            "content": _content(response, body, exchange.size, notes),
            "headersSize": len(response.head),
            "bodySize": exchange.received,
        }
        with suppress(FetchError):
            if location := location_of(response):
                described["redirectURL"] = location[0]
    if exchange.error:
        described |= {"_error": exchange.error.kind, "comment": exchange.error.message}
    return described


def _content(response: Response, body: Iterator[bytes], sent: int, notes: list[str]) -> Json:
    content: Json = {"mimeType": response.headers.get("content-type", "")}
    compressed = bool(codings_of(response))
    size, text = 0, bytearray()
    for piece in decoded(response, body, notes):
        size += len(piece)
        if size <= MAX_TEXT:
            text += piece
        elif not compressed:
            size = max(size, sent)
            break
        elif size > MAX_COUNTED:
            return content | {"size": size, "comment": "the body is larger than size says"}
    if compressed:
        content["compression"] = size - sent
    if size > MAX_TEXT:
        return content | {"size": size, "comment": f"a body over {MAX_TEXT:,} bytes is left out"}
    return content | {"size": size} | _text(bytes(text), "encoding")


def _text(body: bytes, encoding_field: str) -> Json:
    """Bytes that are not UTF-8 go in base64, so that none is lost."""
    try:
        return {"text": body.decode()}
    except UnicodeDecodeError:
        return {"text": b64encode(body).decode(), encoding_field: "base64"}


def _values(fields: list[tuple[str, str]], wanted: str) -> list[str]:
    return [value for name, value in fields if name.lower() == wanted]


def _cookies(texts: Iterable[str]) -> list[Json]:
    return _pairs(filter(None, map(pair_of, texts)))


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]
