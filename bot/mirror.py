"""From Slack's message events to the mirror."""

import asyncio
import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from towline.bot.background import Backoff
from towline.bot.client import FAILURES, code_of
from towline.bot.context import Bot, name_of, tidy_name
from towline.bot.message_text import files_of, words_of
from towline.bot.render import post_key_of
from towline.bot.slack_errors import PASSING
from towline.bot.ui.commands import is_command
from towline.core.base.errors import Unavailable
from towline.core.base.redaction import hide_tokens
from towline.core.conversation.rows import ArrivalRow
from towline.core.conversation.threads import mirror
from towline.core.conversation.threads.channels import SLACK_ID
from towline.core.conversation.threads.messages import Author, author_of, micros_of
from towline.core.conversation.threads.mirror import Mirrored, Removal
from towline.core.conversation.threads.threads import TS
from towline.core.identity.trust import NOBODYS
from towline.core.store.transaction import Tx

log = structlog.get_logger()

Json = dict[str, Any]

MAX_MENTIONS_NAMED = 10
POLL_SECONDS = 60

_SPOKEN = (None, "bot_message", "thread_broadcast", "file_share", "me_message")
_MENTION = re.compile(r"<@([UW][A-Z0-9_]+)[|>]")


def is_mirrored(event: Json) -> bool:
    """Whether a message event is from a channel. Direct messages are never stored."""
    in_channel = SLACK_ID.fullmatch(str(event.get("channel")))
    return bool(in_channel) and event.get("channel_type") not in ("im", "mpim", "app_home")


async def receive(bot: Bot, event: Json) -> None:
    """Store an event, so that it can be acknowledged. Nothing here waits for Slack."""
    if is_mirrored(event):
        await bot.store.write(partial(mirror.arrive, event=hide_tokens(json.dumps(event))))


async def run(bot: Bot, channels_known: asyncio.Event) -> None:
    """Mirror the stored events. Any replica may, since doing so twice changes nothing."""
    # Who may have a message depends on its channel's name.
    await channels_known.wait()
    backoff = Backoff(bot)
    with bot.store.hub.subscribe("arrivals") as subscription:
        while True:
            after, stuck = 0, False
            while arrivals := await bot.store.read(partial(mirror.waiting_arrivals, after=after)):
                for arrival in arrivals:
                    stuck |= not await _take(bot, arrival)
                after = arrivals[-1].id
            if not stuck:
                backoff.reset()
            await subscription.wait(backoff.next() if stuck else POLL_SECONDS)


async def _take(bot: Bot, arrival: ArrivalRow) -> bool:
    """Returns False if Slack was needed and did not answer."""

    def apply(tx: Tx) -> mirror.Outcome:
        outcome = mirror.apply(tx, change, arrival.id) if change else "done"
        if outcome == "done":
            mirror.dismiss(tx, arrival.id)
            if isinstance(change, Mirrored) and mirror.is_from_another_server(tx, change):
                bot.saw_another_server = True
        return outcome

    try:
        change = await change_of(bot, json.loads(arrival.event))
        if (outcome := await bot.store.write(apply)) == "unidentified":
            assert isinstance(change, Mirrored)
            change = replace(change, post_key=await _fetch_post_key(bot, change))
            outcome = await bot.store.write(apply)
        if outcome != "duplicate":
            return True
        assert change is not None
        await bot.client.chat_delete(channel=change.channel, ts=change.ts)
    except Unavailable:
        return False
    except FAILURES as error:
        if code_of(error) in PASSING:
            return False
    except Exception:
        log.exception("An event from Slack could not be mirrored, and is dropped")
    await bot.store.write(partial(mirror.dismiss, arrival_id=arrival.id))
    return True


async def _fetch_post_key(bot: Bot, post: Mirrored) -> str:
    """Slack may leave a post's metadata out of its event."""
    try:
        answer = await bot.client.conversations_replies(
            channel=post.channel, ts=post.ts, limit=1, include_all_metadata=True
        )
    except FAILURES as error:
        if code_of(error) in PASSING:
            raise
        return ""
    return next((post_key_of(each) or "" for each in answer["messages"] if each["ts"] == post.ts), "")


async def change_of(bot: Bot, event: Json) -> Mirrored | Removal | None:
    """What an event, or a fetched message marked `fetched`, means for the mirror."""
    channel, message = event["channel"], event
    if event.get("subtype") == "message_deleted":
        ts = _ts(event.get("deleted_ts"))
        return Removal(channel, ts, thread_lives=False) if ts else None
    if changed := event.get("subtype") == "message_changed":
        message = {"ts": (event.get("previous_message") or {}).get("ts"), **event["message"]}
    if (ts := _ts(message.get("ts"))) is None:
        return None
    if message.get("subtype") == "tombstone":
        return Removal(channel, ts, thread_lives=True)
    if message.get("subtype") not in _SPOKEN:
        return None
    raw, edited_ts = str(message.get("text") or ""), _ts((message.get("edited") or {}).get("ts"))
    mentioned = list(dict.fromkeys(_MENTION.findall(raw)))[:MAX_MENTIONS_NAMED]
    typed, text = words_of(message, {user: name_of(await bot.profile(user)) for user in mentioned})
    to_us = re.match(rf"\s*<@{bot.user_id}(?:\|[^>]*)?>(.*)", raw, re.DOTALL)
    return Mirrored(
        channel=channel,
        ts=ts,
        thread_ts=_ts(message.get("thread_ts")) if message.get("thread_ts") != ts else None,
        author=await _author(bot, message),
        text=text,
        typed=typed,
        version=version_of(message, _ts(event.get("ts")) if changed else None),
        edited=edited_ts is not None,
        live=not changed and not event.get("fetched"),
        command=to_us is not None and is_command(to_us[1]),
        by_our_bot=is_ours(bot, message),
        post_key=post_key_of(message) or ("" if changed or event.get("fetched") else None),
        files=files_of(message),
    )


def version_of(message: Json, changed_ts: str | None = None) -> int:
    return micros_of(changed_ts or _ts((message.get("edited") or {}).get("ts")) or message["ts"])


def is_ours(bot: Bot, message: Json) -> bool:
    """Whether it may have been posted with our bot token, which alone does not make it Towline's."""
    if bot.bot_id and message.get("bot_id"):
        return bool(message["bot_id"] == bot.bot_id)
    return message.get("user") in (bot.user_id, None)


async def _author(bot: Bot, message: Json) -> Author:
    user = tidy_name(message.get("user") or "")
    if user and await bot.is_person(message):
        caller = await bot.caller_for(user, message.get("user_team") or message.get("team"), fresh=False)
        return author_of(caller)
    name = message.get("username") or (message.get("bot_profile") or {}).get("name") or user or "A bot"
    return Author("unverified", f"bot:{tidy_name(message.get('bot_id') or user)}", tidy_name(name), NOBODYS)


def _ts(value: object) -> str | None:
    return value if isinstance(value, str) and TS.fullmatch(value) else None
