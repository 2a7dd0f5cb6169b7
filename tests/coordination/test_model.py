"""Random calls, waits and clock jumps, each answer checked against a model made of lists."""

import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import pytest

from towline.core.app import open_store, registry
from towline.core.base.caller import Caller, Role
from towline.core.base.clock import SECOND, system_clock
from towline.core.base.errors import TowlineError
from towline.core.base.settings import Settings
from towline.core.config_file import parse_config
from towline.core.store import database as databases
from towline.core.store.store import Store
from towline.core.store.transaction import Wait

PRIORITY = {"a": 0, "b": 0, "c": 0, "d": 1, "e": 2}
AGEING, CLAIM, RETURNS, LONGEST_QUEUE = 30, 60, 1, 8
FILES = {
    "x": "123",
    "x/1": "1",
    "x/2": "2",
    "x/?": "12",
    "x/**": "123",
    "y": "4",
    "z": "5",
    "y*": "46",
    "yy": "6",
}
"""The files that each resource covers, worked out by hand."""


@dataclass(eq=False)
class Ask:
    who: str
    owner: str | None
    resources: list[str]
    mode: str
    ttl: int
    turn: tuple = ()
    id: int = 0
    until: int = 0
    watching: tuple = ()

    @property
    def party(self):
        return self.who, self.owner

    def clashes(self, other):
        mine, theirs = ({file for name in ask.resources for file in FILES[name]} for ask in (self, other))
        return self.party != other.party and "exclusive" in (self.mode, other.mode) and bool(mine & theirs)


@dataclass
class Work:
    after: list[int]
    assignee: str | None
    state: str = "open"
    taker: str | None = None
    until: int = 0
    expiries: int = 0


@dataclass
class World:
    """The model, and a real store whose waiters are run again only when the server would run them."""

    dice: random.Random
    store: Store = None
    start: int = field(default_factory=system_clock)
    wall: int = 0
    now: int = 0
    callers: dict = field(default_factory=dict)
    held: list = field(default_factory=list)
    queue: list = field(default_factory=list)
    ended: list = field(default_factory=list)
    tasks: dict = field(default_factory=dict)
    arrivals: itertools.count = field(default_factory=itertools.count)
    seen: Counter = field(default_factory=Counter)

    def clock(self):
        return self.start + self.wall * SECOND

    async def call(self, who, name, wait=None, /, **body):
        operation = registry.find(name)

        def work(tx):
            tx.wait = wait
            return operation(tx, operation.input.model_validate_json(json.dumps(body)))

        try:
            answer = (await self.store.write(work, self.callers[who])).model_dump()
        except TowlineError as error:
            answer = {"status": error.code}
        self.seen[name, answer.get("status")] += 1
        return answer

    def blockers(self, ask):
        mine = [lease for lease in self.held if lease.party == ask.party]
        ahead = [w for w in self.queue if w.turn < ask.turn and not any(map(w.clashes, mine))]
        return [other for other in self.held + ahead if ask.clashes(other)]

    def deadlocks(self, ask, joining):
        stuck = [ask]
        for waiter in stuck:
            for blocker in self.blockers(waiter):
                behind = [w for w in self.queue if w is blocker or (blocker.id and w.party == blocker.party)]
                if ask in behind and (joining or blocker.id):
                    return True
                stuck += [w for w in behind if w not in stuck]
        return False

    async def run(self, ask, seconds_left):
        """One run of a call. With None, the call did not ask to wait."""
        wait = None if seconds_left is None else Wait(str(ask.turn), seconds_left)
        body = {"resources": ask.resources, "mode": ask.mode, "owner": ask.owner, "ttl_seconds": ask.ttl}
        answer = await self.call(ask.who, "leases.acquire", wait, **body)
        joined = ask not in self.queue
        self.queue += [ask] * joined
        same = [x for x in self.held if (x.party, x.mode) == (ask.party, ask.mode)]
        if same := [x for x in same if set(ask.resources) <= set(x.resources)]:
            lease = min(same, key=lambda x: len(x.resources))
            assert (answer["lease_id"], answer["renewed"]) == (lease.id, True)
            lease.ttl, lease.until = ask.ttl, self.now + ask.ttl
        elif not self.blockers(ask):
            assert answer["fencing_token"] > max((x.id for x in self.held + self.ended), default=0)
            ask.id, ask.until = answer["lease_id"], self.now + ask.ttl
            self.held.append(ask)
            self.seen["waited"] += not joined
        elif seconds_left and self.deadlocks(ask, joined):
            assert answer["status"] == "deadlock"
        else:
            assert answer["status"] == "held"
            assert {x["lease_id"] for x in answer["holders"]} == {x.id for x in self.blockers(ask) if x.id}
            if seconds_left:
                ask.watching = (set(wait.topics), wait.retry_at)
                return
        self.queue.remove(ask)

    async def wake_waiters(self, published):
        now = self.start + self.now * SECOND
        while due := [w for w in self.queue if w.watching[0] & published or w.watching[1] <= now]:
            for waiter in due:
                waiter.watching = (set(), 0)
            published.clear()
            for waiter in self.dice.sample(due, len(due)):
                await self.run(waiter, 60)

    def end(self, lease):
        self.held.remove(lease)
        self.ended.append(lease)

    async def acquire(self, who):
        dice = self.dice
        resources, mode = (
            dice.sample(list(FILES), dice.choice([1, 1, 2])),
            dice.choice(["exclusive"] * 2 + ["shared"]),
        )
        ask = Ask(
            who, dice.choice([None, None, None, "sub"]), resources, mode, dice.choice([5, 60, 300, 300])
        )
        ask.turn = (self.now - PRIORITY[who] * AGEING, next(self.arrivals))
        if len(self.queue) < LONGEST_QUEUE:
            await self.run(ask, dice.choice([None, 60, 60]))

    async def stop_waiting(self, who):
        for waiter in [w for w in self.queue if w.who == who][:1]:
            if self.dice.random() < 0.5:
                await self.run(waiter, 0)
            else:
                abandon = partial(registry.find("leases.acquire").abandon, ticket=str(waiter.turn))
                await self.store.write(abandon, self.callers[who])
                self.queue.remove(waiter)

    async def use_a_lease(self, who):
        for lease in self.dice.sample(self.held + self.ended[-1:], min(1, len(self.held))):
            who, live = self.dice.choice([who, lease.who, lease.who]), lease in self.held
            check = await self.call(who, "leases.check", lease_id=lease.id, fencing_token=lease.id)
            assert check["valid"] == live
            verb = self.dice.choice(["renew", "release"])
            status = (await self.call(who, f"leases.{verb}", lease_id=lease.id))["status"]
            if not live:
                assert status == {"renew": "lease_lost", "release": "not_held"}[verb]
            elif who != lease.who:
                assert status == "not_holder"
            elif verb == "renew":
                lease.until = self.now + lease.ttl
            else:
                self.end(lease)

    async def jump(self, who):
        # A write pins the time that the store may never go back from.
        await self.store.write(lambda tx: tx.serial())
        # The clock stays within the two minutes that the store waits out. Larger steps have their own tests.
        self.wall = max(self.wall + self.dice.choice([-40, 3, 3, 5, 5, 20, 61]), self.now - 100)
        self.now = max(self.now, self.wall)
        for lease in [lease for lease in self.held if lease.until <= self.now]:
            self.end(lease)
        for work in self.tasks.values():
            if work.state == "taken" and work.until <= self.now:
                work.expiries += 1
                work.state = "open" if work.expiries <= RETURNS else "failed"

    async def tidy(self, who):
        for task in registry.periodic_tasks:
            if ".leases." in task.function.__module__ or ".tasks." in task.function.__module__:
                await self.store.write(task.function)

    def state_of(self, work):
        if work.state != "open":
            return work.state
        return "ready" if all(self.tasks[each].state == "done" for each in work.after) else "waiting"

    async def create(self, who):
        after = self.dice.sample(list(self.tasks)[-3:], min(len(self.tasks), self.dice.choice([0, 0, 1, 2])))
        work = Work(after, self.dice.choice([None, None, who]))
        made = await self.call(
            "a", "tasks.create", title=f"{len(self.tasks)}", after=after, assignee=work.assignee
        )
        self.tasks[made["task_id"]] = work

    async def take(self, who):
        answer = await self.call(who, "tasks.take")
        ready = [
            n
            for n, work in self.tasks.items()
            if self.state_of(work) == "ready" and work.assignee in (None, who)
        ]
        assert answer.get("task", {}).get("task_id") == min(ready, default=None)
        for work in [self.tasks[n] for n in ready[:1]]:
            work.state, work.taker, work.until = "taken", who, self.now + CLAIM

    async def end_a_task(self, who):
        started = [(n, work) for n, work in self.tasks.items() if work.taker and work.state != "done"]
        for task_id, work in self.dice.sample(started, min(1, len(started))):
            verb = self.dice.choice(["done", "done", "fail", "hand_back", "retry", "cancel"])
            who = self.dice.choice([who, work.taker, work.taker]) if verb in ("done", "fail") else "a"
            status = (await self.call(who, f"tasks.{verb}", task_id=task_id))["status"]
            if status == "unread_inbox":
                items = (await self.call(who, "inbox.list"))["items"]
                await self.call(who, "inbox.ack", ids=[item["id"] for item in items])
                status = (await self.call(who, "tasks.done", task_id=task_id))["status"]
            before, after = {
                "done": (("taken", "open"), "done"),
                "fail": (("taken", "open", "failed"), "failed"),
                "hand_back": (("taken",), "open"),
                "retry": (("failed",), "open"),
                "cancel": (("taken", "open"), "cancelled"),
            }[verb]
            allowed = work.state in before and (verb not in ("done", "fail") or who == work.taker)
            assert (status in ("ok", "done")) == allowed
            if allowed:
                work.state, work.taker = after, work.taker if verb in ("done", "fail") else None
                work.expiries *= verb != "retry"

    async def check(self):
        assert not any(a.clashes(b) for a, b in itertools.combinations(self.held, 2))
        assert all(self.blockers(waiter) for waiter in self.queue), "a waiter was not woken"
        listed = await self.call("a", "leases.list")
        expected = {(lease.id, name) for lease in self.held for name in lease.resources}
        assert {(row["lease_id"], row["resource"]) for row in listed["leases"]} == expected
        in_order = sorted(self.queue, key=lambda waiter: waiter.turn)
        assert [row["resource"] for row in listed["waiters"]] == [
            x for w in in_order for x in sorted(w.resources)
        ]
        states = ["waiting", "ready", "taken", "done", "failed", "cancelled"]
        tasks = (await self.call("a", "tasks.list", states=states))["tasks"]
        assert [task["state"] for task in tasks] == [self.state_of(work) for work in self.tasks.values()]


LONG_RUNS = [
    pytest.param(*run, marks=pytest.mark.slow)
    for run in itertools.product(["sqlite", "postgres"], range(2, 9))
]


@pytest.mark.parametrize(("database", "seed"), [("sqlite", 1), *LONG_RUNS])
async def test_leases_and_tasks_agree_with_the_model(seed, database_url, tmp_path, monkeypatch):
    world, published = World(random.Random(seed)), set()
    settings = {"leases": {"priority": PRIORITY}, "tasks": {"claim_seconds": CLAIM, "max_returns": RETURNS}}
    database = databases.choose(Settings(data_dir=tmp_path, database_url=database_url))
    async with open_store(database, parse_config(settings), world.clock) as world.store:
        monkeypatch.setattr(world.store.hub, "publish", published.update)
        for name in PRIORITY:
            world.callers[name] = Caller(Role.OPERATOR, "token:0", "admin")
            token_id = (await world.call(name, "tokens.create", name=name))["token_id"]
            world.callers[name] = Caller(Role.AGENT, "token", name, token_id=token_id)
            identity = (await world.call(name, "agents.register", host="host", session="one"))["identity"]
            world.callers[name] = Caller(Role.AGENT, identity, name, identity, token_id)
        steps = [world.acquire] * 7 + [world.use_a_lease] * 3 + [world.jump, world.take, world.end_a_task] * 2
        steps += [world.stop_waiting, world.tidy, world.create]
        for _ in range(600):
            await world.dice.choice(steps)(world.dice.choice(list(PRIORITY)))
            await world.wake_waiters(published)
            await world.check()
    for outcome in ("waited", ("leases.acquire", "deadlock"), ("tasks.done", "done")):
        assert world.seen[outcome], f"the run never reached {outcome}"
