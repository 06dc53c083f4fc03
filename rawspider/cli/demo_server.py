"""The server's side of HTTP/1.1 (RFC 9112), just enough to serve the demo site on loopback.

A thread for each connection reads a request, writes the bytes that the site gives it, and goes
round again. Pipelining needs no more than that: the next request is waiting in the buffer.
"""

import selectors
import socket
import struct
import threading
from contextlib import suppress
from typing import Self

import h11

from rawspider.cli.demo_site import Asked, DemoSite, Reply, refusal

IDLE = 60.0  # Seconds: time enough to type a request by hand.
PAUSE = 0.1  # Seconds between the pieces of a body: enough for each to arrive in its own read.
LINGER = 1.0  # Seconds for which a closing connection is drained.
MAX_BODY = 1024 * 1024  # The only form on the site is a login.


class DemoServer:
    """Serves the demo site on 127.0.0.1 for the length of a `with` block. `url` is its home page.

    Port 0 takes any free port. Entering raises `OSError` if the port cannot be had.
    """

    url: str

    def __init__(self, port: int = 0) -> None:
        if not 0 <= port <= 65535:
            raise ValueError(f"a port is from 0 to 65535, not {port}")
        self._port = port

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", self._port))
        self._listener.setblocking(False)
        authority = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"http://{authority}/"
        self._site = DemoSite(authority)
        self._stopping = threading.Event()
        self._bell, self._bell_push = socket.socketpair()  # Wakes the thread that accepts.
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="demo server", daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._bell_push.close()
        self._acceptor.join()
        self._listener.close()
        self._bell.close()
        for sock, thread in self._connections.items():
            with suppress(OSError):  # Its thread may have closed it already.
                sock.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._bell, selectors.EVENT_READ)
            while selector.select() and not self._stopping.is_set():
                try:
                    sock, _ = self._listener.accept()
                except OSError:  # The client gave up first, or no file descriptor is free.
                    self._stopping.wait(PAUSE)
                    continue
                self._connections = {s: t for s, t in self._connections.items() if t.is_alive()}
                thread = threading.Thread(target=self._serve, args=(sock,), daemon=True)
                self._connections[sock] = thread
                thread.start()

    def _serve(self, sock: socket.socket) -> None:
        with sock, suppress(OSError):  # The client went away, or was idle for too long.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.settimeout(IDLE)
            unread = b""
            try:
                while found := _read_request(sock, unread):
                    asked, unread = found
                    reply = self._site.answer(asked)
                    self._write(sock, reply, with_body=asked.method != "HEAD")
                    if reply.then == "reset":
                        self._reset(sock)
                        return
                    if reply.then == "close" or asked.is_last:
                        break
                    sock.settimeout(reply.idle or IDLE)
            except h11.RemoteProtocolError as error:
                self._write(sock, refusal(error.error_status_hint, str(error)), with_body=True)
            _close_gently(sock)

    def _write(self, sock: socket.socket, reply: Reply, *, with_body: bool) -> None:
        first, *rest = reply.pieces if with_body else [b""]
        sock.sendall(reply.head + first)
        for piece in rest:
            self._stopping.wait(PAUSE)
            sock.sendall(piece)

    def _reset(self, sock: socket.socket) -> None:
        """Make the coming close send RST instead of FIN, once the client has had time to read."""
        self._stopping.wait(PAUSE)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _read_request(sock: socket.socket, unread: bytes) -> tuple[Asked, bytes] | None:
    """The next request and the bytes that came after it, or None if the client has closed."""
    # h11 would want to write the reply too, so each request gets a parser of its own.
    parser = h11.Connection(h11.SERVER)
    if unread:
        parser.receive_data(unread)
    body = b""
    while True:
        match parser.next_event():
            case h11.Request() as head:
                if parser.they_are_waiting_for_100_continue:
                    sock.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            case h11.Data(data=data):
                body += data
                if len(body) > MAX_BODY:
                    raise h11.RemoteProtocolError(f"the body is over {MAX_BODY} bytes", 413)
            case h11.EndOfMessage():
                return Asked.from_h11(head, body), parser.trailing_data[0]
            case h11.ConnectionClosed():
                return None
            case _:
                parser.receive_data(sock.recv(65536))


def _close_gently(sock: socket.socket) -> None:
    """Closing with requests unread sends RST, which can erase the last reply (RFC 9112, 9.6)."""
    sock.shutdown(socket.SHUT_WR)
    sock.settimeout(LINGER)
    while sock.recv(65536):
        pass
