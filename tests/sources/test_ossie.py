"""An Apache Ossie model gives the figures that its own SQL does, and what cannot be carried over is named."""

import json
import random
from decimal import Decimal

import duckdb
import psycopg
import pytest
import yaml

from tests.query.test_cli import towline_
from tests.sources.conftest import rows, save
from tests.support.outside import ROOT
from towline import DataTools
from towline.core.base.errors import CannotStart

METRICS = [
    "SUM(orders.amount)",
    "sum(ORDERS.Net)",
    "COUNT(orders.*)",
    "COUNT(DISTINCT orders.customer_id)",
    "AVG(orders.amount * (1 - COALESCE(orders.discount, 0)))",
    "MIN(ABS(-orders.amount))",
    "MAX(ROUND(orders.amount, 1))",
    "PERCENTILE_CONT(0.25) WITHIN GROUP (ORDER BY orders.units)",
    "STDDEV_POP(orders.units)",
    "(SUM(orders.amount)) / (SUM(CASE WHEN orders.units IS NOT NULL THEN 1 ELSE 0 END))",
    "100.0 * SUM(orders.units) / NULLIF(COUNT(*), 0)",
    "CAST(SUM(orders.units) AS DOUBLE) / COUNT(orders.amount) * 100",
    "(SUM(orders.amount)) - (SUM(orders.discount))",
    "MAX(orders.units) - (AVG(orders.amount) - COUNT(*)) + 2 * SUM(orders.units)",
    "100 * (SUM(orders.amount) - SUM(orders.discount)) / NULLIF(SUM(orders.amount), 0)",
    "SUM(orders.amount) * SUM(orders.discount)",
    "SUM(orders.units) * AVG(orders.amount) * 1.25 - MAX(orders.discount)",
    "100 * (SUM(orders.amount) * COUNT(*) * MIN(orders.discount) + SUM(orders.units)) / COUNT(orders.units)",
    "AVG(orders.amount / NULLIF(orders.units, 0))",
    "SUM(orders.amount) FILTER (WHERE status <> 'won')",
    "COUNT(*) FILTER (WHERE NOT (orders.status = 'it''s' OR units > 2))",
    "SUM(CASE WHEN orders.status NOT IN ('won', 'lost') THEN orders.amount END)",
    "SUM(CASE WHEN NOT orders.paid THEN 1 ELSE 0 END)",
    "SUM(CASE WHEN orders.paid = TRUE AND 2 <= orders.units THEN 1 ELSE NULL END)",
    "SUM(CASE WHEN orders.units NOT BETWEEN 1 AND 2 THEN 1 END)",
    "SUM(CASE WHEN orders.units <> orders.customer_id THEN 1 END)",
    "SUM(CASE orders.status WHEN 'won' THEN 2 WHEN 'lost' THEN -1 ELSE 0 END)",
    "SUM(CASE WHEN orders.placed >= '2026-01-02' THEN 1 END)",
    "SUM(CASE WHEN orders.placed > '2026-01-02' THEN 1 END)",
    "SUM(CASE WHEN orders.placed <= DATE '2026-01-02' THEN 1 END)",
    "SUM(CASE WHEN orders.placed NOT IN ('2026-01-02', '2026-01-03') THEN 1 END)",
    "SUM(CASE WHEN orders.day = '2026-01-02' OR orders.placed = '2026-01-02' THEN 1 END)",
    "SUM(CASE WHEN orders.day > '2026-01-02' THEN 1 END)",
    "SUM(CASE WHEN customers.country = 'NO' THEN orders.amount END)",
]


def defined(name, sql, dialect="ANSI_SQL", **more):
    return {"name": name, "expression": {"dialects": [{"dialect": dialect, "expression": sql}]}, **more}


def model(metrics, *more_datasets):
    orders = [
        defined("revenue", "amount", ai_context={"synonyms": ["turnover"]}),
        defined("net", "amount - discount"),
        defined("status", "status"),
        defined("units", "units"),
        defined("day", "day", datatype="Date"),
        defined("cents", "cents * 100"),
    ]
    customers = [defined("customer", "id"), defined("country", "country"), defined("heads", "1")]
    datasets = [
        {"name": "orders", "source": '"shop"."main"."orders"', "description": "Orders", "fields": orders},
        {"name": "customers", "source": "shop.main.people", "primary_key": ["id"], "fields": customers},
    ]
    link = {"name": "a", "from": "orders", "to": "customers", "from_columns": ["customer_id"]}
    return {
        "name": "shop",
        "datasets": [*datasets, *more_datasets],
        "relationships": [link | {"to_columns": ["id"]}],
        "metrics": metrics,
    }


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path, chance = tmp_path_factory.mktemp("ossie") / "shop.duckdb", random.Random(1)
    choices = [
        ["1", "2", "3"],
        ["10.25", "0.55", "-3.00"],
        ["0.10", "0.50"],
        ["0", "1", "2", "3"],
        ["'won'", "'lost'", "'Won'", "'it''s'"],
        ["true", "false"],
        ["'2026-01-01 12:00'", "'2026-01-02 00:00'", "'2026-01-02 12:00'", "'2026-01-03 00:00'"],
        ["'2026-01-02'", "'2026-01-03'"],
    ]
    values = [
        f"({n % 3}, {', '.join(chance.choice([*each, 'NULL']) for each in choices)})" for n in range(90)
    ]
    with duckdb.connect(path) as database:
        database.execute(f"""
            CREATE TABLE people AS FROM (VALUES (1, 'NO'), (2, 'SE')) t(id, country);
            CREATE TABLE orders (shelf INT, customer_id INT, amount DECIMAL(9, 2), discount DECIMAL(3, 2),
                units INT, status TEXT, paid BOOLEAN, placed TIMESTAMP, day DATE);
            INSERT INTO orders VALUES {", ".join(values)}
        """)
    return path


def configure(folder, shop, document, more=""):
    save(folder / "shop.yaml", yaml.safe_dump(document))
    return save(
        folder / "towline.toml", f'[ossie.shop]\npath = "shop.yaml"\nurl = "duckdb:///{shop}"\n{more}'
    )


def test_each_metric_gives_what_its_sql_does(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("towline.core.query.sources.files.SETTLE_NANOS", 0)
    metrics = [defined(f"m{number}", sql) for number, sql in enumerate(METRICS)]
    config = configure(tmp_path, shop, {"version": "0.2.0.dev0", "semantic_model": [model(metrics)]})
    joined = """(SELECT *, amount - discount AS net FROM orders) orders
        LEFT JOIN people customers ON customers.id = customer_id"""
    with DataTools(config=config) as tools, duckdb.connect(shop, read_only=True) as database:
        assert not [line for line in tools.not_carried_over() if line.startswith("Metric")]
        for number, sql in enumerate(METRICS):
            spec = {"source": "orders", "metric": f"m{number}", "group_by": "shelf"}
            found = {
                shelf: float(Decimal(str(value))) for shelf, value in rows(tools.query_data({"spec": spec}))
            }
            expected = database.execute(
                f"SELECT shelf, ({sql.replace('orders.*', '*')})::DOUBLE FROM {joined} GROUP BY 1"
            )
            assert found == pytest.approx(dict(expected.fetchall())), sql


@pytest.mark.parametrize(
    "sql",
    [
        "COUNT(orders.*) FILTER (WHERE customers.country = 'NO')",
        "SUM(CASE WHEN customers.country = 'NO' THEN orders.one END)",
        "SUM(CASE WHEN customer__country = 'NO' THEN 1 END)",
    ],
)
def test_orders_are_counted_by_a_field_of_their_customer(shop, tmp_path, sql):
    document = model([defined("norwegian", sql)])
    orders, customers = document["datasets"]
    orders["fields"].append(defined("one", "1"))
    if "__" in sql:
        # dbt leaves it open which dataset's 1 is summed.
        with DataTools(config=configure(tmp_path, shop, document)) as tools:
            assert "Metric norwegian: it does not say which dataset it counts." in tools.not_carried_over()
        customers["fields"].remove(defined("heads", "1"))
    with DataTools(config=configure(tmp_path, shop, document)) as tools:
        assert rows(tools.ask("norwegian from orders")) == rows(
            tools.ask("count from orders where customer_id = 1")
        )


def test_datasets_of_two_databases_are_not_read_from_one(shop, tmp_path):
    archive = {"name": "old_orders", "source": "archive.main.orders"}
    with DataTools(config=configure(tmp_path, shop, model([], archive))) as tools:
        assert any(line.startswith("Dataset old_orders") for line in tools.not_carried_over())
        assert rows(tools.ask("count from orders")) == [[90]]


def test_names_joins_and_the_configs_own_words_work_together(shop, tmp_path):
    metrics = [
        defined("norway", "COUNT(CASE WHEN customer__country = 'NO' THEN orders.amount END)"),
        defined("mine", "SUM(orders.units)"),
        defined("price_divisor", "COUNT(orders.shelf)"),
        defined("price", "SUM(orders.amount) / SUM(orders.units)"),
    ]
    save(tmp_path / "people.csv", "id,country\n1,NO\n2,NO\n3,NO\n")
    more = '[sources.customers]\npath = "people.csv"\n[metrics.orders.mine]\naggregation = "count"\n'
    with DataTools(config=configure(tmp_path, shop, model(metrics), more)) as tools:
        counted = rows(tools.ask("count turnover from orders where customers.country = NO"))
        assert rows(tools.ask("norway from orders")) == counted != [[0]]
        assert rows(tools.ask("mine from orders")) == rows(tools.ask("price_divisor from orders")) == [[90]]


def test_the_guides_example_runs_in_postgresql(cluster, monkeypatch):
    url = cluster.url(cluster.create_database())
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("""
            CREATE TABLE accounts AS SELECT 1 AS id, 'NO' AS country;
            CREATE TABLE invoices (account_id INT, status TEXT, amount NUMERIC(9, 2));
            INSERT INTO invoices VALUES (1, 'paid', 1.25), (1, 'paid', 2), (1, 'open', 9)
        """)
    monkeypatch.setenv("SHOP_URL", url)
    with DataTools(
        config={"ossie": {"shop": {"path": ROOT / "examples/ossie.yaml", "url_env": "SHOP_URL"}}}
    ) as tools:
        assert rows(tools.ask("collected by accounts.country from invoices")) == [["NO", "3.25"]]


def test_what_cannot_be_carried_over_is_named(shop, tmp_path):
    cases = {
        "SUM(orders.units) - SUM(orders.amount) * SUM(orders.discount)": "multiplied first, then added",
        "SUM(orders.amount) / (SUM(orders.units) - COUNT(*))": "at the end divided by one",
        "SUM(orders.amount) - COUNT(customers.id)": "figures of two datasets",
        "SUM(orders.amount) / COUNT(DISTINCT customers.id)": "figures of two datasets",
        "SUM(orders.amount) / SUM(1)": "figures of two datasets",
        "SUM(SUM(orders.amount)) OVER (ORDER BY orders.day)": "a subquery or a window",
        "SUM(DISTINCT orders.amount)": "nothing that is exactly DISTINCT",
        "MAX(UPPER(orders.status))": "nothing that is exactly UPPER",
        "SUM(orders.cents)": "both a column of orders and a field",
        "SUM(recent.amount)": "it needs the dataset recent",
        "COUNT(*)": "does not say which dataset",
        "SUM((": "cannot be read",
    }
    metrics = [defined(f"m{number}", sql) for number, sql in enumerate(cases)]
    metrics += [
        defined("cube", "[Measures].[Sales]", "MDX"),
        defined("kept", "SUM(orders.amount)", "SNOWFLAKE"),
    ]
    recent = {"name": "recent", "source": "SELECT * FROM orders WHERE day > '2026-01-01'"}
    result = towline_("sources", "--config", configure(tmp_path, shop, model(metrics, recent)))
    named = dict(line.partition("Ossie. ")[2].split(": ", 1) for line in result.stderr.splitlines())
    others = [
        "Metric cube",
        "Dataset recent",
        "Field orders.net",
        "Field orders.cents",
        "Field customers.heads",
    ]
    assert sorted(named) == sorted([*others, *(f"Metric m{number}" for number in range(len(cases)))])
    for number, why in enumerate(cases.values()):
        assert why in named[f"Metric m{number}"]
    assert "kept" in result.stdout and "join to customers" in result.stdout


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("datasets: [", "not valid YAML"),
        ("semantic_models: []", "not an Ossie semantic model"),
        ("version: 1.0\ndatasets: []", "Ossie 1.0"),
        ("datasets: [{name: a}]", "datasets.0.source"),
        (json.dumps({"datasets": [{"name": "a", "source": "a"}] * 2}), "two datasets are called 'a'"),
    ],
)
def test_a_file_that_is_no_model_stops_the_start_with_the_cause(tmp_path, content, says):
    with pytest.raises(CannotStart, match=says):
        DataTools(config={"ossie": {"m": {"path": save(tmp_path / "m.yaml", content), "url_env": "UNSET"}}})
