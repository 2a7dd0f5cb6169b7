"""PostgreSQL across a network: round trips, connection pools and failover."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import count

import psycopg
import pytest
from sqlalchemy import Integer, bindparam, insert, literal_column, select

from tests.faults.relay import Relay
from tests.operations.conftest import assert_told_to_retry, status_of
from tests.support.harness import Api, eventually
from tests.support.outside import require
from tests.support.postgres import Cluster, find_pgbouncer, pooled
from towline.core.app import registry
from towline.core.base.errors import CannotStart, Invalid
from towline.core.dispatch import dispatcher
from towline.core.leases.models import Acquire, ReleaseLease, RenewLease
from towline.core.leases.operations import acquire, release, renew
from towline.core.overview import rollups
from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.warehouse import Warehouse
from towline.core.store import postgres
from towline.core.store.sql import Query, Sql
from towline.core.store.tables import counters, kept_answers


@pytest.fixture
def database():
    return "postgres"


@pytest.fixture
def relay(cluster):
    with closing(Relay(cluster.port)) as relay:
        yield relay


@pytest.fixture
def distant(serve, relay, database_url, monkeypatch):
    """A server that reaches its database through the relay, and has no background work to be counted."""
    monkeypatch.setattr(registry, "periodic_tasks", [])
    monkeypatch.setattr(rollups, "PAUSE_SECONDS", 3_600)
    towline = serve(database_url=relay.url(database_url))
    towline.clock.freeze()
    yield towline
    towline.stop()


def round_trips(relay, call):
    """The fewest that a call takes after the first, which connects and finds nothing stored.

    Two trips that overlap count as one, so the tests state upper bounds.
    """
    counts = []
    for number in range(5):
        before = relay.round_trips
        call(number)
        counts.append(relay.round_trips - before)
    return min(counts[1:])


@pytest.mark.parametrize(("operation", "most"), [("agents.list", 25), ("overview.get", 55)])
def test_showing_many_agents_takes_few_round_trips_and_is_never_stale(distant, relay, operation, most):
    """The relay also counts each 8 KB that PostgreSQL answers while a long pipeline is still being sent."""
    agents = [distant.agent() for _ in range(60)]
    for agent in agents:
        agent("agents.set_state", state="working")
    assert 0 < round_trips(relay, lambda _: distant.admin(operation)) <= most

    for agent in agents:
        agent("tasks.take", task_id=agent("tasks.create", title=f"Work for {agent.identity}")["task_id"])
    answer = distant.admin(operation)
    shown = answer.get("agents") or answer["others"]
    assert len(shown) >= 10 and all(agent["task_id"] for agent in shown)


def test_a_lease_takes_three_round_trips_even_with_an_idempotency_key(distant, relay):
    agent = distant.agent()

    def acquire(number):
        answer = agent.post("leases.acquire", {"resource": f"r{number}"}, key=f"k{number}")
        assert answer.json()["status"] == "granted"

    assert 0 < round_trips(relay, acquire) <= 3


def test_leases_that_commit_together_share_their_round_trips(distant, relay):
    dispatcher, agent = distant.server.dispatcher, distant.agent()
    caller = distant.run(dispatcher.authenticate(agent.token, agent.identity))

    async def together(calls):
        return await asyncio.gather(*(dispatcher.call(operation, caller, args) for operation, args in calls))

    def new(name):
        return [(acquire, Acquire(resource=f"{name}/{n}.py")) for n in range(4)]

    held = [distant.run(together(new(f"old{number}"))) for number in range(5)]

    def one_group(number):
        ids = [lease.lease_id for lease in held[number]]
        calls = new(f"new{number}") + [(renew, RenewLease(lease_id=each)) for each in ids[:2]]
        calls += [(release, ReleaseLease(lease_id=each)) for each in ids[2:]]
        statuses = [answer.status for answer in distant.run(together(calls))]
        assert statuses == ["granted"] * 6 + ["released"] * 2

    assert 0 < round_trips(relay, one_group) <= 3


def test_a_tool_calls_events_under_a_budget_take_four_round_trips_each(distant, relay):
    distant.admin("budgets.set", limit_usd="100")
    hook = Api(distant, distant.token("claude"))

    def report(number):
        distant.clock.frozen_at += 1
        usage = {"provider": "anthropic", "model": "claude-sonnet-4-5", "usage": {"input_tokens": 9}}
        event = {"host": "ci", "session": "s", "moment": "after_tool"}
        assert hook("hooks.event", **event, usage=[usage | {"id": str(number)}])["warnings"] == []

    def edit(number):
        distant.clock.frozen_at += 1
        event = {"host": "ci", "session": "s", "moment": "edit", "resources": [f"repo:x/{number}.py"]}
        assert hook("hooks.event", **event)["decision"] == "proceed"

    assert 0 < round_trips(relay, report) <= 4
    assert 0 < round_trips(relay, edit) <= 4


def test_the_end_of_a_turn_takes_six_round_trips(distant, relay):
    hook, session = Api(distant, distant.token("claude")), {"host": "ci", "session": "s"}
    trips = []
    for _ in range(5):
        hook("hooks.event", **session, moment="prompt")
        before = relay.round_trips
        assert hook("hooks.event", **session, moment="stop")["decision"] == "proceed"
        trips.append(relay.round_trips - before)
    assert 0 < min(trips) <= 6


def test_expected_reads_share_a_round_trip_and_see_what_is_written_meanwhile(distant, relay):
    add = Sql(insert(counters).values(name=bindparam("called"), value=1))
    named = Query(select(counters.c.name).where(counters.c.name == bindparam("called")), str)

    def work(number, tx):
        a, b, c = (f"test {letter}{number}" for letter in "abc")
        reads = [partial(tx.first, named, called=name) for name in (a, b, c)]
        tx.expect(*reads)
        tx.run(add, called=b)
        assert [read() for read in reads] == [None, b, None]
        tx.run(add, called=c)
        assert reads[2]() == c

    # To begin, for the three reads, for the one that a write outdated, and to commit.
    assert 0 < round_trips(relay, lambda number: distant.write(partial(work, number))) <= 4


def test_a_session_that_only_waits_takes_no_round_trip_while_others_work(distant, relay, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.01)
    hook, agent = Api(distant, distant.token("claude")), distant.agent("codex")
    session = {"host": "ci", "session": "s"}
    identity = hook("hooks.event", **session, moment="start")["identity"]
    with ThreadPoolExecutor(1) as pool:
        idle = pool.submit(hook.post, "hooks.event", session | {"moment": "idle", "wait_seconds": 50})
        eventually(lambda: f"hook:{identity}" in distant.server.store.hub.followers)
        assert 0 < round_trips(relay, lambda number: agent("leases.acquire", resource=f"r{number}")) <= 3
        assert round_trips(relay, lambda number: time.sleep(0.1)) == 0
        assert not idle.done()
        distant.stop()


def test_a_repeated_read_costs_nothing_and_still_sees_every_change(distant, relay):
    add = Sql(insert(counters).values(name=bindparam("called"), value=1))
    names = Query(
        select(counters.c.name).where(counters.c.name.like(bindparam("like"))).order_by("name"), str
    )

    def work(tx):
        seen = [tx.all(names, like="test%")]
        before = relay.round_trips
        seen.append(tx.all(names, like="test%"))
        assert relay.round_trips == before
        tx.run(add, called="test a")
        with pytest.raises(Invalid), tx.savepoint():
            tx.run(add, called="test b")
            seen.append(tx.all(names, like="test%"))
            raise Invalid("no")
        return [*seen, tx.all(names, like="test%")]

    assert distant.write(work) == [[], [], ["test a", "test b"], ["test a"]]


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_reads_writes_and_savepoints_sees_what_it_wrote_and_runs_once(distant, seed):
    chance = random.Random(seed)
    add = Sql(insert(kept_answers).values(caller="", key=bindparam("k"), request_digest="", answer="", at=0))
    keys = Query(select(kept_answers.c.key), str)
    numbers, expected, runs = count(), [], []

    def steps(tx, depth):
        for step in chance.choices(["read", "write", "keep", "undo"], k=4):
            if step == "read":
                assert sorted(tx.all(keys)) == sorted(expected)
            elif step == "write" or depth == 3:
                expected.append(str(next(numbers)))
                tx.run(add, k=expected[-1])
            else:
                before = len(expected)
                with suppress(Invalid), tx.savepoint():
                    steps(tx, depth + 1)
                    if step == "undo":
                        del expected[before:]
                        raise Invalid("no")

    def work(tx):
        runs.append(1)
        steps(tx, 0)

    for _ in range(15):
        distant.write(work)
    assert len(runs) == 15
    assert sorted(distant.read(lambda tx: tx.all(keys))) == sorted(expected)


@pytest.mark.parametrize("fault", ["a duplicate", "a value that cannot be sent", "a read that fails"])
def test_a_statement_that_fails_refuses_only_its_own_write(distant, fault):
    add = Sql(insert(kept_answers).values(caller="", key=bindparam("k"), request_digest="", answer="", at=0))
    divide = Query(select(literal_column("1") // bindparam("by", type_=Integer)), int)
    faults = {
        "a duplicate": lambda tx: tx.run(add, k="before"),
        "a value that cannot be sent": lambda tx: tx.run(add, k="\0"),
        "a read that fails": lambda tx: tx.one(divide, by=0),
    }

    def after_a_read(tx):
        return tx.one(divide, by=1) * tx.run(add, k="after")

    async def together():
        works = [lambda tx: tx.run(add, k="before"), faults[fault], after_a_read]
        return await asyncio.gather(*map(distant.server.store.write, works), return_exceptions=True)

    before, failure, after = distant.run(together())
    assert (before, isinstance(failure, psycopg.Error), after) == (1, True, 1)
    assert sorted(distant.read(lambda tx: tx.all(Query(select(kept_answers.c.key), str)))) == [
        "after",
        "before",
    ]


@pytest.mark.parametrize("next_step", ["nothing", "a read", "a read in a savepoint"])
def test_work_carries_on_from_a_read_that_failed_in_a_savepoint(distant, next_step):
    divide = Query(select(literal_column("1") // bindparam("by", type_=Integer)), int)

    def work(tx):
        with pytest.raises(psycopg.DataError), tx.savepoint():
            tx.one(divide, by=0)
        if next_step == "a read":
            assert tx.one(divide, by=1) == 1
        elif next_step == "a read in a savepoint":
            tx.open_savepoints()
            assert tx.one(divide, by=1) == 1
        tx.emit("test.carried_on", "")

    distant.write(work)
    assert len(distant.events("test.")) == 1


def test_a_replica_sees_what_another_wrote_since_it_made_the_same_read(serve):
    first, second = serve(), serve()
    first.clock.freeze()
    names = Query(select(counters.c.name).where(counters.c.name == bindparam("called")), str)

    def look(tx):
        tx.set_counter("test wrote", 1)
        return tx.all(names, called="test a")

    assert first.write(look) == first.write(look) == []
    second.write(lambda tx: tx.run(Sql(insert(counters)), name="test a", value=1))
    assert first.write(look) == ["test a"]


def test_a_replica_sees_anothers_writes_while_the_time_stands_still(serve):
    first, second = serve(), serve()
    first.clock.freeze()
    second.clock.frozen_at = first.clock.frozen_at
    keys = Query(select(kept_answers.c.key).order_by("key"), str)
    row = {"caller": "test", "request_digest": "", "answer": "", "at": first.clock()}
    for written in (["a"], ["a", "b"], ["a", "b", "c"]):
        second.write(lambda tx: tx.run(Sql(insert(kept_answers)), key=written[-1], **row))  # noqa: B023
        assert first.write(lambda tx: tx.all(keys)) == written


def test_a_source_behind_a_transaction_pool_leaves_the_application_as_it_was(cluster):
    require(find_pgbouncer(), "PgBouncer")
    name = cluster.create_database()
    settings = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"
    with (
        pooled(cluster, "transaction") as url,
        psycopg.connect(url(name), autocommit=True, prepare_threshold=None) as application,
        closing(Warehouse({"data": SourceConfig(url=url(name), table="orders")})) as warehouse,
    ):
        application.execute("CREATE TABLE orders (id int)")
        before = application.execute(settings).fetchall()
        for number in range(1, 9):
            application.execute("INSERT INTO orders VALUES (%s)", [number])
            assert warehouse.execute(f"SELECT count(*) FROM {warehouse.table('data').sql}") == [(number,)]
        assert application.execute(settings).fetchall() == before
        assert application.execute("SELECT name FROM pg_prepared_statements").fetchall() == []


def test_the_server_refuses_a_transaction_pool_and_works_through_a_session_pool(
    cluster, new_site, monkeypatch
):
    require(find_pgbouncer(), "PgBouncer")
    name, site = cluster.create_database(), new_site("sqlite")
    with pooled(cluster, "transaction") as url, monkeypatch.context() as impatient:
        impatient.setattr(postgres, "POOL_PROBE_SECONDS", 0.2)
        with pytest.raises(CannotStart, match="pool in transaction mode"):
            site._replace(url=url(name)).serving()
        with psycopg.connect(cluster.url(name)) as direct:
            assert direct.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall() == []
    with pooled(cluster, "session") as url, site._replace(url=url(name)).serving() as towline:
        agent = towline.agent()
        assert {agent("leases.acquire", resource=f"r{n}")["status"] for n in range(8)} == {"granted"}


def test_replicas_follow_a_failover_to_a_promoted_standby(cluster, serve, request):
    primary = Cluster()
    request.addfinalizer(primary.remove)
    standby = Cluster(standby_of=primary)
    request.addfinalizer(standby.remove)
    primary.wait_for_standby()
    url = f"postgresql://towline@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres"
    first, second = serve(database_url=url), serve(database_url=url)
    holder, other = first.agent("claude"), second.agent("codex")
    lease = holder("leases.acquire", resource="deploy")

    primary.stop()
    # A standby is not asked even to read, since it may be behind.
    assert_told_to_retry(other.post("gate.check"))
    assert_told_to_retry(other.post("leases.acquire", {"resource": "deploy"}))
    standby.promote()

    assert [status_of(replica, "/readyz") for replica in (first, second)] == [200, 200]
    assert other("leases.acquire", resource="deploy")["holders"][0]["lease_id"] == lease["lease_id"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(other, "leases.acquire", resource="deploy", wait_seconds=50)
        eventually(lambda: holder("leases.list")["waiters"])
        holder("leases.release", lease_id=lease["lease_id"])
        assert waiting.result(30)["fencing_token"] > lease["fencing_token"]
