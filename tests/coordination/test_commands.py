import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.coordination.support import until_queued
from tests.support.harness import eventually

# The grandchild shares standard output, so reading that to its end proves that it has gone too.
STUBBORN = "trap '' TERM; sleep 200 & echo started; wait"


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def start(towline):
    environment = os.environ | {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("ci")}
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "towline.cli", *arguments]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def running(start, script, *options):
    process = start("lease", "run", *options, "deploy", "--", "sh", "-c", script)
    assert process.stdout.readline() == "started\n"
    return process


def test_run_waits_for_another_job_of_the_same_user_and_passes_on_the_exit_code(towline, start):
    first = running(start, "echo started; sleep 200")
    second = start("lease", "run", "deploy", "--", "sh", "-c", "echo $TOWLINE_FENCING_TOKEN; exit 7")
    until_queued(towline, 1)
    assert start("lease", "run", "--wait", "0", "deploy", "--", "true").wait(60) == 75
    first.terminate()
    assert first.wait(60) == 128 + signal.SIGTERM
    assert int(second.communicate(timeout=60)[0]) == towline.events("lease.granted")[1]["data"]["lease_id"]
    assert second.returncode == 7
    assert start("lease", "run", "deploy", "--", "no-such-program").wait(60) == 127
    assert towline.admin("leases.list")["total"] == 0


@pytest.mark.slow
def test_run_goes_on_waiting_while_the_server_is_away(towline, start):
    holder = towline.agent()
    holder("leases.acquire", resource="deploy")
    process = start("lease", "run", "deploy", "--", "true")
    until_queued(towline, 1)
    towline.stop()
    assert any("Trying again" in line for line in process.stderr)
    towline.start()
    holder("leases.release", resource="deploy")
    towline.advance(15)
    assert process.wait(60) == 0


@pytest.mark.slow
def test_run_renews_and_stops_the_command_when_the_lease_is_broken(towline, start):
    process = running(start, STUBBORN, "--ttl", "16")
    [lease] = towline.admin("leases.list")["leases"]
    eventually(lambda: towline.admin("leases.list")["leases"][0]["expires_at"] > lease["expires_at"])
    towline.admin("leases.break", lease_id=lease["lease_id"])
    assert "is not in force" in process.communicate(timeout=60)[1]
    assert process.returncode == 75


@pytest.mark.slow
def test_run_stops_the_command_when_the_server_cannot_be_reached(towline, start):
    process = running(start, STUBBORN, "--ttl", "3")
    towline.stop()
    assert "could not be reached" in process.communicate(timeout=60)[1]
    assert process.returncode == 75


def test_killing_run_kills_the_command(start):
    process = running(start, f"sleep 0.2; {STUBBORN}")
    process.kill()
    assert process.communicate(timeout=60)[0] == ""


def test_lease_commands(towline):
    lease_id = towline.cli(
        "lease", "acquire", "deploy", "--ttl", "2h", "--reason", "[red]freeze"
    ).stdout.strip()
    refused = towline.cli("lease", "acquire", "deploy")
    assert (refused.returncode, "120 minutes ([red]freeze)" in refused.stderr) == (75, True)
    assert "[red]freeze" in towline.cli("lease", "list").stdout
    assert towline.cli("lease", "renew", lease_id).stdout.startswith("Held until")
    assert towline.cli("lease", "release", "deploy").stdout == "Released deploy.\n"
    assert towline.cli("lease", "check", lease_id, lease_id).returncode == 1
    assert "not in force" in towline.cli("lease", "break", lease_id).stdout
    assert json.loads(towline.cli("lease", "priority", "cron", "-5", "--json").stdout)["priorities"] == {
        "cron": -5
    }


def test_task_commands(towline):
    def task(*arguments):
        return towline.cli("task", *arguments)

    assert task("create", "Fix", "it", "--estimate", "1.50").stdout == "1\n"
    assert task("create", "Ship", "--after", 1).stdout == "2\n"
    assert "Estimate: $1.50" in task("take").stdout
    assert task("take").returncode == 75
    assert task("fail", 1, "--reason", "No disk").stdout == "Task 1: failed. No disk\n"
    assert "task 1, which failed" in task("list").stdout
    assert task("after", 2).stdout == "Task 2: ready.\n"
    taker = json.loads(task("take", 2, "--json").stdout)["task"]["taken_by"]
    towline.admin("messages.tell", to=taker, text="One more thing")
    assert "One more thing" in towline.cli("inbox", "list", "--wait", "1m").stdout
    assert "One more thing" in task("done", 2).stdout
    assert task("done", 2, "--result", "Shipped").stdout == "Task 2: done.\n"


def test_agent_commands_follow_across_a_restart(towline, start):
    agent = towline.agent()
    follower = start("agent", "follow", "--cursor", "0", "--count", "2")
    agent("agents.set_state", state="working")
    assert follower.stdout.readline().endswith(f"{agent.identity} is working\n")
    towline.restart()
    towline.cli("agent", "state", "blocked", "needs", "approval")
    assert follower.communicate(timeout=60)[0].endswith("is blocked: needs approval\n")
    assert "needs approval" in towline.cli("agent", "list", "--state", "blocked").stdout
