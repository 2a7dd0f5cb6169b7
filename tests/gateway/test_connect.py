import json

import pytest


@pytest.fixture
def database():
    return "sqlite"


SETTINGS = {
    "claude": (
        ".claude/settings.json",
        json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}, indent=2),
    ),
    "codex": (
        ".codex/config.toml",
        '# Mine\nmodel_provider = "other"\n\n[model_providers.other]\nname = "Other"',
    ),
}


@pytest.mark.parametrize("cli", SETTINGS)
def test_the_choice_outlasts_a_new_token_and_disconnecting_restores_the_settings(towline, own_home, cli):
    name, before = SETTINGS[cli]
    (path := own_home / name).parent.mkdir()
    path.write_text(f"{before}\n")
    first, second = towline.token("first"), towline.token("second")
    assert towline.cli("connect", cli, "--gateway", token=first).returncode == 0
    assert towline.cli("connect", cli, token=second).returncode == 0
    text = path.read_text()
    assert f"{towline.url}/gateway/" in text and second in text and first not in text
    assert path.stat().st_mode & 0o777 == 0o600
    towline.cli("disconnect", cli)
    assert path.read_text() == f"{before}\n"


def test_nothing_is_changed_if_the_server_has_no_gateway(serve, own_home):
    towline = serve()
    refused = towline.cli("connect", "claude", "--gateway", token=towline.token("claude"))
    assert "can add [gateway.anthropic]" in refused.stderr and not (own_home / ".claude").exists()
