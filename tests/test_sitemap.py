"""Sitemaps in every format of the protocol, as generators write them and as attackers might."""

import gzip
import itertools
import random
import tracemalloc

import pytest

from rawspider.content import sitemap
from rawspider.content.sitemap import MAX_URLS, SitemapReader

A, B = "https://a.test/", "https://a.test/café?x=1&y=2"
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"
ESCAPED_B = B.replace("&", "&amp;")
FIRST = f"<urlset><url><loc>{A}</loc></url>"
URLSET = f"""{DECLARATION}<urlset xmlns="{NAMESPACE}">
  <url><loc>{A}</loc><lastmod>2024-01-01</lastmod></url>
  <url>
    <loc>
      {ESCAPED_B}
    </loc>
  </url>
</urlset>
"""


def read_parts(parts):
    reader = SitemapReader()
    for part in parts:
        reader.feed(part)
        if reader.stopped:
            break
    pages, sitemaps, error = reader.close()
    return pages, sitemaps, error and f"{error.kind}: {error.message}"


def read(data):
    """Pages, sitemaps and error, which must not depend on where the reads fall."""
    data = data.encode() if isinstance(data, str) else data
    whole = read_parts([data])
    size = 1 if len(data) < 5000 else random.Random(len(data)).randrange(1000, 90_000)
    assert read_parts(bytearray(data[n : n + size]) for n in range(0, len(data), size)) == whole
    return whole


FORMATS = {
    "urlset": URLSET,
    "no namespace": f"{FIRST}<url><loc>{ESCAPED_B}</loc></url></urlset>",
    "prefix": f"""<s:urlset xmlns:s="{NAMESPACE}"><s:url><s:loc>{A}</s:loc></s:url>
        <s:url><s:loc>{ESCAPED_B}</s:loc></s:url></s:urlset>""",
    "CDATA": f"{FIRST}<url><loc><![CDATA[{B}]]></loc></url><url><loc/></url></urlset>",
    "extensions": f"""{FIRST}<url><image:image><image:loc>/1.png</image:loc></image:image>
        <image:loc>/2.png</image:loc><image xmlns="i"><loc>/3.png</loc></image>
        <xhtml:link href="/de"/><!-- <loc>/old</loc> --><loc>{ESCAPED_B}</loc></url></urlset>""",
    "stylesheet": URLSET.replace("?>", '?><?xml-stylesheet href="s.xsl"?><!DOCTYPE urlset>'),
    "RSS": f"""<rss><channel><link>/site</link><item><link>{A}</link><atom:link href="/x"/></item>
        <item><link>{ESCAPED_B}</link></item></channel></rss>""",
    "Atom": f"""<feed><link href="/site"/><entry><link rel="edit" href="/x"/><link href="{A}"/>
        </entry><entry><link rel="alternate" href="{ESCAPED_B}"/></entry></feed>""",
    "text": f"{A}\n\n  {B} \t",
}
SAVED = {
    "clean": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines first": lambda text: f"\ufeff\r\n \n{text}".encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("saved", SAVED)
def test_every_format_however_it_is_saved(name, saved):
    assert read(SAVED[saved](FORMATS[name])) == ([A, B], [], None)


def test_an_index_lists_sitemaps():
    index = URLSET.replace("urlset", "sitemapindex").replace("url>", "sitemap>")
    assert read(index) == ([], [A, B], None)


def test_an_empty_list_is_valid_and_an_empty_file_is_not():
    assert read("<urlset/>") == ([], [], None)
    assert read("") == read("\n") == ([], [], "sitemap: the sitemap is empty")


@pytest.mark.parametrize(
    "text",
    [
        f'<!doctype html><title>Lost</title><a href="{A}">\n{A}\n',
        f"<HTML><body><url><loc>{A}</loc></url>",
        f"{DECLARATION}<!DOCTYPE html><html/>",
        f"Warning: no database\n<html>\n{A}\n",
        "<h1>Not found</h1>",
    ],
)
def test_a_page_in_its_place(text):
    pages, _, error = read(text)
    assert pages == []
    assert error.startswith("sitemap: not a sitemap: ")


def test_bad_xml_keeps_the_entries_before_it():
    pages, _, error = read("\n\n" + URLSET.replace("&amp;", "&"))
    assert pages == [A]
    assert error.startswith("sitemap: the sitemap is not valid XML at line 8: ")


def test_a_cut_file_gives_no_cut_url():
    assert read(URLSET[: URLSET.index("caf")])[0] == [A]
    pages, _, error = read(gzip.compress(f"{A}\n{B}\n".encode(), compresslevel=0)[:-14])
    assert pages == [A]
    assert error.startswith("decoding: the gzip data is cut short")


def test_a_line_that_is_no_url_is_reported_and_the_rest_are_read():
    error = "sitemap: the sitemap's entry 'Our pages' is not an http or https URL"
    assert read(f"Our pages\n{A}\n{A}\t2024-01-01\n{B}") == ([A, B], [], error)


def test_another_charset_costs_only_the_urls_that_it_spoils():
    text = f"""<?xml version="1.0" encoding="GBK"?><urlset><url><loc>{A}中文</loc></url>
        <url><title>中文</title><loc>{A}</loc></url></urlset>"""
    pages, _, error = read(text.encode("gbk"))
    assert pages == [A]
    assert error.endswith("is not in UTF-8")


@pytest.mark.parametrize(
    ("start", "entry", "end"),
    [("<urlset>", "<url><loc>{}</loc></url>", "</urlset>"), ("", "{}\n", "")],
)
def test_the_limit_on_urls(start, entry, end):
    urls = [f"{A}é{n}" for n in range(MAX_URLS)]
    entries = "".join(map(entry.format, urls))
    assert read(start + entries + end) == (urls, [], None)
    error = "sitemap: the sitemap has more than 50,000 entries"
    assert read_parts([(start + entries + entry.format(A) + end).encode()]) == (urls, [], error)


def test_an_entity_bomb_is_refused():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    text = f'<!DOCTYPE urlset [<!ENTITY e0 "ha">{entities}]><urlset><url><loc>&e9;</loc></url>'
    pages, _, error = read(text)
    assert pages == []
    assert "DOCTYPE with declarations" in error


@pytest.mark.parametrize(
    ("start", "unit", "cause"),
    [
        (FIRST, " ", "larger than 50 MiB"),
        (FIRST + "<![CDATA[", "x", "larger than 50 MiB"),
        (FIRST, "<a>", "nested more than 32 deep"),
        (FIRST, "<a/>", "more than 30,000 elements"),
        (FIRST + "<!--", "x", "tag or comment"),
        (FIRST + "<a b='", "x", "tag or comment"),
        (FIRST + "<", "x", "tag or comment"),
        (FIRST + "<url><loc>", "x", "more than 8,192 characters"),
        (A + "\n", "x", "more than 8,192 characters"),
        (A + "\n", "x\n", "more than 50,000 entries"),
    ],
)
def test_endless_input_ends_in_bounded_memory(monkeypatch, start, unit, cause):
    monkeypatch.setattr(sitemap, "MAX_ELEMENTS", 30_000)
    member = gzip.compress(unit.encode() * 1_000_000)
    tracemalloc.start()
    try:
        pages, _, error = read_parts([gzip.compress(start.encode()), *[member] * 60])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pages == [A]
    assert cause in error
    assert peak < 8 * 1024 * 1024


def test_endless_new_names_are_refused():
    tags = (b"<a n%d=''/>" % n for n in range(100_000))
    assert "different names" in read_parts(itertools.chain([FIRST.encode()], tags))[2]


def test_damage_never_raises():
    rng = random.Random(0)
    errors = 0
    for _ in range(500):
        data = bytearray(rng.choice(list(SAVED.values()))(rng.choice(list(FORMATS.values()))))
        data[rng.randrange(len(data))] = rng.randrange(256)
        errors += read(bytes(data))[2] is not None
    assert errors > 100
