"""The names of saved files: natural where possible, safe everywhere, and never shared."""

import ntpath
import random
import re
import unicodedata
from itertools import product

import pytest

from rawspider.output.file_names import name_for
from rawspider.url import resolve

HTML = "text/html"


def name(reference, media_type=HTML):
    return name_for(resolve(reference, "https://a.test/"), media_type)


@pytest.mark.parametrize(
    ("reference", "media_type", "expected"),
    [
        ("/docs/a.html", HTML, "docs/a.html"),
        ("/", HTML, "index.html"),
        ("/n/", HTML, "n/index.html"),
        ("/n/index.html", HTML, "n/index^0.html"),
        ("/n", HTML, "n^.html"),
        ("/a.php", HTML, "a.php^.html"),
        ("/a.html/b.html", HTML, "a.html^0/b.html"),
        ("/3.11/~ann/logo@2x.png", "image/png", "3.11/~ann/logo@2x.png"),
        ("/src.tar.gz", "application/gzip", "src.tar.gz"),
        ("/index.js", None, "index.js"),
        ("/Docs/ArrayList.html", HTML, "Docs^1/ArrayList^21.html"),
        ("/style", "text/css", "style^.css"),
        ("/photo.php", "image/jpeg", "photo.php^.jpg"),
        ("/source.html", "text/plain", "source.html^.txt"),
        ("/blob", None, "blob^.bin"),
        ("/my file.pdf", "application/pdf", "my file.pdf"),
        ("/文档/茶.html", HTML, "文档/茶.html"),
        ("/wiki/Чай", HTML, "wiki/Чай^1^.html"),
        ("/list?page=2", HTML, "list@page=2^^*.html"),
        ("/a.css?v=1", "text/css", "a@v=1^^*.css"),
        ("/a:b.html", HTML, "a_b^^*.html"),
        ("/nul.tar.gz", None, "_nul.tar^^*.gz"),
        ("/.git/config", "text/plain", "_git^^*/config^.txt"),
        ("/..%2F..%2Fx.html", HTML, "_._.._x^^*.html"),
        ("/a//b.html", HTML, "a/^^*/b.html"),
    ],
)
def test_paths(reference, media_type, expected):
    assert re.sub("[0-9a-f]{16}", "*", name(reference, media_type)) == f"a.test/{expected}"


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("https://a.test", "a.test"),
        ("http://a.test", "a.test+80"),
        ("http://a.test:443", "a.test+443"),
        ("https://a.test:80", "a.test+80s"),
        ("http://[::1]:8080", "[--1]+8080"),
        ("https://a.test.", "a.test_^^*"),
        ("https://con.test", "_con.test^^*"),
        ("https://.rawspider", "_rawspider^^*"),
        ("https://ann:secret@a.test", "a.test^^*"),
    ],
)
def test_hosts(origin, expected):
    assert re.sub("[0-9a-f]{16}", "*", name(origin)) == f"{expected}/index.html"


ATOMS = [
    *["a", "A", "%61", "%41", "n", "index", "Index", ".html", ".HTML", ".css", ".bin", ".", " "],
    *["", "^", "^0", "^1", "^^", "%5e", "%", "%25", "%2F", "%2f", "%5C", "%00", "%FF", "%0A", "_"],
    *[":", "%3A", "*", "|", "@", "%3F", "%23", "con", "NUL", "com¹", "~1", "%2e", "%2E%2E%2F"],
    *["é", "É", "e\u0301", "%c3%a9", "ß", "ẞ", "ss", "σ", "ς", "Σ", "ı", "İ", "i", "I", "k"],
    *["\u212a", "ſ", "ǰ", "J\u030c", "ǅ", "ǆ", "Ǆ", "\u200c", "\u202e", "한", "\u1112\u1161\u11ab"],
    *["x" * 90, "X" * 150, "😀" * 39, "茶" * 60],
]
ORIGINS = [
    *["https://a.test", "http://a.test", "https://a.test+80", "http://a.test:81", "https://.."],
    *["https://a.test:81", "https://a.test+81s", "https://a.test.", "https://[::1]", "http://--1"],
    *[
        "https://a*b",
        "https://a_b",
        "https://aux",
        f"https://{'h' * 63}:65535",
        "https://.rawspider",
    ],
    *[f"https://{'h' * 300}", f"https://{'h' * 301}"],
]
TYPES = [HTML, "text/css", "image/png", None]


def awkward_urls():
    chance = random.Random(4)

    def segment():
        return "".join(chance.choices(ATOMS, k=chance.randint(1, 3)))

    for one, other in product(ATOMS, repeat=2):
        yield f"https://a.test/{one}{other}"
        yield f"https://a.test/{one}{other}/"
    for _ in range(4000):
        path = "/".join(segment() for _ in range(chance.choice([1, 1, 2, 3, 8])))
        yield f"{chance.choice(ORIGINS)}/{path}{chance.choice(['', '', '?', '?' + segment()])}"
    for depth in range(90, 110):
        yield "https://a.test" + "/d" * depth + "/"


@pytest.fixture(scope="module")
def names():
    urls = set(map(resolve, awkward_urls()))
    return [(url, name_for(url, media_type)) for url in urls for media_type in TYPES]


def as_macos_compares(path):
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())


@pytest.mark.parametrize("view", [as_macos_compares, str.upper])
def test_no_two_urls_share_a_file_and_no_file_is_a_directory(names, view):
    owners, directories = {}, set()
    for url, path in names:
        path = view(path)
        assert owners.setdefault(path, url) == url
        while path := path.rpartition("/")[0]:
            directories.add(path)
    assert len(owners) > 40_000
    assert not directories & owners.keys()


def test_every_name_is_safe(names):
    for path in {path for _, path in names}:
        assert len(path.encode("utf-16-le")) <= 400
        assert path.isprintable() and "/" in path and "\\" not in path
    for part in {part for _, path in names for part in path.split("/")}:
        assert 0 < len(part.encode()) <= 255
        assert not part.startswith(".") and not ntpath.isreserved(part)
        assert not re.fullmatch(r"[^.]{1,6}~[0-9]+(\.[^.]{1,3})?", part)


def test_pages_and_styles_have_the_extensions_that_browsers_need(names):
    for url in {url for url, _ in names[::20]}:
        assert name_for(url, HTML).lower().endswith(".html")
        assert name_for(url, "text/css").lower().endswith(".css")
