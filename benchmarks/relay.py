"""A long wire on loopback: a TCP relay that holds bytes back in each direction.

Bytes that are sent together arrive together, however many are in flight, as on a real link. A
server that sleeps for each request would hide what pipelining gains. Bandwidth is not limited.
"""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from benchmarks.nginx import HOST


@contextmanager
def relay(port: int, round_trip: float, core: int | None = None) -> Iterator[int]:
    """Yield a port that leads to `port`, `round_trip` seconds there and back."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def link(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError), closing(to_client):
            await asyncio.sleep(round_trip)  # The TCP handshake.
            from_server, to_server = await asyncio.open_connection(HOST, port)
            with closing(to_server):
                await asyncio.gather(
                    carry(from_client, to_client, to_server, round_trip / 2),
                    carry(from_server, to_server, to_client, round_trip / 2),
                )

    async def listen() -> None:
        with closing(await asyncio.start_server(link, sock=listener)):
            await stop.wait()

    def run() -> None:
        if core is not None:
            os.sched_setaffinity(0, {core})  # On Linux, 0 is this thread alone.
        asyncio.run(listen(), loop_factory=lambda: loop)

    # asyncio turns off Nagle's algorithm only on a socket that names its protocol.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind((HOST, 0))
    listener.listen()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


async def carry(
    source: asyncio.StreamReader,
    back: asyncio.StreamWriter,
    sink: asyncio.StreamWriter,
    delay: float,
) -> None:
    """Pass on each piece, and at last the end of the stream, `delay` seconds after it came."""
    clock = asyncio.get_running_loop().time
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(ConnectionError):
            while piece := await source.read(1 << 20):
                in_flight.put_nowait((clock() + delay, piece))
                with suppress(OSError):  # A wire holds back no acknowledgement of its own accord.
                    back.get_extra_info("socket").setsockopt(socket.SOL_TCP, socket.TCP_QUICKACK, 1)
        in_flight.put_nowait((clock() + delay, b""))

    async def deliver() -> None:
        with suppress(OSError):
            while True:
                due, piece = await in_flight.get()
                await asyncio.sleep(due - clock())
                if not piece or sink.is_closing():
                    return sink.write_eof()
                sink.write(piece)

    await asyncio.gather(receive(), deliver())
