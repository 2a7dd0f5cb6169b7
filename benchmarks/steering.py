"""From a click on Allow to the agent's hook having its answer."""

import asyncio
import json
import subprocess
import time

from benchmarks import servers
from benchmarks.measure import Figure, Row
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.server import Sandbox
from towline.adapters.sandbox.workspace import MEMBER

CLICKS = 20
PROMISED_MS = 100
CONFIG = "[approvals]\ndelay_seconds = 0\n"


async def click_to_agent() -> list[Row]:
    """The time includes the sandbox's own, and the hook's process ending."""
    ours = Figure("Towline", "ms")
    async with Sandbox.running() as slack, servers.towline(CONFIG, _settings(slack)) as server:
        await slack.connected()
        token = (await server.call("tokens.create", name="bench", owner=MEMBER))["token"]
        environment = server.environment | {"TOWLINE_TOKEN": token, "TOWLINE_SHARE": "1"}
        for number in range(CLICKS):
            command = f"make step-{number:03}"
            event = {"hook_event_name": "PermissionRequest", "session_id": "bench", "tool_name": "Bash"}
            hook = await asyncio.create_subprocess_exec(
                servers.BIN / "towline-hook",
                "claude",
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            given = json.dumps(event | {"tool_input": {"command": command}}).encode()
            answered = asyncio.create_task(hook.communicate(given))
            while not (asked := [each for each in slack.private(MEMBER) if command in words(each)]):
                assert not answered.done(), "the hook did not wait"
                await asyncio.sleep(0.05)
            started = time.perf_counter()
            clicked = asyncio.create_task(slack.click(asked[0], "Allow", MEMBER))
            output = (await answered)[0]
            ours.values.append(1000 * (time.perf_counter() - started))
            assert json.loads(output)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}
            await clicked
    return [
        Row("From a click on Allow to the agent going on", ours, Figure("the goal", "ms", [PROMISED_MS]), 1)
    ]


def _settings(slack: Sandbox) -> dict[str, str]:
    return {
        name.upper() if name.startswith("slack_") else f"TOWLINE_{name.upper()}": str(value)
        for name, value in slack.settings("socket").items()
    }
