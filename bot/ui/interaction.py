"""One person's command, click or form, and the way back to them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ValidationError

from towline.bot.context import Bot
from towline.bot.ui.blocks import Block, paragraphs
from towline.bot.ui.mrkdwn import span
from towline.core.base.caller import PEOPLE, Caller
from towline.core.base.errors import Forbidden, TowlineError, describe
from towline.core.base.sentence import Sentence
from towline.core.base.units import dollars
from towline.core.conversation import slack_cache
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.rows import Thread
from towline.core.conversation.threads.threads import find_thread
from towline.core.registry import In, Operation, Out
from towline.core.store.transaction import Tx


@dataclass(frozen=True)
class Reply:
    blocks: Sequence[Block]
    failed: bool = False
    """What was asked for did not happen."""
    replaces: bool = False
    """It takes the place of the private message that was clicked."""
    instead: Callable[[], Awaitable[Sequence[Block]]] | None = None
    """Makes other blocks, if Slack refuses these."""


def said(text: str | Sentence, *more: Block, failed: bool = False) -> Reply:
    """A reply of plain words."""
    return Reply([*paragraphs(text), *more], failed=failed)


def refusal(error: TowlineError | ValidationError) -> Reply:
    return said(refusal_words(error) if isinstance(error, ValidationError) else error.sentence, failed=True)


def refusal_words(error: TowlineError | ValidationError) -> str:
    if isinstance(error, ValidationError):
        return f"Nothing was done. {_out_of_range(error) or describe(error)}."
    return error.message


def _out_of_range(error: ValidationError) -> str | None:
    """A limit on a time or an amount, in the units that people type."""
    problem = error.errors()[0]
    name, bounds = "".join(map(str, problem["loc"][-1:])), problem.get("ctx", {})
    for key, extreme in (("le", "most"), ("ge", "least")):
        if key in bounds and name.endswith("_seconds"):
            return f"The time must be at {extreme} {span(bounds[key])}"
        if key in bounds and name.endswith("_usd"):
            return f"The amount must be at {extreme} {dollars(Decimal(bounds[key]))}"
    return None


class Responder(ABC):
    """Carries replies to one person, and to nobody else."""

    @abstractmethod
    async def send(self, reply: Reply) -> None: ...


@dataclass(frozen=True)
class Interaction:
    bot: Bot
    caller: Caller
    responder: Responder
    thread_ts: str | None = None
    trigger_id: str | None = None
    key: str | None = None
    """The idempotency key of what it writes."""
    clicked_ts: str | None = None
    """The message whose button was clicked."""
    mention_ts: str | None = None
    """The message that mentioned Towline, if that is how it was asked."""

    @property
    def user(self) -> str:
        assert self.caller.slack_user
        return self.caller.slack_user

    def may(self, operation: Operation[Any, Any]) -> bool:
        """For choosing which buttons to show. The dispatcher decides again at each click."""
        return self.caller.role in operation.roles

    def require_member(self) -> None:
        if self.caller.role not in PEOPLE:
            raise Forbidden(
                "Towline is for full members of this workspace. Guests and visitors cannot use it."
            )

    def require(self, operation: Operation[Any, Any]) -> None:
        self.require_member()
        if not self.may(operation):
            raise Forbidden(
                "Only operators can do that, so nothing changed. Operators are the workspace's admins and "
                "owners, and the people listed in TOWLINE_OPERATORS."
            )

    async def call(self, operation: Operation[In, Out], args: In) -> Out:
        self.require(operation)
        key = self.key and f"{self.key}:{operation.name}"
        return await self.bot.dispatcher.call(operation, self.caller, args, key)

    async def thread(self) -> Thread | None:
        """The thread in which this was asked, if it was asked in one."""
        if (ts := self.thread_ts) is None:
            return None
        return await self.bot.store.write(
            lambda tx: find_thread(tx, ts, tx.caller.slack_channel), self.caller
        )

    async def time_zone(self) -> ZoneInfo:
        """The person's, or UTC if theirs is newer than this server's list."""
        try:
            return ZoneInfo(await self.bot.time_zone(self.user))
        except ZoneInfoNotFoundError:
            return ZoneInfo("UTC")

    async def tell_the_team(self, kind: str, text: str, **data: object) -> None:
        def tell_once(tx: Tx) -> None:
            if self.key is None or slack_cache.keep(tx, f"{self.key}:{kind}"):
                announce(tx, kind, text, data=data, alone=True)

        await self.bot.store.write(tell_once, self.caller)

    async def open(self, view: Block) -> None:
        assert self.trigger_id
        await self.bot.client.views_open(trigger_id=self.trigger_id, view=view)
