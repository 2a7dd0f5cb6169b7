"""Sends the outbox to Slack: in order, paced, and once each."""

import asyncio
import base64
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from towline.bot import files, render, shared_channels
from towline.bot.backfill import pages
from towline.bot.background import Backoff, cancel, persist
from towline.bot.client import FAILURES, code_of
from towline.bot.context import Bot
from towline.bot.mirror import Json, is_ours
from towline.bot.slack_errors import BAD_BLOCKS, BAD_METADATA, BAD_TOKEN, CURABLE, PASSING, UNCLEAR
from towline.bot.thread_status import ThreadStatus
from towline.core.base.clock import MINUTE, SECOND
from towline.core.base.errors import Unavailable
from towline.core.conversation.outbox import sending
from towline.core.conversation.outbox.edits import is_status, thread_status_of
from towline.core.conversation.outbox.queue import Reaction
from towline.core.conversation.outbox.sending import NotMyTurn, Step
from towline.core.conversation.threads.files import File, files_in, held
from towline.core.conversation.threads.messages import extras_of, micros_of
from towline.core.conversation.threads.mirror import versions

REACTIONS = {Reaction.DELIVERED: "inbox_tray", Reaction.READ: "eyes", Reaction.REFUSED: "warning"}
LONG_TEXT_CHARS = 10_000
"""Parsing more than this on the event loop would hold up other calls."""
POLL_SECONDS = 30
DRAIN_SECONDS = 1
CLOCK_SKEW = 10 * MINUTE
"""How far Slack's clock may be behind ours when we look for a post."""
SILENCES_BEFORE_YIELDING = 2
FAULTS_BEFORE_PLAIN_TEXT = 5
"""Some blocks make Slack fail, not refuse. Such a post must not hold up its channel for ever."""


class Sender:
    """One replica sends at a time, and each channel has one call in flight."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._store = bot.store
        self._replica = secrets.token_hex(8)
        self._lanes: dict[str, asyncio.Task[None]] = {}
        self._calling: set[str] = set()
        self._silences = 0
        """Calls in a row that got no answer, which another replica's route to Slack might."""
        self._faults = Counter[str]()
        """How often Slack has failed over each post that is under way."""
        self._thread_status = ThreadStatus(bot.client)
        self._stopping = False

    async def run(self) -> None:
        handover, loop = self._bot.config.handover_seconds, asyncio.get_running_loop()
        renew_at: float | None = None
        with self._store.hub.subscribe("outbox") as subscription:
            while not self._stopping:
                waiting = await self._store.read(sending.channels_waiting)
                if not waiting and not self._lanes:
                    if renew_at is not None:
                        await self._store.write(partial(sending.resign, replica=self._replica))
                    renew_at = None
                    await subscription.wait(POLL_SECONDS)
                    continue
                if renew_at is None or loop.time() >= renew_at or not self._lanes:
                    # A turn that lasts no time stays ours only until another replica wants it.
                    lasting = round(handover * SECOND) if self._silences < SILENCES_BEFORE_YIELDING else 0
                    take_turn = partial(sending.take_turn, replica=self._replica, lasting=lasting)
                    if not await self._store.write(take_turn):
                        await cancel(list(self._lanes.values()))
                        self._silences = 0
                        await asyncio.sleep(handover / 10)
                        continue
                    renew_at = loop.time() + handover / 4
                for channel in set(waiting) - self._lanes.keys():
                    lane = asyncio.create_task(persist(self._bot, partial(self._send_all, channel)))
                    lane.add_done_callback(partial(self._lane_ended, channel))
                    self._lanes[channel] = lane
                await subscription.wait(renew_at - loop.time())

    async def aclose(self) -> None:
        """Let calls in flight finish, which spares the next sender a search for them."""
        self._stopping = True
        if busy := [lane for channel, lane in self._lanes.items() if channel in self._calling]:
            await asyncio.wait(busy, timeout=DRAIN_SECONDS)
        await cancel(list(self._lanes.values()))
        with suppress(Unavailable):
            await self._store.write(partial(sending.resign, replica=self._replica))

    def _lane_ended(self, channel: str, lane: asyncio.Task[None]) -> None:
        del self._lanes[channel]
        self._store.hub.publish(["outbox"])

    async def _send_all(self, channel: str) -> None:
        backoff = Backoff(self._bot)
        with suppress(NotMyTurn), self._store.hub.subscribe("channels") as invited:
            while not self._stopping:
                # Choosing only once Slack may be called lets an alert that comes meanwhile go first.
                await self._bot.client.ready("chat.postMessage", channel)
                self._calling.add(channel)
                try:
                    step = await self._store.write(
                        partial(sending.next_step, replica=self._replica, channel=channel)
                    )
                    if step is None:
                        return
                    moved_on = await self._take(step)
                finally:
                    self._calling.discard(channel)
                if moved_on:
                    del self._faults[step.key]
                    backoff.reset()
                elif not self._stopping:
                    await invited.wait(backoff.next())

    async def _take(self, step: Step) -> bool:
        """Make the call and record how it went. Returns False if it must be made again."""
        try:
            await (self._post(step) if step.entry.action == "post" else self._amend(step))
        except FAILURES as error:
            code = code_of(error)
            self._silences = 0 if isinstance(error, SlackApiError) else self._silences + 1
            patient = CURABLE if step.entry.action == "post" and not step.private else PASSING | BAD_TOKEN
            if code not in ("already_reacted", "message_not_found"):
                self._bot.report(error, step.channel)
            if code not in patient:
                await self._store.write(partial(sending.give_up, entry=step.entry, code=code))
                return True
            if code not in UNCLEAR:
                await self._store.write(partial(sending.not_taken, replica=self._replica, step=step))
            return False
        self._silences = 0
        return True

    async def _post(self, step: Step) -> None:
        if len(step.message.text) > LONG_TEXT_CHARS:
            posts = await asyncio.to_thread(render.contents, step.message)
        else:
            posts = render.contents(step.message)
        attached = files_in(extras_of(step.message))
        if attached and step.entry.part >= len(posts):
            await self._upload(step, attached[0])
            return
        content = await self._as_shown(step, posts[min(step.entry.part, len(posts) - 1)])
        channel, ts = step.channel, None
        if step.doubtful and not step.private:
            ts = await self._find(step, content["text"])
        if ts is None:
            channel, ts = await self._send(step, content)
        if ts is None:
            await self._store.write(partial(sending.give_up, entry=step.entry, code="thread_not_found"))
            return
        last = step.entry.part + 1 >= len(posts) + len(attached)
        await self._store.write(
            partial(sending.posted, replica=self._replica, step=step, channel=channel, ts=ts, last=last)
        )

    async def _as_shown(self, step: Step, content: Json) -> Json:
        if step.private:
            return content
        return await shared_channels.discreet(self._bot, step.channel, step.message, content)

    async def _upload(self, step: Step, file: File) -> None:
        """A post's file follows it in the thread. Slack completes an upload only once, so none is doubled."""
        upload = await self._store.read(partial(held, message_id=step.message.id), slow=True)
        if upload is None:
            await self._store.write(partial(sending.finished, step=step))
            return
        slack_id = upload.slack_id
        try:
            if slack_id is None:
                slack_id = await files.hand_over(self._bot, file.name, base64.b64decode(upload.content))
                await self._store.write(
                    partial(sending.uploading, replica=self._replica, step=step, slack_id=slack_id)
                )
            await self._bot.client.files_completeUploadExternal(
                files=[{"id": slack_id, "title": file.name}],
                channel_id=step.channel,
                thread_ts=step.thread_ts,
            )
        except FAILURES as error:
            self._faults[step.key] += code_of(error) in UNCLEAR
            if code_of(error) in PASSING | BAD_TOKEN and self._faults[step.key] < FAULTS_BEFORE_PLAIN_TEXT:
                raise
            if not (step.doubtful and upload.slack_id and await self._is_shown(upload.slack_id)):
                self._bot.report(error, step.channel)
                await self._store.write(partial(sending.upload_refused, step=step, code=code_of(error)))
                return
        assert slack_id is not None
        await self._store.write(partial(sending.uploaded, step=step, slack_id=slack_id))

    async def _is_shown(self, slack_id: str) -> bool:
        try:
            return bool((await self._bot.client.files_info(file=slack_id))["file"].get("shares"))
        except SlackApiError as error:
            if code_of(error) in PASSING:
                raise
            return False

    async def _send(self, step: Step, content: Json) -> tuple[str, str | None]:
        """Returns the channel and the `ts`, which is None if the thread turns out to be gone."""
        if self._faults[step.key] >= FAULTS_BEFORE_PLAIN_TEXT and content["text"]:
            forms = [{"text": content["text"]}]
        else:
            # An existing bot is told that its blocks were refused, as Slack would tell it.
            forms = [content] if "slack" in extras_of(step.message) else [content, *render.plainer(content)]
        stamp = render.stamp(step.message, step.key)
        post = partial(
            self._bot.client.chat_postMessage,
            channel=step.channel,
            thread_ts=step.thread_ts,
            unfurl_links=False,
            unfurl_media=False,
        )
        answer = await self._first_taken(step, post, [stamp | form for form in forms])
        strayed = step.thread_ts and answer["message"] and not answer["message"].get("thread_ts")
        # Slack puts a reply to a deleted message into the channel.
        if strayed and not step.private and not await self._thread_exists(step):
            # A failure here must not pass for the post's, which would send it again.
            try:
                await self._bot.client.chat_delete(channel=step.channel, ts=answer["ts"])
            except FAILURES as error:
                self._bot.report(error, step.channel)
            return step.channel, None
        return (step.private and answer["channel"]) or step.channel, answer["ts"]

    async def _first_taken(
        self, step: Step, call: Callable[..., Awaitable[AsyncSlackResponse]], forms: list[Json]
    ) -> AsyncSlackResponse:
        try:
            return await call(**forms[0])
        except SlackApiError as error:
            self._faults[step.key] += code_of(error) in UNCLEAR
            if code_of(error) in BAD_METADATA and forms[0].get("metadata"):
                forms = [form | {"metadata": None} for form in forms]
            elif code_of(error) in BAD_BLOCKS and len(forms) > 1:
                forms = forms[1:]
            else:
                raise
            self._bot.report(error, step.channel)
        return await self._first_taken(step, call, forms)

    async def _amend(self, step: Step) -> None:
        client = self._bot.client
        assert step.message.ts, "only a message that Slack has is amended"
        if step.entry.action == "receipt":
            name = REACTIONS[Reaction(step.entry.part)]
            await client.reactions_add(channel=step.channel, timestamp=step.message.ts, name=name)
        elif is_status(step.entry):
            if step.thread_ts and (status := thread_status_of(step.message)):
                await self._thread_status.show(step.channel, step.thread_ts, status)
        else:
            content = await self._as_shown(step, render.contents(step.message)[0])
            # An update that names no blocks would leave the old ones in place.
            no_blocks: Json = {"blocks": []}
            forms = [no_blocks | form for form in (content, *render.plainer(content))]
            await self._first_taken(
                step, partial(client.chat_update, channel=step.channel, ts=step.message.ts), forms
            )
        await self._store.write(partial(sending.finished, step=step))

    async def _find(self, step: Step, text: str) -> str | None:
        """The `ts` of an earlier attempt that arrived after all. With no history, twice beats never."""
        await asyncio.sleep(self._bot.config.settle_seconds)
        try:
            if ts := await self._search(step, text):
                return ts
        except SlackApiError as error:
            if code_of(error) != "unknown_method":
                raise
            self._bot.report(error)
        await self._store.write(partial(sending.confirm_turn, replica=self._replica))
        return None

    async def _search(self, step: Step, text: str) -> str | None:
        client, query = self._bot.client, {"channel": step.channel, "include_all_metadata": True}
        if step.thread_ts:
            listing = pages(
                client.conversations_replies,
                "messages",
                ts=step.thread_ts,
                oldest=step.not_before_ts,
                **query,
            )
        else:
            listing = pages(client.conversations_history, "messages", **query)
        assert step.entry.attempted_at, "only a post that was attempted is searched for"
        # After a clock that ran ahead is set back, serials stay ahead of it.
        attempted_at = min(step.entry.attempted_at, step.message.stored_at, self._store.estimate_now())
        async for page in listing:
            ours = [message for message in page if is_ours(self._bot, message)]
            found = [message["ts"] for message in ours if render.post_key_of(message) == step.key]
            if found := found or await self._unaccounted(step, ours, text):
                return str(min(found, key=micros_of))
            if page and not step.thread_ts and micros_of(page[-1]["ts"]) < attempted_at - CLOCK_SKEW:
                break
        return None

    async def _unaccounted(self, step: Step, ours: list[Json], text: str) -> list[str]:
        """Where metadata is not kept, a post is known by its words and by our having no record of it."""
        alike = [
            message["ts"] for message in ours if not message.get("metadata") and message.get("text") == text
        ]
        known = await self._store.read(partial(versions, channel=step.channel, stamps=alike))
        return [ts for ts in alike if ts not in known]

    async def _thread_exists(self, step: Step) -> bool:
        try:
            await self._bot.client.conversations_replies(
                channel=step.channel, ts=str(step.thread_ts), limit=1
            )
        except FAILURES as error:
            return code_of(error) != "thread_not_found"
        return True
