"""The least that fetches URLs with selectors and h11: h11_loop FILE CONNECTIONS.

It uses h11 as h11's manual does, and has no timeouts, retries, URL parser or output. All the URLs
in FILE have one plain HTTP origin, whose server keeps its connections open.
"""

import selectors
import socket
import sys

import h11


def fetch(urls: list[str], connections: int) -> None:
    authority = urls[0].split("/")[2]
    host, port = authority.split(":")
    targets = (url.removeprefix(f"http://{authority}") for url in urls)
    selector = selectors.DefaultSelector()

    def send_next(sock: socket.socket, http: h11.Connection) -> None:
        if target := next(targets, None):
            request = h11.Request(method="GET", target=target, headers=[("Host", authority)])
            sock.sendall(http.send(request) + http.send(h11.EndOfMessage()))
        else:
            selector.unregister(sock)
            sock.close()

    for _ in range(connections):
        sock, http = socket.create_connection((host, int(port))), h11.Connection(h11.CLIENT)
        selector.register(sock, selectors.EVENT_READ, (sock, http))
        send_next(sock, http)

    while selector.get_map():
        for key, _ in selector.select():
            sock, http = key.data
            http.receive_data(sock.recv(65536))
            while (event := http.next_event()) is not h11.NEED_DATA:
                if type(event) is h11.EndOfMessage:
                    http.start_next_cycle()
                    send_next(sock, http)
                    break


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        fetch(file.read().split(), int(sys.argv[2]))
