"""With each real CLI, the ledger equals what the model served, to the token and at its price."""

import json
import subprocess
import time
from contextlib import closing, suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler

import pytest
from genai_prices import Usage, calc_price

from tests.hooks import mock_model, real_clis
from tests.hooks.conftest import repository
from tests.hooks.mock_model import Call, MockModel
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
CACHE_READ, CACHE_WRITE = 70, 50


@pytest.fixture
def database():
    return "sqlite"


class Bill:
    """Gives each response counts of its own, and adds up what its provider would charge."""

    def __init__(self, model):
        self._model = model
        self.responses = self.tokens_in = self.tokens_out = self.fast_responses = 0
        self.usd = Decimal(0)

    def _charge(self, model, terms=None, writes=CACHE_WRITE):
        """The size of the prompt, with what was cached."""
        self.responses += 1
        prompt, output = 1_000 * self.responses, mock_model.OUTPUT_TOKENS
        usage = Usage(
            input_tokens=prompt, output_tokens=output, cache_read_tokens=CACHE_READ, cache_write_tokens=writes
        )
        self.usd += calc_price(usage, model, price_context=terms).total_price
        self.tokens_in += prompt
        self.tokens_out += output
        self.fast_responses += bool(terms)
        return prompt

    def _asked_for(self, name):
        value = json.loads(self._model.requests[-1]).get(name)
        return {name: value} if value else {}

    def anthropic(self, step, model, key):
        events, speed = mock_model.anthropic(step, model, key), self._asked_for("speed")
        events[0]["message"]["usage"] |= speed | {
            "input_tokens": self._charge(model, speed) - CACHE_READ - CACHE_WRITE,
            "cache_read_input_tokens": CACHE_READ,
            "cache_creation_input_tokens": CACHE_WRITE,
        }
        return events

    def openai(self, step, model, key):
        events, prompt = (
            mock_model.openai(step, model, key),
            self._charge(model, self._asked_for("service_tier")),
        )
        events[-1]["response"]["usage"] |= {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE},
            "total_tokens": prompt + mock_model.OUTPUT_TOKENS,
        }
        return events

    def google(self, step, model, key):
        events, prompt = mock_model.google(step, model, key), self._charge("gemini-2.5-pro", writes=0)
        events[-1]["usageMetadata"] |= {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": CACHE_READ,
            "totalTokenCount": prompt + mock_model.OUTPUT_TOKENS,
        }
        return events


@pytest.fixture
def model():
    real_clis.install()
    with closing(MockModel()) as model:
        yield model


@pytest.fixture
def bill(model, monkeypatch):
    bill = Bill(model)
    for path, api in list(mock_model.APIS.items()):
        monkeypatch.setitem(mock_model.APIS, path, getattr(bill, api.__name__))
    return bill


@pytest.fixture
def connect(towline, model, tmp_path):
    return lambda kind: kind(towline, model, tmp_path / "home", repository(tmp_path / "api"))


def run(cli, command, *steps):
    cli.model.steps = list(steps)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with cli.started(command, text=True, **pipes) as process:
        print(process.communicate(timeout=180)[0])
    assert cli.model.steps == []


def assert_books_match(towline, bill, transcripts):
    """By the hooks alone, and still after an import of the same sessions."""

    def books():
        report = towline.admin("spend.report")
        return report["input_tokens"], report["output_tokens"], Decimal(report["total_usd"])

    served = bill.tokens_in, bill.tokens_out, bill.usd
    with suppress(AssertionError):
        eventually(lambda: books() == served, 10)
    assert books() == served
    assert towline.cli("spend", "import", transcripts).returncode == 0
    assert books() == served


def test_claude_code_through_a_subagent_compaction_resuming_fast_mode_and_a_fork(towline, bill, connect):
    cli = connect(real_clis.Claude)
    subagent = {"description": "Look", "prompt": "Look", "subagent_type": "general-purpose"}
    fast = ["--continue", "--model", "claude-opus-4-8", "--settings", '{"fastMode": true}']
    run(cli, cli.command("Begin"), Call("Agent", subagent | {"run_in_background": False}))
    run(cli, [*cli.command("/compact"), "--continue"])
    run(cli, [*cli.command("Go on"), *fast], cli.shell("true"))
    run(cli, [*cli.command("/compact"), *fast])
    run(cli, [*cli.command("Go on"), "--continue"])
    run(cli, [*cli.command("Branch off"), "--continue", "--fork-session"])
    projects = cli.home / ".claude/projects"
    assert bill.fast_responses and any(projects.glob("*/*/subagents/*.jsonl"))
    assert any("compact_boundary" in path.read_text() for path in projects.glob("*/*.jsonl"))
    assert_books_match(towline, bill, projects)


def test_a_compaction_is_booked_when_its_process_ends(towline, bill, connect):
    cli = connect(real_clis.Claude)
    run(cli, cli.command("Begin"), cli.shell("true"))
    run(cli, [*cli.command("/compact"), "--continue"])
    assert bill.responses > 2
    assert_books_match(towline, bill, cli.home / ".claude/projects")


def test_codex_through_fast_mode_compaction_resuming_and_a_subagent(towline, bill, connect):
    cli = connect(real_clis.Codex)
    *codex, _ = cli.command("")
    options = ["-c", 'service_tier="fast"', "-c", "model_auto_compact_token_limit=1500"]
    run(cli, [*codex, *options, "Begin"], cli.shell("true"), cli.shell("true"))

    def outlast_the_subagent():
        """Codex records nothing of a response that is under way when it exits."""
        return cli.shell("sleep 5") if "Go on" in cli.model.requests[-1] else "Done."

    spawn = Call("spawn_agent", {"message": "Look"}, "multi_agent_v1")
    run(cli, [*codex, "resume", "--last", "Go on"], spawn, outlast_the_subagent, outlast_the_subagent)
    rollouts = [path.read_text() for path in (cli.home / ".codex/sessions").rglob("*.jsonl")]
    assert (
        bill.fast_responses and len(rollouts) == 2 and any('"type":"compacted"' in text for text in rollouts)
    )
    assert_books_match(towline, bill, cli.home / ".codex/sessions")


def test_codex_passes_on_how_much_of_its_plan_is_used(towline, connect, monkeypatch):
    window = {"used-percent": 42.5, "window-minutes": 300, "reset-at": int(time.time()) + 3_600}

    def end_headers(handler):
        for name, value in window.items():
            handler.send_header(f"x-codex-primary-{name}", value)
        BaseHTTPRequestHandler.end_headers(handler)

    cli = connect(real_clis.Codex)
    monkeypatch.setattr(cli.model.RequestHandlerClass, "end_headers", end_headers)
    cli.run()
    [shown] = eventually(lambda: towline.admin("spend.plans")["windows"])
    assert (shown["agent"], shown["window_seconds"], shown["used_percent"]) == ("codex", 18_000, 42.5)


def test_gemini_through_resuming(towline, bill, connect):
    cli = connect(real_clis.Gemini)
    run(cli, cli.command("Begin"), cli.shell("true"))
    run(cli, [*cli.command("Go on"), "--resume", "latest"])
    assert_books_match(towline, bill, cli.home / ".gemini/tmp")
