"""What Towline adds to each CLI's settings, and where those are."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from towline.sdk.errors import ClientError
from towline.sdk.home import home
from towline.sdk.hook import dialects
from towline.sdk.hook.dialects import DIALECTS

SERVER_NAME = "towline"
HOOK_SECONDS = 15
BRIEF_SECONDS = 3
"""The longest that Codex allows the hooks that run as it ends or is interrupted."""
WAKE_SECONDS = 24 * 3600

PERMISSION_SECONDS = 24 * 3600 + 60
"""A little over the longest that the hook waits for an approval."""
STUB = str(Path(dialects.__file__).with_name("stub.py"))
"""It is not imported, as it loads only on POSIX systems."""

_PASSED_ON = ["TOWLINE_URL", "TOWLINE_TOKEN", "TOWLINE_AGENT"]
_PROXIES = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"]
_NETWORK = [*_PROXIES, *map(str.lower, _PROXIES), "SSL_CERT_FILE", "SSL_CERT_DIR"]


class Places(NamedTuple):
    hooks: Path
    servers: Path
    servers_key: str


def places(cli: str) -> Places:
    def chosen(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default).expanduser()

    if cli == "claude":
        settings = chosen("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "settings.json"
        return Places(settings, chosen("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json", "mcpServers")
    if cli == "codex":
        folder = chosen("CODEX_HOME", Path.home() / ".codex")
        return Places(folder / "hooks.json", folder / "config.toml", "mcp_servers")
    settings = chosen("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "settings.json"
    return Places(settings, settings, "mcpServers")


def program(name: str) -> str:
    """In full, because a CLI that an editor starts has another PATH."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None:
        raise ClientError(f"Cannot find the program {name}. Install Towline with pip, pipx or uv.")
    return str(Path(found).absolute())


def _own_home() -> dict[str, str]:
    return {"TOWLINE_HOME": str(home().absolute())} if os.environ.get("TOWLINE_HOME") else {}


def hook_command(cli: str) -> str:
    settings = [word for value in _own_home().values() for word in ("--home", value)]
    run = shlex.join([sys.executable, "-I", "-S", STUB, cli, *settings])
    # Python exits with 2 if its script is gone, as after uninstalling, and a CLI takes 2 for a refusal.
    # With `exec` the CLI is the hook's parent, which is how its MCP server finds the session.
    return f"test -r {shlex.quote(STUB)} && exec {run}"


def hook_groups(cli: str) -> dict[str, dict[str, Any]]:
    """Our group of hooks for each event."""
    dialect, command = DIALECTS[cli], hook_command(cli)
    groups: dict[str, dict[str, Any]] = {}
    for event, moment in dialect.moments:
        seconds = BRIEF_SECONDS if moment in ("halt", "end") else HOOK_SECONDS
        hook: dict[str, Any] = {
            "type": "command",
            "command": command,
            "timeout": seconds * (1000 if cli == "gemini" else 1),
        }
        if moment == "permission":
            hook["timeout"] = PERMISSION_SECONDS
            if not dialect.prompts_while_waiting:
                hook["statusMessage"] = "Waiting for an answer in Slack. Press any key to answer here"
        groups[event] = {"hooks": [hook]}
        if dialect.followed_tools and moment == "after_tool" and event != dialects.BATCH_EVENT:
            groups[event]["matcher"] = dialect.followed_tools
    # A turn that Towline ends has no Stop, so the waiting also begins with each prompt.
    for event in ("SessionStart", "UserPromptSubmit", "Stop") if cli == "claude" else ():
        groups[event]["hooks"].append(
            {"type": "command", "command": f"{command} --wake", "timeout": WAKE_SECONDS, "asyncRewake": True}
        )
    return groups


def server(cli: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"command": program("towline"), "args": ["mcp", cli]}
    environment = _own_home()
    # These two keep variables from an MCP server unless told otherwise, and it must see what the hooks see.
    if cli == "codex":
        entry["env_vars"] = _PASSED_ON + _NETWORK
        # Codex runs our other tools unasked, as they are marked harmless. This one reads local files.
        entry["tools"] = {"attachFile": {"approval_mode": "prompt"}}
    elif cli == "gemini":
        environment |= {name: f"${name}" for name in _PASSED_ON + _NETWORK}
    return entry | ({"env": environment} if environment else {})


def hook_program(hook: object) -> str | None:
    """The path of the stub or of `towline-hook` in a hook of a settings file. None if it is not ours."""
    command = hook.get("command") if isinstance(hook, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return None
    first = next((word for word in words if word not in ("exec", "test", "-r")), "")
    return first if Path(first).name == "towline-hook" or first.endswith("/sdk/hook/stub.py") else None
