"""The thread that waits for the disk. An executor's hand-over costs about as much as a small commit."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class WriterThread:
    """Runs one piece of work at a time: the caller awaits each before it gives the next."""

    def __init__(self) -> None:
        self._work: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._under_way: SimpleQueue[None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="towline-writer", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Return once the work has begun, so that the loop's next steps overlap the wait for the disk.

        A busy loop would otherwise keep the interpreter, and the work would begin only when it fell idle.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._work.put((work, done))
        self._under_way.get()
        return done

    def close(self) -> None:
        self._work.put(None)
        self._thread.join()

    def _serve(self) -> None:
        for work, done in iter(self._work.get, None):
            self._under_way.put(None)
            try:
                result = work()
            except Exception as error:
                done.get_loop().call_soon_threadsafe(done.set_exception, error)
            else:
                done.get_loop().call_soon_threadsafe(done.set_result, result)
