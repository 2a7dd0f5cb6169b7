"""Claude Code, Codex and Gemini CLI themselves, through the gateway to a mock model."""

import shlex
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from tests.gateway.conftest import RESPONSE_USD, SERVER_KEY, bookings, config_for, spent
from tests.hooks import real_clis
from tests.hooks.conftest import repository
from tests.hooks.mock_model import MockModel

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def database():
    return "sqlite"


def connect(cli, has_own_key):
    """Only `towline connect` says where its model is."""
    cli.environment.pop("ANTHROPIC_BASE_URL", None)
    cli.environment.pop("GOOGLE_GEMINI_BASE_URL", None)
    for name in ("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"):
        cli.environment.pop(name, None)
        if has_own_key:
            cli.environment[name] = "made-up"
    cli.ports = [cli.towline.settings.port]
    options = ["--gateway", "--url", cli.towline.url, "--token", cli.towline.token(cli.name)]
    command = [sys.executable, "-m", "towline.cli", "connect", cli.name, *options]
    subprocess.run(command, env=cli.environment, check=True)
    if cli.name == "gemini":
        script = (cli.home / ".towline/agents/gemini-gateway.sh").read_text()
        cli.environment |= dict(word.split("=", 1) for word in shlex.split(script) if word != "export")


@pytest.mark.parametrize("key_env", ["PROVIDER_KEY", None], ids=["servers_key", "own_key"])
@pytest.mark.parametrize("kind", [real_clis.Claude, real_clis.Codex, real_clis.Gemini], ids=lambda k: k.name)
def test_a_runaway_stops_at_the_cap_and_is_booked_once(serve, tmp_path, monkeypatch, kind, key_env):
    real_clis.install()
    monkeypatch.setenv("PROVIDER_KEY", SERVER_KEY)
    with closing(MockModel()) as model:
        # So that the refusal is the gateway's, and not a hook's.
        towline = serve(config_for(model.url, key_env) | {"spend": {"stop_percent": 0}})
        towline.admin("budgets.set", limit_usd="0.40")
        cli = kind(
            towline,
            model,
            tmp_path / "home",
            repository(tmp_path / "api"),
            connect=partial(connect, has_own_key=not key_env),
        )
        output = cli.run(*(cli.write(f"{number}.txt") for number in range(10)))
    assert "Towline: The budget is used up" in output and "Reconnecting" not in output
    assert (len(model.requests), spent(towline)) == (3, 3 * RESPONSE_USD)
    [agent] = towline.admin("agents.list")["agents"]
    assert {(one["identity"], one["project"]) for one in bookings(towline, 3)} == {
        (agent["identity"], "acme/api")
    }
    assert towline.cli("spend", "import", cli.home / f".{cli.name}").returncode == 0
    assert spent(towline) == 3 * RESPONSE_USD
