"""`towline-hook claude|codex|gemini`: an event on standard input, the answer on standard output.

The stub turns into this when it finds no resident process.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path

from towline.sdk.home import home
from towline.sdk.hook import handover, session
from towline.sdk.hook.caller import Caller

START_SECONDS = 2
"""How long to wait for a parallel hook that is starting the resident process."""


class ThisProcess(Caller):
    code: int | None = None

    def reply(self, output: str = "", errors: str = "", code: int = 0) -> bool:
        if self.code is not None:
            return False
        self.code = code
        with suppress(OSError):
            print(output, end="", flush=True)
            print(errors, end="", file=sys.stderr, flush=True)
            return True
        return False

    def is_gone(self) -> bool:
        return os.getppid() != self.parent

    def let_go(self) -> None:
        pass

    def in_background(self, work: Callable[[], None]) -> None:
        pass


def main() -> None:
    arguments, event = sys.argv[1:], b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if "--home" in arguments[:-1]:
        os.environ["TOWLINE_HOME"] = arguments[arguments.index("--home") + 1]
    cwd = "/"
    with suppress(OSError):
        cwd = str(Path.cwd())
        folder, name = str(home().absolute()), handover.place([])[1]
        try:
            connection = handover.connect(folder, name)
        except OSError:
            _start_resident(name)
            connection = handover.connect(folder, name)
        handover.relay(connection, arguments, event)

    # Imported only now, since it takes many times as long as all of the above.
    from towline.sdk.hook.events import answer

    caller = ThisProcess(arguments, event, os.environ, cwd, os.getppid())
    answer(caller)
    # Tearing the interpreter down would add a tenth to the hook's time.
    os._exit(caller.code or 0)


def _start_resident(name: str) -> None:
    """Its socket is made here, so hooks can queue while it loads, and find out at once if it fails to."""
    folder = session.folder("run")
    session.make_folder(folder)
    folder.chmod(0o700)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TOWLINE_")}
    environment["TOWLINE_HOME"] = str(home().absolute())
    with session.locked(folder / "starting.lock", START_SECONDS) as is_ours, chdir(folder):
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if not is_ours or probe.connect_ex(name) == 0:
                return
        Path(name).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(name)
            listener.listen(socket.SOMAXCONN)
            # It shares no stream or process group with the hook, so the CLI neither waits for it nor ends it.
            subprocess.Popen(
                [sys.executable, "-E", "-P", "-m", "towline.sdk.hook.resident", name],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )


if __name__ == "__main__":
    main()
