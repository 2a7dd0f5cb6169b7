"""How long the heaviest requests within the limits hold up a light one, in the server's CPU time."""

import asyncio
import base64
import random
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from benchmarks import servers
from benchmarks.coordination import resource
from benchmarks.fleet import usage_record, usage_series
from benchmarks.measure import Figure, Row
from benchmarks.servers import Server

LIMIT_MS = 250
TEXT_CHARS = 100_000
SESSION = {"host": "bench", "session": "heavy"}

Request = Callable[[Server], Awaitable[object]]


def _records(count: int) -> list[dict[str, Any]]:
    """Each of another model and another hour, and with all the ids that it may have."""
    return [
        usage_record(24 * 30)
        | {"model": f"claude-{secrets.token_hex(4)}", "aliases": [secrets.token_hex(12) for _ in range(8)]}
        for _ in range(count)
    ]


def _text(*pieces: str) -> str:
    return "".join(random.choices(pieces, k=TEXT_CHARS))[:TEXT_CHARS]


def _long_paths(count: int) -> list[str]:
    return [f"repo:acme/{'/'.join(secrets.token_hex(7) for _ in range(60))}" for _ in range(count)]


def _globs(count: int) -> list[str]:
    return [f"repo:acme/**/{'*a' * 7}{secrets.token_hex(4)}*" for _ in range(count)]


async def _edit(agent: Server) -> None:
    await agent.call("hooks.event", **SESSION, moment="edit", resources=_long_paths(1_000))
    await agent.call("hooks.event", **SESSION, moment="stop")


async def _command(agent: Server) -> None:
    await agent.call("hooks.event", **SESSION, moment="command", resources=_long_paths(1_000))
    await agent.call("hooks.event", **SESSION, moment="stop")


async def _command_with_globs(agent: Server) -> None:
    await agent.call("hooks.event", **SESSION, moment="command", resources=_globs(1_000))
    await agent.call("hooks.event", **SESSION, moment="stop")


async def _batch_twice(agent: Server) -> None:
    records = _records(1_000)
    await agent.call("spend.record_batch", records=records)
    larger = [record | {"usage": record["usage"] | {"output_tokens": 9_999}} for record in records]
    await agent.call("spend.record_batch", records=larger)


async def _many_series(agent: Server) -> None:
    series = [usage_series(1) | {"model": f"claude-{secrets.token_hex(4)}"} for _ in range(2_000)]
    await agent.call("spend.record_series", series=series)


async def _export(agent: Server) -> None:
    def span() -> dict[str, object]:
        said = {
            "gen_ai.system": "openai",
            "gen_ai.request.model": "gpt-5",
            "gen_ai.response.id": secrets.token_hex(8),
            "gen_ai.usage.input_tokens": "8000",
        }
        return {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in said.items()]}

    spans = [span() for _ in range(12_000)]
    await agent.post("/otlp/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


async def _long_thread(agent: Server) -> None:
    thread = (await agent.call("messages.post", text="A thread"))["thread"]
    for pieces in (("@a ", "@b1 ", "<@U1> "), ("*", "_", "`", "[", "](", "\n"), ("sk-", "key=", "://", "a:")):
        await agent.call("messages.post", thread=thread, text=_text(*pieces))
    await agent.call("threads.context", thread=thread, max_tokens=100_000)


async def _attach(agent: Server) -> None:
    for content in (random.randbytes(2_500_000), _text("sk-", "key=", "://", "a:", " ").encode() * 25):
        await agent.call("files.attach", name="a.txt", content_base64=base64.b64encode(content).decode())


async def _branches(agent: Server, count: int, files: int, hunks: int, versions: int) -> None:
    """Each changes the same lines of the same files, after a history of its own."""
    project = f"acme/{secrets.token_hex(4)}"
    lines = [{"line": 10 * number + 1} for number in range(hunks)]
    for _ in range(count):
        steps = [{"version": secrets.token_hex(4), "hunks": lines} for _ in range(versions)]
        history = {"on_branch": steps, "before_base": [*steps[1:], {"version": "first", "hunks": lines}]}
        changes = [{"path": f"{n}.py", "hunks": lines} | (history if steps else {}) for n in range(files)]
        await agent.call("conflicts.report", project=project, branch=secrets.token_hex(4), files=changes)


REQUESTS: dict[str, Request] = {
    "an edit of 1,000 long paths": _edit,
    "a command that needs 1,000 leases": _command,
    "a command that needs 1,000 globs": _command_with_globs,
    "a lease on 256 long paths": lambda agent: agent.call("leases.acquire", resources=_long_paths(256)),
    "an event with 200 responses": lambda agent: agent.call(
        "hooks.event", **SESSION, moment="usage", usage=_records(200)
    ),
    "a batch of 1,000 responses, and then larger ones": _batch_twice,
    "a series of 10,000 responses": lambda agent: agent.call(
        "spend.record_series", series=[usage_series(10_000)]
    ),
    "2,000 series of as many models": _many_series,
    "an OTLP export of 12,000 spans": _export,
    "messages of 100,000 characters, and their thread": _long_thread,
    "an approval of 100,000 characters": lambda agent: agent.call(
        "approvals.relay", key="k", tool="Bash", text=_text("\u202e", "\x1b", "sk-", "a")
    ),
    "files of 2.5 MB": _attach,
    "4 branches that collide in 1,000 files": partial(_branches, count=4, files=1_000, hunks=10, versions=0),
    "4 branches with long histories": partial(_branches, count=4, files=3, hunks=80, versions=20),
}


async def _longest_delay(towline: Server, light: Server, heavy: Awaitable[object]) -> float:
    """The most milliseconds of CPU that the server used while one lease was asked for."""
    running, longest = asyncio.ensure_future(heavy), 0.0
    while not running.done():
        before = towline.cpu_seconds()
        await light.call("leases.acquire", resource=resource().replace("acme", "other"), ttl_seconds=1)
        longest = max(longest, 1000 * (towline.cpu_seconds() - before))
    await running
    return longest


def _row(work: str, milliseconds: float) -> Row:
    delay, limit = Figure("Towline", "ms", [milliseconds]), Figure("the limit", "ms", [LIMIT_MS])
    return Row(f"A lease's delay behind {work}", delay, limit, 1)


@asynccontextmanager
async def _server_and_agents() -> AsyncIterator[tuple[Server, Server, Server]]:
    async with servers.towline() as towline:
        await towline.call("budgets.set", limit_usd="1000000")
        (light,), (heavy,) = await towline.agents(1, "light"), await towline.agents(1, "heavy")
        # The first booking loads the prices.
        await heavy.call("spend.record", **usage_record())
        yield towline, light, heavy


async def measure() -> list[Row]:
    async with _server_and_agents() as (towline, light, heavy):
        rows = [
            _row(work, await _longest_delay(towline, light, send(heavy))) for work, send in REQUESTS.items()
        ]
    async with _server_and_agents() as (towline, light, heavy):
        # Each of these covers every model, over a window of its own, and announces its cap.
        family = f"claude-{secrets.token_hex(10)}"
        for number in range(20):
            budget = {"scope": f"model:{family[: 7 + number]}", "window_seconds": 30 * 86_400 - 61 * number}
            await towline.call("budgets.set", **budget, limit_usd="1")
        records = [each | {"model": f"{family}-{secrets.token_hex(4)}"} for each in _records(1_000)]
        delay = await _longest_delay(towline, light, heavy.call("spend.record_batch", records=records))
    return [*rows, _row("responses of 1,000 models that use up all 20 models' budgets", delay)]
