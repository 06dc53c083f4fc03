"""The charset rule, which page text and links both follow."""

import codecs
import json
import random

import pytest

from rawspider.content.charset import decode, lookup
from rawspider.content.links import WINDOW, LinkFinder
from tests.needs import vectors

URL = "http://a.test/"


def find(body, kind="html", label=None, override=None):
    """What is found, having checked that the links and the text agree on the encoding."""
    finder = LinkFinder(kind, label=label, override=override)
    for start in range(0, len(body), 999):
        finder.feed(body[start : start + 999])
    found = finder.close()
    assert decode(body, kind, label, override)[1] == found.encoding
    return found


def labels():
    for group in json.loads(vectors("encoding-labels/encodings.json").read_bytes()):
        for encoding in group["encodings"]:
            yield from ((label, encoding["name"].lower()) for label in encoding["labels"])


def test_every_label():
    assert len(dict(labels())) == 228
    for label, name in labels():
        assert lookup(f" {label.upper()}\n") == name


@pytest.mark.parametrize("label", ["", "utf-7", "hex", "idna", "utf-8\0", "\udc80", "\u212aoi8-r"])
def test_other_labels_are_ignored(label):
    assert lookup(label) is None
    assert decode("é".encode(), None, label, None) == ("é", "utf-8")


def test_no_bytes_are_an_error_in_any_encoding():
    rng = random.Random(1)
    escapes = bytes(rng.choices(b"\x1b\x1b$(&@BJ.\x0e\x80 a", k=3000))
    for name in {name for _, name in labels()}:
        for junk in rng.randbytes(3000), escapes, b" " * (WINDOW - 12) + b"\x1b" + b"(" * 30:
            assert find(junk, override=name).encoding == name


def test_encoding_vectors():
    """They expect windows-1252 when nothing is declared; our rule tries UTF-8 first."""
    count = 0
    for path in vectors("html-encoding").glob("*.dat"):
        for case in path.read_bytes().split(b"#data\n")[1:]:
            body, _, expected = case.partition(b"\n#encoding\n")
            found = find(body + b"\n\xff")
            assert found.encoding == lookup(expected.decode()), body
            count += 1
    assert count == 82


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("saintfish/big5", "big5"),
        ("saintfish/euc_jp", "euc-jp"),
        ("saintfish/euc_kr", "euc-kr"),
        ("saintfish/gb18030", "gbk"),
        ("saintfish/shift_jis", "shift_jis"),
        ("saintfish/8859_1_fr", "windows-1252"),
        ("saintfish/8859_1_pt", "windows-1252"),
        ("goose/charset_koi8_r", "koi8-r"),
    ],
)
def test_legacy_pages(name, encoding):
    body = vectors(f"pages/legacy/{name}.html").read_bytes()
    found = find(body)
    assert (found.encoding, found.guessed) == (encoding, False)
    assert "\ufffd" not in decode(body, "html", None, None)[0]


META = b"<meta charset=koi8-r>"


@pytest.mark.parametrize(
    ("body", "kind", "label", "override", "encoding"),
    [
        (codecs.BOM_UTF8 + META, "html", "gbk", "big5", "big5"),
        (codecs.BOM_UTF8 + META, "html", "gbk", None, "utf-8"),
        (META, "html", "gb2312", None, "gbk"),
        (META, "html", "nonsense", None, "koi8-r"),
        (b" " * 200_000 + META, "html", None, None, "koi8-r"),
        (b"<script>'<meta charset=gbk>'</script>" + META, "html", None, None, "koi8-r"),
        (b"<?xml version='1.0' encoding='koi8-r'?>", "html", None, None, "koi8-r"),
        (b"<meta charset=x-user-defined>", "html", None, None, "windows-1252"),
        (b'@charset "koi8-r";', "css", None, None, "koi8-r"),
        (b'@charset "koi8-r";', "css", "gbk", None, "gbk"),
        (b'@charset "utf-16";', "css", None, None, "utf-8"),
        (META, "css", None, None, "utf-8"),
        (b" " * (WINDOW - 1) + "é".encode(), "html", None, None, "utf-8"),
    ],
    ids=lambda value: repr(value[-30:] if value else value),
)
def test_order_of_evidence(body, kind, label, override, encoding):
    found = find(body, kind, label, override)
    assert (found.encoding, found.guessed) == (encoding, False)


@pytest.mark.parametrize("tail", [b"\xe9", b"\xc3" + b" " * WINDOW + b"\xa9"], ids=["end", "split"])
def test_what_is_not_utf8_is_guessed(tail):
    found = find(b" " * (WINDOW - 1) + tail)
    assert (found.encoding, found.guessed) == ("windows-1252", True)


@pytest.mark.parametrize(
    ("body", "label", "text"),
    [
        (b"\x80\x81\x8d\x8f\x90\x9d", "latin1", "€\x81\x8d\x8f\x90\x9d"),
        (b"\x80\x81\x30\x81\x30\xd6\xd0\xff", "gb2312", "€\x80中\ufffd"),
        (b"\x87\x40", "shift_jis", "①"),
        (codecs.BOM_UTF16_BE + b"\0a", "utf-8", "a"),
        (META + b"\xe9", None, "<meta charset=koi8-r>é"),
    ],
)
def test_text(body, label, text):
    assert decode(body, None, label, None)[0] == text


def test_a_bom_beats_the_header():
    found = find(codecs.BOM_UTF8 + '<a href="/ü">'.encode(), label="windows-1252")
    assert found.urls(URL) == ["http://a.test/%C3%BC"]


@pytest.mark.parametrize("padding", [0, WINDOW // 2 - 15, WINDOW - 12])
@pytest.mark.parametrize(
    ("label", "codec", "query"),
    [
        ("gbk", "gbk", "%B1%ED"),
        ("big5", "big5", "%AA%ED"),
        ("shift_jis", "shift_jis", "%95\\"),
        ("euc-kr", "euc-kr", "%F8%FA"),
        ("utf-16", "utf-16", "%E8%A1%A8"),
        ("utf-16be", "utf-16-be", "%E8%A1%A8"),
    ],
)
def test_paths_are_utf8_and_queries_are_in_the_charset(label, codec, query, padding):
    body = (" " * padding + '<a href="表?表">').encode(codec)
    assert find(body, label=label).urls(URL) == [f"http://a.test/%E8%A1%A8?{query}"]


def test_iso_2022_jp_hides_markup_in_its_characters():
    title, link = "七", "あ"  # Their bytes hold `<` and `"`.
    body = f'<p title="{link}">{title}<meta charset=iso-2022-jp><a href="{link}">'
    body = "<meta charset=iso-2022-jp>" + body
    assert find(body.encode("iso-2022-jp")).urls(URL) == ["http://a.test/%E3%81%82"]


def test_a_second_byte_is_no_css_escape():
    sheet = '@charset "shift_jis";a{content:"表";b:url(表)}'.encode("shift_jis")
    assert find(sheet, "css").urls(URL, assets=True) == ["http://a.test/%E8%A1%A8"]
