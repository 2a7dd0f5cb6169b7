import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.harness import eventually
from tests.worker.support import QUICK, approval, reaches, task

SLEEPER = "import os, sys, time; open(sys.argv[1], 'w').write(str(os.getpid())); time.sleep(120)"


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def work(tmp_path):
    with ExitStack() as stack:

        def start(towline, script, *options):
            environment = os.environ | {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("worker")}
            command = [sys.executable, "-m", "towline.cli", "work", *options, "--"]
            command += [sys.executable, "-c", script, tmp_path / "note"]
            worker = stack.enter_context(subprocess.Popen(command, env=environment, cwd=tmp_path))
            stack.callback(worker.kill)
            return worker

        yield start


def started(tmp_path):
    return int(eventually(lambda: (tmp_path / "note").exists() and (tmp_path / "note").read_text()))


def is_gone(pid):
    stat = Path(f"/proc/{pid}/stat")
    return not stat.exists() or stat.read_text().split()[2] == "Z"


def test_a_task_typed_in_slack_is_answered_there_and_a_reply_is_followed_up(slack, serve, work, tmp_path):
    towline = slack.serve(serve, config=QUICK)
    script = "text = open(0).read(); print('Because.' if 'Why?' in text else 'Saw: ' + text.splitlines()[-1])"
    work(towline, script)
    slack.ask("/towline task fix the flaky test; touch pwned")
    answer = slack.find("Saw: Task 1: fix the flaky test; touch pwned")
    assert answer["username"].startswith("worker@")
    eventually(lambda: task(towline)["state"] == "done")
    slack.say("Why?", thread_ts=answer["thread_ts"])
    assert slack.find("Because.")["thread_ts"] == answer["thread_ts"]
    assert not (tmp_path / "pwned").exists()


def test_what_is_said_while_it_works_reaches_the_command_before_it_posts(towline, work, tmp_path):
    thread = towline.person()("tasks.create", title="Pick a colour")["task"]["thread"]
    script = """
import os, sys, time
if "Not red" in sys.stdin.read():
    sys.exit(print("Blue"))
open(sys.argv[1], "w").write("1")
while os.path.exists(sys.argv[1]):
    time.sleep(0.01)
print("Red")"""
    worker = work(towline, script, "--once")
    started(tmp_path)
    towline.person()("messages.tell", to="worker", text="Not red", thread=thread)
    (tmp_path / "note").unlink()
    assert worker.wait(30) == 0
    messages = towline.admin("threads.context", thread=thread)["messages"]
    assert [message["text"] for message in messages if message["kind"] == "agent"] == ["Blue"]


def test_a_thread_deleted_meanwhile_does_not_end_the_worker(slack, serve, work, tmp_path):
    towline = slack.serve(serve, config=QUICK)
    towline.token("worker")
    thread = towline.person()("messages.tell", to="worker", text="Tidy up")["thread"]
    root = slack.find("Tidy up")
    script = """
import os, sys, time
if "Tidy up" in sys.stdin.read():
    open(sys.argv[1], "w").write("1")
    while os.path.exists(sys.argv[1]):
        time.sleep(0.01)
print("Finished")"""
    worker = work(towline, script, "--once")
    started(tmp_path)
    slack.delete(slack.find("took task 1"))
    slack.delete(root)
    eventually(lambda: towline.admin.post("threads.context", {"thread": thread}).is_error)
    towline.admin("tasks.create", title="Work")
    (tmp_path / "note").unlink()
    assert worker.wait(30) == 0
    assert [towline.admin("tasks.get", task_id=each)["state"] for each in (1, 2)] == ["failed", "done"]


@pytest.mark.parametrize(
    ("script", "timeout", "why"),
    [
        ("raise SystemExit(3)", "60", "status 3"),
        (SLEEPER, "0.5", "stopped after 0.5 seconds"),
        ("print('x' * 2_000_000)", "60", "limit"),
    ],
)
def test_a_command_that_fails_fails_its_task(towline, work, script, timeout, why):
    towline.admin("tasks.create", title="Work")
    assert work(towline, script, "--once", "--timeout", timeout).wait(30) == 0
    assert task(towline)["state"] == "failed"
    assert why in task(towline)["why"]


def test_ctrl_c_stops_the_command_and_hands_the_task_back(towline, work, tmp_path):
    towline.admin("tasks.create", title="Work")
    worker = work(towline, SLEEPER)
    pid = started(tmp_path)
    worker.send_signal(signal.SIGINT)
    assert worker.wait(30) == 130
    assert is_gone(pid)
    assert task(towline)["state"] == "ready"


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_the_command_outlives_neither_its_task_nor_its_worker(towline, work, tmp_path, ending):
    towline.admin("tasks.create", title="Work")
    worker = work(towline, SLEEPER)
    pid = started(tmp_path)
    towline.admin("tasks.cancel", task_id=1) if ending == "cancel" else worker.kill()
    eventually(lambda: is_gone(pid))


def test_output_that_ends_on_a_question_holds_the_task_until_it_is_answered(towline, work):
    towline.admin("tasks.create", title="Migrate")
    towline.admin("tasks.create", title="Drop the old table", after=[1])
    work(
        towline,
        "print('Did it.' if ': staging' in open(0).read() else 'I need permission. Staging or prod?')",
    )
    [asked] = eventually(lambda: towline.admin("approvals.list")["approvals"], 30)
    assert [each["state"] for each in towline.admin("tasks.list")["tasks"]] == ["needs_input", "waiting"]
    towline.admin("approvals.answer", approval_id=asked["approval_id"], answer="staging")
    eventually(lambda: task(towline)["result"] == "Did it.")


@pytest.mark.slow
def test_a_failure_that_reads_like_a_limit_goes_to_a_person_in_the_end_and_frees_the_queue(
    towline, work, tmp_path
):
    towline.admin("tasks.create", title="Run the tests")
    towline.admin("tasks.create", title="Something else")
    script = """
import sys
text = open(0).read()
if "the tests" in text and "Try again" not in text:
    open(sys.argv[1], "a").write("x")
    sys.exit("AssertionError: expected 'Too many requests, retry in 0.01 s'")"""
    work(towline, script)
    assert reaches(towline, "done", 2, seconds=60)
    asked = approval(towline)
    assert "6 times in a row" in asked["text"] and "AssertionError" in asked["text"]
    assert (task(towline)["state"], (tmp_path / "note").read_text()) == ("needs_input", "x" * 6)
    towline.admin("approvals.answer", approval_id=asked["approval_id"], answer=asked["options"][0])
    reaches(towline, "done")


def test_a_providers_limit_hands_the_task_back_and_it_is_taken_again_when_that_ends(towline, work):
    towline.admin("tasks.create", title="Work")
    script = """
import os, sys
if not os.path.exists(sys.argv[1]):
    open(sys.argv[1], "w")
    sys.exit("5-hour limit reached. Try again in 1 second.")"""
    assert work(towline, script, "--once").wait(30) == 0
    assert task(towline)["state"] == "done"
