"""Queues are bounded and shared, whatever one token does."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from sqlalchemy import func, insert, select

from tests.operations.conftest import assert_told_to_retry, on_sqlite
from tests.support.harness import eventually
from towline.core.app import registry
from towline.core.base.errors import Conflict, Unavailable
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.threads import retention
from towline.core.conversation.threads.tables import messages
from towline.core.dispatch import traffic
from towline.core.query.planning.policy import Principal
from towline.core.query.service.process import MAX_WAITING, EngineProcess
from towline.core.store import backlog, readers, store
from towline.core.store.sql import Query, Sql
from towline.core.store.tables import events, kept_answers
from towline.core.store.transaction import SWEEP_ROWS

DAY = 86_400


def caller_of(api):
    return api.towline.run(api.towline.server.dispatcher.authenticate(api.token, api.identity))


@contextmanager
def stalled_commits(towline, monkeypatch):
    """The disk takes as long as the block does."""
    database, began, go_on = towline.server.store.database, threading.Event(), threading.Event()
    commit = database.commit

    def slow_commit(cursor, topics):
        if "stall" in topics:
            began.set()
            go_on.wait(60)
        commit(cursor, topics)

    monkeypatch.setattr(database, "commit", slow_commit)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(towline.write, lambda tx: tx.emit("stall", ""))
        assert began.wait(30)
        try:
            yield
        finally:
            go_on.set()


def test_a_token_that_floods_the_writer_is_refused_and_another_goes_first(serve, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_QUEUED", 1_000)
    towline = serve()
    noisy, quiet = [towline.agent("noisy") for _ in range(5)], towline.agent("quiet")
    callers, quiet_caller, order = [caller_of(api) for api in noisy], caller_of(quiet), []
    write = towline.server.store.write

    async def flood():
        answers = []
        with suppress(Unavailable):
            for caller in callers * 1_000:
                answers.append(write(lambda tx: order.append("noisy"), caller))
        return asyncio.gather(*answers, write(lambda tx: order.append("quiet"), quiet_caller))

    with stalled_commits(towline, monkeypatch):
        answers = towline.run(flood())
        refusal = noisy[0].post("leases.acquire", {"resource": "deploy"})
    assert_told_to_retry(refusal)
    assert "1000 waiting writes" in refusal.json()["message"]
    towline.run(asyncio.wait_for(answers, 60))
    assert 700 < order.count("noisy") <= 801
    assert order.index("quiet") <= 2
    assert noisy[0]("leases.acquire", resource="deploy")["status"] == "granted"


def test_heavy_writes_do_not_fill_a_batch_while_another_token_waits(towline, monkeypatch):
    monkeypatch.setattr(store, "BATCH_SECONDS", 0.001)
    noisy, quiet, order = caller_of(towline.agent("noisy")), caller_of(towline.agent("quiet")), []
    write = towline.server.store.write

    def heavy(tx):
        time.sleep(0.002)
        order.append("noisy")

    async def race():
        flood = [write(heavy, noisy) for _ in range(50)]
        await flood[0]
        await asyncio.gather(write(lambda tx: order.append("quiet"), quiet), *flood)

    towline.run(race())
    assert (order.index("quiet") < 10, len(order)) == (True, 51)


def test_slow_reads_take_turns_and_never_hold_up_the_gate(towline):
    quiet, go_on, order = towline.agent("quiet"), threading.Event(), []
    callers = [caller_of(towline.agent("noisy"))] * 100 + [caller_of(quiet)]

    def report(tx):
        order.append(tx.caller.name)
        go_on.wait(60)

    async def flood():
        return asyncio.gather(*(towline.server.store.read(report, each, slow=True) for each in callers))

    answers = towline.run(flood())
    try:
        eventually(lambda: len(order) == readers.THREADS)
        assert quiet("gate.check")["allowed"]
    finally:
        go_on.set()
    towline.run(asyncio.wait_for(answers, 60))
    assert order.index("quiet") < 50


def test_a_write_that_waits_too_long_is_refused_and_never_happens(serve, monkeypatch):
    monkeypatch.setattr(store, "WATCH_SECONDS", 0.02)
    towline = serve()
    agent = towline.agent()
    caller_of(agent)
    with stalled_commits(towline, monkeypatch), monkeypatch.context() as impatient:
        impatient.setattr(store, "PATIENCE_SECONDS", 0.1)
        assert_told_to_retry(agent.post("leases.acquire", {"resource": "deploy"}))
    assert agent("leases.acquire", resource="deploy")["renewed"] is False


@on_sqlite
def test_one_token_leaves_waiting_places_for_others_and_a_wake_of_all_refuses_none(serve, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_QUEUED", 30)
    towline = serve({"limits": {"waiters": 50}})
    noisy, quiet = [towline.agent("noisy") for _ in range(3)], towline.agent("quiet")
    places = towline.server.dispatcher.traffic
    with ThreadPoolExecutor(42) as pool:
        takes = [pool.submit(noisy[number % 3], "tasks.take", wait_seconds=50) for number in range(41)]
        eventually(lambda: places.waiters == 41)
        assert_told_to_retry(noisy[0].post("tasks.take", {"wait_seconds": 50}), 429)
        takes.append(pool.submit(quiet, "tasks.take", wait_seconds=50))
        eventually(lambda: places.waiters == 42)
        for number in range(42):
            towline.admin("tasks.create", title=f"Job {number}")
        assert {take.result()["status"] for take in takes} == {"taken"}


@on_sqlite
def test_more_identities_do_not_raise_a_tokens_rate(serve, monkeypatch):
    towline = serve({"limits": {"requests_per_second": 10, "token_requests_per_second": 15}})
    first, second, other = towline.agent("noisy"), towline.agent("noisy"), towline.agent("quiet")
    monkeypatch.setattr(traffic, "time", SimpleNamespace(monotonic=lambda: -1))
    for agent, allowed in ((first, 10), (second, 5), (other, 10)):
        responses = [agent.post("gate.check") for _ in range(12)]
        assert [response.status_code for response in responses].count(200) == allowed
        assert_told_to_retry(responses[-1], 429)


@on_sqlite
def test_many_identities_of_one_name_leave_the_query_engine_room_for_others(towline):
    engine, running = EngineProcess(towline.server.store.database, towline.config, towline.clock), {}

    def send(method, arguments):
        return running.setdefault(arguments[0].id, asyncio.Future())

    async def flood():
        names = [*(f"noisy@ci:{number:06x}" for number in range(MAX_WAITING)), "quiet@ci:000000"]
        asking = [asyncio.create_task(engine.ask("run", Principal(name, (), ()), None)) for name in names]
        await asyncio.sleep(0)
        for task in asking:
            task.cancel()
        await asyncio.wait(asking)

    engine._child = lambda: SimpleNamespace(send=send)
    towline.run(flood())
    assert [name.partition("@")[0] for name in running] == ["noisy"] * 6 + ["quiet"]


def test_a_refusal_is_withdrawn_if_its_batch_fails(towline):
    def refuse(tx):
        raise Conflict("The write before this one took it.")

    def fail(tx):
        raise towline.server.store.database.failures[0]("disk full")

    async def one_batch():
        return await asyncio.gather(*map(towline.server.store.write, (refuse, fail)), return_exceptions=True)

    assert [type(error) for error in towline.run(one_batch())] == [Unavailable, Unavailable]


@on_sqlite
def test_nothing_is_written_after_sqlite_has_dropped_the_transaction(towline):
    def carry_on(tx):
        with suppress(ValueError), tx.savepoint():
            # What SQLite does by itself when a statement, even a read, finds the disk full.
            tx._batch.cursor.execute("ROLLBACK")
            raise ValueError
        tx.run(Sql(insert(events)), id=1, at=1, kind="test.stray", actor="", subject="", data="{}")

    with pytest.raises(Unavailable):
        towline.write(carry_on)
    assert towline.events("test.") == []


def test_one_tick_of_retention_clears_any_backlog(towline):
    def fill(tx):
        numbers = range(3 * SWEEP_ROWS + 1)
        for number in numbers:
            tx.emit("test.old", str(number))
        for number in range(retention.AT_ONCE + 1):
            announce(tx, "test.old", str(number))
        kept = {"caller": "", "request_digest": "", "answer": "", "at": tx.now}
        tx.run_many(Sql(insert(kept_answers)), [kept | {"key": str(number)} for number in numbers])

    async def tick():
        for task in registry.periodic_tasks:
            towline.server.store.write_soon(task)

    towline.write(fill)
    towline.advance(91 * DAY)
    towline.write(lambda tx: tx.emit("test.new", "kept"))
    towline.run(tick())
    counts = [
        Query(select(func.count()).select_from(table), int) for table in (events, kept_answers, messages)
    ]
    eventually(lambda: towline.read(lambda tx: [tx.first(count) for count in counts]) == [1, 0, 0])
    assert [event["kind"] for event in towline.events("test.")] == ["test.new"]
