import os
import signal
import socket
import ssl
import subprocess
import sys

import pytest
import trustme

from tests.needs import ROOT
from tests.server import Server


@pytest.fixture(autouse=True, scope="session")
def signals_arrive():
    """`&` and `nohup` ignore these, and our children would too. A handler is not inherited."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "SSLKEYLOGFILE":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def cacert(authority, tmp_path_factory):
    """The path of the certificate that signs those of `serve(tls=True)`."""
    path = tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(scope="session")
def certificate(authority):
    return authority.issue_cert("localhost", "127.0.0.1", "::1", "a.test", "www.a.test", "b.test")


@pytest.fixture
def serve(certificate):
    """Start a scripted server. `tls` is True, or a server context of the test's own."""
    servers = []

    def start(routes=(), tls=None, host="127.0.0.1"):
        if tls is True:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(tls)
        servers.append(Server(routes, tls, host))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def dead_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]


@pytest.fixture
def cli(tmp_path):
    """Run the command line in `tmp_path`. `cli.start` does so without waiting for it."""

    def launch(runner, arguments, env, **more):
        command = [sys.executable, "-m", "rawspider", *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
        return runner(command, cwd=tmp_path, env=env, **more)

    def run(*arguments, env=None, text=True, **more):
        more = {"capture_output": True, "text": text, "timeout": 60} | more
        done = launch(subprocess.run, arguments, env, **more)
        assert "Traceback" not in str(done.stderr), done.stderr
        return done

    def start(*arguments, env=None, **more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return launch(subprocess.Popen, arguments, env, **pipes | more)

    run.start = start
    return run
