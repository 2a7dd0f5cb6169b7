"""Calls that commit together read ahead of each other's writes, yet answer as if they ran one by one."""

import asyncio
import random
from collections import Counter
from functools import partial

import pytest

from tests.coordination.test_model import FILES, Ask
from towline.core.app import registry
from towline.core.base.clock import SECOND
from towline.core.base.errors import Invalid, TowlineError
from towline.core.identity.lookup import find_agent
from towline.core.identity.presence import Presence
from towline.core.leases.models import Acquire
from towline.core.leases.operations import acquire
from towline.core.tasks.interruptions import tasks_of

GROUPS, CALLS_IN_A_GROUP = 40, 12


def random_call(dice, held, last_id):
    if dice.random() < 0.4:
        names = dice.sample(list(FILES), dice.choice([1, 1, 1, 2]))
        what = {"resource": names[0]} if len(names) == 1 else {"resources": names}
        return "leases.acquire", what | {"mode": dice.choice(["exclusive", "exclusive", "shared"])}
    # Some ids are of leases that the same group may grant.
    lease_id = dice.choice([*held, last_id + dice.randrange(1, 6)])
    return dice.choice(["leases.release", "leases.release", "leases.renew"]), {"lease_id": lease_id}


def check(held, who, name, body, answer):
    """Hold one answer against the leases in force, and bring those up to date."""
    if name == "leases.acquire":
        ask = Ask(who, None, body.get("resources") or [body["resource"]], body["mode"], 0)
        in_the_way = {lease_id for lease_id, lease in held.items() if ask.clashes(lease)}
        assert {each["lease_id"] for each in answer.get("holders", [])} <= in_the_way
        assert answer["status"] == ("held" if in_the_way else "granted")
        if not in_the_way:
            mine = [lease for lease in held.values() if (lease.who, lease.mode) == (who, ask.mode)]
            assert answer["renewed"] == any(set(ask.resources) <= set(lease.resources) for lease in mine)
            held.setdefault(answer["lease_id"], ask)
    elif body["lease_id"] not in held:
        assert answer["status"] == ("not_held" if name == "leases.release" else "lease_lost")
    elif held[body["lease_id"]].who != who:
        assert answer["status"] == "not_holder"
    elif name == "leases.release":
        assert answer["resources"] == sorted(held.pop(body["lease_id"]).resources)
    else:
        assert answer["status"] == "granted"


@pytest.mark.parametrize("seed", range(3))
def test_contended_names_globs_and_shared_leases_in_one_commit_match_a_model(towline, seed):
    towline.clock.freeze()
    dice, dispatcher = random.Random(seed), towline.server.dispatcher
    # The identities of one token are served in the order of their calls.
    agents = [towline.agent() for _ in range(3)]
    callers = {
        each.identity: towline.run(dispatcher.authenticate(each.token, each.identity)) for each in agents
    }
    held, seen = {}, Counter()

    async def call(who, name, body):
        operation = registry.find(name)
        try:
            return (await dispatcher.call(operation, callers[who], operation.input(**body))).model_dump()
        except TowlineError as error:
            return {"status": error.code}

    async def together(calls):
        return await asyncio.gather(*(call(*each) for each in calls))

    for _ in range(GROUPS):
        last_id = towline.write(lambda tx: tx.serial())
        calls = [
            (dice.choice(list(callers)), *random_call(dice, held, last_id)) for _ in range(CALLS_IN_A_GROUP)
        ]
        for each, answer in zip(calls, towline.run(together(calls)), strict=True):
            check(held, *each, answer)
            seen[answer["status"]] += 1
        listed = towline.admin("leases.list", limit=200)["leases"]
        assert {lease["lease_id"] for lease in listed} == set(held)
    assert set(seen) == {"granted", "held", "released", "not_held", "lease_lost", "not_holder"}


@pytest.mark.parametrize("seed", range(3))
def test_calls_that_fail_half_way_leave_nothing_for_the_others_in_their_commit(towline, seed):
    towline.clock.freeze()
    dice, store = random.Random(seed), towline.server.store
    agents = [towline.agent() for _ in range(3)]
    callers = [towline.run(towline.server.dispatcher.authenticate(one.token, one.identity)) for one in agents]
    held, logged, undone = {}, [], 0

    def work(operation, args, fails, tx):
        answer = operation.function(tx, args).model_dump()
        if fails:
            # This sends what was held back, and has the store remember what is about to be undone.
            tx.expect(partial(operation.first_read, tx, args))
            operation.first_read(tx, args)
            raise Invalid("It fails late.", code="undone")
        return answer

    async def call(caller, name, body, fails):
        operation = registry.find(name)
        args = operation.input(**body)
        try:
            return await store.write(
                partial(work, operation, args, fails),
                caller,
                first_read=lambda tx: operation.first_read(tx, args),
            )
        except TowlineError as error:
            return {"status": error.code}

    async def together(calls):
        return await asyncio.gather(*(call(*each) for each in calls))

    for _ in range(GROUPS // 2):
        last_id = towline.write(lambda tx: tx.serial())
        calls = [
            (dice.choice(callers), *random_call(dice, held, last_id), dice.random() < 0.4)
            for _ in range(CALLS_IN_A_GROUP)
        ]
        for (caller, name, body, _), answer in zip(calls, towline.run(together(calls)), strict=True):
            if answer["status"] == "undone":
                undone += 1
                continue
            before = set(held)
            check(held, caller.id, name, body, answer)
            logged += [("lease.granted", lease_id) for lease_id in set(held) - before]
            logged += [("lease.released", lease_id) for lease_id in before - set(held)]
        listed = towline.admin("leases.list", limit=200)["leases"]
        assert {lease["lease_id"] for lease in listed} == set(held)
    events = towline.events("lease.granted", "lease.released")
    assert [(event["kind"], event["data"]["lease_id"]) for event in events] == logged
    assert min(undone, len(logged)) > 20


def test_calls_during_an_outage_do_not_pile_up(towline, monkeypatch):
    towline.clock.freeze()
    agent, store, refused = towline.agent(), towline.server.store, []
    caller = towline.run(towline.server.dispatcher.authenticate(agent.token, agent.identity))
    presence = Presence(store)
    monkeypatch.setattr(store, "write_soon", lambda work, caller: refused.append(work))
    for _ in range(100):
        towline.clock.frozen_at += SECOND
        presence.note(caller)
    towline.write(refused[-1])
    assert refused[-1].args == ([agent.identity],)
    assert towline.read(lambda tx: find_agent(tx, agent.identity).last_seen_at) == towline.clock()


def test_agents_that_call_together_are_all_seen_and_keep_their_tasks(towline):
    towline.clock.freeze()
    dispatcher, agents = towline.server.dispatcher, [towline.agent() for _ in range(4)]
    for agent, title in zip(agents, ["Fix the build", "Write docs", "Rotate keys", "Plan it"], strict=True):
        agent("tasks.create", title=title)
        assert agent("tasks.take")["status"] == "taken"
    callers = [towline.run(dispatcher.authenticate(each.token, each.identity)) for each in agents[:3]]

    def times(tx):
        identities = [agent.identity for agent in agents]
        return [
            (find_agent(tx, each).last_seen_at, tasks_of(tx, each)[0].claim_expires_at) for each in identities
        ]

    async def together():
        await asyncio.gather(
            *(dispatcher.call(acquire, each, Acquire(resource="deploy")) for each in callers)
        )

    before = towline.read(times)
    towline.clock.frozen_at += 5 * SECOND
    towline.run(together())
    later = [(seen + 5 * SECOND, expires + 5 * SECOND) for seen, expires in before[:3]]
    assert towline.read(times) == [*later, before[3]]
