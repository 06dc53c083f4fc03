"""A seeded site whose server spoils one reply in five. Each page's right body is known."""

import gzip
import random
from collections import Counter

from tests.server import CLOSE, HANG, RESET, links, reply

FAULTS = ("reset", "stall", "cut", "bad_framing")
FAN_OUT = 20


class FaultySite:
    """A route for `Server`. What befalls a request depends on the seed, its page and its turn."""

    def __init__(self, size, seed):
        self.size = size
        self.seed = seed
        self.turns = Counter()
        self.faults = []

    def body(self, number):
        # Two pages link to each one. Both may fail, so a test gives every page as a seed too.
        children = range(number * FAN_OUT + 1, min((number + 2) * FAN_OUT + 1, self.size))
        rng = random.Random(f"{self.seed} {number}")
        filler = rng.randbytes(rng.choice([10, 500, 20_000])).hex()
        return f"{links(*children)}<p>{filler}".encode()

    def __call__(self, seen):
        number = int(seen.target[1:])
        self.turns[number] += 1
        rng = random.Random(f"{self.seed} {number} {self.turns[number]}")
        head, payload = self._frame(self.body(number), rng)
        if rng.random() >= 0.2:
            return [head + payload, *([CLOSE] if b"Connection: close" in head else [])]

        self.faults.append(fault := rng.choice(FAULTS))
        start = (head + payload)[: rng.choice([0, rng.randrange(len(head + payload))])]
        if fault == "bad_framing":
            return [rng.choice(self._misframed(self.body(number))), CLOSE]
        # A FIN in a body that ends with the connection cannot be told from its end.
        if fault == "reset" or (fault == "cut" and b"Connection: close" in head):
            return [start, RESET]
        return [start, CLOSE if fault == "cut" else HANG]

    @staticmethod
    def _frame(body, rng):
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
        if rng.random() < 0.3:
            head, body = head + b"Content-Encoding: gzip\r\n", gzip.compress(body, 1)
        framing = rng.choice(["length", "length", "chunked", "chunked", "close"])
        if framing == "length":
            return head + b"Content-Length: %d\r\n\r\n" % len(body), body
        if framing == "close":
            return head + b"Connection: close\r\n\r\n", body
        step = rng.randint(100, 5000)
        chunks = [body[at : at + step] for at in range(0, len(body), step)] + [b""]
        payload = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
        return head + b"Transfer-Encoding: chunked\r\n\r\n", payload

    @staticmethod
    def _misframed(body):
        chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        return [
            reply(body, headers={"Content-Length": len(body) - 1}),
            reply(body + b"more")[:-4],
            reply(body) + reply("a reply that nobody asked for"),
            chunked + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body) - 3, body),
            chunked + b"%x\n%b\n0\n\n" % (len(body), body),
            chunked + b"size\r\n" + body,
        ]
