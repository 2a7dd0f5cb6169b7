"""The ways that a private reply reaches a person."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from slack_sdk.errors import SlackApiError
from slack_sdk.webhook.async_client import AsyncWebhookClient

from towline.bot.client import code_of
from towline.bot.context import Bot
from towline.bot.ui.blocks import MAX_MESSAGE_BLOCKS, Block, summary, without_tables
from towline.bot.ui.visit import Door, Reply

_BAD_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "invalid_attachments")


def message(blocks: Sequence[Block]) -> dict[str, Any]:
    return {"text": summary(blocks), "blocks": list(blocks[:MAX_MESSAGE_BLOCKS])}


async def direct_channel(bot: Bot, user: str) -> str:
    return str((await bot.client.conversations_open(users=user))["channel"]["id"])


async def upload(
    bot: Bot, channel: str, name: str, content: bytes, title: str, thread_ts: str | None = None
) -> None:
    await bot.client.files_upload_v2(
        channel=channel, thread_ts=thread_ts, filename=name, content=content, title=title
    )


@dataclass(frozen=True)
class MessageDoor(Door):
    bot: Bot
    user: str

    async def send(self, reply: Reply) -> None:
        # Tables and charts are newer blocks, which Slack does not take everywhere.
        if not await self.post(reply.blocks, replaces=reply.replaces):
            simpler = without_tables(await reply.instead() if reply.instead else reply.blocks)
            if not await self.post(simpler, replaces=reply.replaces):
                await Direct(self.bot, self.user).post(simpler, replaces=False)

    @abstractmethod
    async def post(self, blocks: Sequence[Block], *, replaces: bool) -> bool:
        """False if Slack refused the message."""


@dataclass(frozen=True)
class Direct(MessageDoor):
    """A direct message, for when there is no other way back."""

    async def post(self, blocks: Sequence[Block], *, replaces: bool) -> bool:
        await self.bot.client.chat_postMessage(
            channel=await direct_channel(self.bot, self.user),
            unfurl_links=False,
            unfurl_media=False,
            **message(blocks),
        )
        return True


@dataclass(frozen=True)
class Whisper(MessageDoor):
    """An ephemeral message, which is the only private answer to a mention."""

    channel: str
    thread_ts: str | None

    async def post(self, blocks: Sequence[Block], *, replaces: bool) -> bool:
        try:
            await self.bot.client.chat_postEphemeral(
                channel=self.channel, user=self.user, thread_ts=self.thread_ts, **message(blocks)
            )
        except SlackApiError as error:
            if code_of(error) not in _BAD_BLOCKS:
                self.bot.report(error, self.channel)
            return False
        return True


@dataclass(frozen=True)
class Response(MessageDoor):
    """The `response_url` of a command or click. It works where the bot is not a member too."""

    url: str
    thread_ts: str | None = None
    from_private: bool = False
    """What was clicked is ephemeral. Nothing else may be replaced, or the whole channel would see it."""

    async def post(self, blocks: Sequence[Block], *, replaces: bool) -> bool:
        replace = replaces and self.from_private
        return await self._respond(blocks, response_type="ephemeral", replace_original=replace)

    async def share(self, blocks: Sequence[Block]) -> bool:
        """Post for everyone in the conversation."""
        options = {"response_type": "in_channel", "replace_original": False}
        return await self._respond(blocks, **options) or await self._respond(
            without_tables(blocks), **options
        )

    async def _respond(self, blocks: Sequence[Block], **options: Any) -> bool:
        body = message(blocks) | options | {"unfurl_links": False, "unfurl_media": False}
        if self.thread_ts and not options["replace_original"]:
            body["thread_ts"] = self.thread_ts
        hook = AsyncWebhookClient(self.url, session=self.bot.client.session, retry_handlers=[])
        answer = await hook.send_dict(body)
        if answer.status_code == 429:
            await asyncio.sleep(self.bot.config.retry_seconds)
            answer = await hook.send_dict(body)
        return answer.status_code == 200


class Held(Door):
    """Keeps the reply for whoever shows it some other way: in App Home, or in a dialog."""

    reply: Reply | None = None

    async def send(self, reply: Reply) -> None:
        self.reply = reply
