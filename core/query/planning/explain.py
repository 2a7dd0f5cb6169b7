"""A plan in plain words, including every choice that was made for the caller."""

import json
import re

from towline.core.query.language.limits import MAX_EXPLANATION_CHARS
from towline.core.query.planning.plan import (
    NO_LIMIT,
    Column,
    Condition,
    Expression,
    Invocation,
    Match,
    Measure,
    Plan,
    Sort,
    adds_up,
    is_grouped,
    label_of,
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
_SIGN_WORDS = {"*": "times", "+": "plus", "-": "minus"}
_TRANSFORMS = {
    "share": "{what} as a fraction of all groups",
    "running_total": "running total of the {what} along {along}",
    "moving_average": "average of the {what} over the last {periods} ({gaps})",
    "previous": "{what} {periods} earlier",
    "change": "change in the {what} from {periods} earlier",
    "percent_change": "change in the {what} from {periods} earlier, as a fraction of its size then",
}
_SIGNS = {"eq": "is", "ne": "is not", "gt": ">", "gte": "≥", "lt": "<", "lte": "≤", "and": "and", "or": "or"}
_FUNCTIONS = {
    "not": "not {0}",
    "is_null": "({0} is empty)",
    "date": "{0}",
    "abs": "the size of {0}",
    "round": "{0} rounded to {places} places",
    "bucket": "{0} rounded down to a multiple of {1}",
    "year": "the year of {0}",
    "quarter": "the quarter of {0} (1 to 4)",
    "month": "the month of {0} (1 is January)",
    "week": "the ISO week of {0}",
    "day": "the day of the month of {0}",
    "weekday": "the weekday of {0} (1 is Monday, 7 is Sunday)",
    "hour": "the hour of {0} (0 to 23)",
    "fiscal_year": "the fiscal year of {0} (starting in month {first_month}, named for the year of its end)",
    "fiscal_quarter": "the fiscal quarter of {0} (in years starting in month {first_month})",
    "start_of": "the first day of the {unit} of {0}",
    "date_diff": "the {unit}s from {0} to {1}",
    "previous": "the previous {0}",
    "next": "the next {0}",
    "row_number": "the row's place",
    "coalesce": "the first that is not empty of ({all})",
    "funnel": "how many of the steps ({all}) are reached one after another",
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
        f"{column['grain']} of {label_of(column['field'])}" if "grain" in column else column["name"]
        for column in columns
        if "field" in column
    ]
    if is_grouped(plan):
        words = ", ".join(_metric(column, plan) for column in columns if "measure" in column)
        words += f" by {' and '.join(groups)}" if groups else ""
    else:
        words = f"rows of {', '.join(groups)}"
    words += f" from {_source(plan)}"
    words += "".join(
        f", joined to {step['source']} as {'.'.join(step['path'])}" for step in plan.get("joins", [])
    )
    words += f", where {_condition(plan['filter'])}" if "filter" in plan else ""
    words += "".join(f", {_match(match)}" for match in plan.get("matches", []))
    words += f", keeping groups where {_condition(plan['having'])}" if "having" in plan else ""
    if top := plan.get("top"):
        each = f" for each {' and '.join(map(label_of, top['per']))}" if top["per"] else ""
        words += (
            f", keeping the first {top['rows']:,}{' and any ties' * top['ties']}{each} by {_by(top['by'])}"
        )
    words += "".join(
        f", with {field['name']} as {_expression(field['of'])}" for field in plan.get("fields", [])
    )
    return words + (f", in {plan['time_zone']} time" if plan["time_zone"] != "UTC" else "")


def _source(plan: Plan) -> str:
    if not (inner := plan.get("inner")):
        return plan["source"]
    cut = inner["limit"] != NO_LIMIT or "offset" in inner
    return f"the result of ({_rows(inner)}{_order(inner) if cut else ''})"


def _match(match: Match) -> str:
    own = " and ".join(map(label_of, match["on"]))
    return f"where {own} has {'no' if match['absent'] else 'a'} match in ({_rows(match['plan'])})"


def _by(sorts: list[Sort]) -> str:
    return ", then ".join(f"{label_of(sort['column'])} {sort['order']}ending" for sort in sorts)


def _sorts(plan: Plan) -> str:
    return f", ordered by {_by(plan['order'])}" if plan["order"] else ""


def _order(plan: Plan) -> str:
    if not any("field" in column for column in plan["columns"]):
        return ""
    words = _sorts(plan) + (f", after the first {plan['offset']:,}" if "offset" in plan else "")
    most = f", at most {plan['limit']:,} row{'s' * (plan['limit'] != 1)}"
    return words if plan["limit"] == NO_LIMIT else words + most


def _metric(column: Column, plan: Plan) -> str:
    what = _measure(column["measure"])
    for addend in column.get("addends", []):
        what += f" {_SIGN_WORDS[addend['op']]} {_measure(addend['measure'])}"
    if "addends" in column and ("divide_by" in column or "transform" in column):
        what = f"({what})"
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
    if "condition" in node:
        return f"({_condition(node['condition'], subject=_expression(node['on']) if 'on' in node else '')})"
    if "function" in node:
        return _function(node, [_expression(part) for part in node["of"]])
    if "text" in node:
        return f'"{node["text"]}"'
    return label_of(node["field"]) if "field" in node else str(node["number"])


def _function(node: Expression, parts: list[str]) -> str:
    name = node["function"]
    if name in _SIGNS:
        return "(" + f" {_SIGNS[name]} ".join(parts) + ")"
    if name == "case":
        cases = [f"{value} if {test}" for test, value in zip(parts[::2], parts[1::2], strict=False)]
        return f"({', '.join(cases)}, otherwise {parts[-1] if len(parts) % 2 else 'empty'})"
    if name in _FUNCTIONS:
        words = _FUNCTIONS[name].format(*parts, all=", ".join(parts), **node)
    else:
        words = f"the {_AGGREGATIONS[name]} {parts[0]}" if parts else "the count"
    if "by" not in node:
        return words
    by, order = (" and ".join(map(_expression, node[option])) for option in ("by", "order"))
    words += f" among the rows with the same {by}" if by else " among all rows"
    return words + (f" in order of {order}" if order else "") + " (before the filter)"


def _condition(condition: Condition, nested: bool = False, subject: str = "") -> str:
    for logic in ("and", "or"):
        if logic in condition:
            words = f" {logic} ".join(_condition(term, True, subject) for term in condition[logic])
            return f"({words})" if nested else words
    value = condition.get("value")
    values = value if isinstance(value, list) else [value]
    shown = ", ".join(map(_value, values[:MAX_VALUES_SHOWN]))
    if len(values) > MAX_VALUES_SHOWN:
        shown += f" and {len(values) - MAX_VALUES_SHOWN} more"
    return f"{subject or label_of(condition['column'])} {_COMPARISONS[condition['op']].format(shown)}"


def _value(value: str | bool | None) -> str:
    """Quoted where it could be read as a part of the sentence."""
    if not isinstance(value, str):
        return str(value).lower()
    return value if re.fullmatch(r"[^\s,]+", value) else f'"{value}"'
