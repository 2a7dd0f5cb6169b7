"""What the hook remembers about a session between its runs."""

import fcntl
import json
import os
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

from towline.sdk.home import home
from towline.sdk.shapes import Json

KEEP_SECONDS = 30 * 24 * 3600


def folder(*parts: str) -> Path:
    return home().joinpath("hooks", *parts)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def file_name(text: str) -> str:
    return f"{re.sub('[^A-Za-z0-9-]', '_', text)[:80]}-{checksum(text)}"


def make_folder(path: Path) -> None:
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder().mkdir(mode=0o700, exist_ok=True)
    path.mkdir(parents=True, exist_ok=True)


def store(path: Path, value: Json, *, durable: bool = False) -> None:
    """Replace a file in one step. Only what cannot be read or asked for again need be `durable`."""
    make_folder(path.parent)
    draft = path.with_name(f".{os.getpid()}-{threading.get_ident()}")
    with draft.open("w") as file:
        file.write(json.dumps(value))
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def load(path: Path) -> Json:
    with suppress(OSError, ValueError):
        if isinstance(value := json.loads(path.read_bytes()), dict):
            return value
    return {}


def lock(path: Path, seconds: float = 0) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has kept it."""
    make_folder(path.parent)
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        if time.monotonic() >= deadline:
            os.close(descriptor)
            return None
        time.sleep(0.005)


class Session:
    """Of a session's parallel hooks one leads: only it reads transcripts, shows messages and saves."""

    def __init__(self, cli: str, session_id: str, token: str) -> None:
        """Another token starts afresh: on a new server, an old cursor would mark unseen messages as read."""
        self._path = folder("sessions", file_name(f"{cli}-{session_id}-{checksum(token)}"))
        self.state = load(self._path)
        self.leads = False

    def try_to_lead(self, seconds: float) -> None:
        """The lock lasts as long as this process."""
        if lock(self._path.with_suffix(".lock"), seconds) is not None:
            self.leads, self.state = True, load(self._path)

    def save(self) -> None:
        if self.leads:
            store(self._path, self.state)

    def note_waker(self, started: int) -> None:
        """While the server is down it cannot dismiss earlier wakers, and they would pile up."""
        store(self._path.with_suffix(".waker"), {"started": started})

    def is_newest_waker(self, started: int) -> bool:
        return load(self._path.with_suffix(".waker")).get("started") == started


def _running_file(cli: str) -> Path:
    """A CLI starts both its hooks and its MCP servers, so their parent process is what they share."""
    return folder("sessions", file_name(f"running-{cli}-{os.getppid()}-{socket.gethostname()}"))


def note_running(cli: str, registration: Json) -> None:
    if load(_running_file(cli)) != registration:
        store(_running_file(cli), registration)


def running(cli: str) -> Json:
    """The arguments of `agents.register` for the session that this process's parent is running, if known."""
    return load(_running_file(cli))


def forget_running(cli: str, registration: Json) -> None:
    if running(cli) == registration:
        _running_file(cli).unlink(missing_ok=True)


def forget_old_sessions() -> None:
    for entry in os.scandir(folder("sessions")):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - KEEP_SECONDS:
                Path(entry).unlink()
