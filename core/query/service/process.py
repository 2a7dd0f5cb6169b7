"""Runs the engine in a child process, where a heavy query cannot hold up the server's own work."""

import asyncio
import itertools
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from copy import copy
from functools import partial
from typing import Any, Literal
from weakref import WeakValueDictionary

import structlog

from towline.core.base.clock import Clock
from towline.core.base.config import Config
from towline.core.query.config import QueryConfig
from towline.core.query.language.answers import QueryError, error
from towline.core.query.planning.policy import Principal
from towline.core.query.service import wire
from towline.core.store.backlog import Quota
from towline.core.store.database import Database
from towline.core.store.sqlite import Sqlite

log = structlog.get_logger()

Method = Literal["list_sources", "explain", "run", "replay"]

MAX_WAITING = 512
MAX_RUNNING_PER_CALLER = 2
"""Fewer than the engine's workers, so that one caller's heavy queries leave room for others."""
MAX_RUNNING_PER_NAME = 6
"""The same for all the identities of one agent name, which can make as many as it likes."""
GRACE_SECONDS = 20
"""Allowed beyond a query's time limit, for starting the process, loading a source or importing a library."""
STUCK_SECONDS = 900
STOPPING_SECONDS = 2
"""How long a server that stops lets the engine cancel what it has sent to databases."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Child:
    def __init__(self, database: Database, config: Config) -> None:
        self._computing_seconds = config[QueryConfig].query.timeout_seconds + GRACE_SECONDS
        self._channel, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "towline.core.query.service.child", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD,
                # Out of the reach of Ctrl-C, so that it serves until the server has drained.
                process_group=0,
            )
        assert self.process.stdin
        os.set_blocking(self.process.stdin.fileno(), False)
        self._folder = tempfile.mkdtemp(prefix="towline-engine-")
        self._numbers = itertools.count()
        self._pending: dict[int, tuple[asyncio.Future[Any], asyncio.TimerHandle]] = {}
        self._writer: asyncio.StreamWriter | None = None
        reopen = partial(Sqlite, database.path) if isinstance(database, Sqlite) else partial(copy, database)
        self._unsent = [wire.frame(wire.Setup(config, pickle.dumps(reopen), self._folder))]
        self.ended = False
        self.serving = asyncio.create_task(self._serve())

    def send(self, method: Method, arguments: tuple[Any, ...]) -> asyncio.Future[Any]:
        number, loop = next(self._numbers), asyncio.get_running_loop()
        message, reply = wire.frame((number, method, arguments)), loop.create_future()
        self._pending[number] = reply, loop.call_later(STUCK_SECONDS + self._computing_seconds, self.kill)
        if self._writer is None:
            self._unsent.append(message)
        elif not self._writer.is_closing():
            self._writer.write(message)
        return reply

    def give_up(self, reply: asyncio.Future[Any]) -> None:
        """Cancels the request's statements in databases. Local work goes on: it may be loading a file."""
        assert self.process.stdin
        for number, (pending, _) in self._pending.items():
            if pending is reply and not self.ended:
                with suppress(OSError):
                    os.write(self.process.stdin.fileno(), b"%d\n" % number)

    async def stop(self) -> None:
        assert self.process.stdin
        if self._pending and not self.ended:
            self.ended = True
            self.process.stdin.close()
            await asyncio.wait([self.serving], timeout=STOPPING_SECONDS)
        self.kill()
        await self.serving

    def kill(self) -> None:
        self.ended = True
        self.process.kill()

    async def _serve(self) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self._channel)
        self._writer.writelines(self._unsent)
        self._unsent = []
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    (length,) = wire.HEADER.unpack(await reader.readexactly(wire.HEADER.size))
                    self._take(*pickle.loads(await reader.readexactly(length)))
        finally:
            if not self.ended:
                log.warning("The query engine stopped. The next query starts another")
            self.kill()
            self._writer.close()
            for reply, deadline in self._pending.values():
                deadline.cancel()
                if not reply.done():
                    reply.set_result(error("service_unavailable", "The query engine stopped. Try again."))
            await asyncio.to_thread(self._clean_up)

    def _take(self, number: int, message: Any) -> None:
        reply, deadline = self._pending.pop(number)
        deadline.cancel()
        if message == wire.COMPUTING:
            deadline = asyncio.get_running_loop().call_later(self._computing_seconds, self._overran, reply)
            self._pending[number] = reply, deadline
        elif not reply.done():
            reply.set_result(message)

    def _overran(self, reply: asyncio.Future[Any]) -> None:
        log.warning("A computation ran past its time limit, so the query engine is replaced")
        reply.set_result(error("timeout", "The computation ran past its time limit. Give it fewer values."))
        self.kill()

    def _clean_up(self) -> None:
        self.process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)


class EngineProcess:
    """Started by the first request, and again by the first after it has died."""

    def __init__(self, database: Database, config: Config, clock: Clock) -> None:
        self._database, self._config, self._clock = database, config, clock
        self._timeout_seconds = config[QueryConfig].query.timeout_seconds
        self._children: list[_Child] = []
        self._turns: WeakValueDictionary[tuple[str, int], asyncio.Semaphore] = WeakValueDictionary()
        self._waiting = Quota(MAX_WAITING)

    async def ask(self, method: Method, principal: Principal, argument: Any) -> Any | QueryError:
        """What that method of the engine returns."""
        name = principal.id.partition("@")[0]
        if not self._waiting.has_room(name):
            return error(
                "rate_limited",
                f"The limit is {MAX_WAITING} waiting queries, shared among agents. Try again shortly.",
            )
        self._waiting.take(name)
        try:
            async with asyncio.timeout(self._timeout_seconds + GRACE_SECONDS):
                with ExitStack() as turns:
                    for whose, most in ((principal.id, MAX_RUNNING_PER_CALLER), (name, MAX_RUNNING_PER_NAME)):
                        turn = self._turns.setdefault((whose, most), asyncio.Semaphore(most))
                        await turn.acquire()
                        turns.callback(turn.release)
                    child = self._child()
                    reply = child.send(method, (principal, self._clock(), argument))
                    # The turns end with the work, not with a caller who hangs up.
                    held = turns.pop_all()
                reply.add_done_callback(lambda _: held.close())
                try:
                    return await asyncio.shield(reply)
                finally:
                    if not reply.done():
                        child.give_up(reply)
        except TimeoutError:
            return error(
                "timeout",
                f"No answer came within the limit of {self._timeout_seconds:g} seconds. "
                "A large source may still be loading: try again, or narrow the query.",
            )
        except OSError as failure:
            return error("service_unavailable", f"The query engine cannot start: {failure.strerror}.")
        finally:
            self._waiting.give_back(name)

    def _child(self) -> _Child:
        if not self._children or self._children[-1].ended:
            self._children = [
                *(old for old in self._children if not old.serving.done()),
                _Child(self._database, self._config),
            ]
        return self._children[-1]

    async def aclose(self) -> None:
        for child in self._children:
            await child.stop()
