"""Towline with PostgreSQL a millisecond or two away."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial

from benchmarks import servers, sessions
from benchmarks.coordination import lease_once, resource
from benchmarks.measure import Figure, Row, Step, in_turn
from benchmarks.servers import Server
from tests.faults.relay import Relay
from tests.support.postgres import Cluster
from towline.adapters.http.connections import raise_file_limit

IDLE_SESSIONS = 5_000


@contextmanager
def postgres() -> Iterator[Cluster]:
    cluster = Cluster(durable=True)
    try:
        yield cluster
    finally:
        cluster.remove()


@asynccontextmanager
async def behind_a_relay(cluster: Cluster, *, released: bool = False) -> AsyncIterator[tuple[Server, Relay]]:
    """A server with a budget. The relay to its database has no delay yet."""
    with closing(Relay(cluster.port)) as relay:
        url = relay.url(cluster.url(cluster.create_database()))
        async with servers.towline(environment={"TOWLINE_DATABASE_URL": url}, released=released) as towline:
            await towline.call("budgets.set", limit_usd="1000000")
            yield towline, relay


async def beside_the_release() -> list[Row]:
    with postgres() as cluster:
        async with behind_a_relay(cluster) as new, behind_a_relay(cluster, released=True) as old:
            leases: dict[str, list[Step]] = {}
            events: dict[str, list[Step]] = {}
            cpu = {}
            for name, (server, relay) in {"Towline": new, servers.RELEASED: old}.items():
                leases[name] = [partial(lease_once, agent) for agent in await server.agents(16)]
                events[name] = [session.after_tool for session in await sessions.started(server, 16)]
                cpu[name] = server.cpu_seconds
                relay.delay_seconds = 0.001
            rows = []
            for work, clients, target in (("Acquire and release", leases, 5), ("Hook events", events, 8)):
                ours, theirs = (await in_turn(clients, cpu_seconds=cpu)).values()
                rows.append(Row(f"{work}, 16 clients, 1 ms", ours.rate, theirs.rate, target))
                rows.append(Row(f"{work}, 16 clients, 1 ms, the server's CPU", ours.cpu, theirs.cpu))
            return rows


async def beside_idle_sessions() -> list[Row]:
    raise_file_limit()
    with postgres() as cluster:
        async with behind_a_relay(cluster) as (towline, relay):
            (agent,) = await towline.agents(1)
            idle = await sessions.started(towline, IDLE_SESSIONS)

            async def acquire() -> None:
                await agent.call("leases.acquire", resource=resource())

            async with sessions.waiting(idle):
                relay.delay_seconds = 0.002
                (ours,) = (await in_turn({"Towline": [acquire]})).values()
    work = f"A lease beside {IDLE_SESSIONS:,} idle sessions, 2 ms, p99"
    return [Row(work, ours.p99, Figure("the limit", "ms", [50]), 1)]
