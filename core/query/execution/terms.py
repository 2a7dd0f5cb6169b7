"""SQL for single values: arithmetic, aggregates, grains and conditions, exact wherever the data is."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from towline.core.base.clock import SECOND
from towline.core.query.language.answers import fail
from towline.core.query.language.periods import offsets
from towline.core.query.planning.filters import MAX_DIGITS
from towline.core.query.planning.plan import Condition, Measure, Ref
from towline.core.query.sources.model import Field

MAX_SHIFT = 12
"""Beyond this many places, a quotient's sides are not shifted to whole numbers, which could overflow."""

Parameter = str | int | Decimal

SIGNS = {"eq": "=", "ne": "IS DISTINCT FROM", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_PERIOD_NUMBERS = {
    "hour": "floor(epoch({0}) / 3600)::BIGINT",
    "day": "({0} - DATE '0001-01-01')",
    "week": "({0} - DATE '0001-01-01') // 7",
    "month": "year({0}) * 12 + month({0})",
    "quarter": "year({0}) * 4 + quarter({0})",
    "year": "year({0})",
}


class Term(NamedTuple):
    sql: str
    type: str
    """`exact` for integers and decimals, or else the field's type."""
    scale: int = 0
    utc: bool = False

    def called(self, sql: str) -> "Term":
        return Term(sql, self.type, self.scale, self.utc)


def field_term(alias: str, field: Field) -> Term:
    kind = "exact" if field.type in ("integer", "decimal") else field.type
    return Term(f"{alias}.{field.sql}", kind, field.scale, field.utc)


def number_term(text: str) -> Term:
    scale = len(text.partition(".")[2])
    return Term(f"'{Decimal(text):f}'::DECIMAL({MAX_DIGITS}, {_checked(scale)})", "exact", scale)


def _checked(scale: int) -> int:
    if scale >= MAX_DIGITS:
        raise fail("out_of_range", f"An exact value in this query would need more than {MAX_DIGITS} digits.")
    return scale


def _wide(term: Term) -> str:
    return f"({term.sql})::DECIMAL({MAX_DIGITS}, {term.scale})"


def alike(sides: list[Term]) -> list[Term]:
    """Values of one kind, cast to one type that holds them all."""
    if any(side.type == "float" for side in sides):
        return [Term(f"({side.sql})::DOUBLE", "float") for side in sides]
    if sides[0].type == "exact":
        widest = [Term(side.sql, "exact", max(other.scale for other in sides)) for side in sides]
        return [side.called(_wide(side)) for side in widest]
    return [side.called(f"({side.sql}){'::VARCHAR' * (side.type == 'text')}") for side in sides]


def arithmetic(op: str, left: Term, right: Term) -> Term:
    if op == "/":
        return quotient(left, right)
    if "float" in (left.type, right.type):
        return Term(f"(({left.sql})::DOUBLE {op} ({right.sql})::DOUBLE)", "float")
    scale = left.scale + right.scale if op == "*" else max(left.scale, right.scale)
    return Term(f"({_wide(left)} {op} {_wide(right)})", "exact", _checked(scale))


def quotient(top: Term, bottom: Term) -> Term:
    """Null where the divisor is 0. Exact sides become whole numbers first, so it is rounded only once."""
    shift = max(top.scale, bottom.scale)
    if top.type == bottom.type == "exact" and 0 < shift <= MAX_SHIFT:
        sides = [f"({_wide(side)} * {10**shift})::HUGEINT" for side in (top, bottom)]
    else:
        sides = [f"({side.sql})" for side in (top, bottom)]
    return Term(f"({sides[0]}::DOUBLE / nullif({sides[1]}::DOUBLE, 0))", "float")


def total(term: Term, suffix: str) -> Term:
    """`suffix` is a FILTER or an OVER clause."""
    return term.called(f"{'fsum' if term.type == 'float' else 'sum'}({term.sql}){suffix}")


def mean(term: Term, suffix: str) -> Term:
    return quotient(total(term, suffix), Term(f"count({term.sql}){suffix}", "exact"))


def aggregate(measure: Measure, term: Term | None, tests: list[str]) -> Term:
    def only(*more: str) -> str:
        return f" FILTER ({' AND '.join([*tests, *more])})" if tests or more else ""

    name = measure["aggregation"]
    if term is None or name in ("count", "count_distinct"):
        distinct = "DISTINCT " if name == "count_distinct" else ""
        return Term(f"count({distinct}{term.sql if term else '*'}){only()}", "exact")
    if name in ("min", "max"):
        return term.called(f"{name}({term.sql}){only()}")
    if name in ("sum", "avg"):
        return (total if name == "sum" else mean)(term, only())
    values = f"list({term.sql}){only(f'{term.sql} IS NOT NULL')}"
    if name == "percentile":
        return _percentile(term, values, f"count({term.sql}){only()}", measure["percentile"])
    # Taking off the smallest value first keeps the digits that large, close values would lose.
    spread = arithmetic("-", term.called("item"), term.called(f"min({term.sql}){only()}"))
    shifted = f"list_transform({values}, lambda item: ({spread.sql})::DOUBLE)"
    return Term(f"list_aggregate({shifted}, '{'stddev_samp' if name == 'stddev' else name}')", "float")


def depends_on_order(measure: Measure, term: Term) -> bool:
    """Floats are rounded at each step, so their last digits follow the order of the rows."""
    name = measure["aggregation"]
    return name in ("stddev", "stddev_pop") or (name in ("sum", "avg") and term.type == "float")


def fraction_of(percent: str) -> Term:
    return number_term(f"{Decimal(percent).scaleb(-2).normalize():f}")


def _percentile(term: Term, values: str, count: str, percent: str) -> Term:
    """Linear interpolation between neighbours. DuckDB's own rounds a decimal to its column's places."""
    position = percentile_position(count, percent)
    low, high = (
        term.called(f"list_sort({values})[{end}({position.sql})::BIGINT + 1]") for end in ("floor", "ceil")
    )
    return interpolated(low, high, position)


def percentile_position(count: str, percent: str) -> Term:
    """Its place among the sorted values, counted from 0."""
    return arithmetic("*", Term(f"{count} - 1", "exact"), fraction_of(percent))


def interpolated(low: Term, high: Term, position: Term) -> Term:
    weight = position.called(f"{position.sql} - floor({position.sql})")
    return arithmetic("+", low, arithmetic("*", arithmetic("-", high, low), weight))


def zone_changes(zone: str, years: Iterable[int]) -> list[tuple[int, int]]:
    """Each moment of these years from which a zone has another offset, with that offset. In seconds."""
    every = (change for year in sorted(years) for change in offsets(zone, year))
    return [next(alike) for _, alike in groupby(every, key=lambda change: change[1])] or [(0, 0)]


def zone_offset(term: Term, zone: str, years: Iterable[int]) -> str:
    """How far a zone is ahead of UTC at an instant in one of these years.

    DuckDB has its own copy of the zones' rules, of another age than the one that filters are pinned with.
    """

    def search(among: list[tuple[int, int]]) -> str:
        if not (middle := len(among) // 2):
            return f"to_seconds({among[0][1]:d})"
        before = f"{term.sql} < make_timestamp({among[middle][0] * SECOND:d}::BIGINT)"
        return f"if({before}, {search(among[:middle])}, {search(among[middle:])})"

    return search(zone_changes(zone, years))


def bucket(term: Term, grain: str, offset: str | None) -> Term:
    start = f"date_trunc('{grain}', {term.sql}{f' + {offset}' if offset else ''})"
    if grain != "hour":
        return Term(f"{start}::DATE", "date")
    # Kept as an instant, so that the hour which repeats when clocks go back stays two hours.
    return term.called(f"({start} - {offset})" if offset else start)


def period_number(term: Term, grain: str | None) -> str:
    """Counts periods, so that a window skips over none that has no rows. A whole number counts itself."""
    return _PERIOD_NUMBERS[grain].format(term.sql) if grain else term.sql


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _exact(text: str) -> int | Decimal:
    number = Decimal(text)
    return int(number) if number == int(number) else number


def test(condition: Condition, find: Callable[[Ref], Term], parameters: list[Parameter]) -> str:
    """Text and exact numbers go into `parameters`. The planner parsed and wrote the other values afresh."""
    for logic in ("and", "or"):
        if logic in condition:
            return "(" + f" {logic} ".join(test(term, find, parameters) for term in condition[logic]) + ")"
    term, op = find(condition["column"]), condition["op"]

    def literal(value: str | bool) -> str:
        if isinstance(value, bool):
            return str(value)
        if term.type in ("text", "exact"):
            parameters.append(value if term.type == "text" else _exact(value))
            return f"${len(parameters)}"
        return f"{_quoted(value.removesuffix('Z'))}::{'DOUBLE' if term.type == 'float' else term.type}"

    if op in ("is_null", "is_not_null"):
        return f"{term.sql} {op.replace('_', ' ')}"
    if op in ("in", "not_in"):
        among = f"{term.sql} IN ({', '.join(map(literal, condition['value']))})"
        return among if op == "in" else f"({among}) IS NOT TRUE"
    value = literal(condition["value"])
    if op == "contains":
        return f"contains(lower({term.sql}::VARCHAR), lower({value}))"
    if op == "ne":
        return f"{term.sql} IS DISTINCT FROM {value}"
    # An ENUM knows no order against text that is not one of its own.
    side = f"{term.sql}::VARCHAR" if term.type == "text" and op != "eq" else term.sql
    return f"{side} {SIGNS[op]} {value}"
