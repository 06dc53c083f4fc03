"""--warc, judged by warcio and by the bytes that the server read and wrote."""

import gzip
import io
import signal
import subprocess
import sys
import tracemalloc
import zlib
from typing import NamedTuple

import pytest
from warcio.archiveiterator import ArchiveIterator

from rawspider import Spider, get
from tests.awkward import OK, REPLIES, SECRETS, awkward_site, use_every_secret
from tests.server import HANG, links, reply


class Record(NamedTuple):
    fields: dict
    block: bytes
    offset: int


def read(path, kind=None):
    """The records, once `warcio check` has verified the digests of each."""
    command = [sys.executable, "-c", "from warcio.cli import main; main()", "check", "-v", path]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    with open(path, "rb") as file:
        reader = ArchiveIterator(file, no_record_parse=True)
        records = [
            Record(dict(one.rec_headers.headers), one.raw_stream.read(), reader.get_record_offset())
            for one in reader
        ]
    assert checked.stdout.count("digest pass") == len(records)
    return [record for record in records if kind in (None, record.fields["WARC-Type"])]


def by_target(records, kind):
    wanted = (record for record in records if record.fields["WARC-Type"] == kind)
    return {"/" + one.fields["WARC-Target-URI"].split("/", 3)[3]: one for one in wanted}


@pytest.mark.parametrize(("name", "tls"), [("a.warc", False), ("a.warc.gz", True)])
def test_records_hold_the_original_bytes(serve, cacert, tmp_path, name, tls):
    server = serve(awkward_site(), tls=tls)
    Spider(warc=tmp_path / name, retries=0, cacert=cacert).run(server.url)
    info, *records = read(tmp_path / name)
    requests, responses = by_target(records, "request"), by_target(records, "response")

    assert (info.fields["WARC-Type"], info.fields["WARC-Filename"]) == ("warcinfo", name)
    assert len({record.fields["WARC-Record-ID"] for record in records}) == len(records)
    for target, steps in REPLIES.items():
        request, response = requests[target], responses[target]
        assert request.block in [seen.raw for seen in server.requests if seen.target == target]
        assert response.block == steps[0]
        assert response.fields["WARC-Concurrent-To"] == request.fields["WARC-Record-ID"]
        assert response.fields["WARC-Warcinfo-ID"] == info.fields["WARC-Record-ID"]
        assert response.fields["WARC-IP-Address"] == "127.0.0.1"
    assert responses["/extra"].block == reply("body")
    assert "/mute" not in responses
    assert b"rawspider-error: empty_reply " in by_target(records, "metadata")["/mute"].block

    cuts = {target: one.fields.get("WARC-Truncated") for target, one in responses.items()}
    assert {target: cut for target, cut in cuts.items() if cut} == {
        "/cut": "disconnect",
        "/cut-head": "disconnect",
        "/reset": "disconnect",
        "/not-http": "unspecified",
        "/lengths": "unspecified",
    }
    unsure = {name for name, one in responses.items() if "WARC-Payload-Digest" not in one.fields}
    assert unsure == {"/interim", "/junk", "/blank-inside", "/cut-head", "/not-http"}


def test_each_record_is_a_gzip_member_and_a_place_to_cut(serve, tmp_path):
    path, server = tmp_path / "a.WARC.GZ", serve({"/": links("/a"), "/a": "A"})
    Spider(warc=path).run(server.url)
    data, records = path.read_bytes(), read(path)
    assert len(records) == 7
    for record in records:
        member = zlib.decompressobj(31).decompress(data[record.offset :])
        assert member.startswith(b"WARC/1.1\r\n") and member.endswith(record.block + b"\r\n\r\n")
    path.write_bytes(data[: records[3].offset] + data)
    assert len(read(path)) == 10


def test_limits_are_named(serve, tmp_path):
    server = serve({"/big": [OK + b"\r\n" + bytes(9000), HANG], "/slow": [OK + b"\r\na", HANG]})
    spider = Spider(warc=tmp_path / "a.warc", max_body=1000, timeout=0.2, retries=0)
    spider.run(server.url + "big", server.url + "slow")
    responses = by_target(read(tmp_path / "a.warc"), "response")
    assert responses["/big"].fields["WARC-Truncated"] == "length"
    assert responses["/slow"].fields["WARC-Truncated"] == "time"


def test_ctrl_c_leaves_a_valid_archive(serve, cli, tmp_path):
    def stall(request):
        yield OK + b"Content-Length: 99\r\n\r\nthe start"
        yield 0.2
        process.send_signal(signal.SIGINT)
        yield HANG

    server = serve({"/": links("/stall"), "/stall": stall})
    with cli.start("crawl", server.url, "--warc", "a.warc.gz") as process:
        process.communicate(timeout=30)
    assert process.returncode == 130
    last = read(tmp_path / "a.warc.gz", "response")[-1]
    assert last.block.endswith(b"the start") and last.fields["WARC-Truncated"] == "unspecified"


def test_ctrl_c_in_the_middle_of_a_record_takes_it_back(serve, tmp_path):
    class Interrupting(io.FileIO):
        armed = True

        def write(self, data):
            if self.armed and self.tell() > 100_000:
                self.armed = False
                signal.raise_signal(signal.SIGINT)
            return super().write(data)

    server = serve(REPLIES)
    with Interrupting(tmp_path / "a.warc", "w") as file, pytest.raises(KeyboardInterrupt):
        get(server.url + "large", warc=file)
    assert [record.fields["WARC-Type"] for record in read(tmp_path / "a.warc")] == [
        "warcinfo",
        "request",
    ]


@pytest.mark.parametrize("output", ["warc", "har", "report"])
def test_large_bodies_are_not_held(serve, tmp_path, output):
    head, piece = OK + b"Content-Length: 32000000\r\n\r\n", bytes(1_000_000)

    def pour(request):
        for step in [head, *[piece] * 32]:
            yield step
            request.peer.written.clear()

    server = serve({"/": pour, "/warm": "up"})
    get(server.url + "warm", **{output: tmp_path / "out"})
    tracemalloc.start()
    try:
        options = {output: tmp_path / "out", "save": tmp_path / "site", "follow_links": False}
        (visit,) = Spider(**options).run(server.url)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert visit.size == 32_000_000 and peak < 12_000_000


@pytest.mark.parametrize("keep", [False, True])
def test_no_secret_is_in_any_output_unless_asked_for(serve, tmp_path, keep):
    paths = {"warc": tmp_path / "a.warc.gz", "har": tmp_path / "a.har", "report": tmp_path / "a"}
    use_every_secret(serve, keep_secrets=keep, **paths)
    assert read(paths["warc"])
    warc = gzip.decompress(paths["warc"].read_bytes()).decode()
    har, report = paths["har"].read_text(), paths["report"].read_text()
    found = [[secret for secret in SECRETS if secret in text] for text in (warc, har, report)]
    # The password is sent only in base 64, and HAR has no place for trailers.
    assert found == ([SECRETS[1:], SECRETS[1:-1], SECRETS[1:]] if keep else [[], [], []])


def test_no_proxy_password_or_address_is_in_any_output(serve, tmp_path):
    proxy = serve({"*": "by proxy"})
    paths = {"warc": tmp_path / "a.warc", "har": tmp_path / "a.har", "report": tmp_path / "a"}
    page = get("http://a.test/", proxy=proxy.origin.replace("//", "//me:hush-hush@"), **paths)
    credentials = proxy.requests[0].headers["proxy-authorization"].split()[1]
    assert page.text == "by proxy"
    for text in (path.read_text() for path in paths.values()):
        assert "Proxy-Authorization" in text
        assert credentials not in text and "hush-hush" not in text and "127.0.0.1" not in text
