"""What the link tokenizers find, case by case, and what they hold while they work."""

import tracemalloc

import pytest

from rawspider.content import links
from rawspider.content.links import LinkFinder, kind_of

URL = "http://a.test/d/p"


def find(body, kind="html", **options):
    finder = LinkFinder(kind, **options)
    finder.feed(body.encode() if isinstance(body, str) else body)
    return finder.close()


def paths(found, url=URL):
    return [link.removeprefix("http://a.test") for link in found.urls(url, assets=True)]


@pytest.fixture(params=[65536, 1, 7])
def any_window(request, monkeypatch):
    monkeypatch.setattr(links, "WINDOW", request.param)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ('<!-- <base href="/old/"> --><a href="x">', ["/d/x"]),
        ('<script><base href="/old/"></script><a href="x">', ["/d/x"]),
        ('<textarea><base href="/old/"></textarea><a href="x">', ["/d/x"]),
        ('<a href=" /on\n\te ">', ["/one"]),
        ('<a href="/a&#44;b?x=1&amp;y=2&copy=3">', ["/a,b?x=1&y=2&copy=3"]),
        ('<a href="http://[x/"><a href="/ok">', ["/ok"]),
        ("<script>let u = new URL(v)</script>", []),
        ("<a href=c><A\nHREF = 'b'><area href=a><iframe src=f>", ["/d/c", "/d/b", "/d/a", "/d/f"]),
        ("<a href=first href=second><a data-href=no><a name=x>", ["/d/first"]),
        ("<a href=x><base target=_top><base href=/one/><base href=/two/>", ["/one/x"]),
        ("<base href='http://[x'><a href=x>", ["/d/x"]),
        ('<p title="<a href=no>"><p title=\'">\'><a href=x>', ["/d/x"]),
        ('<a href="</p>"', []),
        (
            '<a href="x #y"><a href="a&#38;b#c"><a href="z&#32;#y">',
            ["/d/x%20", "/d/a&b", "/d/z%20"],
        ),
        ("<a href=x\0>", ["/d/x%EF%BF%BD"]),
        ("<a href='x&#" + "9" * 5000 + ";'>", ["/d/x%EF%BF%BD"]),
        ("<!--><a href=1><!---><a href=2><!-- --!><a href=3>", ["/d/1", "/d/2", "/d/3"]),
        ("<?x <a href=no><![CDATA[ <a href=no><a href=x>", ["/d/x"]),
        ("<script><!-- <script></script><a href=no> --></script><a href=x>", ["/d/x"]),
        ("<script><!-- </script><a href=x>", ["/d/x"]),
        ("<noscript><a href=x></noscript><plaintext></plaintext><a href=no>", ["/d/x"]),
        ("<template><template></template><a href=no></template><a href=x>", ["/d/x"]),
        (
            "<svg><title/><a xlink:href=1 /><![CDATA[><a href=no>]]></svg><a href=2>",
            ["/d/1", "/d/2"],
        ),
        ("<svg><desc><![CDATA[><a href=no>]]></desc></svg>", []),
        ("<div><svg></div><script><a href=no></script>", []),
        ("<meta content='5; URL = &#39;x&#39;y' http-equiv=Refresh>", ["/d/x"]),
        ("<meta http-equiv=refresh content=30><meta http-equiv=refresh content='soon;x'>", []),
        ("<a href=mailto:x@a.test><a href=javascript:go()><img src=i><link href=s>", []),
    ],
)
def test_links(page, expected, any_window):
    assert paths(find(page)) == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ('<img srcSet="/w_1,h_2/a.png 1x,/b.png 2x">', ["/w_1,h_2/a.png", "/b.png"]),
        ("<source srcset='a,, b (x,y) 1x&#44;c'>", ["/d/a", "/d/b", "/d/c"]),
        ("<video src=v poster=p1><track src=t><object data=o>", ["/d/v", "/d/p1", "/d/t", "/d/o"]),
        ("<link rel='Shortcut ICON' href=i><link rel=next href=no>", ["/d/i"]),
        ("<input type=IMAGE src=i><input src=no><td background=b>", ["/d/i", "/d/b"]),
        ("<img src=''><img src=' '><img src=&#35;><p style='fill:url(#gradient)'>", []),
        ('<a href="x" style="background:url(&quot;a&amp;b&quot;)">', ["/d/x", "/d/a&b"]),
        ("<style>a{b:url(a&amp;b)}</style><img src=a&amp;b>", ["/d/a&amp;b", "/d/a&b"]),
        ("<style>/*</style><style>@import 'x'</style>", ["/d/x"]),
        (
            "<svg><use href='s.svg#a'/><style><![CDATA[a<b{c:url(x)}]]></style>",
            ["/d/s.svg", "/d/x"],
        ),
    ],
)
def test_assets(page, expected, any_window):
    assert paths(find(page, assets=True)) == expected


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        (
            """@import "t.css" print;a{background:url(../1.png)}b{background:url('2.png')}""",
            ["/c/t.css", "/1.png", "/c/2.png"],
        ),
        ("/* url(no) */ a{content:'url(no)'; b:my-url(no); c:URL( x )}", ["/c/x"]),
        (r"a{b:url(a\)\20 \e9); c:url(bad url) url('x\\')}", ["/c/a)%20%C3%A9", "/c/x/"]),
        ("a{b:image-set('1' 1x type('image/png'), url(2) 2x); content:'no'}", ["/c/1", "/c/2"]),
        ("@namespace svg url(no); @namespace url('no'); @import/**/url(x);", ["/c/x"]),
        ("a{b:url('cut\n); c:url(x)}", ["/c/x"]),
    ],
)
def test_style_sheets(sheet, expected, any_window):
    assert paths(find(sheet, "css"), "http://a.test/c/s.css") == expected


def test_raw_links_are_in_order_without_repeats_or_plain_fragments(any_window):
    found = find(
        """<a href="b#1"><a href='#top'><iframe src=a#1></iframe><a href=b#2><a href="">"""
    )
    assert list(found.links) == [b"b", b"", b"a"]


def test_an_invalid_link_is_kept_for_the_record():
    assert list(find('<a href="http://[x/">').links) == [b"http://[x/"]


@pytest.mark.parametrize(
    ("meta", "nofollow"),
    [
        ('name="robots" content="noindex,nofollow"', True),
        ('name="ROBOTS" content="None"', True),
        ("content='index, nofollow' name=' mybot'", True),
        ('name="MyBot" content="nofollow"', True),
        ('name="robots" content="noindex, max-image-preview: none"', False),
        ('name="otherbot" content="nofollow"', False),
    ],
)
def test_nofollow(meta, nofollow, any_window):
    assert find(f"<meta {meta}>", agent="MyBot").nofollow is nofollow


@pytest.mark.parametrize(
    ("media_type", "start", "kind"),
    [
        ("text/html", b"", "html"),
        ("application/xhtml+xml", b"", "html"),
        ("text/css", b"<html>", "css"),
        ("text/plain", b"<html>", None),
        (None, b"\xef\xbb\xbf\n<!DOCTYPE html>", "html"),
        (None, b"<about>", None),
    ],
)
def test_kind_of(media_type, start, kind):
    assert kind_of(media_type, start) == kind


@pytest.mark.parametrize(
    ("before", "filler", "after"),
    [
        ("<!--", "<a href=no>-", "-->"),
        ("<?", "x", ">"),
        ("<script>", "<!--<a href=no>", "</script>"),
        ('<img src="data:,', "A", '"><img src=x>'),
        ('<img alt="', "<a href=no> ", '" src=x>'),
        ("<img", " " * 50 + "a=b", " src=x src=no>"),
        ("<img src", " ", "=x>"),
        ("<img src=x", " /", ">"),
        ("<p", "p", ">"),
        ('<img srcset="data:,', "A", ' 1x, x 2x">'),
        ('<p style="a:url(data:,', "A", '); b:url(x)">'),
        ("<style>a{b:url(data:,", "A", ")}c{d:url(x)}</style>"),
        ("<style>a{b:url('data:,", "x" * 50 + "\\'", "')}c{d:url(x)}</style>"),
        ("<style>/*", "*" + "url(no)" * 9, "*/c{d:url(x)}</style>"),
        ("<style>a{b:url(", " ", "x)}</style>"),
        ("<style>@import", " ", "'x'</style>"),
    ],
)
def test_a_huge_token_is_not_held_and_changes_no_other_link(before, filler, after):
    piece = (filler * (50_000 // len(filler))).encode()
    finder = LinkFinder("html", assets=True)
    finder.feed(f"<a href=1>{before}".encode())
    tracemalloc.start()
    try:
        for _ in range(60):
            finder.feed(piece)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    finder.feed(f"{after}<a href=2>".encode())
    assert paths(finder.close()) == ["/d/1", "/d/2", *["/d/x"] * ("x" in after + before[-1])]
    assert held < 600_000


@pytest.mark.parametrize("filler", ["x", "x-", "&amp;", "é"])
@pytest.mark.parametrize("count", [9000, 1_000_000])
@pytest.mark.parametrize("shape", ['<a href="{}">', "<a href={}>", "<style>a{{b:url({})}}"])
def test_a_link_too_long_to_keep_is_still_too_long(shape, count, filler):
    found = find(shape.format(filler * count), assets=True)
    [raw] = found.links | found.assets
    assert 8192 < len(found.text(raw).encode()) < 200_000
