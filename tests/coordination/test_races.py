"""Fifty clients on real sockets. On PostgreSQL they are split between two replicas."""

import asyncio

import aiohttp
import pytest

CLIENTS = 50
ROUNDS = 3


@pytest.fixture
async def fleet(towline, serve, database):
    urls = [towline.url, serve().url] if database == "postgres" else [towline.url]
    agents = [towline.agent() for _ in range(CLIENTS)]
    async with aiohttp.ClientSession() as session:

        def client(agent, url):
            async def call(operation, **body):
                async with session.post(
                    f"{url}/v1/{operation}", json=body, headers=agent.headers
                ) as response:
                    assert response.status == 200, await response.text()
                    return await response.json()

            return call

        yield [client(agent, urls[index % len(urls)]) for index, agent in enumerate(agents)]


async def statuses(calls):
    return sorted(answer["status"] for answer in await asyncio.gather(*calls))


async def test_racing_clients_give_one_holder_one_task_and_one_taker(fleet):
    for turn in range(ROUNDS):
        spellings = [f"repo:{turn}", f"repo:{turn}/a.py", f"repo:{turn}/*.py", f"repo:{turn}/**"]
        leases = (call("leases.acquire", resource=spellings[n % 4]) for n, call in enumerate(fleet))
        assert await statuses(leases) == ["granted"] + ["held"] * (CLIENTS - 1)
        made = (call("tasks.create", title=f"Work {turn}") for call in fleet)
        assert await statuses(made) == ["created"] + ["exists"] * (CLIENTS - 1)
        takes = (call("tasks.take", task_id=turn + 1 if n % 3 else None) for n, call in enumerate(fleet))
        assert await statuses(takes) == ["none"] * (CLIENTS - 1) + ["taken"]


async def test_waiting_clients_hold_it_one_at_a_time_with_growing_tokens(fleet):
    inside, tokens = [], []

    async def take_a_turn(call):
        lease = await call("leases.acquire", resource="deploy", wait_seconds=120)
        inside.append(call)
        tokens.append(lease["fencing_token"])
        await call("leases.check", lease_id=lease["lease_id"], fencing_token=lease["fencing_token"])
        assert inside == [call]
        inside.clear()
        await call("leases.release", lease_id=lease["lease_id"])

    await asyncio.gather(*map(take_a_turn, fleet))
    assert tokens == sorted(set(tokens))
    assert len(tokens) == CLIENTS
