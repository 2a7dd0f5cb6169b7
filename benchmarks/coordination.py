"""Leases and messages, beside agent-switchboard and etcd."""

import base64
import secrets
from functools import partial

from benchmarks import servers
from benchmarks.measure import Figure, Row, in_turn
from benchmarks.servers import Server


def resource() -> str:
    return f"repo:acme/api/src/{secrets.token_hex(6)}.py"


async def lease_once(agent: Server) -> None:
    grant = await agent.call("leases.acquire", resource=resource(), ttl_seconds=60)
    assert (await agent.call("leases.release", lease_id=grant["lease_id"]))["status"] == "released"


async def _switchboard_lease(hub: Server, agent: str) -> None:
    claim = {"resource": resource(), "agent_id": agent}
    await hub.post("/leases/acquire", claim | {"ttl": 60})
    assert (await hub.post("/leases/release", claim))["released"]


async def _etcd_lock(etcd: Server, session: str) -> None:
    name = base64.b64encode(resource().encode()).decode()
    lock = await etcd.post("/v3/lock/lock", {"name": name, "lease": session})
    await etcd.post("/v3/lock/unlock", {"key": lock["key"]})


async def leases() -> list[Row]:
    async with servers.towline() as towline, servers.switchboard() as hub, servers.etcd() as etcd:
        sessions = [(await etcd.post("/v3/lease/grant", {"TTL": 3600}))["ID"] for _ in range(16)]
        clients = {
            "Towline": [partial(lease_once, agent) for agent in await towline.agents(16)],
            "agent-switchboard": [partial(_switchboard_lease, hub, f"agent-{n}") for n in range(16)],
            "etcd": [partial(_etcd_lock, etcd, session) for session in sessions],
        }
        cpu = {"Towline": towline.cpu_seconds, "agent-switchboard": hub.cpu_seconds, "etcd": etcd.cpu_seconds}
        ours, hubs, etcds = (await in_turn(clients, cpu_seconds=cpu)).values()
        alone, hub_alone, etcd_alone = (
            await in_turn({name: steps[:1] for name, steps in clients.items()})
        ).values()
        memory = Figure("Towline", "MB", [towline.memory_mb()])
        return [
            Row("Acquire and release, 16 clients", ours.rate, hubs.rate, 7),
            Row("Acquire and release, 16 clients", ours.rate, etcds.rate, 1.25),
            Row("Acquire and release, 16 clients, the server's CPU", ours.cpu, hubs.cpu),
            Row("Acquire and release, 16 clients, the server's CPU", ours.cpu, etcds.cpu),
            Row("Acquire and release, 16 clients, p99", ours.p99, hubs.p99, 1 / 20),
            Row("Acquire and release, 16 clients, p99", ours.p99, etcds.p99),
            Row("Acquire and release, 1 client", alone.rate, hub_alone.rate, 1.5),
            Row("Acquire and release, 1 client", alone.rate, etcd_alone.rate),
            Row("Peak memory under that load", memory, Figure("agent-switchboard", "MB", [hub.memory_mb()])),
            Row("Peak memory under that load", memory, Figure("etcd", "MB", [etcd.memory_mb()])),
        ]


async def message_once(sender: Server, reader: Server) -> None:
    text = secrets.token_hex(40)
    await sender.call("messages.post", text=text, to=[reader.headers["Towline-Agent"]])
    (item,) = (await reader.call("inbox.list"))["items"]
    assert item["text"] == text
    await reader.call("inbox.ack", ids=[item["id"]])


async def _switchboard_message(hub: Server, pair: int) -> None:
    text = secrets.token_hex(40)
    await hub.post("/messages", {"channel": f"@reader-{pair}", "agent_id": f"sender-{pair}", "body": text})
    async with hub.http.get(f"{hub.url}/inbox", params={"agent_id": f"reader-{pair}"}) as response:
        assert [message["body"] for message in (await response.json())["messages"]] == [text]


async def messages() -> list[Row]:
    async with servers.towline() as towline, servers.switchboard() as hub:
        pairs = zip(await towline.agents(16, "sender"), await towline.agents(16, "reader"), strict=True)
        clients = {
            "Towline": [partial(message_once, *pair) for pair in pairs],
            "agent-switchboard": [partial(_switchboard_message, hub, n) for n in range(16)],
        }
        cpu = {"Towline": towline.cpu_seconds, "agent-switchboard": hub.cpu_seconds}
        ours, theirs = (await in_turn(clients, cpu_seconds=cpu)).values()
        return [
            Row("Post and deliver a message, 16 clients", ours.rate, theirs.rate, 2),
            Row("Post and deliver a message, 16 clients, the server's CPU", ours.cpu, theirs.cpu),
            Row("Post and deliver a message, 16 clients, p99", ours.p99, theirs.p99),
        ]
