"""`towline status`, `towline dashboard` and `towline doctor`."""

import json
import socket

import pytest
from click.testing import CliRunner

from tests.support.harness import ADMIN_TOKEN, eventually
from tests.web.test_login import sign_in
from towline.adapters.sandbox.workspace import TEAM_CHANNEL
from towline.cli.main import main


@pytest.fixture
def database():
    return "sqlite"


def run(url, *arguments, token=ADMIN_TOKEN):
    return CliRunner().invoke(main, arguments, env={"TOWLINE_URL": url, "TOWLINE_TOKEN": token})


def faults(url, **options):
    ran = run(url, "doctor", "--json", **options)
    found = {f["check"]: f["message"] for f in json.loads(ran.stdout)["findings"] if f["status"] == "fault"}
    assert ran.exit_code == bool(found)
    return found


def test_status_shows_the_urgent_first_as_text_and_says_what_it_left_out(towline):
    assert "towline connect claude" in run(towline.url, "status").stdout
    for _ in range(3):
        towline.agent()("agents.set_state", state="blocked", reason="[red]wait\x1b[2J\nmore")
    towline.admin("tasks.create", title="Review")
    text = run(towline.url, "status", "--limit", "2").stdout
    assert text.startswith("3 agents are blocked.")
    assert text.count("[red]wait\N{REPLACEMENT CHARACTER}[2J more") == 2
    assert text.index("and 1 more") < text.index("Review")
    assert json.loads(run(towline.url, "status", "--json").stdout)["agent_counts"]["blocked"] == 3


def test_dashboard_prints_a_link_that_signs_in(towline):
    address, _, code = run(towline.url, "dashboard").stdout.strip().partition("#code=")
    assert (address, bool(sign_in(towline, code))) == (f"{towline.url}/dashboard/", True)


def test_doctor_passes_a_sound_installation(slack, serve, sales):
    towline = slack.serve(serve, config=sales)
    eventually(lambda: towline.admin("slack.status")["in_team_channel"])
    assert faults(towline.url) == faults(towline.url, token=towline.token("claude")) == {}
    assert "The bot is in #agents." in run(towline.url, "doctor").stdout


def test_doctor_names_a_missing_server_and_a_bad_token(towline):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "towline serve" in faults(f"http://127.0.0.1:{unused.getsockname()[1]}")["server"]
    assert list(faults(towline.url, token="tow_wrong")) == ["tokens"]


def test_doctor_names_a_database_that_takes_no_writes(towline, monkeypatch):
    database = towline.server.store.database

    def full(*arguments):
        raise database.failures[0]("disk is full")

    monkeypatch.setattr(database, "commit", full)
    ran = towline.cli("doctor")
    assert ran.returncode == 1
    assert "fault  database  The server cannot write to it" in ran.stdout


def test_doctor_names_scopes_membership_sources_and_hooks(slack, serve, sales, tmp_path, own_home):
    slack.app.scopes -= {"chat:write.customize", "channels:join"}
    slack.remove(TEAM_CHANNEL)
    towline = slack.serve(serve, config=sales)
    (tmp_path / "sales.csv").unlink()
    (own_home / ".claude").mkdir()
    hook = {"type": "command", "command": "/gone/towline-hook claude"}
    (own_home / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    eventually(lambda: towline.admin("slack.status")["connected"])
    found = faults(towline.url)
    assert "chat:write.customize" in found["scopes"]
    assert "/invite @Towline" in found["channel"]
    assert "[sources.sales]" in found["sources"]
    assert "towline connect claude" in found["hooks"]
