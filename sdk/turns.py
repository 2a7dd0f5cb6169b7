"""The hooks of an agent CLI, for a loop of your own: gate, state, history, inbox and stop check."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic

from towline.sdk.drive import Async, Blocking, Driver, Flow
from towline.sdk.errors import ClientError, Throttled
from towline.sdk.request import log_outage, send
from towline.sdk.session import Session
from towline.sdk.turn import Turn, asked_turn, inbox_turn

GATE_POLL_SECONDS = 2.0
LEAVING_SECONDS = 3


class Activity:
    """Sets an agent `idle` when its last loop is left early. A loop that runs to its end needs no help."""

    def __init__(self, session: Session[Any]) -> None:
        self.loops: set[object] = set()
        self.is_working = False
        self._session = session

    def work(self) -> Flow[None]:
        yield from self._session.request("agents.set_state", {"state": "working"})
        self.is_working = True

    def leave(self, loop: object) -> Flow[None]:
        self.loops.discard(loop)
        if self.is_working and not self.loops:
            yield from self._set_idle()
            self.is_working = bool(self.loops)

    def close(self) -> Flow[None]:
        """Leave every loop. asyncio ends an abandoned loop later, and it must then find nothing to send."""
        self.loops.clear()
        if self.is_working:
            self.is_working = False
            yield from self._set_idle()

    def _set_idle(self) -> Flow[None]:
        hasty = replace(self._session.endpoint, retries=0, timeout_seconds=LEAVING_SECONDS)
        with suppress(ClientError):
            yield from send(hasty, "agents.set_state", {"state": "idle"})


class Turns(Generic[Driver]):
    """The turn that was asked for, then one more for as long as something is unread or unanswered."""

    def __init__(
        self,
        session: Session[Driver],
        activity: Activity,
        prompt: str,
        thread: int | str | None,
        wait_seconds: float,
        max_tokens: int | None,
    ) -> None:
        self._session: Session[Driver] = session
        self._activity = activity
        self._prompt, self._thread = prompt, thread
        self._wait_seconds = wait_seconds
        self._max_tokens = max_tokens
        self._last: Turn[Driver] | None = None
        self._has_ended = False

    def __iter__(self: "Turns[Blocking]") -> Iterator[Turn[Blocking]]:
        # Generators, because Python closes one when a `break` or an exception leaves its loop.
        try:
            while turn := self._session.driver.run(self._next()):
                yield turn
        finally:
            self._session.driver.run(self._activity.leave(self))

    def __next__(self: "Turns[Blocking]") -> Turn[Blocking]:
        if turn := self._session.driver.run(self._next()):
            return turn
        raise StopIteration

    async def __aiter__(self: "Turns[Async]") -> AsyncIterator[Turn[Async]]:
        try:
            while turn := await self._session.driver.run(self._next()):
                yield turn
        finally:
            await self._session.driver.run(self._activity.leave(self))

    async def __anext__(self: "Turns[Async]") -> Turn[Async]:
        if turn := await self._session.driver.run(self._next()):
            return turn
        raise StopAsyncIteration

    def _next(self) -> Flow[Turn[Driver] | None]:
        if self._has_ended:
            return None
        last = self._last
        self._activity.loops.add(self)
        try:
            self._last = yield from (self._first() if last is None else self._after(last))
        except ClientError as error:
            log_outage(error, "Going on without history or inbox")
            self._last = Turn(self._session, self._prompt, self._thread) if last is None else None
        if self._last is None:
            self._has_ended = True
            self._activity.loops.discard(self)
        return self._last

    def _first(self) -> Flow[Turn[Driver]]:
        deadline = time.monotonic() + self._wait_seconds
        while not (gate := (yield from self._session.request("gate.check", {})))["allowed"]:
            if (left := deadline - time.monotonic()) <= 0:
                self._activity.loops.discard(self)
                raise Throttled(gate)
            yield min(left, GATE_POLL_SECONDS)
        yield from self._activity.work()
        return (yield from asked_turn(self._session, self._prompt, self._thread, self._max_tokens))

    def _after(self, last: Turn[Driver]) -> Flow[Turn[Driver] | None]:
        turn = yield from last.second_thought()
        if turn is None:
            yield from last.mark_read()
            stop = yield from self._session.request("inbox.check_stop", {})
            if stop["allow"]:
                self._activity.is_working = False
                return None
            turn = yield from inbox_turn(self._session, stop, self._max_tokens)
        if not self._activity.is_working:
            yield from self._activity.work()
        return turn
