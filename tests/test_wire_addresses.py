"""From a name to a connection: lookups, IPv6, dead addresses and private networks."""

import contextlib
import errno
import socket
import threading

import pytest

from rawspider import FetchError, Reach, Spider, get, get_all
from rawspider.wire import dns
from tests.server import links, redirect, reply


class Names:
    """A resolver that knows only what it is told. An answer may be an exception, or a function."""

    def __init__(self, answers):
        self.answers = answers
        self.asked = []

    def __call__(self, host):
        self.asked.append(host)
        answer = self.answers.get(host, socket.gaierror(socket.EAI_NONAME, "not known"))
        if isinstance(answer, Exception):
            raise answer
        return answer() if callable(answer) else answer


class TestLookups:
    def test_one_lookup_serves_many_connections(self, serve):
        server = serve({"*": reply("hi", headers={"Connection": "close"})})
        names = Names({"a.test": ["127.0.0.1"]})
        pages = get_all([f"http://a.test:{server.port}/{n}" for n in range(12)], resolver=names)
        assert all(page.ok for page in pages) and len(server.peers) == 12
        assert names.asked == ["a.test"]

    def test_an_answer_expires(self, serve, monkeypatch):
        monkeypatch.setattr(dns, "TTL", 0)
        server = serve({"*": reply("hi", headers={"Connection": "close"})})
        names = Names({"a.test": ["127.0.0.1"]})
        get_all([f"http://a.test:{server.port}/"] * 2, resolver=names, per_host=1)
        assert names.asked == ["a.test"] * 2

    def test_a_slow_lookup_holds_up_no_other_host(self, serve):
        server, others_done = serve({"/": links(1, 2, 3), "*": "leaf"}), threading.Event()
        slow = f"http://slow.test:{server.port}/1"
        names = Names({"slow.test": lambda: ["127.0.0.1"] if others_done.wait(10) else []})
        pages = []
        for page in Spider(resolver=names).crawl(slow, server.url):
            pages.append(page)
            if len(pages) == 4:
                others_done.set()
        assert all(page.ok for page in pages) and str(pages[4].url) == slow

    def test_a_lookup_that_hangs_times_out(self):
        over = threading.Event()
        names = Names({"a.test": lambda: over.wait(10) and []})
        error = get("http://a.test/", resolver=names, connect_timeout=0.1, retries=0).error
        over.set()
        assert (error.kind, error.message) == ("timeout", "timed out after 0.1 s looking up a.test")

    @pytest.mark.parametrize(
        ("answer", "kind", "lookups"),
        [
            (socket.gaierror(socket.EAI_NONAME, "not known"), "unknown_host", 1),
            (UnicodeError("label empty or too long"), "unknown_host", 1),
            ([], "unknown_host", 1),
            (socket.gaierror(socket.EAI_AGAIN, "try again"), "dns", 2),
            (OSError(errno.EIO, "it broke"), "dns", 2),
            (TimeoutError("no answer"), "dns", 2),
        ],
    )
    def test_a_failure_is_named_and_only_a_passing_one_is_retried(self, answer, kind, lookups):
        names = Names({"a.test": answer})
        error = get("http://a.test/", resolver=names, retries=1).error
        assert (error.kind, len(names.asked)) == (kind, lookups) and "a.test" in error.message

    def test_a_fault_in_the_users_resolver_propagates(self):
        with pytest.raises(KeyError):
            get("http://a.test/", resolver=Names({"a.test": KeyError()}))

    @pytest.mark.parametrize("answer", [["localhost"], ["127.1"], [2130706433]])
    def test_an_answer_that_is_no_address_is_never_connected_to(self, serve, answer):
        server = serve()
        with pytest.raises(ValueError, match="list of IP addresses"):
            get(f"http://a.test:{server.port}/", resolver=Names({"a.test": answer}))
        assert not server.peers

    def test_some_names_need_no_lookup(self, serve):
        server, names = serve({"/": "hi"}), Names({})
        hosts = "127.0.0.1", "0x7f.1", "app.localhost", "pinned.test", "a.invalid", "a.onion"
        pages = get_all(
            [f"http://{host}:{server.port}/" for host in hosts],
            resolver=names,
            resolve=f"PINNED.test:{server.port}:127.0.0.1",
        )
        assert [page.ok for page in pages] == [True] * 4 + [False] * 2 and not names.asked

    def test_the_systems_lookup(self):
        assert dns.system_lookup("127.0.0.1") == ["127.0.0.1"]


@contextlib.contextmanager
def black_hole(address, port=0):
    """A listener whose backlog is full, so that it neither accepts nor refuses a connection."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((address, port), backlog=0))
        for _ in range(3):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(listener.getsockname())
        yield listener.getsockname()[1]


class TestConnecting:
    def test_ipv6(self, serve):
        try:
            server = serve({"/": "hi"}, host="::1")
        except OSError:
            pytest.skip("needs IPv6 on loopback")
        assert get(server.url).body == b"hi"
        assert server.seen("/").headers["host"] == f"[::1]:{server.port}"
        assert get(f"http://a.test:{server.port}/", resolve=f"a.test:{server.port}:[::1]").ok

    def test_refused(self, dead_port):
        error = get(f"http://127.0.0.1:{dead_port}/", retries=0).error
        assert error.kind == "connect"
        assert error.message == f"connection refused while connecting to 127.0.0.1:{dead_port}"

    @pytest.mark.parametrize("limit", ["connect_timeout", "max_time"])
    def test_a_dead_address_times_out(self, limit):
        with black_hole("127.0.0.1") as port:
            error = get(f"http://127.0.0.1:{port}/", retries=0, **{limit: 0.2}).error
        assert error.message == f"timed out after 0.2 s connecting to 127.0.0.1:{port}"

    def test_dead_and_refusing_addresses_are_not_waited_out(self, serve):
        server, events = serve({"/": "hi"}), []
        addresses = ["127.0.0.2", "127.0.0.3", "127.0.0.1"]
        with black_hole("127.0.0.2", server.port), socket.socket() as refusing:
            refusing.bind(("127.0.0.3", server.port))
            page = get(
                f"http://a.test:{server.port}/",
                resolver=Names({"a.test": addresses}),
                retries=0,
                on_wire=events.append,
            )
        assert page.ok
        assert [(e.event, e.details["address"]) for e in events if "address" in e.details] == [
            ("connect", "127.0.0.2"),
            ("connect", "127.0.0.3"),
            ("connect_failed", "127.0.0.3"),
            ("connect", "127.0.0.1"),
            ("connected", "127.0.0.1"),
        ]


class TestPrivateNetworks:
    """A site behind our own proxy stands for a public one: its address is never seen."""

    SEED = "http://public.test/"

    @pytest.fixture
    def inside(self, serve):
        return serve({"*": "secret"})

    def spider(self, serve, routes, **options):
        proxy = serve({self.SEED + path: route for path, route in routes.items()})
        names = Names({"inside.test": ["127.0.0.1"]})
        direct = "inside.test,127.0.0.1,localhost"
        return Spider(proxy=proxy.url, no_proxy=direct, resolver=names, scope="any", **options)

    @pytest.mark.parametrize("no_robots", [False, True])
    @pytest.mark.parametrize("lead", [links, redirect])
    @pytest.mark.parametrize("host", ["inside.test", "127.0.0.1", "2130706433", "localhost"])
    def test_a_public_page_cannot_lead_inside(self, serve, inside, host, lead, no_robots):
        spider = self.spider(
            serve, {"": lead(f"http://{host}:{inside.port}/")}, no_robots=no_robots
        )
        assert [visit.error for visit in spider.run(self.SEED)] == [None, "private_address"]
        assert not inside.peers

    def test_nor_can_a_redirect_in_get(self, serve, inside):
        page = self.spider(serve, {"": redirect(inside.url)}).get(self.SEED)
        assert page.error.kind == "private_address" and not inside.peers

    def test_nor_can_a_redirect_of_robots_txt(self, serve, inside):
        self.spider(serve, {"": "hi", "robots.txt": redirect(inside.url)}).run(self.SEED)
        assert not inside.peers

    def test_nor_can_a_sitemap(self, serve, inside):
        routes = {"": "hi", "robots.txt": f"Sitemap: {inside.url}map.xml"}
        visits = self.spider(serve, routes, sitemaps=True).run(self.SEED)
        assert [visit.error for visit in visits] == [None, "private_address"] and not inside.peers

    def test_a_kept_connection_is_no_way_in(self, serve, inside):
        url = f"http://inside.test:{inside.port}/"
        with self.spider(serve, {"": redirect(url + "secret")}) as spider:
            assert spider.get(url).ok
            assert spider.get(self.SEED).error.kind == "private_address"
        assert inside.targets == ["/"]

    def test_a_literal_address_is_judged_through_a_proxy(self, serve, inside):
        proxy = serve({self.SEED: redirect(inside.url)})
        assert get(self.SEED, proxy=proxy.url).error.kind == "private_address"
        assert proxy.targets == [self.SEED]

    def test_allow_private(self, serve, inside):
        spider = self.spider(serve, {"": redirect(inside.url)}, allow_private=True)
        assert spider.get(self.SEED).body == b"secret"

    def test_a_private_seed_may_lead_inside(self, serve, inside):
        assert get(serve({"/": redirect(inside.url)}).url).body == b"secret"

    @pytest.mark.parametrize(
        ("reach", "addresses"),
        [
            (Reach.PUBLIC, "1.2.3.4 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"),
            (Reach.PRIVATE, "127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1"),
            (Reach.PRIVATE, "::1 :: fc00::1 fec0::1 224.0.0.1 255.255.255.255"),
            (Reach.PRIVATE, "::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"),
            (Reach.LINK_LOCAL, "169.254.7.7 fe80::1 fe80::1%eth0 ::ffff:169.254.7.7"),
        ],
    )
    def test_the_class_of_an_address(self, reach, addresses):
        assert {dns.reach_of(address) for address in addresses.split()} == {reach}

    def test_only_the_addresses_within_reach_are_kept(self):
        mixed = ["169.254.7.7", "10.0.0.1", "1.2.3.4"]
        kept = [dns.within_reach("a.test", mixed, reach) for reach in Reach]
        assert kept == [mixed[2:], mixed[1:], mixed]
        with pytest.raises(FetchError, match="link-local"):
            dns.within_reach("a.test", mixed[:1], Reach.PRIVATE)
