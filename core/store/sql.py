"""SQLAlchemy Core statements, compiled once per database and then run straight on the driver."""

import re
from collections import namedtuple
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Boolean, ColumnElement, Table, bindparam, cast, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from towline.core.store.schema import Int

DialectName = Literal["sqlite", "postgresql"]

_DIALECTS: dict[DialectName, Any] = {
    "sqlite": sqlite.dialect(paramstyle="named"),
    "postgresql": postgresql.psycopg.dialect(),  # type: ignore[no-untyped-call]
}


class Compiled(NamedTuple):
    text: str
    writes: bool
    row: Callable[[Iterable[Any]], Any]
    json_lists: tuple[str, ...]


class _InlineConstants(SQLCompiler):
    """Writes constants into the text, where the planner can match them to partial indexes."""

    json_lists: tuple[str, ...] = ()

    def visit_bindparam(self, bindparam: Any, *args: Any, **kw: Any) -> Any:
        kw["literal_binds"] = not bindparam.required
        return super().visit_bindparam(bindparam, *args, **kw)  # type: ignore[no-untyped-call]


_COMPILERS = {
    name: type("Compiler", (_InlineConstants, dialect.statement_compiler), {})
    for name, dialect in _DIALECTS.items()
}


class Sql(dict[DialectName, Compiled]):
    """A statement, built once. Whatever varies, and all that a caller sent, goes in as a `bindparam`.

    Where the two databases differ, pass a function from the database's name to the statement.
    """

    def __init__(self, clause: ClauseElement | Callable[[DialectName], ClauseElement]) -> None:
        self._clause = clause

    def __missing__(self, name: DialectName) -> Compiled:
        clause = self._clause if isinstance(self._clause, ClauseElement) else self._clause(name)
        compiler = _COMPILERS[name](_DIALECTS[name], clause)
        columns = getattr(clause, "exported_columns", {}).keys()
        row = namedtuple("row", columns, rename=True)  # type: ignore[misc]
        self[name] = Compiled(compiler.string, clause.is_dml, row._make, compiler.json_lists)
        return self[name]


@cache
def for_tuples(insert: str, dialect: DialectName, count: int) -> str:
    """The text of an insert of one row by name, as that of `count` rows by position."""
    named, positional = (r":\w+", "?") if dialect == "sqlite" else (r"%\(\w+\)s", "%s")
    head, rest = insert.split(" VALUES ")
    if dialect == "sqlite":
        # A failure undoes the whole savepoint, so the statement need not keep its own copy of each page.
        head = head.replace("INSERT", "INSERT OR FAIL", 1)
    row, *conflict = rest.partition(" ON CONFLICT ")
    return f"{head} VALUES {', '.join([re.sub(named, positional, row)] * count)}{''.join(conflict)}"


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


def by_ids(table: Table, *columns: ColumnElement[Any]) -> Sql:
    """Columns of the rows that `ids` lists, which may be thousands. A row may come more than once."""

    def build(name: DialectName) -> ClauseElement:
        if name == "postgresql":
            return select(*columns).where(one_of(table.c.id, "ids"))
        # For `IN`, SQLite would first build an index of the list.
        ids = _each(bindparam("ids")).table_valued("value")
        return select(*columns).join_from(ids, table, table.c.id == ids.c.value)

    return Sql(build)


def total(column: ColumnElement[Any]) -> ColumnElement[int]:
    """A sum that is an integer on both databases, and 0 over no rows."""
    return cast(func.coalesce(func.sum(column), 0), Int)


def upsert(table: Table, changes: Callable[[Any], dict[str, Any]] | None = None) -> Sql:
    """Insert a whole row. If its primary key exists, set `changes(new row)`, or without that do nothing."""

    def build(name: DialectName) -> ClauseElement:
        insert = (sqlite.insert if name == "sqlite" else postgresql.insert)(table)
        key = list(table.primary_key)
        if changes is None:
            return insert.on_conflict_do_nothing(index_elements=key)
        return insert.on_conflict_do_update(index_elements=key, set_=changes(insert.excluded))

    return Sql(build)
