"""Fetching what the mirror has missed: after a gap, and for threads older than the install."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from towline.bot import departures, shared_channels
from towline.bot.client import code_of
from towline.bot.context import Bot
from towline.bot.mirror import Json, change_of, version_of
from towline.bot.slack_errors import BAD_TOKEN, PASSING, advice
from towline.core.base.errors import Unavailable
from towline.core.conversation.rows import ChannelRow, History
from towline.core.conversation.threads import gaps, mirror
from towline.core.conversation.threads.channels import UNBOUND, all_channels, learn_channels
from towline.core.conversation.threads.messages import find_message, micros_of, ts_of
from towline.core.conversation.threads.threads import get_thread, rooted_at
from towline.core.store.transaction import Tx

PAGE = 200
PAGES_RECHECKED = 5
"""How far a scan goes behind the watermark, for replies, edits and deletions in older threads."""
LOOK_BACK_FACTOR = 3
"""Between older pages it pauses this many times `retry_seconds`, to use under half of Slack's limit."""
POLL_SECONDS = 60
UNINVITED_FACTOR = 30
"""While the bot is not in the team channel, it looks again after this many times `retry_seconds`."""


async def pages(
    call: Callable[..., Awaitable[AsyncSlackResponse]], field: str, **query: Any
) -> AsyncIterator[list[Json]]:
    cursor = None
    while True:
        try:
            answer = await call(**query, limit=PAGE, cursor=cursor)
        except SlackApiError as error:
            # The client waits out the pause. Under Slack's strictest limit, starting again would never end.
            if cursor and code_of(error) == "ratelimited":
                continue
            raise
        yield answer.get(field) or []
        if not (cursor := (answer.get("response_metadata") or {}).get("next_cursor")):
            return


class Backfill:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._store = bot.store
        self._gap = True
        self._thorough = True
        self._scanned: set[str] = set()
        self._next_scan = 0.0
        self._listed_at = bot.store.estimate_now()
        self.channels_known = asyncio.Event()

    async def after_gap(self) -> None:
        """Events may have been lost, so compare every thread."""
        with suppress(Unavailable):
            await self._store.write(gaps.open_gap)
        self._gap = True
        self._store.hub.publish(["channels", departures.TOPIC])

    async def keep_in_step(self) -> None:
        config = self._bot.config
        with self._store.hub.subscribe("channels") as subscription:
            while True:
                if self._gap or time.monotonic() >= self._next_scan:
                    self._scanned.clear()
                    self._next_scan = time.monotonic() + config.sync_seconds
                    self._thorough, self._gap = self._gap, False
                    if not self._thorough and self._bot.connection.transport == "http":
                        # With no connection to lose, nothing shows that Slack's requests went astray.
                        await self._store.write(gaps.open_gap)
                known = await self._learn_channels()
                self._scanned &= {channel.id for channel in known if channel.member}
                for channel in sorted(known, key=lambda channel: not channel.team):
                    if channel.member and channel.id not in self._scanned:
                        await self._scan(channel)
                        self._scanned.add(channel.id)
                        self._store.hub.publish(["look_back"])
                pause = self._next_scan - time.monotonic()
                if not self._check_team_channel(known):
                    pause = min(pause, config.retry_seconds * UNINVITED_FACTOR)
                await subscription.wait(max(pause, 0))

    async def fetch_wanted(self) -> None:
        with self._store.hub.subscribe("backfill") as subscription:
            while True:
                while wanted := await self._store.read(gaps.wanted_threads):
                    for thread in wanted:
                        await self._fetch_thread(thread.channel, thread.ts, asked=True)
                await subscription.wait(POLL_SECONDS)

    async def look_back(self) -> None:
        """After a gap, go on from where the scan ended, through the older threads that the mirror has."""
        with self._store.hub.subscribe("look_back") as subscription:
            while True:
                for channel in await self._store.read(all_channels):
                    if channel.id in self._scanned:
                        await self._compare_older_page(channel)
                await asyncio.sleep(self._bot.config.retry_seconds * LOOK_BACK_FACTOR)
                await subscription.wait(POLL_SECONDS)

    async def _compare_older_page(self, channel: ChannelRow) -> None:
        part = await self._store.read(partial(gaps.unchecked_part, channel=channel.id))
        if part is None:
            return
        try:
            answer = await self._bot.client.conversations_history(
                channel=channel.id, latest=ts_of(part.before), limit=PAGE
            )
            page = answer["messages"]
        except SlackApiError as error:
            self._pass_over(error, channel.id)
            page = []
        floor = await self._store.read(partial(gaps.forgotten_before, channel=channel))
        for ts in await self._store.write(partial(gaps.changed_threads, channel=channel, roots=_roots(page))):
            await self._fetch_thread(channel.id, ts, floor)
        oldest = min((micros_of(message["ts"]) for message in page), default=0)
        # A stand-in for Slack may ignore `latest`, and would give the same page for ever.
        reached = oldest if oldest < part.before else 0
        await self._store.write(
            partial(gaps.checked_back_to, channel=channel.id, gap=part.gap, micros=reached)
        )

    async def _learn_channels(self) -> list[ChannelRow]:
        listing_at = self._store.estimate_now()
        try:
            names = await self._joined_channels()
        except SlackApiError as error:
            self._pass_over(error, "the list of channels")
            # With no list to go by, every channel known by its id is worth trying.
            known = await self._store.read(all_channels)
            names = {channel.id: channel.name for channel in known if not channel.id.startswith(UNBOUND)}
        await self._store.write(partial(learn_channels, names=names, joined_after=self._listed_at))
        self._listed_at = listing_at
        self.channels_known.set()
        known = await self._store.read(all_channels)
        shared = any(self._bot.shared.get(channel.id) for channel in known if channel.team)
        self._bot.connection.team_channel_shared = shared
        await self._store.write(partial(shared_channels.warn_once, shared=shared))
        return known

    async def _joined_channels(self) -> dict[str, str | None]:
        async def listed_by(call: Callable[..., Awaitable[AsyncSlackResponse]]) -> dict[str, str | None]:
            listing = pages(call, "channels", types="public_channel,private_channel")
            joined = [channel async for page in listing for channel in page if channel.get("is_member", True)]
            self._bot.shared = {channel["id"]: shared_channels.is_shared(channel) for channel in joined}
            return {channel["id"]: channel.get("name") for channel in joined}

        try:
            return await listed_by(self._bot.client.users_conversations)
        except SlackApiError as error:
            if code_of(error) != "unknown_method":
                raise
        return await listed_by(self._bot.client.conversations_list)

    def _check_team_channel(self, known: list[ChannelRow]) -> bool:
        team = next((channel for channel in known if channel.team), None)
        if team is None or team.id == UNBOUND:
            self._bot.warn("No team channel is set. Set TOWLINE_CHANNEL to its name and restart. Posts wait.")
        elif not team.member:
            self._bot.warn(advice("not_in_channel", f"#{team.name}" if team.name else team.id))
        return bool(team and team.member)

    async def _scan(self, channel: ChannelRow) -> None:
        """Compare the channel's top level with the mirror, then fetch the threads that differ."""
        began, floor = await self._store.write(lambda tx: (tx.serial(), gaps.forgotten_before(tx, channel)))
        unchecked = await self._store.read(partial(gaps.unchecked_part, channel=channel.id))
        listed, stale, since, count = set[str](), list[str](), 0, 0
        history = pages(
            self._bot.client.conversations_history, "messages", channel=channel.id, include_all_metadata=True
        )
        try:
            async for page in history:
                await self._mirror(channel.id, page[::-1], floor)
                listed.update(message["ts"] for message in page)
                roots = _roots(page)
                stale += await self._store.write(partial(gaps.changed_threads, channel=channel, roots=roots))
                oldest, count = min((micros_of(m["ts"]) for m in page), default=0), count + 1
                if page and (
                    oldest < max(channel.known_since, floor)
                    or (count >= PAGES_RECHECKED and oldest < (channel.synced_to or 0))
                ):
                    since = oldest
                    break
        except SlackApiError as error:
            self._pass_over(error, channel.id)
            return
        stale += await self._store.read(
            partial(gaps.vanished_roots, channel=channel.id, since=since, listed=listed, began=began),
            slow=True,
        )
        if self._thorough:
            stale += await self._store.read(partial(gaps.recent_threads, channel=channel.id))
        for ts in dict.fromkeys(stale):
            await self._fetch_thread(channel.id, ts, floor)
        if unchecked:
            await self._store.write(
                partial(gaps.checked_back_to, channel=channel.id, gap=unchecked.gap, micros=since)
            )
        if (newest := max(map(micros_of, listed), default=None)) != channel.synced_to and newest:
            await self._store.write(partial(gaps.channel_synced, channel=channel.id, micros=newest))

    async def _fetch_thread(self, channel: str, ts: str, floor: int = 0, *, asked: bool = False) -> None:
        began = await self._store.write(Tx.serial)
        listed, root = set[str](), None
        replies = pages(
            self._bot.client.conversations_replies,
            "messages",
            channel=channel,
            ts=ts,
            include_all_metadata=True,
        )
        try:
            async for page in replies:
                await self._mirror(channel, page, floor)
                listed.update(message["ts"] for message in page)
                root = root or next((message for message in page if message["ts"] == ts), None)
        except SlackApiError as error:
            if code_of(error) not in ("thread_not_found", "message_not_found"):
                self._pass_over(error, channel)
                # Where threads cannot be fetched at all, nobody should wait for another try.
                state: History = "whole" if code_of(error) == "unknown_method" else "partial"
                await self._store.write(partial(gaps.thread_fetched, channel=channel, ts=ts, state=state))
                return
            state, compare = "gone", True
        else:
            # Asked for a reply, Slack answers with that reply, which by now is in its own thread.
            is_reply = root is not None and root.get("thread_ts", ts) != ts
            state, compare = "gone" if is_reply else "whole", root is not None and not is_reply

        def finish(tx: Tx) -> None:
            if asked and _known_only_by_replies(tx, channel, ts):
                # The reply that has just come proves the thread, whatever a lagging history says.
                gaps.thread_fetched(tx, channel, ts, "whole")
                return
            for gone in gaps.vanished_replies(tx, channel, ts, listed, began) if compare else ():
                mirror.apply(tx, mirror.Removal(channel, gone, thread_lives=True), began)
            gaps.thread_fetched(tx, channel, ts, state, _fingerprint(root) if root else None)

        await self._store.write(finish)

    async def _mirror(self, channel: str, page: list[Json], floor: int) -> None:
        known = await self._store.read(
            partial(mirror.versions, channel=channel, stamps=[m["ts"] for m in page])
        )
        events = [
            message | {"channel": channel, "fetched": True}
            for message in page
            if (message["ts"] not in known and micros_of(message["ts"]) >= floor)
            or message.get("subtype") == "tombstone"
            or version_of(message) > (known.get(message["ts"]) or float("inf"))
        ]
        changes = [await change_of(self._bot, event) for event in events]

        def apply(tx: Tx) -> None:
            for event, change in zip(events, changes, strict=True):
                if change and mirror.apply(tx, change, tx.serial()) != "done":
                    mirror.arrive(tx, json.dumps(event))

        await self._store.write(apply)

    def _pass_over(self, error: SlackApiError, channel: str) -> None:
        """One channel that cannot be read must not hold up the others."""
        if code_of(error) in PASSING | BAD_TOKEN:
            raise error
        self._bot.report(error, channel)


def _known_only_by_replies(tx: Tx, channel: str, ts: str) -> bool:
    thread = get_thread(tx, rooted_at(tx, channel, ts) or 0)
    return thread is not None and thread.size > 0 and find_message(tx, thread.id) is None


def _roots(page: list[Json]) -> dict[str, tuple[str, str]]:
    return {m["ts"]: (m["latest_reply"], _fingerprint(m)) for m in page if m.get("latest_reply")}


def _fingerprint(root: Json) -> str:
    return f"{root.get('reply_count')} {root.get('latest_reply')}"
