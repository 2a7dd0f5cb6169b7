"""Computed fields, with each expected value worked out in Python."""

import math
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.query.conftest import computation, query, rows, where
from towline.core.data_tools import DataTools

EVENTS = """\
user,at,event,paid
ann,2026-01-05T09:00:00Z,visit,
ann,2026-01-05T09:30:00Z,signup,
ann,2026-02-10T23:30:00Z,buy,10.50
bob,2026-01-20T10:00:00Z,buy,4.00
bob,2026-01-21T10:00:00Z,visit,
bob,2026-03-01T10:00:00Z,signup,
cat,2026-02-02T10:00:00Z,signup,
cat,2026-02-02T10:00:00Z,visit,
dan,2026-02-03T10:00:00Z,signup,
,2026-02-04T10:00:00Z,visit,
"""


def column(tools, formula, **spec):
    return [
        row[0] for row in rows(tools.query_data(query(fields={"made": formula}, select=["made"], **spec)))
    ]


def test_a_computed_field_serves_in_metrics_groups_and_filters(tools):
    fields = {"cost": "revenue - margin", "size": "case(units >= 10 and region != 'west', 'big', 'small')"}
    answer = tools.query_data(
        query(
            fields=fields, metric="cost", aggregation="sum", group_by="size", filter=where("cost", "gt", 20)
        )
    )
    assert rows(answer) == [["big", "370.42"], ["small", "352.93"]]
    assert "with cost as (revenue - margin)" in answer["explanation"]
    assert tools.replay(answer["replay_hash"])["replay"] == "match"


def test_a_formula_may_stand_in_place_of_a_name(tools):
    answer = tools.query_data(query(metric="units * 2", aggregation="sum", group_by="quarter(day)"))
    assert rows(answer) == [[1, 88], [2, 88]]
    bound = computation("stats.max", bindings=[{"parameter": "values", "field": "revenue - margin"}])
    assert tools.query_data(bound)["value"] == 234.3


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.lists(st.tuples(st.dates(date(1990, 1, 1), date(2060, 1, 1)), st.integers(-9999, 9999)), min_size=1),
    st.integers(1, 12),
)
def test_dates_and_buckets_agree_with_python(open_tools, data, first):
    tools = open_tools(t=[{"d": day, "origin": date(2020, 2, 29), "n": Decimal(n) / 100} for day, n in data])
    expected = {
        "weekday(d)": lambda day, n: day.isoweekday(),
        "week(d)": lambda day, n: day.isocalendar().week,
        f"fiscal_year(d, {first})": lambda day, n: day.year + (1 < first <= day.month),
        f"fiscal_quarter(d, {first})": lambda day, n: (day.month - first) % 12 // 3 + 1,
        "date_diff('day', origin, d)": lambda day, n: (day - date(2020, 2, 29)).days,
        "date_diff('month', origin, d)": lambda day, n: (day.year - 2020) * 12 + day.month - 2,
        "start_of('month', d)": lambda day, n: day.replace(day=1).isoformat(),
        "bucket(n, 2.5) / 1": lambda day, n: math.floor(n / 250) * 2.5,
    }
    got = rows(tools.query_data(query(select=list(expected), limit=25)))
    assert got == [[rule(*row) for rule in expected.values()] for row in data[:25]]


def test_parts_of_an_instant_follow_the_time_zone(open_tools):
    tools, buys = open_tools(events=EVENTS), where("paid", "gt", 5)
    assert column(tools, "hour(at)", filter=buys) == [23]
    assert column(tools, "hour(at) * 100 + day(at)", filter=buys, time_zone="Europe/Oslo") == [11]
    assert column(tools, "at == '2026-02-11'", filter=buys, time_zone="Europe/Oslo") == [True]


def test_the_previous_row_is_that_of_the_same_group_before_any_filter(open_tools):
    tools, wait = open_tools(events=EVENTS), "date_diff('hour', previous(at, by=user, order=at), at)"
    assert column(tools, wait, filter=where("event", "eq", "signup")) == [0.5, 936, None, None]
    assert column(tools, "next(event, by=user, order=at)")[:3] == ["signup", "buy", None]


def test_cohorts_and_their_retention_take_one_query(open_tools):
    fields = {"cohort": "start_of('month', min(at, by=user))", "age": "date_diff('month', cohort, at)"}
    spec = {"metric": "user", "aggregation": "count_distinct", "filter": where("user", "is_not_null")}
    order = [{"column": "cohort"}, {"column": "age"}]
    answer = open_tools(events=EVENTS).query_data(
        query(fields=fields, group_by=["cohort", "age"], order_by=order, **spec)
    )
    assert rows(answer) == [
        ["2026-01-01", 0, 2],
        ["2026-01-01", 1, 1],
        ["2026-01-01", 2, 1],
        ["2026-02-01", 0, 2],
    ]


def test_a_funnel_counts_steps_only_in_their_order(open_tools):
    steps = "funnel(event == 'visit', event == 'signup', event == 'buy', by=user, order=at)"
    answer = open_tools(events=EVENTS).query_data(
        query(fields={"steps": steps}, metric="steps", aggregation="max", group_by="user")
    )
    assert rows(answer) == [["ann", 3], ["bob", 2], ["cat", 2], ["dan", 0], [None, None]]


def test_one_row_is_never_two_steps_of_a_funnel(open_tools):
    twice = "funnel(event == 'buy', event == 'buy', by=user, order=at)"
    assert column(open_tools(events=EVENTS), twice, filter=where("event", "eq", "buy")) == [1, 1]


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("made + 1", "from itself"),
        ("read_csv('x')", "no function"),
        ("units = 3", "=="),
        ("day - day", "date_diff"),
        ("case(units > 1, 'a', 2)", "mixes"),
        ("hour(day)", "Write hour(time)"),
        ("previous(units)", "order=[fields]"),
        ("bucket(units, 0)", "Write bucket"),
        ("day > 'soon'", "a date such as"),
        ("units * 1e999999", "38 digits"),
        ("(" * 240 + "1" + ")" * 240, "a formula is made of"),
    ],
)
def test_a_wrong_formula_is_refused_with_its_cause(tools, formula, said):
    answer = tools.query_data(query(source="sales", fields={"made": formula}, select=["made"]))
    assert answer["status"] == "rejected" and said in answer["explanation"]


def test_text_in_a_formula_stays_text(tools):
    assert column(tools, r"coalesce(rep, 'x\'); DROP TABLE t0; --')")[4] == "x'); DROP TABLE t0; --"


def test_formulas_that_double_at_each_step_are_refused(tools):
    fields = {"f0": "units", **{f"f{n}": f"f{n - 1} + f{n - 1} + f{n - 1}" for n in range(1, 19)}}
    assert tools.query_data(query(fields=fields, select=["f18"]))["rejection_reason"] == "too_large"


def test_the_deepest_formulas_run_and_deeper_ones_are_refused(tools):
    def chain(length):
        fields = {"f0": "units", **{f"f{n + 1}": f"f{n}" + " + 1" * 50 for n in range(length)}}
        return tools.query_data(query(fields=fields, select=[f"f{length}"], limit=1))

    assert rows(chain(3)) == [[160]] and chain(4)["rejection_reason"] == "too_large"


def test_formulas_see_only_the_callers_rows_and_fields(open_tools, sales):
    policy = {
        "allowed_fields": {"sales": ["units", "product"]},
        "row_filters": {"sales": [{"column": "region", "op": "eq", "value": "west"}]},
    }
    tools = open_tools(sales=sales, policy=policy)
    assert column(tools, "sum(units)") == [31, 31]
    assert tools.query_data(query(source="sales", select=["margin * 1"]))["code"] == "policy_denied_field"
    # A computed field with a hidden one's name neither takes its place in the policy nor shows its values.
    fields = {"region": "coalesce('west', product)", "rep": "product"}
    assert rows(tools.query_data(query(fields=fields, select=["region"]))) == [["west"], ["west"]]
    answer = tools.query_data(query(fields=fields, select=["units"], filter=where("rep", "eq", "c")))
    assert rows(answer) == [] and "cy" not in answer["explanation"]


ITEMS = "order_id,genre,price\n1,jazz,5\n1,rock,6\n2,rock,7\n"
ORDERS = "id,total,country\n1,11,no\n2,7,se\n"
JOINS = {"joins": {"items": {"order": {"to": "orders", "on": {"order_id": "id"}}}}}


def test_a_formula_of_joined_fields_counts_each_joined_row_once(open_tools):
    tools = open_tools(items=ITEMS, orders=ORDERS, config=JOINS)
    assert rows(tools.query_data(query(source="items", metric="order.total * 2", aggregation="sum"))) == [
        [36]
    ]
    answer = tools.query_data(query(source="items", select=["sum(order.total)"]))
    assert answer["rejection_reason"] == "join_would_multiply"


def test_a_sum_by_groups_that_share_rows_says_so(open_tools):
    tools = open_tools(items=ITEMS, orders=ORDERS, config=JOINS)
    shared = tools.ask("sum order.total by genre from items")
    assert rows(shared) == [["rock", 18], ["jazz", 11]] and "more than the whole" in shared["explanation"]
    assert (
        "more than the whole" not in tools.ask("sum order.total by order.country from items")["explanation"]
    )


def test_a_spec_with_no_metric_counts_rows(tools):
    assert rows(tools.query_data(query(source="sales"))) == [[8]]


def test_days_are_counted_to_a_fixed_date(tools):
    asked = query(source="sales", metric="date_diff('day', day, '2026-04-30')", aggregation="min")
    assert rows(tools.query_data(asked)) == [[15]]


def test_not_is_true_of_an_empty_value(tools):
    asked = query(source="sales", metric="case(not rep == 'ana', 1, 0)", aggregation="sum")
    assert rows(tools.query_data(asked)) == [[5]]


def test_rows_that_a_formula_leaves_out_are_said():
    with DataTools({"t": [{"price": 10, "off": 1}, {"price": 20, "off": None}]}) as tools:
        answer = tools.query_data(query(source="t", metric="price - off", aggregation="sum"))
    assert "price - off has no value in 1 row" in answer["explanation"]
