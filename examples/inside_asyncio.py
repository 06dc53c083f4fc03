"""Run two crawls at once in an asyncio program: python inside_asyncio.py DEMO_URL"""

import asyncio
import sys

from rawspider import Spider


async def measure(url: str) -> None:
    sizes = [page.size async for page in Spider(scope="prefix").acrawl(url)]
    print(f"{url}: {len(sizes)} pages, {sum(sizes)} bytes")


async def main() -> None:
    await asyncio.gather(measure(sys.argv[1]), measure(sys.argv[1] + "catalogue/"))


asyncio.run(main())
