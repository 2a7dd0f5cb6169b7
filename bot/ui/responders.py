"""The ways that a private reply reaches a person."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from slack_sdk.webhook.async_client import AsyncWebhookClient

from towline.bot.client import FAILURES, code_of, proxy_for
from towline.bot.context import Bot
from towline.bot.slack_errors import BAD_BLOCKS
from towline.bot.text import unescape
from towline.bot.ui.blocks import MAX_MESSAGE_BLOCKS, Block, section, summary, without_tables
from towline.bot.ui.interaction import Reply, Responder
from towline.core.conversation.outbox.notices import announce

Json = dict[str, Any]

_NO_UNFURLING: Json = {"unfurl_links": False, "unfurl_media": False}


def _message(blocks: Sequence[Block]) -> Json:
    return {"text": summary(blocks), "blocks": list(blocks[:MAX_MESSAGE_BLOCKS])}


async def direct_channel(bot: Bot, user: str) -> str:
    return str((await bot.client.conversations_open(users=user))["channel"]["id"])


async def upload(
    bot: Bot,
    channel: str,
    name: str,
    content: bytes,
    title: str,
    thread_ts: str | None = None,
    comment: str | None = None,
) -> None:
    await bot.client.files_upload_v2(
        channel=channel,
        thread_ts=thread_ts,
        filename=name,
        content=content,
        title=title,
        initial_comment=comment,
    )


@dataclass(frozen=True)
class MessageResponder(Responder):
    bot: Bot
    user: str

    async def send(self, reply: Reply) -> None:
        if await self.post(reply.blocks, replaces=reply.replaces):
            return
        # Tables and charts are newer blocks, which Slack does not take everywhere.
        simpler = without_tables(await reply.instead() if reply.instead else reply.blocks)
        if await self.post(simpler, replaces=reply.replaces):
            return
        if not await DirectResponder(self.bot, self.user).post([section(summary(simpler))]):
            # The outbox outlasts an outage. It is stored, so it gets no answer that may hold a token or data.
            words = "Your last command or click was carried out, but Slack did not take the answer."
            if reply.failed:
                words = f"Your last command or click was not carried out. {unescape(summary(simpler))}"
            await self.bot.store.write(lambda tx: announce(tx, "request.answer", words, slack_user=self.user))

    async def post(self, blocks: Sequence[Block], *, replaces: bool = False) -> bool:
        """Whether Slack took the message."""
        try:
            return await self._deliver(_message(blocks), replaces=replaces)
        except FAILURES as error:
            if code_of(error) not in BAD_BLOCKS:
                self.bot.report(error)
            return False

    @abstractmethod
    async def _deliver(self, message: Json, *, replaces: bool = False) -> bool: ...


@dataclass(frozen=True)
class DirectResponder(MessageResponder):
    """A direct message, for when there is no other way back."""

    async def _deliver(self, message: Json, *, replaces: bool = False) -> bool:
        await self.bot.client.chat_postMessage(channel=self.user, **message, **_NO_UNFURLING)
        return True


@dataclass(frozen=True)
class EphemeralResponder(MessageResponder):
    """An ephemeral message, which is the only private answer to a mention."""

    channel: str
    thread_ts: str | None

    async def _deliver(self, message: Json, *, replaces: bool = False) -> bool:
        await self.bot.client.chat_postEphemeral(
            channel=self.channel, user=self.user, thread_ts=self.thread_ts, **message
        )
        return True


@dataclass(frozen=True)
class UrlResponder(MessageResponder):
    """The `response_url` of a command or click. It works where the bot is not a member too."""

    url: str
    thread_ts: str | None = None
    from_private: bool = False
    """What was clicked is ephemeral. Nothing else may be replaced, or the whole channel would see it."""

    async def share(self, blocks: Sequence[Block], thread_ts: str | None) -> bool:
        """Post for everyone in the conversation. This is not repeated if Slack may have taken it."""
        place = {"response_type": "in_channel", "replace_original": False, "thread_ts": thread_ts}
        try:
            status = await self._respond(_message(blocks) | place)
            # A `response_url` may answer 500 to a block that it does not know.
            if 400 <= status <= 500:
                status = await self._respond(_message(without_tables(blocks)) | place)
        except FAILURES as error:
            self.bot.report(error)
            return False
        return status == 200

    async def _deliver(self, message: Json, *, replaces: bool = False) -> bool:
        place: Json = {"response_type": "ephemeral", "replace_original": replaces and self.from_private}
        if not place["replace_original"]:
            place["thread_ts"] = self.thread_ts
        return await self._respond(message | place) == 200

    async def _respond(self, body: Json) -> int:
        hook = AsyncWebhookClient(self.url, session=self.bot.client.session, retry_handlers=[])
        hook.proxy = proxy_for(self.url)
        given = {name: value for name, value in body.items() if value is not None}
        return (await hook.send_dict(given | _NO_UNFURLING)).status_code


class HeldReply(Responder):
    """Keeps the reply for whoever shows it some other way: in App Home, or in a dialog."""

    reply: Reply | None = None

    async def send(self, reply: Reply) -> None:
        self.reply = reply
