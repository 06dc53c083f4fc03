"""Crawl depth first, with a frontier of your own: python custom_frontier.py URL"""

import sys
from collections import defaultdict

from rawspider import URL, Counts, Entry, Spider, Visit


class DepthFirstFrontier:
    """Newest first. It scans its queues, which is plain to read and fine for a small site."""

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.queues: defaultdict[str, list[Entry]] = defaultdict(list)
        self.news: set[str] = set()
        self.taken: list[Entry] = []
        self.done = 0

    def __contains__(self, identity: str) -> bool:
        return identity in self.seen

    def remember(self, identity: str) -> None:
        self.seen.add(identity)

    def add(self, entry: Entry) -> None:
        queue = self.queues[URL(entry.url).authority]
        if entry.identity in self.seen and not entry.repeats:
            same = (old for old in queue if old.identity == entry.identity and not old.repeats)
            if (old := next(same, None)) is None or old.level <= entry.level:
                return
            queue.remove(old)
        self.seen.add(entry.identity)
        self.push(entry)

    def push(self, entry: Entry) -> None:
        host = URL(entry.url).authority
        self.queues[host].append(entry)
        self.news.add(host)

    def hosts(self) -> set[str]:
        news, self.news = self.news, set()
        return news

    def take(self, host: str, level: int) -> Entry | None:
        queue = self.queues[host]
        entry = min(reversed(queue), key=lambda e: (e.level, -e.priority), default=None)
        if entry is None or entry.level > level:
            return None
        queue.remove(entry)
        self.taken.append(entry)
        return entry

    def finish(self, entry: Entry, visit: Visit | None) -> None:
        self.taken.remove(entry)
        self.done += visit is not None

    def release(self, entry: Entry) -> None:
        self.taken.remove(entry)
        self.push(entry)

    def counts(self) -> Counts:
        queued = [entry for queue in self.queues.values() for entry in queue]
        level = min((entry.level for entry in queued + self.taken), default=0)
        return Counts(len(queued), len(self.taken), self.done, level)


if __name__ == "__main__":
    for page in Spider(frontier=DepthFirstFrontier(), concurrency=1).crawl(sys.argv[1]):
        print("  " * page.depth + page.url.target)
