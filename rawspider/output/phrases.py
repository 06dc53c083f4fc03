"""What a wire event means, in words. The text may be a server's: escape it before printing."""

from collections.abc import Iterator, Mapping
from typing import Any

from rawspider.notes import NOTES
from rawspider.output.terminal import counted

type Details = Mapping[str, Any]

STRAY_SHOWN = 200  # Bytes: enough to recognise a stray reply, or the tail of a miscounted body.
_SOURCES = {"pinned": "as --resolve says", "cache": "remembered", "lookup": "looked up"}


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.99995 else f"{seconds:.2f} s"


def peer(details: Details) -> str:
    host = details.get("address") or details["host"]
    return f"[{host}]:{details['port']}" if ":" in host else f"{host}:{details['port']}"


def resolved(details: Details) -> str:
    source = _SOURCES.get(details["source"], details["source"])
    return f"{details['host']} is {', '.join(details['addresses'])} ({source})"


def secured(details: Details) -> Iterator[str]:
    handshake = "session resumed" if details["resumed"] else "full handshake"
    alpn = details["alpn"] and f"ALPN {details['alpn']}"
    agreed = ", ".join(filter(None, (details["cipher"], alpn, handshake)))
    yield f"{details['version']} with {details['host']}: {agreed}"
    if certificate := details["certificate"]:
        yield f"certificate of {certificate['subject'] or 'no subject'}"
        yield f"  valid for {', '.join(certificate['names'])} until {certificate['expires']}"
        yield f"  issued by {certificate['issuer']}"
    else:
        yield "the certificate was not verified"


def requested(details: Details) -> str:
    if details.get("unasked"):
        return "a reply that answers none of the requests"
    text = f"{details['method']} {details['url']}"
    if ahead := details.get("ahead"):
        return f"{text} (pipelined behind {counted(ahead, 'request')})"
    if reused := details.get("reused"):
        return f"{text} (reusing the connection after {counted(reused, 'request')})"
    return text


def framed(details: Details, method: str) -> str:
    """The rule of RFC 9112 section 6.3 that finds the end of the body."""
    match details["framing"]:
        case "length":
            size = counted(details["length"], "byte")
            return f"framing: Content-Length says that the body is {size}"
        case "chunked":
            return "framing: Transfer-Encoding says chunks, up to one of size 0"
        case "close":
            return "framing: no length and no chunks, so the body ends when the server closes"
    kind = "a reply to HEAD" if method == "HEAD" else f"a {details['status']}"
    return f"framing: {kind} never has a body"


def finished(details: Details) -> str:
    timings = details["timings"]
    return (
        f"done: {counted(details['body'], 'byte')} of body, {details['received']:,} on the wire; "
        f"first byte {duration(timings['first_byte'])}, total {duration(timings['total'])}"
    )


def noted(name: str) -> str:
    if not (note := NOTES.get(name)):  # A hook or a downloader of the user's may add its own.
        return name
    return f"{name}: {note.explanation}" + (f" ({note.section})" if note.section else "")


def stray(data: bytes) -> str:
    shown = repr(data[:STRAY_SHOWN])[1:] + ("..." if len(data) > STRAY_SHOWN else "")
    return f"{counted(len(data), 'stray byte')}: {shown}"


def closed(details: Details) -> str:
    how = "FIN" if details["how"] == "fin" else "a reset"
    who = f"the server closed with {how}" if details["by"] == "server" else "we closed"
    when = f"open {duration(details['age'])}, idle {duration(details['idle'])}"
    served = details["requests"]
    after = f"after {counted(served, 'request')}" if served else "before any whole reply"
    return f"{who} {after} ({when}): {details['reason']}"
