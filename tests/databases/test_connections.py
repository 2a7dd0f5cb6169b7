"""Connections are kept between requests, and no request can tell."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.databases.conftest import slow_on
from tests.faults.relay import Relay
from tests.query.conftest import rows
from tests.support.harness import eventually
from towline.core.data_tools import DataTools
from towline.core.query.sources.databases import pool
from towline.core.query.sources.databases.transactions import Databases
from towline.core.query.sources.model import SourceError

OPEN_TRANSACTIONS = {
    "postgresql": "SELECT xact_start FROM pg_stat_activity WHERE datname = current_database() "
    "AND application_name = 'towline' AND xact_start IS NOT NULL",
    "mariadb": "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_is_read_only",
    "trino": "SELECT transaction_id FROM system.runtime.transactions WHERE read_only",
}


def transactions_in(engine):
    return {key for (key,) in engine.execute(OPEN_TRANSACTIONS[engine.name])}


@pytest.fixture
def relay(engine):
    with closing(Relay(urlsplit(engine.url).port)) as relay:
        yield relay


@pytest.fixture
def source(engine, relay):
    """A table of three rows, behind the relay."""
    return engine.table({"n": "integer"}, [[1], [2], [3]]) | {"url": relay.url(engine.url)}


def test_a_kept_connection_sees_new_rows_and_new_columns(open_tools, engine, relay, source):
    tools = open_tools(t=source)
    assert rows(tools.ask("sum n from t")) == [[6]]
    engine.execute(f"INSERT INTO {source['table']} VALUES (4)")
    assert rows(tools.ask("sum n from t")) == [[10]]
    engine.execute(f"DROP TABLE {source['table']}")
    engine.execute(f"CREATE TABLE {source['table']} AS SELECT 0.5 AS n, 7 AS m")
    assert rows(tools.ask("sum n, sum m from t")) == [["0.5", 7]]
    assert relay.connections == 1


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_a_later_query_in_postgresql_takes_four_round_trips(open_tools, relay, source):
    tools = open_tools(t=source)
    assert rows(tools.ask("sum n from t")) == [[6]]
    before = relay.round_trips
    assert rows(tools.ask("max n from t")) == [[3]]
    assert relay.round_trips - before == 4


def test_tools_that_are_dropped_without_being_closed_keep_no_connection(relay, source):
    assert rows(DataTools({"t": source}).ask("sum n from t")) == [[6]]
    gc.collect()
    eventually(lambda: not relay.open_connections)


def test_a_connection_that_was_dropped_is_replaced(open_tools, engine, relay, source):
    tools = open_tools(t=source)
    assert rows(tools.ask("sum n from t")) == [[6]]
    relay.cut()
    assert rows(tools.ask("max n from t")) == [[3]]
    assert relay.connections == 2


def test_a_connection_is_closed_when_its_time_is_up(open_tools, relay, source, monkeypatch):
    monkeypatch.setattr(pool, "KEPT_SECONDS", 1)
    tools = open_tools(t=source)
    assert rows(tools.ask("sum n from t")) == [[6]]
    eventually(lambda: not relay.open_connections)
    assert rows(tools.ask("max n from t")) == [[3]]


def test_each_transaction_is_read_only(engine):
    table = engine.table({"n": "integer"}, [])["table"]
    with closing(Databases({}, 30)) as databases:
        with databases.for_one_request() as earlier:
            database = earlier.on(engine.url)
            list(database.rows("SELECT 1"))
        with databases.for_one_request() as later, pytest.raises(SourceError, match=r"(?i)read.?only"):
            assert later.on(engine.url) is database
            list(database.rows(f"INSERT INTO {table} VALUES (4)"))


def test_the_time_limit_starts_anew_with_each_request(postgresql):
    with closing(Databases({}, 2)) as databases:
        backends = set()
        for _ in range(3):
            with databases.for_one_request() as transactions:
                backends |= {*transactions.on(postgresql.url).rows("SELECT pg_backend_pid(), pg_sleep(0.7)")}
    assert len(backends) == 1


def test_a_late_cancellation_does_not_reach_the_next_request(engine):
    with closing(Databases({}, 30)) as databases:
        with databases.for_one_request() as earlier:
            list(earlier.on(engine.url).rows("SELECT 1"))
        with databases.for_one_request() as later:
            database = later.on(engine.url)
            earlier.give_up()
            assert [list(row) for row in database.rows("SELECT 2")] == [[2]]


def test_a_connection_whose_request_was_given_up_is_not_used_again(engine):
    with closing(Databases({}, 30)) as databases:
        with databases.for_one_request() as earlier:
            list(earlier.on(engine.url).rows("SELECT 1"))
            earlier.give_up()
        with databases.for_one_request() as later:
            assert [list(row) for row in later.on(engine.url).rows("SELECT 2")] == [[2]]


def test_many_threads_share_few_connections_and_leave_none_open(open_tools, engine, relay, source):
    tools, others = open_tools(t=source), transactions_in(engine)
    questions = [f"count from t where n > {number % 4} and n < {number + 9}" for number in range(48)]
    with ThreadPoolExecutor(16) as threads:
        counts = [rows(answer) for answer in threads.map(tools.ask, questions)]
    assert counts == [[[3 - number % 4]] for number in range(48)]
    assert relay.connections <= pool.MAX_CONNECTIONS
    eventually(lambda: transactions_in(engine) <= others)
    tools.close()
    eventually(lambda: not relay.open_connections)


@pytest.mark.parametrize(
    "engine", ["postgresql", pytest.param("mariadb", marks=slow_on("mariadb"))], indirect=True
)
def test_a_right_that_is_revoked_ends_at_once(open_tools, engine):
    source = engine.table({"n": "integer"}, [[1]])
    user, granted = (
        ("guest@'127.0.0.1'", "shop.*") if engine.name == "mariadb" else ("guest", source["table"])
    )
    engine.execute(f"CREATE USER {user}")
    engine.execute(f"GRANT SELECT ON {granted} TO {user}")
    tools = open_tools(t=source | {"url": f"{engine.name}://guest@{engine.url.partition('@')[2]}"})
    assert rows(tools.ask("sum n from t")) == [[1]]
    engine.execute(f"REVOKE SELECT ON {granted} FROM {user}")
    assert tools.ask("sum n from t")["status"] == "error"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_opens_connections_of_its_own(postgresql):
    def backend():
        with databases.for_one_request() as transactions:
            return list(transactions.on(postgresql.url).rows("SELECT pg_backend_pid()"))

    with closing(Databases({}, 30)) as databases:
        parents = backend()
        if not (child := os.fork()):
            is_its_own = False
            try:
                is_its_own = backend() != parents
                databases.close()
            finally:
                os._exit(0 if is_its_own else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert backend() == parents


def test_a_listing_has_the_columns_of_now(open_tools, engine):
    source = engine.table({"pay": "integer"}, [[1]])
    tools = open_tools(t=source)
    assert len(tools.list_sources()["sources"][0]["fields"]) == 1
    engine.execute(f"DROP TABLE {source['table']}")
    assert "no such table" in tools.list_sources()["sources"][0]["error"]
    engine.execute(f"CREATE TABLE {source['table']} AS SELECT 1 AS pay, 7 AS bonus")
    assert len(tools.list_sources()["sources"][0]["fields"]) == 2
