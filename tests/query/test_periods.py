"""Grains, zones and comparisons between periods, against plain Python."""

import random
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from statistics import mean
from zoneinfo import ZoneInfo

import pytest

from tests.query.conftest import query, rows


def in_full(tools, answer):
    assert answer["status"] == "ok", answer
    return rows(tools.result(answer["result_id"]))


def test_buckets_follow_the_same_zone_rules_as_filters(open_tools):
    draw = random.Random(1)
    starts = [
        datetime(*day, tzinfo=UTC) for day in ((1965, 4, 24), (2011, 12, 28), (2026, 3, 7), (2026, 10, 31))
    ]
    starts += [datetime(2027, 1, 10, tzinfo=UTC), datetime(2040, 12, 30, tzinfo=UTC)]
    moments = [start + timedelta(minutes=30 * draw.randrange(200)) for start in starts for _ in range(150)]
    tools = open_tools(t=[{"at": moment} for moment in [*moments, None]])
    for zone in (
        "America/Vancouver",
        "Africa/Casablanca",
        "America/Havana",
        "Pacific/Apia",
        "Asia/Kathmandu",
    ):
        local = [moment.astimezone(ZoneInfo(zone)) for moment in moments]
        days = Counter(moment.date().isoformat() for moment in local)
        assert dict(in_full(tools, tools.ask(f"count by day tz {zone}"))) == days | {None: 1}
        assert rows(tools.ask(f"count by day in 2027-01-11 tz {zone}")) == [
            ["2027-01-11", days["2027-01-11"]]
        ]
        hours = Counter(moment.replace(minute=0).isoformat().replace("+00:00", "Z") for moment in local)
        by_hour = tools.ask(f"count by hour tz {zone} where at >= 2026-01-01 limit 1000")
        assert dict(in_full(tools, by_hour)) == {hour: n for hour, n in hours.items() if hour > "2026"}


def test_a_field_called_day_and_a_year_count_periods_and_not_rows(open_tools):
    tools = open_tools(t="day,year,n\n2026-01-05,2020,1\n2026-01-06,2021,2\n2026-03-01,2024,4\n")
    for axis in ("day", "year"):
        answer = tools.ask(f"previous sum n, 2 {axis} moving average of sum n by {axis}")
        assert [row[1:] for row in rows(answer)] == [[None, None], [1, 1.5], [None, 2.0]]


def test_dates_with_no_grain_have_a_running_total_but_no_previous_period(open_tools):
    tools = open_tools(t="sold,n\n2026-01-01,1\n2026-03-01,2\n")
    assert rows(tools.ask("running total of sum n by sold")) == [["2026-01-01", 1], ["2026-03-01", 3]]
    assert tools.ask("change in sum n by sold")["rejection_reason"] == "no_time_group"


def test_a_filter_that_cuts_off_earlier_periods_is_pointed_out(tools):
    answer = tools.ask("2 month moving average of sum units by month where day >= 2026-02-01")
    assert rows(answer) == [["2026-02-01", None], ["2026-04-01", 22.0]]
    assert "count in no period" in answer["explanation"]


def month(number):
    return date(2025 + number // 12, number % 12 + 1, 1)


def expected(transform, how, series, at, back, first):
    now, earlier = series[at], series.get(at - back)
    if transform == "running_total":
        return sum(value for number, value in series.items() if number <= at)
    if transform == "moving_average":
        window = [series[number] for number in range(at - back + 1, at + 1) if number in series]
        return None if at - back + 1 < first else sum(window) / (back if how == "sum" else len(window))
    if earlier is None or transform == "previous":
        return earlier
    return now - earlier if transform == "change" else (now - earlier) / abs(earlier) if earlier else None


@pytest.mark.parametrize("seed", range(3))
def test_seeded_transforms_agree_with_plain_python(open_tools, seed):
    draw = random.Random(seed)
    table = [(draw.choice(["a", "b", None]), draw.randrange(20), draw.randint(-3, 9)) for _ in range(50)]
    tools = open_tools(t=[{"k": k, "sold": month(at) + timedelta(days=27), "n": n} for k, at, n in table])
    cells, first = defaultdict(lambda: defaultdict(list)), min(at for _, at, _ in table)
    for k, at, n in table:
        cells[k][at].append(Fraction(n))
    for transform in ("running_total", "moving_average", "previous", "change", "percent_change"):
        for how, back in (("sum", 1), ("sum", 3), ("max", 12), ("avg", 2)):
            if transform == "running_total" and how != "sum":
                continue
            series = {
                k: {at: {"sum": sum, "max": max, "avg": mean}[how](ns) for at, ns in months.items()}
                for k, months in cells.items()
            }
            wanted = {
                (k, month(at).isoformat()): expected(transform, how, series[k], at, back, first)
                for k in series
                for at in series[k]
            }
            periods = None if transform == "running_total" else back
            metric = {"metric": "n", "aggregation": how, "transform": transform, "periods": periods}
            for limit in (5, 100):
                answer = tools.query_data(
                    query(metrics=[metric], group_by=["k", "month"], order="desc", limit=limit)
                )
                assert answer["total_rows"] == len(wanted)
                for k, start, value in in_full(tools, answer):
                    assert value == pytest.approx(wanted[k, start]), (metric, k, start)
