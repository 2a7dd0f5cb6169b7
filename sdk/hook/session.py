"""What the hook remembers about a session between its runs."""

import json
import os
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    if path.is_dir():
        return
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


@contextmanager
def locked(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Holds a lock for the block. Gives False if another thread or process has kept it for `seconds`."""
    # Imported here because the SDK, which also runs on Windows, keeps its usage with this module.
    import fcntl

    make_folder(path.parent)
    deadline, is_ours = time.monotonic() + seconds, False
    with path.open("wb", buffering=0) as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = True
            if is_ours or time.monotonic() >= deadline:
                break
            time.sleep(0.005)
        yield is_ours


class Session:
    """Of a session's parallel hooks one leads: only it reads transcripts, shows messages and saves."""

    def __init__(self, cli: str, session_id: str, token: str) -> None:
        """Another token starts afresh: on a new server, an old cursor would mark unseen messages as read."""
        self._path = folder("sessions", file_name(f"{cli}-{session_id}-{checksum(token)}"))
        self.state = load(self._path)
        self.background_file = self._path.with_suffix(".background")
        self.leads = False
        self._lock = ExitStack()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.stop_leading()

    def try_to_lead(self, seconds: float) -> None:
        if self._lock.enter_context(locked(self._path.with_suffix(".lock"), seconds)):
            self.leads, self.state = True, load(self._path)

    def stop_leading(self) -> None:
        """A call does this before a long wait, since the session's other hooks would queue behind it."""
        self.leads = False
        self._lock.close()

    def save(self) -> None:
        if self.leads:
            store(self._path, self.state)

    def note_waker(self, started: int) -> None:
        """While the server is down it cannot dismiss earlier wakers, and they would pile up."""
        store(self._path.with_suffix(".waker"), {"started": started})

    def is_newest_waker(self, started: int) -> bool:
        return load(self._path.with_suffix(".waker")).get("started") == started


def states_of(cli: str, name: str) -> Iterator[Json]:
    """What is remembered of the session whose id has this `file_name`, under any token."""
    for path in folder("sessions").glob(f"{cli}-{name.rpartition('-')[0][:70]}*"):
        state = load(path)
        if file_name(state.get("registration", {}).get("session", "")) == name:
            yield state


def fired_file(cli: str) -> Path:
    """It holds the time `at` which the CLI last ran the hook, for `towline doctor`."""
    return folder("fired", cli)


def _running_file(cli: str, parent: int) -> Path:
    """A CLI starts both its hooks and its MCP servers, so their parent process is what they share."""
    return folder("sessions", file_name(f"running-{cli}-{parent}-{socket.gethostname()}"))


def note_running(cli: str, parent: int, registration: Json) -> None:
    if load(_running_file(cli, parent)) != registration:
        store(_running_file(cli, parent), registration)


def running(cli: str, parent: int) -> Json:
    """The arguments of `agents.register` for the session that a CLI's process is running, if known."""
    return load(_running_file(cli, parent))


def forget_running(cli: str, parent: int, registration: Json) -> None:
    if running(cli, parent) == registration:
        _running_file(cli, parent).unlink(missing_ok=True)


def forget_old_sessions() -> None:
    for entry in os.scandir(folder("sessions")):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - KEEP_SECONDS:
                Path(entry).unlink()
