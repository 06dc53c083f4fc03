"""Crawl a folder of HTML with no server, through a downloader of your own.

python custom_downloader.py FOLDER
"""

import mimetypes
import sys
from pathlib import Path
from threading import Event
from urllib.parse import unquote

from rawspider import End, Headers, Request, Response, Spider


class FolderDownloader:
    """Answers every request from a folder, at once."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.reports: list[tuple[Request, Response | bytes | End]] = []
        self.woken = Event()

    def start(self, request: Request) -> None:
        path = (self.folder / unquote(request.url.path).lstrip("/")).resolve()
        path = path / "index.html" if path.is_dir() else path
        if path.is_relative_to(self.folder) and path.is_file():
            media_type = mimetypes.guess_file_type(path)[0] or "application/octet-stream"
            response = Response(request, 200, Headers({"Content-Type": media_type}))
            self.reports += (request, response), (request, path.read_bytes())
        else:
            self.reports.append((request, Response(request, 404, Headers())))
        self.reports.append((request, End()))

    def poll(self, timeout: float) -> list[tuple[Request, Response | bytes | End]]:
        if not self.reports:
            self.woken.wait(timeout)
            self.woken.clear()
        reports, self.reports = self.reports, []
        return reports

    def cancel(self, request: Request) -> None:
        """Every exchange has ended by the time that anyone could cancel it."""

    def wake(self) -> None:
        self.woken.set()

    def close(self) -> None:
        self.reports.clear()


if __name__ == "__main__":
    for page in Spider(downloader=FolderDownloader(sys.argv[1])).crawl("http://folder.invalid/"):
        print(page.status, page.url.path)
