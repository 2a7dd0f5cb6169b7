"""The server's engine process. It ends when its standard input closes, however the server ended."""

import os
import shutil
import socket
import sys
import tempfile
import threading
from contextlib import suppress

from towline.core.query import wire
from towline.core.query.engine import Engine

WORKERS = 8
NICENESS = 10


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    incoming = channel.makefile("rb")
    reading, writing, current = threading.Lock(), threading.Lock(), threading.local()

    def send(reply: object) -> None:
        message = wire.frame((current.number, reply))
        with writing:
            channel.sendall(message)

    def work() -> None:
        # Whichever worker reads a request runs it, which saves waking a second thread.
        with suppress(EOFError, OSError):
            while True:
                with reading:
                    current.number, method, arguments = wire.receive(incoming)
                send(getattr(engine, method)(*arguments))

    setup: wire.Setup = wire.receive(incoming)
    tempfile.tempdir = setup.folder
    engine = Engine(setup.config, before_computing=lambda: send(wire.COMPUTING))
    os.nice(NICENESS)
    for _ in range(WORKERS):
        threading.Thread(target=work, daemon=True).start()
    sys.stdin.buffer.read()
    shutil.rmtree(setup.folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    with suppress(EOFError):
        main()
