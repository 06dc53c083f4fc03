"""Cookies, credentials and Referer: what goes to which origin."""

import base64

import pytest

import rawspider
from rawspider import Request, Spider
from tests.crawling import crawl, pins
from tests.server import links, redirect, reply

BASIC = "Basic " + base64.b64encode("ann:pä:ss".encode()).decode()


def test_cookies_last_across_redirects_pages_and_crawls(serve):
    site = serve({"/login": redirect("/home", Set_Cookie="id=7; Path=/"), "*": ""})
    spider = Spider()
    assert spider.get(site.url + "login").url.path == "/home"
    spider.run(site.url)
    assert site.seen("/home").headers["cookie"] == site.seen("/").headers["cookie"] == "id=7"
    assert rawspider.get(site.url + "login", follow_redirects=False).cookies == {"id": "7"}


def test_a_cookie_from_the_server_replaces_the_users_of_that_name(serve):
    site = serve({"/": redirect("/next", Set_Cookie="id=new"), "/next": ""})
    rawspider.get(site.url, cookies={"id": "old", "other": "1"})
    assert site.seen("/").headers["cookie"] == "id=old; other=1"
    assert site.seen("/next").headers["cookie"] == "id=new; other=1"


def test_a_cookie_file_carries_a_session_to_the_next_run(serve, cli, tmp_path):
    site = serve({"/login": reply(headers={"Set-Cookie": "id=7; HttpOnly"}), "/": ""})
    for target in "login", "":
        assert cli("get", "-b", "jar", "-c", "jar", site.url + target).returncode == 0
    assert site.seen("/").headers["cookie"] == "id=7"
    assert (tmp_path / "jar").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["jar"]


@pytest.mark.parametrize("route", [redirect, links])
def test_credentials_stay_with_the_origin_that_was_named(serve, route):
    other = serve({"*": ""})
    site = serve({"/": links("go"), "/go": route(other.url)})
    headers = {"X-Key": "k", "Accept-Language": "fr"}
    found = crawl(site.url, scope="any", user=("ann", "pä:ss"), cookies="a=1", headers=headers)

    named = site.seen("/go").headers
    assert (named["authorization"], named["cookie"], named["x-key"]) == (BASIC, "a=1", "k")
    assert len(other.requests) == 2
    for seen in other.requests:
        assert not {"authorization", "cookie", "x-key"} & seen.headers.keys()
        assert seen.headers["accept-language"] == "fr"
    assert found[other.url].notes == ["credentials_withheld"]


def test_credentials_go_to_the_www_form_but_not_to_a_subdomain(serve):
    site = serve({"*": ""})
    site.routes["/"] = links(f"//www.a.test:{site.port}/www", f"//sub.a.test:{site.port}/sub")
    crawl(f"a.test:{site.port}", scope="site", user="ann:pä:ss", resolve=pins(site))
    assert site.seen("/www").headers["authorization"] == BASIC
    assert "authorization" not in site.seen("/sub").headers


def test_a_requests_own_headers_do_not_follow_it_to_another_origin(serve):
    other = serve({"/": ""})
    site = serve({"/": redirect("/same"), "/same": redirect(other.url)})
    page = rawspider.get(Request(site.url, headers={"Authorization": "Bearer t"}))
    assert site.seen("/same").headers["authorization"] == "Bearer t"
    assert "authorization" not in other.seen("/").headers
    assert page.notes == ["credentials_withheld"]


def test_a_fetch_in_mid_crawl_earns_no_credentials(serve):
    site, other = serve({"/": ""}), serve({"/": ""})
    spider = Spider(headers={"X-Key": "k"})
    for _ in spider.crawl(site.url):
        assert spider.get(other.url).ok
    assert "x-key" not in other.seen("/").headers


@pytest.mark.parametrize(
    "options", [{"user": "a:b"}, {"cookies": "a=1"}, {"headers": "Authorization: x"}]
)
def test_a_secret_with_seeds_on_several_sites_is_refused(options):
    with pytest.raises(ValueError, match=r"several sites \(a.test and b.test\)"):
        Spider(**options).crawl("a.test", "sub.a.test", "b.test")


def test_userinfo_logs_in_and_stays_out_of_the_records(serve, tmp_path):
    site = serve({"*": ""})
    at = f"@127.0.0.1:{site.port}/"
    site.routes |= {"/": links("a", f"http://bob:linked{at}b", "r")}
    site.routes |= {"/r": redirect(f"http://eve:moved{at}c")}
    crawl(f"http://ann:p%C3%A4:ss{at}", output=tmp_path / "out.jsonl", show_skipped=True)
    assert site.seen("/a").headers["authorization"] == BASIC
    assert site.seen("/a").headers["referer"] == site.url
    assert site.seen("/b").headers["authorization"] == "Basic Ym9iOmxpbmtlZA=="
    assert site.seen("/c").headers["authorization"] == "Basic ZXZlOm1vdmVk"
    assert "@" not in (tmp_path / "out.jsonl").read_text()


def test_a_logged_in_crawl_skips_logout_links(serve):
    out = "/logout", "/user/sign_out", "/?action=LogOut", "/doLogout.php", "/log-off/"
    site = serve({"/": links(*out, "/blogout", "/catalog-office", "/logoutfitters"), "*": ""})
    assert crawl(site.url, cookies="id=1").skipped == dict.fromkeys(out, "logout")
    assert crawl(site.url).skipped == {}


def test_referer(serve, cacert):
    plain, secure = serve({"*": ""}), serve({"*": ""}, tls=True)
    site = serve({"/p?q": links("same", plain.url, secure.url), "*": ""}, tls=True)
    crawl(site.url + "p?q", scope="any", cacert=cacert, referer="http://start.test/")
    assert site.seen("/p?q").headers["referer"] == "http://start.test/"
    assert site.seen("/same").headers["referer"] == site.url + "p?q"
    assert secure.seen("/").headers["referer"] == site.url
    assert "referer" not in plain.seen("/").headers


def test_a_referer_that_the_user_gives_loses_its_secrets_and_stays_with_the_seed(serve):
    other = serve({"/": ""})
    site = serve({"/": redirect(other.url)})
    crawl(site.url, referer="http://ann:secret@x.test/p?q#f")
    assert site.seen("/").headers["referer"] == "http://x.test/p?q"
    assert "referer" not in site.seen("/robots.txt").headers | other.seen("/").headers


def test_a_harmless_header_is_no_login(serve):
    site = serve({"/": links("how-to-log-out"), "*": ""})
    assert crawl(site.url, headers=["From: me@x.test", "Cache-Control: no-cache"]).skipped == {}


def test_a_seed_that_leads_away_from_its_credentials_is_told_of(serve):
    other, notices = serve(), []
    crawl(serve({"/": redirect(other.url)}).url, user="a:b", on_notice=notices.append)
    assert [other.url in notice for notice in notices] == [True]


def test_a_fetch_in_mid_crawl_reaches_no_further_than_the_seeds(serve):
    def note_and_drop(request):
        if request.url.hostname == "b.test":
            reaches.append(request.reach)
            raise rawspider.Skip

    reaches, spider = [], Spider(on_request=note_and_drop)
    for _ in spider.crawl(serve({"/": ""}).url):
        spider.get("http://b.test/")
    assert reaches == [rawspider.Reach.PRIVATE]
