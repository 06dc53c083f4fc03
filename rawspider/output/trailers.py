"""Finding the trailers (RFC 9112 section 7.1.2) in a chunked body, as it came off the wire."""

import re

_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]++(?=[\s;])")


class TrailerFinder:
    def __init__(self) -> None:
        self._found = False
        self._skip = 0  # Bytes of data left in this chunk.
        self._line = b""

    def start_in(self, data: bytes) -> int:
        """Where the chunks end in the next piece of the body: at its length, if they go on."""
        at = 0
        while at < len(data) and not self._found:
            if self._skip:
                step = min(self._skip, len(data) - at)
                self._skip, at = self._skip - step, at + step
                continue
            end = data.find(b"\n", at) + 1 or len(data)
            self._line += data[at:end]
            if self._line.endswith(b"\n"):
                line, self._line = self._line, b""
                if size := _CHUNK_SIZE.match(line):
                    self._skip = int(size[0], 16)
                    self._found = not self._skip
                elif line.strip():  # The last chunk is missing, and this may be a trailer.
                    self._found = True
                    return at
            at = end
        return at
