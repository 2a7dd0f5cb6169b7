"""What an answer's reader should know besides its plan."""

from collections.abc import Iterator, Sequence
from typing import Any

from towline.core.query.execution import Restrictions, execute
from towline.core.query.explain import clip, explain
from towline.core.query.plan import Invocation, Plan, is_grouped, plans_of
from towline.core.query.scope import Scope

MAX_NEAR_VALUES = 3
MAX_VALUE_CHARS = 60


def with_notes(scope: Scope, intent: Plan | Invocation, more: Sequence[str] = ()) -> str:
    notes = [*more, *(note for plan in plans_of(intent) for note in _on_the_data(scope, plan))]
    return f"{explain(intent)} {clip(' '.join(dict.fromkeys(notes)))}".rstrip()


def _on_the_data(scope: Scope, plan: Plan) -> Iterator[str]:
    for source, names in plan["reads"].items():
        if scope.grant.row_filters(source):
            yield f"Only the rows of {source} that you may see are counted."
        table = scope.table(source)
        yield from (scope.quote(source, note) for note in table.notes if note.column in (None, *names))
        if plan["time_zone"] != "UTC":
            for field in table.fields:
                if field.name in names and field.type == "timestamp" and not field.utc:
                    yield f"{field.name} has no time zone, so its times are taken as they stand."


def on_the_result(
    scope: Scope, plan: Plan, restrictions: Restrictions, rows: list[list[Any]]
) -> Iterator[str]:
    if not any(map(any, rows)):
        yield from _near_values(scope, plan, restrictions)
    for place, column in enumerate(plan["columns"] if is_grouped(plan) else ()):
        if "field" in column and column["type"] == "text":
            seen: dict[str, str] = {}
            for value in filter(None, (row[place] for row in rows)):
                if (twin := seen.setdefault(value.casefold().strip(), value)) != value:
                    pair = " and ".join(f'"{clip(text, MAX_VALUE_CHARS)}"' for text in (twin, value))
                    yield f"Text is compared exactly, so {pair} are separate groups."
                    break


def _near_values(scope: Scope, plan: Plan, restrictions: Restrictions) -> Iterator[str]:
    """For an empty answer: text that a filter missed only by case or by a few more letters."""
    condition = plan.get("filter", {})
    texts = {field.name for field in scope.table(plan["source"]).fields if field.type == "text"}
    for term in condition.get("and", [condition]):
        if term.get("op") != "eq" or len(term["column"]) > 1 or (name := term["column"][0]) not in texts:
            continue
        search: Plan = {
            "kind": "query",
            "source": plan["source"],
            "reads": {plan["source"]: [name]},
            "columns": [
                {"name": "value", "type": "text", "field": [name]},
                {"name": "rows", "type": "integer", "measure": {"aggregation": "count"}},
            ],
            "filter": term | {"op": "contains", "value": term["value"].strip()},
            "order": [{"column": ["value"], "order": "asc"}],
            "limit": MAX_NEAR_VALUES,
            "time_zone": "UTC",
        }
        found = [value for value, _ in execute(scope, search, restrictions).rows]
        if found and term["value"] not in found:
            alike = ", ".join(f'"{clip(value, MAX_VALUE_CHARS)}"' for value in found)
            yield f"Text is compared exactly, and {name} has these similar values: {alike}."
