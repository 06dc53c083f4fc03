"""Cookies, their dates, sites and files: RFC 6265's suite, and an exchange with curl and Wget."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from email.utils import parsedate_to_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rawspider.policy import cookies
from rawspider.policy.cookie_file import dumps, loads
from rawspider.policy.cookies import Cookie, CookieJar, pair_of
from rawspider.policy.dates import parse_date
from rawspider.policy.sites import is_public_suffix, registrable_domain
from rawspider.url import URL, resolve
from tests.needs import ROOT, program, vectors

NOW = 1_500_000_000.0  # In 2017: the suite takes 2007 for the past and 2019 for the future.
HTTP = URL("http://www.a.test/")
HTTPS = URL("https://www.a.test/")


def sent(values, source=HTTP, to=None):
    jar = CookieJar()
    jar.store(URL(source), values, NOW)
    return jar.header(URL(to or source), NOW)


# The suite's authors disabled all three of these.
DIFFERENCES = {
    "DISABLED_CHROMIUM0022": "RFC 6265bis ignores a cookie with a NUL, rather than cut it there",
    "DISABLED_CHROMIUM0023": "RFC 6265bis ignores a cookie with a CR, rather than cut it there",
    "DISABLED_PATH0029": "RFC 6265 compares paths as written, so 'f%6Fo' is not 'foo'",
}


def test_the_http_state_suite():
    cases = json.loads(vectors("cookies/parser.json").read_bytes())
    source = "http://home.example.org:8888/cookie-parser"
    differences = set()
    for case in cases:
        values = [value.encode().decode("latin-1") for value in case["received"]]
        header = sent(values, source, resolve(case.get("sent-to", "/cookie-parser-result"), source))
        expected = "; ".join(f"{pair['name']}={pair['value']}" for pair in case["sent"])
        if (header or "").encode("latin-1") != expected.encode():
            differences.add(case["test"])
    assert len(cases) == 222
    assert differences == DIFFERENCES.keys()


@pytest.mark.parametrize(("name", "count"), [("examples", 15), ("bsd-examples", 55)])
def test_the_suites_dates(name, count):
    text = vectors(f"cookies/dates/{name}.json").read_text()
    cases = json.loads(re.sub(r"(?m)^//.*", "", text))
    assert len(cases) == count
    for case in cases:
        expected = case["expected"] and parsedate_to_datetime(case["expected"]).timestamp()
        assert parse_date(case["test"]) == expected, case


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Sun, 06 Nov 1994 08:49:37 GMT", 784111777),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 784111777),
        ("Sun Nov  6 08:49:37 1994", 784111777),
        ("31 Dec 9999 23:59:59", cookies.LAST_DATE),
        ("30 Feb 2020 00:00:00", None),
        ("1 Jan 1600 00:00:00", None),
        ("1 Jan 2020 24:00:00", None),
        ("² Jan 2020 00:00:00", None),
        ("120", None),
    ],
)
def test_dates(text, seconds):
    assert parse_date(text) == seconds


@pytest.mark.parametrize(
    ("host", "site", "is_suffix"),
    [
        ("www.example.co.uk", "example.co.uk", False),
        ("www.example.co.uk.", "example.co.uk.", False),
        ("co.uk", "co.uk", True),
        ("x.me.github.io", "me.github.io", False),
        ("github.io", "github.io", True),
        ("s3.amazonaws.com", "s3.amazonaws.com", True),
        ("a.b.c.ck", "b.c.ck", False),
        ("a.www.ck", "www.ck", False),
        ("a.b.xn--55qx5d.cn", "b.xn--55qx5d.cn", False),
        ("a.site.test", "site.test", False),
        ("site.test", "site.test", False),
        ("localhost", "localhost", True),
        ("127.0.0.1", "127.0.0.1", False),
        ("2001:db8::1", "2001:db8::1", False),
    ],
)
def test_sites(host, site, is_suffix):
    assert (registrable_domain(host), is_public_suffix(host)) == (site, is_suffix)


def test_the_suffix_list_is_loaded_only_when_needed():
    code = """if True:
        import sys
        from rawspider.policy.cookies import CookieJar
        from rawspider.url import URL
        jar = CookieJar()
        jar.store(URL("http://www.a.co.uk/"), ["a=1"], 0)
        jar.store(URL("http://localhost/"), ["a=1; Domain=localhost"], 0)
        jar.store(URL("http://127.0.0.1/"), ["a=1; Domain=127.0.0.1"], 0)
        print(jar.header(URL("http://www.a.co.uk/"), 0), len(jar), "tldextract" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"a=1 3 False\n"


@pytest.mark.parametrize(
    ("source", "domain", "to", "shared"),
    [
        ("www.a.co.uk", "a.co.uk", "b.a.co.uk", True),
        ("a.co.uk", "co.uk", "b.co.uk", False),
        ("a.co.uk.", "co.uk.", "b.co.uk.", False),
        ("a.github.io", "github.io", "b.github.io", False),
        ("github.io", "github.io", "b.github.io", False),
        ("github.io", "github.io", "github.io", True),
        ("a.s3.amazonaws.com", "amazonaws.com", "b.s3.amazonaws.com", False),
        ("a.test", "test", "b.test", False),
        ("aa.test", "a.test", "a.test", False),
        ("a.test", "", "www.a.test", False),
        ("a.test:81", "", "a.test:82", True),
        ("1.2.3.4", "3.4", "1.2.3.4", False),
        ("localhost", "localhost", "localhost", True),
        ("[::1]", "", "[::1]", True),
    ],
)
def test_who_gets_a_cookie(source, domain, to, shared):
    header = sent([f"a=1; Domain={domain}"], f"http://{source}/", f"http://{to}/")
    assert header == ("a=1" if shared else None)


def test_a_site_cannot_delete_anothers_cookie():
    jar = CookieJar()
    jar.store(HTTP, ["x=1; Domain=a.test"], NOW)
    assert not jar.store(URL("http://b.test/"), ["x=; Domain=a.test; Max-Age=0"], NOW)
    assert jar.header(HTTP, NOW) == "x=1"


@pytest.mark.parametrize(
    "attributes",
    [
        *["Max-Age=abc", "Max-Age", "Max-Age=²", "Domain=", "Domain", "Path", "Path=rel"],
        *["Version=2", "Port=81", "Max-Age=0; Max-Age=9", "Expires=never"],
        "Max-Age=9; Expires=1 Jan 1980 00:00:00",
        pytest.param("Max-Age=" + "9" * 1000, id="huge Max-Age"),
        pytest.param("Path=/" + "x" * 1024, id="huge Path"),
    ],
)
def test_odd_attributes_lose_no_cookie(attributes):
    jar = CookieJar()
    jar.store(HTTP, [f"a=1; {attributes}", "b=2"], NOW)
    assert jar.header(HTTP, NOW) == "a=1; b=2"
    assert loads(dumps(jar), NOW) == list(jar)


@pytest.mark.parametrize(
    "date",
    ["01 Jan 1900 00:00:00", "01 Jan 0001 00:00:00", "01-Jan-70 00:00:00", "Nov  6 08:49:37 1994"],
)
def test_a_past_date_deletes(date):
    assert sent(["a=1", f"a=1; Expires={date}"]) is None


def test_cookies_expire():
    jar = CookieJar()
    jar.store(HTTP, ["a=1; Max-Age=10"], NOW)
    assert (jar.header(HTTP, NOW + 9), len(jar)) == ("a=1", 1)
    assert (jar.header(HTTP, NOW + 10), len(jar)) == (None, 0)


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("__Secure-a=1; Secure", True),
        ("__Secure-a=1", False),
        ("__sECURE-a=1", False),
        ("__Host-a=1; Secure; Path=/", True),
        ("__Host-a=1; Path=/", False),
        ("__Host-a=1; Secure", False),
        ("__Host-a=1; Secure; Path=/; Domain=www.a.test", False),
    ],
)
def test_prefixes(value, kept):
    assert bool(sent([value], HTTPS)) == kept


def test_http_cannot_touch_secure_cookies():
    jar = CookieJar()
    jar.store(HTTPS, ["a=1; Secure"], NOW)
    assert not jar.store(HTTP, ["b=2; Secure", "a=2", "a=2; Path=/x", "a=; Max-Age=0"], NOW)
    assert jar.header(HTTP, NOW) is None
    jar.store(HTTP, [f"flood{n}=" for n in range(200)], NOW)
    assert jar.header(URL("https://www.a.test/x"), NOW).startswith("a=1; flood")


def test_store_says_whether_requests_change():
    jar = CookieJar()
    steps = [
        (["a=1", "b=1"], True),
        (["a=1; Max-Age=60"], False),
        (["a=; Max-Age=0", "a=1"], False),
        (["c=; Max-Age=0", "junk"], False),
        (["a=2"], True),
        (["a=; Max-Age=0"], True),
    ]
    assert [(values, jar.store(HTTP, values, NOW)) for values, _ in steps] == steps


def test_a_new_value_keeps_its_place():
    assert sent(["a=1", "b=1", "a=2"]) == "a=2; b=1"


@pytest.mark.parametrize("character", "\r\n\0\t\x7f☃")
def test_nothing_can_break_out_of_the_header(character):
    assert sent([f"a=1{character}X: 2", f"a{character}b=1"]) is None
    with pytest.raises(ValueError, match="control character"):
        CookieJar().add(Cookie("a", f"1{character}X: 2", "a.test"))


def test_pair_of():
    assert pair_of(" a = b=c\xa0 ; Path=/") == ("a", "b=c\xa0")
    assert [pair_of(text) for text in ("a=", "a", "=b", "a;b=c")] == [("a", ""), None, None, None]


@pytest.mark.parametrize(("value", "room"), [("1", 180), ("x" * 4000, 16)], ids=["count", "size"])
def test_a_full_domain_drops_its_own_oldest(value, room):
    jar = CookieJar()
    jar.add(Cookie("other", "1", "b.test"))
    jar.store(HTTP, [f"{n}={value}" for n in range(200)], NOW)
    assert [cookie.name for cookie in jar] == ["other", *map(str, range(200 - room, 200))]


@pytest.mark.parametrize(("limit", "value"), [("MAX_COOKIES", 3), ("MAX_JAR_SIZE", 40)])
def test_a_full_jar_keeps_the_cookies_in_use(monkeypatch, limit, value):
    monkeypatch.setattr(cookies, limit, value)
    jar = CookieJar()
    jar.store(HTTP, ["a=1"], NOW)
    for n in range(9):
        jar.store(URL(f"http://{n}.b.test/"), ["b=1"], NOW)
        assert jar.header(HTTP, NOW) == "a=1"
    assert [cookie.domain for cookie in jar] == ["www.a.test", "7.b.test", "8.b.test"]


def test_cost_does_not_grow_with_the_number_of_hosts():
    def lines_run(hosts):
        jar = CookieJar()
        for n in range(hosts):
            jar.add(Cookie("a", "1", f"{n}.a.test"))
        events = []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        jar.store(HTTP, ["b=1"], NOW)
        jar.header(HTTP, NOW)
        sys.settrace(previous)
        return len(events)

    assert 0 < lines_run(2000) <= lines_run(1)


def test_whatever_a_server_sets_survives_a_file():
    rng = random.Random(6265)
    parts = [*'ab=; \t\r\0"#\x85\xa0/', "; Path=/", "; Domain=a.test", "; Max-Age=1", "; Secure"]
    parts += ["; HttpOnly", "0", "=", "a"]
    total = 0
    for _ in range(300):
        jar = CookieJar()
        jar.store(HTTPS, ["".join(rng.choices(parts, k=7)) for _ in range(20)], NOW)
        assert loads(dumps(jar), NOW) == list(jar)
        assert len(jar) == len(list(jar))
        total += len(jar)
    assert total > 300


LINE = b".a.test\tTRUE\t/\tFALSE\t0\tid\tsecret"
COOKIE = Cookie("id", "secret", "a.test", host_only=False)


@pytest.mark.parametrize(
    ("data", "changes"),
    [
        (LINE, {}),
        (b"\xef\xbb\xbf# Netscape HTTP Cookie File\r\n\r\n \r\n" + LINE + b"\r\n", {}),
        (b"  " + LINE.replace(b"\t", b" \t ") + b" \t\n", {}),
        (LINE.replace(b"\t", b"   "), {}),
        (b"A.Test\ttrue\t/\tFalse\t\tid\tsecret", {}),
        (LINE.replace(b".test", b".test:8080"), {}),
        (LINE.replace(b".a.test", b"::1"), {"domain": "::1"}),
        (LINE.replace(b".a.test", "é.test".encode()), {"domain": "xn--9ca.test"}),
        (LINE.replace(b"\tsecret", b""), {"value": ""}),
        (LINE.replace(b"secret", b"a b\xc3\xa0"), {"value": "a b\xc3\xa0"}),
        (LINE.replace(b"\t0", b"\t2000000000.5"), {"expires": 2000000000.5}),
        (b"#HttpOnly_" + LINE, {"http_only": True}),
        (LINE + b"\n" + LINE.replace(b"0\tid", b"1\texpired"), {}),
    ],
)
def test_a_file_as_people_save_it(data, changes):
    assert loads(data, NOW) == [COOKIE._replace(**changes)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[{"name": "id", "value": "secret"}]', "JSON"),
        (b"Cookie: id=secret", "7 fields"),
        (LINE + b"\tsecret", "7 fields"),
        (LINE.decode().encode("utf-16"), "UTF-16"),
        (LINE.replace(b".a.test", b"secret@a.test"), "domain"),
        (LINE.replace(b".a.test", b"a secret"), "domain"),
        (LINE.replace(b"TRUE", b"secret"), "subdomains"),
        (LINE.replace(b"\t/", b"\tsecret"), "path"),
        (LINE.replace(b"\t0", b"\tsecret"), "expiry"),
        (LINE.replace(b"id", b""), "no name"),
        (LINE + b"; b=2", "';'"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_it(data, cause):
    with pytest.raises(ValueError, match=f"^line 2: .*{cause}") as caught:
        loads(b"# Cookies\n" + data, NOW)
    assert "secret" not in str(caught.value)


SET_COOKIES = ["session=1", "kept=a b; Max-Age=999", "login=3; HttpOnly", "empty=", "x=5; Path=/x"]
PAIRS = {"session=1", "kept=a b", "login=3", "empty="}


class Echo(BaseHTTPRequestHandler):
    """Sets cookies, and answers with those that it was sent."""

    def do_GET(self):
        self.send_response(200)
        for value in SET_COOKIES:
            self.send_header("Set-Cookie", value)
        self.end_headers()
        self.wfile.write(self.headers.get("Cookie", "").encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def echo():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield URL(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
        thread.join()


@pytest.mark.parametrize(
    ("name", "options", "save", "load"),
    [
        ("curl", "-q -sS --noproxy *", "-c", "-b"),
        (
            "wget",
            "--no-config --no-proxy --no-hsts -qO- --keep-session-cookies",
            "--save-cookies",
            "--load-cookies",
        ),
    ],
    ids=["curl", "wget"],
)
def test_files_are_exchanged(echo, tmp_path, name, options, save, load):
    file = tmp_path / "cookies.txt"

    def run(option):
        command = [program(name), *options.split(), option, file, f"{echo}x"]
        return subprocess.check_output(command, timeout=20, text=True)

    run(save)
    theirs = CookieJar()
    for cookie in loads(file.read_bytes(), time.time()):
        theirs.add(cookie)
    assert len(theirs) == len(SET_COOKIES)
    assert sorted(theirs.header(echo, time.time()).split("; ")) == sorted(PAIRS)

    ours = CookieJar()
    ours.store(echo, SET_COOKIES, time.time())
    file.write_bytes(dumps(ours))
    assert sorted(run(load).split("; ")) == sorted([*PAIRS, "x=5"])
