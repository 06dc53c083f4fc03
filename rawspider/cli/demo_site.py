"""The demo site: a reply for each of HTTP's cases, and a little shop to practise scraping on.

No I/O: a request goes in, and the literal bytes of its reply come out.
"""

import gzip
import hmac
import json
import re
import secrets
import struct
import zlib
from collections.abc import Callable, Sequence
from email.utils import formatdate, mktime_tz, parsedate_tz
from html import escape
from http import HTTPStatus
from typing import Literal, NamedTuple, Self
from urllib.parse import parse_qsl

import h11

HTML = "text/html; charset=utf-8"
TEXT = "text/plain; charset=utf-8"
MODIFIED = 1_767_225_600  # 1 January 2026: when every static page last changed.
SHORT_IDLE = 2  # Seconds for which /idle leaves its connection open.
USER, PASSWORD = "demo", "spider"


class Asked(NamedTuple):
    """A request, as the site needs it. Header names are in lower case."""

    method: str
    path: str
    query: dict[str, str]
    version: str
    headers: dict[str, str]
    body: bytes

    @classmethod
    def from_h11(cls, head: h11.Request, body: bytes) -> Self:
        # A server must accept a whole URL as the target too (RFC 9112, 3.2.2).
        path, _, query = re.sub(r"^http://[^/?]*", "", head.target.decode()).partition("?")
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        version = head.http_version.decode()
        return cls(
            head.method.decode(), path or "/", dict(parse_qsl(query)), version, headers, body
        )

    @property
    def is_last(self) -> bool:
        """Whether the client wants the connection closed after the reply (RFC 9112, 9.3)."""
        return self.version < "1.1" or "close" in self.headers.get("connection", "").lower()

    def cookie(self, name: str) -> str:
        found = re.search(rf"(?:^|;) *{name}=([\w-]+)", self.headers.get("cookie", ""), re.ASCII)
        return found[1] if found else ""


class Reply(NamedTuple):
    """The bytes to write, with a pause between the pieces of the body, and what to do next."""

    head: bytes
    pieces: Sequence[bytes]
    then: Literal["keep", "close", "reset"] = "keep"
    idle: float | None = None


class DemoSite:
    """Finds the reply to a request. Its only state is who is logged in."""

    def __init__(self, authority: str) -> None:
        self._authority = authority
        self._key = secrets.token_bytes()
        self._sessions: set[str] = set()
        self._files = _files()
        self._handlers: dict[str, Callable[[Asked], Reply]] = {
            "/chunked": _chunked,
            "/until-close": _until_close,
            "/gzip": _gzip,
            "/redirect": lambda asked: _redirect(301, "/redirect/again"),
            "/redirect/again": lambda asked: _redirect(302, "end"),
            "/cookie": _set_cookie,
            "/cookie/check": _check_cookie,
            "/idle": _idle,
            "/sloppy": _sloppy,
            "/broken/cut": lambda asked: _half_a_page()._replace(then="close"),
            "/broken/reset": lambda asked: _half_a_page()._replace(then="reset"),
            "/broken/lengths": _two_lengths,
            "/robots.txt": self._robots,
            "/sitemap.xml": self._sitemap,
            "/catalogue/": _catalogue,
            "/api/items": _api,
            "/login": self._login,
            "/logout": self._logout,
            "/members/": self._members,
            "/members/orders": self._members,
        }

    def answer(self, asked: Asked) -> Reply:
        reply = self._route(asked)
        if asked.is_last and b"Connection: close" not in reply.head:
            return reply._replace(head=reply.head[:-2] + b"Connection: close\r\n\r\n")
        return reply

    def _route(self, asked: Asked) -> Reply:
        allowed = ["GET", "HEAD", "POST"] if asked.path == "/login" else ["GET", "HEAD"]
        if asked.method not in allowed:
            page = _page("Method not allowed", "<p>This page can only be read.")
            return _sized(405, page, f"Allow: {', '.join(allowed)}")
        if asked.path in PICTURES:
            return _static(asked, _picture(PICTURES[asked.path]), "image/png")
        if asked.path in self._files:
            return _static(asked, *self._files[asked.path])
        return self._handlers.get(asked.path, _not_found)(asked)

    def _origin(self, asked: Asked) -> str:
        return "http://" + asked.headers.get("host", self._authority)

    def _robots(self, asked: Asked) -> Reply:
        rules = (
            f"User-agent: *\nDisallow: /private/\n\nSitemap: {self._origin(asked)}/sitemap.xml\n"
        )
        return _static(asked, rules.encode(), TEXT)

    def _sitemap(self, asked: Asked) -> Reply:
        origin = escape(self._origin(asked))
        sitemap = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>{origin}/</loc></url>
  <url><loc>{origin}/unlinked</loc></url>
</urlset>
"""
        return _static(asked, sitemap.encode(), "application/xml")

    def _token(self, visitor: str) -> str:
        """What proves that a form was fetched by the client that holds this cookie."""
        return hmac.new(self._key, visitor.encode(), "sha256").hexdigest()[:16]

    def _login(self, asked: Asked) -> Reply:
        visitor = asked.cookie("visitor")
        if asked.method != "POST":
            return self._login_form(200, visitor, "The form has a hidden token, tied to a cookie.")
        form = dict(parse_qsl(asked.body.decode("latin-1")))
        if not visitor or form.get("token") != self._token(visitor):
            return self._login_form(403, visitor, "The hidden token does not match the cookie.")
        if (form.get("user"), form.get("password")) != (USER, PASSWORD):
            return self._login_form(403, visitor, "Wrong name or password.")
        self._sessions.add(session := secrets.token_hex(8))
        return _redirect(303, "/members/", f"Set-Cookie: session={session}; Path=/; HttpOnly")

    def _login_form(self, status: int, visitor: str, message: str) -> Reply:
        visitor = visitor or secrets.token_hex(8)
        form = f"""\
<p class="message">{message}
<p>Log in as <code>{USER}</code> with the password <code>{PASSWORD}</code>.
<form id="login" method="post" action="/login">
  <input type="hidden" name="token" value="{self._token(visitor)}">
  <label>Name <input name="user"></label>
  <label>Password <input type="password" name="password"></label>
  <button>Log in</button>
</form>"""
        cookie = f"Set-Cookie: visitor={visitor}; Path=/login; HttpOnly"
        return _sized(status, _page("Log in", form), cookie, "Cache-Control: no-store")

    def _logout(self, asked: Asked) -> Reply:
        self._sessions.discard(asked.cookie("session"))
        return _redirect(303, "/", "Set-Cookie: session=; Path=/; Max-Age=0")

    def _members(self, asked: Asked) -> Reply:
        if asked.cookie("session") not in self._sessions:
            return _redirect(303, "/login")
        title, text = {
            "/members/": ("Members", f'<p>Welcome, {USER}. See <a href="orders">your orders</a>.'),
            "/members/orders": ("Your orders", f"<p>Two tins of {ITEMS[0].name}, on their way."),
        }[asked.path]
        page = _page(title, f'{text}\n<p><a href="/logout">Log out</a>')
        return _sized(200, page, "Cache-Control: no-store")


# Replies


def _head(status: int, *fields: str) -> bytes:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Date: {formatdate(usegmt=True)}"]
    return "\r\n".join([*lines, *fields, "", ""]).encode()


def _sized(status: int, body: bytes, *fields: str, media_type: str = HTML) -> Reply:
    head = _head(status, f"Content-Type: {media_type}", f"Content-Length: {len(body)}", *fields)
    return Reply(head, [body])


def _static(asked: Asked, body: bytes, media_type: str = HTML, *fields: str) -> Reply:
    """A body that never changes, or 304 for a client that has it already."""
    etag = f'"{zlib.crc32(body):08x}"'
    fields = (f"ETag: {etag}", f"Last-Modified: {formatdate(MODIFIED, usegmt=True)}", *fields)
    if _client_has(asked, etag):
        return Reply(_head(304, *fields), [b""])
    return _sized(200, body, *fields, media_type=media_type)


def _client_has(asked: Asked, etag: str) -> bool:
    """An entity tag decides if there is one, and only otherwise the date (RFC 9110, 13.2.2)."""
    if tags := asked.headers.get("if-none-match"):
        return tags == "*" or etag in tags
    since = parsedate_tz(asked.headers.get("if-modified-since"))
    return since is not None and since[0] <= 9999 and mktime_tz(since) >= MODIFIED


def _redirect(status: int, location: str, *fields: str) -> Reply:
    return Reply(_head(status, f"Location: {location}", "Content-Length: 0", *fields), [b""])


def _not_found(asked: Asked) -> Reply:
    text = f"<p>There is nothing at <code>{escape(asked.path)}</code>. A 404 is still a reply."
    return _sized(404, _page("Not found", text))


def refusal(status: int, cause: str) -> Reply:
    """The reply to bytes that are not a request."""
    return _sized(status, f"{cause}\n".encode(), "Connection: close", media_type=TEXT)


# HTTP's cases


def _in_three(body: bytes) -> list[bytes]:
    third = len(body) // 3
    return [body[:third], body[third : 2 * third], body[2 * third :]]


def _chunked(asked: Asked) -> Reply:
    page = _page(
        "A chunked body",
        "<p>This page came in three chunks, with a pause between them. Each starts with its size"
        " in hexadecimal. A size of zero ends the body, and a trailer field follows it.",
    )
    if asked.version < "1.1":  # HTTP/1.0 has no chunks (RFC 9112, 6.1).
        return _unframed(page)
    chunks = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in _in_three(page)]
    chunks[-1] += b"0\r\nChecksum: crc32=%08x\r\n\r\n" % zlib.crc32(page)
    head = _head(200, f"Content-Type: {HTML}", "Transfer-Encoding: chunked", "Trailer: Checksum")
    return Reply(head, chunks)


def _unframed(page: bytes) -> Reply:
    return Reply(_head(200, f"Content-Type: {HTML}", "Connection: close"), _in_three(page), "close")


def _until_close(asked: Asked) -> Reply:
    text = (
        "<p>This reply has neither a length nor chunks, so its body ends when the server closes."
        " The client cannot tell a whole page from a cut one, and needs a new connection."
    )
    return _unframed(_page("A body that ends at close", text))


def _gzip(asked: Asked) -> Reply:
    text = "<p>A client that accepts gzip gets this page compressed. Repetition packs well:\n<p>"
    page = _page("A compressed body", text + "Round and round the spider spins. " * 60)
    vary = "Vary: Accept-Encoding"
    accepted = asked.headers.get("accept-encoding", "").lower()
    if re.search(r"gzip(?! *; *q=0[.0]* *(,|$))", accepted):  # A weight of zero means "not this".
        return _static(asked, gzip.compress(page, mtime=0), HTML, "Content-Encoding: gzip", vary)
    return _static(asked, page, HTML, vary)


def _set_cookie(asked: Asked) -> Reply:
    text = '<p>This reply sets a cookie. <a href="/cookie/check">Does your client send it back?</a>'
    cookie = "Set-Cookie: flavour=ginger; Path=/cookie"
    return _static(asked, _page("A cookie", text), HTML, cookie)


def _check_cookie(asked: Asked) -> Reply:
    flavour = asked.cookie("flavour")
    text = f"You sent the cookie flavour={flavour}." if flavour else "You sent no cookie."
    return _sized(200, _page("The cookie, checked", f"<p>{text}"), "Cache-Control: no-store")


def _idle(asked: Asked) -> Reply:
    text = (
        f"<p>After this reply the server waits {SHORT_IDLE} seconds for another request, and then"
        " closes. A client that keeps connections must be ready to find one dead."
    )
    page = _page("An impatient server", text)
    return _static(asked, page, HTML, f"Keep-Alive: timeout={SHORT_IDLE}")._replace(idle=SHORT_IDLE)


def _sloppy(asked: Asked) -> Reply:
    text = (
        "<p>The head of this reply has two spaces before its status code, a space before a colon"
        " and a line that ends in a bare LF. Browsers forgive all three, so a crawler must too."
    )
    page = _page("A sloppy reply", text)
    head = b"HTTP/1.1  200 OK\r\nContent-Type : %b\nContent-Length: %d\r\n\r\n"
    return Reply(head % (HTML.encode(), len(page)), [page])


def _half_a_page() -> Reply:
    page = _page("Half a page", "<p>The server promised more than it sent. " * 12)
    return _sized(200, page)._replace(pieces=[page[: len(page) // 2]])


def _two_lengths(asked: Asked) -> Reply:
    page = _page("Two lengths", "<p>No client can know where this body ends (RFC 9112, 6.3).")
    return _sized(200, page, "Content-Length: 100")._replace(then="close")


# The shop


class Item(NamedTuple):
    slug: str
    name: str
    price: str
    colour: str

    @property
    def url(self) -> str:
        return f"/catalogue/{self.slug}"

    @property
    def picture(self) -> str:
        return f"/pictures/{self.slug}.png"


ITEMS = (
    Item("assam", "Assam", "4.50", "9c4221"),
    Item("longjing", "龙井茶", "12.00", "7fa650"),
    Item("menthe", "Thé à la menthe", "3.80", "3f9b7a"),
    Item("gyokuro", "玉露 ぎょくろ", "18.50", "4d7c2f"),
    Item("ivan-chai", "Иван-чай", "5.20", "b0578d"),
    Item("earl-grey", 'Earl Grey, "extra" bergamot', "4.90", "6b7a99"),
    Item("karkade", "كركديه", "2.70", "b3243f"),
    Item("yuja", "유자차", "7.40", "e0a526"),
    Item("rooibos", "Rooibos & honey", "3.30", "cc6633"),
)
PAGES = {"1": ITEMS[:3], "2": ITEMS[3:6], "3": ITEMS[6:]}
PICTURES = {item.picture: item.colour for item in ITEMS} | dict.fromkeys(
    ["/pictures/logo.png", "/favicon.ico"], "0f8b7e"
)


def _next_page(path: str, number: str) -> str | None:
    following = str(int(number) + 1)
    return f"{path}?page={following}" if following in PAGES else None


def _card(item: Item) -> str:
    return f"""\
<li class="item">
  <img src="{item.picture}" alt="" width="96" height="96">
  <a class="name" href="{item.url}">{escape(item.name)}</a>
  <span class="price">€{item.price}</span>
</li>
"""


def _catalogue(asked: Asked) -> Reply:
    number = asked.query.get("page", "1")
    if number not in PAGES:
        return _not_found(asked)
    text = f'<ul class="items">\n{"".join(map(_card, PAGES[number]))}</ul>'
    if following := _next_page(asked.path, number):
        text += f'\n<p><a rel="next" href="{following}">Next page</a>'
    return _static(asked, _page(f"Teas, page {number} of {len(PAGES)}", text))


def _api(asked: Asked) -> Reply:
    number = asked.query.get("page", "1")
    if number not in PAGES:
        return _not_found(asked)
    items = [
        {"name": item.name, "price": float(item.price), "url": item.url, "picture": item.picture}
        for item in PAGES[number]
    ]
    data = {"page": int(number), "items": items, "next": _next_page(asked.path, number)}
    text = json.dumps(data, ensure_ascii=False, indent=2)
    callback = asked.query.get("callback")
    if callback is None:
        return _static(asked, f"{text}\n".encode(), "application/json")
    if not re.fullmatch(r"[A-Za-z_$][\w$.]*", callback, re.ASCII):  # It must not become code.
        return _sized(400, b"The callback must be a name.\n", media_type=TEXT)
    return _static(asked, f"/**/ {callback}({text});\n".encode(), "text/javascript; charset=utf-8")


def _picture(colour: str, size: int = 96) -> bytes:
    """A PNG of a coloured disc on nothing: a cup of tea, from above."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    def pixel(x: int, y: int) -> int:
        radius = abs(complex(2 * x + 1 - size, 2 * y + 1 - size)) / size
        return (radius < 0.98) + (radius < 0.78)

    rows = b"".join(bytes([0, *(pixel(x, y) for x in range(size))]) for y in range(size))
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">2I5B", size, size, 8, 3, 0, 0, 0))  # 8 bits, a palette.
        + chunk(b"PLTE", bytes.fromhex(f"000000 ddd6c8 {colour}"))
        + chunk(b"tRNS", b"\0")
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


# Pages that are the same for every request


def _page(title: str, content: str, charset: str = "utf-8") -> bytes:
    return f"""\
<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<meta charset="{charset}">
<title>{escape(title)}</title>
<link rel="stylesheet" href="/style.css">
<nav><a href="/">rawspider demo</a></nav>
<h1>{escape(title)}</h1>
{content}
""".encode(charset)


HOME = """\
<p>Each link shows one thing that an HTTP/1.1 client has to get right.
<h2>How a body ends</h2>
<ul>
<li><a href="/sized">Sized</a>: after Content-Length bytes
<li><a href="/chunked">Chunked</a>: at a chunk of size zero
<li><a href="/until-close">Close-delimited</a>: when the server hangs up
</ul>
<h2>What the head can say</h2>
<ul>
<li><a href="/gzip">Compression</a>: fewer bytes on the wire than in the page
<li><a href="/redirect">Redirects</a>: two hops to the answer
<li><a href="/cookie">A cookie</a>: remember this, and send it back
<li><a href="/conditional">Validators</a>: download it only if it changed
<li><a href="/legacy">A legacy charset</a>: not everything is UTF-8
<li><a href="/idle">Keep-alive</a>: but not for long
</ul>
<h2>What goes wrong</h2>
<ul>
<li><a href="/missing">A broken link</a>: 404
<li><a href="/private/">A private page</a>: robots.txt asks crawlers to stay out
<li><a href="/sloppy">A sloppy reply</a>: wrong, but it can be repaired
<li>Past repair, so not linked: <code>/broken/cut</code>, <code>/broken/lengths</code>,
<code>/broken/reset</code>
</ul>
<h2>Something to scrape</h2>
<ul>
<li><a href="/catalogue/">A catalogue</a> of teas, in three pages
<li><a href="/api/items">The same as JSON</a>; add <code>?callback=show</code> for JSONP
<li><a href="/login">A login form</a>, with a members' area behind it
</ul>"""

STYLE = """\
:root { color-scheme: light dark; font: 17px/1.55 system-ui, sans-serif }
body { max-width: 40rem; margin: 2rem auto; padding: 0 1rem;
  background: light-dark(#fdfbf7, #1c1b1a); color: light-dark(#292524, #e7e5e4) }
a { color: light-dark(#0f6b62, #6fd6c7) }
nav a { padding-left: 1.7rem; font-weight: 600; text-decoration: none;
  background: url(pictures/logo.png) left / 1.2rem no-repeat }
h2 { margin-bottom: 0; font-size: 1.1rem }
ul { margin-top: .3rem }
code { padding: .1em .3em; border-radius: .25em; background: #8882 }
form, label { display: grid; gap: .4rem; max-width: 18rem }
input, button { padding: .4rem; font: inherit }
.items { display: flex; flex-wrap: wrap; gap: 1rem; padding: 0 }
.item { display: grid; flex: 1 9rem; place-items: center; gap: .4rem; padding: 1rem;
  border: 1px solid #8884; border-radius: .6rem; text-align: center }
"""

PLAIN_PAGES = (
    ("/", "HTTP, one case at a time", HOME),
    (
        "/sized",
        "A sized body",
        "<p>Content-Length says how many bytes follow the head. The client reads just that many,"
        " and the connection stays open: code that waits for it to close will hang.",
    ),
    (
        "/redirect/end",
        "The end of the chain",
        "<p>A 301 led to a 302, whose Location was relative, and that led here.",
    ),
    (
        "/conditional",
        "A conditional request",
        "<p>Send this page's ETag back in If-None-Match, or its Last-Modified in"
        " If-Modified-Since, and the reply is 304, with no body. Every static page here does so.",
    ),
    ("/private/", "A private page", "<p>robots.txt disallows this page. It asks; it is no lock."),
    ("/unlinked", "An unlinked page", "<p>No page links here. Only the sitemap names this one."),
)


def _files() -> dict[str, tuple[bytes, str]]:
    """The body and media type at each path that needs no code."""
    files = {path: (_page(title, text), HTML) for path, title, text in PLAIN_PAGES}
    legacy = '<p>This page is in Shift_JIS. Read rightly, it says <q lang="ja">蜘蛛の糸</q>.'
    files["/legacy"] = (
        _page("A legacy charset", legacy, "Shift_JIS"),
        "text/html; charset=Shift_JIS",
    )
    files["/style.css"] = STYLE.encode(), "text/css"
    for item in ITEMS:
        text = f'<img src="{item.picture}" alt="">\n<p class="price">€{item.price}</p>'
        files[item.url] = _page(item.name, text), HTML
    return files
