"""A crawl for `async for`: the same engine, stepped in a thread so that asyncio never blocks."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from rawspider.page import Page


class AsyncPages:
    """Not an async generator, for those are closed only some time after a `break`."""

    def __init__(self, pages: Generator[Page], stop: Callable[[], None]) -> None:
        self._pages = pages
        self._stop = stop
        self._thread = ThreadPoolExecutor(1, "rawspider")

    def __del__(self) -> None:
        """A bare `break` leaves nobody to await `aclose`, so close here and now."""
        with suppress(ValueError):  # The event loop was torn down in the middle of a step.
            self._pages.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Page:
        step = asyncio.get_running_loop().run_in_executor(self._thread, next, self._pages, None)
        try:
            page = await step
        except BaseException:
            await self.aclose()
            raise
        if page is None:
            raise StopAsyncIteration
        return page

    async def aclose(self) -> None:
        """End the crawl, and close its sockets and outputs."""
        self._stop()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._pages.close)
