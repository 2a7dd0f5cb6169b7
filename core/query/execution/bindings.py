"""Reads the columns that a computation is bound to, as its function's arguments."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from towline.core.query.execution import coverage
from towline.core.query.execution.execute import Restrictions, execute
from towline.core.query.functions import catalogue
from towline.core.query.functions.model import Function
from towline.core.query.language.answers import Decline, fail
from towline.core.query.language.periods import periods_apart
from towline.core.query.planning.plan import Column, Feed, Invocation, Plan, adds_up, is_grouped
from towline.core.query.planning.scope import Scope

Rows = Sequence[Sequence[Any]]


class _Read(NamedTuple):
    rows: Rows
    groups: list[Column]
    dropped: int
    """Rows that were left out for an empty value."""
    added: int
    """Periods that had no rows."""
    notes: list[str]

    @property
    def keys(self) -> list[tuple[Any, ...]]:
        return [tuple(row[: len(self.groups)]) for row in self.rows]


def gather(
    scope: Scope, invocation: Invocation, restrictions: Restrictions
) -> tuple[Function, dict[str, Any], list[str]]:
    """The function, all of its arguments, and notes on what was left out or filled in."""
    function = catalogue.functions()[invocation["function"]]
    kinds = {parameter.name: parameter.kind for parameter in function.parameters}
    given = dict(invocation["arguments"])
    reads = [_read(scope, feed, restrictions, function) for feed in invocation["bindings"]]
    for feed, read in zip(invocation["bindings"], reads, strict=True):
        for parameter, column in feed["parameters"]:
            place = _place(feed["plan"], column)
            values = [row[place] for row in read.rows]
            given[parameter] = (
                [*given.get(parameter, []), values] if kinds[parameter] == "columns" else values
            )
    if function.paired and any(_would_slip(*pair) for pair in combinations(reads, 2)):
        raise fail(
            "invalid_argument",
            f"{function.qualified} pairs its lists row by row, but these have different groups or gaps, so "
            "the pairs would slip. Bind them with one source and filter, or narrow each to what both have.",
        )
    counts = {
        "Periods with no rows, whose sums and counts are taken as 0": sum(read.added for read in reads),
        "Rows left out for an empty value": sum(read.dropped for read in reads),
    }
    notes = [note for read in reads for note in read.notes]
    return function, given, notes + [f"{what}: {count:,}." for what, count in counts.items() if count]


def _place(plan: Plan, name: str) -> int:
    return [column["name"] for column in plan["columns"]].index(name)


def _too_many(count: int, plan: Plan, function: Function) -> Decline:
    return fail(
        "too_large",
        f"A binding has {count:,} rows, and {function.qualified} takes at most {plan['limit']:,}. "
        "Filter them, or aggregate them with group_by.",
    )


def _read(scope: Scope, feed: Feed, restrictions: Restrictions, function: Function) -> _Read:
    plan = feed["plan"]
    rows, total = execute(scope, plan, restrictions, as_json=False)
    if total > plan["limit"]:
        raise _too_many(total, plan, function)
    groups = [column for column in plan["columns"] if "field" in column] if is_grouped(plan) else []
    if left_out := feed.get("partial_periods"):
        whole = [row for row in rows if row[0] not in left_out]
        notes = [
            f"The {groups[0]['grain']} starting {row[0]} is partial, so it is left out"
            + (", and the forecast begins with it." if whole and row[0] > whole[0][0] else ".")
            for row in rows
            if row[0] in left_out
        ]
        rows, total = whole, len(whole)
    else:
        notes = list(coverage.notes(scope, plan, restrictions, rows))
    # The rows that have no date are not a period.
    rows = _without_empty(rows, [place for place, group in enumerate(groups) if "grain" in group])
    dated = len(rows)
    if len(groups) == 1 and "grain" in groups[0] and plan["order"][0]["column"] == [groups[0]["name"]]:
        rows = _with_every_period(rows, plan, function)
    added = len(rows) - dated
    rows = _without_empty(rows, [_place(plan, column) for _, column in feed["parameters"]])
    return _Read(rows, groups, total + added - len(rows), added, notes)


def _without_empty(rows: Rows, places: list[int]) -> Rows:
    for place in set(places):
        rows = [row for row in rows if row[place] is not None]
    return rows


def _with_every_period(rows: Rows, plan: Plan, function: Function) -> Rows:
    """A function knows a period only by its place in the list, so a missing one would move all after it."""
    axis, *metrics = plan["columns"]
    steps = [periods_apart(before[0], row[0], axis["grain"]) for before, row in pairwise(rows)]
    if sum(steps) + 1 > plan["limit"]:
        raise _too_many(sum(steps) + 1, plan, function)
    empty = [None, *(0 if adds_up(metric) else None for metric in metrics)]
    filled = list(rows[:1])
    for step, row in zip(steps, rows[1:], strict=True):
        filled += [*[empty] * (step - 1), row]
    return filled


def _would_slip(one: _Read, other: _Read) -> bool:
    if one.groups and [group["name"] for group in one.groups] == [group["name"] for group in other.groups]:
        # A period that was filled in has no key, and fits any.
        pairs = [pair for pair in zip(one.keys, other.keys, strict=False) if (None,) not in pair]
        if all(left == right for left, right in pairs):
            return False
        # Stretches of time that share no period, such as two years, are meant to be laid side by side.
        shared = set(one.keys) & set(other.keys) - {(None,)}
        if shared or not any("grain" in group for group in one.groups):
            return True
    return bool(one.dropped or other.dropped)
