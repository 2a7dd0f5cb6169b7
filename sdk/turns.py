"""The hooks of an agent CLI, for a loop of your own: gate, state, history, inbox and stop check."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self

from towline.sdk.drive import Async, Blocking, Driver, Flow
from towline.sdk.errors import ClientError, Throttled
from towline.sdk.request import log_outage
from towline.sdk.session import Session

if TYPE_CHECKING:
    from towline.sdk.generated.types import InboxItem

GATE_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Turn:
    prompt: str
    """What to give the model: the thread's history, then unread messages or your own prompt."""
    thread: int | str | None
    """Where an answer belongs."""
    items: list["InboxItem"] = field(default_factory=list)
    """The inbox items that this turn answers. They count as read once the next turn is asked for."""


def inbox_turn(session: Session[Any], inbox: Mapping[str, Any], max_tokens: int | None = None) -> Flow[Turn]:
    """A turn for the oldest unread item, together with the others of its thread."""
    thread = inbox["items"][0]["thread"]
    if any(item["thread"] != thread for item in inbox["items"]):
        inbox = yield from session.request("inbox.list", {"thread": thread or 0})
    history = (yield from _history(session, thread, max_tokens)) if thread else ""
    return Turn(_joined(history, inbox["prompt"]), thread, inbox["items"])


def _history(session: Session[Any], thread: int | str | None, max_tokens: int | None) -> Flow[str]:
    answer = yield from session.request("threads.context", {"thread": thread, "max_tokens": max_tokens})
    prompt: str = answer["prompt"]
    return prompt


def _joined(*parts: str) -> str:
    return "\n\n".join(part.rstrip("\n") for part in parts if part)


class Turns(Generic[Driver]):
    """The turn that was asked for, then one more for as long as the inbox has something unread."""

    def __init__(
        self,
        session: Session[Driver],
        prompt: str,
        thread: int | str | None,
        wait_seconds: float,
        max_tokens: int | None,
    ) -> None:
        self._session: Session[Driver] = session
        self._bare = Turn(prompt, thread)
        self._wait_seconds = wait_seconds
        self._max_tokens = max_tokens
        self._last: Turn | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self: "Turns[Blocking]") -> Turn:
        if turn := self._session.driver.run(self._next()):
            return turn
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self: "Turns[Async]") -> Turn:
        if turn := await self._session.driver.run(self._next()):
            return turn
        raise StopAsyncIteration

    def _next(self) -> Flow[Turn | None]:
        last = self._last
        try:
            self._last = yield from (self._first() if last is None else self._after(last))
        except ClientError as error:
            log_outage(error, "Going on without history or inbox")
            self._last = self._bare if last is None else None
        return self._last

    def _first(self) -> Flow[Turn | None]:
        request = self._session.request
        deadline = time.monotonic() + self._wait_seconds
        while not (gate := (yield from request("gate.check", {})))["allowed"]:
            if (left := deadline - time.monotonic()) <= 0:
                raise Throttled(gate)
            yield min(left, GATE_POLL_SECONDS)
        yield from request("agents.set_state", {"state": "working"})
        history = yield from _history(self._session, self._bare.thread, self._max_tokens)
        return Turn(_joined(history, self._bare.prompt), self._bare.thread)

    def _after(self, last: Turn) -> Flow[Turn | None]:
        if last.items:
            yield from self._session.request("inbox.ack", {"ids": [item["id"] for item in last.items]})
        stop = yield from self._session.request("inbox.check_stop", {})
        return None if stop["allow"] else (yield from inbox_turn(self._session, stop, self._max_tokens))
