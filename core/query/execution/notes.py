"""What an answer's reader should know besides its plan."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from towline.core.base.units import many
from towline.core.query.execution import coverage
from towline.core.query.execution.execute import Restrictions, execute, look_up
from towline.core.query.execution.facts import known_values
from towline.core.query.language.spec import as_list
from towline.core.query.planning.explain import clip, explain
from towline.core.query.planning.plan import (
    MADE,
    Condition,
    Invocation,
    Plan,
    conditions_of,
    is_grouped,
    measures_of,
    operands_of,
    plans_of,
)
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.databases.tables import RemoteTable
from towline.core.query.sources.model import NUMBERS

MAX_NEAR_VALUES = 3
MAX_VALUE_CHARS = 60


def with_notes(scope: Scope, intent: Plan | Invocation, more: Sequence[str] = ()) -> str:
    notes = [*more, *(note for plan in plans_of(intent) for note in _on_the_data(scope, plan))]
    return f"{explain(intent)} {clip(' '.join(dict.fromkeys(notes)))}".rstrip()


def _on_the_data(scope: Scope, plan: Plan) -> Iterator[str]:
    if along := next((column["along"] for column in plan["columns"] if "along" in column), None):
        axis = next(column["field"] for column in plan["columns"] if column["name"] == along)
        if any(term["column"] == axis for term in conditions_of(plan.get("filter"))):
            yield f"Rows that the filter on {along} leaves out count in no period, not even an earlier one."
    for source, names in plan["reads"].items():
        if scope.grant.row_filters(source):
            yield f"Only the rows of {source} that you may see are counted."
        table = scope.table(source)
        yield from (scope.quote(source, note) for note in table.notes if note.column in (None, *names))
        if chosen := scope.applied.get(source):
            shown = [choice for choice in chosen if not choice.startswith("types.")]
            shown += [
                choice for choice in chosen if choice.rpartition("=")[0].removeprefix("types.") in names
            ]
            yield from (f"{source} is read with `{choice}`." for choice in shown)
        if plan["time_zone"] != "UTC":
            for field in table.fields:
                if field.name in names and field.type == "timestamp" and not field.utc:
                    yield f"{field.name} has no time zone, so its times are taken as they stand."


def on_the_result(
    scope: Scope, plan: Plan, restrictions: Restrictions, rows: list[list[Any]]
) -> Iterator[str]:
    yield from coverage.notes(scope, plan, restrictions, rows)
    for part in plans_of(plan):
        yield from _empty_cells(scope, part, restrictions)
        yield from _absent_values(
            scope, part, restrictions, empty=part is not plan or not any(map(any, rows))
        )
    for place, column in enumerate(plan["columns"] if is_grouped(plan) else ()):
        if "field" in column and column["type"] == "text":
            seen: dict[str, str] = {}
            for value in filter(None, (row[place] for row in rows)):
                if (twin := seen.setdefault(_letters(value), value)) != value:
                    pair = f"{_quoted(twin)} and {_quoted(value)}"
                    yield f"Text is compared exactly, so {pair} are separate groups."
                    break


def _letters(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().strip().rstrip(".")


def _empty_cells(scope: Scope, plan: Plan, restrictions: Restrictions) -> Iterator[str]:
    """How many of the chosen rows have no value for a field that is summed or averaged."""
    measured = [ref for measure in measures_of(plan) for ref in operands_of(measure.get("of", {}))]
    table = scope.table(plan["source"])
    fields = {field.name: field for field in table.fields if field.type in NUMBERS}

    def has_gaps(name: str) -> bool:
        if isinstance(table, RemoteTable):
            return True
        return bool(look_up(scope, table, f"FROM {table.sql} WHERE {fields[name].sql} IS NULL LIMIT 1"))

    for ref in dict.fromkeys(map(tuple, measured)):
        name = ref[-1]
        if ref[0] != MADE and not (len(ref) == 1 and name in fields and has_gaps(name)):
            continue
        tests: list[Condition] = [{"column": [*ref], "op": "is_null"}, *filter(None, [plan.get("filter")])]
        counting: Any = {key: part for key, part in plan.items() if key not in ("having", "top", "offset")}
        counting["columns"] = [{"name": "rows", "type": "integer", "measure": {"aggregation": "count"}}]
        counting |= {"filter": {"and": tests}, "order": []}
        if (count := scope.empty_cells.get((repr(plan), ref))) is None:
            count = execute(scope, counting, restrictions).rows[0][0]
        if count:
            yield f"{name} has no value in {many(count, 'row')}, which its figures leave out."


def _quoted(value: str) -> str:
    return f'"{clip(value, MAX_VALUE_CHARS)}"'


def _absent_values(scope: Scope, plan: Plan, restrictions: Restrictions, *, empty: bool) -> Iterator[str]:
    """Text in a filter that no row has. Misspelt in a list or after `ne`, it gives a plausible figure."""
    whole = plan.get("filter", {})
    sources = {(): plan["source"]} | {tuple(step["path"]): step["source"] for step in plan.get("joins", [])}
    for term in (
        term
        for rule in (whole, *(m.get("filter") for m in measures_of(plan)))
        for term in conditions_of(rule)
    ):
        proven = not empty and term["op"] == "eq" and term in whole.get("and", [whole])
        if proven or term["column"][0] == MADE or term["op"] not in ("eq", "ne", "in", "not_in"):
            continue
        *path, name = term["column"]
        known = known_values(scope, sources[tuple(path)], name, restrictions)
        absent = [value for value in as_list(term["value"]) if value not in known] if known else []
        for value in absent[:MAX_NEAR_VALUES]:
            folded = value.casefold().strip()
            near = islice(
                (other for other in known if folded and folded in other.casefold()), MAX_NEAR_VALUES
            )
            alike = ", ".join(map(_quoted, near))
            more = f" Text is compared exactly, and it has these similar values: {alike}." if alike else ""
            yield f"{name} is {_quoted(value)} in no row.{more}"
