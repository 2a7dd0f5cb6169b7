"""A command that never outlives whoever runs it."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

# A killed process cannot stop its command, but its pipes close, which this watcher notices.
_WATCHER = 'read finished || kill -s KILL -- "-$0"'


class Child:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.stdin, self.stdout = process.stdin, process.stdout

    def wait(self, seconds: float) -> int | None:
        """Its exit code as a shell would give it, or None if it is still running."""
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(seconds)
            return code if code >= 0 else 128 - code
        return None

    def signal(self, number: int) -> None:
        """Signal the command and all that it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def stop(self, grace_seconds: float) -> None:
        self.signal(signal.SIGTERM)
        self.wait(grace_seconds)
        self.signal(signal.SIGKILL)
        self._process.wait()


@contextmanager
def running(
    command: Sequence[str],
    environment: Mapping[str, str],
    grace_seconds: float,
    stdin: IO[bytes] | int | None = None,
    stdout: IO[bytes] | int | None = None,
    stderr: IO[bytes] | None = None,
    folder: Path | None = None,
) -> Iterator[Child]:
    """Start a command in a group of its own, and stop it if it is still running when the block ends."""
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        cwd=folder,
        start_new_session=True,
    )
    child = Child(process)
    watching = ["/bin/sh", "-c", _WATCHER, str(process.pid)]
    with subprocess.Popen(watching, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield child
        finally:
            if process.poll() is None:
                child.stop(grace_seconds)
            watcher.communicate(b"\n")
