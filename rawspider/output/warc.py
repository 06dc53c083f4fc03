"""WARC 1.1 (ISO 28500:2017): each exchange as records that hold its bytes as they were."""

import os
import re
import time
import zlib
from base64 import b32encode
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha1
from itertools import chain
from uuid import uuid4

from rawspider.output.exchanges import Exchange, ExchangeOutput, timestamp
from rawspider.output.sink import Sink
from rawspider.output.terminal import printable
from rawspider.version import __version__

# The reasons that WARC-Truncated may give. Any other cause is "unspecified".
_TRUNCATED = {
    "too_large": "length",
    "timeout": "time",
    "deadline": "time",
    "truncated": "disconnect",
    "reset": "disconnect",
}
# Lines that each show something, then one blank line. After any other head (one that follows a
# 1xx reply, say), readers disagree on where the payload starts, so no digest of it would hold.
_PLAIN_HEAD = re.compile(rb"(?:[^\n!-~]*+[!-~][^\n]*+\n)++\r*+\n")

type Fields = dict[str, str | int | None]


class Warc(ExchangeOutput):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._gzip = sink.name.lower().endswith(".gz")
        about: Fields = {"software": f"rawspider/{__version__}", "format": "WARC File Format 1.1"}
        header: Fields = {
            "WARC-Date": timestamp(time.time()),
            "WARC-Filename": os.path.basename(sink.name) if sink.is_file else None,
        }
        self._warcinfo = self._write_fields("warcinfo", header, about)

    def write(self, exchange: Exchange) -> None:
        common: Fields = {
            "WARC-Date": timestamp(exchange.began),
            "WARC-Target-URI": exchange.url,
            "WARC-IP-Address": exchange.peer.address,
            "WARC-Warcinfo-ID": self._warcinfo,
        }
        error, head = exchange.error, bytes(exchange.head)
        if exchange.sent_head:
            common["WARC-Concurrent-To"] = self._write_message(
                "request", common, exchange.sent_head, lambda: [exchange.sent_body]
            )
        if head:
            cut = _TRUNCATED.get(error.kind, "unspecified") if error else None
            common["WARC-Concurrent-To"] = self._write_message(
                "response", common | {"WARC-Truncated": cut}, head, exchange.stored_body
            )
        # What the bytes do not show, and a replay needs. A request that goes out again without
        # having had a byte has no outcome of its own: the next attempt has.
        if (error or exchange.notes or exchange.doubtful) and (head or not exchange.again):
            outcome: Fields = {
                "rawspider-method": exchange.request.method,
                "rawspider-error": f"{error.kind} {error.message}" if error else None,
                "rawspider-notes": " ".join(exchange.notes) or None,
                "rawspider-doubt": "its pipeline broke off" if exchange.doubtful else None,
            }
            self._write_fields("metadata", common, outcome)

    def _write_message(
        self, kind: str, header: Fields, head: bytes, body: Callable[[], Iterable[bytes]]
    ) -> str:
        """The body is read twice, because its digests come before it."""
        block, payload, length = sha1(head), sha1(), len(head)
        for piece in body():
            block.update(piece)
            payload.update(piece)
            length += len(piece)
        header = header | {
            "WARC-Block-Digest": _label(block.digest()),
            "WARC-Payload-Digest": _PLAIN_HEAD.fullmatch(head) and _label(payload.digest()),
            "Content-Type": f"application/http; msgtype={kind}",
            "Content-Length": length,
        }
        return self._write_record(kind, header, chain([head], body()))

    def _write_fields(self, kind: str, header: Fields, fields: Fields) -> str:
        block = _lines(fields)
        header = header | {
            "WARC-Block-Digest": _label(sha1(block).digest()),
            "Content-Type": "application/warc-fields",
            "Content-Length": len(block),
        }
        return self._write_record(kind, header, [block])

    def _write_record(self, kind: str, header: Fields, block: Iterable[bytes]) -> str:
        """Returns the record's ID."""
        name = f"<{uuid4().urn}>"
        lines = _lines({"WARC-Type": kind, "WARC-Record-ID": name, **header})
        record = chain([b"WARC/1.1\r\n", lines, b"\r\n"], block, [b"\r\n\r\n"])
        self._sink.write_whole(_gzip_member(record) if self._gzip else record)
        return name


def _lines(fields: Fields) -> bytes:
    """Fields with no value are left out, and no value can start a line of its own."""
    present = ((name, str(value)) for name, value in fields.items() if value is not None)
    return "".join(f"{name}: {printable(value)}\r\n" for name, value in present).encode()


def _label(digest: bytes) -> str:
    """SHA-1 in base 32 is what the indexes of web archives compare."""
    return f"sha1:{b32encode(digest).decode()}"


def _gzip_member(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A member for each record lets a reader start at any record."""
    compressor = zlib.compressobj(wbits=31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
