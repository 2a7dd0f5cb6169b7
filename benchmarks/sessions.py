"""An agent CLI's session, as the server sees it: the events that its hooks send."""

import asyncio
import gc
import random
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from benchmarks.fleet import usage_record
from benchmarks.measure import Step
from benchmarks.servers import Overloaded, Server
from towline.sdk.hook.wake import RETRY_SECONDS, WAIT_SECONDS

CALLS_IN_A_TURN = 50
FILES_IN_A_TURN = 20
SESSIONS_OF_A_TOKEN = 50
BEGIN_TO_WAIT_PER_SECOND = 300


class Session:
    def __init__(self, hook: Server) -> None:
        self._hook = hook
        self._registration = {"host": "bench", "session": secrets.token_hex(16), "project": "acme/api"}
        self._calls_left = random.randrange(CALLS_IN_A_TURN)
        self._folder = secrets.token_hex(6)

    async def event(self, moment: str, **details: Any) -> Any:
        answer = await self._hook.call("hooks.event", **self._registration, moment=moment, **details)
        assert answer["decision"] in ("proceed", "wait") and not answer["warnings"], answer
        return answer

    async def start(self) -> None:
        """A hook names its identity once it knows it."""
        identity = (await self.event("start"))["identity"]
        self._hook = replace(self._hook, headers={**self._hook.headers, "Towline-Agent": identity})

    async def before_edit(self) -> None:
        file = f"repo:acme/api/src/{self._folder}/{random.randrange(FILES_IN_A_TURN)}.py"
        await self.event("edit", resources=[file])

    async def after_tool(self) -> None:
        await self.event("after_tool", usage=[usage_record()])

    def next_events(self) -> list[Step]:
        """Those of one tool call. Now and then a turn ends, which frees its files, and another begins."""
        self._calls_left -= 1
        if self._calls_left >= 0:
            return [self.before_edit, self.after_tool]
        self._calls_left, self._folder = CALLS_IN_A_TURN - 1, secrets.token_hex(6)
        return [lambda: self.event("stop"), lambda: self.event("prompt"), self.before_edit, self.after_tool]

    async def tool_call(self) -> None:
        for send in self.next_events():
            await send()

    async def wait_for_messages(self, after_seconds: float) -> None:
        """What an idle session's hook does, until it is cancelled."""
        await asyncio.sleep(after_seconds)
        # As if it had begun at any time, so that the sessions renew their waits evenly from the start.
        seconds = random.uniform(0, WAIT_SECONDS)
        while True:
            try:
                await self.event("idle", wait_seconds=seconds)
            except Overloaded:
                await asyncio.sleep(RETRY_SECONDS)
            seconds = WAIT_SECONDS


async def started(admin: Server, count: int) -> list[Session]:
    """New sessions, which share tokens as those of one person or one CI system do."""
    sessions: list[Session] = []
    while len(sessions) < count:
        token = (await admin.call("tokens.create", name=f"claude-{secrets.token_hex(4)}"))["token"]
        hook = replace(admin, headers={"Authorization": f"Bearer {token}"})
        some = [Session(hook) for _ in range(min(SESSIONS_OF_A_TOKEN, count - len(sessions)))]
        await asyncio.gather(*(session.start() for session in some))
        sessions += some
    return sessions


@asynccontextmanager
async def waiting(sessions: Sequence[Session]) -> AsyncIterator[None]:
    """The block begins once all the sessions wait, and they go on to its end."""
    tasks = [
        asyncio.create_task(session.wait_for_messages(number / BEGIN_TO_WAIT_PER_SECOND))
        for number, session in enumerate(sessions)
    ]
    # A scan of this process's thousands of calls would be counted as the server's delay.
    gc.disable()
    try:
        await asyncio.sleep(len(sessions) / BEGIN_TO_WAIT_PER_SECOND + 2)
        yield
        for task in tasks:
            if task.done():
                raise RuntimeError("A session stopped waiting") from task.exception()
    finally:
        gc.enable()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
