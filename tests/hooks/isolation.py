"""Runs a program in a network namespace that has only loopback, and on it only the ports we name."""

import fcntl
import os
import select
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache

UNSHARE = [shutil.which("unshare") or "unshare", "--map-root-user", "--net"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@cache
def can_isolate():
    with suppress(OSError):
        return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0
    return False


@contextmanager
def isolated(command, ports, **options):
    """A started process, ended with the block. Where no namespace can be made it runs as it is."""
    ours, theirs = socket.socketpair()
    if can_isolate():
        launcher = [sys.executable, "-I", __file__, str(theirs.fileno()), ",".join(map(str, ports))]
        command, options = [*UNSHARE, *launcher, *command], options | {"pass_fds": [theirs.fileno()]}
    with ours, theirs, subprocess.Popen(command, **options) as process:
        theirs.close()
        listeners = [socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, len(ports))[1]]
        for listener in listeners:
            threading.Thread(target=_accept, args=(listener,), daemon=True).start()
        try:
            yield process
        finally:
            process.kill()
            for listener in listeners:
                listener.shutdown(socket.SHUT_RDWR)
                listener.close()


def _accept(listener):
    with suppress(OSError):
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0],), daemon=True).start()


def _relay(inside):
    with suppress(OSError), inside, socket.create_connection(inside.getsockname()) as outside:
        for end in (inside, outside):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := (source := select.select([inside, outside], [], [])[0][0]).recv(65536):
            (outside if source is inside else inside).sendall(data)


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as channel, socket.socket() as inside:
        fcntl.ioctl(inside, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        servers = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split(",")]
        socket.send_fds(channel, [b"."], [server.fileno() for server in servers])
    os.execv(sys.argv[3], sys.argv[3:])
