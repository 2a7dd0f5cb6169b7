"""A plan: a spec with every name resolved, every default filled in and every period pinned.

It is plain JSON, because it is hashed, shown to the caller, stored and run again.
"""

from typing import Any, Literal, NotRequired, TypedDict

from towline.core.query.sources.model import FieldType

Ref = list[str]
"""The joins that lead to a field, then its name."""

Condition = dict[str, Any]
"""`{column, op, value}`, or `{and: [...]}` or `{or: [...]}`."""

Expression = dict[str, Any]
"""`{field}`, `{number}` or `{op, left, right}`."""

TIMES = frozenset({"date", "timestamp"})


class Measure(TypedDict):
    aggregation: str
    of: NotRequired[Expression]
    percentile: NotRequired[str]
    filter: NotRequired[Condition]
    once_per: NotRequired[Ref]
    """The join whose rows count once each, however many rows lead to them."""


class Column(TypedDict):
    """A column of the result: a field, or a metric."""

    name: str
    type: FieldType
    field: NotRequired[Ref]
    grain: NotRequired[str]
    measure: NotRequired[Measure]
    divide_by: NotRequired[Measure]
    transform: NotRequired[str]
    periods: NotRequired[int]
    along: NotRequired[str]
    """The group that a transform follows."""


class JoinStep(TypedDict):
    path: Ref
    source: str
    on: dict[str, str]


class Sort(TypedDict):
    column: Ref
    """A column of the result, or for plain rows any field."""
    order: str


class Plan(TypedDict):
    kind: Literal["query"]
    source: str
    reads: dict[str, list[str]]
    """Every source and field used, which is what a policy is checked against."""
    columns: list[Column]
    order: list[Sort]
    limit: int
    time_zone: str
    joins: NotRequired[list[JoinStep]]
    filter: NotRequired[Condition]
    having: NotRequired[Condition]


class Feed(TypedDict):
    """One query whose columns become arguments."""

    plan: Plan
    parameters: list[list[str]]
    """Each parameter, with the column that goes into it."""


class Invocation(TypedDict):
    kind: Literal["computation"]
    function: str
    arguments: dict[str, Any]
    bindings: list[Feed]


def plans_of(intent: Plan | Invocation) -> list[Plan]:
    return [intent] if intent["kind"] == "query" else [feed["plan"] for feed in intent["bindings"]]


def measures_of(plan: Plan) -> list[Measure]:
    sides = (side for column in plan["columns"] for side in (column.get("measure"), column.get("divide_by")))
    return [side for side in sides if side]


def is_grouped(plan: Plan) -> bool:
    return any("measure" in column for column in plan["columns"])


def adds_up(column: Column) -> bool:
    """Whether a metric is a sum or a count, which is 0 over no rows."""
    return column["measure"]["aggregation"] in ("sum", "count") and "divide_by" not in column
