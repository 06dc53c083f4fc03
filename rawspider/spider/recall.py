"""What a crawl learns as it goes, as facts for a store: cookies, logins, named origins, scope."""

import json
import time
from hashlib import sha256
from typing import Any

from rawspider.frontier.store import Facts
from rawspider.policy.cookies import Cookie, CookieJar
from rawspider.spider.identity import Identity
from rawspider.spider.intake import Intake
from rawspider.url import URL


class WatchedJar(CookieJar):
    """A jar that knows which of its cookies have changed."""

    def __init__(self) -> None:
        super().__init__()
        self.changes: dict[tuple[str, str, str, bool], Cookie | None] = {}

    def _insert(self, cookie: Cookie) -> None:
        super()._insert(cookie)
        if cookie.key in self._domains.get(cookie.domain, ()):  # A full jar may not keep it.
            self.changes[cookie.key] = cookie

    def _remove(self, key: tuple[str, str, str, bool]) -> int | None:
        if (place := super()._remove(key)) is not None:
            self.changes[key] = None
        return place

    def adopt(self, key: tuple[str, str, str, bool], cookie: Cookie | None) -> None:
        """Take a change from the store, unless we have made a later one."""
        if key in self.changes:
            return
        if cookie and not cookie.expired(time.time()):
            self.add(cookie)
        else:
            self._remove(key)
        self.changes.pop(key, None)

    def forget(self, names: set[str], but: list[Cookie]) -> None:
        for cookie in list(self):
            if cookie.name in names and cookie not in but:
                self._remove(cookie.key)


class Recall:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._given = list(identity.jar)
        self._jar = identity.jar = WatchedJar()
        self._intake: Intake | None = None

    def begin(self, facts: Facts) -> None:
        """Take up what an earlier run knew."""
        self._unsaved: dict[str, Any] = {}
        self._origins = self._seeds = 0  # How many of each the store has.
        self._scope: list[str] = []  # Seeds that wait for a crawl to take them.
        self._intake, self._logged_in = None, False
        for cookie in self._given:
            self._jar.adopt(cookie.key, cookie)
        self.learn(facts)
        # The server has had time to renew the cookies of the same file, but a new file is newer.
        digest = sha256(json.dumps(self._given).encode()).hexdigest()
        if self._given and facts.get("given_cookies") != digest:
            self._unsaved["given_cookies"] = digest
            for cookie in self._given:
                self._jar.add(cookie)
        typed = self._identity.typed_cookies
        digest = sha256(typed.encode()).hexdigest()
        if typed and facts.get("typed_cookies") != digest:
            self._unsaved["typed_cookies"] = digest
            self._jar.forget(
                {pair.partition("=")[0].strip() for pair in typed.split(";")}, self._given
            )

    def attach(self, intake: Intake) -> None:
        self._intake, self._seeds = intake, 0
        for seed in self._scope:
            intake.widen(seed)
        self._seeds = len(intake.scope.seeds)

    def learn(self, facts: Facts) -> None:
        credentials = self._identity.credentials
        for name, value in facts.items():
            match name.split(" ", 1):
                case "cookie", key:
                    self._jar.adopt(tuple(json.loads(key)), value and Cookie(*value))
                case "origin", origin if not credentials.trusts(origin):
                    credentials.name([(URL(origin + "/"), value)])
                case "scope", seed:
                    self._scope.append(seed)
                    if self._intake:
                        self._intake.widen(seed)
                case ["logged_in"]:
                    self._identity.has_session = self._logged_in = True

    def changes(self) -> dict[str, Any]:
        """The facts that the store does not have yet."""
        facts, self._unsaved = self._unsaved, {}
        for key, cookie in self._jar.changes.items():
            facts[f"cookie {json.dumps(key)}"] = cookie
        self._jar.changes.clear()

        named = self._identity.credentials.named[self._origins :]
        self._origins += len(named)
        facts |= {f"origin {origin}": userinfo for origin, userinfo in named}
        if self._intake:
            seeds = self._intake.scope.seeds[self._seeds :]
            self._seeds += len(seeds)
            self._scope += seeds
            facts |= {f"scope {seed}": True for seed in seeds}
        if self._identity.has_session and not self._logged_in:
            facts["logged_in"] = self._logged_in = True
        return facts
