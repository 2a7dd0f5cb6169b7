"""Where the money went."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import Literal

from pydantic import Field

from towline.core.base.caller import TEAM
from towline.core.base.clock import DAY, SECOND, to_datetime
from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Output, Usd
from towline.core.base.units import to_usd
from towline.core.ledger.books import sums
from towline.core.ledger.books.breakdown import breakdown, total_of
from towline.core.ledger.books.names import names_of
from towline.core.ledger.books.periods import Selection
from towline.core.ledger.books.sums import Group, Measures
from towline.core.ledger.calendar import CalendarPeriod, day_start
from towline.core.ledger.scopes import FLEET, Scope
from towline.core.ledger.throttle.balance import counted, tightest_budget, window_of
from towline.core.ledger.throttle.windows import Window
from towline.core.registry import read
from towline.core.store.transaction import Tx

MAX_POINTS = 200


class ReportSpend(Selection):
    """Without a period, the last 24 hours, or by day the last 30 days."""

    by: Literal["agent", "identity", "owner", "project", "model", "task", "day"] = "agent"
    limit: int = Field(default=50, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0
    """How many rows to pass over."""


class SpendRow(Output):
    key: str
    name: str
    """What to show: for a person their name, for a task its number and title, and otherwise the key."""
    usd: Usd
    notional_usd: Usd
    """The part of `usd` that a flat-rate plan covers."""
    input_tokens: int
    """Cached ones included."""
    output_tokens: int
    responses: int


class SpendReport(Output):
    by: str
    since: datetime
    until: datetime
    total_usd: Usd
    notional_usd: Usd
    input_tokens: int
    output_tokens: int
    responses: int
    rows: list[SpendRow]
    """The largest first, or by day the latest first."""
    other_usd: Usd
    """What no row shows: the groups of other pages, and spend that has no task, project, owner or model."""
    truncated: bool


class ChartSpend(Input):
    scope: Scope | None = None
    period_seconds: int = Field(default=86_400, ge=60, le=366 * 86_400)
    points: int = Field(default=48, ge=1, le=MAX_POINTS)


class SpendPoint(Output):
    at: datetime
    usd: Usd
    """Spent since the point before."""
    window_usd: Usd
    """What the budget's window held at this time, to set against the limit."""


class SpendSeries(Output):
    scope: str
    limit_usd: Usd | None
    window_seconds: int
    period: CalendarPeriod | None
    points: list[SpendPoint]
    """At equal steps, ending now."""


@read("spend.report", TEAM, slow=True)
def report(tx: Tx, args: ReportSpend) -> SpendReport:
    """Spend over a period by agent, model, task, project or day, optionally narrowed to some of them."""
    since, until = args.stretch(tx, 86_400 * (30 if args.by == "day" else 1))
    groups: Sequence[tuple[str, Measures | Group]]
    if args.by == "day":
        groups = list(islice(_days(tx, args, since, until), args.offset, args.offset + args.limit + 1))
    else:
        page = breakdown(tx, args.by, since, until, args, args.limit + 1, args.offset)
        groups = [(row.key, row) for row in page]
    shown, total = groups[: args.limit], total_of(tx, since, until, args)
    names = names_of(tx, args.by, [key for key, _ in shown])
    return SpendReport(
        by=args.by,
        since=to_datetime(since),
        until=to_datetime(max(since, min(until, tx.now))),
        total_usd=to_usd(total.amount),
        notional_usd=to_usd(total.notional),
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        responses=total.responses,
        rows=[_row(key, names[key], row) for key, row in shown],
        other_usd=to_usd(total.amount - sum(row.amount for _, row in shown)),
        truncated=len(groups) > args.limit,
    )


@read("spend.series", TEAM, slow=True)
def series(tx: Tx, args: ChartSpend) -> SpendSeries:
    """Spend over time, and the total that the scope's fullest budget counts, beside its limit."""
    scope = args.scope or FLEET
    budget = tightest_budget(tx, scope)
    window, spend = window_of(budget) if budget else Window(), sums.series_of(scope)
    times = [tx.now - args.period_seconds * SECOND * n // args.points for n in range(args.points, -1, -1)]
    points = [
        SpendPoint(
            at=to_datetime(at),
            usd=to_usd(sums.totals(tx, spend, before + 1, at + 1).amount),
            window_usd=to_usd(counted(tx, sums.totals(tx, spend, window.start(tx, at), at + 1))),
        )
        for before, at in pairwise(times)
    ]
    limit = to_usd(budget.limit_nanos) if budget else None
    return SpendSeries(
        scope=scope, limit_usd=limit, window_seconds=window.seconds, period=window.period, points=points
    )


def _row(key: str, name: str, row: Measures | Group) -> SpendRow:
    return SpendRow(
        key=key,
        name=name,
        usd=to_usd(row.amount),
        notional_usd=to_usd(row.notional),
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        responses=row.responses,
    )


def _days(tx: Tx, args: ReportSpend, since: int, until: int) -> Iterator[tuple[str, Measures]]:
    """Each day that has spend, latest first. Only days that touch a busy day of UTC are looked at."""
    zone = args.zone(tx)
    busy = sums.slots(tx, args.series(), sums.Span(DAY, since - since % DAY, until))
    days = {to_datetime(slot.start + end).astimezone(zone).date() for slot in busy for end in (0, DAY - 1)}
    for day in sorted(days, reverse=True):
        start, end = day_start(day, zone), day_start(day + timedelta(days=1), zone)
        row = total_of(tx, max(since, start), min(until, end), args)
        if row.responses or row.amount:
            yield day.isoformat(), row
