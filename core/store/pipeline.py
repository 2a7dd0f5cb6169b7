"""A PostgreSQL cursor that saves round trips, so that operations need not be written to.

Statements whose answers nobody needs are held back, and travel with the next one whose answer is needed.
So do reads that an operation says it will soon make.
The writer's reads are remembered until it changes a table that they name, or another replica writes.
An expected read that knows which rows it depends on outlasts a change to other rows.
"""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import psycopg

from towline.core.store.database import RELEASE, SAVEPOINT, UNDO, UnknownCulprit
from towline.core.store.schema import metadata
from towline.core.store.sql import DependsOn

REMEMBERED_SECONDS = 5
"""So that a change made by hand is soon seen."""
MAX_REMEMBERED_ROWS = 5_000


class Spoilt(UnknownCulprit, psycopg.InternalError):
    """It is one of the database's failures too, which no work may catch and carry on from."""


class _NotKnownYet(BaseException):
    """Ends a function that is only run to learn which read it makes."""


class _Held(NamedTuple):
    text: str
    parameters: Any


class _Answer(NamedTuple):
    rows: list[Any]

    def fetchall(self) -> list[Any]:
        return self.rows


@lru_cache(maxsize=2_048)
def _tables_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text)).intersection(metadata.tables)


class PipelinedCursor(psycopg.Cursor[Any]):
    def __init__(self, connection: psycopg.Connection[Any], **options: Any) -> None:
        super().__init__(connection, **options)
        self.holds_back = True
        """Turned off to learn which statement it is that fails."""
        self._held: list[_Held] = []
        self._expected: dict[tuple[str, str], Any] = {}
        """The parameters of each read that will soon be made, by its text and by how they are written."""
        self._is_noting = False
        self._depends_on: dict[tuple[str, str], Callable[[Any], bool]] = {}
        """For this transaction's expected reads, whether a change to a row could change the answer."""
        self._culprit: UnknownCulprit | None = None
        self._answers: dict[str, dict[str, _Answer]] | None = None
        """By a read's text, and then by its parameters."""
        self._rows_remembered = 0
        self._forget_at = 0.0

    def start_remembering(self, *, others_wrote: bool) -> None:
        """For a transaction that holds the write lock, so that only it can change an answer."""
        now = time.monotonic()
        self._expected, self._depends_on = {}, {}
        if others_wrote or now > self._forget_at or self._rows_remembered > MAX_REMEMBERED_ROWS:
            self._answers, self._rows_remembered, self._forget_at = {}, 0, now + REMEMBERED_SECONDS

    def stop_remembering(self) -> None:
        """For a new snapshot, which remembers nothing until it expects something."""
        self._answers, self._expected, self._depends_on = None, {}, {}

    def expect(self, reads: Iterable[Callable[[], object]]) -> None:
        """Note each function's first query that has no remembered answer."""
        if not self.holds_back:
            return
        if self._answers is None:
            self._answers = {}
        self._is_noting = True
        try:
            for read in reads:
                # A failure is raised again when the read is really made.
                with suppress(_NotKnownYet, Exception):
                    read()
        finally:
            self._is_noting = False

    def send(self, text: str, parameters: Any = None, changed: Sequence[Any] | None = None) -> None:
        self._forget_what_changes(text, changed)
        if text in (UNDO, RELEASE) and (start := self._unsent_savepoint()) is not None:
            # The database need never hear of this savepoint, nor of what is undone.
            if text == UNDO:
                del self._held[start + 1 :]
            else:
                del self._held[start]
        elif text == UNDO:
            self._undo()
        elif self.holds_back:
            self._held.append(_Held(text, parameters))
        else:
            self._execute(text, parameters)

    def send_many(self, text: str, rows: Iterable[Any]) -> None:
        for parameters in rows:
            self.send(text, parameters)

    def execute(
        self, query: Any, params: Any = None, *, depends_on: DependsOn | None = None, **options: Any
    ) -> Any:
        if self._answers is None or params is None or not query.startswith("SELECT"):
            self._forget_what_changes(query)
            return self._execute(query, params, **options)
        key = repr(params)
        if key not in self._answers.get(query, ()):
            self._expected[query, key] = params
            if self._is_noting:
                if depends_on:
                    self._depends_on[query, key] = partial(depends_on, params)
                raise _NotKnownYet
            self._fetch_expected(self._answers)
        return self._answers[query][key]

    def _fetch_expected(self, answers: dict[str, dict[str, _Answer]]) -> None:
        expected, self._expected = self._expected, {}
        reads = [(text, parameters) for (text, _), parameters in expected.items()]
        cursors = self.execute_all(reads, for_others=True) if len(reads) > 1 else [self._execute(*reads[0])]
        for (text, key), cursor in zip(expected, cursors, strict=True):
            rows = cursor.fetchall()
            answers.setdefault(text, {})[key] = _Answer(rows)
            self._rows_remembered += 1 + len(rows)

    def execute_all(
        self, statements: Iterable[tuple[str, Any]], *, for_others: bool = False
    ) -> list[psycopg.Cursor[Any]]:
        """Run what was held back and then these, in one round trip. Return a cursor with each answer.

        If some are `for_others`, a failure is not necessarily that of the code which is running.
        """
        if self._culprit:
            raise self._culprit
        held, self._held = self._held, []
        try:
            with self.connection.pipeline():
                unread = psycopg.Cursor(self.connection)
                for text, same in groupby(held, lambda each: each.text):
                    unread.executemany(text, [each.parameters for each in same])
                return [psycopg.Cursor(self.connection).execute(*each) for each in statements]
        except Exception as error:
            is_own = not for_others and all(each.text in (SAVEPOINT, RELEASE) for each in held)
            was_spoilt = isinstance(error, psycopg.errors.InFailedSqlTransaction)
            if self.connection.closed or (is_own and not was_spoilt):
                raise
            # It is raised again at every later statement, so that no `except` can let a commit follow.
            self._culprit = Spoilt(str(error))
            raise self._culprit from error

    def _execute(self, text: str, parameters: Any, **options: Any) -> psycopg.Cursor[Any]:
        if self._held or self._culprit:
            return self.execute_all([(text, parameters)])[0]
        try:
            return super().execute(text, parameters, **options)
        except psycopg.errors.InFailedSqlTransaction as error:
            # An earlier read failed, with no savepoint to return to.
            raise Spoilt(str(error)) from error

    def _undo(self) -> None:
        """Return to a savepoint that the database knows. Of what is held, only inner savepoints' ends matter.

        The rollback travels alone. psycopg then drops its prepared statements at once, whereas after a
        pipeline it would drop them one statement late, and go on using the one that it had just prepared.
        """
        self._held = [each for each in self._held if each.text == RELEASE]
        if self._held:
            self.execute_all([])
        self._execute(UNDO, None)

    def _forget_what_changes(self, text: str, rows: Sequence[Any] | None = None) -> None:
        """`rows` are all that the statement changes, if they are known."""
        if self._answers and text not in (SAVEPOINT, RELEASE, "COMMIT") and not text.startswith("SELECT"):
            # A statement that names no table, such as a rollback, may change any.
            changed = _tables_in(text) or metadata.tables
            for read in [read for read in self._answers if not _tables_in(read).isdisjoint(changed)]:
                answers = self._answers.pop(read)
                if rows is not None and (kept := self._unchanged(read, answers, rows)):
                    self._answers[read] = kept

    def _unchanged(self, read: str, answers: dict[str, _Answer], rows: Sequence[Any]) -> dict[str, _Answer]:
        kept = {}
        for key, answer in answers.items():
            depends_on = self._depends_on.get((read, key))
            if depends_on and not any(map(depends_on, rows)):
                kept[key] = answer
        return kept

    def _unsent_savepoint(self) -> int | None:
        """Where the innermost open savepoint is, if it is still held back."""
        for position in reversed(range(len(self._held))):
            if self._held[position].text == SAVEPOINT:
                return position
        return None
