import subprocess

import pytest

from tests.hooks.conftest import Hook, git, repository

APP = "".join(f"line {number}\n" for number in range(1, 41))


def commit(folder, message="Work"):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", message)


def replace_line(file, number, text):
    lines = file.read_text().splitlines()
    lines[number - 1] = text
    file.write_text("\n".join(lines) + "\n")


class Session(Hook):
    """A hooked session whose tools really change files."""

    def __init__(self, towline, name, cwd, cli="claude"):
        super().__init__(towline.url, towline.token(name), cwd, cli)
        self.heard = ""
        self("SessionStart")

    def _use(self, tool, tool_input, work):
        assert self("PreToolUse", tool_name=tool, tool_input=tool_input) is None
        work()
        call = {"tool_name": tool, "tool_input": tool_input}
        if self.cli != "claude" or tool == "Bash":
            self.heard += self.context("PostToolUse", **call)
        if self.cli == "claude":
            self.heard += self.context("PostToolBatch", tool_calls=[call])

    def change(self, number, text, path="app.py"):
        file = self.cwd / path
        self._use("Edit", {"file_path": str(file)}, lambda: replace_line(file, number, text))

    def shell(self, line):
        self._use(
            "Bash", {"command": line}, lambda: subprocess.run(line, shell=True, cwd=self.cwd, check=True)
        )

    def next_step(self):
        """All that it has been told since this was last asked."""
        self._use("Read", {}, lambda: None)
        heard, self.heard = self.heard, ""
        return heard


@pytest.fixture
def trunk(tmp_path):
    """A repository with `main` checked out."""
    folder = repository(tmp_path / "api")
    git(folder, "symbolic-ref", "HEAD", "refs/heads/main")
    for name in ("app.py", "README.md"):
        (folder / name).write_text(APP.replace("line", name))
    commit(folder)
    return folder


@pytest.fixture
def worktree(trunk):
    def worktree(branch, start="main"):
        git(trunk, "worktree", "add", "-b", branch, trunk.parent / branch, start)
        return trunk.parent / branch

    return worktree
