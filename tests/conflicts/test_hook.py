"""The installed hook in real repositories."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.conflicts.conftest import Session, commit, replace_line
from tests.hooks.conftest import git
from tests.support.harness import eventually

DEPLOY = {"hooks": {"commands": {"terraform apply": "deploy"}}}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def ann(towline, worktree):
    return Session(towline, "ann", worktree("login"))


@pytest.fixture
def bob(towline, worktree):
    return Session(towline, "bob", worktree("signup"))


def listed(towline, *causes):
    """Waits until the conflicts have these causes."""
    eventually(lambda: [each["cause"] for each in conflicts(towline)] == list(causes))
    return conflicts(towline)


def conflicts(towline):
    return towline.admin("conflicts.list")["conflicts"]


def shared(towline):
    return [file["branches"] for file in towline.admin("conflicts.list")["shared"]]


def is_denied(output):
    return output is not None and output["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_another_branch_may_edit_the_file_and_is_warned_of_the_same_line_after_the_turn(towline, ann, bob):
    ann.change(1, "by ann")
    bob.change(32, "by bob")
    eventually(lambda: shared(towline) == [["login", "signup"]])
    assert (ann("Stop"), bob.next_step()) == (None, "")
    bob.change(1, "by bob")
    listed(towline, "same_lines")
    heard = bob.next_step()
    assert "`login`" in heard and "ann@" in heard and "changes line 1." in heard
    assert "`signup`" in ann.context("UserPromptSubmit")
    bob.change(2, "by bob")
    assert bob.next_step() == ann.next_step() == ""


def test_one_checkout_one_branch_and_a_freeze_still_keep_agents_out(towline, trunk, ann, bob, tmp_path):
    git(tmp_path, "clone", "--branch", "login", trunk, "clone")
    ann.change(1, "by ann")
    assert is_denied(Session(towline, "beside", ann.cwd).edit("app.py"))
    assert is_denied(Session(towline, "far", tmp_path / "clone").edit("App.py"))
    towline.person()("leases.acquire", resource="repo:Acme/API/readme.md")
    assert is_denied(ann.edit("README.md")) and is_denied(bob.edit("README.md"))


def test_a_private_connection_reports_nothing_and_its_leases_bind_every_branch(towline, ann, bob):
    ann.environment["TOWLINE_SHARE"] = "0"
    ann.change(1, "by ann")
    assert is_denied(bob.edit("app.py"))
    ann("Stop")
    bob.change(1, "by bob")
    bob("Stop")
    assert towline.admin("conflicts.list")["total"] == towline.admin("conflicts.list")["total_shared"] == 0


def test_where_git_fails_a_lease_binds_every_branch(towline, ann, bob, trunk):
    with (trunk / ".git" / "config").open("a") as config:
        config.write("[unfinished")
    ann("UserPromptSubmit")

    def is_kept_out():
        assert ann("Stop") is bob("Stop") is ann.edit("app.py") is None
        return is_denied(bob.edit("app.py"))

    eventually(is_kept_out)


def test_with_no_resident_process_a_lease_binds_every_branch(towline, ann, bob, tmp_path):
    (tmp_path / "home" / "hooks").mkdir(parents=True)
    (tmp_path / "home" / "hooks" / "run").write_text("A file, where the socket's folder belongs.")
    edit = {"tool_name": "Edit", "tool_input": {"file_path": str(ann.cwd / "app.py")}}
    assert ann.finish(ann.start("PreToolUse", "--home", str(tmp_path / "home"), **edit)) is None
    assert is_denied(bob.edit("app.py"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sed -i 6d app.py", "same_lines"),
        ("rm app.py", "deleted"),
        ("git mv app.py 'né w.py'", "renamed"),
    ],
)
@pytest.mark.slow
def test_what_a_command_wrote_counts_and_so_does_what_is_committed(towline, ann, bob, line, cause):
    replace_line(ann.cwd / "app.py", 5, "by ann")
    commit(ann.cwd)
    ann("UserPromptSubmit")
    bob.shell(line)
    listed(towline, cause)


@pytest.mark.slow
def test_odd_file_names_are_compared_on_detached_heads_with_no_remote(towline, trunk, tmp_path):
    names = [
        "HEAD",
        "main",
        'a "b".py',
        "né\tw\n",
        "-rf",
        "[id].tsx",
        ":(top)x",
        os.fsdecode(b"\xe9"),
        "x" * 230,
    ]
    for name in names:
        (trunk / name).write_text("one\n")
    commit(trunk)
    git(trunk, "remote", "remove", "origin")
    for agent in ("ann", "bob"):
        git(trunk, "worktree", "add", "--detach", tmp_path / agent)
        for name in names:
            replace_line(tmp_path / agent / name, 1, agent)
        Session(towline, agent, tmp_path / agent)("UserPromptSubmit")
    listed(towline, *["same_lines"] * len(names))


@pytest.mark.slow
def test_work_that_is_carried_to_a_new_branch_no_longer_counts_for_the_old_one(towline, ann, bob):
    ann.change(5, "by ann")
    bob.change(5, "by bob")
    listed(towline, "same_lines")
    ann.shell("git switch --create better-name")
    eventually(lambda: "better-name" in str(conflicts(towline)))
    assert "login" not in str(conflicts(towline))


@pytest.mark.slow
def test_commits_count_in_a_shallow_clone_of_one_branch(towline, trunk, tmp_path):
    git(trunk, "branch", "stable")
    for agent in ("ann", "bob"):
        git(tmp_path, "clone", "--depth=1", "--branch=stable", trunk.as_uri(), agent)
        git(tmp_path / agent, "switch", "--create", f"by-{agent}")
        replace_line(tmp_path / agent / "app.py", 5, agent)
        commit(tmp_path / agent)
        Session(towline, agent, tmp_path / agent)("UserPromptSubmit")
    listed(towline, "same_lines")


@pytest.mark.slow
def test_a_change_is_not_merged_because_the_trunk_has_the_same_text_elsewhere(towline, trunk, ann, bob):
    subprocess.run(["sed", "-i", "30a import os", trunk / "app.py"], check=True)
    commit(trunk)
    ann.shell("sed -i '5a import os' app.py")
    bob.change(5, "by bob")
    listed(towline, "same_lines")


@pytest.mark.slow
def test_commits_that_were_merged_by_a_rebase_stay_merged_when_the_trunk_moves_on(towline, trunk, ann):
    for number in (5, 6):
        replace_line(ann.cwd / "app.py", number, "by ann")
        commit(ann.cwd)
    replace_line(trunk / "app.py", 40, "on the trunk")
    commit(trunk)
    git(trunk, "cherry-pick", "main..login")
    replace_line(trunk / "app.py", 5, "rewritten since")
    for folder in (trunk, ann.cwd):
        replace_line(folder / "README.md", 1, folder.name)
    commit(trunk)
    ann("UserPromptSubmit")
    assert [each["path"] for each in eventually(lambda: conflicts(towline))] == ["README.md"]


@pytest.mark.slow
def test_a_file_that_the_trunk_has_renamed_is_not_said_to_be_deleted(towline, trunk, ann):
    git(trunk, "mv", "app.py", "server.py")
    commit(trunk)
    ann.change(5, "by ann")
    listed(towline, "renamed")
    assert "`main` renames it" in ann.next_step()


@pytest.mark.slow
def test_a_command_counts_in_another_worktree_that_the_agent_has_edited(towline, trunk, worktree, ann):
    ann.change(5, "by ann")
    bob = Session(towline, "bob", trunk)
    bob.change(30, "by bob", worktree("signup") / "app.py")
    eventually(lambda: shared(towline))
    bob.shell("cd ../signup && sed -i 5d app.py")
    listed(towline, "same_lines")


@pytest.mark.slow
def test_a_file_may_be_added_again_after_its_deletion_was_squashed(towline, trunk, worktree):
    git(trunk.parent, "clone", trunk, "clone")
    Session(towline, "far", trunk.parent / "clone").shell("rm README.md")
    git(trunk, "rm", "README.md")
    commit(trunk)
    Session(towline, "bob", worktree("signup")).shell("echo again > README.md")
    eventually(lambda: shared(towline) == [["main", "signup"]])


def test_lines_are_compared_across_bases(towline, trunk, worktree, ann):
    ann.change(10, "by ann")
    replace_line(trunk / "app.py", 1, "\n".join(["a new header"] * 21))
    commit(trunk)
    bob = Session(towline, "bob", worktree("signup"))
    bob.change(29, "by bob")
    [conflict] = listed(towline, "same_lines")
    assert {side["lines"] for side in conflict["sides"]} == {"10", "29"}


def test_branches_that_share_a_commit_collide_only_in_what_came_after(towline, worktree, ann):
    (ann.cwd / "new.py").write_text("one\ntwo\nthree\nfour\n")
    commit(ann.cwd)
    bob = Session(towline, "bob", worktree("signup", "login"))
    ann.change(1, "by ann", "new.py")
    bob.change(4, "by bob", "new.py")
    eventually(lambda: shared(towline) == [["login", "signup"]])
    bob.change(2, "by bob", "new.py")
    listed(towline, "same_lines")


def squash(trunk, ann):
    replace_line(trunk / "app.py", 40, "on the trunk")
    commit(trunk)
    git(trunk, "merge", "--squash", "login")
    commit(trunk)
    replace_line(trunk / "app.py", 5, "rewritten since")
    commit(trunk)


def rebase(trunk, ann):
    replace_line(trunk / "README.md", 1, "on the trunk")
    commit(trunk)
    git(trunk, "cherry-pick", "login")


def revert(trunk, ann):
    git(ann.cwd, "checkout", "main", "app.py")


def abandon(trunk, ann):
    git(trunk, "worktree", "remove", ann.cwd)
    git(trunk, "branch", "-D", "login")


@pytest.mark.parametrize(
    "ending", [lambda trunk, _: git(trunk, "merge", "login"), squash, rebase, revert, abandon]
)
@pytest.mark.slow
def test_a_change_lasts_until_it_is_merged_reverted_or_abandoned(towline, trunk, ann, bob, ending):
    ann.change(5, "by ann")
    commit(ann.cwd)
    ann("SessionEnd")
    bob.change(5, "by bob")
    listed(towline, "same_lines")
    ending(trunk, ann)
    bob("UserPromptSubmit")
    left = [] if ending in (revert, abandon) else [["main", "signup"]]
    eventually(lambda: [[side["branch"] for side in each["sides"]] for each in conflicts(towline)] == left)
    assert ("and `main` changes line 5." in bob.next_step()) == bool(left)


@pytest.mark.parametrize(("is_rival", "causes"), [(True, ["behind"]), (False, [])])
@pytest.mark.slow
def test_a_clone_that_has_not_fetched_is_compared_with_a_newer_base(
    towline, trunk, worktree, is_rival, causes
):
    """If the trunk's change is not a rival one, it is the clone's own, squashed."""
    git(trunk.parent, "clone", trunk, "clone")
    far = Session(towline, "far", trunk.parent / "clone")
    far.change(5, "by far")
    far("Stop")
    replace_line(trunk / "app.py", 1, "two\nlines")
    commit(trunk)
    replace_line(trunk / "app.py", 6, "a\nrival" if is_rival else "by far")
    commit(trunk)
    bob = Session(towline, "bob", worktree("signup"))
    bob.change(30 if is_rival else 6, "by bob")
    assert bob("Stop") is None
    eventually(lambda: shared(towline) or conflicts(towline))
    listed(towline, *causes)


@pytest.mark.slow
def test_a_branch_outlasts_its_worktree(towline, trunk, ann, bob):
    ann.change(5, "by ann")
    commit(ann.cwd)
    ann("Stop")
    git(trunk, "worktree", "remove", ann.cwd)
    bob.change(5, "by bob")
    listed(towline, "same_lines")


def test_looking_changes_nothing_in_the_repository_and_sends_no_text(towline, trunk, ann, bob):
    def git_files():
        return {path: path.stat().st_mtime_ns for path in (trunk / ".git").rglob("*")}

    os.utime(ann.cwd / "README.md", (0, 0))
    (trunk / ".git" / "worktrees" / "signup" / "index.lock").touch()
    before = git_files()
    ann.shell("echo 'private words' | tee new.py >> app.py")
    bob.shell("echo other >> app.py")
    listed(towline, "same_lines")
    assert git_files() == before
    stored = towline.read(lambda tx: tx._batch.cursor.execute("SELECT * FROM changed_files").fetchall())
    assert len(stored) == 3 and "private" not in json.dumps(stored)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
@pytest.mark.slow
def test_looking_stores_no_copy_of_a_large_file(towline, trunk, worktree):
    git(trunk, "lfs", "install", "--local")
    git(trunk, "lfs", "track", "*.bin")
    (trunk / "model.bin").write_text("first")
    commit(trunk)
    sessions = [Session(towline, name, worktree(name)) for name in ("ann", "bob")]
    before = set((trunk / ".git").rglob("*"))
    for each in sessions:
        each.shell("pwd | tee model.bin > new.bin")
    eventually(lambda: len(conflicts(towline)) == 2)
    assert set((trunk / ".git").rglob("*")) == before


def test_a_commands_write_into_a_held_file_is_told_to_both(towline, ann):
    beside = Session(towline, "beside", ann.cwd)
    ann.change(1, "by ann")
    beside.shell("sed -i 1d README.md")
    beside("PreToolUse", tool_name="Bash", tool_input={"command": "make test"})
    ann.change(2, "while the tests run")
    beside("PostToolUse", tool_name="Bash", tool_input={"command": "make test"})
    assert beside("Stop") is None and towline.events("lease.overwritten") == []
    beside.shell("sed -i 20d app.py")
    eventually(lambda: towline.events("lease.overwritten"))
    assert "Your command changed `repo:acme/api/app.py`, which ann@" in beside.next_step()
    assert "A command of beside@" in ann.next_step()


def test_an_edit_in_a_batch_ends_as_the_next_tool_begins(towline, ann, bob):
    ann.change(1, "by ann")
    bob.edit("app.py")
    replace_line(bob.cwd / "app.py", 1, "by bob")
    bob.run("make slow-test")
    listed(towline, "same_lines")


@pytest.mark.parametrize("event", ["PostToolBatch", "UserPromptSubmit"], ids=["denied", "interrupted"])
def test_a_command_that_did_not_run_to_its_end_is_not_blamed_for_what_changes(towline, ann, event):
    ann.change(1, "by ann")
    beside = Session(towline, "beside", ann.cwd)
    beside.run("make test")
    replace_line(ann.cwd / "app.py", 2, "by a person")
    beside(event, tool_calls=[{"tool_name": "Bash", "tool_input": {"command": "make test"}}])
    beside.next_step()
    assert beside("Stop") is None and towline.events("lease.overwritten") == []


def waiting_task(towline):
    task_id = towline.admin("tasks.create", title="Check the deploy", after_idle="ann")["task_id"]
    return lambda: towline.admin("tasks.get", task_id=task_id)["state"] == "waiting"


def test_a_command_that_the_cli_runs_in_the_background_keeps_its_lease(serve, trunk):
    towline = serve(DEPLOY)
    ann, bob = Session(towline, "ann", trunk), Session(towline, "bob", trunk)
    ann.change(1, "by ann")
    assert ann.run("terraform apply") is None
    is_waiting = waiting_task(towline)
    ann(
        "Stop",
        background_tasks=[{"id": "b1", "type": "shell", "status": "running", "command": "terraform apply"}],
    )
    ann("Notification", notification_type="idle_prompt")
    assert is_denied(bob.run("terraform apply")) and is_waiting()
    assert bob.edit("app.py") is None
    ann("UserPromptSubmit", prompt="<task-notification>")
    ann("Stop", background_tasks=[])
    assert bob.run("terraform apply") is None and not is_waiting()


@pytest.mark.parametrize("tool_returns", [True, False])
@pytest.mark.slow
def test_a_command_that_is_left_running_keeps_its_lease_until_it_ends(serve, trunk, tool_returns):
    line = f"sleep 600.{os.getpid()}"
    towline = serve({"hooks": {"commands": {line: "deploy"}}})
    ann, bob = Session(towline, "ann", trunk, "codex"), Session(towline, "bob", trunk)
    detached = f"nohup {line} > /dev/null 2>&1 & echo $! > ../pid"
    assert ann.run(detached) is None
    subprocess.run(detached, shell=True, cwd=trunk, check=True)
    if tool_returns:
        ann("PostToolUse", tool_name="Bash", tool_input={"command": detached})
    try:
        is_waiting = waiting_task(towline)
        ann("Stop")
        ann("SessionEnd")
        assert is_denied(bob.run(line)) and is_waiting()
    finally:
        os.kill(int((trunk.parent / "pid").read_text()), signal.SIGKILL)
    eventually(lambda: not is_waiting())
    assert bob.run(line) is None
