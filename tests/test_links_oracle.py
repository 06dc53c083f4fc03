"""The links found equal those of a browser's parser: on real pages, test vectors and tag soup."""

import json
import random
import re

import pytest

from rawspider.content import links
from rawspider.content.links import LinkFinder
from rawspider.content.rewrite import rewrite
from tests.needs import vectors
from tests.oracle import oracle_css_links, oracle_links

URL = "http://a.test/d/p"


def find(body, kind="html", rng=None, **options):
    """What is found in a body that arrives whole, or in random pieces."""
    finder = LinkFinder(kind, **options)
    position = 0
    while position < len(body):
        size = rng.choice([1, 7, 300, 5000, 70_000]) if rng else len(body)
        finder.feed(bytearray(body[position : position + size]))
        position += size
    return finder.close()


def urls(body, assets, rng=None):
    return set(find(body, rng=rng, assets=assets).urls(URL, assets))


@pytest.fixture
def set_window(monkeypatch):
    """Scans stop only between windows, so a small window puts a split inside every token."""
    return lambda size: monkeypatch.setattr(links, "WINDOW", size)


@pytest.mark.parametrize("assets", [False, True])
def test_real_pages_whole_and_split(assets, set_window):
    rng = random.Random(1)
    pages = sorted(vectors("pages").rglob("*.html"))
    assert len(pages) == 38
    for page in pages:
        body = page.read_bytes()
        set_window(64 * 1024)
        whole = find(body, assets=assets)
        assert set(whole.urls(URL, assets)) == oracle_links(body, URL, assets), page.name
        set_window(rng.randrange(1024, 4096))
        split = find(body, rng=rng, assets=assets)
        assert [*split.links, *split.assets] == [*whole.links, *whole.assets], page.name


def test_real_pages_are_rewritten_link_for_link():
    def moved(url):
        return url.replace("://", "://copy.test/", 1)

    for page in sorted(vectors("pages").rglob("*.html")):
        body = page.read_bytes()
        copy = rewrite(body, "html", URL, None, None, moved)
        expected = set(map(moved, oracle_links(body, URL, assets=True)))
        assert oracle_links(copy, URL, assets=True) - {URL} | {moved(URL)} == expected | {
            moved(URL)
        }


def tree_cases():
    for path in sorted(vectors("html-tree").glob("*.dat")):
        for case in (b"\n" + path.read_bytes()).split(b"\n#data\n")[1:]:
            yield (b"\n" + case).partition(b"\n#errors")[0][1:]


def with_probes(body):
    """Few vectors have links, so put one after every `>` to see where the parser would take it."""
    numbers = iter(range(len(body)))
    return re.sub(b">", lambda _: b"><a href=p%d></a>" % next(numbers), body)


def test_tree_vectors_whole_and_split(set_window):
    for body in tree_cases():
        for assets in False, True:
            expected = oracle_links(body, URL, assets)
            for window in 65536, 1, 5:
                set_window(window)
                assert urls(body, assets) == expected, body


# Where a parser throws elements away as it builds the tree. We build none, so we find more.
DISCARDS = {
    b"<frameset>": "a page of frames has no body, so its anchors are dropped",
    b"<selectedcontent>": "its children are replaced by a copy of the selected option",
}


def test_tree_vectors_with_a_link_after_every_tag(set_window):
    cases = list(tree_cases())
    assert len(cases) == 1792
    for body in cases:
        probed = with_probes(body)
        expected = oracle_links(probed, URL)
        for window in 65536, 3:
            set_window(window)
            found = urls(probed, assets=False)
            discards = any(tag in body for tag in DISCARDS)
            assert found >= expected if discards else found == expected, body


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"<body><frame src=x>", "a frame outside a frameset is kept"),
        (b"<q><svg></q><script><a href=x>", "only common HTML end tags close a forgotten <svg>"),
        (b"<math><svg><desc><title><a href=x>", "<svg> straight inside MathML is taken for SVG"),
    ],
)
def test_known_differences_in_misnested_markup(body, reason):
    assert urls(body, assets=False) ^ oracle_links(body, URL) == {"http://a.test/d/x"}, reason


def tokenizer_cases():
    for path in sorted(vectors("html-tokenizer").glob("*.test")):
        for case in json.loads(path.read_text("utf-8")).get("tests", []):
            if "initialStates" not in case and not case.get("doubleEscaped"):
                yield case


def test_tokenizer_vectors_on_attributes():
    """Each attribute with a one-letter name takes its turn as `href`."""
    checked = 0
    for case in tokenizer_cases():
        match case["output"]:
            case [["StartTag", "a" | "h" | "z", dict(attributes), *_]]:
                for name in filter(re.compile("[a-z]").fullmatch, attributes):
                    source = re.sub(rf"(?i)(?<=[\s\"'/]){name}(?=\s*=)", "href", case["input"][2:])
                    if source.count("href") == 1:
                        found = find(f"<a{source}".encode())
                        values = [re.sub("\r\n?", "\n", found.text(raw)) for raw in found.links]
                        assert values in ([attributes[name]], [attributes[name].partition("#")[0]])
                        checked += 1
    assert checked > 150


def test_tokenizer_vectors_on_character_references():
    found = find(b"")
    checked = 0
    for case in tokenizer_cases():
        source = case["input"]
        # A name with no semicolon and more letters after it is the one case that differs in text.
        if re.fullmatch(r"&#\w*;?\w*|&\w+;?", source) and len(case["output"]) == 1:
            expected = case["output"][0][1]
            if "#" not in source and re.fullmatch(r"[^&]\w+;?", expected) and expected != "fj":
                expected = source
            assert found.text(source.encode()) == expected
            checked += 1
    assert checked > 4500


MARKUP = [
    *"<>\"'=/ \n\t\f\r\v-!?&#;\0",
    *("<a", "<A ", "<a href=", '<a href="', "<a href='", " href=", " HREF = ", " title=", "</a>"),
    *('<a class="', '" href="', '">', "'>", "/>", ' class="', ' title="', "<area ", "<a x "),
    *("<p", "<p ", "<div", '<div class="', '<span class="', "</span>", "</p", "</", "<dd>"),
    *("<!--", "-->", "--!>", "<!", "<?", "<![CDATA[", "]]>", "<!doctype "),
    *("<script>", "<script", "</script>", "</SCRIPT", "<style>", "</style>", "<title>", "</title"),
    *("<textarea>", "</textarea>", "<xmp>", "</xmp>", "<noembed>", "</noembed>", "<noscript>"),
    *("<iframe src=", "</iframe>", "<template>", "</template>", "<base href=", "<img src="),
    *("<img srcset=", ",", " 2x", " style=", "url(", ")", "<link rel=icon href=", "\\", "é"),
    *('<meta http-equiv=refresh content="0;', "url=", '<meta name="x" content="'),
    *("&amp;", "&#35;", "&#32", "&quot;", "&copy", "&#x27;", "&#41;"),
]
CSS = [
    *"\"'()\\/* \n\r;#,&",
    *("url(", "URL( ", 'url("', "/*", "*/", "@import", "@import ", "image-set(", "type(", "\\41 "),
    *("\\26", "é", "rgb(", '")', " a", "-"),
]


def soup(rng, pieces):
    return "".join(
        rng.choice(pieces) if rng.random() < 0.8 else f"x{number}"
        for number in range(rng.randrange(40))
    )


def test_tag_soup(set_window):
    rng = random.Random(2)
    for _ in range(3000):
        body = b"<body>" + soup(rng, MARKUP).encode()
        assets = rng.random() < 0.5
        set_window(65536)
        whole = find(body, assets=assets)
        assert set(whole.urls(URL, assets)) == oracle_links(body, URL, assets), body
        set_window(rng.randrange(3, 30))
        split = find(body, assets=assets)
        assert [*split.links, *split.assets] == [*whole.links, *whole.assets], body


def test_css_soup(set_window):
    rng = random.Random(3)
    for _ in range(3000):
        # Known differences: we take neither `\url(` for `url(`, nor an image-set inside another,
        # which CSS forbids.
        sheet = re.sub(r"(?i)\\+(?=[ui])", "", soup(rng, CSS)) + ";"
        if sheet.count("image-set(") > 1:
            continue
        expected = oracle_css_links(sheet, URL)
        for window in 65536, rng.randrange(3, 30):
            set_window(window)
            assert set(find(sheet.encode(), "css").urls(URL, assets=True)) == expected, sheet
