"""Request bodies: forms, multipart forms (RFC 7578) and JSON."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rawspider.headers import checked
from rawspider.url import encode_form, encode_text

type Fields = Mapping[str, Any] | Iterable[tuple[str, Any]]
type File = os.PathLike[str] | tuple[str, bytes] | tuple[str, bytes, str]
type Files = Mapping[str, File] | Iterable[tuple[str, File]]


def build(
    body: bytes | None, form: Fields | None, files: Files | None, json: Any, encoding: str
) -> tuple[str, bytes] | None:
    """The media type and bytes for whichever kind of body was given, if one has to be built."""
    if (body is not None) + (form is not None or files is not None) + (json is not None) > 1:
        raise ValueError("a request has one body: give only one of body, form and files, or json")
    if not isinstance(body, bytes | bytearray | None):
        raise ValueError("body must be bytes or text: for a mapping, use form or json")
    if json is not None:
        from json import dumps

        return "application/json", dumps(json, allow_nan=False).encode()
    if files is not None:
        return _multipart(form or (), files, encoding)
    if form is not None:
        query = encode_form(_texts(form, encoding), encoding)
        return "application/x-www-form-urlencoded", query.encode()
    return None


def _pairs(fields: Fields) -> Iterable[tuple[str, Any]]:
    if isinstance(fields, str | bytes):
        raise ValueError("form and files take a mapping or pairs: for encoded text, use body")
    return fields.items() if isinstance(fields, Mapping) else fields


def _texts(form: Fields, encoding: str) -> Iterator[tuple[str, str]]:
    for name, value in _pairs(form):
        for one in value if isinstance(value, list | tuple) else [value]:
            if one is not None:
                yield str(name), one.decode(encoding) if isinstance(one, bytes) else str(one)


def _multipart(form: Fields, files: Files, encoding: str) -> tuple[str, bytes]:
    import hashlib

    def quoted(name: str) -> bytes:
        # The HTML Standard's escapes, which keep a name from ending its quotes or its line.
        name = name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
        return b'"%b"' % encode_text(name, encoding)

    parts = [
        b"name=%b\r\n\r\n%b" % (quoted(name), encode_text(value, encoding))
        for name, value in _texts(form, encoding)
    ]
    for name, file in _pairs(files):
        filename, content, media_type = _read(file)
        parts.append(
            b"name=%b; filename=%b\r\nContent-Type: %b\r\n\r\n%b"
            % (quoted(name), quoted(filename), media_type.encode("latin-1"), content)
        )
    # No part can hold the digest of all the parts, and equal forms get equal bodies.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40]
    line = b"--" + boundary.encode()
    body = b"".join(b"%b\r\nContent-Disposition: form-data; %b\r\n" % (line, p) for p in parts)
    return f"multipart/form-data; boundary={boundary}", body + line + b"--\r\n"


def _read(file: File) -> tuple[str, bytes, str]:
    match file:
        case (str(filename), bytes(content), str(media_type)):
            return filename, content, checked("Content-Type", media_type)[1]
        case (str(filename), bytes(content)):
            import mimetypes

            guess, compressed = mimetypes.guess_file_type(filename)  # A .tar.gz is not a tar.
            known = guess if not compressed else None
            return filename, content, known or "application/octet-stream"
        case os.PathLike():
            with open(file, "rb") as source:
                return _read((os.path.basename(file), source.read()))
    raise ValueError("a file is a Path, (filename, bytes) or (filename, bytes, media type)")
