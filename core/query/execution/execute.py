"""Runs a plan on the tables that its scope holds."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

from towline.core.query.execution.statement import Statement
from towline.core.query.execution.terms import Parameter, Term, fraction_of
from towline.core.query.language.answers import fail, reject
from towline.core.query.planning.filters import plain_number
from towline.core.query.planning.hashes import EXACT_IN_JSON, digest, portable
from towline.core.query.planning.plan import Column, Condition, JoinStep, Plan, plans_of
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.databases.tables import RemoteTable
from towline.core.query.sources.model import Table

Restrictions = Mapping[str, Condition]

MAX_FACTS = 64
"""How many answers to `look_up` are kept for one version of a table."""

_FACTS: WeakKeyDictionary[Table, dict[tuple[Parameter, ...], Sequence[Sequence[Any]]]] = WeakKeyDictionary()


class Rows(NamedTuple):
    rows: Sequence[Sequence[Any]]
    total: int


class _Selected(NamedTuple):
    rows: Sequence[Sequence[Any]]
    outputs: list[Term]
    total: int
    fetched: Sequence[str] = ()
    """The hash of what each statement brought from a database."""


def data_hash(scope: Scope, sources: list[str], restrictions: Restrictions) -> str:
    """Covers the rows that the caller could see, without showing what restricted them.

    Of a table that stays in its database it covers what was fetched, so the plan must have been run.
    """
    hashes = {source: scope.table(source).data_hash for source in sources}
    hashes |= {source: digest(scope.fetched) for source in remote_sources(scope, sources)}
    for source, restriction in restrictions.items():
        hashes[source] = digest({"table": hashes[source], "rows": restriction})
    return digest(hashes)


def remote_sources(scope: Scope, sources: Iterable[str]) -> list[str]:
    return [source for source in sources if isinstance(scope.table(source), RemoteTable)]


def _remembered(
    table: Table, key: tuple[Parameter, ...], find: Callable[[], Sequence[Sequence[Any]]]
) -> Sequence[Sequence[Any]]:
    facts = _FACTS.setdefault(table, {})
    if (rows := facts.get(key)) is None:
        if len(facts) >= MAX_FACTS:
            facts.clear()
        rows = facts[key] = find()
    return rows


def look_up(
    scope: Scope, table: Table, sql: str, parameters: Sequence[Parameter] = ()
) -> Sequence[Sequence[Any]]:
    """The rows of a statement that reads only this table, and that many queries share."""
    return _remembered(table, (sql, *parameters), lambda: scope.warehouse.execute(sql, parameters))


def look_up_plan(scope: Scope, plan: Plan, restrictions: Restrictions) -> Sequence[Sequence[Any]]:
    """The same for a plan, whose table may be in a database."""
    key = repr(plan), repr(restrictions.get(plan["source"]))
    return _remembered(scope.table(plan["source"]), key, lambda: _select(scope, plan, restrictions).rows)


def tables_of(scope: Scope, plan: Plan) -> dict[str, Table]:
    return {source: scope.table(source) for source in plan["reads"]}


def _select(scope: Scope, plan: Plan, restrictions: Restrictions, *, all_or_none: bool = False) -> _Selected:
    def finish(statement: Statement, fetched: Sequence[str] = ()) -> _Selected:
        rows = scope.warehouse.execute(statement.sql, statement.parameters, parallel=statement.parallel)
        total = rows[0][-1] if rows and statement.counts else len(rows)
        if statement.rows.extract and statement.rows.extract.total is not None:
            total = statement.rows.extract.total
        return _Selected(rows, statement.outputs, total, fetched)

    if not remote_sources(scope, plan["reads"]):
        tables = tables_of(scope, plan)
        return finish(Statement(plan, tables, restrictions, partial(look_up, scope), as_0_1_0=scope.as_0_1_0))
    # A process that reads only files has no need to import SQLAlchemy.
    from towline.core.query.execution.remote.fetching import Fetched

    with closing(Fetched(scope, plan, restrictions, all_or_none=all_or_none)) as found:
        found.fetch()
        return finish(
            Statement(plan, found.tables, restrictions, partial(look_up, scope), found.extracts), found.hashes
        )


def execute(scope: Scope, plan: Plan, restrictions: Restrictions, *, as_json: bool = True) -> Rows:
    """Without `as_json`, the rows are for a function: numbers stay numbers, and too many may give none."""
    for part in plans_of(plan):
        if "joins" in part:
            _check_joins(scope, part, restrictions)
    rows, outputs, total, fetched = _select(scope, plan, restrictions, all_or_none=not as_json)
    scope.fetched += fetched
    writers = [
        _writer(column, term, plan["time_zone"]) if as_json or term.type not in ("exact", "float") else None
        for column, term in zip(plan["columns"], outputs, strict=True)
    ]
    if not rows and "offset" in plan:
        first_page: Plan = {**plan, "limit": 1}
        del first_page["offset"]
        total = execute(scope, first_page, restrictions).total
    if not as_json and not any(writers):
        return Rows(rows, total)
    written = [
        [
            write(cell) if write and cell is not None else cell
            for write, cell in zip(writers, row, strict=False)
        ]
        for row in rows
    ]
    return Rows(written, total)


def _check_joins(scope: Scope, plan: Plan, restrictions: Restrictions) -> None:
    rows = Statement(plan, tables_of(scope, plan), restrictions).rows
    for step in plan["joins"]:
        table, statement = scope.table(step["source"]), rows.repeated_key(step)
        if (
            _has_repeated_key(scope, table, step, restrictions)
            if isinstance(table, RemoteTable)
            else look_up(scope, table, *statement)
        ):
            raise reject(
                "join_would_multiply",
                f"{step['source']} has several rows with one {' and '.join(step['on'].values())}, so the "
                f"join {step['path'][-1]} would count rows twice. Declare it from the other side.",
            )


def _has_repeated_key(scope: Scope, table: RemoteTable, step: JoinStep, restrictions: Restrictions) -> bool:
    types, keys = {field.name: field.type for field in table.fields}, sorted(set(step["on"].values()))
    primary = [name for name in types if table.column(name).key_rank and not table.relation.has_heirs]
    # Two texts that differ in a database may be one once they are composed.
    if primary and all(name in keys and types[name] != "text" for name in primary):
        return False
    groups = [Column(name=f"key {name}", type=types[name], field=[name]) for name in keys]
    commonest: Plan = {
        "kind": "query",
        "source": table.name,
        "reads": {table.name: keys},
        "columns": [*groups, Column(name="rows", type="integer", measure={"aggregation": "count"})],
        "filter": {"and": [{"column": [name], "op": "is_not_null"} for name in keys]},
        "order": [{"column": ["rows"], "order": "desc"}],
        "limit": 1,
        "time_zone": "UTC",
    }
    return any(row[len(keys)] > 1 for row in look_up_plan(scope, commonest, restrictions))


def _writer(column: Column, term: Term, zone: str) -> Callable[[Any], Any] | None:
    match column["type"]:
        case "integer":
            return lambda value: portable(int(value))
        case "float":
            return _figure if "measure" in column else portable
        case "decimal" if "measure" in column and (percent := column["measure"].get("percentile")):
            places = term.scale - fraction_of(percent).scale
            return lambda value: _at_least(value, places)
        case "decimal":
            return portable
        case "date":
            return date.isoformat
        case "timestamp" if term.utc:
            return lambda value: _instant(value, zone)
        case "timestamp":
            return datetime.isoformat
    return None


def _figure(value: float | Decimal) -> Any:
    if not math.isfinite(value):
        raise fail("out_of_range", "A figure in this result is too large for a 64-bit float.")
    if isinstance(value, Decimal) and abs(value) >= EXACT_IN_JSON:
        return plain_number(value)
    return portable(float(value))


def _at_least(value: Decimal, places: int) -> str:
    """Without the zeros that interpolation added to the column's own places."""
    whole, _, fraction = plain_number(value).partition(".")
    return f"{whole}.{fraction.ljust(places, '0')}".rstrip(".")


def _instant(value: datetime, zone: str) -> str:
    try:
        return value.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).isoformat().replace("+00:00", "Z")
    except OverflowError:
        return f"{value.isoformat()}Z"
