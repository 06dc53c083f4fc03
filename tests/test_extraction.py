"""Visible text, JSONP, CSS selectors and forms."""

import re
import sys

import pytest
from selectolax.lexbor import LexborHTMLParser

from rawspider.content.forms import parse_forms
from rawspider.content.jsonp import loads
from rawspider.content.select import Document, Scraper
from rawspider.content.visible import visible_text
from rawspider.errors import InvalidURL
from tests.needs import vectors

URL = "http://site.test/dir/page?old=1"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("\ufeff<head><title>T</title><style>p{}</style><p>a <b>b</b>c\r\n d", "a bc d"),
        ("a<script>'<p>'</script><!-- x --><template><p>y</template>b", "ab"),
        ("<h1>a</h1>b<br>c<ul><li>d<li>e</ul>", "a\nb\nc\nd\ne"),
        ("<table><tr><td>a<td>b<tr><th>c</table>", "a b\nc"),
        ("x<pre>\n  a\r\n\n <b>b</b><br>c\n</pre>y  z", "x\n  a\n\n b\nc\ny z"),
        ("<div hidden><div>a</div>b</div>c<img hidden>d", "cd"),
        ("<p hidden><b>a<p>b<ul><li hidden>c<ul><li>d</ul><li>e</ul>", "b\ne"),
        ("<div hidden><table><td></div>a</table></div>b", "b"),
        ("<form hidden><p>a</form>b", "b"),
        ("<svg><title/><path hidden/></svg>a<script/><p>b</script>c", "ac"),
        ("<dialog>a</dialog><dialog open>b</dialog><noscript>c</noscript>", "b\nc"),
        ("<!-->a<!--->b<!-- c -->", "ab"),
        ("&lt;&nbsp;&#000000000065;&#100000000;", "< A\ufffd"),
    ],
)
def test_visible_text(html, text):
    assert visible_text(html) == text


@pytest.mark.parametrize(
    "piece", ["<div>", "<b></i>", "<li><ul>", "<a b='", "<!--", "<![", "<form><b></form>", "9"]
)
def test_bad_pages_raise_nothing(piece):
    html = "<form><input name=a>start&#" + piece * 10_000
    assert visible_text(html).startswith("start")
    assert parse_forms(html, URL, "utf-8")[0].fields == [("a", "")]


@pytest.mark.parametrize(
    "wrapping",
    [
        "%s",
        "\ufeff %s\n",
        "cb(%s);",
        "/**/ a.b$_1( %s ) ;\n// done",
        "typeof cb === 'function' && cb(%s)",
        'window.cb && window["cb"][0](%s);',
    ],
)
def test_jsonp(wrapping):
    assert loads(wrapping % '{"a": ["x);", 1]}') == {"a": ["x);", 1]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("<!doctype html>", "not JSON: .*starts '<!doctype"),
        ("cb({a: 1})", "not JSONP: Expecting property name"),
        ("cb(1, 2)", "does not end after one value: ', 2"),
        ("cb(1); other()", "does not end"),
        pytest.param("[" * 1_000_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_json(text, cause):
    with pytest.raises(ValueError, match=cause):
        loads(text)


SHOP = """<title>A  &amp; B</title><base href="/shop/"><script>{"a":  "<b>"}</script>
<div class=item data-id=1><a href="1?q=é#top" title="a@b">One<i hidden>x</i></a><p>2<p>3</div>
<div class=item data-id=2><div>Two</div><img src=" 2.png " alt><a href="mailto:a@b">m</a></div>"""


def test_elements():
    document = Document(SHOP, URL, "windows-1252")
    first, second = document.select(".item, [data-id]")
    assert (first.tag, first.text, first["DATA-ID"]) == ("div", "One 2 3", "1")
    assert first.select("a")[0].url("href") == "http://site.test/shop/1?q=%E9#top"
    assert [div.html for div in second.select("div")] == ["<div>Two</div>"]
    assert second.select("img")[0].attrs == {"src": " 2.png ", "alt": ""}
    assert [e.text for e in document.select("script, title")] == ["A & B", '{"a": "<b>"}']
    assert (first.get("href"), first.url("href"), "class" in first) == (None, None, True)
    with pytest.raises(KeyError, match=r"no attribute 'href'.*data-id"):
        first["href"]


def test_scraper():
    document = Document(SHOP, URL, "utf-8")
    fields = {"id": "@data-id", "all": "", "image": "img @src", "link": "a@href"}
    assert [list(row.values()) for row in Scraper(fields, ".item").rows(document)] == [
        ["1", "One 2 3", None, "http://site.test/shop/1?q=%C3%A9#top"],
        ["2", "Two m", "http://site.test/shop/2.png", "mailto:a@b"],
    ]
    fields = {"a": '[title="a@b"]', "b": "[title='a@b']@title", "c": r".x\@y"}
    assert Scraper(fields, None).rows(document) == [{"a": "One", "b": "a@b", "c": None}]


@pytest.mark.parametrize(
    ("field", "each", "named"),
    [("p[", None, "'p['"), ("p", "li:no", "'li:no'"), ("a@", "p", "'a@'"), ("@id", None, "'x'")],
)
def test_bad_selectors_are_refused_at_once(field, each, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        Scraper({"x": field}, each)


def test_without_selectolax(monkeypatch):
    monkeypatch.setitem(sys.modules, "selectolax.lexbor", None)
    with pytest.raises(ImportError, match="pip install selectolax"):
        Scraper({"x": "p"}, None)


def form(html, encoding="utf-8", url=URL):
    return parse_forms(html, url, encoding)[0]


# Each query is what Chromium sends when the first form's default button is pressed.
SUBMISSIONS = [
    ("<form><input name=a name=b value='1 &copy=2'><input value=x>", "a=1+%26copy%3D2"),
    ("<form><input type=CHECKBOX name=a checked><input type=checkbox name=b>", "a=on"),
    ("<form><input type=radio name=r value=1 checked><input type=radio name=r checked>", "r=on"),
    ("<form><select name=s><option disabled>a<option> b \n c <option>d</select>", "s=b+c"),
    ("<form><select name=s><option selected>a<option selected value=''>b</select>", "s="),
    ("<form><select name=s size=2><option>a</select><select name=t></select>", ""),
    ("<form><select name=s><option selected disabled>a<option>b</select>", ""),
    (
        "<form><select name=s multiple><option selected>a<optgroup disabled><option selected>b"
        "<optgroup><option selected>c</select>",
        "s=a&s=c",
    ),
    ("<form><textarea name=t>\r\n\n<b>&lt;\r</textarea>", "t=%0D%0A%3Cb%3E%3C%0D%0A"),
    ("<form><input name=a value='x\ny'><input type=hidden name=b value='\n'>", "a=xy&b=%0D%0A"),
    (
        "<form><fieldset disabled><legend><input name=a></legend><legend><input name=b></legend>"
        "<fieldset><legend><input name=c></fieldset></fieldset><input name=d disabled>",
        "a=",
    ),
    ("<input name=a form=f><form id=f><input name=b form=g></form><input name=c form=f>", "a=&c="),
    ("<p id=f></p><form id=f><input name=a form=f><input name=b>", "b="),
    ("<table><form><tr><td><input name=a></td></tr></form></table><input name=b>", "a="),
    ("<div><form></div><input name=a><form><input name=b></form><input name=c>", "a=&b="),
    ("<form><div></form><input name=a></div><input name=b>", "a="),
    ("<form><template><input name=a></form></template><input name=b>", "b="),
    (
        "<form><button type=button name=a></button><button name=b value=1></button>"
        "<input name=c><input type=submit name=d><input type=reset name=e>",
        "b=1&c=",
    ),
    ("<form><input type=image name=go><input type=file name=f value=x>", "go.x=0&go.y=0&f="),
    (
        "<form><input type=range name=r max=5><input type=color name=c>"
        "<input type=number name=n value=x><input type=url name=u value=' a:b ' dirname=d>",
        "r=3&c=%23000000&n=&u=a%3Ab&d=ltr",
    ),
    (
        "<form><input type=range name=r value=7 step=5 min=0><input type=hidden name=_charset_>"
        "<input type=submit name=s>",
        "r=5&_charset_=UTF-8&s=Submit",
    ),
    ("<form accept-charset='no gbk'><input name=a value=茶>", "a=%B2%E8"),
    (
        "<form accept-charset=latin1><input type=hidden name=_charset_><input name=é value=茶>",
        "_charset_=windows-1252&%E9=%26%2333590%3B",
    ),
]


@pytest.mark.parametrize(("html", "query"), SUBMISSIONS)
def test_submissions(html, query):
    request = form(html).request()
    assert (request.method, str(request.url)) == ("GET", f"http://site.test/dir/page?{query}")
    assert request.again


def test_action_method_and_buttons():
    assert form("<form></form><base href=/b/>").action == URL
    edit = form(
        "<form id=i name=n action='save?v=1#x' method=Post enctype=odd><input name=a value=茶>"
        "<button name=do value=save></button><button name=do value=find formmethod=get"
        " formaction=find></button><button name=plain formenctype=text/plain></button></form>"
        "<base href=/b/>",
        "gbk",
    )
    assert (edit.id, edit.name, edit.method) == ("i", "n", "POST")
    request = edit.request()
    assert edit.action == str(request.url) == "http://site.test/b/save?v=1"
    assert request.body == b"a=%B2%E8&do=save"
    assert request.headers["Origin"] == "http://site.test"
    assert str(edit.request(click="find").url) == "http://site.test/b/find?a=%B2%E8&do=find"
    assert edit.request(click="plain").body == b"a=\xb2\xe8\r\nplain=\r\n"
    with pytest.raises(KeyError, match=r"'do', 'plain', 'save', 'find'"):
        edit.request(click="delete")


def test_a_secure_page_does_not_name_itself_over_plain_http():
    login = form("<form method=post action=http://site.test/>", url="https://site.test/")
    assert login.request().headers["Origin"] == "null"


def test_a_disabled_default_button_is_not_replaced_by_the_next():
    edit = form("<form method=post><button name=save disabled></button><button name=delete>")
    assert not edit.request().body


def test_filling_in():
    login = form(
        "<form method=post><input name=user><input type=hidden name=keep value=0>"
        "<input type=checkbox name=keep value=1><select name=tags multiple></select>"
    )
    login["user"] = "a"
    login.add("extra", "x")
    body = login.request({"user": "b\n", "keep": True, "tags": ["c", "d"], "extra": None}).body
    assert body == b"user=b%0D%0A&keep=0&keep=1&tags=c&tags=d"
    assert login.fields == [("user", "a"), ("keep", "0"), ("extra", "x")]
    assert (login["user"], login["tags"]) == ("a", None)
    with pytest.raises(KeyError, match=r"no field 'usr'.*'user', 'keep'.*form\.add"):
        login.request({"usr": "a"})


def test_files():
    upload = form(
        "<form method=post enctype=multipart/form-data><input name=a value=1>"
        "<input type=file name=f><input type=file name=g>"
    )
    files = {"f": ("f.txt", b"data", "text/plain")}
    body = upload.request(files=files).body
    assert re.findall(rb'; name="(\w)"(?:; filename="(.*?)")?', body) == [
        (b"a", b""),
        (b"f", b"f.txt"),
        (b"g", b""),
    ]
    assert b"\r\n\r\ndata\r\n" in body and b'filename=""' in body
    with pytest.raises(ValueError, match="takes a file"):
        upload["f"] = "f.txt"
    with pytest.raises(ValueError, match="multipart"):
        form("<form method=post><input type=file name=f>").request(files=files)


def test_forms_that_send_nothing():
    with pytest.raises(InvalidURL, match="javascript:go"):
        form("<form action=javascript:go()>").request()
    with pytest.raises(ValueError, match="dialog"):
        form("<form method=dialog>").request()


@pytest.mark.parametrize("name", ["aclu", "archive-of-our-own", "folha", "herald-sun-1"])
def test_real_pages_agree_with_a_full_parser(name):
    html = vectors(f"pages/{name}.html").read_text("utf-8")
    tree = LexborHTMLParser(html)
    forms = parse_forms(html, URL, "utf-8")
    assert forms
    for ours, theirs in zip(forms, tree.css("form"), strict=True):
        hidden = [node.attributes for node in theirs.css("input[type=hidden][name]")]
        assert {(attrs["name"], attrs.get("value") or "") for attrs in hidden} <= set(ours.fields)
    unseen = "[hidden], script, style, title, desc, metadata, iframe, video, audio, datalist"
    for node in reversed(tree.css(unseen)):
        node.decompose()
    assert "".join(visible_text(html).split()) == "".join(tree.body.text().split())
