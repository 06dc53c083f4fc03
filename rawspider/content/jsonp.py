"""JSON (RFC 8259), also when it comes wrapped in a call to a JavaScript function."""

import json
import re
from typing import Any

_GAP = r"(?: \s | /\*.*?\*/ | //[^\n]*+ )*+"
_FUNCTION = r"""[\w$]++ (?: \.[\w$]++ | \[ [\w$'"]++ \] )*+"""
_GUARD = (
    rf"""(?: typeof \s++ {_FUNCTION} \s*+ ===?+ \s*+ ['"]function['"] | {_FUNCTION} ) \s*+ &&"""
)
_CALL_START = re.compile(rf"{_GAP} (?: {_GUARD} \s*+ )? {_FUNCTION} \s*+ \( \s*+", re.X | re.S)
_CALL_END = re.compile(rf"\s*+ \) [\s;]*+ {_GAP}", re.X | re.S)


def loads(text: str) -> Any:
    """The value in a JSON or JSONP text. Nothing is executed. Raises `ValueError`."""
    text = text.removeprefix("\ufeff")
    call = _CALL_START.match(text)
    try:
        if not call:
            return json.loads(text)
        value, end = json.JSONDecoder().raw_decode(text, call.end())
    except ValueError as error:
        found = f"it starts {text[:40]!r}" if text.strip() else "it is empty"
        raise ValueError(
            f"the body is not {'JSONP' if call else 'JSON'}: {error}; {found}"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not _CALL_END.fullmatch(text, end):
        raise ValueError(f"the JSONP call does not end after one value: {text[end : end + 40]!r}")
    return value
