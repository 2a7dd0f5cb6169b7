"""When commands began and files were edited, for telling afterwards what a command did.

It is kept only in memory. If the resident process ends during a command, nothing is put down to that one.
"""

import threading
import time
from pathlib import Path
from typing import NamedTuple

MAX_REMEMBERED = 2_000


class Tool(NamedTuple):
    """What a call of a tool may write with: the files of an edit, or the line of a command."""

    files: tuple[Path, ...] = ()
    line: str | None = None

    @property
    def may_write(self) -> bool:
        return bool(self.files) or self.line is not None


_lock = threading.Lock()
_commands: dict[tuple[str, str], int] = {}
_edits: dict[tuple[str, str], int] = {}
_roots: dict[tuple[str, str], int] = {}
_running: dict[tuple[str, str | None], Tool] = {}


def replace_running(session_id: str, subagent: str | None, tool: Tool) -> Tool:
    """Note the tool that an agent is about to run. Returns the one that it was running."""
    with _lock:
        earlier = _running.pop((session_id, subagent), Tool())
        if tool.may_write:
            _running[session_id, subagent] = tool
        return earlier


def note_command(session_id: str, line: str) -> None:
    _note(_commands, (session_id, line))


def forget_command(session_id: str, line: str) -> int | None:
    """Returns when it began, in nanoseconds of the machine's clock, as files' times are."""
    with _lock:
        return _commands.pop((session_id, line), None)


def unfinished(session_id: str) -> dict[str, int]:
    """The commands that no hook has followed, and when each began. They are then forgotten."""
    with _lock:
        return {key[1]: _commands.pop(key) for key in list(_commands) if key[0] == session_id}


def note_edit(session_id: str, file: Path) -> None:
    """Both before and after the edit, so that any command that runs beside it knows of it."""
    _note(_edits, (session_id, str(file)))


def edited_since(moment: int) -> set[Path]:
    with _lock:
        return {Path(file) for (_, file), at in _edits.items() if at >= moment}


def note_root(session_id: str, root: Path) -> None:
    _note(_roots, (session_id, str(root)))


def roots_of(session_id: str) -> list[Path]:
    """The working copies that a session has worked in."""
    with _lock:
        return [Path(root) for session, root in _roots if session == session_id]


def _note(times: dict[tuple[str, str], int], key: tuple[str, str]) -> None:
    with _lock:
        times.pop(key, None)
        times[key] = time.time_ns()
        if len(times) > MAX_REMEMBERED:
            del times[next(iter(times))]
