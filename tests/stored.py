"""What the tests of stored crawls share: a site, its records, and a Redis of their own."""

import json
import socket
import subprocess
import time

from warcio.archiveiterator import ArchiveIterator

from tests.needs import program
from tests.server import links


def tree(pages, wait=0.0):
    """Routes for `/` and `/1` to `/pages-1`, each linking to two more and back to the root."""

    def route(request):
        number = int(request.target[1:] or 0)
        children = (f"/{child}" for child in (2 * number + 1, 2 * number + 2) if child < pages)
        return [wait, links("/", *children)]

    return {"*": route}


def urls_of(server, pages):
    return sorted(f"{server.origin}/{number or ''}" for number in range(pages))


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def urls_in(path):
    return sorted(record["url"] for record in records(path))


def archived(path):
    """The URL of each response, robots.txt aside. Every digest is checked."""
    with open(path, "rb") as file:
        urls = [
            record.rec_headers["WARC-Target-URI"]
            for record in ArchiveIterator(file, check_digests="raise")
            if record.raw_stream.read() is not None and record.rec_type == "response"
        ]
    return sorted(url for url in urls if not url.endswith("/robots.txt"))


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


class RedisServer:
    """On loopback. It saves its data only when `stop` is told to."""

    def __init__(self, folder, password=None):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self._command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--dir", str(folder), "--save", "", "--requirepass", password or ""]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        import redis

        assert self._process.poll() is None, "redis-server did not start"
        try:
            return self.run("PING")
        except redis.ConnectionError:
            return False

    def run(self, *command):
        import redis

        with redis.Redis.from_url(self.url, decode_responses=True, retry=None) as client:
            return client.execute_command(*command)

    def stop(self, save=False):
        if save:  # With writes held back, so that no worker gets in after the snapshot.
            self.run("CLIENT", "PAUSE", 10_000, "WRITE")
            self.run("SAVE")
        self._process.kill()
        self._process.wait()
