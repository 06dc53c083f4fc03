import pytest

import rawspider
from rawspider import Request
from tests.crawling import crawl
from tests.server import in_turn, links, redirect, reply


def test_each_hop_is_a_record_and_the_last_is_the_base(serve):
    site = serve({"/": links("old"), "/old": redirect("/new/", 301), "/new/": links("x"), "*": ""})
    found = crawl(site.url)
    assert found.depths == {"/": 0, "/old": 1, "/new/": 1, "/new/x": 2}
    assert (found["/old"].status, found["/old"].location) == (301, site.url + "new/")
    assert (found["/new/"].referrer, found["/new/"].redirects) == (site.url, (site.url + "old",))


def test_a_hop_passes_admission(serve):
    other = serve()
    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /private",
            "/": links("go", "go2", "go3"),
            "/go": redirect(other.url),
            "/go2": redirect("/private"),
            "/go3": redirect("gopher://a.test/"),
        }
    )
    found = crawl(site.url)
    assert found.skipped == {
        other.url: "out_of_scope",
        "/private": "robots",
        "gopher://a.test/": "scheme",
    }
    assert (other.requests, found["/go3"].location) == ([], "gopher://a.test/")


@pytest.mark.parametrize(("options", "followed"), [({}, ["/", "/x"]), ({"user": "a:b"}, [])])
def test_where_a_seed_redirects_joins_the_scope_unless_credentials_were_given(
    serve, options, followed
):
    other = serve({"*": links("x")})
    crawl(serve({"/": redirect(other.url)}).url, **options)
    assert other.targets == followed


def test_a_link_refused_before_the_scope_grew_gets_another_chance(serve):
    other = serve({"*": ""})
    page = links(other.url + "x")
    site = serve({"/a": page + links("b"), "/b": [0.3, page], "/r": [0.1, redirect(other.url)]})
    crawl(site.url + "a", site.url + "r")
    assert sorted(other.targets) == ["/", "/x"]


@pytest.mark.parametrize(
    ("location", "target"),
    [
        ("../../../up", "/up"),
        ("?q=1", "/d/p?q=1"),
        ("x?u=http://a.test/", "/d/x?u=http://a.test/"),
        ("  /a b?c d ", "/a%20b?c%20d"),
        ("/\xc3\xa9?\xc3\xa9", "/%C3%A9?%C3%A9"),
        ("/\xe9", "/%E9"),
        ("/x#fragment", "/x"),
    ],
)
def test_the_forms_of_location(serve, location, target):
    site = serve({"/d/p": redirect(location), target: "here"})
    assert rawspider.get(site.url + "d/p").text == "here"


def test_a_host_name_in_raw_utf8(serve):
    site = serve({"/x": "here"})
    site.routes["/"] = redirect(f"//ü.test:{site.port}/x".encode().decode("latin-1"))
    assert rawspider.get(site.url, resolve=f"ü.test:{site.port}:127.0.0.1").text == "here"
    assert site.seen("/x").headers["host"] == f"xn--tda.test:{site.port}"


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (redirect(""), None),
        (reply(status=302), None),
        (redirect("/x", 200), None),
        (redirect("http://[x/"), "bad_redirect"),
        (redirect("/" + "x" * 9000), "bad_redirect"),
        (reply(status=302, headers=[("Location", "/x"), ("Location", "/y")]), "bad_redirect"),
    ],
)
def test_replies_that_lead_nowhere(serve, answer, kind):
    site = serve({"/": answer})
    page = rawspider.get(site.url)
    assert (site.targets, page.error and page.error.kind) == (["/"], kind)


@pytest.mark.parametrize(
    ("method", "status", "becomes"),
    [
        ("POST", 301, "GET"),
        ("POST", 302, "GET"),
        ("POST", 303, "GET"),
        ("POST", 307, "POST"),
        ("POST", 308, "POST"),
        ("PUT", 302, "PUT"),
        ("PUT", 303, "GET"),
    ],
)
def test_the_method_and_body_after_each_kind(serve, method, status, becomes):
    site = serve({"/": redirect("/next", status), "/next": ""})
    rawspider.get(Request(site.url, method, json={"a": 1}))
    seen, keeps = site.seen("/next"), becomes == method
    assert (seen.method, seen.body) == (becomes, b'{"a": 1}' if keeps else b"")
    assert ("content-type" in seen.headers, "content-length" in seen.headers) == (keeps, keeps)


def test_a_post_may_redirect_to_its_own_url(serve):
    site = serve({"/": lambda request: redirect("/", 303) if request.body else "done"})
    assert rawspider.get(Request(site.url, form={"a": 1})).text == "done"


@pytest.mark.parametrize("entrances", [["a"], ["a", "b"]])
def test_a_loop_is_an_error_from_however_many_sides_it_is_entered(serve, entrances):
    site = serve({"/": links(*entrances), "/a": redirect("/b"), "/b": redirect("/a")})
    found = crawl(site.url)
    assert [page.error.kind for page in found.pages if page.error] == ["redirect_loop"]
    assert sorted(site.targets) == ["/", "/a", "/b"]


def test_a_chain_may_come_back_after_a_cookie_changed(serve):
    site = serve(
        {
            "/": lambda request: "in" if "cookie" in request.headers else redirect("/gate"),
            "/gate": redirect("/", Set_Cookie="pass=1"),
        }
    )
    assert [page.status for page in crawl(site.url).pages] == [302, 302, 200]


def test_setting_the_same_cookie_again_does_not_excuse_a_loop(serve):
    site = serve({"/": redirect("/", Set_Cookie="a=1")})
    assert rawspider.get(site.url).error.kind == "redirect_loop"
    assert site.targets == ["/", "/"]


def test_an_endless_chain_ends_at_the_limit(serve):
    site = serve({"*": lambda request: redirect(request.target + "x")})
    assert rawspider.get(site.url, max_redirects=5).error.kind == "too_many_redirects"
    assert len(site.targets) == 6
    assert len(crawl(site.url).pages) == 11


def test_a_redirect_with_a_damaged_body_is_followed(serve):
    damaged = reply(b"\x00\x01junk", 302, {"Location": "/x", "Content-Encoding": "gzip"})
    site = serve({"/": in_turn(damaged), "/x": "here"})
    assert rawspider.get(site.url).text == "here"


@pytest.mark.parametrize("gate", ["{}", "/set?to={}"])
def test_a_cookie_that_a_sibling_has_just_set_is_no_loop(serve, gate):
    def page(request):
        if request.target.startswith("/set"):
            return redirect(request.target.partition("=")[2], Set_Cookie="ok=1; Path=/")
        cookie = {"Set_Cookie": "ok=1; Path=/"} if gate == "{}" else {}
        turned_away = [0.05, redirect(gate.format(request.target), **cookie)]
        return "in" if "cookie" in request.headers else turned_away

    found = crawl(serve({"/": links("a", "b", "c"), "*": page}).url)
    assert sorted(page.url.path for page in found.pages if page.text == "in") == ["/a", "/b", "/c"]
    assert found.summary.broken == []


@pytest.mark.parametrize("concurrency", [1, 16])
def test_pages_that_were_sent_to_one_gate_are_asked_for_again(serve, concurrency):
    site = serve(
        {
            "/": links("a", "b", "c"),
            "/consent": redirect("/a", Set_Cookie="ok=1"),
            "*": lambda request: "in" if "cookie" in request.headers else redirect("/consent"),
        }
    )
    found = crawl(site.url, concurrency=concurrency)
    assert sorted(page.url.path for page in found.pages if page.text == "in") == ["/a", "/b", "/c"]


def test_get_says_so_when_a_redirect_leaves_http(serve):
    page = rawspider.get(serve({"/": redirect("ftp://me:pw@a.test/")}).url)
    assert (page.error.kind, "pw" in page.error.message + page.location) == ("bad_redirect", False)
