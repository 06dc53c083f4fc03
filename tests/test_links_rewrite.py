"""Rewriting the links of a saved page."""

import codecs

import pytest

from rawspider.content.charset import decode
from rawspider.content.rewrite import rewrite
from tests.oracle import oracle_links

URL = "http://a.test/d/p"


def local(url):
    """Only this host's files were saved."""
    return url.replace("http://a.test/", "L/") if url.startswith("http://a.test/") else None


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<A class=c HREF = '/x#y' >é</A>", "\ufeff<A class=c HREF = 'L/x#y' >é</A>"),
        ("<a href=x href=y><a href=#top><a href>", '<a href="L/d/x" href=y><a href=#top><a href>'),
        ("<a href='x?a&amp;b#&quot;'>", "<a href='L/d/x?a&amp;b#%22'>"),
        ("<a href=//b.test/><a href=mailto:x><!-- <a href=x> --><img src=''>", None),
        ("<script>'<a href=x>'</script><p style='color: rgb(0,0,0)'><a href='x", None),
        ('<img srcset="a 1x,//b.test/ 2x , c">', '<img srcset="L/d/a 1x,//b.test/ 2x , L/d/c">'),
        ('<p style="a:url(&quot;x&quot;)">', '<p style="a:url(&quot;L/d/x&quot;)">'),
        ("<style>@import 'x'; a{b:url( y#z )}", "<style>@import 'L/d/x'; a{b:url( L/d/y#z )}"),
        (
            "<meta http-equiv=refresh content='0; url=x'><form action=y><link rel=next href=z>",
            "<meta http-equiv=refresh content='0; url=L/d/x'>"
            '<form action="L/d/y"><link rel=next href="L/d/z">',
        ),
        ("<script src=x integrity='sha256-x' crossorigin>", '<script src="L/d/x"  >'),
        (
            "<a href=x><base href=//b.test/ target=t><a href=#f>",
            '<a href="http://b.test/x"><base  target=t><a href="http://b.test/#f">',
        ),
    ],
)
def test_only_the_links_change(page, expected):
    assert rewrite(page.encode(), "html", URL, None, None, local).decode() == (expected or page)


def test_a_style_sheet():
    sheet = b'@import "t.css" print; /* url(no) */ a{b:url(../1.png?a&amp;b)}'
    assert rewrite(sheet, "css", URL, None, None, local) == (
        b'@import "L/d/t.css" print; /* url(no) */ a{b:url(L/1.png?a&amp;b)}'
    )


@pytest.mark.parametrize(
    "page",
    [
        *("<a href=x>", "<a href='x'>", "<img srcset='x 2x'>", "<p style=a:url(x)>"),
        *("<p style='a:url(\"x\")'>", "<style>a{b:url(x)}</style>", "<style>@import 'x'</style>"),
    ],
)
def test_any_reference_is_escaped_for_its_place(page):
    reference = "a b\"(c)'</style>&copy;"
    copy = rewrite(page.encode(), "html", URL, None, None, lambda url: reference)
    assert oracle_links(copy, URL, assets=True) == {
        "http://a.test/d/a%20b%22(c)'%3C/style%3E&copy;"
    }


def test_a_huge_data_url_is_kept_whole():
    page = b'<p style="a:url(data:,%b); b:url(x)">' % (b"A" * 500_000)
    assert rewrite(page, "html", URL, None, None, local) == page.replace(b"(x)", b"(L/d/x)")


@pytest.mark.parametrize("label", ["utf-8", "gbk", "shift_jis", "utf-16be", "iso-2022-jp"])
@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("html", "<!doctype html><meta charset=koi8-r>表<a href='/x'>"),
        ("css", "a{content:'表';b:url('/x')}"),
    ],
)
def test_a_charset_from_the_header_survives_on_disk(kind, text, label):
    copy = rewrite(text.encode(label), kind, URL, label, None, local)
    opened, _ = decode(copy, kind, None, None)
    assert opened.endswith(text.removeprefix("<!doctype html>").replace("/x", "L/x"))
    assert opened.startswith("<!doctype html>") == (kind == "html")


@pytest.mark.parametrize("page", [b"<meta charset=gbk>\xb1\xed", codecs.BOM_UTF8 + b"\xc3\xa9"])
def test_a_page_that_names_its_charset_is_left_alone(page):
    assert rewrite(page, "html", URL, None, None, local) == page
