"""The open connections: kept between transactions, replaced when they die, and cut when they fall silent."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from towline.core.store.database import Busy, Counters, Database
from towline.core.store.sql import EarlyRead


class Connections:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._idle: dict[bool, list[Any]] = {True: [], False: []}
        self._busy: dict[Any, tuple[float, bool]] = {}

    def begin(
        self, *, writable: bool, slow: bool, known: Counters | None, early: Sequence[EarlyRead]
    ) -> tuple[Any, int, Counters]:
        """Open a transaction, passing over kept connections that have died since their last use."""
        database = self._database
        while True:
            try:
                cursor, kept = self._idle[writable].pop(), True
            except IndexError:
                cursor, kept = database.connect(writable=writable).cursor(), False
            self._busy[cursor] = time.monotonic(), slow
            try:
                return cursor, *database.begin(cursor, writable=writable, known=known, early=early)
            except Busy:
                self.keep(cursor, writable=writable)
                raise
            except Exception as error:
                was_cut = cursor not in self._busy
                self.discard(cursor)
                if was_cut or not kept or not isinstance(error, database.failures):
                    raise

    def keep(self, cursor: Any, *, writable: bool) -> None:
        self._busy.pop(cursor, None)
        self._idle[writable].append(cursor)

    def discard(self, cursor: Any) -> None:
        """Closing a connection undoes its transaction."""
        self._busy.pop(cursor, None)
        with suppress(*self._database.failures):
            cursor.connection.close()

    def cut_older_than(self, seconds: float, slow_seconds: float) -> None:
        now = time.monotonic()
        for cursor, (since, slow) in self._busy.copy().items():
            overdue = now - since > (slow_seconds if slow else seconds)
            if overdue and self._busy.pop(cursor, None) is not None:
                self._database.cut(cursor)

    def close(self) -> None:
        # The writer closes last, because the last connection checkpoints.
        for cursor in (*self._idle[False], *self._idle[True]):
            self.discard(cursor)
