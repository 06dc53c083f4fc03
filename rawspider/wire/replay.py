"""The downloader that takes its replies from a WARC file. It opens no socket."""

from collections.abc import Coroutine
from contextlib import closing
from threading import TIMEOUT_MAX, Event
from time import monotonic

from rawspider.errors import FetchError
from rawspider.headers import Headers
from rawspider.messages import End, Report, Request, Response, Timings
from rawspider.wire.archive import Archive, Capture
from rawspider.wire.downloader import cancellation
from rawspider.wire.http11 import Reply
from rawspider.wire.request import head_of
from rawspider.wire.stored import StoredConnection, pause


class ReplayDownloader:
    """See `Downloader`. Requests are answered in turn, as if on one connection."""

    def __init__(self, path: str, wire_events: bool = False) -> None:
        self._archive = Archive(path)
        self._reports: list[Report] = []
        self._listener = self._reports.append if wire_events else None
        self._tasks: dict[Request, Coroutine[None, None, None]] = {}
        self._served = 0
        self._bell = Event()

    def start(self, request: Request) -> None:
        capture = self._archive.take(request)
        if capture is None and request.url.target == "/robots.txt":
            # An archive made without robots.txt is like a site with none. An error here would
            # forbid the whole origin (RFC 9309 section 2.3.1.4).
            absent = Response(request, 404, Headers(), "Not In The Archive")
            self._reports += (request, absent), (request, End())
            return
        self._tasks[request] = self._exchange(request, capture or _lacking(request))
        self._step(request)

    def _step(self, request: Request, error: FetchError | None = None) -> None:
        task = self._tasks[request]
        try:
            task.throw(error) if error else task.send(None)
        except StopIteration:
            del self._tasks[request]
        except BaseException:  # Ctrl-C, which has ended the task too.
            del self._tasks[request]
            raise

    async def _exchange(self, request: Request, capture: Capture) -> None:
        try:
            await pause()  # Until its turn.
        except FetchError as cancelled:
            self._reports.append((request, End(cancelled, sent=False)))
            return

        began, error = monotonic(), None
        with closing(self._archive.pieces(capture)) as pieces:
            connection = StoredConnection(request, pieces, self._listener)
            reply = Reply(connection, request)
            try:
                await self._converse(connection, request, reply, capture.sent)
            except FetchError as failure:
                error = failure

        notes = list(dict.fromkeys((*capture.notes, *reply.notes)))
        first_byte = reply.first_byte - began if reply.first_byte else 0.0
        timings = Timings(first_byte=first_byte, total=monotonic() - began)
        for name in notes:
            connection.tell("note", name=name)
        connection.tell_of_end(error, connection.received, reply.size, timings, again=False)
        number = connection.number if capture.sent else None
        end = End(
            error, notes, timings, number, 0, connection.received, capture.sent, reply.trailers
        )
        self._reports.append((request, end))

    async def _converse(
        self, connection: StoredConnection, request: Request, reply: Reply, sent: bool
    ) -> None:
        if sent and self._listener:
            url = str(request.url)
            connection.tell("request", method=request.method, url=url, reused=self._served)
            connection.send(head_of(request, None), "head")
            if request.body:
                connection.send(request.body, "body")
            self._served += 1
        response = await reply.read_head()
        reply.tell_of_head(response)
        self._reports.append((request, response))
        await reply.read_body(self._reports.append)

    def poll(self, timeout: float) -> list[Report]:
        for request in list(self._tasks):
            self._step(request)
            if request in self._tasks:
                break
        if not (self._reports or self._tasks) and self._bell.wait(min(timeout, TIMEOUT_MAX)):
            self._bell.clear()
        reports = self._reports.copy()
        self._reports.clear()
        return reports

    def cancel(self, request: Request) -> None:
        if request in self._tasks:
            self._step(request, cancellation())

    def wake(self) -> None:
        self._bell.set()

    def close(self) -> None:
        for request in list(self._tasks):
            self.cancel(request)


def _lacking(request: Request) -> Capture:
    capture = Capture(request.url, "")
    capture.error = FetchError("not_archived", f"the archive has no reply to this {request.method}")
    return capture
