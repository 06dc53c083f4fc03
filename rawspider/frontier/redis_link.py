"""The connection to Redis: its URL, its faults, and waiting for it to come back."""

import re
import time
from collections.abc import Callable
from typing import Any

from rawspider.frontier import StateError

TIMEOUT = 10.0  # Seconds for a connection or a reply.
RETRY = 0.2  # Seconds between tries while it is away.

_URL = (
    r"rediss?://(?:[^/?#]*@)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]{1,5})?(?:/[0-9]*)?(?:\?[^@]*)?"
)
_LOSSES = {
    "GONE": "Redis no longer holds this crawl: it was emptied, or restarted without its data",
    "STALE": "Redis came back with an older copy of the crawl; run this again to go on from there",
}


class Link:
    def __init__(self, url: str) -> None:
        # A password can be in the userinfo or the query, and unescaped it can look like either.
        scheme, _, rest = url.partition("://")
        _, at, place = rest.rpartition("@")
        if not re.fullmatch(_URL, url):
            raise ValueError(
                "state must be a file or redis://[USER:PASSWORD@]HOST[:PORT][/DB], with any"
                " / ? # or @ in the password percent-encoded"
            )
        self.name = f"{scheme}://{'***@' if at else ''}{place.partition('?')[0]}"
        try:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry
        except ImportError:
            message = "a state in Redis needs the redis package: pip install redis"
            raise ImportError(message) from None
        self._client = redis.Redis.from_url(
            url,
            protocol=2,
            decode_responses=True,
            socket_timeout=TIMEOUT,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 0),
        )
        self.is_patient: Callable[[], bool] = lambda: False
        self.tell: Callable[[str], object] = lambda message: None

    def call(self, *command: Any, wait: bool = True) -> Any:
        """Send a command, which must be safe to send twice. Raises StateError."""
        from redis import AuthenticationError, ConnectionError, RedisError, TimeoutError

        waited = False
        while True:
            try:
                reply = self._client.execute_command(*command)  # type: ignore[no-untyped-call]
            except AuthenticationError:
                raise self.refusal("Redis wants a password, or another one") from None
            except (RedisError, TypeError, ValueError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                code = cause.partition(" ")[0]
                if not isinstance(error, ConnectionError | TimeoutError) and code != "BUSY":
                    raise self.refusal(_LOSSES.get(code, cause)) from None
                if not (wait and self.is_patient()):
                    raise self.refusal(f"Redis does not answer ({cause})") from None
                if not waited:
                    self.tell(f"waiting for {self.name}, which does not answer ({cause})")
                waited = True
                time.sleep(RETRY)
            else:
                if waited:
                    self.tell(f"{self.name} is back")
                return reply

    def refusal(self, cause: str) -> StateError:
        return StateError(self.name, cause)

    def close(self) -> None:
        self._client.close()
