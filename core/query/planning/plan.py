"""A plan: a spec with every name resolved, every default filled in and every period pinned.

It is plain JSON, because it is hashed, shown to the caller, stored and run again.
"""

from typing import Any, Literal, NotRequired, TypedDict

from towline.core.query.sources.model import FieldType

Ref = list[str]
"""The joins that lead to a field, then its name."""

MADE = ""
"""In place of the joins, it marks a computed field or a column of the inner query. No source has those."""

NO_LIMIT = 2**53 - 1
"""The limit of an inner query that gives none."""

Condition = dict[str, Any]
"""`{column, op, value}`, or `{and: [...]}` or `{or: [...]}`."""

Expression = dict[str, Any]
"""`{field}`, `{number}`, `{text}`, `{op, left, right}`, `{function, of}` with the function's options, or
`{condition}`, which tests its `on` in place of a field if it has one."""

TIMES = frozenset({"date", "timestamp"})


class Measure(TypedDict):
    aggregation: str
    of: NotRequired[Expression]
    percentile: NotRequired[str]
    filter: NotRequired[Condition]
    once_per: NotRequired[Ref]
    """The join whose rows count once each, however many rows lead to them."""


class Addend(TypedDict):
    op: Literal["*", "+", "-"]
    measure: Measure


class Column(TypedDict):
    """A column of the result: a field, or a metric."""

    name: str
    type: FieldType
    field: NotRequired[Ref]
    grain: NotRequired[str]
    measure: NotRequired[Measure]
    addends: NotRequired[list[Addend]]
    """Each multiplies `measure`, is added to it or is taken from it, in turn and before any division."""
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


class ComputedField(TypedDict):
    name: str
    type: FieldType
    of: Expression


class Match(TypedDict):
    plan: "Plan"
    on: list[Ref]
    """The fields that must equal that plan's columns, one for each."""
    absent: bool


class Top(TypedDict):
    rows: int
    per: list[Ref]
    by: list[Sort]
    ties: bool


class Plan(TypedDict):
    kind: Literal["query"]
    source: str
    reads: dict[str, list[str]]
    """Every source and field used, by inner queries too, which is what a policy is checked against."""
    columns: list[Column]
    order: list[Sort]
    limit: int
    time_zone: str
    joins: NotRequired[list[JoinStep]]
    filter: NotRequired[Condition]
    having: NotRequired[Condition]
    inner: NotRequired["Plan"]
    """The query whose result is read in place of `source`, which is then the source of the innermost."""
    fields: NotRequired[list[ComputedField]]
    matches: NotRequired[list[Match]]
    top: NotRequired[Top]
    offset: NotRequired[int]


class Feed(TypedDict):
    """One query whose columns become arguments."""

    plan: Plan
    parameters: list[list[str]]
    """Each parameter, with the column that goes into it."""
    partial_periods: NotRequired[list[str]]
    """The periods that are left out, by their starts."""


class Invocation(TypedDict):
    kind: Literal["computation"]
    function: str
    arguments: dict[str, Any]
    bindings: list[Feed]


def plans_of(intent: Plan | Invocation) -> list[Plan]:
    """Inner queries included."""
    if intent["kind"] == "computation":
        return [plan for feed in intent["bindings"] for plan in plans_of(feed["plan"])]
    inner = [match["plan"] for match in intent.get("matches", [])]
    inner += [intent["inner"]] if "inner" in intent else []
    return [intent, *(plan for each in inner for plan in plans_of(each))]


def conditions_of(condition: Condition | None) -> list[Condition]:
    """The tests in a condition, however they are bracketed."""
    if not condition or "op" in condition:
        return [condition] if condition else []
    return [test for inner in condition.get("and") or condition["or"] for test in conditions_of(inner)]


def label_of(ref: Ref) -> str:
    return ref[-1] if ref[0] == MADE else ".".join(ref)


def measures_of(plan: Plan) -> list[Measure]:
    return [measure for column in plan["columns"] for measure in measures_in(column)]


def measures_in(column: Column) -> list[Measure]:
    addends = [addend["measure"] for addend in column.get("addends", [])]
    return [measure for measure in (column.get("measure"), *addends, column.get("divide_by")) if measure]


def operands_of(expression: Expression) -> list[Ref]:
    """The fields that leave the expression with no value if they have none."""
    if "left" in expression:
        return operands_of(expression["left"]) + operands_of(expression["right"])
    return [expression["field"]] if "field" in expression else []


def is_grouped(plan: Plan) -> bool:
    return any("measure" in column for column in plan["columns"])


def adds_up(column: Column) -> bool:
    """Whether a metric is made of sums and counts, and so is 0 over no rows."""
    aggregations = {measure["aggregation"] for measure in measures_in(column)}
    is_a_product = any(addend["op"] == "*" for addend in column.get("addends", []))
    return aggregations <= {"sum", "count"} and "divide_by" not in column and not is_a_product
