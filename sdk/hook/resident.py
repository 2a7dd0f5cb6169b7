"""The process that answers a user's hooks, each in a thread, and keeps their connections to servers open.

It is started in the folder of its socket, with that socket as standard input. It holds nothing that is not
also on disk, so it may end at any moment: a hook that it leaves unanswered starts another and asks again.
"""

import marshal
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from towline.sdk.hook import handover
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.events import answer

IDLE_SECONDS = 15 * 60
CHECK_SECONDS = 1
ENDING_SECONDS = 5
"""How long calls under way may take to finish once this process has been replaced."""


@dataclass
class Stub(Caller):
    connection: socket.socket
    resident: "Resident"
    has_replied: bool = False
    is_resident = True

    def reply(self, output: str = "", errors: str = "", code: int = 0) -> bool:
        if self.has_replied:
            return False
        self.has_replied = True
        reply = marshal.dumps((output.encode(), errors.encode(errors="backslashreplace"), code))
        with suppress(OSError):
            self.connection.sendall(len(reply).to_bytes(8) + reply)
            return self.connection.recv(1) == handover.TAKEN
        return False

    def is_gone(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def let_go(self) -> None:
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)

    def in_background(self, work: Callable[[], None]) -> None:
        self.resident.start(work)


class Resident:
    def __init__(self, listener: socket.socket, name: str) -> None:
        self._listener, self._socket_file = listener, Path(name)
        self._threads: set[threading.Thread] = set()
        self._busy_at = time.monotonic()
        sources = [module.__file__ for name, module in sys.modules.items() if name.startswith("towline.")]
        self._watched = [self._socket_file, *(Path(source) for source in sources if source)]
        self._versions = self._read_versions()

    def start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._busy_at = time.monotonic()
                self._threads.discard(thread)

        thread = threading.Thread(target=run, daemon=True)
        self._threads.add(thread)
        thread.start()

    def serve(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()
        while self._is_wanted():
            time.sleep(CHECK_SECONDS)
        # A socket of that name may by now be another process's.
        if self._read_versions()[0] == self._versions[0]:
            self._socket_file.unlink(missing_ok=True)
        deadline = time.monotonic() + ENDING_SECONDS
        while self._threads and time.monotonic() < deadline:
            time.sleep(0.05)

    def _is_wanted(self) -> bool:
        """Not once it is idle, its code has been upgraded or removed, or its socket has been deleted."""
        is_idle = not self._threads and time.monotonic() - self._busy_at > IDLE_SECONDS
        return not is_idle and None not in self._versions and self._read_versions() == self._versions

    def _read_versions(self) -> list[int | None]:
        return [_changed_at(path) for path in self._watched]

    def _accept(self) -> None:
        try:
            while True:
                self.start(partial(self._answer, self._listener.accept()[0]))
        finally:
            self._socket_file.unlink(missing_ok=True)

    def _answer(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError), connection, connection.makefile("rb") as stream:
            connection.sendall(handover.TAKEN)
            arguments, event, given, cwd, parent = marshal.loads(stream.read(int.from_bytes(stream.read(8))))
            environment = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            answer(Stub(arguments, event, environment, cwd, parent, connection, self))


def _changed_at(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


if __name__ == "__main__":
    Resident(socket.socket(fileno=sys.stdin.fileno()), sys.argv[1]).serve()
    os._exit(0)
