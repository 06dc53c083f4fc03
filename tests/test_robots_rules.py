"""robots.txt and X-Robots-Tag: RFC 9309, Google's test suite, real files and hostile ones."""

import ast
import random
import re

import pytest

from rawspider.errors import FetchError
from rawspider.policy.robots import (
    MAX_SIZE,
    MAX_WILDCARDS,
    Rules,
    header_forbids_following,
    parse,
    product_token,
)
from rawspider.url import URL, resolve
from tests.needs import vectors


def rules_of(*lines):
    return parse("\n".join(lines).encode(), "rawspider")


def for_all(*lines):
    return rules_of("User-agent: *", *lines)


ALWAYS_ALLOWED = "RFC 9309 section 2.2.2 allows /robots.txt itself, whatever the rules say"

# Where we differ from the suite: (file, URL, agent).
DIFFERENCES = {
    ("index-page", "http://foo.com/allowed-slash/", "foobot"): (
        "marked as Google's own: it lets a rule for index.html cover its directory"
    ),
    ("327748", "http://m.example.com/robots.txt", "asdfbot"): ALWAYS_ALLOWED,
    ("369883", "http://example.com/robots.txt", "AB"): ALWAYS_ALLOWED,
    ("369883", "http://example.com/robots.txt", "BarBot"): ALWAYS_ALLOWED,
    ("860237", "http://example.com/robots.txt", "XYZ"): ALWAYS_ALLOWED,
}


def spec_cases(path):
    """Read protobuf text, as far as the suite uses it."""
    string = r'"(?:[^"\\]|\\.)*"'
    field = rf"#.*|(\w+):\s*((?:{string}\s*)+|\w+)"
    cases = []
    for key, value in re.findall(field, path.read_text(encoding="latin-1")):
        if key in ("robotstxt", "testurl", "useragent"):
            value = "".join(map(ast.literal_eval, re.findall(string, value))).encode("latin-1")
        if key == "robotstxt":
            body = value
        elif key == "testurl":
            cases.append({"body": body, "url": value.decode()})
        elif key in ("useragent", "expected_outcome"):
            cases[-1][key] = value
    return cases


def test_googles_suite():
    count, differences = 0, set()
    for path in vectors("robots/spec").rglob("*.textproto"):
        for case in spec_cases(path):
            count += 1
            agent = case["useragent"].decode()
            # The suite leaves encoding to the caller, and expects a raw "ツ" to match no rule.
            # So the target goes as written. A crawl would encode it first, and it would match.
            target = re.sub(r"^\w+://[^/]*", "", case["url"]) or "/"
            allowed = parse(case["body"], agent).allows(target)
            if allowed != (case["expected_outcome"] == "ALLOWED"):
                differences.add((path.stem, case["url"], agent))
    assert count == 400
    assert differences == DIFFERENCES.keys()


def test_real_files_are_read():
    results = [parse(path.read_bytes(), "rawspider") for path in vectors("robots/real").glob("*.*")]
    assert len(results) == 148
    assert {rules.allows("/admin/") for rules in results} == {True, False}
    assert any(rules.delay for rules in results)


def test_no_rules_allow_everything():
    for rules in Rules(), rules_of(), rules_of("<html>Not found</html>"), for_all("Disallow:"):
        assert (rules.allows("/a"), rules.delay, rules.sitemaps) == (True, None, [])


@pytest.mark.parametrize(
    ("lines", "allowed", "refused"),
    [
        ("Disallow: /*", "/robots.txt", "/ /a"),
        ("Disallow: /|Allow: /pub/|Disallow: /pub/*.pdf$", "/pub/a /pub/a.pdf?x", "/pub/a.pdf /x"),
        ("Allow: /|Disallow: /p", "/q /P", "/p /page"),
        ("Disallow: /p|Allow: /p", "/p", ""),
        ("Allow: /*|Disallow: /admin", "/x", "/admin/x"),
        ("Disallow: /|Allow: /a/index.html", "/a/index.html", "/a/"),
        ("Disallow: /ab*b$", "/ab", "/abb /abxbb"),
        ("Disallow: *sort=", "/sort", "/?sort=1"),
        ("Disallow: /a%2Fb", "/a/b", "/a%2Fb /a%2fb"),
        ("Disallow: /a/b", "/a%2Fb", "/a/b /%61/b"),
        ("Disallow: /%7ejoe", "/joe", "/~joe /%7Ejoe"),
        ("Disallow: /|Allow: /~joe", "/~joe /%7ejoe", "/joe"),
        ("Disallow: /|Allow: /%7Ejoe|Disallow: /~joe/x", "/%7Ejoe", "/~joe /%7Ejoe/x"),
        ("Disallow: /?u=https://a.test", "/?u=x", "/?u=https%3A%2F%2Fa.test /?u=https://a.test"),
        ("Disallow: /a-%2A.html|Disallow: /b-%24", "/a-x.html /b-", "/a-*.html /b-$"),
        ("Disallow: /a$b", "/a", "/a$b /a$bc"),
        ("Disallow: /ツ|Disallow: /a b|Disallow: /{x}", "/a", "/ツ /a%20b /{x}"),
        ("Disallow: /?q='", "/?q=", "/?q='"),
        ("Disallow: /a # Not /b", "/b", "/a"),
    ],
)
def test_matching(lines, allowed, refused):
    rules = for_all(*lines.split("|"))
    targets = (allowed + " " + refused).split()
    passed = [t for t in targets if rules.allows(URL(resolve(t, "http://a.test/")).target)]
    assert passed == allowed.split()


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbfUser-agent: *\n\nDisallow: /p",
        b"User-agent: *\rDisallow: /p\r",
        b"  USER-AGENT :\t* # all\r\n\r\n\tdisallow : /p \r\n",
        b"User-agent *\nDisallow /p",
        b"# caf\xe9\x85\x0c\nUser-agent: *\nDisallow: /p",
    ],
)
def test_a_file_as_people_save_it(body):
    rules = parse(body, "rawspider")
    assert (rules.allows("/p"), rules.allows("/q")) == (False, True)


@pytest.mark.parametrize("name", ["rawspider", "RawSpider", "rawspider/1.0", "rawspider (x)"])
def test_our_group_replaces_the_general_one(name):
    rules = for_all("Disallow: /a", "Crawl-delay: 9", f"User-agent: {name}", "Disallow: /b")
    assert (rules.allows("/a"), rules.allows("/b"), rules.delay) == (True, False, None)


@pytest.mark.parametrize("name", ["spider", "raw", "", "rawspider-news", "*bot"])
def test_other_groups_do_not_apply(name):
    assert rules_of(f"User-agent: {name}", "Disallow: /").allows("/")


def test_a_name_with_digits_finds_its_group():
    agent = product_token("MJ12bot/1.4")
    assert not parse(b"User-agent: MJ12bot\nDisallow: /", agent).allows("/")
    assert header_forbids_following(["MJ12bot: nofollow"], agent)
    assert not header_forbids_following(["MJ12bot: nofollow"], "rawspider")


def test_repeated_groups_merge():
    rules = for_all("Disallow: /a", "User-agent: x", "Disallow: /b", "User-agent: *", "Disallow:/c")
    assert [rules.allows(target) for target in ("/a", "/b", "/c")] == [False, True, False]


def test_only_a_rule_ends_a_run_of_agents():
    rules = for_all("Crawl-delay: 1", "User-agent: other", "Disallow: /a")
    assert (rules.allows("/a"), rules.delay) == (False, 1)
    assert rules_of("User-agent: other", "Crawl-delay: 9", "User-agent: *").delay is None


@pytest.mark.parametrize(
    ("text", "delay"),
    [("0.5", 0.5), ("10 # slow", 10), ("0", 0)]
    + [(text, None) for text in ("²", "-1", "nan", "inf", "1e999", "", "soon")],
)
def test_crawl_delay(text, delay):
    assert for_all(f"Crawl-delay: {text}").delay == delay


def test_sitemaps_belong_to_no_group():
    rules = rules_of("Sitemap: http://a.test/é", "User-agent: x", *["sitemap: /s.xml"] * 2)
    assert rules.sitemaps == ["http://a.test/%C3%A9", "/s.xml"]


def test_a_cut_file_loses_its_last_partial_line():
    start, end = b"User-agent: *\nDisallow: /\n", b"\nAllow: /a\nAllow: /p"
    assert MAX_SIZE >= 500 * 1024
    assert parse(start.ljust(MAX_SIZE - len(end) - 1, b"#") + end, "x").allows("/p")
    for rest in b"", b"ublic\nAllow: /p\n":
        rules = parse(start.ljust(MAX_SIZE - len(end), b"#") + end + rest, "x")
        assert (rules.allows("/a"), rules.allows("/p")) == (True, False)


def test_wildcards_do_not_backtrack():
    rules = for_all("Disallow: /" + "*a" * 200 + "*b")
    assert rules.allows("/" + "a" * 8000)
    assert not rules.allows("/" + "a" * 8000 + "b")


def test_a_rule_longer_than_any_url_is_harmless():
    rules = parse(b"User-agent: *\nDisallow: /a\nAllow: /*" + b"\xff" * 100_000, "rawspider")
    assert (rules.allows("/a"), rules.allows("/b")) == (False, True)


def test_too_many_wildcards_are_a_named_error():
    lines = [f"Disallow: /*{n}" for n in range(MAX_WILDCARDS + 1)]
    with pytest.raises(FetchError, match="more than 20,000 wildcards") as caught:
        for_all(*lines)
    assert caught.value.kind == "robots"
    assert rules_of("User-agent: other", *lines).allows("/1")


def test_thousands_of_rules_judge_a_long_target():
    rules = for_all(*(f"Disallow: /*?filter{n}=\nDisallow: /page/{n}/" for n in range(3000)))
    target = "/page/" + "x" * 2000
    assert rules.allows(target + "?filter=")
    assert not rules.allows(target + "?filter2999=")
    assert not rules.allows("/page/2999/")


def test_a_target_too_costly_to_judge_is_refused():
    rules = for_all(*(f"Disallow: /*{'a' * 90}*{n:o}" for n in range(500)))
    assert rules.allows("/other")
    assert not rules.allows("/" + "a" * 8000)


def test_matching_agrees_with_a_plain_reading_of_the_rfc():
    rng = random.Random(9309)

    def word(letters):
        return "/" + "".join(rng.choices(letters, k=rng.randrange(10)))

    for _ in range(400):
        lines = [
            (rng.choice(["Allow", "Disallow"]), re.sub(r"\*+", "*", word("aaab*")), end)
            for end in rng.choices(["", "", "$"], k=6)
        ]
        rules = for_all(*(f"{key}: {pattern}{end}" for key, pattern, end in lines))
        for target in [word("aaab") for _ in range(20)]:
            ranks = [
                (len(pattern + end), key == "Allow")
                for key, pattern, end in lines
                if re.match(pattern.replace("*", ".*") + end, target)
            ]
            assert rules.allows(target) == max(ranks, default=(0, True))[1], (lines, target)


@pytest.mark.parametrize(
    ("user_agent", "token"),
    [
        ("rawspider/0.1", "rawspider"),
        ("MyBot/2 (+http://a.test/bot)", "MyBot"),
        ("Mozilla/5.0 (compatible; MyBot/2; +http://a.test/bot)", "MyBot"),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; MyBot/1)", "MyBot"),
        ("Mozilla/5.0 (X11; Linux x86_64)", "Mozilla"),
        ("", ""),
    ],
)
def test_product_token(user_agent, token):
    assert product_token(user_agent) == token


@pytest.mark.parametrize(
    ("values", "forbids"),
    [
        ([], False),
        (["noindex"], False),
        (["noindex, NoFollow"], True),
        (["noindex nofollow"], True),
        (["none"], True),
        (["rawspider: noindex, nofollow"], True),
        (["other: noindex, nofollow"], False),
        (["other: noindex", "nofollow"], True),
        (["other: noindex, rawspider: none"], True),
        (["max-image-preview: none"], False),
        (["max-snippet: 20, nofollow"], True),
        (["unavailable_after: Fri, 25 Jun 2010 15:00:00 GMT, nofollow"], True),
    ],
)
def test_x_robots_tag(values, forbids):
    assert header_forbids_following(values, "RawSpider") == forbids
