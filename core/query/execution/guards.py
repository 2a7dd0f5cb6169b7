"""Limits on time and memory, where the libraries have none for a single call."""

import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic
from typing import NamedTuple, TypeVar

from towline.core.base.errors import TowlineError
from towline.core.query.language.answers import fail

T = TypeVar("T")


class SharedMemory:
    """DuckDB's memory limit is shared, and it stops whichever query asks next, not the one that took most.

    So a query that meets the limit runs once more, after those that ran beside it.
    """

    def __init__(self) -> None:
        self._running: set[threading.Lock] = set()
        self._second_turn = threading.Lock()

    def run(self, work: Callable[[], T]) -> T:
        try:
            return self._track(work)
        except TowlineError as failure:
            if failure.code != "memory_limit":
                raise
        with self._second_turn:
            for other in self._running.copy():
                with other:
                    pass
            return self._track(work)

    def _track(self, work: Callable[[], T]) -> T:
        with (running := threading.Lock()):
            self._running.add(running)
            try:
                return work()
            finally:
                self._running.discard(running)


class _Call(NamedTuple):
    work: Callable[[], object]
    deadline: float
    reply: SimpleQueue[object]


class TimeLimit:
    """Stops waiting for a call. Python cannot stop the call itself, so later ones queue behind it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._calls = SimpleQueue[_Call | None]()
        self._worker = threading.Thread()
        self._starting = threading.Lock()
        weakref.finalize(self, self._calls.put, None)

    def __call__(self, work: Callable[[], object]) -> object:
        with self._starting:
            # It is also gone after a fork.
            if not self._worker.is_alive():
                self._worker = threading.Thread(target=_serve, args=[self._calls], daemon=True)
                self._worker.start()
        self._calls.put(call := _Call(work, monotonic() + self._seconds, SimpleQueue()))
        try:
            outcome = call.reply.get(timeout=self._seconds)
        except Empty:
            raise fail(
                "timeout", f"The computation ran past the limit of {self._seconds:g} seconds."
            ) from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _serve(calls: SimpleQueue[_Call | None]) -> None:
    while call := calls.get():
        try:
            if monotonic() < call.deadline:
                call.reply.put(call.work())
        except Exception as failure:
            call.reply.put(failure)
