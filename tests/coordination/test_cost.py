"""Work is counted in steps of SQLite's virtual machine, which the load on the machine does not change."""

import pytest

from tests.coordination.support import answer, until_queued
from tests.support.harness import eventually
from towline.core.base.caller import Caller, Role
from towline.core.conversation.inbox.delivery import acknowledge, unread
from towline.core.conversation.threads.posting import publish
from towline.core.leases import queue, resources, settled
from towline.core.leases.ending import release_automatic, renew_automatic
from towline.core.leases.models import Acquire, ListLeases, ReleaseLease
from towline.core.leases.operations import acquire, list_leases, release
from towline.core.tasks import similar
from towline.core.tasks.dependencies import agent_went_idle
from towline.core.tasks.models import CreateTask, EndTask, FinishTask, TakeTask
from towline.core.tasks.operations import cancel, create, done, take

OTHER = Caller(Role.AGENT, "other@host:000000", "other", "other@host:000000")
OWNER = Caller(Role.AGENT, "fellow@host:000000", "fellow", "fellow@host:000000", owner="U0OWNER")


@pytest.fixture
def database():
    return "sqlite"


def steps(towline, caller, work):
    counted = []

    def measured(tx):
        connection = tx._batch.cursor.connection
        connection.set_progress_handler(lambda: counted.append(1), 10)
        try:
            work(tx)
        finally:
            connection.set_progress_handler(None, 0)

    async def write():
        await towline.server.store.write(measured, caller)

    towline.run(write())
    return len(counted)


def test_a_decision_costs_the_same_among_many_leases(towline):
    def fill(numbers):
        shapes = ["repo:big/{}.py", "repo:big/{}-*.md", "repo:big/{}/**", "gpu:{}"]
        return lambda tx: [acquire(tx, Acquire(resource=shapes[n % 4].format(n))) for n in numbers]

    def decide(tx):
        for free in ("repo:big/new.py", "repo:big/new/**/*.py", "repo:big/new*", "gpu:new"):
            release(tx, ReleaseLease(lease_id=acquire(tx, Acquire(resource=free)).lease_id))
        acquire(tx, Acquire(resource="repo:big/edited.py", automatic=True, files=True))
        renew_automatic(tx)
        release_automatic(tx)
        assert len(list_leases(tx, ListLeases(limit=20)).leases) == 20
        for taken in ("repo:big", "repo:big/**/*.py", "repo:big/1-notes.md"):
            assert acquire(tx, Acquire(resource=taken)).status == "held"

    steps(towline, OTHER, fill(range(100)))
    few = steps(towline, OWNER, decide)
    steps(towline, OTHER, fill(range(100, 4_000)))
    for _ in range(4):
        towline.write(settled.settle)
    assert steps(towline, OWNER, decide) < 1.2 * few


def test_a_glob_and_a_count_cost_the_same_among_many_files(towline):
    def fill(numbers):
        steps(towline, OTHER, lambda tx: [acquire(tx, Acquire(resource=f"src/{n}.py")) for n in numbers])
        for _ in range(len(numbers) // 500 + 1):
            towline.write(settled.settle)

    def decide(tx):
        release(tx, ReleaseLease(lease_id=acquire(tx, Acquire(resource="**/*.md")).lease_id))
        totals.append(list_leases(tx, ListLeases(limit=20)).total)

    totals = []
    fill(range(300))
    few = steps(towline, OWNER, decide)
    fill(range(300, 2_298))
    fill(range(2_298, 2_598))
    assert steps(towline, OWNER, decide) < 1.2 * few and totals == [300, 2_598]


def test_a_glob_is_not_compared_with_the_files_that_it_cannot_match(towline, monkeypatch):
    holder, agent = towline.agent(), towline.agent()
    holder("leases.acquire", resources=[f"src/{n}.py" for n in range(200)])
    holder("leases.acquire", resources=[f"src/{n}/Makefile" for n in range(200)], files=True)
    monkeypatch.setattr(resources, "MAX_STEPS", 100)
    for glob in ("src/*.md", "src/**/*.rs", "**/*.ts", "src/*/test_*.py"):
        assert agent("leases.acquire", resource=glob)["status"] == "granted"


def test_taking_costs_the_same_behind_a_long_queue_and_history(towline, monkeypatch):
    # Both queues are longer than the part of them that a new title is compared with.
    monkeypatch.setattr(similar, "COMPARED_PER_STATE", 10)
    towline.admin("budgets.set", limit_usd="1000")
    towline.agent("codex")

    def fill(numbers):
        def others(tx):
            for n in numbers:
                create(tx, CreateTask(title=f"Not from the owner {n}", estimate_usd=1))

        def owners(tx):
            for n in numbers:
                large = create(tx, CreateTask(title=f"Too large {n}", estimate_usd=5000)).task_id
                create(tx, CreateTask(title=f"Assigned {n}", assignee="codex", estimate_usd=1))
                create(tx, CreateTask(title=f"Waiting {n}", after=[large], estimate_usd=1))
                cancel(tx, EndTask(task_id=create(tx, CreateTask(title="Over", estimate_usd=1)).task_id))

        steps(towline, OTHER, others)
        steps(towline, OWNER, owners)

    def work(tx):
        create(tx, CreateTask(title="Small", estimate_usd=1))
        done(tx, FinishTask(task_id=take(tx, TakeTask()).task.task_id))
        agent_went_idle(tx, OWNER.id)

    fill(range(40))
    few = steps(towline, OWNER, work)
    fill(range(40, 400))
    assert steps(towline, OWNER, work) < 1.2 * few


def test_an_inbox_costs_the_same_behind_a_long_backlog(towline):
    towline.token("fellow")
    reader = Caller(Role.AGENT, "fellow@host:000000", "fellow", "fellow@host:000000")

    def fill(count):
        return lambda tx: [publish(tx, "work", None, to=["fellow"]) for _ in range(count)]

    def deal_with_one(tx):
        assert acknowledge(tx, reader.id, [unread(tx, reader.id)[0].id]) == 1

    steps(towline, OTHER, fill(300))
    few = steps(towline, reader, deal_with_one)
    steps(towline, OTHER, fill(2_000))
    assert steps(towline, reader, deal_with_one) < 1.2 * few


def test_a_release_runs_only_the_waiter_that_is_next(towline, later):
    holder = towline.agent()
    lease_id = holder("leases.acquire", resource="deploy")["lease_id"]
    waits = []
    for count in (1, 2, 3):
        waits.append(later(towline.agent(), "leases.acquire", resource="deploy", wait_seconds=60))
        until_queued(towline, count)
    followers = towline.server.store.hub.followers
    assert len(eventually(lambda: followers.get(queue.topic(lease_id)))) == 1
    holder("leases.release", lease_id=lease_id)
    assert answer(waits[0])["status"] == "granted"
