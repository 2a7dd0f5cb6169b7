"""Hands an event to the resident process, and prints its answer.

The stub runs this twice for each tool call, so it uses only the interpreter's C modules.
"""

import _socket
import marshal
import posix
import sys

GREETING_SECONDS = 5
TAKEN = b"."


def place(arguments: list[str]) -> tuple[str, str]:
    """Towline's folder, and the name of the socket in its `hooks/run`.

    Hooks share a process only if it runs their installation, and sees the files and network that they see.
    """
    given = posix.environ
    home = (given.get(b"TOWLINE_HOME") or given.get(b"HOME", b"~") + b"/.towline").decode(errors="replace")
    facts: list[object] = [__file__, posix.stat(__file__).st_mtime_ns, _socket.gethostname()]
    facts += sorted(item for item in given.items() if item[0].upper().endswith(b"_PROXY"))
    facts += [given.get(name) for name in (b"HOME", b"SSL_CERT_FILE", b"SSL_CERT_DIR")]
    if posix.access("/proc/self/ns", posix.F_OK):
        facts += [posix.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net")]
    name = f"{int.from_bytes(ascii(facts).encode()) % (2**64 - 59):x}"
    return arguments[arguments.index("--home") + 1] if "--home" in arguments else home, name


def connect(home: str, name: str) -> _socket.socket:
    """A connection that the resident process has greeted."""
    connection, cwd = _socket.socket(_socket.AF_UNIX), posix.getcwd()
    connection.settimeout(GREETING_SECONDS)
    # A socket's whole path may have only about 100 bytes.
    posix.chdir(f"{home}/hooks/run")
    try:
        folder = posix.stat(".")
        if folder.st_uid != posix.geteuid() or folder.st_mode & 0o077:
            raise PermissionError(f"other users can reach {home}/hooks/run")
        connection.connect(name)
        if not connection.recv(1):
            raise ConnectionError("it ended")
    except TimeoutError:
        posix.unlink(name)
        raise
    finally:
        posix.chdir(cwd)
    return connection


def relay(connection: _socket.socket, arguments: list[str], event: bytes) -> None:
    """Exit as the resident process says. This raises only if nothing has been printed."""
    parent = posix.getppid()
    request = marshal.dumps((arguments, event, posix.environ, posix.getcwd(), parent))
    connection.sendall(len(request).to_bytes(8) + request)
    connection.settimeout(1)
    reply = b""
    while len(reply) < 8 + int.from_bytes(reply[:8]):
        try:
            if not (more := connection.recv(65536)):
                raise ConnectionError("it ended")
            reply += more
        except TimeoutError:
            if posix.getppid() != parent:
                posix._exit(0)
    output, errors, code = marshal.loads(reply[8:])
    try:
        for stream, content in ((sys.stdout.buffer, output), (sys.stderr.buffer, errors)):
            stream.write(content)
            stream.flush()
        connection.sendall(TAKEN)
        # It hangs up once it has saved all that the next hook builds on.
        connection.settimeout(GREETING_SECONDS)
        connection.recv(1)
    finally:
        posix._exit(code)


def main() -> None:
    event = None
    try:
        connection = connect(*place(sys.argv[1:]))
        event = sys.stdin.buffer.read()
        relay(connection, sys.argv[1:], event)
    except (OSError, IndexError):
        if event is not None:
            import tempfile

            with tempfile.TemporaryFile() as again:
                again.write(event)
                again.seek(0)
                posix.dup2(again.fileno(), 0)
        # -E and -P keep the agent's repository out of the import path: its PYTHONPATH and its folder.
        command = [sys.executable, "-E", "-P", "-m", "towline.sdk.hook.main", *sys.argv[1:]]
        posix.execv(sys.executable, command)
