"""What Towline keeps from a channel that another organisation can read."""

import json
import re
import time
from typing import Any

from slack_sdk.errors import SlackApiError

from towline.bot.client import code_of
from towline.bot.context import Bot
from towline.bot.slack_errors import BAD_TOKEN, PASSING
from towline.bot.ui.blocks import actions, button, section
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.messages import extras_of
from towline.core.store.transaction import Tx

Json = dict[str, Any]

WITHHELD = "A notice with spend or data is not shown, because another organisation can read this channel."
WARNING = (
    "This channel is shared with another organisation. Its people can read what agents post here and the "
    "answers that members share, and cannot instruct agents or run commands."
)
TRUSTED_FACTOR = 5
"""That a channel is not shared is believed for this many times `retry_seconds`."""

_CONFIDENTIAL = ("budget.", "spend.", "query.")
_DOLLARS = re.compile(r"\$[0-9]")


def is_shared(channel: Json) -> bool:
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


async def discreet(bot: Bot, channel: str, message: MessageRow, content: Json) -> Json:
    """The content of a post or, if outsiders must not see it, a button that shows it to members."""
    kind = extras_of(message).get("notice")
    if kind is None or bot.config.spend_in_shared_channels:
        return content
    if not (kind.startswith(_CONFIDENTIAL) or _DOLLARS.search(json.dumps(content))):
        return content
    if not await _has_outsiders(bot, channel):
        return content
    show = button("Show me", "notice.show", message_id=message.id)
    return {"text": WITHHELD, "blocks": [section(WITHHELD), actions(show)]}


async def _has_outsiders(bot: Bot, channel: str) -> bool:
    """The channel may have been shared a moment ago, so what Slack last said serves only briefly."""
    if time.monotonic() >= bot.shared_until.get(channel, 0):
        try:
            bot.shared[channel] = is_shared((await bot.client.conversations_info(channel=channel))["channel"])
        except SlackApiError as error:
            if code_of(error) in PASSING | BAD_TOKEN:
                raise
        bot.shared_until[channel] = time.monotonic() + bot.config.retry_seconds * TRUSTED_FACTOR
    return bot.shared.get(channel, False)


def warn_once(tx: Tx, shared: bool) -> None:
    """Say so in the team channel when it is first found to be shared."""
    if shared != bool(tx.counter("team_channel_shared")):
        tx.set_counter("team_channel_shared", int(shared))
        if shared:
            announce(tx, "channel.shared", WARNING, urgent=True)
