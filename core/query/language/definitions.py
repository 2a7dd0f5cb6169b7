"""The three tools as a model is told of them.

A model pays for these schemas in every turn, so they are written by hand, at a third of the size of the ones
that `spec` would give. They leave bounds and rare keys to the refusals, which explain them.
"""

from typing import Any, get_args

from towline.core.query.language.spec import AggregationName, Comparison, Direction, Grain, Logic, Transform

Schema = dict[str, Any]

_TEXT, _WHOLE, _TRUTH, _OBJECT = ({"type": kind} for kind in ("string", "integer", "boolean", "object"))
_NUMBER = {"type": "number"}
_FILTER = {"$ref": "#/$defs/filter"}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _one_of(words: Any) -> Schema:
    return {"type": "string", "enum": list(get_args(words))}


def _told(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


_CONDITIONS = _object(
    conditions=_told(
        _list(
            _object(column=_TEXT, op=_one_of(Comparison), value=_either(_TEXT, _NUMBER, _TRUTH, _list({})))
        ),
        "in, not_in and between (inclusive) take a list. ne keeps empty values. Dates: 2026-03-14. "
        "An item may be {logic, conditions}",
    ),
    logic=_one_of(Logic),
    time_filter=_told(
        _TEXT, "today, last_30_days, this_month, last_quarter, year_to_date, 2026, 2026-Q1, 2026-03"
    ),
    time_column=_TEXT,
)
_FORMULAS = (
    'Computed fields by name, usable wherever a field is: price * "unit count"; '
    "case(n >= 10 and state == 'won', 'big', 'other'); bucket(x, 100); round(x, 2); abs; coalesce; is_null; "
    "date_diff('day', a, b); start_of('month', d); year, quarter, month, week, day, weekday (1=Mon), "
    "hour(d); fiscal_year, fiscal_quarter(d, first month). Over other rows, before filter: sum, avg, "
    "min, max, count(x, by=[user]); previous, next(x, by=[user], order=[at]); row_number(by, order); "
    "funnel(cond, cond, by, order), the steps reached"
)
_METRIC = _object(
    name=_TEXT,
    metric=_TEXT,
    aggregation=_TEXT,
    filter=_FILTER,
    divide_by=_told(_OBJECT, "{metric, aggregation, filter}"),
    transform=_told(_one_of(Transform), "All but share follow the time group"),
    periods=_WHOLE,
)
_GROUP = _object(column=_TEXT, grain=_one_of(Grain))
_SPEC = _object(
    source=_told(_either(_TEXT, _OBJECT), "A name, or a spec whose whole result is queried"),
    fields=_told(_OBJECT, _FORMULAS),
    metric=_told(_TEXT, "A field (join.field), formula or named metric. Omit to count rows"),
    aggregation=_one_of(AggregationName),
    percentile=_told(_NUMBER, "95 is the 95th"),
    metrics=_told(_list(_either(_TEXT, _METRIC)), "Several, in place of metric"),
    select=_told(_list(_TEXT), 'Plain rows, in place of metric; ["*"] for all'),
    group_by=_either(_TEXT, _OBJECT, _list(_either(_TEXT, _GROUP))),
    filter=_FILTER,
    matches=_told(
        _list(_object(source=_either(_TEXT, _OBJECT), on=_OBJECT, filter=_FILTER, absent=_TRUTH)),
        "Keep rows with (absent: without) a match there. on: {field here: field there}",
    ),
    having=_told(_FILTER, "On result columns. A metric's is named after its field, or count"),
    order=_told(_one_of(Direction), "Of the first metric; default desc, or by time with a grain"),
    order_by=_list(_object(column=_TEXT, order=_one_of(Direction))),
    top=_told(_object(rows=_WHOLE, per=_list(_TEXT), ties=_TRUTH), "The first rows in each group"),
    limit=_WHOLE,
    offset=_WHOLE,
    time_zone=_TEXT,
    module=_TEXT,
    function=_TEXT,
    args=_list({}),
    kwargs=_OBJECT,
    bindings=_told(
        _list(_OBJECT),
        "Pass a column as an argument: {parameter, source, field (or a list), filter, order_by}; "
        "with aggregation and group_by, one value for each group",
    ),
)
_READINGS = _told(_list(_TEXT), "Candidates chosen for a clarification about reading")

TOOLS: dict[str, tuple[Schema, str]] = {
    "listSources": (
        _object(source=_TEXT, capabilitySearch=_TEXT, module=_TEXT, offset=_WHOLE),
        "Call this before writing a spec. With no input or a source: typed fields, row counts, date ranges, "
        "common values, named metrics and joins. With capabilitySearch (words) or module: functions for "
        "finance, statistics, forecasts, dates and more. Pass next_offset as offset for more.",
    ),
    "queryData": (
        _object(spec=_SPEC, readings=_READINGS) | {"required": ["spec"], "$defs": {"filter": _CONDITIONS}},
        "Answer a quantitative question exactly, instead of calculating it yourself. A query: "
        '{"spec": {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}}. '
        'A computation: {"spec": {"module": "finance", "function": "irr", "args": [[-100, 60, 60]]}}. '
        "At most 25 of total_rows are shown; offset gets the next. If status is needs_clarification, choose "
        "a candidate or ask the user. Quote replay_hash with a figure, so that others can verify it.",
    ),
    "explainQuery": (
        _object(spec=_OBJECT, readings=_list(_TEXT)) | {"required": ["spec"]},
        "Check a spec without running it, and get its plan in plain words. It takes queryData's input.",
    ),
}


def definitions(schema_key: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "description": description, schema_key: schema}
        for name, (schema, description) in TOOLS.items()
    ]
