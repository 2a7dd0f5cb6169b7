import json

import pytest

from tests.query.conftest import BY_REGION, computation, query, rows, where
from towline.core.base.errors import CannotStart

POLICY = {
    "allowed_sources": ["sales"],
    "allowed_fields": {"sales": ["region", "revenue"]},
    "allowed_functions": ["stats.*"],
    "row_filters": {"sales": [{"column": "rep", "op": "ne", "value": "cy"}]},
}
HIDDEN = ("margin", "payroll", "salary", '"rep"', "west", "finance", '"cy"')
MARGIN = where("margin", "gt", 5)
COUNT = {"aggregation": "count"}


@pytest.fixture
def tools(open_tools, sales):
    return open_tools(policy=POLICY, sales=sales, payroll="salary\n1\n")


def median_of(field, source="sales", **binding):
    return computation(
        "stats.median", bindings=[{"parameter": "values", "source": source, "field": field, **binding}]
    )


def leaks(answer):
    return [name for name in HIDDEN if name in json.dumps(answer)]


@pytest.mark.parametrize(
    ("request_", "what"),
    [
        (query(source="payroll", **COUNT), "source"),
        (query(**BY_REGION | {"metric": "margin"}), "field"),
        (query(**BY_REGION | {"metric": "MARGIN"}), "field"),
        (query(metric="margin", aggregation="sum"), "field"),
        (query(**BY_REGION | {"group_by": "margin"}), "field"),
        (query(**BY_REGION | {"group_by": {"column": "day", "grain": "month"}}), "field"),
        (query(**BY_REGION, filter=MARGIN), "field"),
        (query(**BY_REGION, filter={"conditions": [{"logic": "or"} | MARGIN]}), "field"),
        (query(**BY_REGION, filter={"time_filter": "today", "time_column": "day"}), "field"),
        (query(**BY_REGION, having=MARGIN), "field"),
        (query(**BY_REGION, order_by=[{"column": "margin"}]), "field"),
        (query(select=["region"], order_by=[{"column": "margin"}]), "field"),
        (query(select=["margin"]), "field"),
        (query(metrics=[COUNT | {"filter": MARGIN}]), "field"),
        (query(metrics=[COUNT | {"divide_by": {"metric": "margin", "aggregation": "sum"}}]), "field"),
        (computation("finance.irr", [-1, 2]), "function"),
        (median_of("margin"), "field"),
        (median_of("margin", None), "field"),
        (median_of("revenue", filter=MARGIN), "field"),
        (median_of("revenue", order_by=[{"column": "margin"}]), "field"),
        (median_of("salary", "payroll"), "source"),
    ],
)
def test_every_path_to_something_hidden_is_denied_whether_or_not_it_exists(tools, open_tools, request_, what):
    without = open_tools(policy=POLICY, sales=[{"region": "north", "revenue": 1, "rep": "ana"}])
    assert without.query_data(request_) == tools.query_data(request_)
    for answer in (tools.query_data(request_), tools.explain_query(request_)):
        assert (answer["status"], answer["code"], answer["retryable"]) == (
            "error",
            f"policy_denied_{what}",
            False,
        )
        assert not leaks(answer)


def test_a_slip_on_an_allowed_name_is_asked_about_even_if_a_hidden_field_has_that_name(open_tools):
    policy = {"allowed_fields": {"t": ["revenue"]}}
    answers = [
        open_tools(policy=policy, t=f"revenue,{other}\n1,2\n").ask("sum revenue2")
        for other in ("revenue2", "x")
    ]
    assert answers[0] == answers[1] and answers[0]["candidates"] == ["revenue"]


def test_nothing_hidden_shows_in_listings_candidates_or_answers(tools):
    questions = ("sum margn", "sum salry", "count from payrol", "count today", "rows", "fnance.ir([1])")
    searches = (
        {},
        {"capabilitySearch": "internal rate of return"},
        {"module": "fnance"},
        {"source": "payrol"},
    )
    for answer in (*map(tools.ask, questions), *map(tools.list_sources, searches)):
        assert not leaks(answer), answer
    assert tools.ask("rows")["data"]["columns"] == ["region", "revenue"]


def test_a_row_filter_covers_totals_counts_and_bindings_and_a_request_cannot_widen_it(tools):
    assert rows(tools.query_data(query(**BY_REGION))) == [["north", "420.42"], ["south", "150.15"]]
    assert rows(tools.ask("count where region = west or region != west")) == [[6]]
    assert tools.ask("rows limit 1")["total_rows"] == 6
    assert tools.query_data(median_of("revenue"))["value"] == pytest.approx(90.09)


def test_a_row_filter_that_does_not_fit_closes_the_source(open_tools, sales):
    policy = {"row_filters": {"sales": [{"column": "salary", "op": "eq", "value": 1}]}}
    answer = open_tools(policy=policy, sales=sales).ask("count")
    assert answer["code"] == "invalid_policy" and not leaks(answer)


def test_a_sources_message_quotes_no_cell_to_a_restricted_caller(open_tools):
    source = "region,day\nwest,01/02/2026\nnorth,03/04/2026\n"
    policy = {"row_filters": {"t": [{"column": "region", "op": "eq", "value": "north"}]}}
    assert "01/02/2026" in open_tools(t=source).ask("max day")["explanation"]
    assert "01/02/2026" not in open_tools(t=source, policy=policy).ask("max day")["message"]


def test_an_agents_policy_only_narrows_the_default(open_tools, sales):
    config = {"policy": {"default": POLICY, "claude": {"allowed_fields": {"sales": ["region", "margin"]}}}}
    assert open_tools(config, agent="Claude", sales=sales).ask("rows")["data"]["columns"] == ["region"]


@pytest.mark.parametrize(
    ("policies", "said"),
    [
        ({"default": {"allowed_fields": {"Sales": []}}}, "Did you mean sales"),
        ({"default": {"row_filters": {"sale": MARGIN}}}, "Did you mean sales"),
        ({"default": {"row_filters": {"sales": []}}}, "needs a condition"),
        ({"default": {"allowed_field": {}}}, "allowed_field"),
        ({"Claude": {}}, "apply to no one"),
        ({"channel:general": {}}, "apply to no one"),
    ],
)
def test_a_policy_that_would_not_take_effect_stops_the_start(open_tools, sales, policies, said):
    with pytest.raises(CannotStart, match=said):
        open_tools({"policy": policies}, sales=sales)
