"""`--trace` holds exactly the bytes that crossed each connection."""

import base64
import gzip
import json
import random
from collections import defaultdict

import pytest

from tests.server import CLOSE, links, redirect, reply

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
ROUTES = {
    "/": links("big", "chunks", "close", "gzip", "hop", "sloppy", "early", "extra", "cut"),
    "/big": reply(random.Random(1).randbytes(700_000), content_type="application/x-noise"),
    "/chunks": [CHUNKED + b"3\r\na", 0.02, b"bc\r\n0\r\nSet-Cookie: late=SECRET\r\n\r\n"],
    "/close": [b"HTTP/1.0 200 OK\r\n\r\nuntil the end", CLOSE],
    "/gzip": reply(gzip.compress(b"packed" * 99), headers={"Content-Encoding": "gzip"}),
    "/hop": redirect("/missing"),
    "/sloppy": [b"HTTP/1.1  200 OK\nSet-Cookie: id=SEC", 0.02, b"RET\nContent-Length : 1\n\nx"],
    "/early": b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply("late"),
    "/extra": reply("whole") + b"and more",
    "/cut": [reply("half a page")[:-4], CLOSE],
}


def streams(path):
    """What was sent and received, by the client's port."""
    ports, found = {}, defaultdict(lambda: {"send": b"", "receive": b""})
    for line in map(json.loads, path.read_text().splitlines()):
        assert list(line)[:3] == ["time", "connection", "event"]
        if line["event"] == "connected":
            ports[line["connection"]] = line["local_port"]
        elif "data" in line:
            found[ports[line["connection"]]][line["event"]] += base64.b64decode(line["data"])
    return found


@pytest.mark.parametrize("tls", [None, True])
@pytest.mark.parametrize("secret", [b"SECRET", b"******"])
def test_the_trace_equals_what_the_server_saw(serve, cli, cacert, tmp_path, tls, secret):
    server = serve(ROUTES, tls=tls)
    flags = ["--keep-secrets"] if secret == b"SECRET" else []
    flags += ["--cacert", cacert, "-H", "X-Mine: SECRET", "--retries", 0]
    assert cli("crawl", server.url, "--trace", "trace", *flags).returncode == 0
    assert len(server.targets) == 11
    assert streams(tmp_path / "trace") == {
        peer.port: {
            "send": peer.read.replace(b"SECRET", secret),
            "receive": peer.written.replace(b"SECRET", secret),
        }
        for peer in server.peers
    }


def test_a_failure_to_connect_is_traced(cli, dead_port, tmp_path):
    cli("get", f"127.0.0.1:{dead_port}", "--trace", "trace", "--retries", 0)
    lines = list(map(json.loads, (tmp_path / "trace").read_text().splitlines()))
    assert [line["event"] for line in lines] == ["resolve", "connect", "connect_failed", "end"]
    assert lines[-1]["error"]["kind"] == "connect"


def test_a_trace_that_cannot_be_written_is_named(serve, cli):
    done = cli("get", serve({"/": "fine"}).url, "--trace", "nowhere/trace")
    assert done.returncode == 1
    assert "cannot write nowhere/trace" in done.stderr
