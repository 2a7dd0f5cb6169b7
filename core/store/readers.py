"""A few threads that run reads, each in its turn."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from towline.core.base.caller import Caller
from towline.core.store.backlog import Backlog, Pending
from towline.core.store.transaction import Tx

THREADS = 4


class Readers:
    def __init__(self, read: Callable[[Callable[[Tx], Any], Caller], Any]) -> None:
        self.backlog = Backlog("reads")
        self._read = read
        self._threads = ThreadPoolExecutor(THREADS, "towline-reader")
        self._running: set[asyncio.Future[Any]] = set()

    def run(self, work: Callable[[Tx], Any], caller: Caller, *, admitted: bool) -> asyncio.Future[Any]:
        answer = self.backlog.add(work, caller, admitted=admitted)
        self._start()
        return answer

    async def aclose(self) -> None:
        self.backlog.turn_away(0)
        if self._running:
            await asyncio.wait(self._running)
        self._threads.shutdown()

    def _start(self) -> None:
        for pending in self.backlog.take(THREADS - len(self._running)):
            loop = asyncio.get_running_loop()
            running = loop.run_in_executor(self._threads, self._read, pending.work, pending.caller)
            self._running.add(running)
            running.add_done_callback(partial(self._finish, pending))

    def _finish(self, pending: Pending, running: asyncio.Future[Any]) -> None:
        self._running.remove(running)
        if (error := running.exception()) is None:
            pending.result = running.result()
        pending.error = error
        self.backlog.finish(pending)
        self._start()
