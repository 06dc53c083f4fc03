"""URLs, against the URL Standard's own test data and against ada, the parser in Node.js."""

import json
import random
import subprocess
import sys
from urllib.parse import unquote_to_bytes

import ada_url
import pytest

from rawspider import url as url_module
from rawspider.errors import InvalidURL, UnsupportedScheme
from rawspider.url import (
    URL,
    authority_of,
    directory_of,
    encode_form,
    encode_text,
    origin_of,
    percent_decode,
    resolve,
    split_userinfo,
)
from tests.needs import vectors

BASE = "http://a.test/b/c/d?q/r"


def attempt(reference, base=None):
    try:
        return resolve(reference, base)
    except InvalidURL:
        return None


def cases(name):
    return [case for case in json.loads(vectors(name).read_bytes()) if isinstance(case, dict)]


def test_the_standards_urls():
    """Every case, with no exception: a URL of another scheme must be refused."""
    parsed = 0
    for case in cases("url/urltestdata.json"):
        result = attempt(case["input"], case["base"] and attempt(case["base"]))
        if case.get("protocol") not in ("http:", "https:"):
            assert result is None, case
            continue
        parsed += 1
        assert result == case["href"].partition("#")[0], case
        url = URL(result)
        assert (url.authority, url.host) == (case["host"], case["hostname"])
        assert (url.path, url.query or "") == (case["pathname"], case["search"][1:])
        assert url.origin == case.get("origin", url.origin)
    assert parsed > 200


def test_the_standards_international_hosts():
    for case in cases("url/toascii.json"):
        result = attempt(f"https://{case['input']}/x")
        assert result == (case["output"] and f"https://{case['output']}/x"), case


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("", BASE),
        ("#top", BASE),
        ("?", "http://a.test/b/c/d?"),
        ("?x#y", "http://a.test/b/c/d?x"),
        ("e.html#a b", "http://a.test/b/c/e.html"),
        ("x//y", "http://a.test/b/c/x//y"),
        ("..//x", "http://a.test/b//x"),
        ("../../../../x", "http://a.test/x"),
        ("e/%2E%2e/.f/.", "http://a.test/b/c/.f/"),
        (" /on\n\te ", "http://a.test/one"),
        ("\\x\\y?\\", "http://a.test/x/y?\\"),
        ("/é ^'?é ^'", "http://a.test/%C3%A9%20%5E'?%C3%A9%20^%27"),
        ("/\ud800?\udfff", "http://a.test/%EF%BF%BD?%EF%BF%BD"),
        ("http:e", "http://a.test/b/c/e"),
        ("https:e", "https://e/"),
        ("///e.test", "http://e.test/"),
        ("HTTPS://E.test:0443?x", "https://e.test/?x"),
        ("//e.test\\@f.test/", "http://e.test/@f.test/"),
        ("//u@v:p:q@e.test:443/", "http://u%40v:p%3Aq@e.test:443/"),
        ("//b..a.test/", "http://b..a.test/"),
        ("//faß.de/", "http://xn--fa-hia.de/"),
        ("//0x7f.1/", "http://127.0.0.1/"),
        ("//[0:0::FFFF:1.2.3.4]:81", "http://[::ffff:102:304]:81/"),
    ],
)
def test_resolving(reference, expected):
    result = resolve(reference, URL(BASE))
    assert (type(result), result) == (str, expected)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("a.test/x", "does not start with http"),
        ("http://", "host is empty"),
        ("http://a b/", "cannot contain ' '"),
        ("http://a:x/", "port is not a number"),
        ("http://a:٨٠/", "port is not a number"),
        ("http://a:65536/", "port is above"),
        ("http://[x/", "does not end with"),
        ("http://[::1%25lo]/", "zone"),
        ("http://[1::2::3]/", "not an IPv6 address"),
        ("http://1.2.3.256/", "too large"),
        ("http://1.2.3.4.5/", "four parts"),
        ("http://a.1/", "ends in a number"),
        ("http://a\u200db/", "joiner"),
        ("http://\u05d0a/", "international host name"),
        ("http://\ud800/", "international host name"),
        ("http://xn--a-.é/", "needs none"),
        ("http://xn---zca.é/", "malformed Punycode"),
    ],
)
def test_an_invalid_url_names_its_cause(reference, cause):
    with pytest.raises(InvalidURL, match=cause) as raised:
        resolve(reference)
    assert type(raised.value) is InvalidURL


@pytest.mark.parametrize("reference", ["mailto:a@b", " JavaScript:f()", "ftp://a/", "a.b:80/x"])
def test_other_schemes(reference):
    with pytest.raises(UnsupportedScheme):
        resolve(reference, BASE)


@pytest.mark.parametrize(
    "host",
    [
        pytest.param("1.\u05d0", id="the bidi rule holds for every label of the name"),
        pytest.param("\u05d0\u094d\u200c", id="and for a label with a joiner"),
        pytest.param("b\u094d\u200d\u200d", id="every joiner is checked"),
        pytest.param("\u0628\u200c\u05d0\u0627", id="a non-joiner is judged by its neighbours"),
    ],
)
def test_hosts_that_uts_46_refuses_and_ada_accepts(host):
    assert attempt(f"http://{host}/") is None


def test_long_input():
    """Large enough that quadratic time would hang the suite, and int() would refuse the digits."""
    n = 200_000
    assert resolve("a/" * n + "../" * n + "x", BASE) == "http://a.test/b/c/x"
    assert resolve("../" * n + " x", BASE) == "http://a.test/%20x"
    assert resolve(f"http://{'0' * n}1:{'0' * n}81") == "http://0.0.0.1:81/"
    assert resolve(f"http://{'@' * n}a") == f"http://{'%40' * (n - 1)}@a/"
    for host in "9" * n, "a:" + "9" * n, "%" * n, f"[{':' * n}]", "é" * n, "\ufdfa" * 1000:
        with pytest.raises(InvalidURL) as raised:
            resolve(f"http://{host}/")
        assert len(str(raised.value)) < 200


@pytest.mark.parametrize(
    ("encoding", "text", "query"),
    [
        ("windows-1252", "é€", "%E9%80"),
        ("windows-1252", "中&#", "%26%2320013%3B&"),
        ("windows-1252", "\ud800", "%26%2365533%3B"),
        ("gbk", "中", "%D6%D0"),
        ("shift_jis", "表①", "%95\\%87@"),
        ("iso-2022-jp", "あ😀", "%1B$B$%22%1B(B%26%23128512%3B"),
        ("utf-16le", "é", "%C3%A9"),
        ("replacement", "é", "%C3%A9"),
    ],
)
def test_only_the_query_is_in_the_pages_charset(encoding, text, query):
    assert resolve(f"/é?{text}", BASE, encoding) == f"http://a.test/%C3%A9?{query}"


def test_forms():
    assert encode_form([("a b", "1+1=2&%20"), ("", "*-._~é")]) == (
        "a+b=1%2B1%3D2%26%2520&=*-._%7E%C3%A9"
    )
    assert encode_form([("q", "表😀")], "shift_jis") == "q=%95%5C%26%23128512%3B"
    assert encode_text("é中", "windows-1252") == b"\xe9&#20013;"


def test_percent_decoding():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices("%%%4aFg+_ é", k=8))
        assert percent_decode(text) == unquote_to_bytes(text)


def test_parts():
    url = URL("https://u:p%40@[::1]:8443/a/b@c?d/e?")
    assert (url.scheme, url.userinfo, url.authority) == ("https", "u:p%40", "[::1]:8443")
    assert (url.host, url.hostname, url.port) == ("[::1]", "::1", 8443)
    assert (url.path, url.query, url.target) == ("/a/b@c", "d/e?", "/a/b@c?d/e?")
    assert origin_of(url) == url.origin == "https://[::1]:8443"
    assert directory_of(url) == "https://u:p%40@[::1]:8443/a/"
    assert split_userinfo(url) == ("https://[::1]:8443/a/b@c?d/e?", "u:p%40")


def test_parts_that_are_left_out():
    url = URL("http://a/@b")
    assert (url.userinfo, url.port, url.query, authority_of(url)) == ("", 80, None, "a")
    assert split_userinfo(url) == (url, "")
    assert (URL("https://[::1]/?").port, URL("https://[::1]/?").query) == (443, "")


@pytest.mark.parametrize(
    "link",
    ["x.html", "x/y#z(int)", "../../x", "./x", "/x?a=%20", "?a=1", "#a", "//b/x", "http://b:81/x"],
)
def test_a_plain_link_skips_the_parser(monkeypatch, link):
    resolve("http://b/"), resolve("http://b:81/")  # A host is parsed once.
    monkeypatch.setattr(url_module, "_parse", None)
    assert resolve(link, BASE) == ada(link, BASE)


def test_an_ascii_url_imports_no_tables():
    program = (
        "import sys; from rawspider.url import resolve; resolve('HTTP://xn--a.test/é?é');"
        "print({'idna'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


BASES = [None, BASE, "https://u:p@a.test:8/", "http://a/b//c/", "https://[::1]/x?"]
STARTS = ["", "", "", "/", "../", "./", "//", "http://", "https://", "http://h/", "HTTP:", "//["]
PLAIN = [*"ab1-_/////..?#:@", "..", "../", "%2e", "%2E", "%", "%41", "x.html", ":80", ":443"]
ODD = [
    *map(chr, range(128)),
    *"éßİ。１\u00ad\ufffd😀",
    "0x",
    "0",
    "255",
    "256",
    "::",
    "]",
    "1.2.3.4",
]


def random_reference(rng):
    alphabet = rng.choice([PLAIN, PLAIN * 8 + ODD, ODD[-7:] + list("::.1f")])
    return rng.choice(STARTS) + "".join(rng.choices(alphabet, k=rng.randrange(9)))


def ada(reference, base):
    try:
        href = ada_url.URL(reference, base).href
    except ValueError:
        return None
    return href.partition("#")[0] if href.startswith(("http:", "https:")) else None


def test_random_references_agree_with_ada():
    rng = random.Random(0)
    for _ in range(30_000):
        reference, base = random_reference(rng), rng.choice(BASES)
        result = attempt(reference, base)
        assert result == ada(reference, base), (reference, base)
        assert result is None or resolve(result) == result
