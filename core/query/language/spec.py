"""What a caller may ask. `definitions` tells a model the same in fewer words."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Discriminator, Field, Tag, WithJsonSchema, model_validator

from towline.core.base.models import ExactLine, Input, Line, Name
from towline.core.query.language import limits

T = TypeVar("T")

AGGREGATION_WORDS = {
    "average": "avg",
    "mean": "avg",
    "minimum": "min",
    "maximum": "max",
    "distinct_count": "count_distinct",
    "std": "stddev",
    "stdev": "stddev",
}

AggregationName = Literal[
    "sum", "avg", "count", "min", "max", "count_distinct", "median", "percentile", "stddev", "stddev_pop"
]
Aggregation = Annotated[
    AggregationName,
    BeforeValidator(lambda word: AGGREGATION_WORDS.get(word, word) if type(word) is str else word),
]
Comparison = Literal[
    "eq", "ne", "in", "not_in", "gt", "gte", "lt", "lte", "between", "contains", "is_null", "is_not_null"
]
Grain = Literal["hour", "day", "week", "month", "quarter", "year"]
Transform = Literal["share", "running_total", "moving_average", "previous", "change", "percent_change"]
Direction = Literal["asc", "desc"]
Logic = Literal["and", "or"]
# The bounds stay out of the schema, where they would overflow its readers' integers.
Scalar = (
    bool
    | Annotated[int, Field(gt=-(10**38), lt=10**38), WithJsonSchema({"type": "integer"})]
    | float
    | ExactLine
)


def _percent(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"0\.[0-9]{1,9}%", value):
        return value
    if type(value) not in (int, float) or not 0 <= value <= 100:
        raise ValueError("should be a number from 0 to 100")
    if 0 < value < 1:
        raise ValueError(f'{value} could be a fraction or a percentage. Write {value * 100:g}, or "{value}%"')
    return value


Percent = Annotated[float | str, BeforeValidator(_percent)]


def as_list(value: T | list[T] | None) -> list[T]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _shape(value: Any) -> str:
    """Picks a union's member by shape, so that a mistake is reported once and not for every member."""
    return "name" if isinstance(value, str) else "list" if isinstance(value, list) else "object"


def _has(value: Any, key: str) -> bool:
    return key in value if isinstance(value, dict) else hasattr(value, key)


class QueryCondition(Input):
    column: Name
    op: Comparison
    """`between` includes both ends. `ne` and `not_in` keep empty values. `contains` ignores case."""
    value: Scalar | Annotated[list[Scalar], Field(max_length=limits.MAX_VALUES)] | None = None
    """A list for `in`, `not_in` and `between`. Dates are written 2026-03-14."""
    values: list[Scalar] | None = Field(default=None, max_length=limits.MAX_VALUES)
    """Another key for that list."""


class QueryConditionGroup(Input):
    """Conditions in brackets."""

    logic: Logic = "and"
    conditions: list[QueryCondition] = Field(min_length=1, max_length=limits.MAX_CONDITIONS)


_Term = Annotated[
    Annotated[QueryCondition, Tag("condition")] | Annotated[QueryConditionGroup, Tag("group")],
    Discriminator(lambda value: "group" if _has(value, "conditions") else "condition"),
]


class QueryFilter(Input):
    conditions: list[_Term] = Field(default=[], max_length=limits.MAX_CONDITIONS)
    logic: Logic = "and"
    """How the conditions combine. `time_filter` always applies as well."""
    time_filter: Name | None = None
    """today, yesterday, last_30_days (also hours, weeks, months, quarters, years), this_month or
    last_month (also week, quarter, year), year_to_date, or a period: 2026, 2026-Q1, 2026-03."""
    time_column: Name | None = None
    """The field for `time_filter`, if the source has several dates."""


class QueryMeasure(Input):
    metric: Name | None = None
    """A field, or a named metric. Leave it out to count rows."""
    aggregation: Aggregation | None = None
    """Needed for a field; a named metric has its own. `stddev` is the sample's."""
    percentile: Percent | None = None
    """For the aggregation `percentile`: 95 is the 95th."""
    filter: QueryFilter | None = None
    """Rows for this metric alone."""


class QueryMetric(QueryMeasure):
    name: Name | None = None
    """The result column's name."""
    divide_by: QueryMeasure | None = None
    """Makes a ratio."""
    transform: Transform | None = None
    """`share` is a fraction of all groups. The others follow the time group."""
    periods: int | None = Field(default=None, ge=1, le=limits.MAX_PERIODS)
    """The length of `moving_average`, or how far back `previous` and the changes look (1)."""


class QueryGroup(Input):
    column: Name | None = None
    """With a grain, it may be left out if the source has one date."""
    grain: Grain | None = None
    """Weeks start on Monday."""


class QuerySort(Input):
    column: Name
    order: Direction = "asc"


_Metric = Annotated[
    Annotated[Name, Tag("name")] | Annotated[QueryMetric, Tag("object")],
    Discriminator(lambda value: "name" if isinstance(value, str) else "object"),
]
_Group = Annotated[
    Annotated[Name, Tag("name")] | Annotated[QueryGroup, Tag("object")],
    Discriminator(lambda value: "name" if isinstance(value, str) else "object"),
]
_Groups = Annotated[
    Annotated[Name, Tag("name")]
    | Annotated[QueryGroup, Tag("object")]
    | Annotated[list[_Group], Field(max_length=limits.MAX_GROUPS), Tag("list")],
    Discriminator(_shape),
]
_Source = Annotated[
    Annotated[Name, Tag("name")] | Annotated["QuerySpec", Tag("object")],
    Discriminator(lambda value: "name" if isinstance(value, str) else "object"),
]
UNION_TAGS = frozenset({"name", "object", "list", "condition", "group", "query", "computation"})

FormulaText = Annotated[ExactLine, Field(min_length=1, max_length=limits.MAX_FORMULA_CHARS)]


class QueryMatch(Input):
    """Keeps the rows that have a match in another source, or in a query's result."""

    source: _Source
    on: dict[Name, Name] = Field(min_length=1, max_length=limits.MAX_GROUPS)
    """Each field here, with the field there that it equals."""
    filter: QueryFilter | None = None
    """Which rows there may match."""
    absent: bool = False
    """Keeps the rows with no match instead."""


class QueryTop(Input):
    """Keeps the first rows of each group, in the query's order."""

    rows: int = Field(ge=1, le=limits.MAX_ROWS)
    per: list[Name] = Field(default=[], max_length=limits.MAX_GROUPS)
    ties: bool = False
    """Also keeps the rows that tie with the last one."""


class QueryChoice(Input):
    """The answer to a clarification of a `question`."""

    about: Name
    unclear: ExactLine | None = None
    candidate: Name


class QuerySpec(Input):
    """One metric (`metric` and `aggregation`), several (`metrics`), or plain rows (`select`)."""

    source: _Source | None = None
    """A name, or another spec, whose result is then the source."""
    question: Annotated[ExactLine, Field(min_length=1)] | None = None
    """A question in words, in place of every key but `source`, `limit`, `offset` and `time_zone`."""
    choices: list[QueryChoice] = Field(default=[], max_length=limits.MAX_CONDITIONS)
    fields: dict[Name, FormulaText] = Field(default={}, max_length=limits.MAX_COMPUTED_FIELDS)
    """Computed fields by name, such as `price * quantity`."""
    metric: Name | None = None
    """A field, or a named metric. Leave it out to count rows. A joined field is `join.field`."""
    aggregation: Aggregation | None = None
    percentile: Percent | None = None
    """For the aggregation `percentile`: 95 is the 95th."""
    metrics: list[_Metric] = Field(default=[], max_length=limits.MAX_METRICS)
    select: list[Name] = Field(default=[], max_length=limits.MAX_COLUMNS)
    """Fields to return row by row; `["*"]` for all."""
    group_by: _Groups | None = None
    filter: QueryFilter | None = None
    matches: list[QueryMatch] = Field(default=[], max_length=limits.MAX_INNER_QUERIES)
    having: QueryFilter | None = None
    """Conditions on the result's columns."""
    order: Direction | None = None
    """Of the first metric. By default largest first, or oldest first with a grain."""
    order_by: list[QuerySort] = Field(default=[], max_length=limits.MAX_GROUPS)
    top: QueryTop | None = None
    limit: int | None = Field(default=None, ge=1, lt=2**53)
    """100 by default. At most 1,000 rows are computed."""
    offset: int | None = Field(default=None, ge=0, lt=2**53)
    """How many rows to skip, to get the next page."""
    time_zone: Name | None = None
    """Such as Europe/Paris. It applies to filters and grains alike."""


# Built before the models that hold it, which then use its schema and do not each make it again.
QuerySpec.model_rebuild()


class ComputationBinding(Input):
    """Passes a column as an argument. Bindings on the same rows stay aligned."""

    parameter: Name | Annotated[int, Field(ge=0, le=limits.MAX_COLUMNS)]
    """Its name, or its place in the signature from 0."""
    source: _Source | None = None
    field: Name | Annotated[list[Name], Field(min_length=1, max_length=limits.MAX_METRICS)]
    """Several fields fill a parameter of the kind `columns`."""
    filter: QueryFilter | None = None
    order_by: list[QuerySort] = Field(default=[], max_length=limits.MAX_GROUPS)
    """By default the source's own order, or the groups' order."""
    aggregation: Aggregation | None = None
    """With `group_by`, passes one value for each group, such as monthly sums."""
    group_by: _Groups | None = None


class ComputationSpec(Input):
    """A call of a function found with listSources."""

    module: Name
    function: Name
    args: list[Any] = Field(default=[], max_length=limits.MAX_COLUMNS)
    kwargs: dict[Name, Any] = Field(default={}, max_length=limits.MAX_COLUMNS)
    bindings: list[ComputationBinding] = Field(default=[], max_length=limits.MAX_BINDINGS)


def _kind_of(spec: Any) -> str:
    return "computation" if _has(spec, "function") or _has(spec, "module") else "query"


class QueryRequest(Input):
    version: Literal["1"] = "1"
    kind: Literal["query", "computation"] | None = None
    spec: Annotated[
        Annotated[QuerySpec, Tag("query")] | Annotated[ComputationSpec, Tag("computation")],
        Discriminator(_kind_of),
    ]
    readings: list[Line] = Field(default=[], max_length=20)
    """Chosen candidates of a clarification about `reading`."""

    @model_validator(mode="after")
    def _kind_fits_the_spec(self) -> Self:
        if self.kind not in (None, _kind_of(self.spec)):
            raise ValueError(f"kind is {self.kind}, but the spec is that of a {_kind_of(self.spec)}")
        return self


class ReplayQuery(Input):
    hash: str = Field(pattern=r"^[0-9a-f]{12,64}$")
    """An answer's `replay_hash`, or at least its first 12 digits."""


class FetchResult(Input):
    result_id: Name


class ListSources(Input):
    source: Name | None = None
    """Describe only this source."""
    capabilitySearch: Line | None = None
    """Words to look for among the functions, such as `loan payment`."""
    module: Name | None = None
    """List this module's functions."""
    offset: int = Field(default=0, ge=0, le=1_000_000)
    """An earlier answer's `next_offset`."""

    @model_validator(mode="after")
    def _one_listing(self) -> Self:
        if self.source and (self.capabilitySearch or self.module):
            raise ValueError("give source, or capabilitySearch and module, but not both")
        return self
