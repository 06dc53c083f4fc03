"""Keeping Ctrl-C from landing in the middle of a record."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off SIGINT and SIGTERM until the block ends. A second one gets through at once."""
    handlers: dict[int, Any] = {}
    caught: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def put_off(number: int, frame: object) -> None:
        caught.append(number)
        restore()

    try:
        # Only the main thread runs handlers, and only one written in Python can raise.
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, put_off)
        yield
    finally:
        restore()
        if caught:
            handlers[caught[0]](caught[0], None)
