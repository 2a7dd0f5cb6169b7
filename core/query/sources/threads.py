"""DuckDB has one thread count for all of its connections, and most work here needs it to be 1.

Float sums and tied sorts differ from run to run on more threads. Exact sums do not, so they may have more
while nothing else runs.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MOST = min(os.cpu_count() or 1, 4)


class Threads:
    def __init__(self, set_count: Callable[[int], object]) -> None:
        self._set_count = set_count
        self._count = 1
        self._running = self._waiting = 0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, *, parallel: bool = False) -> Iterator[None]:
        """Unless `parallel`, the block runs on one thread, after the parallel work under way has ended."""
        with self._changed:
            # Parallel work does not join ahead of a waiter, which could otherwise wait for ever.
            if self._count > 1 and self._running and (self._waiting or not parallel):
                self._waiting += 1
                try:
                    self._changed.wait_for(lambda: self._count == 1 or not self._running)
                finally:
                    self._waiting -= 1
            wanted = MOST if parallel and not self._waiting else 1
            if not self._running and wanted != self._count:
                self._set_count(wanted)
                self._count = wanted
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                if self._waiting:
                    self._changed.notify_all()
