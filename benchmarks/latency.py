"""Towline with PostgreSQL a millisecond or two away."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial

from benchmarks import servers
from benchmarks.coordination import lease_once, resource
from benchmarks.fleet import usage_record
from benchmarks.measure import Figure, Row, in_turn
from benchmarks.servers import Server
from tests.faults.relay import Relay
from tests.support.postgres import Cluster
from towline.adapters.http.connections import raise_file_limit
from towline.sdk.hook.wake import WAIT_SECONDS

IDLE_SESSIONS = 5_000
AT_ONCE = 50


@asynccontextmanager
async def _at_a_distance(cluster: Cluster, milliseconds: float) -> AsyncIterator[tuple[Server, Relay]]:
    with closing(Relay(cluster.port)) as relay:
        url = relay.url(cluster.url(cluster.create_database()))
        async with servers.towline(environment={"TOWLINE_DATABASE_URL": url}) as towline:
            await towline.call("budgets.set", limit_usd="1000000")
            relay.delay_seconds = milliseconds / 1000
            yield towline, relay


async def _hook_event(agent: Server, session: int) -> None:
    event = {"host": "bench", "session": str(session), "moment": "after_tool"}
    assert not (await agent.call("hooks.event", **event, usage=[usage_record()]))["warnings"]


async def _throughput(cluster: Cluster) -> list[Row]:
    async with _at_a_distance(cluster, 1) as (far, _), _at_a_distance(cluster, 0) as (near, _):
        agents = {"Towline": await far.agents(16), "itself, no delay": await near.agents(16)}
        leases = {name: [partial(lease_once, agent) for agent in each] for name, each in agents.items()}
        events = {
            name: [partial(_hook_event, agent, n) for n, agent in enumerate(each)]
            for name, each in agents.items()
        }
        rows = []
        for work, clients in {"Acquire and release": leases, "Hook events": events}.items():
            ours, theirs = (await in_turn(clients)).values()
            rows.append(Row(f"{work}, 16 clients, 1 ms", ours.rate, theirs.rate))
        return rows


async def _beside_idle_sessions(cluster: Cluster) -> Row:
    async with _at_a_distance(cluster, 0) as (towline, relay):
        (agent,), token = await towline.agents(1), (await towline.call("tokens.create", name="idle"))["token"]
        hook = replace(towline, headers={"Authorization": f"Bearer {token}"})

        async def idle(session: int, seconds: float) -> None:
            await hook.call(
                "hooks.event", host="bench", session=str(session), moment="idle", wait_seconds=seconds
            )

        async def wait_as_a_hook_does(session: int) -> None:
            await asyncio.sleep(session / IDLE_SESSIONS * WAIT_SECONDS)
            while True:
                await idle(session, WAIT_SECONDS)

        # A session's first event registers it, which is no part of waiting.
        for start in range(0, IDLE_SESSIONS, AT_ONCE):
            await asyncio.gather(*(idle(session, 0) for session in range(start, start + AT_ONCE)))
        relay.delay_seconds = 0.002
        waiting = [asyncio.create_task(wait_as_a_hook_does(session)) for session in range(IDLE_SESSIONS)]
        await asyncio.sleep(1.1 * WAIT_SECONDS)

        async def acquire() -> None:
            await agent.call("leases.acquire", resource=resource())

        (ours,) = (await in_turn({"Towline": [acquire]})).values()
        assert not any(each.done() for each in waiting), "a session stopped waiting"
        for each in waiting:
            each.cancel()
        await asyncio.wait(waiting)
    work = f"A lease beside {IDLE_SESSIONS:,} idle sessions, 2 ms, p99"
    return Row(work, ours.p99, Figure("the limit", "ms", [50]), 1)


async def measure() -> list[Row]:
    raise_file_limit()
    cluster = Cluster(durable=True)
    try:
        return [*await _throughput(cluster), await _beside_idle_sessions(cluster)]
    finally:
        cluster.remove()
