"""Dates in headers, read by the lenient algorithm of RFC 6265 section 5.1.1.

It covers the three forms of RFC 9110 section 5.6.7, so it serves Retry-After and Last-Modified too.
"""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_TOKEN = r"[^\t\x20-\x2f\x3b-\x40\x5b-\x60\x7b-\x7e]+"

# A token is the first of these that it fits and that is still missing.
_PARTS = {
    "time": r"([0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2})(?![0-9])",
    "day": r"([0-9]{1,2})(?![0-9])",
    "month": f"({'|'.join(_MONTHS)})",
    "year": r"([0-9]{2,4})(?![0-9])",
}


def parse_date(text: str) -> float | None:
    """Seconds since 1970, or None if `text` is no date. Any time zone is read as UTC."""
    from datetime import UTC, datetime

    found: dict[str, str] = {}
    for token in re.findall(_TOKEN, text.lower()):
        for part, pattern in _PARTS.items():
            if part not in found and (match := re.match(pattern, token)):
                found[part] = match[1]
                break
    if len(found) < len(_PARTS):
        return None

    year = int(found["year"])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    if year < 1601:
        return None
    month = _MONTHS.index(found["month"]) + 1
    hour, minute, second = map(int, found["time"].split(":"))
    try:
        return datetime(year, month, int(found["day"]), hour, minute, second, 0, UTC).timestamp()
    except ValueError:  # No such day, or no such time.
        return None
