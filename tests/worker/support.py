import subprocess

from tests.support.harness import eventually

QUICK = {"slack": {"post_interval_seconds": 0}}


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder):
    """A checkout of `acme/api`, whose remote is never contacted."""
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--initial-branch", "main")
    git(folder, "remote", "add", "origin", "git@localhost:acme/api.git")
    (folder / "README").write_text("An API\n")
    git(folder, "add", ".")
    git(folder, "commit", "--message", "Begin")
    return folder


def task(towline, task_id=1):
    return towline.admin.post("tasks.get", {"task_id": task_id}).json()


def reaches(towline, state, task_id=1, seconds=40):
    eventually(lambda: task(towline, task_id).get("state") == state, seconds)
    return task(towline, task_id)


def approval(towline, seconds=40):
    return eventually(lambda: towline.admin("approvals.list")["approvals"], seconds)[0]


def said(towline, thread):
    messages = towline.admin("threads.context", thread=thread)["messages"]
    return [message["text"] for message in messages if message["kind"] == "agent"]
