"""`rawspider demo`."""

import time
from contextlib import ExitStack

from rawspider.cli.console import Arguments, Failure, UsageError, tell
from rawspider.cli.crawl import crawl
from rawspider.cli.demo_server import DemoServer


def run(options: Arguments) -> int:
    serve, port = options.pop("serve", False), options.pop("port", 0)
    with ExitStack() as stack:
        try:
            server = stack.enter_context(DemoServer(port))
        except ValueError as error:
            raise UsageError(str(error)) from None
        except OSError as error:
            raise Failure(f"cannot listen on port {port}: {str(error.strerror).lower()}") from None
        if not serve:
            options.setdefault("proxy", None)  # A proxy elsewhere cannot reach our loopback.
            return crawl([server.url], options)
        print(server.url, flush=True)
        tell("serving the demo site; Ctrl-C stops it")
        while True:
            time.sleep(3600)
