"""An nginx of our own on loopback. Its access log is the witness of what a crawler fetched."""

import gzip
import os
import socket
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tools import program, require

# Wget2's scope is a host on any port, and pages do link to 127.0.0.1. They do not link here.
HOST = "127.80.0.1"
WITNESS = "$request_method $request_uri $status $body_bytes_sent"

# One process in the foreground, with every path in its own folder: it needs no privileges, and
# under root it does not change to a user who cannot read the site.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events {{ worker_connections {connections}; }}
http {{
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;

    types {{ text/html html htm; text/css css; text/plain txt; image/svg+xml svg; }}
    default_type application/octet-stream;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000;
    absolute_redirect off;  # A redirect must lead back through the relay, if there is one.
    autoindex on;
    log_format witness '{witness}';

    server {{
        listen {host}:{port}{ssl} backlog={connections};
        {certificate}
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_session_cache shared:sessions:1m;
        # Clients prefer different ciphers, and some are much dearer than others.
        ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
        root site;
        gzip_static {gzip};
        access_log access.log witness;
    }}
    server {{
        listen {host}:{ping_port};
        access_log off;
        return 204;
    }}
}}
"""


@dataclass(frozen=True)
class Nginx:
    """A running server."""

    site: Path
    origin: str
    port: int
    ca: str | None
    log: Path
    ping_port: int

    def ping(self) -> None:
        """Wait for a reply. nginx has one thread, so by then it has logged all earlier ones."""
        with socket.create_connection((HOST, self.ping_port), timeout=10) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            connection.recv(1024)

    def take_requests(self) -> Counter[str]:
        """What was served since the last call, by default as `METHOD TARGET STATUS BYTES`."""
        self.ping()
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return Counter(lines)


@contextmanager
def serve(
    site: Path,
    *,
    tls: bool = False,
    gzip: bool = False,
    core: int | None = None,
    connections: int = 1024,
    witness: str = WITNESS,
) -> Iterator[Nginx]:
    """Serve the folder `site` until the block ends, on one core if that is given."""
    nginx = program("nginx")
    with tempfile.TemporaryDirectory(prefix="rawspider-nginx-") as name:
        home = Path(name)
        if gzip:
            precompress(site.resolve(), home / "site")
        else:
            (home / "site").symlink_to(site.resolve())
        port, ping_port = free_ports()
        ca = certify(home) if tls else None
        config = CONFIG.format(
            host=HOST,
            port=port,
            ping_port=ping_port,
            connections=connections,
            witness=witness,
            ssl=" ssl" if tls else "",
            certificate="ssl_certificate key.pem; ssl_certificate_key key.pem;" if tls else "",
            gzip="on" if gzip else "off",
        )
        (home / "nginx.conf").write_text(config)
        origin = f"{'https' if tls else 'http'}://{HOST}:{port}"
        server = Nginx(site, origin, port, ca, home / "access.log", ping_port)
        with subprocess.Popen([nginx, "-p", name, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                wait_for(server, process)
                if core is not None:
                    os.sched_setaffinity(process.pid, {core})
                yield server
            finally:
                process.kill()


def free_ports() -> tuple[int, int]:
    with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def wait_for(server: Nginx, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 10
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return server.ping()
        except ConnectionError:
            time.sleep(0.01)
    raise RuntimeError("nginx did not start; its own message is above")


def certify(home: Path) -> str:
    """Write the server's key and certificate, and return the path of the CA that signed it."""
    require("trustme")
    import trustme

    authority = trustme.CA()
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(home / "key.pem")
    authority.cert_pem.write_to_path(home / "ca.pem")
    return str(home / "ca.pem")


def precompress(site: Path, copy: Path) -> None:
    """Mirror a site with a .gz beside each page: compressing live, nginx would set the pace."""
    for folder, _, names in os.walk(site, followlinks=True):
        mirror = copy / Path(folder).relative_to(site)
        mirror.mkdir()
        for name in names:
            original = Path(folder, name)
            if original.suffix == ".gz":  # nginx would take it for a page that the site lacks.
                continue
            (mirror / name).symlink_to(original)
            if original.suffix in (".html", ".htm") and original.exists():
                (mirror / f"{name}.gz").write_bytes(gzip.compress(original.read_bytes(), 6))
