"""Groups that are not what they seem: periods that are only partly covered, and groups that overlap."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from towline.core.query.execution import facts
from towline.core.query.execution.execute import Restrictions
from towline.core.query.language.periods import period_of
from towline.core.query.planning.plan import MADE, Column, Plan, is_grouped, measures_of, plans_of
from towline.core.query.planning.scope import Scope

USUAL_GAPS = 0.95
"""A stretch with no rows is taken for missing data if it is longer than this share of the others."""

_DAY = timedelta(days=1)


def notes(
    scope: Scope, plan: Plan, restrictions: Restrictions, rows: Sequence[Sequence[Any]]
) -> Iterator[str]:
    for part in plans_of(plan):
        yield from _overlaps(part)
        for place, column in enumerate(part["columns"]):
            if part is plan.get("inner") and "grain" in column:
                yield f"Each {column['grain']} with no rows is left out, and not counted as zero."
            for start, why in partial_periods(scope, part, column, restrictions).items():
                if part is not plan or any(row[place] == start for row in rows):
                    yield f"The {column['grain']} starting {start} is partial: {why}."


def _overlaps(plan: Plan) -> Iterator[str]:
    """A joined row stays in one group only if every group is a field of that row, or lies behind it."""
    groups = [column["field"] for column in plan["columns"] if "field" in column and is_grouped(plan)]
    for measure in measures_of(plan):
        path = measure.get("once_per")
        adds_up = measure["aggregation"] in ("sum", "count")
        if path and adds_up and any(group[:-1][: len(path)] != path for group in groups):
            yield (
                f"One {'.'.join(path)} can be in several groups and counts in each, so the groups may add up "
                "to more than the whole."
            )


def partial_periods(scope: Scope, plan: Plan, column: Column, restrictions: Restrictions) -> dict[str, str]:
    """Why each period of a group is only partly covered, by its start as the result writes it."""
    if "grain" not in column or column["field"][0] == MADE:
        return {}
    *path, name = column["field"]
    source = next((step["source"] for step in plan.get("joins", []) if step["path"] == path), plan["source"])
    field = next(field for field in scope.table(source).fields if field.name == name)
    grain, zone = column["grain"], plan["time_zone"]
    if (grain, field.type) == ("day", "date"):
        return {}
    days = facts.days(scope, source, name, restrictions, zone)
    first, last = _filtered_days(plan, column)
    if not (kept := [day for day in days if first <= day <= last]):
        return {}
    now = scope.now(zone)
    if grain in ("hour", "day"):
        if days[-1] != now.date():
            return {}
        hour = now.replace(minute=0, second=0, microsecond=0, tzinfo=now.tzinfo if field.utc else None)
        return {
            (hour if grain == "hour" else now.date()).isoformat().replace("+00:00", "Z"): "it is not over"
        }
    reasons = _cut_short(days, grain, now.date())
    for edge in (kept[0], kept[-1]):
        start, end = period_of(edge, grain)
        if any(start <= day < end and not first <= day <= last for day in days):
            reasons[start] = "the filter leaves out some of its days"
    periods = {period_of(edge, grain)[0] for edge in (kept[0], kept[-1])}
    return {start.isoformat(): why for start, why in sorted(reasons.items()) if start in periods}


def _cut_short(days: list[date], grain: str, today: date) -> dict[date, str]:
    """The first and the last period, if the data begins late or ends early in them."""
    if len(days) > 1 and all(period_of(day, grain)[1] <= after for day, after in pairwise(days)):
        # Each row stands for its whole period, as in monthly accounts.
        return {}
    gaps = sorted(after - day for day, after in pairwise(days))
    usual = gaps[int(len(gaps) * USUAL_GAPS)] if gaps else timedelta.max
    opening, (start, end) = period_of(days[0], grain)[0], period_of(days[-1], grain)
    reasons = {}
    if days[0] - opening + _DAY > usual:
        reasons[opening] = f"the data begins on {days[0]}"
    if end - days[-1] > usual:
        reasons[start] = f"the data ends on {days[-1]}"
    elif days[-1] <= today < end - _DAY:
        reasons[start] = "it is not over"
    return reasons


def _filtered_days(plan: Plan, column: Column) -> tuple[date, date]:
    """The first and the last day that the filter lets through."""
    whole = plan.get("filter", {})
    first, last = date.min, date.max
    for term in whole.get("and", [whole]):
        if term.get("column") != column["field"] or term["op"] not in ("gt", "gte", "lt", "lte"):
            continue
        moment = datetime.fromisoformat(term["value"])
        try:
            if moment.tzinfo:
                moment = moment.astimezone(ZoneInfo(plan["time_zone"]))
            if term["op"] in ("gt", "gte"):
                is_a_day = "T" not in term["value"]
                first = max(first, (moment + _DAY * (term["op"] == "gt" and is_a_day)).date())
            else:
                last = min(last, (moment - timedelta.resolution * (term["op"] == "lt")).date())
        except OverflowError:
            continue
    return first, last
