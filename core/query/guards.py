"""Limits on time and memory, where the libraries have none for a single call."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic
from typing import TypeVar

from towline.core.errors import TowlineError
from towline.core.query.answers import fail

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


class TimeLimit:
    """Stops waiting for a call. Python cannot stop the call itself, so only one is ever left to run on."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._busy = threading.Lock()

    def __call__(self, work: Callable[[], T]) -> T:
        deadline, outcome = monotonic() + self._seconds, Future[T]()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as failure:
                outcome.set_exception(failure)
            finally:
                self._busy.release()

        try:
            if not self._busy.acquire(timeout=self._seconds):
                raise TimeoutError
            threading.Thread(target=run, daemon=True).start()
            return outcome.result(deadline - monotonic())
        except TimeoutError:
            raise fail(
                "timeout", f"The computation ran past the limit of {self._seconds:g} seconds."
            ) from None
