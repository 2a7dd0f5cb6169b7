"""The operations over HTTP, with the engine in its own process."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from sqlalchemy import bindparam, func, select, update

from tests.query.conftest import BY_REGION, computation, query, rows, where
from tests.support.harness import ADMIN_TOKEN, eventually
from towline.core.base.errors import CannotStart, TowlineError
from towline.core.query.execution.guards import SharedMemory
from towline.core.query.functions import run
from towline.core.query.service import process
from towline.core.query.service.tables import query_results
from towline.core.store.sql import Query, Sql
from towline.sdk.home import LOCAL_SERVER_FILE

DAY = 86_400
NORTH = {"row_filters": {"sales": where("region", "eq", "north")}}
one_database = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def start(serve, sales):
    return lambda **config: serve({"sources": {"sales": {"path": str(sales)}}} | config)


def engines(parent):
    listed = subprocess.run(
        ["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True, check=True
    )
    processes = [line.split(None, 2) for line in listed.stdout.splitlines()]
    return [
        int(pid)
        for pid, ppid, command in processes
        if parent in (None, int(ppid)) and "query.service.child" in command
    ]


def test_an_answer_is_kept_for_its_asker_and_replayed_by_anyone(start, tools, sales):
    towline = start()
    asker, other = towline.agent(), towline.agent()
    answer = asker("query.run", **query(**BY_REGION))
    assert answer == tools.query_data(query(**BY_REGION)) | {"result_id": answer["result_id"]}
    assert other("query.result", result_id=answer["result_id"])["code"] == "not_found"
    computed = asker("query.run", **computation("stats.median", [1, 2]))

    towline.restart()
    assert asker("query.result", result_id=answer["result_id"]) == answer
    assert asker("query.run", **query(**BY_REGION)) == answer
    assert other("query.replay", hash=answer["replay_hash"])["replay"] == "match"
    assert other("query.replay", hash=computed["replay_hash"][:12])["replay"] == "match"
    sales.write_text(sales.read_text().replace("100.10", "100.11"))
    assert other("query.replay", hash=answer["replay_hash"])["replay"] == "data_changed"

    towline.advance(31 * DAY)
    assert asker("query.result", result_id=answer["result_id"])["code"] == "not_found"
    towline.tick()
    assert towline.read(lambda tx: tx.first(Query(select(func.count()).select_from(query_results), int))) == 0


@pytest.mark.parametrize("database", ["postgres"])
def test_another_replica_replays_an_answer(start):
    first, second = start(), start()
    answer = first.admin("query.run", **query(**BY_REGION))
    assert second.admin("query.replay", hash=answer["replay_hash"])["replay"] == "match"


@one_database
def test_a_record_that_its_plan_does_not_give_is_a_mismatch(start):
    towline = start()
    answer = towline.admin("query.run", **query(**BY_REGION))
    forged = json.dumps(answer).replace('"aggregation": "sum"', '"aggregation": "max"')
    towline.write(
        lambda tx: tx.run(Sql(update(query_results).values(answer=bindparam("forged"))), forged=forged)
    )
    assert towline.admin("query.replay", hash=answer["replay_hash"])["replay"] == "mismatch"


@one_database
def test_policies_follow_the_agent_its_owner_the_person_and_the_channel(start):
    no_revenue = {"allowed_fields": {"sales": ["region", "units"]}}
    towline = start(policy={"codex": NORTH, "user:U0NORTH": NORTH, "channel:C0OPEN": no_revenue})
    free, codex, owned = towline.agent(), towline.agent("codex"), towline.agent("gemini", owner="U0NORTH")
    namesake, in_the_open = towline.person(name="codex"), towline.person(channel="C0OPEN")
    callers = (free, codex, owned, towline.person("U0NORTH"), namesake)
    answers = [caller("query.run", **query(**BY_REGION)) for caller in callers]
    assert [answer["total_rows"] for answer in answers] == [3, 1, 1, 1, 3]
    assert in_the_open("query.run", **query(**BY_REGION))["code"] == "policy_denied_field"
    assert in_the_open("query.result", result_id=answers[4]["result_id"])["code"] == "policy_denied_field"

    whole, narrow = (answer["replay_hash"] for answer in answers[:2])
    assert [caller("query.replay", hash=narrow)["replay"] for caller in (free, owned)] == ["match", "match"]
    assert codex("query.replay", hash=whole)["code"] == "policy_denied_source"
    denied = in_the_open("query.replay", hash=whole)
    assert denied["code"] == "policy_denied_field" and "revenue" not in json.dumps(denied)


@one_database
def test_a_malformed_request_is_an_outcome_and_starts_no_engine(start):
    towline = start()
    for operation in ("query.run", "query.explain", "sources.list", "query.replay", "query.result"):
        for body in (b"{", b'{"sql": "select 1"}', b"[" * 5000):
            response = towline.http.post(
                f"{towline.url}/v1/{operation}", content=body, headers=towline.admin.headers
            )
            assert (response.status_code, response.json()["status"]) == (200, "rejected")
    assert engines(os.getpid()) == []


@one_database
def test_a_crashed_engine_is_replaced(start):
    towline = start()
    before = towline.admin("query.run", **query(**BY_REGION))
    [engine] = engines(os.getpid())
    assert os.getpriority(os.PRIO_PROCESS, engine) > os.getpriority(os.PRIO_PROCESS, 0)
    os.kill(engine, signal.SIGKILL)
    answer = towline.admin("query.run", **query(**BY_REGION))
    if answer["status"] != "ok":
        assert (answer["code"], answer["retryable"]) == ("service_unavailable", True)
        answer = towline.admin("query.run", **query(**BY_REGION))
    assert answer == before


@one_database
def test_an_engine_that_does_not_answer_times_out_and_holds_up_nothing_else(start, monkeypatch):
    towline = start(query={"timeout_seconds": 1})
    agent = towline.agent()
    eventually(lambda: agent("query.explain", **query(**BY_REGION))["status"] == "ok", 120)
    [engine] = engines(os.getpid())
    os.kill(engine, signal.SIGSTOP)
    with monkeypatch.context() as patched, ThreadPoolExecutor(1) as pool:
        patched.setattr(process, "GRACE_SECONDS", 0)
        stuck = pool.submit(agent, "query.run", **query(**BY_REGION))
        assert agent("leases.acquire", resource="repo:api")["status"] == "granted"
        assert (stuck.result()["code"], stuck.result()["retryable"]) == ("timeout", True)
    os.kill(engine, signal.SIGCONT)
    assert eventually(lambda: agent("query.run", **query(**BY_REGION)).get("total_rows")) == 3


@one_database
def test_a_computation_past_its_time_ends_its_engine_and_the_next_query_starts_another(start, monkeypatch):
    towline = start(query={"timeout_seconds": 30})
    with monkeypatch.context() as patched:
        # This engine allows a computation 1 ms, and its first has to import statsmodels.
        patched.setattr(process, "GRACE_SECONDS", -29.999)
        towline.admin("sources.list")
    [engine] = engines(os.getpid())
    answer = towline.admin("query.run", **computation("series.forecast_arima", list(range(50)), 1))
    assert (answer["code"], answer["retryable"]) == ("timeout", True)
    eventually(lambda: engine not in engines(None))
    assert len(rows(towline.admin("query.run", **query(**BY_REGION)))) == 3


def test_in_process_a_computation_past_its_time_is_given_up(open_tools, monkeypatch):
    tools, calls, finish = open_tools({"query": {"timeout_seconds": 0.2}}), [], threading.Event()
    monkeypatch.setattr(run, "call", lambda *call: calls.append(call) or finish.wait(60))
    for _ in range(2):
        assert tools.ask("stats.median([1])")["code"] == "timeout"
    assert eventually(lambda: len(calls)) == 1
    finish.set()
    monkeypatch.undo()
    assert eventually(lambda: tools.ask("stats.median([1, 2])").get("value")) == 1.5


def test_a_query_is_not_failed_for_the_memory_that_another_holds():
    memory, holding, refused = SharedMemory(), threading.Event(), threading.Event()

    def greedy():
        holding.set()
        refused.wait(60)
        holding.clear()

    def modest():
        if holding.is_set():
            refused.set()
            raise TowlineError("No memory is left.", code="memory_limit")
        return "answer"

    with ThreadPoolExecutor(1) as pool:
        pool.submit(memory.run, greedy)
        holding.wait(60)
        assert memory.run(modest) == "answer"


@one_database
def test_a_query_that_waits_for_its_source_holds_up_no_other(serve, sales, tmp_path):
    with closing(sqlite3.connect(tmp_path / "slow.db", isolation_level=None)) as other:
        other.executescript("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)")
        slow = {"path": str(tmp_path / "slow.db"), "table": "t"}
        agent = serve({"sources": {"sales": {"path": str(sales)}, "slow": slow}}).agent()
        expected = agent("query.run", **query(**BY_REGION))
        other.execute("BEGIN EXCLUSIVE")
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(agent, "query.run", **query(source="slow", aggregation="count"))
            assert all(agent("query.run", **query(**BY_REGION)) == expected for _ in range(4))
            other.execute("COMMIT")
            assert rows(waiting.result()) == [[1]]


@one_database
def test_a_load_that_outlasts_its_query_goes_on_for_the_retry(start, sales, monkeypatch):
    sales.write_text("day,price\n" + "2026-01-05,$1.50\n" * 200_000)
    monkeypatch.setattr(process, "GRACE_SECONDS", 0)
    towline, count = start(query={"timeout_seconds": 0.05}), query(source="sales", aggregation="count")
    first = towline.admin("query.run", **count)
    assert (first["code"], first["retryable"]) == ("timeout", True) and "loading" in first["message"]
    assert eventually(lambda: towline.admin("query.run", **count).get("data"), 120)["rows"] == [[200_000]]


@one_database
def test_many_callers_each_get_their_own_answer(start):
    towline = start()
    agents = [towline.agent() for _ in range(4)]

    def ask(number):
        spec = query(source="sales", aggregation="count", filter=where("units", "lte", number))
        return rows(agents[number % 4]("query.run", **spec))[0][0]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(ask, range(32))) == [
            sum(u <= n for u in (10, 5, 20, 1, 8, 12, 30, 2)) for n in range(32)
        ]


def test_a_query_past_its_time_is_stopped_and_may_be_retried(open_tools):
    big = "k,v\n" + "".join(f"{n},{n * 7919 % 100_003}\n" for n in range(100_000))
    answer = open_tools({"query": {"timeout_seconds": 0.001}}, t=big).ask("median v, stddev v by k")
    assert (answer["code"], answer["retryable"]) == ("timeout", True)


def test_a_query_past_its_memory_is_stopped_and_the_next_one_runs(open_tools):
    tools = open_tools({"query": {"memory_mb": 100}}, t="v\n" + "1\n2\n" * 300_000)
    median = {"metric": "v", "aggregation": "median"}
    metrics = [median | {"name": f"m{n}", "filter": where("v", "gt", -n)} for n in range(20)]
    assert tools.query_data(query(metrics=metrics))["code"] == "memory_limit"
    assert rows(tools.ask("sum v")) == [[900_000]]


@one_database
def test_a_server_refuses_to_start_on_another_contract(start):
    with pytest.raises(CannotStart, match="pins the query contract"):
        start(query={"contract_hash": "0" * 64})


def test_the_server_never_loads_duckdb_and_its_engine_dies_with_it(tmp_path, sales):
    (tmp_path / "towline.toml").write_text('[sources.sales]\npath = "sales.csv"\n')
    (scratch := tmp_path / "scratch").mkdir()
    note = tmp_path / "home" / LOCAL_SERVER_FILE
    environment = {
        "TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN,
        "TOWLINE_HOME": str(note.parent),
        "TMPDIR": str(scratch),
    }
    program = "import sys; sys.modules['duckdb'] = None; from towline.cli.main import main; main()"
    command = [sys.executable, "-c", program, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment) as server:
        try:
            eventually(note.exists, 60)
            url, headers = json.loads(note.read_text())["url"], {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            answer = httpx.post(f"{url}/v1/query.run", json=query(**BY_REGION), headers=headers, timeout=60)
            assert len(rows(answer.json())) == 3
            [engine] = engines(server.pid)
        finally:
            server.kill()
    eventually(lambda: engine not in engines(None))
    assert list(Path(scratch).iterdir()) == []
