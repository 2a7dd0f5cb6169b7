"""What a database sent for one plan, and how the local engine finishes its measures."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from towline.core.query.execution import terms
from towline.core.query.execution.terms import Term
from towline.core.query.planning.plan import Condition, Measure
from towline.core.query.sources.model import Field, Table

Path = tuple[str, ...]
"""A `Ref` that can be a key."""

FLOAT_STEP = 2**56
"""A database sums floats as three whole numbers, each in units this many times finer than the last."""


class Extract(NamedTuple):
    """It stands for a plan's source, and for the joins that the database made."""

    table: Table
    fields: Mapping[Path, Field]
    """The fields that are still needed. Where only a time's period is, any time in that period."""
    joined: frozenset[Path]
    restriction: Condition | None
    """What is still to be tested of the caller's row filter."""
    filter: Condition | None
    """The same for the plan's filter."""
    weight: Field | None
    """How many rows each row stands for, if the database grouped them. Just 1 if no measure needs to know."""
    parts: Mapping[str, list[Field]]
    """Partial results, by the `repr` of their measure. `merged` shows what they are."""
    total: int | None
    """How many rows the result has, if the database applied the plan's limit."""


def merged(measure: Measure, parts: list[Term]) -> Term:
    """A measure, from its partial results."""
    match name := measure["aggregation"]:
        case "min" | "max":
            return parts[0].called(f"{name}({parts[0].sql})")
        case "sum":
            return _sum(parts)
        case "avg":
            return terms.quotient(_sum(parts[:-1]), terms.total(parts[-1], ""))
        case "stddev" | "stddev_pop":
            total, squares, count = (terms.total(part, "") for part in parts)
            spread = terms.arithmetic(
                "-", terms.arithmetic("*", count, squares), terms.arithmetic("*", total, total)
            )
            pairs = f"{count.sql} * ({count.sql} - {1 if name == 'stddev' else 0})"
            return Term(f"sqrt({spread.sql}::DOUBLE / nullif({pairs}, 0)::DOUBLE)", "float")
    return Term(f"coalesce(sum({parts[0].sql}), 0)", "exact")


def _sum(parts: list[Term]) -> Term:
    """Of exact numbers, which come as one part, or of floats, whose exact sum is rounded once."""
    if len(parts) == 1:
        return terms.total(parts[0], "")
    ones, fine, finest = (terms.total(part, "").sql for part in parts)
    rest = f"(({finest} % {FLOAT_STEP} + {FLOAT_STEP}) % {FLOAT_STEP})"
    steps = f"({ones} * {FLOAT_STEP} + {fine} + ({finest} - {rest}) // {FLOAT_STEP})"
    # DuckDB rounds a long integer twice on its way to a float, but text only once.
    small = f"({steps} * {FLOAT_STEP} + {rest})::VARCHAR::DOUBLE / {FLOAT_STEP} / {FLOAT_STEP}"
    # A large sum has no room for the rest, which can then only break a tie.
    large = f"({steps} * 2 + sign({rest}))::VARCHAR::DOUBLE / 2 / {FLOAT_STEP}"
    return Term(f"if(abs({steps}) < {2**64}, {small}, {large})", "float")


def weighted(
    measure: Measure,
    term: Term | None,
    tests: list[str],
    weight: str,
    groups: list[str],
    before_grouping: Callable[[str], str],
) -> Term:
    """A sum, a mean, a count or a percentile of rows that each stand for `weight` rows."""
    tests = [*tests, f"({term.sql}) IS NOT NULL"] if term else tests
    weight = f"CASE WHEN {' AND '.join(tests)} THEN {weight} END" if tests else weight
    count = Term(f"coalesce(sum({before_grouping(weight)}), 0)", "exact")
    if term is None or measure["aggregation"] == "count":
        return count
    if measure["aggregation"] != "percentile":
        product = terms.arithmetic("*", term, Term(weight, "exact"))
        total = terms.total(product.called(before_grouping(product.sql)), "")
        return total if measure["aggregation"] == "sum" else terms.quotient(total, count)
    within = f"PARTITION BY {', '.join(groups)}" if groups else ""
    everything = Term(f"sum({weight}) OVER ({within})", "exact")
    so_far = f"sum({weight}) OVER ({within} ORDER BY {term.sql})"
    place = terms.percentile_position(everything.sql, measure["percentile"]).sql

    def neighbour(end: str) -> Term:
        from_there = f"CASE WHEN {weight} > 0 AND {so_far} > {end}({place}) THEN {term.sql} END"
        return term.called(f"min({before_grouping(from_there)})")

    position = terms.percentile_position(count.sql, measure["percentile"])
    return terms.interpolated(neighbour("floor"), neighbour("ceil"), position)
