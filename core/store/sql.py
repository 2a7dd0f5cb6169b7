"""SQLAlchemy Core statements, compiled once per database and then run straight on the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_type_hints

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Insert,
    Table,
    UpdateBase,
    bindparam,
    cast,
    func,
    insert,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from towline.core.store.schema import Int

DialectName = Literal["sqlite", "postgresql"]

Changes = Callable[[Any], dict[str, Any]]
"""From the row that an upsert was given, to the new values of the row that was there."""

DependsOn = Callable[[dict[str, Any], Any], bool]
"""From a query's parameters and a row of its table, to whether changing the row could change the answer."""

R = TypeVar("R")

_INSERTS: dict[DialectName, Callable[[Table], Any]] = {
    "sqlite": sqlite.insert,
    "postgresql": postgresql.insert,
}
_DIALECTS: dict[tuple[DialectName, bool], Any] = {
    ("sqlite", False): sqlite.dialect(paramstyle="named"),
    ("sqlite", True): sqlite.dialect(paramstyle="qmark"),
    ("postgresql", False): postgresql.psycopg.dialect(),  # type: ignore[no-untyped-call]
    ("postgresql", True): postgresql.psycopg.dialect(paramstyle="format"),  # type: ignore[no-untyped-call]
}
"""By database, and by whether parameters are given by position."""


class Compiled(NamedTuple):
    text: str
    writes_to: str | None
    """The name of the table that it changes, unless it only reads."""
    json_lists: tuple[str, ...]
    """The list parameters that SQLite needs as JSON."""
    changes_one_row: bool
    """It does so or fails, so there is no need to wait for the database's count."""


class _InlineConstants(SQLCompiler):
    """Writes constants into the text, where the planner can match them to partial indexes."""

    json_lists: tuple[str, ...] = ()

    def visit_bindparam(self, bindparam: Any, *args: Any, **kw: Any) -> Any:
        kw["literal_binds"] = not bindparam.required
        return super().visit_bindparam(bindparam, *args, **kw)  # type: ignore[no-untyped-call]


_COMPILERS = {
    name: type("Compiler", (_InlineConstants, dialect.statement_compiler), {})
    for (name, _), dialect in _DIALECTS.items()
}


class Sql:
    """A statement, built once. Whatever varies, and all that a caller sent, goes in as a `bindparam`.

    Where the two databases differ, pass a function from the database's name to the statement.
    """

    depends_on: DependsOn | None = None

    def __init__(self, clause: ClauseElement | Callable[[DialectName], ClauseElement]) -> None:
        self._clause = clause
        self.compiled = cache(self._compile)

    def clause(self, dialect: DialectName) -> ClauseElement:
        return self._clause if isinstance(self._clause, ClauseElement) else self._clause(dialect)

    def _compile(self, dialect: DialectName, positional: bool = False) -> Compiled:
        clause = self.clause(dialect)
        compiler = _COMPILERS[dialect](_DIALECTS[dialect, positional], clause)
        text = compiler.string
        table = clause.table.description if isinstance(clause, UpdateBase) else None
        return Compiled(text, table, compiler.json_lists, _changes_one_row(clause, text))


def _changes_one_row(clause: ClauseElement, text: str) -> bool:
    """An insert of one row, with no condition under which it would be left out."""
    return isinstance(clause, Insert) and not any(
        words in text for words in ("SELECT", "), (", "DO NOTHING", "WHERE", "IGNORE")
    )


class Query(Sql, Generic[R]):
    """A statement that returns rows, with their type: a `NamedTuple`, or for one column that column's type.

    `tests/foundation/test_rows.py` holds each declared type against its statement's columns.

    A query of one table may say which rows it `depends_on`, by columns that never change. Once it is
    expected, a write that names other rows then does not make PostgreSQL read it again.
    """

    def __init__(
        self,
        clause: ClauseElement | Callable[[DialectName], ClauseElement],
        row: type[R],
        depends_on: DependsOn | None = None,
    ) -> None:
        super().__init__(clause)
        self.row = row
        self.depends_on = depends_on

    @cached_property
    def read(self) -> Callable[[Sequence[Any]], R]:
        """Makes a row from the values that the driver returns."""
        if not issubclass(self.row, tuple):
            return itemgetter(0)
        make: Callable[[Sequence[Any]], R] = self.row._make  # type: ignore[attr-defined]
        kinds = get_type_hints(self.row).values()
        booleans = [position for position, kind in enumerate(kinds) if kind in (bool, bool | None)]

        def make_with_booleans(values: Sequence[Any]) -> R:
            # SQLite returns 0 and 1.
            values = list(values)
            for position in booleans:
                if values[position] is not None:
                    values[position] = bool(values[position])
            return make(values)

        return make_with_booleans if booleans else make


@dataclass(slots=True)
class EarlyRead:
    """A read that may be sent along with the start of its transaction, to save a round trip.

    It then misses what the same batch writes before its turn, unless an equal read came first in the batch.
    So it suits a row that only those who make this very read ever write.
    """

    query: Query[Any]
    parameters: dict[str, Any]
    rows: list[Any] | None = None


@cache
def insert_of(table: Table, count: int) -> Sql:
    """Inserts `count` whole rows. A failure undoes the savepoint, so SQLite need not be able to undo each."""
    rows: list[dict[str, Any]] = [
        {column.name: bindparam(f"{column.name}_{row}") for column in table.c} for row in range(count)
    ]
    return Sql(insert(table).values(rows).prefix_with("OR FAIL", dialect="sqlite"))


class one_of(FunctionElement[bool]):
    """`column IN` a list parameter of any length."""

    type = Boolean()
    inherit_cache = False
    _is_implicitly_boolean = True

    def __init__(self, column: ColumnElement[Any], parameter: str) -> None:
        super().__init__(column, bindparam(parameter))


@compiles(one_of)
def _compile_one_of(element: one_of, compiler: Any, **kw: Any) -> str:
    column, parameter = element.clauses
    if compiler.dialect.name == "postgresql":
        return f"{compiler.process(column, **kw)} = ANY({compiler.process(parameter, **kw)})"
    return (
        f"{compiler.process(column, **kw)} IN (SELECT value FROM {compiler.process(_each(parameter), **kw)})"
    )


class _each(FunctionElement[Any]):
    """SQLite's table of a list parameter's items."""

    name = "each"
    inherit_cache = False


@compiles(_each)
def _compile_each(element: _each, compiler: Any, **kw: Any) -> str:
    (parameter,) = element.clauses
    compiler.json_lists = tuple({*compiler.json_lists, parameter.key})
    return f"json_each({compiler.process(parameter, **kw)})"


def by_ids(table: Table, row: type[R], *columns: ColumnElement[Any]) -> Query[R]:
    """Columns of the rows that `ids` lists, which may be thousands. A row may come more than once."""

    def build(name: DialectName) -> ClauseElement:
        if name == "postgresql":
            return select(*columns).where(one_of(table.c.id, "ids"))
        # For `IN`, SQLite would first build an index of the list.
        ids = _each(bindparam("ids")).table_valued("value")
        return select(*columns).join_from(ids, table, table.c.id == ids.c.value)

    return Query(build, row)


def total(column: ColumnElement[Any]) -> ColumnElement[int]:
    """A sum that is an integer on both databases, and 0 over no rows."""
    return cast(func.coalesce(func.sum(column), 0), Int)


def upsert(table: Table, changes: Changes | None = None) -> Sql:
    """Insert a whole row. If its primary key exists, set `changes(new row)`, or without that do nothing."""
    return Sql(lambda name: _on_conflict(_INSERTS[name](table), changes))


def bulk_upsert(table: Table, changes: Changes) -> Sql:
    """The same for `Tx.run_in_bulk`."""
    return Sql(lambda name: _on_conflict(_in_bulk(table, name), changes))


def bulk_insert(table: Table) -> Sql:
    return Sql(lambda name: _in_bulk(table, name))


def _in_bulk(table: Table, name: DialectName) -> Any:
    """PostgreSQL gets all the rows in one statement, as a JSON list."""
    statement = _INSERTS[name](table)
    if name == "sqlite":
        return statement
    row = func.json_array_elements(cast(bindparam("rows"), postgresql.JSON)).column_valued()
    values = (cast(row.op("->>")(place), column.type) for place, column in enumerate(table.c))
    return statement.from_select(table.c, select(*values))


def _on_conflict(statement: sqlite.Insert | postgresql.Insert, changes: Changes | None) -> ClauseElement:
    key = list(statement.table.primary_key)
    if changes is None:
        return statement.on_conflict_do_nothing(index_elements=key)
    return statement.on_conflict_do_update(index_elements=key, set_=changes(statement.excluded))
