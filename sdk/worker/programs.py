"""What a worker runs for a task, and the simplest such thing: a program from input to output."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Protocol

from towline.sdk import child
from towline.sdk.worker.claim import CHECK_SECONDS
from towline.sdk.worker.endings import CannotWork, Failed, failure, provider_trouble
from towline.sdk.worker.supervisor import Supervisor

GRACE_SECONDS = 5.0
MAX_ANSWER_BYTES = 1_000_000
MAX_ERROR_BYTES = 200_000_000


class Session(Protocol):
    remembers: bool
    """It knows what it was told before, so a prompt need hold only what is new."""

    def ask(self, prompt: str) -> str: ...


class Program(Protocol):
    is_an_agent: bool
    """It has sessions, and is asked to say whether it has finished."""

    def session(self, supervisor: Supervisor) -> AbstractContextManager[Session]: ...


class ErrorOutput:
    """A program's standard error, whose end explains a failure."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._shown = file, 0

    def checked_size(self) -> int:
        size = os.fstat(self._file.fileno()).st_size
        if size > MAX_ERROR_BYTES:
            raise Failed(f"The command wrote more than the limit of {MAX_ERROR_BYTES} bytes of errors.")
        return size

    def show(self) -> None:
        """Pass what is new on to the terminal."""
        size = self.checked_size()
        sys.stderr.write(self._read(max(self._shown, size - MAX_ANSWER_BYTES), size))
        self._shown = size

    def ending(self) -> str:
        size = os.fstat(self._file.fileno()).st_size
        return self._read(max(0, size - 2_000), size)

    def _read(self, start: int, end: int) -> str:
        return as_text(os.pread(self._file.fileno(), end - start, start))


def as_text(output: bytes) -> str:
    return output.decode(errors="replace").replace("\x00", "")


@contextmanager
def started(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    stdin: IO[bytes] | int,
    stdout: IO[bytes] | int,
) -> Iterator[tuple[child.Child, ErrorOutput]]:
    """Nothing that the command started outlives the block."""
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile())
        running = child.running(command, environment, GRACE_SECONDS, stdin, stdout, errors, folder)
        try:
            process = stack.enter_context(running)
        except OSError as error:
            raise CannotWork(f"Cannot run {command[0]}: {error.strerror}.") from None
        stack.callback(process.stop, GRACE_SECONDS)
        yield process, ErrorOutput(errors)


class PlainProgram:
    """It runs once for each prompt, which it gets on standard input."""

    is_an_agent = False

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command

    @contextmanager
    def session(self, supervisor: Supervisor) -> Iterator[Session]:
        yield _Runs(self._command, supervisor)


class _Runs:
    remembers = False

    def __init__(self, command: Sequence[str], supervisor: Supervisor) -> None:
        self._command, self._supervisor = command, supervisor

    def ask(self, prompt: str) -> str:
        supervisor, code = self._supervisor, None
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as written,
            tempfile.NamedTemporaryFile() as refusals,
        ):
            environment = {**supervisor.environment, "TOWLINE_REFUSED_FILE": refusals.name}
            given.write(f"{prompt}\n".encode())
            given.seek(0)
            running = started(self._command, supervisor.folder, environment, given, written)
            with running as (process, errors):
                while code is None:
                    code = process.wait(min(CHECK_SECONDS, supervisor.seconds_left()))
                    errors.show()
                    if os.fstat(written.fileno()).st_size > MAX_ANSWER_BYTES:
                        raise Failed(f"The command wrote more than the limit of {MAX_ANSWER_BYTES} bytes.")
                    supervisor.claim.check()
                complaint = errors.ending()
            supervisor.was_refused |= bool(refusals.read(1))
            written.seek(0)
            answer = as_text(written.read(MAX_ANSWER_BYTES)).strip()
        if not code:
            return answer
        what = f"The command exited with status {code}."
        # Standard error may hold secrets, so all that leaves the machine of it is the provider's line.
        raise provider_trouble(complaint) or failure(what, answer)
