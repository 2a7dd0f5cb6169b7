"""The real agent CLIs, each with an empty environment, a fresh home, a made-up key and only loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.hooks.isolation import isolated
from tests.hooks.mock_model import Call
from tests.support.outside import ROOT, require

PACKAGES = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.4",
    "@google/gemini-cli": "0.72.0",
}
SCRATCH = Path(os.environ.get("AGENT_CLIS_DIR") or ROOT / "build" / "agent-clis")
MODULES = SCRATCH / "node_modules"


def install():
    npm = require(shutil.which("npm"), "npm")
    manifests = {MODULES / name / "package.json": version for name, version in PACKAGES.items()}
    SCRATCH.mkdir(parents=True, exist_ok=True)
    # Another test process may be halfway through installing them.
    with FileLock(SCRATCH / "install.lock"):
        if not all(
            path.exists() and json.loads(path.read_text())["version"] == v for path, v in manifests.items()
        ):
            options = [
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--no-package-lock",
                "--prefix",
                SCRATCH,
            ]
            subprocess.run([npm, "install", *options, *(f"{n}@{v}" for n, v in PACKAGES.items())], check=True)


class RealCli:
    def __init__(self, towline, model, home, cwd):
        self.towline, self.home, self.cwd, self.model = towline, home, cwd, model
        self.environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "TOWLINE_HOOK_TIMEOUT": "12"}
        (home / f".{self.name}").mkdir(parents=True)
        self.configure()
        connect = ["connect", self.name, "--url", towline.url, "--token", towline.token(self.name)]
        subprocess.run([sys.executable, "-m", "towline.cli", *connect], env=self.environment, check=True)

    def started(self, command, **options):
        ports = [self.model.server_port, self.towline.settings.port]
        return isolated(list(map(str, command)), ports, env=self.environment, cwd=self.cwd, **options)

    def run(self, *steps):
        """One prompt, which the model answers with `steps`. Returns what the CLI printed."""
        self.model.steps = list(steps)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self.started(self.command("Do the work"), text=True, **pipes) as process:
            output = process.communicate(timeout=180)[0]
        print(output)
        return output


class Claude(RealCli):
    name = "claude"
    response_usd = "0.0045"

    def configure(self):
        switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.environment |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "made-up"}
        self.environment |= dict.fromkeys(switches, "1")

    def interactive(self):
        program = next(MODULES.glob("@anthropic-ai/claude-code-*/claude"))
        options = ["--allowedTools", "mcp__towline", "--permission-mode", "acceptEdits"]
        return [program, *options, "--model", "claude-sonnet-4-6"]

    def command(self, prompt):
        return [*self.interactive(), "-p", prompt]

    def write(self, name):
        return Call("Write", {"file_path": str(self.cwd / name), "content": "text"})

    def shell(self, command):
        return Call("Bash", {"command": command})

    def tool(self, name, **arguments):
        return Call(f"mcp__towline__{name}", arguments)


class Codex(RealCli):
    name = "codex"
    response_usd = "0.008"

    def configure(self):
        self.environment["MOCK_KEY"] = "made-up"
        (self.home / ".codex" / "config.toml").write_text(f"""
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false, daemon_auto_start = false }}

[model_providers.mock]
name = "mock"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
""")

    def command(self, prompt):
        program = next(MODULES.glob("@openai/codex-*/vendor/*/bin/codex"))
        options = ["--skip-git-repo-check", "-s", "danger-full-access", "--dangerously-bypass-hook-trust"]
        return [program, "exec", *options, prompt]

    def write(self, name):
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch\n")

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def tool(self, name, **arguments):
        return Call(name, arguments, "mcp__towline")


class Gemini(RealCli):
    name = "gemini"
    response_usd = "0.00225"

    def configure(self):
        self.environment |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "made-up"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (self.home / ".gemini" / "settings.json").write_text(json.dumps(settings))

    def command(self, prompt):
        return [shutil.which("node"), MODULES / ".bin/gemini", "-m", "gemini-2.5-pro", "--yolo", "-p", prompt]

    def write(self, name):
        return Call("write_file", {"file_path": name, "content": "text"})

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def tool(self, name, **arguments):
        return Call(f"mcp_towline_{name}", arguments)
