"""http and https URLs, read as browsers read them: by the WHATWG URL Standard, section 4.

Inside the crawler a URL is the `str` that `resolve` returns. It is ASCII, has no fragment, and
always has a path, so its parts can be cut out again without a parser:

    scheme://[userinfo@]host[:port]/path[?query]
"""

import re
from functools import lru_cache

from rawspider.errors import InvalidURL, UnsupportedScheme
from rawspider.host import parse_domain, parse_ipv6
from rawspider.percent import (
    PATH_SET,
    QUERY_SET,
    USERINFO_SET,
    encode_form,
    encode_text,
    percent_decode,
    percent_encode,
)

__all__ = [
    "DEFAULT_PORTS",
    "URL",
    "absolute",
    "authority_of",
    "directory_of",
    "encode_form",
    "encode_text",
    "origin_of",
    "percent_decode",
    "resolve",
    "split_userinfo",
]

DEFAULT_PORTS = {"http": 80, "https": 443}

_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))
_SHORTEST_ROOT = len("http://a")  # From here on, the first slash is that of the path.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*+):")

# Nearly every link says where to start and is in normal form from there on, with no dot segments
# and nothing to escape. One match proves that, and then the link needs no parsing.
_PLAIN_SEGMENT = r"(?!\.|%2[Ee]) [!$-.0-;=@-\[\]_a-z|~]*+"
_PLAIN_LINK = re.compile(
    rf"""
    (?P<start>
        (?:\.\./)++                             # Some way up from this directory,
      | \./ | (?=[\w.%-]++ (?:[/?\#]|\Z))       # or in it (the name is not a scheme),
      | (?:https?:)?// [\w.:-]{{1,255}}+ /      # or at the root of some host,
      | / (?!/)                                 # or at the root of this one,
    )?+                                         # or at this very page.
    (?P<rest>
        (?(start) {_PLAIN_SEGMENT} (?:/ {_PLAIN_SEGMENT})*+ )
        (?: \? [!$-&(-;=?-~]*+ )?+
    )
    (?:\#|\Z)
    """,
    re.ASCII | re.VERBOSE,
)


def resolve(reference: str, base: str | None = None, encoding: str = "utf-8") -> str:
    """The normal form of the URL that `reference` means on the page at `base`.

    `base` is in normal form. `encoding` is the page's charset, in which the query is written.
    Raises `InvalidURL`, or its subclass `UnsupportedScheme` for `mailto:` and the like.
    """
    if plain := _PLAIN_LINK.match(reference):
        start, rest = plain.groups()
        if start and start[0] == "h":
            return _parse_root(start) + rest
        if base:
            if start is None:
                return _with_query(base, rest)
            if not start or start[0] == ".":
                return _climb(base, len(start) // len("../")) + rest
            if start == "/":
                return f"{_root_of(base)}/{rest}"
            return _parse_root(f"{base.partition(':')[0]}:{start}") + rest
    return _parse(reference, base, encoding)


def absolute(reference: str, base: str, encoding: str) -> str | None:
    """What a link refers to, or None if that is not an http(s) URL."""
    try:
        return resolve(reference, base, encoding)
    except InvalidURL:
        return None


@lru_cache(maxsize=1024)
def _parse_root(root: str) -> str:
    """Many links go to the same few hosts."""
    return _parse(root, None, "utf-8")


def _climb(url: str, levels: int) -> str:
    """The directory that is `levels` above that of `url`. There is nothing above the root."""
    directory = (url.partition("?")[0] if "?" in url else url).rsplit("/", levels + 1)[0]
    if len(directory) < _SHORTEST_ROOT:  # We have cut into the slashes after the scheme.
        directory = _root_of(url)
    return directory + "/"


def _with_query(url: str, query: str) -> str:
    """A reference with no path keeps the page's, and its query too unless it brings one."""
    return url.partition("?")[0] + query if query else str(url)


def _parse(reference: str, base: str | None, encoding: str) -> str:
    """The basic URL parser, for the special schemes http and https."""
    text = reference.strip(_CONTROLS_AND_SPACE).partition("#")[0]
    text = text.replace("\t", "").replace("\n", "").replace("\r", "")
    scheme = base_scheme = base.partition(":")[0] if base else ""
    if named := _SCHEME.match(text):
        scheme, text = named[1].lower(), text[named.end() :]
        if scheme not in DEFAULT_PORTS:
            raise UnsupportedScheme(f"the scheme {scheme[:32]!r} is not http or https")
    elif not base:
        raise InvalidURL("the URL does not start with http:// or https://")

    path, mark, query = text.partition("?")
    path = path.replace("\\", "/")
    if mark:
        query = mark + percent_encode(query, QUERY_SET, encoding)

    if not base or scheme != base_scheme or path.startswith("//"):
        authority, _, path = path.lstrip("/").partition("/")
        start = f"{scheme}://{_parse_authority(authority, scheme)}/"
    elif path.startswith("/"):
        start, path = _root_of(base) + "/", path[1:]
    elif path:
        start = directory_of(base)
    else:
        return _with_query(base, query)
    return _follow_path(start, percent_encode(path, PATH_SET)) + query


def _parse_authority(authority: str, scheme: str) -> str:
    userinfo, _, address = authority.rpartition("@")
    if address.startswith("["):
        host, colon, port = address.partition("]:")
        host = parse_ipv6(host + colon[:1])
    else:
        host, _, port = address.partition(":")
        host = parse_domain(percent_decode(host).decode(errors="replace"))
    if port and (number := _parse_port(port)) != DEFAULT_PORTS[scheme]:
        host = f"{host}:{number}"

    user, _, password = userinfo.partition(":")
    userinfo = f"{percent_encode(user, USERINFO_SET)}:{percent_encode(password, USERINFO_SET)}"
    return host if userinfo == ":" else f"{userinfo.removesuffix(':')}@{host}"


def _parse_port(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise InvalidURL("the port is not a number")
    port = int(text.lstrip("0")[:6] or "0")  # Six digits are too many, and int() refuses thousands.
    if port > 65535:
        raise InvalidURL("the port is above 65535")
    return port


def _follow_path(directory: str, path: str) -> str:
    """Walk from the URL of a directory along a relative path, obeying its `.` and `..`."""
    root = _root_of(directory)
    segments = directory[len(root) :].split("/")[1:-1]
    for segment in path.split("/"):
        dots = segment.lower().replace("%2e", ".")
        if dots == "..":
            del segments[-1:]
        elif dots != ".":
            segments.append(segment)
    if dots in (".", ".."):
        segments.append("")
    return f"{root}/{'/'.join(segments)}"


def _root_of(url: str) -> str:
    """All that comes before the path."""
    return url[: url.index("/", _SHORTEST_ROOT)]


def split_userinfo(url: str) -> tuple[str, str]:
    """The URL without its `user:password@`, and that userinfo, still percent-encoded."""
    if "@" not in url or "@" not in _root_of(url):
        return url, ""
    scheme, _, rest = url.partition("://")
    userinfo, _, rest = rest.partition("@")
    return f"{scheme}://{rest}", userinfo


def origin_of(url: str) -> str:
    """`scheme://host[:port]`."""
    root = url[: url.index("/", _SHORTEST_ROOT)]
    return _root_of(split_userinfo(url)[0]) if "@" in root else root


def authority_of(url: str) -> str:
    """`host[:port]`, as the Host header gives it."""
    return url.split("/", 3)[2].rpartition("@")[2]


def directory_of(url: str) -> str:
    """The URL up to and including the last slash of its path."""
    return url[: url.partition("?")[0].rindex("/") + 1]


class URL(str):
    """A URL in normal form, with names for its parts. It is not checked: `resolve` makes one."""

    __slots__ = ()

    @property
    def scheme(self) -> str:
        return self.partition(":")[0]

    @property
    def userinfo(self) -> str:
        """`user[:password]`, still percent-encoded; empty if there is none."""
        return split_userinfo(self)[1]

    @property
    def authority(self) -> str:
        """`host[:port]`, as the Host header gives it."""
        return authority_of(self)

    @property
    def origin(self) -> str:
        return origin_of(self)

    @property
    def host(self) -> str:
        """The host as the URL writes it: an IPv6 address has its brackets."""
        authority = authority_of(self)
        return authority if authority.endswith("]") else authority.rsplit(":", 1)[0]

    @property
    def hostname(self) -> str:
        """The host as a resolver wants it: without brackets."""
        return self.host.strip("[]")

    @property
    def port(self) -> int:
        _, colon, port = authority_of(self).rpartition(":")
        return int(port) if colon and port.isdigit() else DEFAULT_PORTS[self.scheme]

    @property
    def target(self) -> str:
        """The path and the query, as the request line gives them."""
        return self[self.index("/", _SHORTEST_ROOT) :]

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str | None:
        """What follows the `?`. An empty query is not the same as none."""
        _, mark, query = self.partition("?")
        return query if mark else None
