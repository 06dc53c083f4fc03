"""The command line of each contender, with the best settings that still do the same job."""

import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.nginx import Nginx
from benchmarks.tools import compiled, program, python

RECORDS = "records.jsonl"  # A command runs in an empty folder, with its stdout in this file.


@dataclass(frozen=True)
class Job:
    """What the contenders of a row are given."""

    source: str  # A URL, a file of URLs or a folder of pages.
    server: Nginx | None = None
    connections: int = 16

    @property
    def ca(self) -> str:
        return (self.server and self.server.ca) or ""

    @property
    def cacert(self) -> list[str]:
        """The flag that curl and rawspider share."""
        return ["--cacert", self.ca] if self.ca else []

    @property
    def arguments(self) -> list[str]:
        """What our own programs take first."""
        return [self.source, str(self.connections), self.ca]


type Command = Callable[[Job], list[str]]


@dataclass(frozen=True)
class Contender:
    name: str  # For --peers and the targets.
    label: str
    command: Command
    slow: bool = False  # Gets no warm-up, and fewer rounds.
    fetches: bool = True  # Is held to the same pages as the others.
    times_itself: bool = False  # Prints the seconds that count, to leave out its start-up.

    @property
    def ours(self) -> bool:
        return self.name.startswith("rawspider")


def skipped_extensions() -> list[str]:
    from rawspider.policy.scope import BINARY_EXTENSIONS

    return sorted(BINARY_EXTENSIONS)


def rawspider(*arguments: str) -> list[str]:
    return [f"{sysconfig.get_path('scripts')}/rawspider", *arguments]


def rawspider_crawl(*flags: str) -> Command:
    """`rawspider crawl`, with `flags` just before the job's source."""

    def command(job: Job) -> list[str]:
        load = ["--concurrency", str(job.connections), "--per-host", str(job.connections)]
        output = ["--format", "jsonl", "-o", RECORDS, "-q"]
        return rawspider("crawl", *load, *output, *job.cacert, *flags, job.source)

    return command


def api_crawl(transport: str, *needs: str) -> Command:
    return lambda job: [*python("api_crawler", *needs), transport, *job.arguments]


def peer_crawl(executable: Callable[[], list[str]]) -> Command:
    return lambda job: [*executable(), *job.arguments, ",".join(skipped_extensions())]


def curl_crawler() -> list[str]:
    libraries = {"libcurl4-openssl-dev": "libcurl", "libxml2-dev": "libxml-2.0"}
    return [compiled("curl_crawler", **libraries)]


def scrapy(spider: str) -> Command:
    return peer_crawl(lambda: [*python("scrapy_crawler", "scrapy"), spider])


def wget2(*flags: str) -> Command:
    def command(job: Job) -> list[str]:
        # It tries each suffix on each link, so give it only those that the site has.
        present = {path.suffix.lower() for path in job.server.site.rglob("*.*")}
        rejected = ",".join(sorted(present & {f".{name}" for name in skipped_extensions()}))
        return [
            program("wget2"),
            *("--quiet", "--recursive", "--level=0", f"--max-threads={job.connections}"),
            "--ignore-tags=link,script,img,object,embed,form,input,source,video,audio",
            *(["--filter-urls", "--ignore-case", f"--reject={rejected}"] if rejected else []),
            # These cost time, and OCSP would ask another host.
            *("--no-ocsp", "--no-ocsp-stapling", "--no-hsts", "--no-hpkp", "--no-http2"),
            *("--no-proxy", "--no-cookies", "--no-netrc", "--no-xattr", "--no-tcp-fastopen"),
            *([f"--ca-certificate={job.ca}"] if job.ca else []),
            *flags,
            job.source,
        ]

    return command


def curl_get(job: Job) -> list[str]:
    quiet = ["--disable", "--silent", "--show-error", "--http1.1"]
    return [program("curl"), *quiet, *job.cacert, "-o", "/dev/null", job.source]


def tokenizer(name: str) -> Contender:
    def command(job: Job) -> list[str]:
        return [*python("tokenizers", name), name, job.source]

    return Contender(name, name, command, fetches=False, times_itself=True)


# Crawling.
RAWSPIDER = Contender("rawspider", "rawspider", rawspider_crawl())
API = Contender("rawspider-api", "rawspider, Python API", api_crawl("sockets"))
OVER_LIBCURL = Contender(
    "rawspider-libcurl", "rawspider on libcurl", api_crawl("libcurl", "pycurl")
)
PIPELINING = Contender(
    "rawspider-pipelining", "rawspider --pipelining 8", rawspider_crawl("--pipelining", "8")
)
LIBCURL = Contender("libcurl", "C: libcurl + libxml2", peer_crawl(curl_crawler))
PYCURL = Contender(
    "pycurl",
    "pycurl + selectolax",
    peer_crawl(lambda: python("pycurl_crawler", "pycurl", "selectolax", "protego")),
)
WGET2 = Contender("wget2", "Wget2", wget2("--delete-after"))
SCRAPY = Contender("scrapy", "Scrapy, LinkExtractor", scrapy("extractor"), slow=True)
SCRAPY_TUNED = Contender("scrapy-tuned", "Scrapy, repeat filter", scrapy("tuned"), slow=True)

# Crawling and saving.
RAWSPIDER_SAVE = Contender("rawspider", "rawspider --save", rawspider_crawl("--save", "saved"))
WGET2_SAVE = Contender("wget2", "Wget2", wget2("--directory-prefix=saved"))

# Fetching a list.
RAWSPIDER_LIST = Contender(
    "rawspider", "rawspider", rawspider_crawl("--max-depth", "0", "--no-robots", "-i")
)
H11_LOOP = Contender(
    "h11", "bare selectors + h11", lambda job: [*python("h11_loop"), *job.arguments]
)
LIBCURL_LIST = Contender("libcurl", "C: libcurl", lambda job: [*curl_crawler(), *job.arguments])

# Fetching one URL.
RAWSPIDER_GET = Contender(
    "rawspider",
    "rawspider get",
    lambda job: rawspider("get", job.source, "-o", "/dev/null", *job.cacert),
)
CURL = Contender("curl", "curl", curl_get)
IMPORTS = Contender(
    "python",
    "Python, imports only",
    lambda job: [sys.executable, "-c", "import h11, ssl, selectors, argparse, json"],
    fetches=False,
)
