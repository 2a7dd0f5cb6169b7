"""A mention in Slack becomes finished work, through each real CLI's ACP adapter and a scripted model."""

import re
import shutil
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from filelock import FileLock

from tests.hooks import real_clis
from tests.hooks.mock_model import Call, MockModel
from tests.slack_ui.support import mention
from tests.support.harness import eventually
from tests.support.outside import ROOT, require
from tests.worker.support import QUICK, approval, git, reaches, repository, said, task

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ADAPTERS = {"@agentclientprotocol/claude-agent-acp": "0.117.1", "@agentclientprotocol/codex-acp": "2.14.1"}
SCRATCH = ROOT / "build" / "acp-adapters"
FINISHED = "\nSTATUS: finished"


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="module")
def programs():
    """The folders that hold the adapters, and the Node 22 that they need."""
    real_clis.install()
    real_clis.install_packages(SCRATCH, ADAPTERS)
    node = Path(shutil.which("node"))
    with FileLock(SCRATCH / "install.lock"):
        if int(re.search(r"\d+", subprocess.check_output([node, "--version"], text=True))[0]) < 22:
            node = SCRATCH / "node/bin/node"
        if not node.exists():
            micromamba = require(shutil.which("micromamba"), "Node 22, or micromamba to install it")
            subprocess.run(
                [micromamba, "create", "-y", "-p", SCRATCH / "node", "-c", "conda-forge", "nodejs=22"],
                check=True,
            )
    return f"{node.parent}:{SCRATCH / 'node_modules/.bin'}:{real_clis.MODULES / '.bin'}"


def needs_permission(cli):
    if cli.name == "codex":
        return Call(
            "exec_command",
            {"cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "To build"},
        )
    return cli.shell("python3 -c \"open('made', 'w')\"")


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no-hooks"])
@pytest.mark.parametrize("kind", [real_clis.Claude, real_clis.Codex, real_clis.Gemini])
def test_from_a_mention_to_a_diff_and_a_follow_up_after_a_restart(
    slack, serve, tmp_path, programs, kind, hooks
):
    towline, checkout = slack.serve(serve, config=QUICK), repository(tmp_path / "api")
    with closing(MockModel()) as model:
        cli = kind(
            towline,
            model,
            tmp_path / "home",
            checkout,
            trusted=hooks,
            connect=None if hooks else lambda cli: None,
        )
        cli.environment |= {"PATH": f"{programs}:{cli.environment['PATH']}", "TOWLINE_APPROVAL_SECONDS": "0"}
        cli.environment |= {"ANTHROPIC_MODEL": "claude-sonnet-4-6", "GEMINI_MODEL": "gemini-2.5-pro"}
        if not hooks:
            cli.environment |= {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("worker")}
        work = [sys.executable, "-m", "towline.cli", "work", cli.name]

        def write(name):
            [cli.cwd] = (cli.home / ".towline/work").glob("*/task-1")
            call, cli.cwd = cli.write(name), checkout
            return call

        # The fact is in a tool call, which the thread's history does not hold.
        model.steps = [lambda: write("ocelot.py"), "Staging or prod?\nSTATUS: question"]
        model.steps += [needs_permission(cli), needs_permission(cli), "Fixed it on staging." + FINISHED]
        with cli.started(work) as worker:
            slack.click(mention(slack, "fix the login bug"), "Make a task")
            assert approval(towline, 120)["text"] == "Staging or prod?"
            question = slack.find("took task 1")
            slack.say("Staging, please", thread_ts=question["thread_ts"])
            eventually(lambda: approval(towline, 120)["kind"] == "permission", 120)
            assert "made" in approval(towline)["text"]
            eventually(lambda: towline.admin("agents.list")["agents"][0]["state"] == "idle", 60)
            towline.admin("approvals.answer", approval_id=approval(towline)["approval_id"], allow=True)
            done = reaches(towline, "done", seconds=120)
            worker.terminate()
            worker.wait(30)
        branch = "towline/task-1-fix-the-login-bug"
        assert branch in done["result"]
        assert git(checkout, "diff", "--name-only", "main", branch).split() == ["made", "ocelot.py"]
        assert git(checkout, "status", "--short") == ""
        assert "Staging, please" in model.requests[-1]

        def recall():
            return (
                "It had the ocelot."
                if "+text" in model.requests[-1] or '"content":"text"' in model.requests[-1]
                else "I forget."
            ) + FINISHED

        model.steps = [recall]
        with cli.started(work):
            slack.say("What did you write first?", thread_ts=question["thread_ts"])
            reaches(towline, "done", 2, seconds=120)
        assert said(towline, done["thread"])[-1] == "It had the ocelot."
        assert Decimal(task(towline)["cost_usd"]) == len(model.requests) * Decimal(cli.response_usd)


@pytest.mark.parametrize("allow", [True, False, None], ids=["allowed", "denied", "private"])
def test_a_plain_claude_that_claims_success_after_a_refusal_has_not_finished(towline, tmp_path, allow):
    real_clis.install()
    with closing(MockModel()) as model:
        cli = real_clis.Claude(towline, model, tmp_path / "home", repository(tmp_path / "api"))
        cli.environment |= {"TOWLINE_SHARE": "0"} if allow is None else {}
        model.steps = [needs_permission(cli), "All is well."]
        towline.admin("tasks.create", title="Build it")
        with cli.started([sys.executable, "-m", "towline.cli", "work", "--", *cli.interactive(), "-p"]):
            if allow is not None:
                towline.admin(
                    "approvals.answer", approval_id=approval(towline, 120)["approval_id"], allow=allow
                )
            if allow:
                reaches(towline, "done", seconds=120)
            else:
                assert "A permission was refused" in approval(towline, 120)["text"]
