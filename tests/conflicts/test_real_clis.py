"""Two agent CLIs themselves, each in its own worktree, against a mock model."""

import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.hooks import real_clis
from tests.hooks.mock_model import Call, MockModel
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(serve):
    return serve({"hooks": {"commands": {"./deploy.sh": "deploy"}}})


@pytest.fixture
def connected(towline, worktree, tmp_path):
    real_clis.install()
    with ExitStack() as stack:

        def connected(kind, branch):
            model = stack.enter_context(closing(MockModel()))
            return kind(towline, model, tmp_path / f"home-{branch}", worktree(branch))

        yield connected


def patch(number):
    return Call(
        "apply_patch",
        f"*** Begin Patch\n*** Update File: app.py\n@@\n-app.py {number}\n+by codex\n*** End Patch\n",
    )


def test_a_far_line_goes_ahead_and_the_same_line_is_warned_of(towline, connected):
    claude, codex = connected(real_clis.Claude, "login"), connected(real_clis.Codex, "signup")
    file = {"file_path": str(claude.cwd / "app.py")}

    def while_claude_holds_the_file():
        assert towline.admin("leases.list", resource="repo:acme/api/app.py")["total"] == 1
        codex.run(patch(32))
        return "Done."

    edit = Call("Edit", file | {"old_string": "app.py 1\n", "new_string": "by claude\n"})
    claude.run(Call("Read", file), edit, while_claude_holds_the_file)
    assert (codex.cwd / "app.py").read_text().splitlines()[31] == "by codex"
    assert "will conflict" not in codex.model.requests[-1] + claude.model.requests[-1]

    codex.run(patch(1))
    assert codex.model.requests[-1].count("will conflict with branch `login`") == 1
    [conflict] = towline.admin("conflicts.list")["conflicts"]
    assert [(side["branch"], side["lines"]) for side in conflict["sides"]] == [
        ("login", "1"),
        ("signup", "1"),
    ]


def test_a_deploy_in_the_background_keeps_a_second_one_out_until_it_ends(towline, connected, tmp_path):
    claude = connected(real_clis.Claude, "login")
    claude.permissions, go_on = claude.may_run_commands, tmp_path / "go-on"
    script = claude.cwd / "deploy.sh"
    script.write_text(f"#!/bin/sh\nuntil test -e {go_on}; do sleep 0.1; done\n")
    script.chmod(0o755)
    claude.model.steps = [Call("Bash", {"command": "./deploy.sh", "run_in_background": True})]
    session = [*claude.interactive(), "-p", "--input-format", "stream-json", "--output-format", "stream-json"]
    other = towline.agent("other")

    def in_background():
        return [
            agent
            for agent in towline.admin("agents.list")["agents"]
            if "background" in (agent["reason"] or "")
        ]

    with claude.started([*session, "--verbose"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            process.stdin.write(b'{"type": "user", "message": {"role": "user", "content": "Deploy"}}\n')
            process.stdin.flush()
            eventually(in_background, 120)
            assert other("leases.acquire", resource="deploy")["status"] == "held"
        finally:
            go_on.touch()
        eventually(lambda: not in_background(), 120)
        assert other("leases.acquire", resource="deploy", wait_seconds=60)["status"] == "granted"
