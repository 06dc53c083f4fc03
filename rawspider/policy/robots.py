"""The Robots Exclusion Protocol (RFC 9309), with Crawl-delay, Sitemap and X-Robots-Tag.

Patterns are given to `re` as text, so a crawl that meets no robots.txt never compiles them.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rawspider.errors import FetchError

# Section 2.5 asks a crawler to parse at least 500 KiB.
MAX_SIZE = 512 * 1024

# Wildcards in the rules for one agent. Large real files have hundreds.
MAX_WILDCARDS = 20_000

# Characters compared, at the very worst, to judge one target: a few milliseconds. It takes both
# a long target and many wildcard rules that resemble it to pass this; the target is then refused.
_MAX_STEPS = 1 << 22

# What it costs to try a rule at all, as the length of a target that would cost as much.
_OVERHEAD = 256

# A wildcard rule is filed under this many characters that each target it matches must contain.
_CLUE_SIZE = 4

# How far into a piece of a rule to look for a rare clue. Real pieces are shorter.
_CLUE_REACH = 64

# Section 2.2.1. A product token has no digits, so "MJ12bot" is read as "MJ" wherever it stands.
_TOKEN = r"[A-Za-z_-]+"

# In X-Robots-Tag these stand before a colon, and yet name no agent.
_SETTINGS = ("max-image-preview", "max-snippet", "max-video-preview", "unavailable_after")


class _Rule(NamedTuple):
    """An Allow or Disallow line, cut at its wildcards."""

    rank: tuple[int, bool]  # Section 2.2.2: the longest wins, and Allow wins a tie.
    start: str
    pieces: tuple[str, ...]
    anchored: bool

    def matches(self, target: str) -> bool:
        """Taking each piece at its first place is always right, so nothing is tried twice."""
        if not target.startswith(self.start):
            return False
        position = len(self.start)
        if self.anchored and not self.pieces:
            return position == len(target)
        if self.anchored and not target.endswith(self.pieces[-1]):
            return False
        for piece in self.pieces:
            position = target.find(piece, position)
            if position < 0:
                return False
            position += len(piece)
        return True


class Rules:
    """What one robots.txt asks of one agent. `Rules()` allows everything."""

    __slots__ = ("delay", "sitemaps", "_by_start", "_start_sizes", "_by_clue")

    def __init__(
        self,
        rules: Iterable[_Rule] = (),
        delay: float | None = None,
        sitemaps: Iterable[str] = (),
    ) -> None:
        self.delay = delay
        self.sitemaps = list(sitemaps)
        self._by_start: dict[str, list[_Rule]] = {}
        self._by_clue: dict[str, list[_Rule]] = {}
        for rule in rules:
            if clues := [clue for piece in rule.pieces for clue in _clues(piece[:_CLUE_REACH])]:
                rarest = min(clues, key=lambda clue: len(self._by_clue.get(clue, ())))
                self._by_clue.setdefault(rarest, []).append(rule)
            else:
                self._by_start.setdefault(rule.start, []).append(rule)
        self._start_sizes = sorted(set(map(len, self._by_start)))

    def allows(self, target: str) -> bool:
        """Whether the agent may fetch `target`, the path and query of a normalised URL."""
        if not (self._by_start or self._by_clue) or target == "/robots.txt":
            return True
        escaped = _escape(target).replace("*", "%2A")
        best = (0, True)
        for spelling in {escaped, _unescape(escaped)}:
            steps = 0
            for rule in self._candidates(spelling):
                if rule.pieces:
                    steps += sum(map(len, rule.pieces), 1) * (len(spelling) + _OVERHEAD)
                    if steps > _MAX_STEPS:
                        return False
                if rule.rank > best and rule.matches(spelling):
                    best = rule.rank
        return best[1]

    def _candidates(self, target: str) -> Iterator[_Rule]:
        """The few rules that could match, found without looking at the others."""
        for size in self._start_sizes:
            if size > len(target):
                break
            if rules := self._by_start.get(target[:size]):
                yield from rules
        if self._by_clue:
            for clue in self._by_clue.keys() & _clues(target):
                yield from self._by_clue[clue]


class _Group:
    """The lines of all the groups that name one agent, merged (section 2.2.1)."""

    def __init__(self) -> None:
        self.patterns: list[tuple[str, bool]] = []
        self.delays: list[float] = []


def parse(body: bytes, agent: str) -> Rules:
    """The rules for the product token `agent`. A body of MAX_SIZE or more is taken as cut."""
    agent = agent.lower()
    groups: dict[str, _Group] = {}
    current: set[_Group] = set()
    had_rule = False
    sitemaps: dict[str, None] = {}
    for key, value in _records(body):
        match key:
            case "user-agent":
                # Only a rule ends a run of these lines; no other record may (section 2.2.4).
                if had_rule:
                    current, had_rule = set(), False
                name = _agent_named(value)
                if name and name in (agent, "*"):
                    current.add(groups.setdefault(name, _Group()))
            case "allow" | "disallow":
                had_rule = True
                for group in current:
                    group.patterns.append((value, key == "allow"))
            case "crawl-delay" if (delay := _seconds(value)) is not None:
                for group in current:
                    group.delays.append(delay)
            case "sitemap" if value:
                sitemaps[value] = None

    group = groups.get(agent) or groups.get("*") or _Group()
    rules = dict.fromkeys(_rule(pattern, allow) for pattern, allow in group.patterns if pattern)
    if sum(len(rule.pieces) for rule in rules) > MAX_WILDCARDS:
        raise FetchError("robots", f"robots.txt has more than {MAX_WILDCARDS:,} wildcards")
    return Rules(rules, max(group.delays, default=None), sitemaps)


def product_token(user_agent: str) -> str:
    """The name by which robots.txt addresses the crawler that sends this User-Agent."""
    name = re.split(r"(?i)compatible;", user_agent, maxsplit=1)[-1]
    match = re.match(_TOKEN, name.lstrip())
    return match[0] if match else ""


def header_forbids_following(values: Iterable[str], agent: str) -> bool:
    """Whether these X-Robots-Tag values say `nofollow` or `none` to `agent` or to everyone."""
    for value in values:
        applies = True
        for directive in value.lower().split(","):
            if prefix := re.match(r"\s*([\w*-]+)\s*:", directive):
                if prefix[1] in _SETTINGS:
                    continue
                applies = _agent_named(prefix[1]) in (agent.lower(), "*")
                directive = directive[prefix.end() :]
            words = directive.split()
            if applies and (words == ["none"] or "nofollow" in words):
                return True
    return False


def _records(body: bytes) -> Iterator[tuple[str, str]]:
    """Each line's key, in lower case, and its value, with bytes past ASCII percent-encoded."""
    if len(body) >= MAX_SIZE:
        # Half a rule says something else than the whole.
        body = body[: max(body.rfind(end, 0, MAX_SIZE) for end in b"\r\n") + 1]
    for byte in b"\xef", b"\xbb", b"\xbf":  # A byte order mark, even a cut one.
        body = body.removeprefix(byte)
    text = re.sub(r"[^\t\n\r -~]", _percent_encode, body.decode("latin-1"))
    # The colon may be missing: it is clear what "Disallow /" means.
    for key, value in re.findall(
        r"(?m)^[ \t]*+([A-Za-z-]++)(?:[ \t]*+:|[ \t])([^#\n]*+)", text.replace("\r", "\n")
    ):
        yield key.lower(), value.strip()


def _agent_named(value: str) -> str:
    """The token that opens a User-agent line, which may go on with a version or a comment."""
    match = re.match(rf"{_TOKEN}|\*(?!\S)", value)
    return match[0].lower() if match else ""


def _seconds(value: str) -> float | None:
    try:
        seconds = float(value)
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def _rule(pattern: str, allow: bool) -> _Rule:
    anchored = pattern.endswith("$")
    escaped = _escape(pattern.removesuffix("$"))
    plain = _unescape(escaped)
    # Crawlers disagree on whether the rule "/%7Ea" covers the target "/~a". So take the careful
    # reading: it does when it forbids, and it does not when it allows.
    start, *pieces = re.split(r"\*+", escaped if allow else plain)
    return _Rule((len(plain) + anchored, allow), start, tuple(pieces), anchored)


def _clues(text: str) -> list[str]:
    return [text[i : i + _CLUE_SIZE] for i in range(len(text) - _CLUE_SIZE + 1)]


def _escape(text: str) -> str:
    """Give one spelling to escapes, and to the characters that only some writers escape."""
    if "%" in text:
        text = re.sub(r"%[0-9A-Fa-f]{2}", lambda match: match[0].upper(), text)
    return re.sub(r"""[ "$'<>\[\\\]^`{|}]""", _percent_encode, text)


def _unescape(text: str) -> str:
    """Undo the escapes that change no meaning (section 2.2.2). "%2F" in a path is not one."""
    if "%" not in text:
        return text
    unreserved = r"%(2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)"
    text = re.sub(unreserved, lambda match: chr(int(match[1], 16)), text)
    path, mark, query = text.partition("?")
    return path + mark + query.replace("%3A", ":").replace("%2F", "/")


def _percent_encode(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
