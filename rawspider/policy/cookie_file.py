"""The Netscape cookie file, which curl and Wget exchange (https://curl.se/docs/http-cookies.html).

A line has seven fields with tabs between: domain, subdomains, path, secure, expiry, name, value.
"""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable

from rawspider.errors import InvalidURL
from rawspider.policy.cookies import LAST_DATE, Cookie
from rawspider.url import URL, resolve

_HEADER = "# Netscape HTTP Cookie File"
_HTTP_ONLY = "#HttpOnly_"


def loads(data: bytes, now: float) -> list[Cookie]:
    """The live cookies in a file. A ValueError names the line and the cause, and quotes nothing."""
    cookies = {}
    for number, line in enumerate(data.removeprefix(BOM_UTF8).splitlines(), start=1):
        try:
            cookie = _read_line(line.decode("latin-1").strip(" \t"))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if cookie:
            cookies[cookie.key] = cookie
    return [cookie for cookie in cookies.values() if not cookie.expired(now)]


def dumps(cookies: Iterable[Cookie]) -> bytes:
    """A file that holds these cookies, those of the session too."""
    lines = [_HEADER]
    for cookie in cookies:
        if fault := cookie.fault():
            raise ValueError(fault)
        fields = (
            cookie.domain if cookie.host_only else f".{cookie.domain}",
            "FALSE" if cookie.host_only else "TRUE",
            cookie.path,
            "TRUE" if cookie.secure else "FALSE",
            "0" if cookie.expires is None else str(max(math.ceil(cookie.expires), 1)),
            cookie.name,
            cookie.value,
        )
        lines.append("\t".join(fields))
        if cookie.http_only:
            # Wget takes curl's mark for a comment, and would lose the login. So the cookie is
            # written twice: Wget reads the plain line, and for curl the marked one replaces it.
            lines.append(_HTTP_ONLY + lines[-1])
    return "".join(f"{line}\n" for line in lines).encode("latin-1")


def _read_line(line: str) -> Cookie | None:
    if "\0" in line:
        raise ValueError("this is binary data or UTF-16; save the cookies as text in UTF-8")
    if http_only := line.lower().startswith(_HTTP_ONLY.lower()):
        line = line[len(_HTTP_ONLY) :]
    elif not line or line.startswith("#"):
        return None

    domain, subdomains, path, secure, expiry, name, value = _fields(line)
    cookie = Cookie(
        name,
        value,
        _hostname(domain),
        path,
        _expiry(expiry),
        host_only=not _flag(subdomains, "second field (subdomains)"),
        secure=_flag(secure, "fourth field (secure)"),
        http_only=http_only,
    )
    if fault := cookie.fault():
        raise ValueError(fault)
    return cookie


def _fields(line: str) -> list[str]:
    if re.match(r'\{|\[\s*(?:[{\]"]|$)', line):
        raise ValueError("this is JSON; export the cookies in the Netscape format (cookies.txt)")
    # Copying through a terminal or an editor turns tabs into spaces.
    fields = [field.strip(" ") for field in re.split("\t" if "\t" in line else " +", line)]
    if len(fields) == 6:  # An empty value, whose tab was trimmed.
        fields.append("")
    if len(fields) != 7:
        raise ValueError(
            f"a Netscape cookie file has 7 fields with tabs between, and here are {len(fields)}"
        )
    return fields


def _hostname(field: str) -> str:
    """The domain as a URL spells it. Wget adds a port, which cookies ignore (RFC 6265, 8.5)."""
    host = field.removeprefix(".")
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    fault = ValueError("the first field (domain) is not a host name")
    if re.search(r"[/\\?#@]", host):
        raise fault
    try:
        return URL(resolve(f"http://{host.encode('latin-1').decode()}/")).hostname
    except InvalidURL, UnicodeError:
        raise fault from None


def _flag(field: str, which: str) -> bool:
    if field.upper() not in ("TRUE", "FALSE"):
        raise ValueError(f"the {which} is neither TRUE nor FALSE")
    return field.upper() == "TRUE"


def _expiry(field: str) -> float | None:
    """For a session cookie curl and Wget write 0, and Python's http.cookiejar nothing."""
    if not re.fullmatch(r"(?:[0-9]+(?:\.[0-9]*)?)?", field):
        raise ValueError("the fifth field (expiry) is not a number of seconds since 1970")
    return min(float(field or 0), LAST_DATE) or None
