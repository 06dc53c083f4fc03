"""Content codings: what servers really send, and what a hostile one might."""

import gzip
import random
import subprocess
import sys
import tracemalloc
import zlib
from compression import zstd

import brotli
import pytest

from rawspider.content.decompress import MAX_CODINGS, Decompressor, accept_encoding
from rawspider.errors import FetchError

MIB = 1024 * 1024
PAGE = b"<!DOCTYPE html>" + b"".join(b"<a href=/%d>link</a>\n" % n**3 for n in range(200))
PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(700)


def raw_deflate(data):
    return zlib.compress(data, wbits=-15)


def checked_zstd(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


def quick_brotli(data):
    return brotli.compress(data, quality=2)


def gz(data):
    return gzip.compress(data, mtime=0)


FORMATS = [
    ("gzip", gz),
    ("deflate", zlib.compress),
    ("deflate", raw_deflate),
    ("zstd", checked_zstd),
    ("br", quick_brotli),
]
each_format = pytest.mark.parametrize(("coding", "compress"), FORMATS)


def decode_reads(codings, reads):
    notes, pieces, message = [], [], None
    decompressor = Decompressor(codings, notes)
    try:
        for data in reads:
            pieces.extend(decompressor.feed(data))
        pieces.extend(decompressor.close())
    except FetchError as error:
        assert error.kind == "decoding"
        message = error.message
    assert all(type(piece) is bytes and 0 < len(piece) <= MIB for piece in pieces)
    return b"".join(pieces), sorted(notes), message


def decode(codings, data):
    """The body, notes and error message, which must not depend on where the reads fall."""
    whole = decode_reads(codings.split(), [data])
    rng = random.Random(len(data))
    for _ in range(3):
        cuts = sorted(rng.choices(range(len(data) + 1), k=rng.choice([1, 3, 20])))
        reads = [bytearray(data[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert decode_reads(codings.split(), reads) == whole
    if len(data) < 5000:
        assert decode_reads(codings.split(), [bytes([byte]) for byte in data]) == whole
    return whole


def gzip_with_long_header(data):
    extra, comment = b"\x04\x00abcd", b"c" * 3000 + b"\0"
    return b"\x1f\x8b\x08\x14" + bytes(6) + extra + comment + gz(data)[10:]


def skippable_frame(size):
    return b"\x5a\x2a\x4d\x18" + size.to_bytes(4, "little") + bytes(size)


TOLERATED = {
    "no coding": ("", PAGE, []),
    "identity": ("identity", PAGE, []),
    "gzip": ("gzip", gz(PAGE), []),
    "x-gzip": ("x-gzip", gz(PAGE), []),
    "gzip with extra field and comment": ("gzip", gzip_with_long_header(PAGE), []),
    "zlib": ("deflate", zlib.compress(PAGE), []),
    "zlib with a small window": ("deflate", zlib.compress(PAGE, wbits=9), []),
    "zstd": ("zstd", zstd.compress(PAGE), []),
    "brotli": ("br", brotli.compress(PAGE), []),
    "members": ("gzip", gz(PAGE[:9]) + gz(b"") + gz(PAGE[9:]), []),
    "frames": ("zstd", zstd.compress(PAGE[:9]) + zstd.compress(PAGE[9:]), []),
    "skippable frames": ("zstd", skippable_frame(3) + zstd.compress(PAGE) + skippable_frame(0), []),
    "stacked": ("deflate identity gzip", gz(zlib.compress(PAGE)), []),
    "every format": ("br zstd gzip", gz(zstd.compress(brotli.compress(PAGE))), []),
    "raw deflate": ("deflate", raw_deflate(PAGE), ["raw_deflate"]),
    "gzip labelled deflate": ("deflate", gz(PAGE), ["wrong_coding"]),
    "zlib labelled gzip": ("gzip", zlib.compress(PAGE), ["wrong_coding"]),
    "none": ("none", PAGE, ["unknown_coding"]),
    "charset as coding": ("utf-8 gzip binary", gz(PAGE), ["unknown_coding"]),
    "label repeated": ("gzip gzip gzip", gz(PAGE), ["coding_not_applied"]),
}


@pytest.mark.parametrize("name", TOLERATED)
def test_the_page_comes_out(name):
    codings, data, notes = TOLERATED[name]
    assert decode(codings, data) == (PAGE, notes, None)


@each_format
def test_bodies_of_every_size(coding, compress):
    rng = random.Random(1)
    for size in [*range(40), 65536, 262144, 262145, 2 * 262144, 1_500_000]:
        for body in rng.randbytes(size), (PAGE * (size // 1000 + 1))[:size]:
            assert decode(coding, compress(body))[::2] == (body, None)


@pytest.mark.parametrize("coding", ["gzip", "deflate", "zstd", "br"])
@pytest.mark.parametrize(
    "body",
    [PAGE, b"1", b"ok", b"Moved", b"x^2 + y^2", b'{"a": 1}', PNG, PAGE.decode().encode("utf-16")],
    ids=range(8),
)
def test_a_plain_body_under_a_label_passes(coding, body):
    assert decode(coding, body) == (body, ["coding_not_applied"], None)


@pytest.mark.parametrize("codings", ["gzip", "deflate", "zstd", "br", "gzip " * 9])
def test_an_empty_body_is_whole(codings):
    assert decode(codings, b"") == (b"", [], None)


@each_format
@pytest.mark.parametrize("junk", [b"\n", bytes(100), b"<!-- served in 3 ms -->"], ids=range(3))
def test_junk_after_the_end_is_dropped(coding, compress, junk):
    body, notes, error = decode(coding, compress(PAGE) + junk)
    assert (body, error) == (PAGE, None)
    assert "junk_after_coding" in notes


@each_format
def test_a_stream_without_its_first_bytes_is_an_error(coding, compress):
    assert decode(coding, compress(PAGE)[3:])[2].startswith(f"the {coding} data ")


@each_format
def test_a_cut_stream_is_an_error_that_keeps_what_arrived(coding, compress):
    data = compress(PAGE)
    for length in [*range(2, 20), *range(20, len(data), 97), len(data) - 1]:
        body, _, error = decode(coding, data[:length])
        assert error == f"the {coding} data is cut short after {length} bytes"
        assert PAGE.startswith(body)
    assert len(body) > len(PAGE) * 0.9


def test_a_cut_second_member_is_an_error():
    for length in 1, 2, 12:
        body, _, error = decode("gzip", gz(PAGE) + gz(PAGE)[:length])
        assert body == PAGE
        assert "cut short" in error


@pytest.mark.parametrize(("coding", "compress"), [FORMATS[0], FORMATS[1], FORMATS[3]])
@pytest.mark.parametrize("page", [PAGE, PAGE * 200], ids=["one piece", "several"])
def test_a_wrong_checksum_is_an_error_that_keeps_the_page(coding, compress, page):
    data = bytearray(compress(page))
    data[-1] ^= 1
    body, _, error = decode(coding, bytes(data))
    assert body == page
    assert "check" in error


@each_format
def test_damage_gives_one_answer_wherever_the_reads_fall(coding, compress):
    rng = random.Random(2)
    errors = 0
    for _ in range(60):
        data = bytearray(compress(PAGE[:600]) * rng.choice([1, 2]))
        data[rng.randrange(len(data))] = rng.randrange(256)
        errors += decode(coding, bytes(data))[2] is not None
    assert errors


def test_too_many_codings():
    data = PAGE
    for _ in range(MAX_CODINGS):
        data = gz(data)
    assert decode("gzip " * MAX_CODINGS, data) == (PAGE, [], None)
    assert decode("gzip " * (MAX_CODINGS + 1), gz(data))[2] == "the body has more than 5 codings"


@pytest.mark.parametrize(("window_log", "allowed"), [(23, True), (24, False)])
def test_the_zstd_window_is_at_most_8_mib(window_log, allowed):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    body, _, error = decode("zstd", compressor.compress(PAGE) + compressor.flush())
    assert body == (PAGE if allowed else b"")
    assert error is None if allowed else "too much memory" in error


@each_format
def test_a_bomb_is_decoded_only_as_far_as_it_is_read(coding, compress):
    bomb = gz(compress(bytes(20 * MIB)))
    tracemalloc.start()
    try:
        size = 0
        for piece in Decompressor([coding, "gzip"], []).feed(bomb):
            if (size := size + len(piece)) > MIB:
                break
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert MIB < size <= 2 * MIB
    assert peak < 4 * MIB


PADDING = {
    "empty members": ("gzip", b"", gz(b"")),
    "tiny members": ("gzip", b"", gz(b"x" * 30)),
    "empty blocks": ("gzip", gz(b"")[:10], b"\0\0\0\xff\xff"),
    "endless file name": ("gzip", b"\x1f\x8b\x08\x08" + bytes(6), b"name"),
    "junk": ("gzip", gz(b"x"), b"junk"),
    "empty frames": ("zstd", b"", zstd.compress(b"")),
    "skippable frames": ("zstd", b"", skippable_frame(1000)),
    "brotli metadata": ("br", b"\x0c", b"\x06"),
}


@pytest.mark.parametrize("name", PADDING)
def test_input_that_yields_nothing_is_refused(name):
    coding, start, unit = PADDING[name]
    data = start + unit * (2 * MIB // len(unit))
    assert "mostly padding" in decode(coding, data)[2]
    assert "mostly padding" in decode_reads([coding, "zstd"], [zstd.compress(data)])[2]


def test_a_server_that_flushes_every_line_is_not_padding():
    compressor = zlib.compressobj(wbits=31)
    lines = [b"<li>item %d</li>\n" % n for n in range(100_000)]
    data = b"".join(compressor.compress(x) + compressor.flush(zlib.Z_SYNC_FLUSH) for x in lines)
    assert decode_reads(["gzip"], [data, compressor.flush()]) == (b"".join(lines), [], None)


@pytest.mark.parametrize(
    ("coding", "compress", "module", "advice"),
    [
        ("br", quick_brotli, "brotli", "pip install brotli"),
        ("zstd", checked_zstd, "compression.zstd", "this Python lacks"),
    ],
)
def test_a_missing_decoder_is_named(monkeypatch, coding, compress, module, advice):
    data = compress(PAGE)
    monkeypatch.setitem(sys.modules, module, None)
    assert advice in decode(coding, data)[2]
    assert decode(coding, b"") == (b"", [], None)


def test_we_accept_what_is_installed(monkeypatch):
    assert accept_encoding() == "gzip, deflate, zstd, br"
    monkeypatch.delitem(sys.modules, "brotli")
    monkeypatch.setattr(sys, "path", [path for path in sys.path if "site-packages" not in path])
    assert accept_encoding() == "gzip, deflate, zstd"


def test_decoders_are_imported_only_for_a_body_that_needs_them():
    program = (
        "import sys; from rawspider.content.decompress import accept_encoding; accept_encoding();"
        "print({'brotli', 'compression.zstd'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
