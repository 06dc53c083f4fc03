"""The file for a URL: a name that Linux, macOS and Windows all take, and no other URL gets.

A name is a function of the URL and the media type alone, so the order of arrival cannot matter.
It is the URL's own wherever that is safe. Otherwise it carries a mark that starts with `^`, which
a URL's path never holds unescaped:

    String^1.html       Which letters are capitals, as bits, for file systems that ignore case.
    about^.html         The extension is ours.
    a_b^^<digest>.html  Anything else: the readable part has lost something, so a digest decides.

A file's name always ends in an extension and a directory's never does, so the two cannot meet.
"""

import re
from functools import lru_cache
from hashlib import blake2s
from unicodedata import is_normalized, normalize

from rawspider.percent import PATH_SET, percent_decode, percent_encode
from rawspider.url import authority_of

MAX_PATH = 200  # UTF-16 units. Windows allows 259, and the user's folder needs some of them.
MAX_SEGMENT = 160  # Bytes. File systems allow 255, and the marks need some of them.
_MAX_READABLE = 40  # Characters before a digest, of up to four bytes each.

_ONE_IF_CAPITAL = bytes(b"01"[chr(byte).isupper()] for byte in range(256))
_EXTENSION = re.compile(r"\.(?:[a-z][a-z0-9]{0,7}|[0-9][a-z][a-z0-9]?)\Z", re.I | re.A)
_ORIGIN = re.compile(r"(https?)://([\w-][\w.-]{0,62}(?<!\.)|\[[0-9a-f:]+\])(?::([0-9]+))?", re.A)
_UNSAFE = re.compile(
    r"""
      [<>:"/\\|?*^\ufffd]                   # Forbidden on Windows, our mark, or not UTF-8.
    | \A[. ] | [. ]\Z                       # Hidden, or dropped by Windows.
    | \A(?=(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³])\ *+(?:\.|\Z))   # A device.
    | ~(?=[0-9]++(?:\.[^.]{1,3})?\Z)        # Could be the 8.3 alias of another name.
    """,
    re.I | re.VERBOSE,
)

# From disk, a browser knows these types only by their extensions...
_NEEDED = {
    "text/html": (".html", ".htm"),
    "application/xhtml+xml": (".xhtml", ".xht"),
    "text/css": (".css",),
    "image/svg+xml": (".svg",),
}
# ...and these get one if the URL gives none, or one that says nothing true of the body.
_USUAL = {
    **{f"image/{name}": f".{name}" for name in ("png", "gif", "webp", "avif", "bmp")},
    **{f"font/{name}": f".{name}" for name in ("woff", "woff2", "ttf", "otf")},
    **{f"application/{name}": f".{name}" for name in ("json", "xml", "pdf", "zip", "wasm")},
    **{f"video/{name}": f".{name}" for name in ("mp4", "webm")},
    "image/jpeg": ".jpg",
    "audio/mpeg": ".mp3",
    "text/plain": ".txt",
    "text/csv": ".csv",
    "text/xml": ".xml",
    "text/javascript": ".js",
    "application/javascript": ".js",
}
_OF_PAGES = (".html", ".htm", ".php", ".asp", ".aspx", ".ashx", ".jsp", ".cgi")


def name_for(url: str, media_type: str | None) -> str:
    """The path of the URL's file, with `/` between its parts."""
    path, mark, query = url.partition("?")
    parent, _, segment = path.rpartition("/")
    text = _decode(segment)
    stem, extension, added = _split(text or "index", media_type)
    directory = _directory_for(parent)
    if not (segment or mark) and extension == ".html":
        name = "index.html"
    elif not mark and _is_exact(segment, text) and (capitals := _capitals(text)) is not None:
        case = f"^{capitals:x}" if capitals or text == "index.html" else ""
        name = f"{stem}{case}{'^' * added}{extension}"
    else:
        name = _inexact(f"{stem}@{_decode(query)}" if mark else stem, url) + extension

    if _is_too_long(f"{directory}/{name}"):
        name = _inexact(stem, url) + extension
        while _is_too_long(f"{directory}/{name}"):
            directory = directory.rpartition("/")[0]
    return f"{directory}/{name}"


def digest(text: str) -> str:
    """64 bits: among a million names with the same readable part, a clash is 1 in 37 million."""
    return blake2s(text.encode(), digest_size=8).hexdigest()


@lru_cache(maxsize=1024)
def _directory_for(url: str) -> str:
    scheme, _, authority, *segments = url.split("/")
    # No more of them could fit, and with this many the path is sure to be found too long.
    names = map(_subdirectory, segments[: MAX_PATH // 2])
    return "/".join([_host_directory(f"{scheme}//{authority}"), *names])


def _host_directory(origin: str) -> str:
    """The bare host is for https on its usual port. Others add the port, and `s` if secure."""
    if match := _ORIGIN.fullmatch(origin):
        scheme, host, port = match.groups()
        if not _UNSAFE.search(host := host.replace(":", "-")):
            if scheme == "http":
                return f"{host}+{port or 80}"
            return f"{host}+{port}s" if port else host
    return _inexact(authority_of(origin), origin)


def _subdirectory(segment: str) -> str:
    text = _decode(segment)
    if not _is_exact(segment, text) or (capitals := _capitals(text)) is None:
        return _inexact(text, segment)
    return f"{text}^{capitals:x}" if capitals or _EXTENSION.search(text) else text


def _split(text: str, media_type: str | None) -> tuple[str, str, bool]:
    """A file's stem and extension, and whether the extension had to be added."""
    own = match[0] if (match := _EXTENSION.search(text)) else ""
    if needed := _NEEDED.get(media_type or ""):
        fits, other = own.lower() in needed, needed[0]
    else:
        fits = bool(own) and not (own.lower() in _OF_PAGES and media_type in _USUAL)
        other = _USUAL.get(media_type or "", ".bin")
    return (text.removesuffix(own), own, False) if fits else (text, other, True)


def _decode(text: str) -> str:
    return percent_decode(text).decode(errors="replace") if "%" in text else text


def _is_exact(segment: str, text: str) -> bool:
    """Whether the text is a safe name, and the segment is the one usual way to spell it."""
    return (
        0 < len(text.encode()) <= MAX_SEGMENT
        and text.isprintable()
        and not _UNSAFE.search(text)
        and (text == segment or percent_encode(text, PATH_SET) == segment)
    )


def _capitals(text: str) -> int | None:
    """A bit for each capital letter. None if more than that is lost where case and form are."""
    if text.isascii():
        return int(text.encode().translate(_ONE_IF_CAPITAL)[::-1], 2)
    folded = text.upper().casefold()
    if len(folded) != len(text) or not (
        is_normalized("NFC", text) and is_normalized("NFC", folded)
    ):
        return None
    bits = 0
    for place, (letter, small) in enumerate(zip(text, folded, strict=True)):
        if letter != small:
            if letter != small.upper():  # Such as the final sigma.
                return None
            bits |= 1 << place
    return bits


def _inexact(text: str, identity: str) -> str:
    text = normalize("NFC", text)[:_MAX_READABLE]
    text = "".join(char if char.isprintable() else "_" for char in text)
    return f"{_UNSAFE.sub('_', text)}^^{digest(identity)}"


def _is_too_long(path: str) -> bool:
    return len(path) > MAX_PATH // 2 and len(path.encode("utf-16-le")) > 2 * MAX_PATH
