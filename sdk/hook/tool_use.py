"""When commands began and files were edited, for telling afterwards what a command did.

It is kept only in memory. If the resident process ends during a command, nothing is put down to that one.
"""

import threading
import time
from pathlib import Path

MAX_REMEMBERED = 2_000

_lock = threading.Lock()
_commands: dict[tuple[str, str], int] = {}
_edits: dict[tuple[str, str], int] = {}
_roots: dict[tuple[str, str], int] = {}
_editing: dict[tuple[str, str | None], tuple[Path, ...]] = {}


def replace_editing(session_id: str, subagent: str | None, files: tuple[Path, ...]) -> tuple[Path, ...]:
    """Note the files that an agent is about to edit, if any. Returns those that it was editing."""
    with _lock:
        earlier = _editing.pop((session_id, subagent), ())
        if files:
            _editing[session_id, subagent] = files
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
