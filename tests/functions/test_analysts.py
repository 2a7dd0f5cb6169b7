"""Dates, survival curves, clusters and the bootstrap, against values that no library gave."""

import random
import statistics
from datetime import date, timedelta

import pytest

from towline.core.base.errors import TowlineError
from towline.core.query.functions.catalogue import functions, search
from towline.core.query.functions.run import call


def run(name, **arguments):
    return call(functions()[name], arguments)


def test_business_days_agree_with_counting_them():
    draw, holidays = random.Random(1), ["2026-01-01", "2026-01-19"]
    for _ in range(50):
        start = date(2025, 12, 20) + timedelta(days=draw.randrange(40))
        days = [start + timedelta(days=n) for n in range(draw.randrange(1, 40))]
        worked = [str(day) for day in days if day.weekday() < 5 and str(day) not in holidays]
        assert run("dates.business_days", start=str(start), end=str(days[-1]), holidays=holidays) == len(
            worked
        )
        if later := [day for day in worked if day > str(start)]:
            assert (
                run("dates.add_business_days", date=str(start), days=len(later), holidays=holidays)
                == later[-1]
            )


def test_months_end_where_the_calendar_does():
    assert run("dates.add_months", date="2024-01-31", months=1) == "2024-02-29"
    assert run("dates.end_of_month", date="2026-01-15", months=1) == "2026-02-28"
    assert run("dates.months_between", start="2026-01-15", end="2026-04-14") == 2
    for bad in ("today", "2026-02-30"):
        with pytest.raises(TowlineError):
            run("dates.weekday", date=bad)


def test_a_survival_curve_counts_those_still_going_until_they_leave():
    sample = {"durations": [1, 2, 3, 4, 5], "events": [1, 0, 1, 1, 0]}
    curve = run("survival.kaplan_meier", **sample)
    assert curve["times"] == [1, 3, 4] and curve["survival"] == pytest.approx([4 / 5, 8 / 15, 4 / 15])
    assert run("survival.median_survival", **sample) == 4
    assert run("survival.survival_at", **sample, time=3.5) == pytest.approx(8 / 15)


@pytest.mark.parametrize("name", ["clusters.k_means", "clusters.hierarchical"])
def test_clusters_are_found_and_given_in_the_variables_units(name):
    found = run(name, variables=[[9, 1, 2, 10, 3], [900, 100, 100, 1100, 100]], k=2)
    assert (found["assignments"], found["centers"]) == ([1, 0, 0, 1, 0], [[2, 100], [9.5, 1000]])


def test_a_bootstrap_follows_its_seed_and_the_usual_standard_error():
    values = [n * n % 101 for n in range(400)]
    first = run("bootstrap.interval", values=values)
    assert (
        first == run("bootstrap.interval", values=values) != run("bootstrap.interval", values=values, seed=1)
    )
    assert first["standard_error"] == pytest.approx(statistics.stdev(values) / 20, rel=0.05)
    assert first["low"] < first["estimate"] == statistics.fmean(values) < first["high"]


def test_regressions_take_as_many_rows_as_correlations():
    x = list(range(250_000))
    assert run("regression.slope", x=x, y=[3 * n for n in x]) == pytest.approx(3)
    assert (
        len(
            {functions()[name].parameters[0].max_items for name in ("regression.linear", "stats.correlation")}
        )
        == 1
    )


@pytest.mark.parametrize(
    ("words", "module"),
    [
        ("business days", "dates"),
        ("survival curve", "survival"),
        ("clustering", "clusters"),
        ("bootstrap", "bootstrap"),
    ],
)
def test_they_are_found_by_what_analysts_call_them(words, module):
    assert search(words)[0].module == module
