"""Why a CLI would skip hooks that are installed: it does not trust them, or a policy forbids them."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from towline.sdk.connect import entries
from towline.sdk.connect.files import SettingsError, SettingsFile, Table

ASK_SECONDS = 20
CLAUDE_POLICIES = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


def obstacles(cli: str) -> list[str]:
    """Each says what is in the way and what to do, for a session in the working folder."""
    return list({"claude": _of_claude, "codex": _of_codex, "gemini": _of_gemini}[cli]())


def _read(path: Path) -> Table:
    with suppress(SettingsError):
        return SettingsFile(path).document
    return {}


def _of_claude() -> Iterator[str]:
    policies = [
        CLAUDE_POLICIES / "managed-settings.json",
        *sorted(CLAUDE_POLICIES.glob("managed-settings.d/*.json")),
        entries.places("claude").hooks.with_name("remote-settings.json"),
    ]
    for path in policies:
        for key in ("allowManagedHooksOnly", "disableAllHooks"):
            if _read(path).get(key) is True:
                yield (
                    f"{key} in {path} keeps your own hooks from running. Ask whoever manages it to add the "
                    "hooks that `towline connect claude --dry-run` prints."
                )
    for name in ("settings.json", "settings.local.json"):
        path = Path.cwd() / ".claude" / name
        if path != entries.places("claude").hooks and _read(path).get("disableAllHooks") is True:
            yield f"disableAllHooks in {path} turns every hook off in this folder. Remove it."


def _of_codex() -> Iterator[str]:
    places = entries.places("codex")
    if (listed := hooks_of_codex()) is not None:
        ours = [hook for hook in listed if entries.hook_program(hook)]
        if not ours:
            yield "Codex loads none of Towline's hooks. A policy may allow only managed hooks."
            return
        runs = all(hook["enabled"] and hook["trustStatus"] in ("trusted", "managed") for hook in ours)
    else:
        states = SettingsFile(places.servers).table("hooks").get("state", {})
        runs = any(key.startswith(f"{places.hooks}:") for key in states)
    if not runs:
        yield (
            "Towline's hooks are untrusted or switched off, so Codex skips them in silence. Start Codex and "
            "trust them with /hooks."
        )


def hooks_of_codex() -> list[dict[str, Any]] | None:
    """Its hooks, as it sees them. Only Codex knows whether one has changed since it was trusted."""
    if (program := shutil.which("codex")) is None:
        return None
    requests = (
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "towline", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(Path.cwd())]}},
    )
    with (
        suppress(OSError, ValueError, LookupError),
        subprocess.Popen(
            [program, "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as codex,
    ):
        assert codex.stdin and codex.stdout
        limit = threading.Timer(ASK_SECONDS, codex.terminate)
        limit.start()
        try:
            codex.stdin.write("".join(f"{json.dumps(request)}\n" for request in requests).encode())
            codex.stdin.flush()
            for answer in map(json.loads, codex.stdout):
                if answer.get("id") == 2:
                    return list(answer["result"]["data"][0]["hooks"])
        finally:
            limit.cancel()
            codex.terminate()
    return None


def _of_gemini() -> Iterator[str]:
    if not _gemini_trusts(Path.cwd().resolve()):
        yield (
            f"{Path.cwd()} is an untrusted folder, where Gemini CLI runs no hooks and offers no tools of "
            "Towline's. Start it here and trust the folder, or run this again in your project."
        )


def _gemini_trusts(folder: Path) -> bool:
    if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return forced == "true"
    settings = entries.places("gemini").hooks
    if SettingsFile(settings).table("security").get("folderTrust", {}).get("enabled") is False:
        return True
    path = Path(
        os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or settings.with_name("trustedFolders.json")
    )
    # The longest rule that covers the folder decides.
    for rule, level in sorted(_read(path).items(), key=lambda item: len(item[0]), reverse=True):
        covered = Path(rule).parent if level == "TRUST_PARENT" else Path(rule)
        if folder.is_relative_to(covered.resolve()):
            return bool(level != "DO_NOT_TRUST")
    return False
