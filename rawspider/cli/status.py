"""`rawspider status`."""

import sys

from rawspider import status
from rawspider.cli.console import Arguments, UsageError
from rawspider.cli.progress import closing_summary
from rawspider.output.terminal import counted, printable


def run(options: Arguments) -> int:
    try:
        seeds, workers, finished, summary = status(options["state"])
    except (ValueError, ImportError) as error:
        raise UsageError(str(error)) from None
    if finished and not workers:
        standing = "finished"
    else:
        running = f"running, with {counted(workers, 'worker')}" if workers else "stopped"
        standing = f"{running}; {counted(summary.queued, 'URL')} to go"
    print(f"The crawl of {printable(seeds)} is {standing}.")
    print(closing_summary(summary, options.get("all", False), sys.stdout))
    return 0
