"""Publishes App Home, and keeps it current for those who looked lately."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from towline.bot.client import FAILURES, code_of
from towline.bot.context import Bot
from towline.bot.ui.areas import conflicts
from towline.bot.ui.areas.status import HOME_ROWS, overview_blocks
from towline.bot.ui.blocks import DIVIDER, Block, button, section
from towline.bot.ui.interaction import Interaction, refusal
from towline.bot.ui.mrkdwn import when
from towline.bot.ui.responders import HeldReply
from towline.core.base.caller import Caller
from towline.core.base.clock import HOUR, to_datetime
from towline.core.base.errors import Forbidden, TowlineError
from towline.core.conversation import slack_cache
from towline.core.store.transaction import Tx

MAX_VIEWERS = 50
WATCHED_FOR = 4 * HOUR
"""Slack says when App Home is opened, but not when it is left."""
NOTE_SECONDS = 60
REFRESH_SECONDS = 60
"""Burn rates and quietness change with time alone."""
REST_INTERVALS = 2

_TOPIC = "home"
_MEMO = "home-viewers"


@dataclass
class _Viewer:
    until: int = 0
    shown: Sequence[Block] = ()
    note: Sequence[Block] = ()
    note_until: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Homes:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._viewers: dict[str, _Viewer] = {}

    async def show(self, caller: Caller, note: Sequence[Block] = ()) -> None:
        """Publish now, with what came of a click at the top."""
        assert caller.slack_user
        viewer = self._viewers.pop(caller.slack_user, _Viewer())
        self._viewers[caller.slack_user] = viewer
        if len(self._viewers) > MAX_VIEWERS:
            del self._viewers[next(iter(self._viewers))]
        viewer.until, viewer.shown = self._bot.store.estimate_now() + WATCHED_FOR, ()
        viewer.note, viewer.note_until = note, time.monotonic() + NOTE_SECONDS
        try:
            await self._bot.store.write(partial(_remember, user=caller.slack_user, until=viewer.until))
            await self._publish(caller, viewer)
        finally:
            # This starts the clock of a refresher that had nobody to serve, and retries a failure.
            self._bot.store.hub.publish([_TOPIC])

    async def keep_current(self) -> None:
        """At most one view a second by default, which leaves Slack's 100 a minute room for visits."""
        interval = self._bot.config.post_interval_seconds
        with self._bot.store.hub.subscribe(_TOPIC) as openings:
            before_restart = await self._bot.store.read(partial(slack_cache.recall, key=_MEMO)) or {}
            self._viewers = {user: _Viewer(until) for user, until in before_restart.items()} | self._viewers
            while True:
                with self._bot.store.hub.subscribe(_TOPIC, "events", "spend", "budget") as changes:
                    while self._viewers:
                        await self._refresh_all(interval)
                        await asyncio.sleep(REST_INTERVALS * interval)
                        await changes.wait(REFRESH_SECONDS)
                await openings.wait()

    async def _refresh_all(self, interval: float) -> None:
        now = self._bot.store.estimate_now()
        self._viewers = {user: each for user, each in self._viewers.items() if each.until > now}
        for user, viewer in reversed(list(self._viewers.items())):
            try:
                await self._bot.client.ready("views.publish")
                await self._publish(await self._bot.caller_for(user, fresh=False), viewer)
            except FAILURES as error:
                self._bot.report(error)
                if code_of(error) == "ratelimited":
                    self._bot.store.hub.publish([_TOPIC])
            except TowlineError as error:
                self._bot.warn(f"App Home was not refreshed: {error.message}")
            await asyncio.sleep(interval)

    async def _publish(self, caller: Caller, viewer: _Viewer) -> None:
        async with viewer.lock:
            interaction = Interaction(self._bot, caller, HeldReply())
            try:
                blocks = await overview_blocks(interaction, HOME_ROWS)
                blocks[1:1] = await conflicts.home_blocks(interaction)
            except Forbidden as error:
                blocks = list(refusal(error).blocks)
            if viewer.note and time.monotonic() < viewer.note_until:
                blocks = [*viewer.note, DIVIDER, *blocks]
            if blocks == viewer.shown:
                return
            as_of = f"As of {when(to_datetime(self._bot.store.estimate_now()))}"
            view = {
                "type": "home",
                "blocks": [*blocks, DIVIDER, section(as_of, button("Refresh", "home.refresh"))],
            }
            await self._bot.client.views_publish(user_id=interaction.user, view=view)
            viewer.shown = blocks


def _remember(tx: Tx, user: str, until: int) -> None:
    others = [pair for pair in (slack_cache.recall(tx, _MEMO) or {}).items() if pair[0] != user]
    slack_cache.put(tx, _MEMO, dict([*others, (user, until)][-MAX_VIEWERS:]))
