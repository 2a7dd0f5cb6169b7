"""The charts of a period, each with its finding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pydantic import Field
from sqlalchemy import bindparam, select

from towline.core.base.caller import TEAM
from towline.core.base.clock import MINUTE, SECOND, to_datetime
from towline.core.base.models import Input, Output
from towline.core.base.units import NANOS_PER_USD, many, nanos_as_dollars, spell_duration
from towline.core.charts.chart import MAX_POINTS, Chart, ChartKey, ChartSeries, short_labels
from towline.core.leases.conflicts import is_waiter
from towline.core.leases.tables import leases
from towline.core.ledger.books import sums
from towline.core.ledger.books.breakdown import Filters, breakdown
from towline.core.ledger.books.periods import TimeZone
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.scopes import FLEET
from towline.core.ledger.throttle.balance import (
    counted,
    tightest_budget,
    window_of,
)
from towline.core.ledger.throttle.windows import DEFAULT_WINDOW_SECONDS, Window
from towline.core.overview import measures
from towline.core.overview.grid import MAX_PERIOD_SECONDS, Grid, within_history
from towline.core.overview.intervals import STATES, present_since, seconds_by_state
from towline.core.overview.rollups import Reading
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

MAX_RANKED = 8

_CHURN = {"grants": "granted", "waits": "queued", "expiries": "expired", "breaks": "broken"}


class _OpenWait(NamedTuple):
    resource: str
    since: int


_WAITING_NOW = Query(
    select(leases.c.resource, leases.c.since).where(
        is_waiter, leases.c.position == 0, leases.c.expires_at > bindparam("now")
    ),
    _OpenWait,
)


class GetStats(Input):
    period_seconds: int = Field(default=DEFAULT_WINDOW_SECONDS, ge=60, le=MAX_PERIOD_SECONDS)
    """The charts begin at a round time, about this long ago or when the records begin."""
    time_zone: TimeZone | None = None
    """For the labels, such as `Europe/Paris`. The default is the config's."""
    charts: list[ChartKey] = Field(default=[], max_length=20)
    """Which to draw. The default is all."""


class Stats(Output):
    since: datetime
    until: datetime
    charts: list[Chart]


@dataclass(frozen=True)
class _Period:
    tx: Tx
    reading: Reading
    zone: tzinfo

    @property
    def since(self) -> str:
        grid = self.reading.grid
        return f"since {grid.label(grid.since, self.zone)}"

    def over_time(
        self, key: ChartKey, title: str, finding: str, unit: str, series: Mapping[str, Sequence[float]]
    ) -> Chart:
        grid = self.reading.grid
        labels = [grid.label(start, self.zone) for start in grid.starts]
        # Spend is a level, read at the end of each cell; the rest are amounts within a cell.
        is_level = key == "spend"
        labels = [*labels[1:], "now"] if is_level else labels
        drawn = series if any(any(values) for values in series.values()) else {}
        return Chart(
            key=key,
            title=title,
            finding=finding,
            kind="line" if is_level else "bar",
            over_time=True,
            stacked=not is_level,
            unit=unit,
            categories=short_labels(labels),
            full_categories=labels,
            series=[ChartSeries(name=name, values=list(values)) for name, values in drawn.items()],
        )


def _ranking(key: ChartKey, title: str, finding: str, unit: str, values: Mapping[str, float]) -> Chart:
    return Chart(
        key=key,
        title=title,
        finding=finding,
        kind="bar",
        over_time=False,
        unit=unit,
        categories=short_labels(list(values)),
        full_categories=list(values),
        series=[ChartSeries(name=unit, values=list(values.values()))] if values else [],
    )


def _spend(period: _Period) -> Chart:
    tx = period.tx
    budget = tightest_budget(tx, FLEET)
    window = window_of(budget) if budget else Window()
    ends = period.reading.grid.ends
    spent = [counted(tx, sums.totals(tx, FLEET, window.start(tx, end), end + 1)) for end in ends]
    series = {"spent": [nanos / NANOS_PER_USD for nanos in spent]}
    finding = f"The fleet spent {nanos_as_dollars(spent[-1])} {window.so_far}"
    if budget is None:
        finding += ", and has no budget."
    else:
        limit = budget.limit_nanos
        series["limit"] = [limit / NANOS_PER_USD] * len(ends)
        share = (
            f"{spent[-1] * 100 // limit}% of"
            if spent[-1] < limit
            else f"{nanos_as_dollars(spent[-1] - limit)} over"
        )
        finding += f": {'all of' if spent[-1] == limit else share} its limit of {nanos_as_dollars(limit)}."
    unit = f"dollars per {window.name}"
    return period.over_time("spend", "Spend against the limit", finding, unit, series)


def _spenders(period: _Period) -> Chart:
    tx, since = period.tx, period.reading.grid.since
    rows = [
        row for row in breakdown(tx, "agent", since, sums.FOREVER, Filters(), MAX_RANKED) if row.amount > 0
    ]
    finding = f"No agent has spent anything {period.since}."
    if rows:
        whole = nanos_as_dollars(sums.totals(tx, FLEET, since).amount)
        finding = (
            f"{rows[0].key} spent the most {period.since}: {nanos_as_dollars(rows[0].amount)} of {whole}."
        )
    values = {row.key: row.amount / NANOS_PER_USD for row in rows}
    return _ranking("spenders", "Spend by agent", finding, "dollars", values)


def _states(period: _Period) -> Chart:
    tx, reading = period.tx, period.reading
    seconds = seconds_by_state(tx, reading, measures.EDGES, present_since(tx, reading.grid.since))
    working, blocked, idle = (sum(seconds[state]) for state in STATES)
    finding = f"No agent has been active {period.since}."
    if whole := working + blocked + idle:
        finding = (
            f"Agents spent {working / whole:.0%} of their time working, {blocked / whole:.0%} blocked "
            f"and {idle / whole:.0%} idle {period.since}."
        )
    unit, size = _time_unit(max(max(cells) for cells in seconds.values()))
    series = {str(state): [round(cell / size, 3) for cell in cells] for state, cells in seconds.items()}
    return period.over_time("states", "Time in each state", finding, f"agent-{unit}", series)


def _transitions(period: _Period) -> Chart:
    totals = sorted(
        period.reading.totals(measures.TRANSITIONS).values(), key=lambda each: (-each.times, each.key)
    )
    counts = {total.key.replace(">", " to "): total.times for total in totals}
    finding = f"No agent has changed state {period.since}."
    if counts:
        commonest = next(iter(counts))
        finding = (
            f"Agents changed state {many(sum(counts.values()), 'time')} {period.since}, "
            f"most often from {commonest} ({counts[commonest]:,})."
        )
    return _ranking("transitions", "Transitions", finding, "changes", counts)


def _churn(period: _Period) -> Chart:
    cells, starts = period.reading.cells(measures.EVENTS), period.reading.grid.starts
    series = {name: [cells[start, f"lease.{kind}"][0] for start in starts] for name, kind in _CHURN.items()}
    grants, waits, expiries, breaks = map(sum, series.values())
    finding = f"No lease has been asked for {period.since}."
    if grants or waits or expiries or breaks:
        finding = (
            f"{many(grants, 'lease', 'was')} granted {period.since}; {many(waits, 'request')} had to wait, "
            f"{many(expiries, 'lease')} expired and {many(breaks, '', 'was')} broken."
        )
    return period.over_time("churn", "Lease churn", finding, "events", series)


def _bottlenecks(period: _Period) -> Chart:
    tx, going_on = period.tx, measures.new_tally()
    for resource, since in tx.all(_WAITING_NOW, now=tx.now):
        measures.add(going_on, 0, resource, 1, (tx.now - since) // measures.MILLISECOND)
    totals = period.reading.largest(measures.WAITS, MAX_RANKED, going_on)
    finding = f"Nobody has waited for a lease {period.since}."
    if totals:
        worst = totals[0]
        lost = (
            spell_duration(worst.amount * measures.MILLISECOND) if worst.amount >= 1000 else "under a second"
        )
        waits = many(worst.times, "wait")
        if (0, worst.key) in going_on:
            waits += f", {going_on[0, worst.key][0]:,} still going on"
        finding = f"{worst.key} cost the most waiting {period.since}: {lost} over {waits}."
    unit, size = _time_unit(totals[0].amount / 1000 if totals else 0)
    values = {total.key: round(total.amount / 1000 / size, 3) for total in totals}
    return _ranking("bottlenecks", "Resources that cost the most waiting", finding, f"{unit} waited", values)


def _time_unit(largest_seconds: float) -> tuple[str, int]:
    units = (("hours", 3_600), ("minutes", 60))
    return next((unit for unit in units if largest_seconds >= 3 * unit[1]), ("seconds", 1))


_CHARTS: dict[ChartKey, Callable[[_Period], Chart]] = {
    "spend": _spend,
    "spenders": _spenders,
    "states": _states,
    "transitions": _transitions,
    "churn": _churn,
    "bottlenecks": _bottlenecks,
}


@read("stats.get", TEAM, slow=True)
def get_stats(tx: Tx, args: GetStats) -> Stats:
    """Chart spend, time in each state, transitions, lease churn and waiting, each with its finding."""
    zone = ZoneInfo(args.time_zone) if args.time_zone else tx.config[LedgerConfig].spend.time_zone
    length = within_history(tx, args.period_seconds * SECOND, 10 * MINUTE)
    grid = Grid.by_the_clock(tx.now, length, MAX_POINTS, zone)
    period = _Period(tx, Reading(tx, grid), zone)
    return Stats(
        since=to_datetime(grid.since),
        until=to_datetime(grid.until),
        charts=[_CHARTS[key](period) for key in dict.fromkeys(args.charts or _CHARTS)],
    )
