"""What a fleet is tried on: a Redis, and slow hosts that witness who asks for what, and when."""

import asyncio
import socket
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchmarks.tools import program

LATENCY = 0.02  # Seconds for each reply, so that requests to a host overlap if they can.


@contextmanager
def redis_server(folder: Path) -> Iterator[str]:
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(1000):
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.kill()


class Hosts:
    """Each has the pages `/0` to `/pages-1`, as a tree."""

    def __init__(self, pages: int) -> None:
        self.seeds: list[str] = []
        self.agents: defaultdict[str, list[str]] = defaultdict(list)  # By URL, in order.
        self.by_agent: Counter[str] = Counter()
        self.most_at_once = 0  # At any one host.
        self._at_once: Counter[str] = Counter()
        self._pages = pages

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                fields = dict(line.lower().split(": ", 1) for line in lines)
                host, agent, target = fields["host"], fields["user-agent"], first.split()[1]
                self._at_once[host] += 1
                self.most_at_once = max(self.most_at_once, self._at_once[host])
                body = ""
                if target != "/robots.txt":
                    self.agents[host + target].append(agent)
                    self.by_agent[agent] += 1
                    child = 4 * int(target[1:]) + 1
                    children = range(child, min(child + 4, self._pages))
                    body = "".join(f'<a href="/{number}">more</a>' for number in children)
                await asyncio.sleep(LATENCY)
                self._at_once[host] -= 1
                head = f"Content-Type: text/html\r\nContent-Length: {len(body)}"
                writer.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode())


@contextmanager
def slow_hosts(count: int, pages: int) -> Iterator[Hosts]:
    """Each on a loopback address of its own."""
    hosts, ended = Hosts(pages), threading.Event()
    listeners = [socket.create_server((f"127.80.1.{n + 1}", 0)) for n in range(count)]
    hosts.seeds = ["http://{}:{}/0".format(*listener.getsockname()) for listener in listeners]

    async def serve() -> None:
        servers = [await asyncio.start_server(hosts.answer, sock=each) for each in listeners]
        await asyncio.to_thread(ended.wait)
        for server in servers:
            server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield hosts
    finally:
        ended.set()
        thread.join()
