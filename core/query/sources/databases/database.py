"""A connection to a database, with one read-only transaction at a time. Each engine has a subclass."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, ClassVar, NamedTuple, Self

from sqlalchemy import ColumnElement, Dialect, Select, func
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from towline.core.query.sources.model import FieldType, SourceError

CONNECT_SECONDS = 5

Sql = ColumnElement[Any]
Row = Sequence[Any]


class Column(NamedTuple):
    name: str
    type: FieldType
    stored_as: str
    """The engine's name for its type."""
    scale: int | None = 0
    """A decimal's places, or None if each value has its own."""
    utc: bool = False
    key_rank: int | None = None
    """Its place in the primary key."""
    collation: str | None = None


class Relation(NamedTuple):
    """A table or a view."""

    names: tuple[str, ...]
    """Its schema and its name, after its catalog if it has one."""
    columns: tuple[Column, ...]
    """Those that the user may read."""
    version: Hashable = None
    """Different whenever the rows may be. None if the engine cannot tell without reading them."""
    has_heirs: bool = False
    """Whether it includes the rows of tables that inherit from it, which its primary key does not cover."""


class ForeignKey(NamedTuple):
    to: str
    """The other table, as `tables` lists it."""
    on: dict[str, str]


class CastTo(FunctionElement[Any]):
    """A cast to a type of one engine's own. SQLAlchemy's `cast` silently drops some on MariaDB."""

    def __init__(self, value: Sql, type_name: str) -> None:
        super().__init__(value)
        self.type_name = type_name


@compiles(CastTo)
def _write_cast(cast: CastTo, compiler: SQLCompiler, **options: Any) -> str:
    return f"CAST({compiler.process(cast.clauses, **options)} AS {cast.type_name})"


def unreachable() -> SourceError:
    return SourceError(
        "Cannot connect to the database. Check that it is up, and the URL's host, database, user and "
        "password.",
        code="network_error",
    )


def too_slow() -> SourceError:
    return SourceError(
        "The database took too long to answer. Try again, or narrow the query.", code="timeout"
    )


def refused(reason: str) -> SourceError:
    return SourceError(f"The database refused ({reason}).", code="source_refused")


def no_such_table() -> SourceError:
    return SourceError("The database has no such table or view that its user may read. Check `table`.")


def changed() -> SourceError:
    return SourceError("The table changed while it was being read. Try again.", code="source_changing")


def out_of_range() -> SourceError:
    return SourceError("A value in this query is out of range for its type.", code="out_of_range")


class Database(ABC):
    """Connects on first use. A driver's messages hold hosts, users and cells, so none is passed on."""

    dialect: ClassVar[Dialect]
    driver_errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, url: str, timeout_seconds: float) -> None:
        """All the statements of a transaction together may take `timeout_seconds`."""
        self._url = url
        self._timeout_seconds = self._seconds_left = timeout_seconds
        self._connected = self._begun = self._running = self._given_up = False
        self.failure: SourceError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def describe(self, table: str) -> Relation:
        """`table` is written as in a source's config."""
        relation = self._describe(table.split("."))
        if not relation.columns:
            raise no_such_table()
        return relation

    def select(self, statement: Select[*tuple[Any, ...]]) -> Generator[Row]:
        compiled = statement.compile(dialect=self.dialect, compile_kwargs={"render_postcompile": True})
        values = compiled.params
        return self.rows(str(compiled), [values[name] for name in compiled.positiontup or ()])

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> Generator[Row]:
        """The rows of a statement, as they arrive. Read them all before the next one."""
        with self.working():
            yield from self._rows(sql, parameters)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The block has the transaction and what is left of the time. After a failure, so does no other."""
        if self.failure or self._given_up:
            raise self.failure or too_slow()
        started, timer = monotonic(), threading.Timer(self._seconds_left, self.give_up)
        timer.daemon = True
        timer.start()
        self._running = True
        try:
            if not self._begun:
                self._begun = True
                self._connect_and_begin()
                if self._given_up:
                    raise too_slow()
            yield
        except self.driver_errors as error:
            self.failure = too_slow() if self._given_up else self._explain(error)
            raise self.failure from None
        except SourceError as error:
            self.failure = error
            raise
        except BaseException:
            self.give_up()
            raise
        finally:
            timer.cancel()
            self._seconds_left -= monotonic() - started
            self._running = False

    def _connect_and_begin(self) -> None:
        if self._connected:
            try:
                self._begin()
                return
            except self.driver_errors:
                if self._given_up:
                    raise
                # The database may have dropped the connection since its last transaction.
                self.close()
        self._connect()
        self._connected = True
        self._begin()

    def renew(self) -> bool:
        """Ends the transaction, and says whether the connection can have another."""
        # With no time left, a cancellation may be on its way, and must not meet a later statement.
        if self.failure or self._given_up or self._running or self._seconds_left <= 0:
            return False
        if self._begun:
            self._seconds_left = CONNECT_SECONDS
            with suppress(SourceError), self.working():
                self._roll_back()
        if self.failure or self._seconds_left <= 0:
            return False
        self._begun, self._seconds_left = False, self._timeout_seconds
        return True

    def give_up(self) -> None:
        """Stops the running statement at the engine. Any thread may call it."""
        self._given_up = True
        with suppress(OSError, *self.driver_errors):
            self._cancel()

    def close(self) -> None:
        with suppress(OSError, *self.driver_errors):
            self._end()

    @abstractmethod
    def tables(self) -> list[str]:
        """The tables and views that the user may read, written as in a source's config."""

    @abstractmethod
    def foreign_keys(self, relation: Relation) -> list[ForeignKey]: ...

    @abstractmethod
    def _describe(self, names: list[str]) -> Relation: ...

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None: ...

    @abstractmethod
    def _rows(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]: ...

    @abstractmethod
    def _cancel(self) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...

    @abstractmethod
    def _explain(self, error: Exception) -> SourceError: ...

    # What follows is all that the compiler needs to know of an engine.

    @abstractmethod
    def value(self, column: Column, stored: Sql) -> Sql:
        """A cell as Towline reads it. Two texts are equal only if their characters are."""

    @abstractmethod
    def is_indexable(self, column: Column) -> bool:
        """Whether the stored cell passes every test that its value does. For text, only equality counts."""

    def in_order(self, text: Sql) -> Sql:
        """The same text, ordered by code point."""
        return text

    def sorted(self, value: Sql, direction: str) -> list[Sql]:
        """Keys for ORDER BY that put empty values last."""
        return [(value.desc() if direction == "desc" else value.asc()).nulls_last()]

    def summable(self, column: Column, value: Sql) -> Sql:
        """The same exact number, in a type whose sums cannot overflow."""
        return value

    def as_summable_integer(self, whole_float: Sql) -> Sql:
        """Of up to 63 bits. A cast straight to a decimal would keep only the digits that are printed."""
        return CastTo(whole_float, "BIGINT")

    def count_empty(self, value: Sql) -> Sql:
        """How many of a group's rows have no value."""
        return func.count() - func.count(value)

    def spoilt_sum(self, column: Column, stored: Sql) -> Sql | None:
        """True of a group in which some stored cell is not its value, if their sum can show that."""
        return None

    @abstractmethod
    def offset_at(self, moment: Sql, edges: Sequence[int], offsets: Sequence[int]) -> Sql:
        """The first offset between the first two edges, and so on. Null outside them. All in seconds."""

    @abstractmethod
    def has_other_than(self, text: Sql, characters: str) -> Sql:
        """Whether text has a character outside these ranges, which include all of ASCII but NUL."""

    @abstractmethod
    def contains(self, text: Sql, lower_case: str) -> Sql:
        """Ignores case. It needs to be right only where `text` is ASCII."""

    @abstractmethod
    def later(self, moment: Sql, seconds: Sql) -> Sql: ...

    @abstractmethod
    def period(self, moment: Sql, grain: str) -> Sql:
        """Any value that is the same for just the dates or times in one period. Weeks start on Monday."""
