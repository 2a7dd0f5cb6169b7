"""A plan's rows, conditions and formulas in a database's SQL, wherever it gives what the local engine does.

Text is the hard part. Towline compares it with its accents composed, and a database as it is stored. So what
depends on that comes with a doubt: a test that is true of any row on which the two might differ.
"""

import operator
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import and_, case, func, literal, literal_column, or_, quoted_name

from towline.core.query.execution import terms
from towline.core.query.execution.extract import FLOAT_STEP, Path
from towline.core.query.planning.filters import MAX_DIGITS
from towline.core.query.planning.plan import MADE, Condition, Expression, JoinStep, Plan, Ref
from towline.core.query.sources.databases.database import CastTo, Column, Database, Sql
from towline.core.query.sources.databases.tables import RemoteTable

ASCII = "\x01-\x7f"
COMPOSED = (
    "\x01-\u02ff\u0388-\u0482\u048a-\u052f\u1e00-\u1f70\u2002-\u20cf\u2100-\u2125\u2190-\u2328\u2400-\u27ff"
    "\u3000-\u3029\u3041-\u3096\u309b-\u30ff\u3400-\u9fff\uac00-\ud7a3\uff00-\uffef\U0001f300-\U0001faff"
)
"""Text of only these characters is composed already. They cover most of the world's text, but not all."""
ZONE_YEARS = range(1970, 2041)
"""The years whose changes of the clocks are sent to the database."""

_SIGNS: dict[str, Callable[[Sql, Sql], Sql]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "eq": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "date": date.fromisoformat,
    "timestamp": lambda text: datetime.fromisoformat(text.removesuffix("Z")),
}


class OnlyLocal(Exception):
    """The database might not give exactly what the local engine does."""


class Value(NamedTuple):
    sql: Sql
    type: str
    """As a `Term` has it."""
    column: Column | None = None
    stored: Sql | None = None
    """The bare column, if an index on it can serve a test of the value."""
    utc: bool = False


def number(value: int) -> Sql:
    """A number of Towline's own. A caller's is always bound."""
    return literal_column(f"{value:d}")


def _bound(kind: str, value: Any) -> Sql:
    if kind != "exact":
        return literal(_PARSERS[kind](value) if kind in _PARSERS else value)
    exact = Decimal(value)
    return literal(int(exact) if exact == int(exact) and abs(exact) < 2**63 else exact)


class RemoteRows:
    """A table, and the joins that are added to it."""

    def __init__(self, database: Database, table: RemoteTable, plan: Plan, *, trusting: bool) -> None:
        """If `trusting`, what has a doubt is sent anyway, and the statement must check `doubts`."""
        self.database, self.trusting = database, trusting
        self.doubts: list[Sql] = []
        self._zone = plan["time_zone"]
        self.formulas = {field["name"]: field["of"] for field in plan.get("fields", [])}
        self._tables: dict[Path, tuple[RemoteTable, sa.FromClause]] = {}
        self.source: sa.FromClause = self._add((), table, 0)

    @property
    def joined(self) -> frozenset[Path]:
        return frozenset(self._tables) - {()}

    def _add(self, path: Path, table: RemoteTable, serial: int) -> sa.FromClause:
        *schema, name = table.relation.names
        quoted = ".".join(map(self.database.dialect.identifier_preparer.quote_identifier, schema))
        columns = [sa.ColumnClause[Any](quoted_name(each.name, True)) for each in table.relation.columns]
        named = sa.table(quoted_name(name, True), *columns, schema=quoted_name(quoted, False) or None)
        self._tables[path] = table, named.alias(f"j{serial}")
        return self._tables[path][1]

    def join(self, step: JoinStep, table: RemoteTable, restriction: Condition | None) -> None:
        """Any keys of text must be known to be composed."""
        path = tuple(step["path"])
        joined = self._add(path, table, len(self._tables))
        try:
            tests = [self.test(restriction, lambda ref: self.field([*path, *ref]))] if restriction else []
            for left_name, right_name in step["on"].items():
                left, right = self.field([*path[:-1], left_name]), self.field([*path, right_name])
                tests.append(self.in_order(left) == self.in_order(right))
                assert left.column and right.column
                alike = left.column.collation == right.column.collation
                if alike and left.stored is not None and right.stored is not None:
                    tests.append(left.stored == right.stored)
        except OnlyLocal:
            del self._tables[path]
            raise
        self.source = self.source.outerjoin(joined, and_(*tests))

    def has(self, ref: Ref | Path) -> bool:
        """Whether it is a stored field of a table that is in the statement."""
        return tuple(ref[:-1]) in self._tables

    def field(self, ref: Ref | Path) -> Value:
        if list(ref[:-1]) == [MADE]:
            return self.expression(self.formulas[ref[-1]])
        if not self.has(ref):
            raise OnlyLocal
        table, alias = self._tables[tuple(ref[:-1])]
        column = table.column(ref[-1])
        term = terms.field_term("", next(field for field in table.fields if field.name == ref[-1]))
        stored = alias.c[column.name]
        indexed = stored if self.database.is_indexable(column) else None
        return Value(self.database.value(column, stored), term.type, column, indexed, term.utc)

    def row_order(self) -> list[Sql]:
        """A table has no order of its own. This is by its primary key, or else by every column."""
        table, _ = self._tables[()]
        values = [self.field([field.name]) for field in table.fields]
        key = {value.column.key_rank: value for value in values if value.column and value.column.key_rank}
        if not key:
            return [part for value in values for part in self.database.sorted(self.in_order(value), "asc")]
        return [
            self.in_order(value) if value.stored is None or value.type == "text" else value.stored
            for _, value in sorted(key.items())
        ]

    def in_order(self, value: Value) -> Sql:
        return self.database.in_order(value.sql) if value.type == "text" else value.sql

    def may_be_decomposed(self, text: Sql) -> Sql:
        return self.database.has_other_than(text, COMPOSED)

    def rely_on(self, doubt: Sql | None) -> None:
        if doubt is not None:
            if not self.trusting:
                raise OnlyLocal
            self.doubts.append(doubt)

    def compared(self, value: Value) -> Sql:
        """A value that is to be put in order, or told apart from others."""
        if value.type == "text":
            self.rely_on(self.may_be_decomposed(value.sql))
        return self.in_order(value)

    def test(self, condition: Condition, find: Callable[[Ref], Value] | None = None) -> Sql:
        for logic, combine in (("and", and_), ("or", or_)):
            if logic in condition:
                return combine(*(self.test(inner, find) for inner in condition[logic]))
        test, doubt = self._test((find or self.field)(condition["column"]), condition)
        self.rely_on(doubt)
        # A doubtful row has to get through the filter to be noticed.
        return test if doubt is None else or_(test, doubt)

    def loose_test(self, condition: Condition) -> Sql:
        """True of every row that meets the condition, and of as few others as can be."""
        for logic, combine in (("and", and_), ("or", or_)):
            if logic in condition:
                return combine(*map(self.loose_test, condition[logic]))
        try:
            test, doubt = self._test(self.field(condition["column"]), condition)
        except OnlyLocal:
            return sa.true()
        return test if doubt is None else or_(test, doubt)

    def _test(self, value: Value, condition: Condition) -> tuple[Sql, Sql | None]:
        op, cell = condition["op"], value.sql
        if op in ("is_null", "is_not_null"):
            return cell.is_(None) if op == "is_null" else cell.is_not(None), None
        given = condition["value"] if op in ("in", "not_in") else [condition["value"]]
        doubt, is_text = None, value.type == "text"
        if is_text and any("\0" in text for text in given):
            raise OnlyLocal
        if op == "contains":
            # The local engine makes a plain i of the capital with a dot.
            part = given[0].replace("İ", "i").lower()
            return self.database.contains(cell, part), self.database.has_other_than(cell, ASCII)
        if is_text and not (op in ("eq", "ne", "in", "not_in") and all(text.isascii() for text in given)):
            doubt = self.may_be_decomposed(cell)
        values = [_bound(value.type, each) for each in given]
        if op in ("ne", "not_in"):
            return or_(cell.is_(None), cell.not_in(values)), doubt

        def compare(side: Sql) -> Sql:
            return side.in_(values) if op == "in" else _SIGNS[op](side, values[0])

        test = compare(cell if op in ("eq", "in") else self.in_order(value))
        if value.stored is not None and value.stored is not cell and doubt is None:
            test = and_(compare(value.stored), test)
        return test, doubt

    def expression(self, node: Expression) -> Value:
        if "field" in node:
            return self.field(node["field"])
        if "number" in node:
            whole, _, places = node["number"].lstrip("-").partition(".")
            digits = min(len(whole + places), MAX_DIGITS)
            return Value(
                CastTo(literal(Decimal(node["number"])), f"DECIMAL({digits}, {len(places)})"), "exact"
            )
        if "condition" in node:
            subject = self.expression(node["on"]) if "on" in node else None
            return Value(self.test(node["condition"], lambda ref: subject or self.field(ref)), "boolean")
        if node.get("op") in ("+", "-", "*"):
            left, right = _exact(map(self.expression, (node["left"], node["right"])))
            return Value(_SIGNS[node["op"]](left, right), "exact")
        if "function" in node:
            return self._call(node["function"], [self.expression(part) for part in node["of"]])
        raise OnlyLocal

    def _call(self, name: str, parts: list[Value]) -> Value:
        match name:
            case "and" | "or":
                return Value((and_ if name == "and" else or_)(*(part.sql for part in parts)), "boolean")
            case "not":
                return Value(case((parts[0].sql, number(0)), else_=number(1)) == number(1), "boolean")
            case "is_null":
                return Value(parts[0].sql.is_(None), "boolean")
            case "eq" | "gt" | "gte" | "lt" | "lte" if not {p.type for p in parts} & {"text", "float"}:
                return Value(_SIGNS[name](parts[0].sql, parts[1].sql), "boolean")
            case "case":
                branches = zip((part.sql for part in parts[:-1:2]), _exact(parts[1::2]), strict=True)
                otherwise = _exact(parts[-1:])[0] if len(parts) % 2 else None
                return Value(case(*branches, else_=otherwise), "exact")
            case "coalesce" | "abs":
                return Value(getattr(func, name)(*_exact(parts)), "exact")
        raise OnlyLocal

    def float_formula(self, node: Expression) -> Value:
        """Only for a sum. An engine may round a decimal to a float otherwise than the local one does."""
        if "field" in node and node["field"][:-1] == [MADE]:
            return self.float_formula(self.formulas[node["field"][-1]])
        try:
            return self.expression(node)
        except OnlyLocal:
            if node.get("op") not in ("+", "-", "*"):
                raise
        left, right = self.float_formula(node["left"]), self.float_formula(node["right"])
        return Value(_SIGNS[node["op"]](left.sql, right.sql), "float")

    def square(self, value: Value) -> Sql:
        [cell] = _exact([value])
        return cell * cell

    def whole_numbers(self, cell: Sql) -> list[Sql]:
        """A float as three integers, whose sums do not depend on the order of the rows.

        No step rounds anything. A float that is too large or too small for the three is a doubt.
        """
        step: Sql = literal_column(f"{FLOAT_STEP}e0")
        fits = func.abs(cell) < literal_column(f"{2**62}e0")
        ones = case((fits, cell))
        fine = (ones - func.round(ones)) * step
        finest = (fine - func.round(fine)) * step
        self.doubts += [~fits, finest != func.round(finest)]
        return [self.database.as_summable_integer(func.round(part)) for part in (ones, fine, finest)]

    def periods(self, ref: Path, grain: str) -> list[Sql]:
        """Keys that group rows by a field's period in the plan's zone. Several may split a period."""
        value = self.field(ref)
        if not value.utc or self._zone == "UTC":
            return [self.database.period(value.sql, grain)]
        # An engine's own rules for a zone may be of another age than Towline's, or be missing.
        starts, offsets = zip(*terms.zone_changes(self._zone, ZONE_YEARS), strict=True)
        end = int(datetime(ZONE_YEARS.stop, 1, 1, tzinfo=UTC).timestamp())
        offset = self.database.offset_at(value.sql, [*starts, end], offsets)
        keys = [self.database.period(self.database.later(value.sql, offset), grain)]
        in_another_year = and_(value.sql.is_not(None), offset.is_(None))
        try:
            self.rely_on(in_another_year)
        except OnlyLocal:
            keys.append(case((in_another_year, value.sql)))
        # The hour that repeats when clocks go back is two hours.
        return [*keys, offset] if grain == "hour" else keys


def _exact(values: Iterable[Value]) -> list[Sql]:
    """As decimals, since arithmetic on an engine's integers overflows."""
    cells = []
    for value in values:
        if value.type != "exact":
            raise OnlyLocal
        is_integer = value.column and value.column.type == "integer"
        cells.append(CastTo(value.sql, "DECIMAL(20, 0)") if is_integer else value.sql)
    return cells
