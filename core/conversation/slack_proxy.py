"""The rules for bots that post through the Slack-shaped API, which knows messages only by channel and `ts`.

These are run by the dispatcher like any operation, but are not in the registry: their callers speak Slack.
"""

from typing import Any

from sqlalchemy import bindparam, select

from towline.core.base.caller import TEAM
from towline.core.base.errors import Forbidden, NotFound
from towline.core.base.models import Input, Name, Text, Waitable
from towline.core.conversation.outbox.queue import pending, untouched
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.channels import UNBOUND, resolve_channel
from towline.core.conversation.threads.messages import (
    extras_of,
    find_message,
    remove_message,
    rewrite_message,
)
from towline.core.conversation.threads.posting import publish
from towline.core.conversation.threads.tables import messages, slack_messages
from towline.core.conversation.threads.threads import awaits_history, find_thread
from towline.core.identity.lookup import find_agent
from towline.core.registry import Operation
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

_POST_AT = Query(
    select(messages)
    .join_from(slack_messages, messages, messages.c.id == slack_messages.c.message_id)
    .where(slack_messages.c.channel == bindparam("channel"), slack_messages.c.ts == bindparam("sent_ts")),
    MessageRow,
)


class InChannel(Input):
    channel: Name


class SlackPost(InChannel, Waitable):
    ts: Name | None
    """The thread to post in, or the post to update."""
    words: Text
    content: dict[str, Any]


class Outcome(Waitable):
    message_id: int


def _channel_id(tx: Tx, args: InChannel) -> str:
    channel = resolve_channel(tx, args.channel)
    if channel.id.startswith(UNBOUND):
        raise NotFound("The bot is not in that channel.", code="not_in_channel")
    return channel.id


def _post(tx: Tx, args: SlackPost) -> int | None:
    # Such a bot could not act on `unseen_messages`, so the rule against blind replies does not apply.
    thread = find_thread(tx, args.ts, args.channel) if args.ts else None
    if thread is not None and awaits_history(tx, thread):
        return None
    return publish(tx, args.words, thread, args.channel, extras={"slack": args.content}).message_id


def _outcome(tx: Tx, args: Outcome) -> tuple[MessageRow | None, bool]:
    """The message once Slack has answered or time is up, and whether Slack may still get it.

    A post that Slack has certainly not seen by then is withdrawn, so that its bot can safely try again.
    """
    message, entries = find_message(tx, args.message_id), pending(tx, args.message_id)
    if message is None or message.ts:
        return message, False
    if entries and tx.may_wait:
        tx.wait_for(f"message:{message.id}")
    elif all(map(untouched, entries)):
        remove_message(tx, message.id)
        return message, False
    return message, True


def _own_post(tx: Tx, args: SlackPost) -> MessageRow:
    message = tx.first(_POST_AT, channel=_channel_id(tx, args), sent_ts=args.ts)
    if message is None:
        raise NotFound("There is no such message.", code="message_not_found")
    author = find_agent(tx, message.author) if message.kind == "agent" else None
    if author is None or author.token_id != tx.caller.token_id or message.ts != args.ts:
        raise Forbidden("A token may update only its own posts.", code="cant_update_message")
    return message


def _updated(tx: Tx, args: SlackPost) -> None:
    message = _own_post(tx, args)
    rewrite_message(tx, message.id, args.words, extras_of(message) | {"slack": args.content})


channel_id: Operation[InChannel, str] = Operation("slack/api", "write", _channel_id, TEAM)
post: Operation[SlackPost, int | None] = Operation("chat.postMessage", "write", _post, TEAM)
outcome: Operation[Outcome, tuple[MessageRow | None, bool]] = Operation(
    "chat.postMessage", "write", _outcome, TEAM
)
own_post: Operation[SlackPost, MessageRow] = Operation("chat.update", "write", _own_post, TEAM)
updated: Operation[SlackPost, None] = Operation("chat.update", "write", _updated, TEAM)
