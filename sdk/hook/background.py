"""A session's work that goes on after its tool or its turn has ended, and the leases that it still needs.

Claude Code lists its own as it stops. With any CLI, a command that needs a lease is also found among the
machine's processes, which covers `&` and `nohup`.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from towline.sdk.errors import ApiError, ClientError, Unreachable
from towline.sdk.hook import commands, session
from towline.sdk.hook.link import Link
from towline.sdk.shapes import Json

CHECK_SECONDS = 1
RENEW_SECONDS = 20
RETRY_SECONDS = 5
TIMEOUT_SECONDS = 10


class Process(NamedTuple):
    pid: int
    is_zombie: bool
    age_seconds: int
    line: str


class Background:
    """Its file holds `processes`, the leases by process id, and `listed`, those of what the CLI listed."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def leases(self) -> list[str] | None:
        """None if nothing runs in the background."""
        state = session.load(self._file)
        if not state:
            return None
        return sorted(set(state.get("listed", ())).union(*state.get("processes", {}).values()))

    def note_command(self, command_line: str, rules: dict[str, str], began: int) -> None:
        """A process that is no older than a command, and needs one of its leases, is taken for part of it."""
        needed, running = commands.leases_for(command_line, rules), {}
        processes = _processes() if needed else []
        seconds_ago = (time.time_ns() - began) / 1e9
        for process in processes:
            if process.age_seconds <= seconds_ago + 1:
                # Arguments come without their quotes, which may leave one open.
                line = process.line.replace("'", " ").replace('"', " ")
                if leases := [lease for lease in commands.leases_for(line, rules) if lease in needed]:
                    running[str(process.pid)] = leases
        if running:
            with self._changing() as state:
                state["processes"] = state.get("processes", {}) | running

    def note_listed(self, tasks: list[Json], rules: dict[str, str], cli_pid: int) -> None:
        running = [task for task in tasks if task.get("status", "running") in ("running", "pending")]
        if running or self._file.exists():
            with self._changing() as state:
                state.pop("listed", None)
                if running:
                    lines = [str(task.get("command", "")) for task in running]
                    state["listed"] = [lease for line in lines for lease in commands.leases_for(line, rules)]
                    state["cli"] = cli_pid

    def forget_ended(self) -> None:
        if not self._file.exists():
            return
        with self._changing() as state:
            processes = state.get("processes", {})
            ended = [processes.pop(pid) for pid in list(processes) if not _is_running(int(pid))]
            if "listed" in state:
                # The CLI lists its work again only at its next stop, and an interrupted turn has none.
                state["listed"] = sorted(set(state["listed"]).difference(*ended))
                if not _exists(state["cli"]):
                    del state["listed"]

    def follow(self, link: Link, registration: Json, identity: str) -> None:
        """Renew the leases until the work ends, and then say that it has. One thread does so at a time."""
        lock = session.locked(self._file.with_suffix(".following"), CHECK_SECONDS)
        with suppress(OSError, ClientError), lock as is_ours:
            said: list[str] | None = self.leases() or []
            said_at = time.monotonic()
            while is_ours and said is not None and self._file.parent.exists():
                time.sleep(CHECK_SECONDS)
                self.forget_ended()
                leases = self.leases()
                if leases == said and time.monotonic() < said_at + RENEW_SECONDS:
                    continue
                event = registration | {"moment": "background", "background": leases}
                try:
                    link.event({"identity": identity}, event, TIMEOUT_SECONDS)
                    said, said_at = leases, time.monotonic()
                except (Unreachable, ApiError) as error:
                    if not (error.retryable or error.is_outage):
                        raise
                    time.sleep(RETRY_SECONDS)

    @contextmanager
    def _changing(self) -> Iterator[Json]:
        with session.locked(self._file.with_suffix(".changing"), CHECK_SECONDS):
            state, before = session.load(self._file), session.load(self._file)
            yield state
            if not (state.get("processes") or "listed" in state):
                self._file.unlink(missing_ok=True)
            elif state != before:
                session.store(self._file, state)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _is_running(pid: int) -> bool:
    """An orphan that has ended stays on as a zombie where nothing collects it, as in many containers."""
    return _exists(pid) and not any(process.is_zombie for process in _processes("-p", str(pid)))


def _processes(*choice: str) -> list[Process]:
    command = ["ps", "-ww", *(choice or ["-A"]), "-o", "pid=,stat=,etime=,args="]
    try:
        output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    found = []
    for row in output.splitlines():
        pid, state, age, *line = os.fsdecode(row).split(None, 3)
        parts = reversed(age.replace("-", ":").split(":"))
        seconds = sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3_600, 86_400), strict=False))
        found.append(Process(int(pid), state.startswith("Z"), seconds, "".join(line)))
    return found
