"""Percent-encoding, and the charset in which a page writes its queries and forms.

URL Standard, sections 1.3 and 5.
"""

from collections.abc import Iterable
from functools import cache

# The percent-encode sets. Each also takes in the controls and everything beyond ASCII.
QUERY_SET = " \"#<>'"
PATH_SET = ' "#<>?^`{}'
USERINFO_SET = PATH_SET + "/:;=@[\\]|"
_FORM_SET = USERINFO_SET + "$%&+,!'()~"

# No server could read a URL in these, so their pages use UTF-8 (Encoding Standard, section 4.3).
_WRITTEN_AS_UTF8 = ("utf-8", "utf-16le", "utf-16be", "replacement")
_HEX_DIGITS = b"0123456789abcdefABCDEF"


def percent_encode(text: str, encode_set: str, encoding: str = "utf-8") -> str:
    """Escape the characters in `encode_set`. Escapes that are there already are left alone."""
    return _escape(encode_text(text, encoding, unmappable="%26%23{}%3B"), encode_set)


def percent_decode(text: str) -> bytes:
    """Undo the escapes. A `%` without two hexadecimal digits stands for itself."""
    first, *rest = encode_text(text).split(b"%")
    data = bytearray(first)
    for piece in rest:
        if len(piece) >= 2 and piece[0] in _HEX_DIGITS and piece[1] in _HEX_DIGITS:
            data.append(int(piece[:2], 16))
            data += piece[2:]
        else:
            data += b"%" + piece
    return bytes(data)


def encode_form(pairs: Iterable[tuple[str, str]], encoding: str = "utf-8") -> str:
    """Names and values as `application/x-www-form-urlencoded`."""

    def escape(text: str) -> str:
        return _escape(encode_text(text, encoding), _FORM_SET).replace("%20", "+")

    return "&".join(f"{escape(name)}={escape(value)}" for name, value in pairs)


def encode_text(text: str, encoding: str = "utf-8", *, unmappable: str = "&#{};") -> bytes:
    """The bytes that a page in `encoding` sends for `text`.

    A character that the encoding lacks is written as `unmappable`, with its number filled in.
    """
    if text.isascii():
        return text.encode()
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Lone surrogates.
    if encoding in _WRITTEN_AS_UTF8:
        return text.encode()

    import webencodings

    lacking = {
        ord(char): unmappable.format(ord(char))
        for char in set(text)
        if not webencodings.encode(char, encoding, "ignore")
    }
    return bytes(webencodings.encode(text.translate(lacking), encoding))


def _escape(data: bytes, encode_set: str) -> str:
    return data.decode("latin-1").translate(_spellings(encode_set))


@cache
def _spellings(encode_set: str) -> tuple[str, ...]:
    """How each of the 256 bytes is written."""
    return tuple(
        char if " " <= char <= "~" and char not in encode_set else f"%{ord(char):02X}"
        for char in map(chr, range(256))
    )
