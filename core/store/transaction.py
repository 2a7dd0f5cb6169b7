"""What an operation receives: a connection, the time, and the caller."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json
from sqlalchemy import Table

from towline.core.base.caller import Caller
from towline.core.base.config import Config
from towline.core.base.services import Services
from towline.core.store.database import RELEASE, SAVEPOINT, UNDO
from towline.core.store.sql import Compiled, DialectName, EarlyRead, Query, Sql, insert_of

R = TypeVar("R")

SWEEP_ROWS = 1_000
"""The limit of a statement given to `Tx.sweep`."""
ROWS_PER_INSERT = 20
SPARE_PAGES = 256
"""SQLite keeps this many free pages for reuse, and gives back up to as many in one step."""

# The counters in which `timekeeping` records the clock's jumps.
DOUBTED = "clock_doubted"
HIGHEST_TRUSTED = "clock_highest_trusted"
AHEAD = "clock_ahead"
LEFT_AT = "clock_left_at"


class TransactionLost(BaseException):
    """SQLite has dropped the transaction, as it may on a full disk. No work may catch this and carry on."""


@dataclass(slots=True)
class Batch:
    """One database transaction, shared by the operations that commit together."""

    cursor: Any
    dialect: DialectName
    config: Config
    services: Services
    now: int
    counters: dict[str, int]
    writable: bool
    is_outage: Callable[[Exception], bool]
    wrote: bool = False
    jump: int = 0
    """How far the clock has jumped since the last write."""
    events: list[tuple[int, int, str, str, str, str]] = field(default_factory=list)
    """Rows for the table of events."""
    topics: set[str] = field(default_factory=set)
    earlier_counters: list[tuple[str, int]] = field(default_factory=list)
    """Each counter's value before each change to it, so that the change can be undone."""
    memos: dict[str | None, dict[Hashable, Any]] = field(default_factory=dict)
    """By the name of the table that each depends on."""


class Mark(NamedTuple):
    """How many events and changes to counters a batch had when a unit of work began."""

    events: int
    counter_changes: int


@dataclass(slots=True)
class Wait:
    """One call's wait, which lasts over every run of its operation."""

    ticket: str
    """Names this call, so that an operation can keep its place in a queue."""
    seconds_left: float
    topics: tuple[str, ...] | None = None
    retry_at: int | None = None


class Tx:
    __slots__ = (
        "_batch",
        "_open",
        "_wanted",
        "caller",
        "config",
        "dialect",
        "now",
        "services",
        "unfinished",
        "wait",
    )

    def __init__(self, batch: Batch, caller: Caller) -> None:
        self._batch = batch
        self._open = self._wanted = 0
        self.caller = caller
        self.config = batch.config
        self.services = batch.services
        self.dialect = batch.dialect
        self.now = batch.now
        self.unfinished = False
        """A periodic task that sets this has more to do, and soon runs again."""
        self.wait: Wait | None = None
        """Set in every run of a call that asked to wait, the last one too."""

    def run(self, sql: Sql, /, **parameters: Any) -> int:
        """Run a statement and return how many rows it changed."""
        if self.dialect == "postgresql" and (compiled := sql.compiled(self.dialect)).changes_one_row:
            self._before_writing(compiled)
            self._batch.cursor.send(compiled.text, parameters)
            return 1
        wrote = self._batch.wrote
        changed: int = self._execute(sql, parameters).rowcount
        # A batch that changed nothing is committed without a sync.
        self._batch.wrote = wrote or changed != 0
        return changed

    def send(self, sql: Sql, changed: Sequence[Any] | None = None, /, **parameters: Any) -> None:
        """`run` without the count. On PostgreSQL this costs no round trip.

        If `changed` has every row that it changes, reads that depend only on other rows need not be repeated.
        """
        if self.dialect == "postgresql":
            self._before_writing(compiled := sql.compiled(self.dialect))
            self._batch.cursor.send(compiled.text, parameters, changed)
        else:
            self.run(sql, **parameters)

    def sweep(self, sql: Sql, /, **parameters: Any) -> None:
        """Delete up to `SWEEP_ROWS` old rows. If there may be more, the periodic task soon runs again."""
        self.unfinished |= self.run(sql, **parameters) >= SWEEP_ROWS

    def give_back_disk(self) -> None:
        """Shrink SQLite's file by some of the space that deletions freed. PostgreSQL sees to its own."""
        if self.dialect != "sqlite":
            return
        cursor = self._batch.cursor
        [(free,)] = cursor.execute("PRAGMA freelist_count").fetchall()
        for _ in range(min(free - SPARE_PAGES, SPARE_PAGES)):
            self._batch.wrote = True
            cursor.execute("PRAGMA incremental_vacuum(1)").fetchall()
        [(left,)] = cursor.execute("PRAGMA freelist_count").fetchall()
        self.unfinished = SPARE_PAGES < left < free

    def run_many(self, sql: Sql, rows: Iterable[Mapping[str, Any]]) -> None:
        self._before_writing(compiled := sql.compiled(self.dialect))
        self._batch.cursor.send_many(compiled.text, rows)

    def run_tuples(self, sql: Sql, rows: Iterable[Sequence[Any]]) -> None:
        """`run_many` with each row's values by position, in the order of the table's columns."""
        self._before_writing(compiled := sql.compiled(self.dialect, positional=True))
        self._batch.cursor.send_many(compiled.text, rows)

    def run_in_bulk(self, sql: Sql, rows: Sequence[Sequence[Any]]) -> None:
        """`run_tuples` for a `bulk_insert` or a `bulk_upsert`. No two of the rows may have the same key."""
        self.run_tuples(sql, [[to_json(rows).decode()]] if self.dialect == "postgresql" else rows)

    def insert(self, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Insert whole rows. Many in one statement take half the time of as many statements."""
        for start in range(0, len(rows), ROWS_PER_INSERT):
            group = rows[start : start + ROWS_PER_INSERT]
            if len(group) == ROWS_PER_INSERT:
                self.run_tuples(insert_of(table, ROWS_PER_INSERT), [tuple(chain(*group))])
            else:
                self.run_tuples(insert_of(table, 1), group)

    def all(self, query: Query[R], /, **parameters: Any) -> list[R]:
        return list(map(query.read, self._execute(query, parameters).fetchall()))

    def first(self, query: Query[R], /, **parameters: Any) -> R | None:
        """The first row, or None if there is no row or its only column is null."""
        rows = self._execute(query, parameters).fetchall()
        return query.read(rows[0]) if rows else None

    def one(self, query: Query[R], /, **parameters: Any) -> R:
        """The row of a statement that always has exactly one, such as a count."""
        [values] = self._execute(query, parameters).fetchall()
        return query.read(values)

    def all_once(self, query: Query[R], table: Table, /, **parameters: Any) -> list[R]:
        """`all` for a query of one table that a transaction makes again and again. Do not change the list."""
        known, key = self.memo(table), (query, repr(parameters))
        if key not in known:
            known[key] = self.all(query, **parameters)
        rows: list[R] = known[key]
        return rows

    def early(self, read: EarlyRead) -> Any:
        """`first` for a read that was given to `Store.write`, which may have been fetched already."""
        rows = self._execute(read.query, read.parameters).fetchall() if read.rows is None else read.rows
        return read.query.read(rows[0]) if rows else None

    def expect(self, *reads: Callable[[], object]) -> None:
        """Say which reads will soon be made, so that on PostgreSQL they all take one round trip.

        Each function is run as far as its first query, and must only read. This never changes an answer.
        """
        if self.dialect == "postgresql":
            self._batch.cursor.expect(reads)

    def memo(self, table: Table) -> dict[Hashable, Any]:
        """A place for what was worked out from one table. It lasts until that changes, or the commit."""
        return self._batch.memos.setdefault(table.name, {})

    @property
    def trusted_now(self) -> int:
        """`now`, less the time that a wrong clock may have skipped. Measure by this what may be deleted."""
        return self._batch.now - self.counter(DOUBTED)

    @property
    def highest_trusted_now(self) -> int:
        """The same, but it never runs back: retention has deleted nothing that was due after this."""
        return max(self.trusted_now, self.counter(HIGHEST_TRUSTED))

    @property
    def clock_was_ahead(self) -> int:
        """How far the clock was set back, for as long as records may be dated that far ahead. Usually 0."""
        return self.counter(AHEAD)

    def counter(self, name: str) -> int:
        """A counter's value. This costs no statement."""
        return self._batch.counters.get(name, 0)

    def set_counter(self, name: str, value: int) -> None:
        """Counters are stored with the commit, and undone with the work that changed them."""
        batch = self._batch
        assert batch.writable, "a read cannot change a counter"
        batch.wrote = True
        batch.earlier_counters.append((name, batch.counters.get(name, 0)))
        batch.counters[name] = value

    def next_id(self, name: str, at_least: int = 0) -> int:
        """Advance a counter. No number is committed twice."""
        value = max(self._batch.counters.get(name, 0) + 1, at_least)
        self.set_counter(name, value)
        return value

    def serial(self) -> int:
        """A number above every earlier one and at least `now`, so that a restore cannot reissue it."""
        if ahead := self._batch.counters.get(AHEAD):
            # Serials are ahead of the clock. They go on growing with it, at half its pace until it is level.
            return self.next_id("serial", max(self.now, (self.now + ahead + self.counter(LEFT_AT)) // 2))
        return self.next_id("serial", self.now)

    def emit(self, kind: str, subject: str, /, **data: Any) -> None:
        """Log an event such as `lease.granted`, and wake the topics `events` and `lease.granted`."""
        row = (self.serial(), self.now, kind, self.caller.id, subject, to_json(data).decode())
        self._batch.events.append(row)
        self._batch.topics.update(("events", kind))

    def wake(self, topic: str) -> None:
        """Once this commits, wake whoever waits for the topic, on every replica."""
        self._batch.topics.add(topic)

    @property
    def may_wait(self) -> bool:
        return self.wait is not None and self.wait.seconds_left > 0

    def wait_for(self, *topics: str, retry_at: int | None = None) -> None:
        """If the call may still wait, hold back its answer and run it again on a topic or at a time."""
        if self.wait is not None and self.may_wait:
            self.wait.topics, self.wait.retry_at = topics, retry_at

    def is_outage(self, error: Exception) -> bool:
        """Whether the database is unwell, as opposed to the work being wrong."""
        return self._batch.is_outage(error)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo the block's changes to tables and counters, and its events, if it raises."""
        mark, batch = self.enter(), self._batch
        try:
            # Even a read that fails spoils PostgreSQL's transaction. Only a batch of writes then runs again.
            if self.dialect == "postgresql" and not (batch.writable and batch.cursor.holds_back):
                self.open_savepoints()
            yield
        except Exception as error:
            if self.dialect == "sqlite" and batch.writable and not batch.cursor.connection.in_transaction:
                raise TransactionLost from error
            self.leave(undo_to=mark)
            raise
        self.leave()

    def enter(self) -> Mark:
        """Begin a unit of work. Its savepoint is only made if it writes."""
        self._wanted += 1
        return Mark(len(self._batch.events), len(self._batch.earlier_counters))

    def leave(self, undo_to: Mark | None = None) -> None:
        self._wanted -= 1
        if undo_to is not None:
            self._batch.memos.clear()
            del self._batch.events[undo_to.events :]
            while len(self._batch.earlier_counters) > undo_to.counter_changes:
                name, value = self._batch.earlier_counters.pop()
                self._batch.counters[name] = value
        if self._open > self._wanted:
            self._open -= 1
            if undo_to is not None:
                self._batch.cursor.send(UNDO)
            self._batch.cursor.send(RELEASE)

    def open_savepoints(self) -> None:
        while self._open < self._wanted:
            self._batch.cursor.send(SAVEPOINT)
            self._open += 1

    def _before_writing(self, statement: Compiled) -> None:
        assert self._batch.writable, "a read cannot write"
        self._batch.wrote = True
        self._batch.memos.pop(statement.writes_to, None)
        if self._open < self._wanted:
            self.open_savepoints()

    def _execute(self, sql: Sql, parameters: dict[str, Any]) -> Any:
        compiled = sql.compiled(self.dialect)
        if compiled.writes_to:
            self._before_writing(compiled)
        for name in compiled.json_lists:
            parameters[name] = to_json(parameters[name]).decode()
        if sql.depends_on and self.dialect == "postgresql":
            return self._batch.cursor.execute(compiled.text, parameters, depends_on=sql.depends_on)
        return self._batch.cursor.execute(compiled.text, parameters)
