"""`towline work --acp`, with a scripted agent, in a real repository."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.harness import eventually
from tests.worker.support import approval, git, reaches, repository, said, task
from tests.worker.test_plain_programs import is_gone
from towline.sdk.worker.opening import FROM_HISTORY, NOT_RESTORED, RESTORED

AGENT = Path(__file__).with_name("scripted_agent.py")


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def checkout(tmp_path):
    return repository(tmp_path / "api")


@pytest.fixture
def work(towline, checkout, tmp_path):
    token = towline.token("worker")
    with ExitStack() as stack:

        def start(*options, agent=(sys.executable, AGENT, tmp_path), cwd=checkout, stderr=None, **variables):
            environment = os.environ | {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": token} | variables
            command = [sys.executable, "-m", "towline.cli", "work", "--acp", *options, "--", *agent]
            worker = subprocess.Popen(command, env=environment, cwd=cwd, stderr=stderr, text=True)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            return worker

        yield start


def ask(towline, title, **options):
    return towline.person()("tasks.create", title=title, **options)["task"]["thread"]


def runs(tmp_path):
    started = tmp_path / "started"
    return started.read_text().splitlines() if started.exists() else []


def test_a_task_gets_a_branch_and_a_diff_and_leaves_the_checkout_alone(towline, work, checkout):
    (checkout / "README").write_text("Half written\n")
    thread = ask(towline, "--force $(touch pwned) ../é do:write login.py", project="Acme/API")
    errors = work("--once", stderr=subprocess.PIPE).communicate(timeout=40)[1]
    assert errors.index("without your changes to README") < errors.index("Took task 1")
    branch = "towline/task-1-force-touch-pwned-do-write-login-py"
    assert task(towline)["result"] == f"branch {branch}, 1 file changed, 1 insertion(+)"
    assert task(towline)["cost_usd"] == "0.25"
    assert git(checkout, "show", f"{branch}:login.py") == "text"
    assert git(checkout, "status", "--short", "--branch") == "## main\n M README"
    assert said(towline, thread)[0] == "Wrote login.py."
    [file] = [
        f for m in towline.admin("threads.context", thread=thread)["messages"] for f in m.get("files") or []
    ]
    assert "+++ b/login.py" in towline.admin("files.read", file=file["file"])["text"]


def test_a_question_holds_later_tasks_frees_the_worker_and_outlasts_a_restart(towline, work):
    thread = ask(towline, "do:ask")
    ask(towline, "do:write drop.sql", after=[1])
    ask(towline, "do:write other.py")
    first = work()
    assert reaches(towline, "done", 3)["cost_usd"] == "0.25"
    assert [task(towline, each)["state"] for each in (1, 2)] == ["needs_input", "waiting"]
    first.kill()
    first.wait()
    assert approval(towline)["text"] == "Staging or prod?"
    towline.admin("approvals.answer", approval_id=approval(towline)["approval_id"], answer="staging")
    work()
    reaches(towline, "done", 2)
    assert said(towline, thread) == ["Staging or prod?", "Using staging."]


@pytest.mark.slow
def test_a_reply_continues_the_session_after_a_restart(towline, work):
    thread = ask(towline, "do:write a.py")
    assert work("--once").wait(40) == 0
    towline.person()("messages.tell", to="worker", text="do:recall", thread=thread)
    work()
    assert reaches(towline, "done", 2)["follows"] == 1
    assert said(towline, thread)[-1] == "I have heard 1 prompts before."


@pytest.mark.slow
def test_a_follow_up_to_a_branch_that_was_merged_and_deleted_begins_a_new_one(towline, work, checkout):
    thread, branch = ask(towline, "do:write a.py"), "towline/task-1-do-write-a-py"
    work()
    reaches(towline, "done")
    eventually(lambda: len(git(checkout, "worktree", "list").splitlines()) == 1)
    git(checkout, "merge", branch)
    git(checkout, "branch", "--delete", branch)
    towline.person()("messages.tell", to="worker", text="do:write b.py", thread=thread)
    branch = reaches(towline, "done", 2)["result"].split()[1].rstrip(",")
    assert git(checkout, "diff", "--name-only", "main", branch) == "b.py"
    assert said(towline, thread)[2] == "Wrote b.py."


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", [None, "a conflict", "a hidden file", "a secret"])
def test_another_machine_takes_over_from_the_history_and_the_last_diff_and_says_so(
    towline, work, tmp_path, checkout, obstacle
):
    name = {"a hidden file": ".env", "a secret": "secret.py"}.get(obstacle, "a.py")
    thread = ask(towline, f"Remember the ocelot. do:write {name}")
    first = work("--once")
    if obstacle == "a hidden file":
        towline.admin("approvals.answer", approval_id=approval(towline)["approval_id"], allow=True)
    assert first.wait(40) == 0
    other = repository(tmp_path / "clone")
    if obstacle == "a conflict":
        (other / name).write_text("Something else\n")
        git(other, "add", ".")
        git(other, "commit", "--message", "Go on")
    towline.person()("messages.tell", to="worker", text="do:write b.py", thread=thread)
    towline.advance(121)
    (sessions := tmp_path / "sessions").mkdir()
    work(agent=(sys.executable, AGENT, sessions), cwd=other, TOWLINE_HOME=str(tmp_path / "another-machine"))
    branch = reaches(towline, "done", 2)["result"].split()[1].rstrip(",")
    changed, word = (["b.py"], NOT_RESTORED) if obstacle else (["a.py", "b.py"], RESTORED)
    assert git(other, "diff", "--name-only", "main", branch).split() == changed
    assert said(towline, thread)[2:5] == [word, FROM_HISTORY, "Wrote b.py."]
    [heard] = [file.read_text() for file in sessions.iterdir() if file.name != "started"]
    assert "Remember the ocelot" in heard and f"Wrote {name}." in heard and word in heard


@pytest.mark.parametrize("patience", ["60", "0"])
@pytest.mark.parametrize("allow", [True, False])
def test_a_permission_is_asked_of_a_person_and_a_refusal_is_no_success(
    towline, work, tmp_path, allow, patience
):
    thread = ask(towline, "do:run deploy")
    work(TOWLINE_APPROVAL_SECONDS=patience)
    asked = approval(towline)
    assert (asked["kind"], asked["text"], task(towline)["state"]) == (
        "permission",
        "make deploy",
        "needs_input",
    )
    if patience == "0":
        eventually(lambda: is_gone(runs(tmp_path)[0].split()[-1]))
    towline.admin("approvals.answer", approval_id=asked["approval_id"], allow=allow)
    if not allow and patience == "0":
        # The scripted agent asks again, and the first answer is not taken for this one.
        asked = approval(towline)
        assert (asked["kind"], said(towline, thread)) == ("permission", [])
        return
    if not allow:
        asked = approval(towline)
        assert "A permission was refused" in asked["text"]
        towline.admin("approvals.answer", approval_id=asked["approval_id"], answer=asked["options"][0])
    reaches(towline, "done")
    assert said(towline, thread) == ["It ran." if allow else "I went without."]


@pytest.mark.parametrize("path", ["../outside.py", ".git"])
def test_an_edit_outside_the_worktree_or_of_its_settings_needs_a_person(towline, work, path):
    ask(towline, f"do:write {path}")
    work()
    assert path in approval(towline)["text"]


def test_an_agent_that_never_says_that_it_finished_has_not(towline, work):
    ask(towline, "do:mumble")
    work()
    assert "did not say that it has finished" in approval(towline)["text"]
    assert task(towline)["state"] == "needs_input"


@pytest.mark.parametrize("first", ["do:limit one", "do:refused"])
def test_a_rate_limit_hands_one_task_back_with_a_time_and_takes_no_other(towline, work, tmp_path, first):
    thread = ask(towline, first)
    ask(towline, "do:limit two")
    work()
    eventually(
        lambda: "this worker rests until" in towline.admin("threads.context", thread=thread)["prompt"], 40
    )
    eventually(lambda: towline.admin("agents.list")["agents"][0]["state"] == "idle")
    assert towline.admin("tasks.list", states=["ready"])["total"] == 2
    assert len(runs(tmp_path)) == 1


@pytest.mark.parametrize(
    ("title", "options", "why"),
    [
        ("do:crash", (), "exited with status 1 without answering in ACP. Out of memory"),
        ("do:wait never", ("--timeout", "2"), "stopped after 2 seconds"),
        ("do:flood", (), "more than the limit"),
    ],
)
@pytest.mark.slow
def test_a_broken_agent_fails_its_task_and_leaves_no_process(towline, work, tmp_path, title, options, why):
    ask(towline, title)
    assert work("--once", *options).wait(60) == 0
    assert (task(towline)["state"], why in task(towline)["why"]) == ("failed", True)
    left = tmp_path / "left"
    eventually(lambda: is_gone(left.read_text() if left.exists() else runs(tmp_path)[0].split()[-1]))


@pytest.mark.parametrize("program", ["cat", "true"])
def test_a_program_that_speaks_no_acp_fails_its_task(towline, work, program):
    ask(towline, "Work")
    assert work("--once", agent=[program]).wait(40) == 0
    assert "ACP" in reaches(towline, "failed")["why"]


def test_a_missing_repository_is_named_before_a_task_is_taken(towline, work, tmp_path):
    ask(towline, "do:write a.py")
    worker = work(cwd=tmp_path, stderr=subprocess.PIPE)
    assert f"{tmp_path} is not in a git repository" in worker.communicate(timeout=40)[1]
    assert (worker.returncode, task(towline)["state"]) == (1, "ready")


@pytest.mark.slow
def test_two_workers_with_three_tasks_each_finish_all_six_once_though_one_is_killed(towline, work, tmp_path):
    threads = [ask(towline, f"do:wait go-{number}") for number in range(6)]
    doomed = work("--parallel", "3", TOWLINE_HOME=str(tmp_path / "one"))
    eventually(lambda: len(runs(tmp_path)) == 3, 40)
    work("--parallel", "3", TOWLINE_HOME=str(tmp_path / "two"))
    eventually(lambda: len(runs(tmp_path)) == 6, 40)
    doomed.kill()
    eventually(lambda: all(is_gone(run.split()[-1]) for run in runs(tmp_path)[:3]))
    for number in range(6):
        (tmp_path / f"go-{number}").touch()
    eventually(lambda: towline.admin("tasks.list", states=["done"])["total"] == 3, 40)
    towline.advance(121)
    eventually(lambda: towline.admin("tasks.list", states=["done"])["total"] == 6, 40)
    assert [said(towline, thread).count("Waited.") for thread in threads] == [1] * 6
    assert sum(said(towline, thread).count(FROM_HISTORY) for thread in threads) == 3


def test_an_agents_own_total_adds_only_what_the_task_has_not_been_charged(towline, work):
    ask(towline, "do:relay")
    work()
    assert reaches(towline, "done")["cost_usd"] == "3.00"


def test_a_mode_that_is_offered_as_an_option_can_be_chosen(towline, work):
    thread = ask(towline, "do:mode")
    wrong = work("--mode", "ship", stderr=subprocess.PIPE)
    assert "no mode ship. It has: build, plan." in wrong.communicate(timeout=40)[1]
    assert work("--once", "--mode", "plan").wait(40) == 0
    assert said(towline, thread) == ["m is plan"]


def test_words_after_an_agents_name_are_not_taken_for_a_plain_command(towline):
    refusal = towline.cli("work", "claude", "fix", "the", "bug")
    assert (refusal.returncode, "takes no more words" in refusal.stderr) == (2, True)


def test_a_private_connection_sends_no_command(towline, work, tmp_path):
    saved = tmp_path / "private" / "agents" / f"{Path(sys.executable).name}.json"
    saved.parent.mkdir(parents=True)
    saved.write_text(json.dumps({"url": towline.url, "token": towline.token("private"), "share": False}))
    ask(towline, "do:run deploy")
    work(TOWLINE_TOKEN="", TOWLINE_HOME=str(tmp_path / "private"))
    assert "A permission was refused" in approval(towline)["text"]


def test_an_agent_with_no_hooks_is_halted_at_the_cap_and_goes_on_when_there_is_room(towline, work, tmp_path):
    towline.admin("budgets.set", limit_usd="2")
    thread = ask(towline, "do:spend", estimate_usd="1")
    work()
    assert reaches(towline, "halted")["cost_usd"] == "3.00"
    eventually(lambda: is_gone(runs(tmp_path)[0].split()[-1]))
    towline.admin("budgets.set", limit_usd="10")
    assert reaches(towline, "done")["cost_usd"] == "3.00"
    assert said(towline, thread) == ["Went on."]
