"""The server's engine process. It ends when its standard input closes, however the server ended.

Each line on that input is the number of a request that nobody waits for any more.
"""

import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from towline.core.query.config import QueryConfig
from towline.core.query.execution.engine import Engine
from towline.core.query.service import wire
from towline.core.query.sources.built_in import BUILT_IN, BuiltIn

if TYPE_CHECKING:
    from towline.core.query.service.records import Records

WORKERS = 8
NICENESS = 10


def _add_built_in(engine: Engine, setup: wire.Setup, now: Callable[[], int]) -> None:
    @cache
    def records() -> "Records":
        from towline.core.query.service.records import Records

        return Records(pickle.loads(setup.database)(), setup.config)

    def add(name: str, source: BuiltIn) -> None:
        engine.built_in[name] = source
        if source.only_grows:
            engine.warehouse.register_journal(name, source.columns, lambda: records().entries(name, now()))
        else:
            engine.warehouse.register(
                name,
                lambda: records().rows(name, now()),
                columns=source.columns,
                version=lambda: records().version(name, now()),
            )

    for name, source in BUILT_IN.items():
        if name not in setup.config[QueryConfig].sources:
            add(name, source)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    incoming = channel.makefile("rb")
    reading, writing = threading.Lock(), threading.Lock()
    # The number and the time of the request that each worker is running.
    current = threading.local()
    # The thread of each running request, by its number.
    workers: dict[int, int] = {}

    def send(reply: object) -> None:
        message = wire.frame((current.number, reply))
        with writing:
            channel.sendall(message)

    def compute(call: Callable[[], object]) -> object:
        send(wire.COMPUTING)
        return call()

    def work() -> None:
        """The idle workers take turns to read a request, and each runs the one that it has read."""
        current.replaced = False
        with suppress(EOFError, OSError):
            while not current.replaced:
                with reading:
                    current.number, method, (principal, current.now, argument) = wire.receive(incoming)
                workers[current.number] = threading.get_ident()
                reply = getattr(engine, method)(principal, current.now, argument)
                del workers[current.number]
                send(reply)

    def hand_over() -> None:
        """A worker that waits for a database leaves its place to a new one, so that it holds up no other."""
        if not current.replaced:
            current.replaced = True
            threading.Thread(target=work, daemon=True).start()

    setup: wire.Setup = wire.receive(incoming)
    tempfile.tempdir = setup.folder
    engine = Engine(setup.config[QueryConfig], compute)
    _add_built_in(engine, setup, lambda: current.now)
    engine.databases.before_waiting = hand_over
    os.nice(NICENESS)
    for _ in range(WORKERS):
        threading.Thread(target=work, daemon=True).start()
    for line in sys.stdin.buffer:
        transactions = engine.databases.in_use.get(workers.get(int(line), 0))
        # The worker may have gone on to another request meanwhile.
        if transactions and int(line) in workers:
            threading.Thread(target=transactions.give_up, daemon=True).start()
    for transactions in list(engine.databases.in_use.values()):
        transactions.give_up()
    shutil.rmtree(setup.folder, ignore_errors=True)
    # An ordinary exit would wait for the queries that are still running.
    os._exit(0)


if __name__ == "__main__":
    with suppress(EOFError):
        main()
