"""Notices what someone does in an agent CLI's terminal, which no hook reports."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from towline.sdk.hook import session

SET_BACK_SECONDS = 60


class ClaudePrompt:
    """Claude Code leaves a hook waiting after the keyboard has said yes, but notes its status in a file."""

    def __init__(self, process_id: int, environment: Mapping[str, str]) -> None:
        folder = environment.get("CLAUDE_CONFIG_DIR") or f"{environment.get('HOME')}/.claude"
        self._file = Path(folder, "sessions", f"{process_id}.json")
        self._has_shown = False

    def was_used(self) -> bool:
        status = session.load(self._file).get("status")
        self._has_shown |= status == "waiting"
        return self._has_shown and status in ("busy", "idle")


class Keyboard:
    """A terminal's access time moves when its program reads input."""

    def __init__(self, terminal: Path) -> None:
        self._terminal = terminal
        # Linux leaves the time alone while it is under eight seconds old.
        times = terminal.stat()
        os.utime(terminal, (times.st_atime - SET_BACK_SECONDS, times.st_mtime))
        self._read_at = terminal.stat().st_atime

    @classmethod
    def of(cls, process_id: int) -> "Keyboard | None":
        """None if the process has no terminal that this user may watch."""
        with suppress(OSError):
            terminal = _terminal_of(process_id)
            if terminal.is_char_device() and terminal.name != "null":
                return cls(terminal)
        return None

    def was_used(self) -> bool:
        try:
            return self._terminal.stat().st_atime != self._read_at
        except OSError:
            return True


def _terminal_of(process_id: int) -> Path:
    if Path("/proc/self").exists():
        return Path(f"/proc/{process_id}/fd/0").readlink()
    listed = subprocess.run(["ps", "-o", "tty=", "-p", str(process_id)], capture_output=True, text=True)
    return Path("/dev", listed.stdout.strip())
