"""From a host name to its addresses. `getaddrinfo` blocks, so it runs in threads, off the loop."""

import ipaddress
import socket
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from time import monotonic

from rawspider.errors import FetchError
from rawspider.messages import Reach
from rawspider.wire.loop import Loop, Waiter
from rawspider.wire.tcp import out_of_descriptors

type Lookup = Callable[[str], Sequence[str]]
type Pinned = Mapping[tuple[str, int], Sequence[str]]

TTL = 60.0  # `getaddrinfo` hides the real one. This is curl's choice too.
MAX_ANSWERS = 4096
MAX_THREADS = 64


def system_lookup(host: str) -> list[str]:
    answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in answers]


@lru_cache(maxsize=1024)
def reach_of(address: str) -> Reach | None:
    """The class of an IP address, or None if this is not one."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return None
    if isinstance(ip, ipaddress.IPv6Address):
        if int(ip) >> 32 == 0x64_FF9B << 64:  # NAT64 (RFC 6052) leads to the IPv4 address inside.
            ip = ipaddress.IPv4Address(int(ip) & 0xFFFF_FFFF)
        elif ip.is_site_local:
            return Reach.PRIVATE
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    if ip.is_link_local:
        return Reach.LINK_LOCAL
    return Reach.PUBLIC if ip.is_global and not ip.is_multicast else Reach.PRIVATE


def self_evident(host: str) -> list[str] | None:
    """The addresses of a host that needs no lookup: a literal, or `localhost` (RFC 6761)."""
    if reach_of(host) is not None:
        return [host]
    if _top_label(host) == "localhost":
        return ["127.0.0.1", "::1"]
    return None


def _top_label(host: str) -> str:
    return host.removesuffix(".").rpartition(".")[2]


def within_reach(host: str, addresses: Sequence[str], reach: Reach) -> list[str]:
    """The addresses that a request may connect to. The address is judged, never the name."""
    if allowed := [address for address in addresses if (reach_of(address) or 0) <= reach]:
        return allowed
    where = host if host == addresses[0] else f"{host} ({addresses[0]})"
    if reach_of(addresses[0]) is Reach.LINK_LOCAL:
        problem = "a link-local address, and it is not a seed"
    else:
        problem = "a private address, and the seed that led to it is not (see --allow-private)"
    raise FetchError("private_address", f"{where} is {problem}")


class _Question:
    """One lookup, shared by all who want the same name."""

    def __init__(self, host: str) -> None:
        self.host = host
        self.expires = monotonic() + TTL
        self.answer: Sequence[str] | Exception | None = None
        self.waiters: list[Waiter] = []


class Resolver:
    def __init__(self, loop: Loop, pinned: Pinned, lookup: Lookup) -> None:
        self._loop = loop
        self._pinned = pinned
        self._lookup = lookup
        self._questions: OrderedDict[str, _Question] = OrderedDict()
        self._unasked: deque[_Question] = deque()
        self._asking: set[_Question] = set()
        self._answered = Waiter()
        self._answered.unattended = self._deliver

    async def resolve(self, host: str, port: int, deadline: float) -> tuple[Sequence[str], str]:
        """The host's addresses, and where they came from."""
        if addresses := self._pinned.get((host, port)) or self._pinned.get(("*", port)):
            return addresses, "pinned"
        if addresses := self_evident(host):
            return addresses, "literal"
        if _top_label(host) in ("invalid", "onion"):  # RFC 6761 and RFC 7686: do not even ask.
            raise FetchError("unknown_host", f"unknown host {host}")

        question = self._questions.get(host)
        if question is None or question.expires < monotonic():
            question = self._ask(host)
        source = "lookup" if question.answer is None else "cache"
        if question.answer is None:
            question.waiters.append(waiter := Waiter())
            while question.answer is None:
                await waiter.wait(deadline)

        match question.answer:
            case []:
                raise FetchError("unknown_host", f"unknown host {host}")
            case Exception() as error:
                question.expires = 0  # It may go better next time.
                if isinstance(error, OSError) and not out_of_descriptors(error):
                    raise FetchError("dns", f"could not look up {host}: {error.strerror or error}")
                raise error
            case addresses:
                return addresses, source

    def _ask(self, host: str) -> _Question:
        self._unasked.append(question := _Question(host))
        self._deliver()
        self._questions[host] = question
        self._questions.move_to_end(host)
        if len(self._questions) > MAX_ANSWERS:
            self._questions.popitem(last=False)
        return question

    def _deliver(self) -> None:
        """Wake those whose answers are in, and give the free threads new questions."""
        import threading

        for question in [each for each in self._asking if each.answer is not None]:
            self._asking.remove(question)
            while question.waiters:
                self._loop.wake(question.waiters.pop(0))
        while self._unasked and len(self._asking) < MAX_THREADS:
            self._asking.add(question := self._unasked.popleft())
            # A daemon, because a lookup cannot be cancelled and must not hold up the exit.
            threading.Thread(target=self._look_up, args=[question], daemon=True).start()

    def _look_up(self, question: _Question) -> None:
        try:
            addresses = list(self._lookup(question.host))
            # `connect` would look anything else up for itself, blocking and unjudged.
            if not all(isinstance(each, str) and reach_of(each) is not None for each in addresses):
                raise ValueError(f"resolver must return a list of IP addresses, not {addresses!r}")
            question.answer = addresses
        except socket.gaierror as error:
            question.answer = error if error.errno == socket.EAI_AGAIN else []
        except UnicodeError:  # A label is empty or too long.
            question.answer = []
        except Exception as error:
            question.answer = error
        self._loop.wake(self._answered)
        self._loop.interrupt()
