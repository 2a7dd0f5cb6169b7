"""Times the ways in: HTTP, the SDK, MCP, the command line, the hook and Slack."""

import asyncio
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from benchmarks import inputs, tour
from benchmarks.fleet import Installation
from benchmarks.measure import run
from benchmarks.servers import BIN, Server
from towline import Client
from towline.adapters.sandbox.workspace import MEMBER, Json
from towline.core.app import registry
from towline.sdk.connect.entries import hook_command

TOURS = 15
REPEATS = 5
COMMANDS = (
    *("status", "agent list", "lease list", "lease run deploy -- true", "task list", "post hello", "thread"),
    *("inbox", "budget", "gate", "spend", "sources"),
)
SLASH_COMMANDS = (
    *("status", "agents", "leases", "lease freeze 5m", "release freeze", "tasks", "task look into it"),
    *("tell second hello", "budget", "spend", "stats", "sources", "connect"),
)
HOOK_EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolBatch", "Stop")
HOME_PAUSE_SECONDS = 1
"""The bot paces its calls to Slack, which is not the work being timed."""


class Timings(defaultdict[tuple[str, str], list[float]]):
    """Milliseconds, by interface and work."""

    def __init__(self) -> None:
        super().__init__(list)

    @contextmanager
    def of(self, interface: str, work: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self[interface, work].append(1000 * (time.perf_counter() - started))


def _question() -> str:
    return f"sum revenue by region from sales where units > {secrets.randbelow(50_000)}"


async def time_all(place: Installation) -> Timings:
    timings = Timings()
    with timings.of("HTTP", "the first query, which loads the source"):
        assert (await place.first.post("/v1/query.run", inputs.sum_by_region()))["status"] == "ok"
    await _operations(place, timings)
    await _slack(place, timings)
    await asyncio.to_thread(_processes, place, timings)
    return timings


async def _operations(place: Installation, timings: Timings) -> None:
    operations = registry.operations

    async def by_http(who: Server, operation: str, /, **body: Any) -> Any:
        with timings.of("HTTP", operation):
            return await who.call(operation, **body)

    async def by_sdk(who: Server, operation: str, /, **body: Any) -> Any:
        with timings.of("SDK", operation):
            return clients[id(who)].call(operation, **body)

    async def by_mcp(who: Server, operation: str, /, **body: Any) -> Any:
        tool = operations[operation].tool
        if tool is None or who is place.admin:
            return await who.call(operation, **body)
        request = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": tool, "arguments": body},
        }
        with timings.of("MCP", operation):
            result = (await who.post("/mcp", request))["result"]
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    with ExitStack() as stack:
        clients = {
            id(who): stack.enter_context(
                Client(who.url, who.token, identity=who.headers.get("Towline-Agent"))
            )
            for who in (place.admin, place.first, place.second)
        }
        for call in (by_http, by_sdk, by_mcp):
            for _ in range(TOURS):
                await tour.every_operation(call, place)
    await tour.whole_books(by_http, place)


def _processes(place: Installation, timings: Timings) -> None:
    agent = place.second
    for _ in range(REPEATS):
        for line in (*COMMANDS, "query"):
            words = [*line.split(), *([_question()] if line == "query" else [])]
            with timings.of("CLI", f"towline {line}"):
                run([BIN / "towline", *words], agent.environment)
        session = secrets.token_hex(8)
        for name in HOOK_EVENTS:
            event = {
                "hook_event_name": name,
                "session_id": session,
                "cwd": str(agent.folder),
                "tool_name": "Edit",
            }
            given = json.dumps(event | {"tool_input": {"file_path": str(agent.folder / f"{session}.py")}})
            with timings.of("Hook", name):
                output, _ = run(["/bin/sh", "-c", hook_command("claude")], agent.environment, given.encode())
            assert b"systemMessage" not in output, output


async def _until(found: Callable[[], object]) -> None:
    async with asyncio.timeout(60):
        while not found():
            await asyncio.sleep(0.001)


async def _slack(place: Installation, timings: Timings) -> None:
    slack = place.slack
    for _ in range(REPEATS):
        for line in (*SLASH_COMMANDS, "query"):
            with timings.of("Slack", f"/towline {line}"):
                interaction = await slack.command(
                    f"/towline {line} {_question() if line == 'query' else ''}".strip()
                )
                await _until(partial(len, interaction.answers))
        await asyncio.sleep(HOME_PAUSE_SECONDS)
        homes: Json = slack.workspace.homes
        homes.pop(MEMBER, None)
        with timings.of("Slack", "App Home"):
            await slack.open_home(MEMBER)
            await _until(partial(homes.get, MEMBER))
