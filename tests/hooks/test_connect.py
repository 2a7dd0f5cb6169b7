import json
import os
import re
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from tests.support.harness import ADMIN_TOKEN
from towline.cli.main import main
from towline.cli.remote import record_local_server
from towline.sdk.connect import entries, health, permissions, trust
from towline.sdk.hook import stub
from towline.sdk.hook.link import Link, credentials_file

CLIS = ["claude", "codex", "gemini"]
THEIRS = {"type": "command", "command": "notify-send 'done", "timeout": 5}
SETTINGS = {"model": "größer", "hooks": {"SessionStart": [{"hooks": [THEIRS]}]}, "permissions": {"allow": []}}
OURS = {"hooks": None, "permissions": None}
TOML = """# My settings
model = "gpt-5.5"  # for now

[mcp_servers.docs]
command = "docs"  # keep

[tui]
x = 1
"""


@pytest.fixture
def database():
    return "sqlite"


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(arguments), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def connect(towline):
    token = towline.token("teammate")
    return lambda cli, *more, **options: run(
        "connect", cli, "--url", towline.url, "--token", token, *more, **options
    )


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def files(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and ".towline" not in path.parts
    }


@pytest.mark.parametrize("cli", CLIS)
def test_connecting_merges_repeats_and_is_undone(connect, own_home, cli):
    places = entries.places(cli)
    put(places.hooks, json.dumps(SETTINGS, indent=4, ensure_ascii=False) + "\n")
    if cli == "codex":
        put(places.servers, TOML)
    before = files(own_home)

    assert "Would merge" in connect(cli, "--dry-run")
    assert files(own_home) == before and not credentials_file(cli).exists()

    assert "is connected" in connect(cli)
    connected, settings = files(own_home), json.loads(places.hooks.read_text())
    assert settings["model"] == "größer" and settings["hooks"]["SessionStart"][0] == {"hooks": [THEIRS]}
    assert credentials_file(cli).stat().st_mode & 0o777 == 0o600
    assert not any(Link.saved(cli).token.encode() in content for content in connected.values())

    assert "Updated" not in connect(cli)
    run("disconnect", cli, "--dry-run")
    assert files(own_home) == connected

    run("disconnect", cli)
    assert files(own_home) == before and not credentials_file(cli).exists()
    assert "not connected" in run("disconnect", cli)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b" \n",
        b'\xef\xbb\xbf{"a": 1}',
        b'{\r\n\t"a": 1\r\n}\r\n',
        b'{"hooks": null}',
        b'{"a": "\\ud83d"}',
    ],
)
def test_json_is_read_as_people_save_it(connect, content):
    path = put(entries.places("claude").hooks, content)
    connect("claude")
    theirs = json.loads(content.strip() or "{}")
    assert json.loads(path.read_bytes()) | OURS == theirs | OURS
    assert (b"\r\n\t" in path.read_bytes()) == (b"\r\n\t" in content)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TOML.replace("\n", "\r\n"),
        'mcp_servers = { docs = { command = "docs" } }\nmodel = "m"\n',
        'mcp_servers.docs.command = "docs"\nmodel = "m"\n',
        '[mcp_servers.docs]\ncommand = "docs"\n[tui]\nx = 1\n[mcp_servers.more]\ncommand = "more"',
        "[tui]\nx = 1",
    ],
)
def test_toml_is_read_as_people_write_it(connect, content, monkeypatch, tmp_path):
    monkeypatch.setenv("TOWLINE_HOME", str(tmp_path / "elsewhere"))
    path, theirs = put(entries.places("codex").servers, content), tomllib.loads(content.lstrip("\ufeff"))
    connect("codex")
    servers = theirs.get("mcp_servers", {}) | {"towline": entries.server("codex")}
    assert tomllib.loads(path.read_text()) == theirs | {
        "mcp_servers": servers,
        "mcp_optional_startup_grace_ms": 7420,
    }
    run("disconnect", "codex")
    assert tomllib.loads(path.read_text()) == theirs


@pytest.mark.parametrize(
    ("cli", "content", "cause"),
    [
        ("claude", '{"a": 1,}', "line 1"),
        ("claude", "[]", "JSON object"),
        ("claude", '{"mcpServers": []}', "mcpServers"),
        ("claude", "{}".encode("utf-16"), "UTF-8"),
        ("gemini", '{"hooks": {"AfterTool": {}}}', "not a list"),
        ("codex", "model = ", "TOML"),
    ],
)
def test_a_file_that_cannot_be_merged_stops_everything(connect, own_home, cli, content, cause):
    path = put(entries.places(cli).servers, content)
    before = files(own_home)
    message = connect(cli, code=1)
    assert str(path) in message and cause in message
    assert files(own_home) == before and not credentials_file(cli).exists()


def test_a_linked_file_stays_linked_and_keeps_its_mode(connect, tmp_path):
    target, path = put(tmp_path / "dotfiles.json", "{}"), entries.places("claude").hooks
    target.chmod(0o664)
    path.parent.mkdir()
    path.symlink_to(target)
    connect("claude")
    assert (
        path.is_symlink() and stub.__file__ in target.read_text() and target.stat().st_mode & 0o777 == 0o664
    )


def test_a_moved_installation_is_found_and_replaced(connect, monkeypatch):
    connect("claude")
    path = entries.places("claude").hooks
    connected = path.read_text()
    path.write_text(connected.replace(stub.__file__, "/gone/sdk/hook/stub.py"))
    assert health.check("claude").problems == [
        "/gone/sdk/hook/stub.py is gone. Run `towline connect claude`."
    ]
    connect("claude")
    assert path.read_text() == connected


def test_paths_reach_the_shell_as_text(connect, towline, monkeypatch, tmp_path):
    folder = tmp_path / "it's a $(touch oops) folder"
    folder.mkdir()
    for name in ("towline", "towline-hook"):
        (folder / name).symlink_to(entries.program(name))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(folder))
    monkeypatch.setenv("TOWLINE_HOME", str(folder / "home"))
    connect("claude")
    hook, _ = json.loads(entries.places("claude").hooks.read_text())["hooks"]["SessionStart"][0]["hooks"]
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    options = {"cwd": tmp_path, "env": {"TOWLINE_HOOK_TIMEOUT": "60"}, "text": True}
    assert "teammate@" in subprocess.check_output(["/bin/sh", "-c", hook["command"]], input=event, **options)
    assert not (tmp_path / "oops").exists()


def test_an_operators_token_makes_an_agents_and_is_not_stored(towline):
    for _ in range(2):
        run("connect", "codex", "--url", towline.url, "--token", "-", input=ADMIN_TOKEN)
    assert [(token["name"], token["role"]) for token in towline.admin("tokens.list")["tokens"]] == [
        ("codex", "agent")
    ]
    assert ADMIN_TOKEN not in credentials_file("codex").read_text()


def test_on_the_servers_machine_no_token_is_needed(towline, tmp_path):
    put(tmp_path / "admin-token", ADMIN_TOKEN)
    record_local_server(towline.url, tmp_path)
    assert "no token" in run("connect", "claude", "--url", "http://127.0.0.1:1", code=1)
    run("connect", "claude", "--name", "reviewer", "--owner", "U0MEMBER")
    [token] = towline.admin("tokens.list")["tokens"]
    assert (token["name"], token["owner"]) == ("reviewer", "U0MEMBER")


def test_a_bad_token_or_address_changes_nothing(towline, own_home):
    assert "unknown" in run("connect", "claude", "--url", towline.url, "--token", "tow_wrong", code=1)
    assert "Cannot reach" in run("connect", "claude", "--url", "http://127.0.0.1:1", "--token", "t", code=1)
    assert "address" in run("connect", "claude", "--url", "localhost:7420", "--token", "t", code=1)
    assert not os.listdir(own_home)  # noqa: PTH208


def test_health_names_what_is_wrong(connect, towline):
    assert [(each.connected, each.problems) for each in health.check_all()] == [(False, [])] * 3
    connect("claude")
    path = entries.places("claude").hooks
    settings = json.loads(path.read_text()) | {"disableAllHooks": True}
    del settings["hooks"]["Stop"]
    path.write_text(json.dumps(settings))
    credentials_file("claude").chmod(0o644)
    towline.admin("tokens.revoke", token_id=1)
    problems = health.check("claude").problems
    for problem, cause in zip(problems, ("for Stop", "disableAllHooks", "can read", "revoked"), strict=True):
        assert cause in problem


def test_only_our_tools_are_allowed_and_the_users_own_rules_stay(connect):
    theirs = {"permissions": {"allow": ["Read", "mcp__towline__postMessage"]}}
    path = put(entries.places("claude").hooks, json.dumps(theirs))
    assert "allowed without asking" in connect("claude")
    allowed = json.loads(path.read_text())["permissions"]["allow"]
    assert sorted(allowed) == ["Read", *sorted(f"mcp__towline__{tool}" for tool in permissions.ALLOWED_TOOLS)]
    run("disconnect", "claude")
    assert json.loads(path.read_text()) == theirs


def test_a_hook_that_cannot_run_is_a_problem(connect):
    connect("claude")
    path = entries.places("claude").hooks
    path.write_text(path.read_text().replace(f"exec {sys.executable}", "exec /gone/python"))
    [problem] = health.check("claude").problems
    assert "does not work" in problem and "/gone/python" in problem


def test_managed_only_hooks_are_named(connect, monkeypatch, tmp_path):
    monkeypatch.setattr(trust, "CLAUDE_POLICIES", tmp_path)
    assert trust.obstacles("claude") == []
    policy = put(tmp_path / "managed-settings.d/10-hooks.json", '{"allowManagedHooksOnly": true}')
    assert f"allowManagedHooksOnly in {policy}" in connect("claude")


@pytest.mark.parametrize(
    ("rules", "is_trusted"),
    [
        ({}, False),
        ({"work": "TRUST_FOLDER"}, True),
        ({"work/other": "TRUST_PARENT"}, True),
        ({"work": "TRUST_FOLDER", "work/api": "DO_NOT_TRUST"}, False),
    ],
)
def test_geminis_untrusted_folders_are_named(own_home, monkeypatch, tmp_path, rules, is_trusted):
    put(
        own_home / ".gemini/trustedFolders.json", json.dumps({str(tmp_path / p): r for p, r in rules.items()})
    )
    monkeypatch.chdir(put(tmp_path / "work/api/file", "").parent)
    assert (trust.obstacles("gemini") == []) == is_trusted


@pytest.mark.parametrize("sign", ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI"])
@pytest.mark.parametrize("inherited", [None, "TOWLINE_TOKEN", "TOWLINE_ADMIN_TOKEN"])
def test_an_agents_shell_is_never_the_admin(connect, towline, tmp_path, sign, inherited):
    put(tmp_path / "admin-token", ADMIN_TOKEN)
    record_local_server(towline.url, tmp_path)
    shell = {sign: "1"} | ({inherited: ADMIN_TOKEN} if inherited else {})
    assert "no agent's token" in run("pause", code=1, env=shell)
    connect(sign.partition("_")[0].lower().removesuffix("code"))
    assert "operator" in run("pause", code=1, env=shell)
    run("lease", "acquire", "gpu", env=shell)
    assert towline.admin("leases.list")["leases"][0]["holder"].startswith("teammate@")
    assert towline.admin("gate.check")["allowed"]
    run("pause")


def test_connecting_again_takes_the_hook_after_each_tool_off_the_file_tools(connect):
    settings = entries.places("claude").hooks
    settings.parent.mkdir(parents=True, exist_ok=True)
    released = {"type": "command", "command": "exec /opt/bin/towline-hook claude", "timeout": 15}
    settings.write_text(json.dumps({"hooks": {"PostToolUse": [{"hooks": [released]}]}}))
    connect("claude")
    hooks = json.loads(settings.read_text())["hooks"]
    tools = ["Bash", "Monitor", "WebFetch", "mcp__docs__search", "Read", "Edit", "Write"]
    for event in ("PostToolUse", "PostToolUseFailure"):
        [group] = hooks[event]
        assert [tool for tool in tools if re.search(group["matcher"], tool)] == tools[:4]
    assert "matcher" not in hooks["PostToolBatch"][0]
