"""Whether a CLI is connected and will work, for the end of `towline connect` and for `towline doctor`."""

import json
import shutil
import stat
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from towline.sdk.connect import entries, permissions
from towline.sdk.connect.files import SettingsFile
from towline.sdk.connect.install import our_command, our_hooks
from towline.sdk.errors import ClientError
from towline.sdk.hook import session
from towline.sdk.hook.dialects import DIALECTS
from towline.sdk.hook.events import CHECK_EVENT, CHECK_PASSED
from towline.sdk.hook.link import Link, credentials_file

CHECK_SECONDS = 30


@dataclass
class Health:
    cli: str
    title: str
    connected: bool = False
    """Whether there is any sign that it was connected. If not, it has no problems either."""
    problems: list[str] = field(default_factory=list)
    """Each says what is wrong and what to do."""
    fired_at: float | None = None
    """When the CLI itself last ran the hook at the start of a session or a turn, since it was connected."""


def check_all() -> list[Health]:
    return [check(cli) for cli in DIALECTS]


def check(cli: str) -> Health:
    health = Health(cli, DIALECTS[cli].title, credentials_file(cli).exists())
    try:
        hooks = SettingsFile(entries.places(cli).hooks)
        health.connected = health.connected or any(our_hooks(hooks))
        if health.connected:
            health.problems += _settings_problems(cli, hooks)
            link = Link.saved(cli) or Link.find(cli)
            link.call("gate.check", {}, CHECK_SECONDS)
            listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            if "result" not in link.post("/mcp", listing, CHECK_SECONDS, {}):
                health.problems.append(f"{link.url}/mcp lists no tools. The server's log has the cause.")
            health.problems = health.problems or _run_hook(cli, hooks)
            health.fired_at = session.load(session.fired_file(cli)).get("at")
    except ClientError as error:
        health.problems += [str(error)] if health.connected else []
    return health


def _run_hook(cli: str, hooks: SettingsFile) -> list[str]:
    """Runs the installed command as the CLI would, with an event that only tries the server."""
    event = json.dumps({"hook_event_name": CHECK_EVENT, "session_id": "check"})
    try:
        command = ["/bin/sh", "-c", our_command(hooks) or ""]
        done = subprocess.run(command, input=event, capture_output=True, text=True, timeout=CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        return [f"The hook in {hooks.path} gave no answer in {CHECK_SECONDS} seconds."]
    if done.stdout.strip() == CHECK_PASSED:
        return []
    cause = done.stderr.strip() or f"exit code {done.returncode}"
    return [f"The hook in {hooks.path} does not work ({cause}). Run `towline connect {cli}`."]


def _settings_problems(cli: str, hooks: SettingsFile) -> list[str]:
    places, again = entries.places(cli), f"Run `towline connect {cli}`."
    installed = list(our_hooks(hooks))
    programs = {program for _, program in installed}
    problems = []
    if missing := [event for event, _ in DIALECTS[cli].moments if event not in dict(installed)]:
        problems.append(f"{hooks.path} has no Towline hook for {', '.join(missing)}. {again}")
    servers = SettingsFile(places.servers)
    server = servers.table(places.servers_key).get(entries.SERVER_NAME)
    if not isinstance(server, dict):
        problems.append(f"{places.servers} does not list Towline's MCP server. {again}")
    elif "command" in server:
        programs.add(str(server["command"]))
    gone = [program for program in programs if not (Path(program).is_file() or shutil.which(program))]
    problems += [f"{program} is gone. {again}" for program in sorted(gone)]
    if not permissions.are_given(cli, hooks):
        problems.append(f"None of Towline's tools is allowed, so agents cannot answer. {again}")
    switches = (
        (hooks, "disableAllHooks", hooks.document.get("disableAllHooks") is True),
        (hooks, "hooksConfig.enabled", hooks.table("hooksConfig").get("enabled") is False),
        (servers, "features.hooks", servers.table("features").get("hooks") is False),
    )
    problems += [
        f"{key} in {file.path} turns every hook off. Remove it." for file, key, off in switches if off
    ]
    token_file = credentials_file(cli)
    if token_file.exists() and stat.S_IMODE(token_file.stat().st_mode) & 0o077:
        problems.append(f"Other users can read {token_file}. {again}")
    return problems
