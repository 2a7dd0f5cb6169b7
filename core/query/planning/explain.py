"""A plan in plain words, including every choice that was made for the caller."""

import json
import re

from towline.core.query.language.limits import MAX_EXPLANATION_CHARS
from towline.core.query.planning.plan import (
    Column,
    Condition,
    Expression,
    Invocation,
    Measure,
    Plan,
    adds_up,
    is_grouped,
)

MAX_VALUES_SHOWN = 8
MAX_ARGUMENT_CHARS = 80

_AGGREGATIONS = {
    "sum": "sum of",
    "avg": "average of",
    "count": "count of values in",
    "count_distinct": "count of distinct",
    "min": "minimum of",
    "max": "maximum of",
    "stddev": "sample standard deviation of",
    "stddev_pop": "population standard deviation of",
}
_COMPARISONS = {
    "eq": "is {}",
    "ne": "is not {} (empty values included)",
    "in": "is one of {}",
    "not_in": "is none of {} (empty values included)",
    "gt": "> {}",
    "gte": "≥ {}",
    "lt": "< {}",
    "lte": "≤ {}",
    "contains": "contains {} in any case",
    "is_null": "is empty",
    "is_not_null": "is not empty",
}
_TRANSFORMS = {
    "share": "{what} as a fraction of all groups",
    "running_total": "running total of the {what} along {along}",
    "moving_average": "average of the {what} over the last {periods} ({gaps})",
    "previous": "{what} {periods} earlier",
    "change": "change in the {what} from {periods} earlier",
    "percent_change": "change in the {what} from {periods} earlier, as a fraction of its size then",
}


def clip(text: str, most: int = MAX_EXPLANATION_CHARS) -> str:
    """Short enough to show, and without NUL, which a cell may hold and a notice may not."""
    text = text.replace("\0", "\N{REPLACEMENT CHARACTER}")
    return text if len(text) <= most else text[: most - 1] + "…"


def explain(intent: Plan | Invocation) -> str:
    if intent["kind"] == "query":
        words = _rows(intent)
        return clip(f"{words[0].upper()}{words[1:]}{_order(intent)}.")
    given = [
        f"{name} = {clip(json.dumps(value, ensure_ascii=False), MAX_ARGUMENT_CHARS)}"
        for name, value in intent["arguments"].items()
    ]
    for feed in intent["bindings"]:
        names = " and ".join(dict.fromkeys(parameter for parameter, _ in feed["parameters"]))
        given.append(f"{names} = {_rows(feed['plan'])}{_sorts(feed['plan'])}")
    return clip(f"{intent['function']} with {'; '.join(given)}." if given else f"{intent['function']}.")


def _rows(plan: Plan) -> str:
    columns = plan["columns"]
    groups = [
        f"{column['grain']} of {'.'.join(column['field'])}" if "grain" in column else column["name"]
        for column in columns
        if "field" in column
    ]
    if is_grouped(plan):
        words = ", ".join(_metric(column, plan) for column in columns if "measure" in column)
        words += f" by {' and '.join(groups)}" if groups else ""
    else:
        words = f"rows of {', '.join(groups)}"
    words += f" from {plan['source']}"
    words += "".join(
        f", joined to {step['source']} as {'.'.join(step['path'])}" for step in plan.get("joins", [])
    )
    words += f", where {_condition(plan['filter'])}" if "filter" in plan else ""
    words += f", keeping groups where {_condition(plan['having'])}" if "having" in plan else ""
    return words + (f", in {plan['time_zone']} time" if plan["time_zone"] != "UTC" else "")


def _sorts(plan: Plan) -> str:
    sorts = [f"{'.'.join(sort['column'])} {sort['order']}ending" for sort in plan["order"]]
    return f", ordered by {', then '.join(sorts)}" if sorts else ""


def _order(plan: Plan) -> str:
    if not any("field" in column for column in plan["columns"]):
        return ""
    return f"{_sorts(plan)}, at most {plan['limit']:,} row{'s' * (plan['limit'] != 1)}"


def _metric(column: Column, plan: Plan) -> str:
    what = _measure(column["measure"])
    if "divide_by" in column:
        what += f" divided by {_measure(column['divide_by'])}"
    if "transform" not in column:
        return what
    along, count = column.get("along"), column.get("periods", 1)
    grain = next((other.get("grain") for other in plan["columns"] if other["name"] == along), None)
    periods = f"{count} {grain}{'s' * (count != 1)}" if grain else f"{count} of {along}"
    gaps = "one with no rows " + ("counts as 0" if adds_up(column) else "is left out")
    return _TRANSFORMS[column["transform"]].format(what=what, along=along, periods=periods, gaps=gaps)


def _measure(measure: Measure) -> str:
    if "of" not in measure:
        words = "count of rows"
    elif (percent := measure.get("percentile")) is None:
        words = f"{_AGGREGATIONS[measure['aggregation']]} {_expression(measure['of'])}"
    else:
        name = "median" if percent == "50" else f"percentile {percent} (interpolated)"
        words = f"{name} of {_expression(measure['of'])}"
    words += f" (only where {_condition(measure['filter'])})" if "filter" in measure else ""
    return words + (f" (each {'.'.join(measure['once_per'])} counted once)" if "once_per" in measure else "")


def _expression(node: Expression) -> str:
    if "op" in node:
        return f"({_expression(node['left'])} {node['op']} {_expression(node['right'])})"
    return ".".join(node["field"]) if "field" in node else str(node["number"])


def _condition(condition: Condition, nested: bool = False) -> str:
    for logic in ("and", "or"):
        if logic in condition:
            words = f" {logic} ".join(_condition(term, nested=True) for term in condition[logic])
            return f"({words})" if nested else words
    value = condition.get("value")
    values = value if isinstance(value, list) else [value]
    shown = ", ".join(map(_value, values[:MAX_VALUES_SHOWN]))
    if len(values) > MAX_VALUES_SHOWN:
        shown += f" and {len(values) - MAX_VALUES_SHOWN} more"
    return f"{'.'.join(condition['column'])} {_COMPARISONS[condition['op']].format(shown)}"


def _value(value: str | bool | None) -> str:
    """Quoted where it could be read as a part of the sentence."""
    if not isinstance(value, str):
        return str(value).lower()
    return value if re.fullmatch(r"[^\s,]+", value) else f'"{value}"'
