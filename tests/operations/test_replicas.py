"""Several servers on one PostgreSQL database, and that database misbehaving."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.faults.relay import Relay
from tests.operations.conftest import assert_told_to_retry, status_of
from tests.support.harness import Api, eventually
from tests.support.postgres import Cluster, free_port
from towline.core.dispatch import dispatcher
from towline.core.store import migrate, postgres, store

QUICK_SLACK = {"slack": {"post_interval_seconds": 0, "retry_seconds": 0.02, "settle_seconds": 0}}


@pytest.fixture
def database():
    return "postgres"


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    """Only a notification can wake a waiter in time."""
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 3_600)


@pytest.fixture
def relay(cluster):
    with closing(Relay(cluster.port)) as relay:
        yield relay


def via(replica, api):
    return Api(replica, api.token, api.identity)


def waiting(pool, api, operation, **body):
    answer = pool.submit(api, operation, wait_seconds=50, **body)
    eventually(lambda: api.towline.server.dispatcher.traffic.waiters)
    return answer


def test_a_waiter_on_one_is_woken_by_a_commit_on_another(serve):
    first, second = serve(), serve()
    giver, waiter = first.agent("claude"), via(second, first.agent("codex"))
    with ThreadPoolExecutor(1) as pool:
        take = waiting(pool, waiter, "tasks.take")
        giver("tasks.create", title="Review it")
        assert take.result(30)["status"] == "taken"
        inbox = waiting(pool, waiter, "inbox.list")
        giver("messages.post", text="Ready", to=[waiter.identity])
        assert [item["text"] for item in inbox.result(30)["items"]] == ["Ready"]


def test_spend_racing_on_three_replicas_gives_one_cap_and_one_alert(slack, serve):
    replicas = [slack.serve(serve, config=QUICK_SLACK) for _ in range(3)]
    agent = replicas[0].agent()
    replicas[1].admin("budgets.set", limit_usd="10")

    def spend(number):
        return via(replicas[number % 3], agent)("spend.record", id=f"response-{number // 2}", usd="1")

    with ThreadPoolExecutor(12) as pool:
        assert [answer["status"] for answer in pool.map(spend, range(30))].count("booked") == 15
    for replica in replicas:
        replica.tick()
        assert not via(replica, agent)("gate.check")["allowed"]
    agent("messages.post", text="The last word")
    slack.find("The last word")
    said = [message["text"].partition(":")[0] for message in slack.messages()]
    assert (said.count("Budget warning"), said.count("Budget reached")) == (1, 1)


def test_a_repeated_key_gives_the_first_answer_on_any_replica(serve):
    first, second = serve(), serve()
    agent = first.agent()
    with ThreadPoolExecutor(8) as pool:
        apis = [agent, via(second, agent)] * 4
        answers = set(pool.map(lambda api: api.post("messages.post", {"text": "Once"}, key="k").text, apis))
    assert (len(answers), len(second.events("message.posted"))) == (1, 1)


def test_replicas_that_start_together_on_an_empty_database_migrate_once(new_site, monkeypatch):
    site, together, runs = new_site("postgres"), threading.Barrier(3), []
    upgrade, run_up_to = migrate.upgrade, migrate.run_up_to
    monkeypatch.setattr(migrate, "upgrade", lambda database: (together.wait(30), upgrade(database)))
    monkeypatch.setattr(migrate, "run_up_to", lambda *args: (runs.append(args), run_up_to(*args)))

    def start(_):
        with site.serving() as towline:
            return status_of(towline, "/readyz")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, range(3))) == [200] * 3
    assert len(runs) == 1


def test_replicas_recover_when_postgresql_restarts_even_if_it_commits_lazily(serve, request):
    cluster = Cluster()
    request.addfinalizer(cluster.remove)
    cluster.execute("ALTER ROLE towline SET synchronous_commit = off")
    first, second = (serve(database_url=cluster.url("postgres")) for _ in range(2))
    holder, other = first.agent("claude"), via(second, first.agent("codex"))
    lease = holder("leases.acquire", resource="deploy")
    cluster.stop()
    try:
        assert (status_of(first, "/healthz"), status_of(first, "/readyz")) == (200, 503)
        assert_told_to_retry(other.post("leases.acquire", {"resource": "deploy"}))
        assert_told_to_retry(other.post("gate.check"))
    finally:
        cluster.start()
    assert [status_of(replica, "/readyz") for replica in (first, second)] == [200, 200]
    assert other("leases.acquire", resource="deploy")["holders"][0]["lease_id"] == lease["lease_id"]
    with ThreadPoolExecutor(1) as pool:
        take = waiting(pool, other, "tasks.take")
        holder("tasks.create", title="Go on")
        assert take.result(30)["status"] == "taken"


def test_a_replica_that_starts_while_postgresql_recovers_waits_for_it(new_site, request):
    cluster = Cluster()
    request.addfinalizer(cluster.remove)
    # The second host is down, as a former primary is.
    url = cluster.url("postgres").replace(f":{cluster.port}/", f":{cluster.port},127.0.0.1:{free_port()}/")
    site, log = new_site("sqlite")._replace(url=url), cluster.folder / "log"
    # A standby that takes no readers answers as a server in crash recovery does, for as long as we like.
    cluster.execute("ALTER SYSTEM SET hot_standby = off")
    cluster.stop()
    (cluster.folder / "data" / "standby.signal").touch()
    cluster.start()
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(site.serving)
        eventually(lambda: log.read_text().count("FATAL") >= 8 or starting.done())
        cluster._run("pg_ctl", "promote", "-D", "data")
        with starting.result() as towline:
            assert status_of(towline, "/readyz") == 200


def test_a_commit_whose_answer_is_lost_happens_once_and_wakes_its_waiters(towline, monkeypatch):
    taker, commit = towline.agent(), postgres.Postgres.commit

    def commit_unheard(self, cursor, topics):
        commit(self, cursor, topics)
        if "task.created" in topics:
            raise psycopg.OperationalError("the connection was lost")

    monkeypatch.setattr(postgres.Postgres, "commit", commit_unheard)
    with ThreadPoolExecutor(1) as pool:
        take = waiting(pool, taker, "tasks.take")
        assert_told_to_retry(towline.admin.post("tasks.create", {"title": "Once"}, key="k"))
        made = towline.admin.post("tasks.create", {"title": "Once"}, key="k").json()
        assert (made["status"], made["task_id"]) == ("created", take.result(30)["task"]["task_id"])


@pytest.mark.parametrize("stops", ["between statements", "inside a pipeline"])
def test_a_frozen_replica_is_disconnected_and_its_write_undone(serve, monkeypatch, stops):
    monkeypatch.setattr(postgres, "FROZEN_SECONDS", 1)
    frozen, other = serve(), serve()
    agent, holding, thaw = other.agent(), threading.Event(), threading.Event()

    def freeze(tx):
        tx.emit("test.frozen", "never")
        connection = tx._batch.cursor.connection
        if stops == "inside a pipeline":
            # Where PostgreSQL's own idle time-out does not run.
            connection.pgconn.enter_pipeline_mode()
            connection.pgconn.send_query_params(b"SELECT 1", None)
            connection.pgconn.send_flush_request()
            connection.pgconn.flush()
        holding.set()
        thaw.wait(60)
        if stops == "inside a pipeline":
            raise psycopg.OperationalError(connection.close())

    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(frozen.write, freeze)
        assert holding.wait(30)
        try:
            assert agent("leases.acquire", resource="deploy")["status"] == "granted"
            assert not write.done()
        finally:
            thaw.set()
        assert write.exception().code == "service_unavailable"
    assert via(frozen, agent)("leases.acquire", resource="deploy")["renewed"]
    assert other.events("test.") == []


def test_a_database_that_hangs_gives_503_and_not_a_growing_queue(serve, relay, database_url, monkeypatch):
    monkeypatch.setattr(store, "WATCH_SECONDS", 0.05)
    towline = serve(database_url=relay.url(database_url) + "?connect_timeout=2")
    agent = towline.agent()
    with monkeypatch.context() as impatient, ThreadPoolExecutor(12) as pool:
        impatient.setattr(store, "PATIENCE_SECONDS", 0.3)
        relay.passing.clear()
        try:
            calls = [("leases.acquire", {"resource": "deploy"}), ("gate.check", {})] * 6
            for response in pool.map(lambda call: agent.post(*call), calls):
                assert_told_to_retry(response)
            assert status_of(towline, "/healthz") == 200
        finally:
            relay.passing.set()
    eventually(lambda: status_of(towline, "/readyz") == 200)
    assert agent("leases.list")["total"] == 0
