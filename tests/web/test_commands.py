"""`towline status`, `towline dashboard` and `towline doctor`."""

import json
import re
import shutil
import socket
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from tests.support.harness import ADMIN_TOKEN, eventually
from tests.web.test_login import sign_in
from towline.adapters.sandbox.workspace import TEAM_CHANNEL
from towline.cli.main import main
from towline.cli.remote import record_local_server


@pytest.fixture
def database():
    return "sqlite"


def run(url, *arguments, token=ADMIN_TOKEN):
    return CliRunner().invoke(main, arguments, env={"TOWLINE_URL": url, "TOWLINE_TOKEN": token})


@pytest.fixture
def nowhere():
    """A local port at which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def faults(url, *arguments, **options):
    ran = run(url, "doctor", "--json", *map(str, arguments), **options)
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
    assert re.search(r"fleet +ok +\$0.00 +none", text)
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


def test_doctor_names_a_bad_token_and_reaches_a_local_server_past_a_proxy(towline, nowhere, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{nowhere}")
    monkeypatch.setenv("no_proxy", "")
    assert list(faults(towline.url, token="tow_wrong")) == ["tokens"]


def test_doctor_with_no_server_and_nothing_set_up_makes_nothing(nowhere, own_home):
    [(check, advice)] = faults(f"http://{nowhere}").items()
    assert (check, "towline serve" in advice, list(own_home.iterdir())) == ("server", True, [])


def test_doctor_with_no_server_checks_its_sqlite_file(nowhere, migrated_sqlite, tmp_path):
    url, path = f"http://{nowhere}", tmp_path / "towline.db"
    shutil.copy(migrated_sqlite, path)
    record_local_server(url, tmp_path)
    assert f"{path} is sound. Its schema is current." in run(url, "doctor").stdout
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "Upgrade Towline" in faults(url)["database"]
    for damaged in (path.read_bytes()[:-4096] + b"x" * 4096, b"not a database" * 100):
        path.write_bytes(damaged)
        assert "towline restore" in faults(url)["database"]
    assert "--data-dir" in faults(url, "--data-dir", path / "data")["database"]


@pytest.mark.parametrize("database", ["postgres"])
def test_doctor_with_no_server_checks_its_postgres(nowhere, database_url, monkeypatch):
    monkeypatch.setenv("TOWLINE_DATABASE_URL", database_url)
    assert "PostgreSQL answers. Its schema is current." in run(f"http://{nowhere}", "doctor").stdout
    monkeypatch.setenv("TOWLINE_DATABASE_URL", f"postgresql://towline:secret@{nowhere}/towline")
    advice = faults(f"http://{nowhere}")["database"]
    assert ("correct TOWLINE_DATABASE_URL" in advice, "secret" in advice) == (True, False)


def test_doctor_with_no_server_checks_its_settings_and_config(nowhere, tmp_path, monkeypatch):
    (tmp_path / "towline.toml").write_text("[source.sales]")
    monkeypatch.setenv("SLACK_APP_TOKEN", "xapp-1")
    found = faults(f"http://{nowhere}", "--config", tmp_path / "towline.toml")
    assert "unknown section [source]" in found["config"]
    assert "need SLACK_BOT_TOKEN" in found["settings"]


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
