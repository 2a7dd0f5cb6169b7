import json
import os
import subprocess
import uuid
from datetime import UTC, datetime

import pytest

from towline.sdk.connect.entries import hook_command

RESPONSE_USD = "0.0045"
"""Claude Sonnet 4.5 for 1,000 tokens in and 100 out."""


def git(folder, *arguments):
    identity = ["-c", "user.name=Teammate", "-c", "user.email=teammate@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def repository(folder, remote="git@example.com:acme/api.git"):
    folder.mkdir(parents=True)
    git(folder, "init")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def respond(transcript, count=1, text="Done."):
    """Add responses to a Claude Code transcript."""
    transcript.parent.mkdir(parents=True, exist_ok=True)
    with transcript.open("a") as file:
        for _ in range(count):
            message = {"id": f"msg_{uuid.uuid4().hex}", "model": "claude-sonnet-4-5", "content": text}
            message["usage"] = {"input_tokens": 1000, "output_tokens": 100}
            row = {"type": "assistant", "message": message, "timestamp": datetime.now(UTC).isoformat()}
            print(json.dumps(row), file=file)


class Hook:
    """Runs the hook that `towline connect` installs, as one session of a CLI would."""

    def __init__(self, url, token, cwd, cli="claude"):
        self.cli, self.cwd, self.session = cli, cwd, str(uuid.uuid4())
        self.transcript = cwd.parent / "transcripts" / f"{self.session}.jsonl"
        self.environment = {"TOWLINE_URL": url, "TOWLINE_TOKEN": token, "TOWLINE_HOOK_TIMEOUT": "60"}

    def start(self, name, *options, **fields):
        event = {"session_id": self.session, "cwd": str(self.cwd), "transcript_path": str(self.transcript)}
        read, write = os.pipe()
        pipes = {"stdin": read, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = ["/bin/sh", "-c", " ".join([hook_command(self.cli), *options])]
        process = subprocess.Popen(command, env=os.environ | self.environment, **pipes)
        os.close(read)
        with os.fdopen(write, "w") as pipe:
            json.dump(event | {"hook_event_name": name} | fields, pipe)
        return process

    def finish(self, process):
        output, self.stderr = process.communicate(timeout=120)
        assert process.returncode == 0, self.stderr
        return json.loads(output) if output else None

    def __call__(self, name, **fields):
        """What it prints, or None if it prints nothing."""
        return self.finish(self.start(name, **fields))

    def context(self, name, **fields):
        output = self(name, **fields)
        return output["hookSpecificOutput"]["additionalContext"] if output else ""

    def edit(self, path, **fields):
        return self("PreToolUse", tool_name="Edit", tool_input={"file_path": str(self.cwd / path)}, **fields)

    def run(self, command):
        return self("PreToolUse", tool_name="Bash", tool_input={"command": command})


@pytest.fixture
def hook_for(tmp_path):
    """`hook_for(towline)` is a new session in one repository, with one token for each CLI."""
    cwd, tokens = repository(tmp_path / "api"), {}

    def hook_for(towline, cli="claude"):
        if cli not in tokens:
            tokens[cli] = towline.token(cli)
        return Hook(towline.url, tokens[cli], cwd, cli)

    return hook_for


@pytest.fixture
def hook(towline, hook_for):
    return hook_for(towline)
