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


def install_packages(folder, packages):
    npm = require(shutil.which("npm"), "npm")
    manifests = {folder / "node_modules" / name / "package.json": v for name, v in packages.items()}
    folder.mkdir(parents=True, exist_ok=True)
    # Another test process may be halfway through installing them.
    with FileLock(folder / "install.lock"):
        if not all(
            path.exists() and json.loads(path.read_text())["version"] == v for path, v in manifests.items()
        ):
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--prefix", folder]
            subprocess.run([npm, "install", *options, *(f"{n}@{v}" for n, v in packages.items())], check=True)


def install():
    install_packages(SCRATCH, PACKAGES)


class RealCli:
    """A CLI that is connected and trusts the hooks. Beyond that it has only the `permissions` given to it."""

    may_edit: tuple[str, ...]
    """What the docs tell a user to type so that a session without a terminal can change files."""
    may_run_commands: tuple[str, ...]

    def __init__(self, towline, model, home, cwd, *, trusted=True, connect=None):
        """`connect(cli)` connects it in another way than this checkout's `towline connect`."""
        self.towline, self.home, self.cwd, self.model = towline, home, cwd, model
        self.ports = [model.server_port, towline.settings.port]
        self.environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "TOWLINE_HOOK_TIMEOUT": "12"}
        self.permissions = self.may_edit
        (home / f".{self.name}").mkdir(parents=True)
        self.configure()
        (connect or RealCli.connect)(self)
        if trusted:
            self.trust()

    def connect(self):
        connect = ["connect", self.name, "--url", self.towline.url, "--token", self.towline.token(self.name)]
        subprocess.run([sys.executable, "-m", "towline.cli", *connect], env=self.environment, check=True)

    def trust(self):
        """Store what the CLI stores when its user says yes."""

    def output_of(self, command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self.started(command, text=True, **pipes) as process:
            output = process.communicate(timeout=180)[0]
        print(output)
        return output

    def started(self, command, **options):
        return isolated(list(map(str, command)), self.ports, env=self.environment, cwd=self.cwd, **options)

    def run(self, *steps):
        """One prompt, which the model answers with `steps`. Returns what the CLI printed."""
        self.model.steps = list(steps)
        return self.output_of(self.command("Do the work"))


class Claude(RealCli):
    name = "claude"
    response_usd = "0.0045"
    may_edit = ("--permission-mode", "acceptEdits")
    may_run_commands = (*may_edit, "--allowedTools", "Bash")

    def configure(self):
        switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.environment |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "made-up"}
        self.environment |= dict.fromkeys(switches, "1")

    def interactive(self):
        program = next(MODULES.glob("@anthropic-ai/claude-code-*/claude"))
        return [program, *self.permissions, "--model", "claude-sonnet-4-6"]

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
    may_edit = ("--sandbox", "workspace-write")
    may_run_commands = ("--sandbox", "danger-full-access")

    def configure(self):
        self.program = next(MODULES.glob("@openai/codex-*/vendor/*/bin/codex"))
        self.environment |= {"MOCK_KEY": "made-up", "PATH": f"{self.program.parent}:/usr/bin:/bin"}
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

    def trust(self):
        code = "import json, towline.sdk.connect.trust as trust; print(json.dumps(trust.hooks_of_codex()))"
        with (self.home / ".codex" / "config.toml").open("a") as config:
            for hook in json.loads(self.output_of([sys.executable, "-c", code])):
                config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def command(self, prompt):
        return [self.program, "exec", *self.permissions, prompt]

    def write(self, name):
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch\n")

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def tool(self, name, **arguments):
        return Call(name, arguments, "mcp__towline")


class Gemini(RealCli):
    name = "gemini"
    response_usd = "0.00225"
    may_edit = ("--approval-mode", "auto_edit")
    may_run_commands = (*may_edit, "--allowed-tools", "run_shell_command")

    def configure(self):
        self.environment |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "made-up"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (self.home / ".gemini" / "settings.json").write_text(json.dumps(settings))

    def trust(self):
        (self.home / ".gemini" / "trustedFolders.json").write_text(
            json.dumps({str(self.cwd): "TRUST_FOLDER"})
        )

    def command(self, prompt):
        program = [shutil.which("node"), MODULES / ".bin/gemini"]
        return [*program, "-m", "gemini-2.5-pro", *self.permissions, "-p", prompt]

    def write(self, name):
        return Call("write_file", {"file_path": name, "content": "text"})

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def tool(self, name, **arguments):
        return Call(f"mcp_towline_{name}", arguments)
