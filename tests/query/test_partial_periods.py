from datetime import UTC, date, datetime, timedelta

import pytest

from tests.query.conftest import computation, rows


def daily(first, last, keep=lambda day: True):
    days = (first + timedelta(days=n) for n in range((last - first).days + 1))
    return [{"day": day, "amount": 100} for day in days if keep(day)]


FLAT = daily(date(2025, 7, 1), date(2026, 1, 2))


def test_a_month_that_the_data_ends_in_is_marked(open_tools):
    answer = open_tools(t=FLAT).ask("percent change in sum amount by month")
    assert "The month starting 2026-01-01 is partial: the data ends on 2026-01-02." in answer["explanation"]
    assert answer["explanation"].count("partial") == 1


def test_a_forecast_leaves_partial_periods_out_and_replays(open_tools):
    tools = open_tools(t=daily(date(2026, 1, 7), date(2026, 3, 3)))
    binding = {"parameter": "values", "field": "amount", "aggregation": "sum", "group_by": {"grain": "week"}}
    answer = tools.query_data(computation("series.forecast_linear", bindings=[binding]))
    assert answer["value"] == [pytest.approx(700)]
    assert "2026-01-05 is partial, so it is left out." in answer["explanation"]
    assert (
        "2026-03-02 is partial, so it is left out, and the forecast begins with it." in answer["explanation"]
    )
    assert tools.replay(answer["replay_hash"])["replay"] == "match"
    total = tools.query_data(computation("stats.sum", bindings=[binding]))
    assert total["value"] == 5600 and "2026-03-02 is partial" in total["explanation"]


@pytest.mark.parametrize(
    "whole",
    [
        daily(date(2025, 3, 1), date(2025, 8, 31), lambda day: day.weekday() < 5),
        daily(date(2026, 1, 1), date(2026, 4, 30), lambda day: day.day == 1),
        daily(date(2025, 1, 1), date(2025, 6, 30), lambda day: day.weekday() == 2),
    ],
    ids=["business days", "monthly", "weekly"],
)
def test_the_usual_gaps_make_no_month_partial(open_tools, whole):
    assert "partial" not in open_tools(t=whole).ask("sum amount by month")["explanation"]


def test_a_filter_that_cuts_a_period_is_said_and_one_that_avoids_it_is_not(open_tools):
    tools = open_tools(t=FLAT)
    cut = tools.ask("sum amount by month where day between 2025-08-10 and 2025-09-30")["explanation"]
    assert "2025-08-01 is partial: the filter leaves out" in cut and cut.count("partial") == 1
    assert "partial" not in tools.ask("sum amount by month in 2025")["explanation"]


def test_today_is_not_over(open_tools):
    tools = open_tools(t=[{"at": datetime(2026, 4, day, 9, tzinfo=UTC), "n": 1} for day in (14, 15)])
    answer = tools.ask("sum n by day")
    assert len(rows(answer)) == 2 and "2026-04-15 is partial: it is not over" in answer["explanation"]
