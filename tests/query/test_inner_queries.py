"""Queries over results, matches in another source, the first rows of each group, and pages."""

import json

import pytest

from tests.query.conftest import BY_REGION, computation, query, rows, where
from towline.core.base.models import Input
from towline.core.data_tools import DataTools
from towline.core.query.language import spec

REPS = "name,team\nana,a\nben,a\ndee,b\n"
ONLY_WEST = {"row_filters": {"sales": [{"column": "region", "op": "eq", "value": "west"}]}}


def test_an_average_of_totals_takes_one_query(tools):
    answer = tools.query_data(query(source=BY_REGION, metric="revenue", aggregation="avg"))
    assert rows(answer) == [[pytest.approx(880.88 / 3)]]
    assert "from the result of (sum of revenue by region from sales)" in answer["explanation"]
    assert tools.replay(answer["replay_hash"])["replay"] == "match"


def test_an_inner_query_is_not_cut_at_the_limit_of_an_answer(open_tools):
    tools = open_tools(t=[{"n": n} for n in range(3000)])
    inner = {"source": "t", "aggregation": "count", "group_by": "n"}
    assert rows(tools.query_data(query(source=inner, metric="n", aggregation="sum"))) == [[2999 * 1500]]
    assert rows(tools.query_data(query(source=inner | {"limit": 3}, select=["n"]))) == [[0], [1], [2]]


def test_an_inner_result_keeps_its_types_and_order(tools):
    inner = {"source": "sales", "metric": "units", "aggregation": "median", "group_by": {"grain": "month"}}
    fields = {"before": "previous(units, order=day)"}
    answer = tools.query_data(
        query(source=inner, fields=fields, select=["*"], filter=where("units", "gt", 7.5))
    )
    assert rows(answer) == [["2026-02-01", 8.0, 7.5], ["2026-04-01", 12.0, 8.0]]


def test_a_computation_may_be_bound_to_a_result(tools):
    binding = {"parameter": "values", "source": BY_REGION, "field": "revenue"}
    assert tools.query_data(computation("stats.median", bindings=[binding]))["value"] == 310.31


def test_rows_with_and_without_a_match(open_tools, sales):
    tools = open_tools(sales=sales, reps=REPS)

    def reps(**match):
        match = {"source": "sales", "on": {"name": "rep"}} | match
        return [
            name for (name,) in rows(tools.query_data(query(source="reps", select=["name"], matches=[match])))
        ]

    assert reps() == ["ana", "ben"]
    assert reps(absent=True) == ["dee"]
    assert reps(absent=True, filter=where("product", "eq", "buoy")) == ["ana", "dee"]
    best = {"source": "sales", "metric": "units", "aggregation": "sum", "group_by": "rep", "limit": 1}
    assert reps(source=best) == ["ana"]


def test_inner_queries_and_matches_keep_to_the_policy(open_tools, sales):
    tools = open_tools(sales=sales, reps=REPS, policy=ONLY_WEST | {"allowed_fields": {"reps": ["name"]}})
    assert rows(tools.query_data(query(source=BY_REGION, select=["*"]))) == [["west", "310.31"]]
    matched = query(source="reps", select=["name"], matches=[{"source": "sales", "on": {"name": "rep"}}])
    answer = tools.query_data(matched)
    assert rows(answer) == [] and answer["plan"]["reads"] == {"reps": ["name"], "sales": ["rep"]}
    hidden = query(source="sales", aggregation="count", matches=[{"source": "reps", "on": {"rep": "team"}}])
    assert tools.query_data(hidden)["code"] == "policy_denied_field"


def test_too_many_inner_queries_are_refused(tools):
    nested = {"source": "sales", "select": ["units"]}
    for _ in range(9):
        nested = {"source": nested, "select": ["units"]}
    assert tools.query_data(query(**nested))["rejection_reason"] == "too_large"


def test_the_top_rows_of_each_group_come_after_the_filter(tools):
    top = {"rows": 1, "per": ["region"]}
    grouped = BY_REGION | {"group_by": ["region", "product"], "filter": where("product", "ne", "rope")}
    assert rows(tools.query_data(query(**grouped, top=top))) == [
        ["north", "buoy", "120.12"],
        ["south", "buoy", "80.08"],
        ["west", "anchor", "10.01"],
    ]
    order = [{"column": "units", "order": "desc"}]
    answer = tools.query_data(query(select=["units"], order_by=order, top=top, limit=2))
    assert (rows(answer), answer["total_rows"]) == ([[20], [8]], 3)


def test_ties_are_kept_only_when_asked_for(tools):
    counts = {"aggregation": "count", "group_by": "region"}
    assert rows(tools.query_data(query(**counts, top={"rows": 1}))) == [["north", 3]]
    assert rows(tools.query_data(query(**counts, top={"rows": 1, "ties": True}))) == [
        ["north", 3],
        ["south", 3],
    ]


@pytest.mark.parametrize("asked", [{"select": ["n"]}, {"aggregation": "count", "group_by": "n"}])
def test_pages_give_every_row_once(open_tools, asked):
    tools, seen = open_tools(t=[{"n": n} for n in range(60)]), []
    while page := rows(answer := tools.query_data(query(**asked, offset=len(seen)))):
        seen += [row[0] for row in page]
        assert answer["total_rows"] == 60
    assert seen == list(range(60)) and answer["total_rows"] == 60


def test_a_listing_gives_counts_ranges_and_values_within_the_policy(open_tools, sales):
    [listing] = open_tools(sales=sales, policy=ONLY_WEST).list_sources()["sources"]
    fields = {field["name"]: field for field in listing["fields"]}
    assert (listing["rows"], fields["day"]["range"]) == (2, ["2026-02-14", "2026-04-10"])
    assert (fields["product"]["values"], fields["rep"]["distinct"]) == (["anchor", "rope"], 1)


def test_the_tools_tell_a_model_of_every_key_within_six_kilobytes():
    told = json.dumps(DataTools.anthropic_tools())
    models = [each for each in vars(spec).values() if isinstance(each, type) and issubclass(each, Input)]
    others = (spec.QueryChoice, spec.ReplayQuery, spec.FetchResult)
    keys = {key for model in models if model not in others for key in model.model_fields}
    assert {key for key in keys if key not in told} == {"version", "kind", "choices"}
    assert len(told) < 6_000
