"""What is sent to a database, what comes back, and what happens when it cannot answer."""

import json
import math
import random
import socket
import statistics
from contextlib import ExitStack, closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.databases.conftest import slow_on
from tests.query.conftest import query, rows, where
from tests.support.harness import eventually
from tests.support.outside import require
from tests.support.postgres import find_pgbouncer, free_port, pooled
from towline.core.query.config import QueryConfig
from towline.core.query.execution.engine import Engine
from towline.core.query.execution.stored_result import StoredResult
from towline.core.query.planning.policy import Principal
from towline.core.query.sources.databases.connect import connect
from towline.core.query.sources.databases.database import Database
from towline.core.query.sources.model import SourceError

TYPES = {"id": "integer", "region": "text", "pay": "money", "weight": "double"}
STAFF = [[number, ["north", "south", "west"][number % 3], Decimal(number), 0.5] for number in range(1, 61)]
BY_REGION = query(source="staff", metric="pay", aggregation="sum", group_by="region")
TEN_ROWS = {"query": {"max_fetched_rows": 10}}
SLOW = {
    "postgresql": "SELECT 1 AS id FROM pg_sleep(600)",
    "mariadb": "SELECT 1 AS id FROM seq_1_to_1000 WHERE sleep(600) + seq < 0",
    "trino": "SELECT suppkey AS id FROM tpch.sf10000.lineitem WHERE comment LIKE '%none%such%'",
}
RUNNING = {
    "postgresql": "SELECT query FROM pg_stat_activity WHERE state = 'active'",
    "mariadb": "SELECT info FROM information_schema.processlist WHERE id <> connection_id() AND info > ''",
    "trino": "SELECT query FROM system.runtime.queries WHERE source = 'towline' AND state = 'RUNNING'",
}
one_database = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def staff(engine):
    return engine.table(TYPES, STAFF)


@pytest.fixture
def sent(monkeypatch):
    """Each statement that a database gets from now on, with its values and the rows that it gave."""
    statements, real = [], Database.rows

    def recorded(database, sql, parameters=()):
        statements.append((sql, parameters, got := []))
        for row in real(database, sql, parameters):
            got.append(row)
            yield row

    monkeypatch.setattr(Database, "rows", recorded)
    return statements


def on_the_table(sent):
    return [statement for statement in sent if " j0" in statement[0]]


def slow_view(engine, name):
    rights = "SECURITY INVOKER" if engine.name == "trino" else ""
    engine.execute(f"CREATE VIEW {name} {rights} AS {SLOW[engine.name]}")
    return {"url": engine.url, "table": name}


def running(engine, name):
    return [sql for (sql,) in engine.execute(RUNNING[engine.name]) if name in sql and " j0" in sql]


def test_one_statement_has_the_policy_and_the_filter_with_their_values_bound(open_tools, staff, sent):
    odd = "x'); DROP TABLE t; -- \\"
    config = {"policy": {"default": {"row_filters": {"staff": where("region", "ne", "south")}}}}
    spec = BY_REGION["spec"] | {"filter": where("region", "gt", "m")}
    tools = open_tools(config, staff=staff)
    assert rows(tools.query_data({"spec": spec})) == [["north", "630.00"], ["west", "610.00"]]
    [(sql, values, got)] = on_the_table(sent)
    assert "south" in values and "south" not in sql and len(got) == 2
    assert rows(tools.query_data(query(source="staff", filter=where("region", "eq", odd)))) == [[0]]
    assert not any("DROP" in sql for sql, _, _ in sent)


def test_only_the_page_that_was_asked_for_is_fetched(open_tools, staff, sent):
    tools = open_tools(TEN_ROWS, staff=staff)
    top = tools.query_data(query(source="staff", metric="pay", aggregation="sum", group_by="id", limit=2))
    assert (rows(top), top["total_rows"]) == ([[60, "60.00"], [59, "59.00"]], 60)
    page = tools.query_data(query(source="staff", select=["id"], limit=2, offset=3))
    assert (rows(page), page["total_rows"]) == ([[4], [5]], 60)
    assert rows(tools.ask("count distinct id from staff")) == [[60]]
    assert rows(tools.ask("median weight by region from staff"))[0] == ["north", 0.5]
    assert max(len(got) for _, _, got in on_the_table(sent)) == 5


@pytest.mark.parametrize("question", ["median pay", "sum rate", "stddev weight"])
def test_what_would_need_too_many_rows_is_refused_before_they_are_fetched(open_tools, staff, sent, question):
    aggregation, metric = question.split()
    asked = query(source="staff", fields={"rate": "pay / id"}, metric=metric, aggregation=aggregation)
    refusal = open_tools(TEN_ROWS, staff=staff).query_data(asked)
    assert refusal["rejection_reason"] == "too_large" and "limit of 10 " in refusal["explanation"]
    assert sum(len(got) for _, _, got in on_the_table(sent)) == 1


def test_a_column_too_long_for_a_function_is_only_counted(open_tools, postgresql, sent):
    postgresql.execute("CREATE VIEW long_column AS SELECT generate_series(1, 1000001) AS v")
    tools = open_tools(t={"url": postgresql.url, "table": "long_column"})
    assert "has 1,000,001 rows" in tools.ask("stats.mean(values=t.v)")["message"]
    assert sum(len(got) for _, _, got in on_the_table(sent)) == 1


def test_floats_past_the_limit_of_rows_are_summed_exactly_in_the_database(open_tools, engine, sent):
    rng = random.Random(1)
    groups = {
        "cancels": [1e15, 0.1, -1e15, 0.2, -0.3, 1e-18],
        "large": [4e18, 4e18, 4e18, -0.5, 2.5],
        "negative": [-rng.uniform(0, 1e-6) for _ in range(20)],
        "tie": [2.0**53, 1.0, 2.0**-100],
        "वि": [rng.uniform(-1, 1) * 10 ** rng.randint(-9, 12) for _ in range(200)],
    }
    cells = [[name, value] for name, values in groups.items() for value in [*values, None]]
    tools = open_tools(TEN_ROWS, t=engine.table({"kind": "text", "x": "double"}, cells))
    answer = tools.ask("sum x, avg x by kind from t")
    assert {name: (float(total), float(mean)) for name, total, mean in rows(answer)} == {
        name: (math.fsum(values), math.fsum(values) / len(values)) for name, values in groups.items()
    }
    assert "x has no value in 5 rows" in answer["explanation"]
    assert rows(tools.ask("top 1 kind by sum x from t"))[0][0] == "large"
    assert max(len(got) for _, _, got in on_the_table(sent)) == 5
    assert tools.replay(answer["replay_hash"])["replay"] == "match"


def test_a_formula_of_floats_is_summed_exactly_too(open_tools, engine):
    cells = [[n / 7, Decimal(n) / 4, n] for n in range(40)]
    source = engine.table({"price": "double", "off": "money", "units": "integer"}, [*cells, [None, 1, 1]])
    asked = query(
        source="t", fields={"paid": "price * (1.5 - off) + units"}, metric="paid", aggregation="sum"
    )
    answer = open_tools(TEN_ROWS, t=source).query_data(asked)
    assert rows(answer) == [[math.fsum(price * (1.5 - float(off)) + units for price, off, units in cells)]]
    assert "paid has no value in 1 row" in answer["explanation"]


@pytest.mark.parametrize("extreme", [1e19, -1e300, 1e-30])
def test_a_float_that_the_database_cannot_sum_exactly_is_refused(open_tools, engine, extreme):
    tools = open_tools(TEN_ROWS, t=engine.table({"x": "double"}, [[extreme], *[[0.5]] * 20]))
    assert tools.ask("sum x from t")["rejection_reason"] == "too_large"


def test_a_standard_deviation_past_the_limit_of_rows_comes_from_exact_totals(open_tools, engine):
    cells = [["many", 10**12 + n * n, Decimal(n * n) / 4] for n in range(40)]
    source = engine.table({"kind": "text", "n": "big", "pay": "money"}, [*cells, ["one", 1, Decimal(1)]])
    answer = open_tools(TEN_ROWS, t=source).ask("stddev n, stddev_pop pay by kind from t")
    spread = statistics.stdev(row[1] for row in cells), float(statistics.pstdev(row[2] for row in cells))
    assert rows(answer) == [["many", *(pytest.approx(each, rel=1e-15) for each in spread)], ["one", None, 0]]


@pytest.mark.parametrize("kind", ["DECIMAL(38, 18)", "DECIMAL(30, 0)"])
def test_a_standard_deviation_whose_squares_are_too_long_is_refused_with_advice(open_tools, postgresql, kind):
    source = postgresql.table({"x": kind}, [[n * 10**18] for n in range(40)])
    refusal = open_tools(TEN_ROWS, t=source).ask("stddev x from t")
    assert refusal["rejection_reason"] == "too_large" and "very long numbers" in refusal["explanation"]


def test_a_standard_deviation_that_overflows_in_its_last_step_gives_no_figure(open_tools, postgresql):
    source = postgresql.table({"x": "big"}, [[10**18], [-(10**18)]] * 20)
    assert open_tools(TEN_ROWS, t=source).ask("stddev x from t")["code"] == "out_of_range"


def test_a_join_to_another_engine_groups_one_side_and_copies_the_other(open_tools, staff, postgresql, sent):
    regions = [["north", "ana"], ["south", "ana"], ["west", "ben"]]
    areas = postgresql.table({"name": "text", "head": "text"}, regions)
    areas["url"] += "?sslmode=prefer"
    joins = {"staff": {"area": {"to": "areas", "on": {"region": "name"}}}}
    joins["areas"] = {"member": {"to": "staff", "on": {"name": "region"}}}
    tools = open_tools(TEN_ROWS | {"joins": joins}, staff=staff, areas=areas)
    assert rows(tools.ask("sum pay by area.head from staff")) == [["ana", "1220.00"], ["ben", "610.00"]]
    assert max(len(got) for _, _, got in on_the_table(sent)) == 3
    assert tools.ask("count by member.id from areas")["rejection_reason"] == "join_would_multiply"


def test_no_answer_is_stale_and_a_replay_tells_whether_its_rows_changed(open_tools, engine, staff):
    tools = open_tools(staff=staff)
    everyone = tools.query_data(BY_REGION)
    west = tools.query_data({"spec": BY_REGION["spec"] | {"filter": where("region", "eq", "west")}})
    assert tools.query_data(BY_REGION) == everyone
    assert tools.replay(everyone["replay_hash"])["replay"] == "match"
    engine.execute(f"INSERT INTO {staff['table']} VALUES (61, 'north', 1, 1)")
    assert rows(tools.query_data(BY_REGION))[0] == ["north", "631.00"]
    assert tools.replay(everyone["replay_hash"])["replay"] == "data_changed"
    assert tools.replay(west["replay_hash"])["replay"] == "match"
    engine.execute(f"DROP TABLE {staff['table']}")
    assert "no such table" in tools.query_data(BY_REGION)["message"]
    engine.execute(f"CREATE TABLE {staff['table']} (region VARCHAR(9), pay VARCHAR(9))")
    assert tools.replay(west["replay_hash"])["replay"] == "data_changed"


def test_names_are_quoted(open_tools, engine):
    source = engine.table({"50% `of`: ?": "integer", "select": "text", "größe": "date"}, [[1, "a", date.min]])
    answer = open_tools(odd=source).query_data(
        query(source="odd", select=["*"], filter=where("select", "eq", "a"))
    )
    assert (answer["data"]["columns"], rows(answer)) == (
        ["50% `of`: ?", "select", "größe"],
        [[1, "a", "0001-01-01"]],
    )


ODD_TYPES = {
    "postgresql": [
        ("REAL", "0.1", 0.1),
        ("DOUBLE PRECISION", "'NaN'", None),
        ("NUMERIC(5, 1)", "'NaN'", None),
        ("NUMERIC(5, -2)", "1234", "1200"),
        ("MONEY", "1234.5", "1234.50"),
        ("CHAR(5)", "'a'", "a"),
        ("JSON", "'[1]'", "[1]"),
        ("UUID", f"'{'a' * 32}'", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        ("TIMESTAMPTZ", "'2026-01-01 12:00+02'", "2026-01-01T10:00:00Z"),
    ],
    "mariadb": [
        ("FLOAT", "0.1", 0.1),
        ("DATE", "'0000-00-00'", None),
        ("DATETIME", "'2026-01-00'", None),
        ("BIGINT UNSIGNED", str(2**64 - 1), str(2**64 - 1)),
        ("YEAR", "2026", 2026),
        ("BIT(1)", "1", True),
        ("ENUM('b', 'a')", "'a'", "a"),
        ("VARCHAR(9) CHARACTER SET latin1", "'é'", "é"),
        ("VARBINARY(9)", "x'ff00'", "ff00"),
        ("TIME", "'09:30'", "09:30:00"),
        ("TIMESTAMP", "'2026-01-01 10:00'", "2026-01-01T10:00:00Z"),
        ("DATETIME", "'2026-01-01 10:00'", "2026-01-01T10:00:00"),
    ],
    "trino": [
        ("REAL", "REAL '0.1'", 0.1),
        ("DOUBLE", "nan()", None),
        ("CHAR(5)", "'a'", "a"),
        ("ARRAY(INTEGER)", "ARRAY[1]", "[1]"),
        ("VARBINARY", "x'ff00'", "ff00"),
        ("TIME(0)", "TIME '09:30:00'", "09:30:00"),
        ("TIMESTAMP(3) WITH TIME ZONE", "TIMESTAMP '2026-01-01 12:00 +02:00'", "2026-01-01T10:00:00Z"),
    ],
}


def test_each_engines_own_types(open_tools, engine):
    kinds, written, expected = zip(*ODD_TYPES[engine.name], strict=True)
    source = engine.table({f"f{place}": kind for place, kind in enumerate(kinds)}, [])
    engine.execute(f"INSERT INTO {source['table']} VALUES ({', '.join(written)})")
    tools = open_tools(odd=source)
    assert rows(tools.query_data(query(source="odd", select=["*"]))) == [list(expected)]
    metrics = [{"metric": f"f{place}", "aggregation": "max"} for place in range(len(kinds))]
    assert rows(tools.query_data(query(source="odd", metrics=metrics))) == [list(expected)]


def test_a_numeric_nan_is_left_out_of_a_sum(open_tools, postgresql):
    staff = postgresql.table(TYPES, STAFF[:3])
    postgresql.execute(f"UPDATE {staff['table']} SET pay = 'NaN' WHERE id = 1")
    answer = open_tools(staff=staff).ask("sum pay, avg pay from staff")
    assert rows(answer) == [["5.00", 2.5]] and "no value in 1 row" in answer["explanation"]


def test_sources_are_listed_without_a_scan_and_described_on_request(open_tools, engine, staff, sent):
    tools = open_tools(missing=staff | {"table": "missing"}, staff=staff)
    missing, listed = tools.list_sources()["sources"]
    assert "no such table" in missing["error"] and len(listed["fields"]) == 4 and not on_the_table(sent)
    [described] = tools.list_sources({"source": "staff"})["sources"]
    assert (described["rows"], described["fields"][1]["distinct"]) == (60, 3)
    answer = tools.query_data(query(source="staff", question="total pay in the north"))
    assert rows(answer) == [["630.00"]]


def test_a_question_in_words_scans_no_table_that_it_has_no_word_of(open_tools, postgresql, sent):
    tools = open_tools(staff=postgresql.table(TYPES, STAFF), boats=[{"port": "Oslo", "crew": 3}])
    assert rows(tools.query_data(query(question="how much crew is there in Oslo?"))) == [[3]]
    assert not on_the_table(sent)
    assert rows(tools.query_data(query(question="what is the total pay in the north?"))) == [["630.00"]]


def test_a_user_sees_only_the_columns_that_the_database_allows(open_tools, engine, staff):
    other = engine.table(TYPES, [])["table"]
    engine.execute(f"CREATE TABLE private_{other} (id INTEGER)")
    if engine.name != "trino":
        clerk = "clerk@'127.0.0.1'" if engine.name == "mariadb" else "clerk"
        engine.execute(f"CREATE USER {clerk}")
        engine.execute(f"GRANT SELECT (id, region) ON {staff['table']} TO {clerk}")
    url = f"{engine.name}://clerk@{engine.url.partition('@')[2]}"
    tools = open_tools(staff=staff | {"url": url}, private={"url": url, "table": f"private_{other}"})
    assert rows(tools.ask("count by region from staff"))[0] == ["north", 20]
    assert tools.query_data(BY_REGION)["status"] == "needs_clarification"
    refusal = tools.ask("count from private")
    assert (refusal["status"], refusal["retryable"]) == ("error", False)


def test_the_transaction_cannot_write(engine, staff):
    with connect(engine.url) as database, pytest.raises(SourceError, match=r"(?i)read.?only"):
        list(database.rows(f"INSERT INTO {staff['table']} (id) VALUES (99)"))


def test_a_slow_query_is_stopped_in_the_database(open_tools, engine):
    tools = open_tools({"query": {"timeout_seconds": 2}}, slow=slow_view(engine, "slow_for_the_limit"))
    refusal = tools.ask("count from slow")
    assert (refusal["code"], refusal["retryable"]) == ("timeout", True)
    eventually(lambda: not running(engine, "slow_for_the_limit"), 60)


@one_database
def test_a_query_is_cancelled_when_its_caller_hangs_up(serve, engine):
    sources = {"slow": slow_view(engine, "slow_for_a_caller")}
    towline = serve({"sources": sources, "query": {"timeout_seconds": 600}})
    with asking(towline, towline.agent(), "slow"):
        eventually(lambda: running(engine, "slow_for_a_caller"), 100)
    eventually(lambda: not running(engine, "slow_for_a_caller"), 60)


def asking(towline, agent, source):
    """A connection on which a query waits for its answer."""
    url, body = httpx.URL(towline.url), json.dumps(query(source=source))
    headers = {**agent.headers, "Host": url.netloc.decode(), "Content-Type": "application/json"}
    lines = "".join(
        f"{name}: {value}\r\n" for name, value in (headers | {"Content-Length": len(body)}).items()
    )
    line = socket.create_connection((url.host, url.port))
    line.sendall(f"POST /v1/query.run HTTP/1.1\r\n{lines}\r\n{body}".encode())
    return line


@one_database
def test_a_slow_database_holds_up_no_other_source(serve, postgresql, tmp_path):
    (tmp_path / "quick.csv").write_text("id\n1\n")
    sources = {"slow": slow_view(postgresql, "slow_for_many"), "quick": {"path": str(tmp_path / "quick.csv")}}
    towline = serve({"sources": sources, "query": {"timeout_seconds": 600}})
    with ExitStack() as lines:
        for number in range(10):
            lines.enter_context(asking(towline, towline.agent(f"agent{number}"), "slow"))
        eventually(lambda: len(running(postgresql, "slow_for_many")) == 8, 100)
        assert rows(towline.agent()("query.run", **query(source="quick"))) == [[1]]
    eventually(lambda: not running(postgresql, "slow_for_many"), 60)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql+pymysql", "trino"])
def test_a_database_that_is_down_fails_only_its_own_queries_and_shows_no_credentials(
    open_tools, scheme, caplog
):
    url = f"{scheme}://reader:made-up@127.0.0.1:{free_port()}/sales"
    tools = open_tools(
        down={"url": url, "table": "t"},
        mistyped={"url": url.replace("-up", "#%up/"), "table": "t"},
        up=[{"id": 1}],
    )
    down, mistyped = tools.ask("count from down"), tools.ask("count from mistyped")
    assert (down["code"], down["retryable"]) == ("network_error", True)
    assert rows(tools.ask("count from up")) == [[1]] and mistyped["status"] == "error"
    assert not any(part in f"{down}{mistyped}{caplog.text}" for part in ("made", "reader", "127.0.0.1"))


@pytest.mark.parametrize(
    "engine", ["postgresql", pytest.param("mariadb", marks=slow_on("mariadb"))], indirect=True
)
def test_a_wrong_login_is_not_worth_retrying(open_tools, engine):
    url = f"{engine.name}://stranger:made-up@{engine.url.partition('@')[2]}"
    refusal = open_tools(t={"url": url, "table": "t"}).ask("count from t")
    assert (refusal["code"], refusal["retryable"]) == ("source_refused", False)
    assert "stranger" not in refusal["message"]


def test_nothing_stays_on_a_pooled_connection(open_tools, postgresql, cluster):
    require(find_pgbouncer(), "PgBouncer")
    staff = postgresql.table(TYPES, STAFF)
    with pooled(cluster, "transaction") as url_of:
        url = url_of(postgresql.url.rpartition("/")[2])
        assert rows(open_tools(staff=staff | {"url": url}).ask("count from staff")) == [[60]]
        with psycopg.connect(url) as next_user:
            settings = "SELECT name FROM pg_settings WHERE source = 'session'"
            left = {
                name
                for (name,) in next_user.execute(f"{settings} UNION SELECT name FROM pg_prepared_statements")
            }
        # The pool sets these two for each of its clients.
        assert left <= {"application_name", "client_encoding"}


def test_a_table_that_is_copied_has_no_limit_on_fetched_rows(open_tools, postgresql, sent):
    staff = postgresql.table(TYPES, STAFF)
    for settings in ({"in_place": False}, {"types": {"weight": "decimal"}}):
        assert rows(open_tools(TEN_ROWS, staff=staff | settings).ask("median pay from staff")) == [["30.50"]]
    assert not on_the_table(sent)


def test_an_answer_of_0_1_0_about_a_postgresql_table_still_replays(postgresql):
    case = json.loads(Path(__file__).with_name("answer-0.1.0.json").read_text())
    postgresql.execute(case["sql"])
    config = QueryConfig(sources={"t": {"url": postgresql.url, "table": "released"}})
    engine = Engine(config, lambda call: call())
    with closing(engine):
        assert engine.replay(Principal(""), 0, StoredResult(*case["stored"])).replay == "match"
        postgresql.execute("UPDATE released SET pay = pay + 1 WHERE id = 1")
        assert engine.replay(Principal(""), 0, StoredResult(*case["stored"])).replay == "data_changed"
