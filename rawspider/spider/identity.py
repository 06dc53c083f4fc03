"""Who the spider is to a server: its headers, credentials and cookies, put on each request."""

import os
import re
import time
from collections.abc import Mapping

from rawspider.content.decompress import accept_encoding
from rawspider.frontier import PLAIN, Entry
from rawspider.headers import Headers, checked
from rawspider.messages import Reach, Request, Response
from rawspider.output.sink import naming
from rawspider.policy import credentials
from rawspider.policy.cookies import CookieJar
from rawspider.policy.robots import product_token
from rawspider.spider.options import Options
from rawspider.url import URL, origin_of
from rawspider.version import __version__

_REACHES = tuple(Reach)


class Identity:
    def __init__(self, options: Options) -> None:
        self.jar = CookieJar()
        self._options = options
        headers = _headers_of(options)
        if pairs := self._load_cookies():
            headers["Cookie"] = "; ".join(filter(None, (headers.get("cookie"), *pairs)))
        self.typed_cookies = headers.get("cookie", "")
        self.credentials = credentials.Credentials(headers.items())
        self.agent = product_token(headers.get("user-agent", "rawspider"))
        self._own_referer = "referer" in headers
        self._seed_referer = options.referer and _without_secrets(options.referer)
        self.seed_reach = Reach.PRIVATE if options.allow_private else Reach.PUBLIC
        self.has_session = bool(self.jar or options.cert)

    @property
    def logged_in(self) -> bool:
        return self.has_session or self.credentials.given

    def _load_cookies(self) -> list[str]:
        """Fill the jar from cookie files, and return the cookies that were given as pairs."""
        pairs: list[str] = []
        for source in self._options.cookies:
            if isinstance(source, Mapping):
                pairs += (f"{name}={value}" for name, value in source.items())
            elif isinstance(source, str) and "=" in source and not os.path.isfile(source):
                pairs.append(source)
            elif os.path.exists(source) or os.fspath(source) != self._options.cookie_jar:
                self._load_cookie_file(os.fspath(source))
        if (jar := self._options.cookie_jar) and not os.path.isdir(os.path.dirname(jar) or "."):
            raise ValueError(f"cannot write the cookie file {jar}: its folder does not exist")
        return pairs

    def _load_cookie_file(self, path: str) -> None:
        from rawspider.policy import cookie_file

        try:
            with open(path, "rb") as file:
                for cookie in cookie_file.loads(file.read(), time.time()):
                    self.jar.add(cookie)
        except (OSError, ValueError) as error:
            problem = error.strerror if isinstance(error, OSError) else error
            raise ValueError(f"cannot read the cookie file {path}: {problem}") from None

    def save_cookies(self) -> None:
        """Replace the cookie file in one step, with one that only its owner can read."""
        if not (path := self._options.cookie_jar):
            return
        if self._options.replay and any(set(cookie.value) == {"*"} for cookie in self.jar):
            if self._options.on_notice:
                self._options.on_notice(f"{path} was not written: the archive's cookies are masked")
            return
        from tempfile import NamedTemporaryFile

        from rawspider.policy import cookie_file

        now = time.time()
        data = cookie_file.dumps(cookie for cookie in self.jar if not cookie.expired(now))
        with naming(path):
            if os.path.exists(path) and not os.path.isfile(path):  # Such as /dev/stdout.
                with open(path, "wb") as device:
                    device.write(data)
                return
            path = os.path.realpath(path)
            with NamedTemporaryFile(dir=os.path.dirname(path), delete_on_close=False) as file:
                file.write(data)
                file.close()
                os.replace(file.name, path)

    def request_for(self, entry: Entry, cookies: str | None, notes: list[str]) -> Request:
        url, detail = URL(entry.url), entry.detail
        origin = origin_of(url)
        trusted = self.credentials.trusts(origin)
        fields = self.credentials.fields_for(origin)
        if detail.withheld or (self.credentials.withholds and not trusted):
            notes.append("credentials_withheld")

        if self._own_referer and trusted:
            pass
        elif entry.referrer:
            if referer := credentials.referer(entry.referrer, origin):
                fields.append(("Referer", referer))
        elif self._seed_referer and entry.role != "robots" and trusted:
            fields.append(("Referer", self._seed_referer))

        # Only a host that the user named may be link-local.
        reach = _REACHES[entry.reach if trusted else min(entry.reach, Reach.PRIVATE)]
        request = Request.plain(url, Headers.unchecked(fields), reach, trusted)
        request.priority = entry.priority
        headers = request.headers
        if detail is not PLAIN:
            request.method, request.body = detail.method, detail.body
            request.context, request.again = detail.context, detail.again
            _override(headers, list(detail.headers))
        if cookies:
            headers["Cookie"] = credentials.merge_cookies(headers.get("cookie"), cookies)
        return request

    def confine(self, entry: Entry) -> Entry:
        """Unless the user named its origin, it may reach only what the seeds have."""
        named = self.credentials.trusts(origin_of(entry.url))
        return entry if named else entry._replace(reach=self.seed_reach.value)

    def cookies_for(self, url: str) -> str | None:
        return self.jar.header(URL(url), time.time()) if self.jar else None

    def learn(self, entry: Entry, response: Response) -> None:
        if values := response.headers.get_all("set-cookie"):
            self.jar.store(response.url, values, time.time())
        # A form that was sent within a session may well have been a login.
        if response.request.method == "POST" and self.jar:
            self.has_session = True
        if entry.role == "seed":
            self.seed_reach = max(self.seed_reach, response.reach)


def _without_secrets(referer: str) -> str:
    """Referer never has userinfo or a fragment (RFC 9110 section 10.1.3)."""
    return re.sub(r"^([^/]*//)[^/?]*@", r"\1", checked("Referer", referer)[1].partition("#")[0])


def _headers_of(options: Options) -> Headers:
    headers = Headers(
        {
            "User-Agent": options.user_agent or f"rawspider/{__version__}",
            "Accept": "*/*",
            "Accept-Encoding": accept_encoding(),
        }
    )
    if options.user is not None:
        headers.add(*credentials.basic(os.fsencode(options.user)))
    _override(headers, list(options.headers))
    return headers


def _override(headers: Headers, fields: list[tuple[str, str | None]]) -> None:
    """Let these fields replace those of the same name, and follow the rest in their own order."""
    for name, _ in fields:
        del headers[name]
    for name, value in fields:
        if value is not None:
            headers.add(name, value)
