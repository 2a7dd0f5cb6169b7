"""A small and a large installation, each on SQLite and on PostgreSQL, with the Slack sandbox attached."""

import asyncio
import random
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks import inputs, servers
from benchmarks.coordination import resource
from benchmarks.measure import run
from benchmarks.queries import config_for
from benchmarks.servers import BIN, Server
from tests.support.postgres import Cluster
from tests.web.long_log import long_log, write_rows
from towline.adapters.sandbox.server import Sandbox
from towline.core.app import open_store
from towline.core.base.clock import HOUR, system_clock
from towline.core.config_file import parse_config
from towline.core.overview import rollups
from towline.core.store.sqlite import FILE_NAME, Sqlite


@dataclass(frozen=True)
class Size:
    name: str
    agents: int
    leases: int
    messages: int
    entries: int
    tasks: int
    events: int
    rows: int


SMALL = Size("small", 10, 100, 100, 1_000, 10, 1_000, 1_000)
LARGE = Size("large", 1_000, 100_000, 10_000, 1_000_000, 10_000, 1_000_000, 10_000_000)


@dataclass(frozen=True)
class Installation:
    name: str
    admin: Server
    first: Server
    second: Server
    thread: int
    slack: Sandbox


async def _repeat(count: int, agents: list[Server], step: Callable[[Server], Awaitable[object]]) -> None:
    numbers = iter(range(count))

    async def client() -> None:
        for number in numbers:
            await step(agents[number % len(agents)])

    await asyncio.gather(*(client() for _ in range(min(16, count))))


def usage_record(hours_back: float = 0) -> dict[str, object]:
    at = datetime.now(UTC) - timedelta(hours=random.uniform(0, hours_back))
    named = {"provider": "anthropic", "model": random.choice(inputs.MODELS), "usage": inputs.usage()}
    return {"id": f"msg_{secrets.token_hex(12)}", "at": at.isoformat(), **named}


def usage_series(count: int) -> dict[str, object]:
    usage = [inputs.usage() for _ in range(count)]
    return {
        "provider": "anthropic",
        "model": random.choice(inputs.MODELS),
        "ids": [f"msg_{secrets.token_hex(12)}" for _ in usage],
        "at_micros": [system_clock()] * count,
        "usage": {name: [one[name] for one in usage] for name in usage[0]},
    }


async def _write_history(data: Path, size: Size) -> None:
    """Hours of events cannot be made through the API in minutes, so they go straight into the log."""
    identities = [f"past@bench:{number:06x}" for number in range(size.agents)]
    rows = long_log(identities, size.events, system_clock() - 4 * HOUR, system_clock())
    async with open_store(Sqlite(data / FILE_NAME), parse_config()) as store:
        while some := list(islice(rows, 50_000)):
            await store.write(partial(write_rows, rows=some))
        await rollups.catch_up(store)


async def _fill(admin: Server, size: Size) -> int:
    agents = [agent for name in "abcde" for agent in await admin.agents(size.agents // 5, f"fleet-{name}")]
    thread: int = (await agents[0].call("messages.post", text="A long thread"))["thread"]

    async def spend(agent: Server) -> None:
        await agent.call("spend.record_batch", records=[usage_record(4) for _ in range(500)])

    async def work(agent: Server) -> None:
        task = await agent.call("tasks.create", title=secrets.token_hex(20), assignee="fleet-a")
        if random.random() < 0.9:
            await admin.call("tasks.cancel", task_id=task["task_id"])

    await _repeat(
        size.agents,
        agents,
        lambda agent: agent.call(
            "agents.set_state", state=random.choice(["working", "blocked"]), reason="busy"
        ),
    )
    await _repeat(
        size.leases,
        agents,
        lambda agent: agent.call("leases.acquire", resource=resource(), ttl_seconds=86_400),
    )
    await _repeat(
        size.messages, agents[:1], lambda agent: agent.call("messages.post", thread=thread, text="word " * 60)
    )
    await _repeat(size.entries // 500, agents, spend)
    await _repeat(size.tasks, agents, work)
    await admin.call("budgets.set", limit_usd=5_000_000)
    return thread


@asynccontextmanager
async def installations(sizes: Sequence[Size] = (SMALL, LARGE)) -> AsyncIterator[list[Installation]]:
    """One of each size on SQLite, and then on PostgreSQL."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=servers.SCRATCH)))
        cluster = Cluster(durable=True)
        stack.callback(cluster.remove)
        made = []
        for size in sizes:
            print(f"Filling the {size.name} installation", file=sys.stderr)
            data, config = folder / size.name, config_for(inputs.sales(folder, size.rows))
            await _write_history(data, size)
            on_sqlite = {"TOWLINE_DATA_DIR": str(data)}
            async with servers.towline(config, on_sqlite) as admin:
                thread = await _fill(admin, size)
            url = cluster.url(name := cluster.create_database())
            run([BIN / "towline", "move-to-postgres", url], servers.bare_environment(folder) | on_sqlite)
            run(
                [cluster.binaries / "vacuumdb", "--analyze", "-d", cluster.url(name)],
                servers.bare_environment(folder),
            )
            for database, where in (("SQLite", on_sqlite), ("PostgreSQL", {"TOWLINE_DATABASE_URL": url})):
                slack = await stack.enter_async_context(Sandbox.running(speed=1000))
                given = {
                    key.upper() if key.startswith("slack") else f"TOWLINE_{key.upper()}": value
                    for key, value in slack.settings().items()
                }
                admin = await stack.enter_async_context(servers.towline(config, where | given))
                await slack.connected()
                (first,), (second,) = await admin.agents(1, "first"), await admin.agents(1, "second")
                made.append(Installation(f"{database}, {size.name}", admin, first, second, thread, slack))
        yield made[::2] + made[1::2]
