"""Drafted configs, and metrics that are made of others, on each engine."""

import tomllib

import pytest

from tests.databases.conftest import slow_on
from tests.query.conftest import query, rows
from tests.query.test_cli import towline_

PROFIT = {"aggregation": "sum", "field": "paid", "minus": "costs"}
METRICS = {
    "revenue": {"aggregation": "sum", "field": "paid"},
    "costs": {"aggregation": "sum", "field": "cost"},
    "profit": PROFIT,
    "margin": PROFIT | {"divide_by": "revenue"},
}


@pytest.fixture
def sales(engine):
    lines = [(1, "a", 10, 9), (2, "a", 10, None), (3, "b", 16, 4), (4, "c", 99, None)]
    return engine.table({"id": "integer", "shop": "text", "paid": "integer", "cost": "money"}, lines)


def test_a_difference_is_of_the_totals_and_orders_the_result(open_tools, sales):
    tools = open_tools({"metrics": {"sales": METRICS}}, sales=sales)
    best = tools.query_data(query(metrics=["profit", "margin"], group_by="shop", limit=2))
    assert rows(best) == [["b", "12.00", 0.75], ["a", "11.00", 0.55]]
    assert "(sum of paid minus sum of cost) divided by sum of paid" in best["explanation"]
    assert rows(tools.ask("profit")) == [["122.00"]]


def test_a_difference_is_hidden_with_any_field_that_it_uses(open_tools, sales):
    policy = {"default": {"allowed_fields": {"sales": ["paid"]}}}
    tools = open_tools({"metrics": {"sales": METRICS}, "policy": policy}, sales=sales)
    assert tools.query_data(query(metric="profit"))["code"] == "policy_denied_field"


def test_a_draft_works_as_it_stands(open_tools, engine, sales):
    drafted = tomllib.loads(towline_("sources", "add", engine.url, "--table", sales["table"]).stdout)
    assert rows(open_tools(drafted).ask("sum paid")) == [[135]]


@pytest.mark.parametrize("path", [pytest.param(path, marks=slow_on("trino")) for path in ("", "/tpch")])
def test_a_draft_of_trino_needs_no_catalog_or_schema_in_the_url(open_tools, trino, path):
    url = trino.url.removesuffix("/memory/default") + path
    drafted = tomllib.loads(towline_("sources", "add", url, "--table", "*tiny.region").stdout)
    assert rows(open_tools(drafted).ask("count from region")) == [[5]]


@pytest.mark.parametrize("engine", [pytest.param("mariadb", marks=slow_on("mariadb"))], indirect=True)
def test_a_draft_goes_on_past_a_broken_view_and_a_dot_in_a_name(open_tools, engine):
    for statement in (
        'CREATE TABLE "odd v1.0" AS SELECT 7 AS v',
        "CREATE TABLE gone (v INT)",
        "CREATE VIEW odd_view AS SELECT v FROM gone",
        "DROP TABLE gone",
    ):
        engine.execute(statement)
    result = towline_("sources", "add", engine.url, "--table", "*odd*")
    assert "odd_view is left out" in result.stderr
    assert rows(open_tools(tomllib.loads(result.stdout)).ask("sum v")) == [[7]]


def test_a_key_that_an_inheriting_table_repeats_cannot_be_joined_on(open_tools, postgresql):
    parent = postgresql.table({"id": "integer", "name": "text"}, [(1, "a")])
    postgresql.execute(f"CREATE TABLE heir () INHERITS ({parent['table']}); INSERT INTO heir VALUES (1, 'b')")
    joins = {"lines": {"parent": {"to": "parents", "on": {"v": "id"}}}}
    tools = open_tools({"joins": joins}, parents=parent, lines=postgresql.table({"v": "integer"}, [(1,)]))
    assert tools.ask("sum v by parent.name from lines")["rejection_reason"] == "join_would_multiply"


def test_a_url_in_place_of_a_path_is_understood_and_never_repeated(open_tools, postgresql):
    table = postgresql.table({"v": "integer"}, [(1,)])["table"]
    assert rows(open_tools(t={"path": postgresql.url, "table": table}).ask("sum v")) == [[1]]
    refused = towline_("query", postgresql.url.replace("@", ":made-up@"), "sum v")
    assert "towline sources add" in refused.stderr and "made-up" not in refused.output
