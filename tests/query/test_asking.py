"""What can be asked, with the wrong answers that other tools give."""

import json
from datetime import UTC, date, datetime

import pytest

from tests.query.conftest import BY_REGION, computation, query, rows, where
from towline.core.base.clock import to_micros
from towline.core.query.functions.catalogue import functions


def test_the_short_form_gives_the_group_then_the_metric_largest_first(tools):
    answer = tools.query_data(query(**BY_REGION))
    assert answer["data"] == {
        "columns": ["region", "revenue"],
        "rows": [["north", "420.42"], ["west", "310.31"], ["south", "150.15"]],
    }
    assert (answer["total_rows"], answer["returned_rows"], answer["truncated"]) == (3, 3, False)


def test_ascending_with_limit_one_is_the_smallest_group(tools):
    answer = tools.query_data(query(**BY_REGION, order="asc", limit=1))
    assert rows(answer) == [["south", "150.15"]]
    assert (answer["total_rows"], answer["truncated"]) == (3, True)


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("day >= 2026-02-14", 5),
        ("day between 2026-02-03 and 2026-02-28", 3),
        ("units > 9.5", 4),
        ("revenue = 100.1", 1),
        ("revenue <= 100.0999", 4),
        ("region in (north, east)", 3),
        ("region > p", 5),
        ("rep is not ana", 5),
        ("rep not in (ana, ben)", 3),
        ("rep is null", 1),
        ("rep is not null", 7),
        ("product contains OP", 3),
        ("product contains %", 0),
        ("region = \"x' or '1' = '1\"", 0),
        ("region = west or units >= 12 and product = rope", 3),
        ("(region = west or units >= 12) and product = rope", 2),
    ],
)
def test_filters(tools, condition, count):
    assert rows(tools.ask(f"count where {condition}")) == [[count]]


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("last_30_days", "2026-03-17", "2026-04-16"),
        ("today", "2026-04-15", "2026-04-16"),
        ("yesterday", "2026-04-14", "2026-04-15"),
        ("this_week", "2026-04-13", "2026-04-20"),
        ("last_month", "2026-03-01", "2026-04-01"),
        ("last_quarter", "2026-01-01", "2026-04-01"),
        ("last_2_months", "2026-02-16", "2026-04-16"),
        ("year_to_date", "2026-01-01", "2026-04-16"),
        ("2025-Q4", "2025-10-01", "2026-01-01"),
        ("2024-02", "2024-02-01", "2024-03-01"),
    ],
)
def test_a_period_is_applied_and_pinned_in_the_plan(open_tools, period, start, end):
    days = [{"day": date.fromordinal(date(2024, 1, 1).toordinal() + n)} for n in range(1000)]
    spec = {"metrics": [{"metric": "day", "aggregation": "min"}, {"aggregation": "count"}]}
    answer = open_tools(days=days).query_data(query(**spec, filter={"time_filter": period}))
    assert rows(answer) == [[start, (date.fromisoformat(end) - date.fromisoformat(start)).days]]
    assert [term["value"] for term in answer["plan"]["filter"]["and"]] == [start, end]


VISITS = (
    "at,n\n2026-03-01T02:00:00Z,1\n2026-03-01T06:00:00Z,2\n2026-11-01T05:30:00Z,4\n2026-11-01T06:30:00Z,8\n"
)


def test_the_time_zone_moves_filters_and_buckets_alike(open_tools):
    tools = open_tools(visits=VISITS)
    assert rows(tools.ask("sum n by month in 2026-03")) == [["2026-03-01", 3]]
    assert rows(tools.ask("sum n by month in 2026-03 tz America/New_York")) == [["2026-03-01", 2]]
    assert rows(tools.ask("sum n by day where at <= 2026-02-28 tz America/New_York")) == [["2026-02-28", 1]]
    assert rows(tools.ask("sum n where at = 2026-03-01")) == [[3]]
    assert rows(tools.ask("sum n where at != 2026-03-01")) == [[12]]


def test_the_hour_that_repeats_in_autumn_is_two_buckets(open_tools):
    assert rows(open_tools(visits=VISITS).ask("sum n by hour in 2026-11 tz America/New_York")) == [
        ["2026-11-01T01:00:00-04:00", 4],
        ["2026-11-01T01:00:00-05:00", 8],
    ]


def test_today_is_the_zones_today(open_tools):
    late = to_micros(datetime(2026, 4, 14, 23, tzinfo=UTC))
    tools = open_tools(t="day,n\n2026-04-14,1\n2026-04-15,2\n", clock=lambda: late)
    assert [rows(tools.ask(f"sum n today tz {zone}")) for zone in ("UTC", "Asia/Tokyo")] == [[[1]], [[2]]]


def test_a_percentile_below_one_can_be_asked_for(open_tools):
    assert rows(open_tools(t="n\n0\n1000\n").ask("p0.5 n")) == [[5.0]]


def test_money_stays_exact(open_tools):
    tools = open_tools(t="amount\n0.01\n0.02\n", u='amount\n"$1,234.50"\n0.10\n0.20\n')
    assert rows(tools.ask("median amount, avg amount, p25 amount from t")) == [["0.015", 0.015, "0.0125"]]
    assert rows(tools.ask("p100 amount from u where amount < 1")) == [["0.20"]]
    assert rows(tools.ask("sum amount from u")) == [["1234.80"]]


def test_integers_from_two_to_the_53_are_not_rounded(open_tools):
    big = 2**53 + 1
    tools = open_tools(t=[{"n": big}, {"n": big + 2}, {"n": big + 4}])
    assert rows(tools.ask("sum n, min n, median n")) == [[str(3 * big + 6), str(big), str(big + 2)]]
    assert rows(tools.query_data(query(aggregation="count", filter=where("n", "eq", big)))) == [[1]]


def test_one_metrics_filter_leaves_anothers_rows(tools):
    buoys = {
        "metric": "units",
        "aggregation": "sum",
        "filter": where("product", "eq", "buoy"),
        "name": "buoys",
    }
    answer = tools.query_data(
        query(metrics=[{"metric": "units", "aggregation": "sum"}, buoys], group_by="region")
    )
    assert answer["data"]["columns"] == ["region", "units", "buoys"]
    assert rows(answer) == [["north", 42, 12], ["west", 31, None], ["south", 15, 8]]


def test_a_share_is_of_all_groups_before_having_and_limit(tools):
    assert rows(tools.ask("share of sum units by region having units_share < 0.4 top 1")) == [
        ["west", 31 / 88]
    ]


def test_a_ratio_over_zero_is_null(open_tools):
    tools = open_tools(t="k,a,b\nx,0.60,3\ny,1.00,0\n")
    assert rows(tools.ask("sum a / sum b by k")) == [["x", 0.2], ["y", None]]


def test_sequences_respect_a_month_with_no_rows(tools):
    question = (
        "running total of sum units, change in sum revenue, percent change in sum units, "
        "2 month moving average of sum units by month"
    )
    assert rows(tools.ask(question)) == [
        ["2026-01-01", 15, None, None, None],
        ["2026-02-01", 44, "140.14", 14 / 15, 22.0],
        ["2026-04-01", 88, None, None, 22.0],
    ]


def test_a_sequence_restarts_in_each_other_group(tools):
    answer = tools.ask(
        "running total of sum units by region, month where region != south order by region, day"
    )
    assert [row[2] for row in rows(answer)] == [10, 30, 42, 1, 31]


def test_plain_rows_keep_the_files_order_on_ties(tools):
    answer = tools.ask("show product, units where units < 12 order by region desc limit 3")
    assert rows(answer) == [["anchor", 1], ["rope", 5], ["buoy", 8]]
    assert answer["total_rows"] == 5


def test_no_matching_rows(tools):
    assert rows(tools.ask("sum units, count, median units, stddev units where region = east")) == [
        [None, 0, None, None]
    ]
    empty = tools.ask("sum units by rep where region = east")
    assert (rows(empty), empty["total_rows"], empty["truncated"]) == ([], 0, False)


def test_150_groups_are_counted_in_full_and_shown_in_part(open_tools):
    tools = open_tools(t=[{"k": f"k{n:04}", "v": n} for n in range(1500)])
    answer = tools.ask("sum v by k where v < 150")
    assert (answer["total_rows"], answer["returned_rows"], answer["truncated"]) == (150, 25, True)
    assert len(rows(tools.result(answer["result_id"]))) == 100
    assert len(rows(tools.result(tools.ask("sum v by k limit 5000")["result_id"]))) == 1000


@pytest.mark.parametrize(("width", "cell", "shown"), [(40, "x", 6), (1, "é" * 1000, 5), (1, "x" * 40_000, 0)])
def test_a_model_sees_whole_rows_within_250_cells_and_32000_bytes(open_tools, width, cell, shown):
    tools = open_tools(t=[{f"c{n}": cell for n in range(width)}] * 30)
    answer = tools.ask("rows")
    assert rows(answer) == [[cell] * width] * shown
    assert answer["truncated"] and len(json.dumps(answer)) <= 32_000


def test_a_long_plan_is_left_to_the_full_result(tools):
    answer = tools.query_data(
        query(**BY_REGION, filter=where("rep", "not_in", [f"{n:050}" for n in range(1000)]))
    )
    assert len(rows(answer)) == 3 and answer["plan"] is None and len(json.dumps(answer)) <= 32_000
    assert len(tools.result(answer["result_id"])["plan"]["filter"]["value"]) == 1000


def test_a_changed_file_is_seen_by_the_next_query(tools, sales):
    before = tools.ask("sum units")
    sales.write_text(sales.read_text().replace(",30,", ",31,"))
    after = tools.ask("sum units")
    assert (rows(before), rows(after)) == ([[88]], [[89]])
    assert before["plan_hash"] == after["plan_hash"] and before["data_hash"] != after["data_hash"]


def test_a_repeat_on_a_later_day_is_not_stale(open_tools, sales):
    moments = [to_micros(datetime(2026, 4, day, 12, tzinfo=UTC)) for day in (16, 15)]
    tools = open_tools(sales=sales, clock=moments.pop)
    assert [rows(tools.ask("count today")) for _ in range(2)] == [[[1]], [[0]]]


def test_changing_an_answer_does_not_change_the_next(tools):
    first = tools.ask("sum units by region")
    first["data"]["rows"][0][1] = first["plan"]["columns"][0]["name"] = "changed"
    assert "changed" not in json.dumps(tools.ask("sum units by region"))


def test_one_bad_source_leaves_the_rest(open_tools, sales, tmp_path):
    tools = open_tools(sales=sales, gone=tmp_path / "gone.csv")
    assert rows(tools.ask("sum units")) == [[88]]
    assert tools.ask("count from gone")["status"] == "error"
    listed = {source["name"]: source for source in tools.list_sources()["sources"]}
    assert (
        listed["gone"]["error"]
        and {
            "name": "day",
            "type": "date",
            "synonyms": [],
            "range": ["2026-01-05", "2026-04-15"],
            "values": None,
            "distinct": None,
        }
        in listed["sales"]["fields"]
    )


def bind(parameter, field, **rest):
    return {"parameter": parameter, "source": "t", "field": field, **rest}


def test_bound_columns_lose_empty_rows_together_and_say_so(open_tools):
    tools = open_tools(t="x,y\n1,2\n2,\n,100\n3,6\n4,8\n")
    answer = tools.query_data(computation("stats.correlation", bindings=[bind("x", "x"), bind("y", "y")]))
    assert answer["value"] == pytest.approx(1)
    assert "left out for an empty value: 2" in answer["explanation"]


def test_correlation_with_a_constant_is_undefined(open_tools):
    tools = open_tools(t="x,y\n1,5\n2,5\n3,5\n")
    answer = tools.query_data(computation("stats.correlation", bindings=[bind("x", "x"), bind("y", "y")]))
    assert (answer["status"], answer["code"], answer["retryable"]) == ("error", "undefined_result", False)


def test_monthly_sums_keep_their_places_and_rows_with_no_date_are_not_a_month(open_tools):
    tools = open_tools(t="day,n\n2025-11-05,-100\n2026-01-09,21\n2026-01-20,100\n,5000\n")
    monthly = bind("cash_flows", "n", aggregation="sum", group_by={"grain": "month"})
    answer = tools.query_data(computation("finance.irr", bindings=[monthly]))
    assert answer["value"] == pytest.approx(0.1)
    assert "taken as 0: 1." in answer["explanation"] and "empty value: 1." in answer["explanation"]
    highs = bind("values", "n", aggregation="max", group_by={"grain": "month"})
    assert tools.query_data(computation("stats.describe", bindings=[highs]))["value"]["count"] == 2
    daily = monthly | {"group_by": {"grain": "day"}}
    far = open_tools(t="day,n\n2000-01-01,-1\n2026-01-01,2\n")
    assert far.query_data(computation("finance.irr", bindings=[daily]))["code"] == "too_large"


def test_grouped_lists_are_paired_by_their_groups_or_not_at_all(open_tools):
    sold = {"a": [1, 2, 4], "b": [1, 3, 4], "c": [2, 3, 5], "d": [7, 8, 10]}
    tools = open_tools(
        t=[{"k": k, "day": date(2026, m, 1), "item": f"i{m}", "n": 1} for k in sold for m in sold[k]]
    )

    def correlate(other, group):
        sides = [
            bind(name, "n", aggregation="sum", group_by=group, filter=where("k", "eq", k))
            for name, k in (("x", "a"), ("y", other))
        ]
        return tools.query_data(computation("stats.correlation", bindings=sides))

    assert correlate("b", "month")["value"] == pytest.approx(-1 / 3)
    assert correlate("d", "month")["value"] == pytest.approx(1)
    assert "would slip" in correlate("c", "month")["message"]
    assert "would slip" in correlate("b", "item")["message"]


def test_an_empty_answer_points_to_a_value_that_differs_only_in_case(tools, open_tools, sales):
    answer = tools.ask("sum units where region = West")
    assert rows(answer) == [[None]] and answer["explanation"].endswith('similar values: "west".')
    restricted = open_tools(sales=sales, policy={"row_filters": {"sales": where("rep", "eq", "ana")}})
    assert "west" not in restricted.ask("sum units where region = West")["explanation"]


def test_groups_that_differ_only_in_case_are_pointed_out(open_tools):
    answer = open_tools(t="region\nNorth\nnorth\n").ask("count by region")
    assert len(rows(answer)) == 2 and '"North" and "north" are separate groups' in answer["explanation"]


def test_a_long_value_is_cut_for_the_model_and_kept_in_full(open_tools):
    tools = open_tools(t=[{"n": 1}] * 300)
    answer = tools.ask("series.cumulative_sum(values=t.n)")
    assert (answer["value"], answer["truncated"]) == (list(range(1, 251)), True)
    assert tools.result(answer["result_id"])["value"] == list(range(1, 301))


def test_several_fields_fill_a_parameter_of_columns(open_tools):
    tools = open_tools(t=[{"a": a, "b": a * a % 7, "y": 1 + 2 * a - 3 * (a * a % 7)} for a in range(12)])
    answer = tools.query_data(
        computation("regression.ols", bindings=[bind("y", "y"), bind("predictors", ["a", "b"])])
    )
    assert answer["value"]["coefficients"] == pytest.approx([1, 2, -3])


def test_a_bound_column_past_the_functions_limit_is_refused_not_cut(open_tools):
    most = functions()["finance.irr"].parameters[0].max_items
    answer = open_tools(t=[{"n": 1}] * (most + 1)).ask("finance.irr(cash_flows=t.n)")
    assert answer["code"] == "too_large" and f"{most:,}" in answer["message"]


@pytest.mark.parametrize(
    "question",
    [
        "count where region != West",
        "count where region in (north, West)",
        "count where region = north or region = West",
    ],
)
def test_a_value_that_no_row_has_is_pointed_out_beside_a_plausible_figure(tools, question):
    assert 'region is "West" in no row' in tools.ask(question)["explanation"]
    assert "no row" not in tools.ask(question.lower())["explanation"]


def test_an_accent_matches_however_it_is_encoded(open_tools):
    assert rows(open_tools(t="k\nCaf\u00e9\n").ask("count where k = Cafe\u0301")) == [[1]]


def test_a_sum_past_the_largest_float_is_an_error_and_not_empty(open_tools):
    assert open_tools(t="x\n1e308\n1e308\n").ask("sum x")["code"] == "out_of_range"


def test_specs_as_sqai_spells_them(tools):
    listed = {"conditions": [{"column": "region", "op": "in", "values": ["north", "west"]}]}
    assert rows(tools.query_data(query(**BY_REGION, filter=listed))) == [
        ["north", "420.42"],
        ["west", "310.31"],
    ]
    listed["conditions"][0]["value"] = "south"
    assert tools.query_data(query(**BY_REGION, filter=listed))["status"] == "rejected"
    units = [10, 5, 20, 1, 8, 12, 30, 2]
    answers = [
        tools.query_data(computation("finance.npv", 0.1, **given))
        for given in (
            {"bindings": [{"parameter": "cashflows", "source": "sales", "field": "units"}]},
            {"bindings": [{"parameter": 1, "source": "sales", "field": "units"}]},
            {"kwargs": {"cashflows": units}},
        )
    ]
    expected = sum(cash / 1.1**year for year, cash in enumerate(units))
    assert [answer["value"] for answer in answers] == pytest.approx([expected] * 3)


@pytest.mark.parametrize("base", [0, 2**31, 2**53, 2**63, 2**64, 10**30, -(10**30)])
def test_numbers_are_compared_exactly_at_every_size(open_tools, base):
    tools = open_tools(t="n,d\n" + "".join(f"{base + n},{base + n}.0\n" for n in (1, 2, 3)))
    half = f"{base + 1}.5" if base >= 0 else f"{base + 2}.5"
    for field in "nd":
        tests = (f"= {base + 2}", f"= {half}", f"> {half}", f"<= {half}", f"in ({base + 1}, {half}, -7)")
        assert [rows(tools.ask(f"count where {field} {test}"))[0][0] for test in tests] == [1, 0, 2, 1, 1]
