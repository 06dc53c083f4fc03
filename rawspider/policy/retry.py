"""When a failed request is worth another try, and how long to wait first."""

import os

from rawspider.messages import IDEMPOTENT, Response
from rawspider.policy.dates import parse_date

STATUSES = frozenset({408, 429, 502, 503, 504})
FAULTS = frozenset({"dns", "connect", "timeout", "reset", "empty_reply", "truncated"})
FIRST_WAIT = 0.25
LONGEST_WAIT = 30.0


def worth_retrying(method: str, status: int | None, fault: str | None, sent: bool) -> bool:
    """A request that is not idempotent is never sent twice (RFC 9110 section 9.2.2)."""
    return (status in STATUSES or fault in FAULTS) and (method in IDEMPOTENT or not sent)


def back_off(attempts: int) -> float:
    """A wait that doubles, with jitter so that requests that failed together part ways."""
    jitter = 1 + os.urandom(1)[0] / 512  # No import: we may be here for want of a descriptor.
    return min(FIRST_WAIT * 2.0 ** min(attempts - 1, 16), LONGEST_WAIT) * jitter


def retry_after(response: Response, now: float) -> float | None:
    """The seconds that the server asks us to stay away (section 10.2.3)."""
    values = response.headers.get_all("retry-after") if response.status in STATUSES else None
    if not values:
        return None
    if values[0].isascii() and values[0].replace(".", "", 1).isdigit():
        return min(float(values[0]), 1e9)
    if (until := parse_date(values[0])) is None:
        return None
    # Measured on the server's own clock if it shows it, because ours may differ.
    return max(0.0, until - (parse_date(response.headers.get("date", "")) or now))
