"""curl's flags for a request's body: `-d` and its variants, `--json` and `-F`."""

import os

from rawspider import Headers, Request
from rawspider.cli.console import Arguments, UsageError, read_file


def body_arguments(options: Arguments) -> Arguments:
    """Take these flags out of the options, and give the arguments for `Request` that they mean."""
    data, form = options.pop("data", []), options.pop("form", [])
    if data and form:
        raise UsageError("a request has one body: -F cannot go with -d or --json")
    if form:
        return _multipart(form)
    if not data:
        return {}
    parts = [_data(flag, text) for flag, text in data]
    if any(flag == "--json" for flag, _ in data):
        body, media_type = b"".join(parts), "application/json"
    else:
        body, media_type = b"&".join(parts), "application/x-www-form-urlencoded"
    # Headers that describe the body go where it goes, and no further.
    headers, lines = Headers({"Content-Type": media_type}), options.get("headers", [])
    for line in [line for line in lines if line.lower().startswith("content-") and ":" in line]:
        lines.remove(line)
        name, _, value = line.partition(":")
        del headers[name.strip()]
        if value.strip():
            headers.add(name.strip(), value)
    return {"body": body, "headers": headers}


def _data(flag: str, text: str) -> bytes:
    if flag == "--data-urlencode":
        name, _, value = text.partition("=") if "=" in text else ("", "", text)
        encoded = (Request("", form={"": value}).body or b"")[1:]
        return os.fsencode(name) + b"=" + encoded if name else encoded
    if not text.startswith("@"):
        return os.fsencode(text)
    content = read_file(text[1:])
    return content.translate(None, b"\r\n") if flag == "--data" else content


def _multipart(specifications: list[str]) -> Arguments:
    fields: list[tuple[str, str]] = []
    files: list[tuple[str, tuple[str | bytes, ...]]] = []
    for specification in specifications:
        name, equals, value = specification.partition("=")
        if not equals:
            raise UsageError("-F takes NAME=VALUE or NAME=@FILE")
        if value.startswith("@"):
            path, *parameters = value[1:].split(";")
            given = dict(parameter.strip().partition("=")[::2] for parameter in parameters)
            file = given.get("filename", os.path.basename(path)), read_file(path)
            files.append((name, (*file, given["type"]) if "type" in given else file))
        elif value.startswith("<"):
            fields.append((name, read_file(value[1:]).decode()))
        else:
            fields.append((name, value))
    return {"form": fields, "files": files}
