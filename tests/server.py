"""A loopback server whose replies are scripted, down to the byte.

A route is HTML text, the literal bytes of a reply, or a list of steps: bytes to write, seconds to
wait, or one of CLOSE, DROP, RESET and HANG. It may also be a function from the request to any of
these, or a generator of steps. The route "*" answers what no other does, robots.txt aside.
"""

import contextlib
import socket
import ssl
import struct
import threading
import time
from dataclasses import dataclass, field

CLOSE = object()  # Close properly: over TLS, with close_notify.
DROP = object()  # Send FIN, without close_notify.
RESET = object()  # Send RST.
HANG = object()  # Say no more until the client or the test gives up.


def reply(body=b"", status=200, headers=(), content_type="text/html; charset=utf-8"):
    """The bytes of a well-formed reply with a length."""
    body = body.encode() if isinstance(body, str) else body
    fields = [("Content-Type", content_type)] if content_type else []
    fields += headers.items() if isinstance(headers, dict) else headers
    fields.append(("Content-Length", len(body)))
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields)
    return f"HTTP/1.1 {status} Whatever\r\n{lines}\r\n".encode("latin-1") + body


def redirect(location, status=302, **headers):
    fields = {"Location": location} | {k.replace("_", "-"): v for k, v in headers.items()}
    return reply(status=status, headers=fields)


def links(*hrefs):
    return "".join(f'<a href="{href}">link</a>' for href in hrefs)


def in_turn(*routes):
    """A route that gives each of these once, and then the last for ever."""
    left = list(routes)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


@dataclass
class Peer:
    """One connection, with every byte of HTTP that crossed it."""

    number: int
    socket: socket.socket
    port: int  # The client's.
    read: bytearray = field(default_factory=bytearray)
    written: bytearray = field(default_factory=bytearray)
    resumed: bool = False
    client_certificate: dict | None = None
    closed: threading.Event = field(default_factory=threading.Event)


@dataclass
class Seen:
    """One request. The names in `headers` are in lower case."""

    method: str
    target: str
    headers: dict
    body: bytes
    raw: bytes
    peer: Peer
    time: float


class Server:
    def __init__(self, routes=(), tls=None, host="127.0.0.1"):
        self.routes = dict(routes)
        self.requests = []
        self.peers = []
        self.most_at_once = 0  # Requests being answered.
        self._at_once = 0
        self._tls = tls
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family, backlog=4096)
        self.port = self._listener.getsockname()[1]
        name = f"[{host}]" if ":" in host else host
        self.origin = f"{'https' if tls else 'http'}://{name}:{self.port}"
        self.url = self.origin + "/"
        self._threads = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def targets(self):
        """What was requested, in order, robots.txt aside."""
        return [seen.target for seen in self.requests if seen.target != "/robots.txt"]

    def seen(self, target):
        """The one request for this target."""
        (seen,) = (seen for seen in self.requests if seen.target == target)
        return seen

    def close(self):
        if self._stopping.is_set():
            return
        self._stopping.set()
        with socket.socket(self._listener.family) as nudge:
            nudge.connect(self._listener.getsockname())
            self._acceptor.join(5)
        self._listener.close()
        for peer in self.peers:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(peer.socket, socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join(5)

    def _accept(self):
        while True:
            sock, address = self._listener.accept()
            if self._stopping.is_set():
                return sock.close()
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
            self.peers.append(peer := Peer(len(self.peers) + 1, sock, address[1]))
            self._threads.append(threading.Thread(target=self._serve, args=[peer], daemon=True))
            self._threads[-1].start()

    def _serve(self, peer):
        with contextlib.suppress(OSError), peer.socket as sock:
            if self._tls:
                sock.do_handshake()
                peer.resumed, peer.client_certificate = sock.session_reused, sock.getpeercert()
            with sock.makefile("rb") as reader:
                while (request := self._read(reader, peer)) and self._answer(request):
                    pass
        peer.closed.set()

    def _read(self, reader, peer):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (line := reader.readline()):
                return None
            head += line
            peer.read += line
        first, *lines = head.decode("latin-1").split("\r\n")[:-2]
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        body = reader.read(int(headers.get("content-length", 0)))
        peer.read += body
        method, target, _ = first.split(" ")
        return Seen(method, target, headers, body, head + body, peer, time.monotonic())

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        counted = True
        try:
            for step in self._steps(request):
                # Once the reply has begun, the client may rightly start another request.
                if counted and isinstance(step, bytes):
                    counted = False
                    with self._lock:
                        self._at_once -= 1
                if self._stopping.is_set() or not self._take(step, request.peer):
                    return False
            return True
        finally:
            with self._lock:
                self._at_once -= counted

    def _steps(self, request):
        fallback = None if request.target == "/robots.txt" else self.routes.get("*")
        route = self.routes.get(request.target, fallback)
        while callable(route):
            route = route(request)
        route = reply("Not found", 404) if route is None else route
        for step in [route] if isinstance(route, str | bytes) else route:
            yield reply(step) if isinstance(step, str) else step

    def _take(self, step, peer):
        sock = peer.socket
        if isinstance(step, bytes):
            peer.written += step
            sock.sendall(step)
            return True
        if isinstance(step, int | float):
            return not self._stopping.wait(step)
        if step is HANG:
            while sock.recv(65536):
                pass
        elif step is RESET:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif step is CLOSE and isinstance(sock, ssl.SSLSocket):
            sock.settimeout(1)
            sock.unwrap()
        return False
