"""A command or click is stored before it is acknowledged, so that no restart can lose it."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from towline.bot.context import Bot
from towline.bot.text import unescape
from towline.bot.ui.mrkdwn import one_line
from towline.core.base.clock import MINUTE, SECOND
from towline.core.base.errors import Unavailable
from towline.core.base.redaction import hide_tokens
from towline.core.conversation import slack_requests
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.slack_requests import StoredRequest
from towline.core.store.transaction import Tx

Json = dict[str, Any]

RUN_WITHIN = 5 * MINUTE
"""After this its author may want something else, and is told instead."""


class StoredRequests:
    def __init__(self, bot: Bot) -> None:
        self._store = bot.store
        self._pause = bot.config.handover_seconds / 2
        self._lasting = round(bot.config.handover_seconds * SECOND)
        self._in_hand: set[str] = set()

    async def add(self, kind: str, body: Json) -> str:
        """If the database is away the request goes on unstored, and its answer says what became of it."""
        request_id = secrets.token_hex(12)
        self._in_hand.add(request_id)
        # The clicked message may be a direct one, and those are never stored.
        kept = hide_tokens(json.dumps({name: body[name] for name in body.keys() - {"message", "token"}}))
        with suppress(Unavailable):
            await self._store.write(lambda tx: slack_requests.add(tx, request_id, kind, kept, self._lasting))
        return request_id

    async def answer(self, request_id: str, work: Awaitable[object]) -> None:
        """Only work that a shutdown cuts short stays stored."""
        try:
            await work
        except Exception:
            await self._drop(request_id)
            raise
        await self._drop(request_id)

    async def recover(self, resume: Callable[[str, str, Json], Awaitable[None]]) -> None:
        """Pass on the requests that a server left unanswered, this one in an earlier life included."""
        while True:
            if in_hand := set(self._in_hand):
                await self._store.write(partial(slack_requests.hold, ids=in_hand, lasting=self._lasting))
            if await self._store.read(partial(slack_requests.abandoned, in_hand=self._in_hand)):
                for request in await self._store.write(self._claim):
                    self._in_hand.add(request.id)
                    await resume(request.id, request.kind, json.loads(request.body))
            await asyncio.sleep(self._pause)

    async def _drop(self, request_id: str) -> None:
        """A request that was refused because the database was away must not run once it is back."""
        while request_id in self._in_hand:
            try:
                await self._store.write(partial(slack_requests.drop, request_id=request_id))
                self._in_hand.remove(request_id)
            except Unavailable:
                await asyncio.sleep(self._pause)

    def _claim(self, tx: Tx) -> list[StoredRequest]:
        recent = []
        for request in slack_requests.abandoned(tx, self._in_hand):
            if tx.now - request.at <= RUN_WITHIN:
                recent.append(request)
                continue
            user, what = _describe(request.kind, json.loads(request.body))
            words = (
                f"Towline stopped while it was handling {what}, and it is now too late to finish. "
                "Check whether it took effect, and repeat it if you still want it."
            )
            announce(tx, "request.interrupted", words, slack_user=user)
            slack_requests.drop(tx, request.id)
        slack_requests.hold(tx, [request.id for request in recent], self._lasting)
        return recent


def _describe(kind: str, body: Json) -> tuple[str, str]:
    """Whose request it was, and what to call it."""
    typed = one_line(unescape(body.get("text") or ""), 200)
    match kind:
        case "command":
            return body["user_id"], f"your command “/towline {typed}”"
        case "mention":
            return body["user"], f"your message “{typed}”"
        case "click":
            return body["user"][
                "id"
            ], f"your click on “{body['actions'][0].get('text', {}).get('text', '…')}”"
    return body["user"]["id"], f"your dialog “{body['view'].get('title', {}).get('text', '…')}”"
