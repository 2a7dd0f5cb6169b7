"""Whether a CLI is connected and will work, for the end of `towline connect` and for `towline doctor`."""

import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path

from towline.sdk.connect import entries
from towline.sdk.connect.files import SettingsFile
from towline.sdk.connect.install import our_hooks
from towline.sdk.errors import ClientError
from towline.sdk.hook.dialects import DIALECTS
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
    except ClientError as error:
        health.problems += [str(error)] if health.connected else []
    return health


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
