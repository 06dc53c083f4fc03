"""`--trace`: every wire event as a line of JSON, with its bytes in base64."""

import json
from binascii import b2a_base64

from rawspider.messages import WireEvent
from rawspider.output import Output
from rawspider.output.sink import Sink


class Trace(Output):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def wire(self, event: WireEvent) -> None:
        line = {"time": event.time, "connection": event.connection, "event": event.event}
        line |= event.details
        if event.event in ("send", "receive"):
            line["data"] = b2a_base64(event.data, newline=False).decode()
        self._sink.write(json.dumps(line) + "\n")

    def flush(self) -> None:
        self._sink.flush()

    def close(self) -> None:
        self._sink.close()
