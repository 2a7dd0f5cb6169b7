"""Merges our entries into a CLI's settings, or takes them out. Nobody else's entry is touched."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from towline.sdk.connect import entries, gateway, permissions
from towline.sdk.connect.files import SettingsFile

_CODEX_GRACE_KEY = "mcp_optional_startup_grace_ms"
_CODEX_GRACE_MS = 7420
"""An odd figure, so that disconnecting can tell it from one that the user chose."""


def plan(cli: str, *, connected: bool, route: gateway.Route | None = None) -> list[SettingsFile]:
    """The CLI's settings files as they should be, not yet saved."""
    places = entries.places(cli)
    files = {path: SettingsFile(path) for path in (places.hooks, places.servers)}
    _set_hooks(files[places.hooks], entries.hook_groups(cli) if connected else {})
    _set_server(files[places.servers], places.servers_key, entries.server(cli) if connected else None)
    if cli == "codex":
        _set_patience(files[places.servers], connected=connected)
    record = gateway.plan(cli, files[model_settings(cli)], route)
    return [
        *files.values(),
        *permissions.plan(cli, files[places.hooks], connected=connected),
        *([record] if record.changed else []),
    ]


def model_settings(cli: str) -> Path:
    """The file that says where the CLI finds its model."""
    places = entries.places(cli)
    return places.servers if cli == "codex" else places.hooks


def our_hooks(file: SettingsFile) -> Iterator[tuple[str, str]]:
    """The event and the program of each."""
    for event, groups in file.table("hooks").items():
        for group in groups if isinstance(groups, list) else []:
            yield from ((event, path) for path in map(entries.hook_program, _hooks_of(group)) if path)


def our_command(file: SettingsFile) -> str | None:
    """The command that one of our hooks runs before a tool."""
    for event in ("PreToolUse", "BeforeTool"):
        groups = file.table("hooks").get(event)
        for group in groups if isinstance(groups, list) else []:
            for hook in filter(entries.hook_program, _hooks_of(group)):
                return str(hook["command"])
    return None


def _hooks_of(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _set_hooks(file: SettingsFile, wanted: dict[str, dict[str, Any]]) -> None:
    table = file.table("hooks")
    for event in dict.fromkeys([*wanted, *(event for event, _ in our_hooks(file))]):
        groups = table.get(event, [])
        if not isinstance(groups, list):
            raise file.refusal(f"has hooks for {event} that are not a list")
        ours, merged = [wanted[event]] if event in wanted else [], []
        for group in groups:
            others = [hook for hook in _hooks_of(group) if not entries.hook_program(hook)]
            if others == _hooks_of(group):
                merged.append(group)
            elif others:
                merged.append(group | {"hooks": others})
            else:
                # Ours keeps its place: Codex remembers which hooks it trusts by their position.
                merged, ours = merged + ours, []
        if merged + ours:
            table[event] = merged + ours
        else:
            del table[event]
    file.put("hooks", table)


def _set_patience(config: SettingsFile, *, connected: bool) -> None:
    """Codex starts a turn without the tools of a server that takes over a second to start, and says nothing.

    Marking ours as required would instead keep Codex from starting while Towline is away.
    """
    if connected:
        config.document.setdefault(_CODEX_GRACE_KEY, _CODEX_GRACE_MS)
    elif config.document.get(_CODEX_GRACE_KEY) == _CODEX_GRACE_MS:
        del config.document[_CODEX_GRACE_KEY]


def _set_server(file: SettingsFile, key: str, wanted: dict[str, Any] | None) -> None:
    table = file.table(key)
    present = table.get(entries.SERVER_NAME)
    if wanted is None:
        table.pop(entries.SERVER_NAME, None)
    elif not isinstance(present, dict) or "command" not in present:
        table[entries.SERVER_NAME] = wanted
    else:
        # What the user added to our entry, such as approvals for its tools, stays.
        tools = wanted.get("tools", {}) | present.get("tools", {})
        present.update(wanted | ({"tools": tools} if tools else {}))
    file.put(key, table)
