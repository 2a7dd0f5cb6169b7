"""Named metrics and joins."""

import pytest

from tests.query.conftest import query, rows
from towline.core.base.errors import CannotStart

SOURCES = {
    "people": "id,city\n1,Oslo\n2,Rome\n3,Lima\n",
    "orders": "id,buyer_id,seller_id,shipping\n10,1,2,5.00\n11,1,3,5.00\n12,2,1,7.00\n13,9,1,1.00\n",
    "items": "order_id,kind,count,price\n10,rope,2,1.10\n10,rope,1,1.10\n10,buoy,1,20.00\n"
    "11,rope,3,1.10\n12,buoy,1,20.00\n",
}
CONFIG = {
    "joins": {
        "items": {"order": {"to": "orders", "on": {"order_id": "id"}}},
        "orders": {
            "buyer": {"to": "people", "on": {"buyer_id": "id"}},
            "seller": {"to": "people", "on": {"seller_id": "id"}},
            "item": {"to": "items", "on": {"id": "order_id"}},
        },
    },
    "metrics": {
        "items": {
            "takings": {"aggregation": "sum", "expression": "count * price", "synonyms": ["turnover"]},
            "pieces": {"aggregation": "sum", "field": "count"},
            "unit_price": {"aggregation": "sum", "expression": "count * price", "divide_by": "pieces"},
            "rope_lines": {
                "aggregation": "count",
                "filter": [{"column": "kind", "op": "eq", "value": "rope"}],
            },
        }
    },
}


@pytest.fixture
def tools(open_tools):
    return open_tools(CONFIG, **SOURCES)


def test_named_metrics(tools):
    answer = tools.ask("turnover, unit_price, rope_lines by kind from items")
    assert answer["data"]["columns"] == ["kind", "takings", "unit_price", "rope_lines"]
    assert rows(answer) == [["buoy", "40.00", 20.0, 0], ["rope", "6.60", 1.1, 3]]
    assert tools.ask("avg takings from items")["status"] == "rejected"


def test_a_joined_row_counts_once_however_many_rows_lead_to_it(tools):
    assert rows(tools.ask("sum order.shipping, takings from items")) == [["17.00", "46.60"]]
    assert rows(tools.ask("sum order.shipping by kind from items")) == [["buoy", "12.00"], ["rope", "10.00"]]
    only_buoys = {"conditions": [{"column": "kind", "op": "eq", "value": "buoy"}]}
    metric = {"metric": "order.shipping", "aggregation": "sum", "filter": only_buoys}
    assert rows(tools.query_data(query(source="items", metrics=[metric]))) == [["12.00"]]


def test_a_one_to_many_join_is_refused(tools):
    assert tools.ask("sum shipping by item.kind from orders")["rejection_reason"] == "join_would_multiply"


def test_two_joins_to_one_table_are_different_columns_and_no_row_is_lost(tools):
    assert rows(tools.ask("show buyer.city, seller.city from orders")) == [
        ["Oslo", "Rome"],
        ["Oslo", "Lima"],
        ["Rome", "Oslo"],
        [None, "Oslo"],
    ]


def test_joins_chain(tools):
    assert rows(tools.ask("takings by order.buyer.city")) == [["Oslo", "26.60"], ["Rome", "20.00"]]


def test_a_change_to_the_joined_source_changes_the_data_hash(tools, tmp_path):
    answer = tools.ask("count by buyer.city from orders")
    (tmp_path / "people.csv").write_text(SOURCES["people"] + "1,Bern\n")
    assert tools.replay(answer["replay_hash"])["replay"] == "data_changed"
    assert tools.ask("count by buyer.city from orders")["rejection_reason"] == "join_would_multiply"


@pytest.mark.parametrize(
    ("policy", "question", "code"),
    [
        ({"allowed_sources": ["orders"]}, "count by buyer.city from orders", "policy_denied_source"),
        ({"allowed_fields": {"people": ["id"]}}, "count by buyer.city from orders", "policy_denied_field"),
        ({"allowed_fields": {"people": ["city"]}}, "count by buyer.city from orders", "policy_denied_field"),
        ({"allowed_fields": {"items": ["count"]}}, "takings from items", "policy_denied_field"),
        ({"allowed_fields": {"items": ["count"]}}, "rope_lines from items", "policy_denied_field"),
    ],
)
def test_policy_covers_joins_and_named_metrics(open_tools, policy, question, code):
    assert open_tools(CONFIG, policy, **SOURCES).ask(question)["code"] == code


def test_a_metric_or_join_on_something_hidden_is_not_offered(open_tools):
    tools = open_tools(
        CONFIG, {"allowed_sources": ["items"], "allowed_fields": {"items": ["count"]}}, **SOURCES
    )
    [items] = tools.list_sources()["sources"]
    assert ([metric["name"] for metric in items["metrics"]], items["joins"]) == (["pieces"], {})
    assert tools.ask("takngs from items")["nearest_matches"] == ["pieces", "count"]


@pytest.mark.parametrize(
    ("policy", "hidden", "absent"),
    [
        (
            {"allowed_sources": ["orders"]},
            "count by buyer.city from orders",
            "count by agent.city from orders",
        ),
        (
            {"allowed_fields": {"people": ["id"]}},
            "count by buyer.city from orders",
            "count by buyer.age from orders",
        ),
        ({"allowed_fields": {"items": ["count"]}}, "takings from items", "profits from items"),
    ],
)
def test_a_hidden_join_or_metric_looks_like_one_that_does_not_exist(open_tools, policy, hidden, absent):
    tools = open_tools(CONFIG, policy, **SOURCES)
    answers = [tools.ask(question) | {"nearest_matches": None} for question in (hidden, absent)]
    assert answers[0] == answers[1] and answers[0]["status"] == "error"


def test_a_row_filter_holds_through_a_join(open_tools):
    policy = {"row_filters": {"people": [{"column": "city", "op": "eq", "value": "Rome"}]}}
    answer = open_tools(CONFIG, policy, **SOURCES).ask("count by buyer.city from orders")
    assert rows(answer) == [[None, 3], ["Rome", 1]]


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        ({"aggregation": "sum", "expression": "__import__('os')"}, "made of fields"),
        ({"aggregation": "sum"}, "one of field and expression"),
        ({"aggregation": "count", "divide_by": "nothing"}, "divide_by"),
        ({"aggregation": "count", "minus": "wrong"}, "must name other metrics"),
    ],
)
def test_a_wrong_metric_stops_the_start(open_tools, metric, said):
    with pytest.raises(CannotStart, match=said):
        open_tools({"metrics": {"items": {"wrong": metric}}}, **SOURCES)
