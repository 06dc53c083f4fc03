"""Installed outside the checkout, from a wheel, from git or as a zipapp, it crawls."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.needs import ROOT, program
from tests.server import links

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI"), reason="installs packages, which needs a package index: set CI=true"
)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def site(serve):
    return serve({"/": links("a"), "/a": ""}, tls=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_crawls(source, site, cacert, tmp_path):
    pip = sys.executable, "-m", "pip"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("rawspider-*-py3-none-any.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(*pip, "--python", "env/bin/python", "install", package, cwd=tmp_path)
    command = "env/bin/rawspider", "crawl", site.url, "--cacert", cacert, "--report", "r.html"
    assert len(run(*command, cwd=tmp_path).splitlines()) == 2


def test_the_zipapp_crawls_over_https_on_a_bare_python(site, cacert, tmp_path):
    run(program("make"), "zipapp", cwd=ROOT)
    shutil.move(ROOT / "rawspider.pyz", tmp_path)
    bare = sys.executable, "-I", "-S", "rawspider.pyz"
    options = "--cacert", cacert, "--scope", "site", "--report", "r.html"
    seed = site.url.replace("127.0.0.1", "a.test"), "--resolve", f"a.test:{site.port}:127.0.0.1"
    assert len(run(*bare, "crawl", *seed, *options, cwd=tmp_path).splitlines()) == 2

    # certifi's roots load from inside the archive, and they do not vouch for our test server.
    env = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    done = subprocess.run([*bare, "get", site.url], cwd=tmp_path, env=env, capture_output=True)
    assert b"unable to get local issuer certificate" in done.stderr
