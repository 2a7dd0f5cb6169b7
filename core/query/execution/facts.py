"""What a source holds, as far as the caller may see it: its size, its dates and the values of its text."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from towline.core.query.execution.execute import Restrictions, look_up_plan, remote_sources
from towline.core.query.planning.plan import NO_LIMIT, Column, Plan
from towline.core.query.planning.scope import Scope

MAX_KNOWN_VALUES = 20_000
"""The values of a field that has more are not listed."""

_COUNT: Column = {"name": "rows", "type": "integer", "measure": {"aggregation": "count"}}


def _ask(
    scope: Scope,
    source: str,
    restrictions: Restrictions,
    column: Column,
    *,
    limit: int = NO_LIMIT,
    zone: str = "UTC",
) -> Sequence[Sequence[Any]]:
    """One metric, or each value of a group with its count of rows."""
    plan: Plan = {
        "kind": "query",
        "source": source,
        "reads": {source: column.get("field") or column["measure"].get("of", {}).get("field", [])},
        "columns": [column],
        "order": [],
        "limit": limit,
        "time_zone": zone,
    }
    if "field" in column:
        plan["columns"].append(_COUNT)
        plan["filter"] = {"column": column["field"], "op": "is_not_null"}
        plan["order"].append({"column": [column["name"]], "order": "asc"})
    return look_up_plan(scope, plan, restrictions)


def row_count(scope: Scope, source: str, restrictions: Restrictions) -> int:
    if source not in restrictions and not remote_sources(scope, [source]):
        return scope.table(source).row_count
    return int(_ask(scope, source, restrictions, _COUNT)[0][0])


def distinct_count(scope: Scope, source: str, name: str, restrictions: Restrictions) -> int:
    column: Column = {**_COUNT, "measure": {"aggregation": "count_distinct", "of": {"field": [name]}}}
    return int(_ask(scope, source, restrictions, column)[0][0])


def known_values(scope: Scope, source: str, name: str, restrictions: Restrictions) -> dict[str, int]:
    """How many rows have each value of a text field. Empty if there are too many to list."""
    if not any(field.name == name and field.type == "text" for field in scope.table(source).fields):
        return {}
    column: Column = {"name": "value", "type": "text", "field": [name]}
    rows = _ask(scope, source, restrictions, column, limit=MAX_KNOWN_VALUES + 1)
    return {row[0]: row[1] for row in rows} if len(rows) <= MAX_KNOWN_VALUES else {}


def days(scope: Scope, source: str, name: str, restrictions: Restrictions, zone: str) -> list[date]:
    """The days that a field of dates or times has, in order."""
    column: Column = {"name": "day", "type": "date", "field": [name], "grain": "day"}
    return [row[0] for row in _ask(scope, source, restrictions, column, zone=zone)]
