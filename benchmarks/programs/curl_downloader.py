"""libcurl as a `Downloader`, so that under rawspider's spider only the transport differs."""

import os
import select
from io import BytesIO

import pycurl

from rawspider import End, FetchError, Headers, Reach, Request, Response

type Report = tuple[Request, Response | bytes | End]


class CurlDownloader:
    """For measuring against servers of your own: it does not judge `request.reach`."""

    def __init__(self, cacert: str | None = None) -> None:
        self._cacert = cacert
        self._multi = pycurl.CurlMulti()
        self._bell = os.eventfd(0)
        self._spare: list[pycurl.Curl] = []
        self._running: dict[pycurl.Curl, Request] = {}
        self._reports: list[Report] = []

    def start(self, request: Request) -> None:
        easy = self._spare.pop() if self._spare else self._new_handle()
        report, head = self._reports.append, BytesIO()

        def on_header(line: bytes) -> None:
            head.write(line)
            if not line.strip():
                report((request, _response(request, head.getvalue())))

        easy.setopt(pycurl.URL, request.url)
        easy.setopt(pycurl.HTTPHEADER, [": ".join(field) for field in request.headers])
        easy.setopt(pycurl.HEADERFUNCTION, on_header)
        easy.setopt(pycurl.WRITEFUNCTION, lambda data: report((request, data)))
        self._running[easy] = request
        self._multi.add_handle(easy)

    def _new_handle(self) -> pycurl.Curl:
        easy = pycurl.Curl()
        easy.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        easy.setopt(pycurl.BUFFERSIZE, 256 * 1024)
        easy.setopt(pycurl.PROXY, "")
        if self._cacert:
            easy.setopt(pycurl.CAINFO, self._cacert)
        return easy

    def poll(self, timeout: float) -> list[Report]:
        readers, writers, _ = self._multi.fdset()
        if (due := self._multi.timeout()) >= 0:
            timeout = min(timeout, due / 1000)
        ready = select.select([self._bell, *readers], writers, [], 0 if self._reports else timeout)
        if self._bell in ready[0]:
            os.eventfd_read(self._bell)
        self._multi.perform()
        _, succeeded, failed = self._multi.info_read()
        for easy in succeeded:
            self._end(easy, None)
        for easy, _, message in failed:
            self._end(easy, FetchError("connect", message))
        reports = self._reports.copy()
        self._reports.clear()
        return reports

    def _end(self, easy: pycurl.Curl, error: FetchError | None) -> None:
        self._multi.remove_handle(easy)
        self._spare.append(easy)
        self._reports.append((self._running.pop(easy), End(error)))

    def cancel(self, request: Request) -> None:
        for easy in [easy for easy, running in self._running.items() if running is request]:
            self._end(easy, FetchError("cancelled", "we did not want the rest"))

    def wake(self) -> None:
        os.eventfd_write(self._bell, 1)

    def close(self) -> None:
        for request in list(self._running.values()):
            self.cancel(request)


def _response(request: Request, head: bytes) -> Response:
    status_line, *lines = head.decode("latin-1").split("\r\n")[:-2]
    fields = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    status = int(status_line.split()[1])
    return Response(request, status, Headers.unchecked(fields), head=head, reach=Reach.PRIVATE)
