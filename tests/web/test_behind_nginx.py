"""Signing in over HTTPS, through nginx with the settings that the operators' guide gives."""

import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.harness import eventually
from tests.support.outside import ROOT, require
from tests.web.pages import card, confirm

pytestmark = pytest.mark.slow

AROUND = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        {documented}
    }}
}}
"""


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def behind_nginx(serve, tmp_path):
    """A server, and its public address."""
    nginx = require(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Chromium takes every name under `localhost` for loopback. Towline takes this one for a stranger's.
    public_url = f"https://towline.localhost:{port}"
    towline = serve(public_url=public_url)
    [documented] = re.findall(
        r"```nginx\n(.*?)```", (ROOT / "docs/guides/operators.md").read_text(), re.DOTALL
    )
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        AROUND.format(
            port=port,
            documented=documented.replace("http://127.0.0.1:7420", towline.url),
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
        )
    )
    certify = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=towline.localhost -keyout key.pem -out certificate.pem"
    )
    subprocess.run(["openssl", *certify.split()], cwd=tmp_path, check=True, capture_output=True)

    def listens():
        assert proxy.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually(listens)
            yield towline, public_url
        finally:
            proxy.terminate()


def test_a_person_signs_in_and_acts_over_https(behind_nginx, browser):
    towline, public_url = behind_nginx
    page = browser.new_context(ignore_https_errors=True).new_page()
    page.goto(public_url + towline.admin("dashboard.link")["path"])
    expect(card(page, "How to begin")).to_be_visible()
    [cookie] = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]
    towline.agent()("agents.set_state", state="blocked", reason="needs a decision")
    expect(card(page, "Blocked agents")).to_contain_text("needs a decision")
    page.get_by_role("button", name="Set limit").click()
    page.get_by_label("Dollars").fill("2k")
    confirm(page, "Set limit")
    assert towline.admin("budgets.status")["limit_usd"] == "2000.00"
    page.goto(public_url)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.context.cookies() == []
