"""Headless Chromium, driven over the DevTools protocol on a pipe. It can reach only loopback.

with chromium() as browser:
    browser.open(path.as_uri())
    assert browser.evaluate("document.title") == "Home" and not browser.failed
"""

import base64
import json
import os
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress

from tests.needs import program

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]
# Chromium reads commands from descriptor 3 and answers on 4.
PLUMBING = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'


@contextmanager
def chromium(size=(1280, 900), patience=90):
    """A browser with one tab. It is killed when the block ends, or after `patience` seconds."""
    command = ["sh", "-c", PLUMBING, "sh", program("chromium"), *FLAGS]
    if os.geteuid() == 0:
        command.append("--no-sandbox")  # As root it will not start otherwise.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command += [f"--user-data-dir={profile}", "--window-size={},{}".format(*size)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        env = os.environ | {"TMPDIR": profile}
        with subprocess.Popen(command, start_new_session=True, env=env, **pipes) as process:

            def kill():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

            (watchdog := threading.Timer(patience, kill)).start()
            try:
                yield Browser(process)
            finally:
                watchdog.cancel()
                kill()


class Browser:
    def __init__(self, process):
        self._process = process
        self._unread = b""
        self._count = 0
        self._session = {}
        self._events = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **parameters):
        """Send any command of the protocol, and return its result."""
        self._count += 1
        command = {"id": self._count, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._count:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read(1 << 20)
            assert data, "Chromium has gone, or took too long"
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\0")
        self._events.append(message := json.loads(line))
        return message

    def _heard(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def open(self, url):
        """Go to a URL, and wait until it has loaded."""
        self._events.clear()
        self.call("Page.navigate", url=url)
        while not self._heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script):
        """The value of a JavaScript expression in the page."""
        outcome = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def screenshot(self):
        """The window, as the bytes of a PNG file."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def _requests(self):
        sent = self._heard("Network.requestWillBeSent")
        return {each["requestId"]: each["request"]["url"] for each in sent}

    @property
    def requested(self):
        """The URLs that the page has asked for since `open`."""
        return list(self._requests().values())

    @property
    def failed(self):
        """Those of them that could not be loaded."""
        requests = self._requests()
        return [requests.get(each["requestId"]) for each in self._heard("Network.loadingFailed")]

    @property
    def errors(self):
        """The exceptions that the page's scripts did not catch."""
        return [each["exceptionDetails"] for each in self._heard("Runtime.exceptionThrown")]
