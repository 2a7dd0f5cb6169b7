"""Posting, editing and reacting."""

import json
import re

from towline.adapters.sandbox.faults import GENEROUS, POSTING, TIER_2, TIER_3, TIER_4
from towline.adapters.sandbox.messages import content_of
from towline.adapters.sandbox.methods.base import Arguments, as_history, joined, method
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import (
    BOT,
    BOT_ID,
    DOMAIN,
    Channel,
    Json,
    SlackError,
)

MAX_METADATA_BYTES = 4_000


@method("chat.postMessage", POSTING, "chat:write")
def post_message(state: State, args: Arguments) -> Json:
    channel = _destination(state, args["channel"])
    metadata, warning = _metadata(args)
    fields = content_of(args) | metadata
    # Without the scope, Slack posts under the app's own name and reports nothing.
    if "chat:write.customize" in state.app.scopes:
        if args.get("username"):
            fields["username"] = args["username"][:80]
        if args.get("icon_emoji"):
            fields["icons"] = {"emoji": args["icon_emoji"]}
    message = state.messages.post(channel, BOT, fields, args.get("thread_ts"), args.flag("reply_broadcast"))
    return {"channel": channel.id, "ts": message["ts"], "message": message, **warning}


@method("chat.postEphemeral", TIER_4, "chat:write")
def post_ephemeral(state: State, args: Arguments) -> Json:
    channel = _destination(state, args["channel"])
    if args["user"] not in channel.members:
        raise SlackError("user_not_in_channel")
    message = state.messages.post_ephemeral(channel, args["user"], content_of(args), args.get("thread_ts"))
    return {"message_ts": message["ts"]}


@method("chat.update", TIER_3, "chat:write")
def update_message(state: State, args: Arguments) -> Json:
    channel = _own(state, args, "cant_update_message")
    metadata, warning = _metadata(args)
    message = state.messages.edit(channel, args["ts"], {"blocks": None} | content_of(args) | metadata)
    return {"channel": channel.id, "ts": args["ts"], "text": message["text"], "message": message, **warning}


@method("chat.delete", TIER_3, "chat:write")
def delete_message(state: State, args: Arguments) -> Json:
    state.messages.delete(_own(state, args, "cant_delete_message"), args["ts"])
    return {"channel": args["channel"], "ts": args["ts"]}


@method("chat.getPermalink", GENEROUS)
def get_permalink(state: State, args: Arguments) -> Json:
    channel = state.workspace.channel(args["channel"])
    return {"channel": channel.id, "permalink": permalink(channel.id, channel.message(args["message_ts"]))}


def permalink(channel_id: str, message: Json) -> str:
    link = f"https://{DOMAIN}.slack.com/archives/{channel_id}/p{message['ts'].replace('.', '')}"
    return f"{link}?thread_ts={message['thread_ts']}&cid={channel_id}" if "thread_ts" in message else link


@method("reactions.add", TIER_3, "reactions:write")
def add_reaction(state: State, args: Arguments) -> Json:
    state.messages.react(joined(state, args["channel"]), args["timestamp"], BOT, args["name"])
    return {}


@method("reactions.remove", TIER_2, "reactions:write")
def remove_reaction(state: State, args: Arguments) -> Json:
    state.messages.react(joined(state, args["channel"]), args["timestamp"], BOT, args["name"], add=False)
    return {}


@method("reactions.get", TIER_3, "reactions:read")
def get_reactions(state: State, args: Arguments) -> Json:
    message = joined(state, args["channel"]).message(args["timestamp"])
    return {"type": "message", "channel": args["channel"], "message": as_history(message, args)}


def _destination(state: State, reference: str) -> Channel:
    """Posting, unlike every other method, also takes a channel's name or a user."""
    if reference in state.workspace.people:
        return state.workspace.direct(reference)
    named = {channel.name: channel.id for channel in state.workspace.channels.values()}
    channel = state.workspace.channel(named.get(reference.removeprefix("#"), reference))
    if channel.is_archived:
        raise SlackError("is_archived")
    return channel if "chat:write.public" in state.app.scopes else joined(state, channel.id)


def _own(state: State, args: Arguments, refusal: str) -> Channel:
    channel = state.workspace.channel(args["channel"])
    if channel.message(args["ts"]).get("bot_id") != BOT_ID:
        raise SlackError(refusal)
    return channel


def _metadata(args: Arguments) -> tuple[Json, Json]:
    """The field to store, and the warning to answer with. Slack drops bad metadata and still posts."""
    metadata = args.get("metadata")
    if not metadata:
        return {}, {}
    if len(json.dumps(metadata)) > MAX_METADATA_BYTES:
        raise SlackError("metadata_too_large")
    if (
        isinstance(metadata, dict)
        and re.fullmatch(r"[\w-]{1,255}", str(metadata.get("event_type", "")), re.ASCII)
        and isinstance(metadata.get("event_payload"), dict)
    ):
        return {"metadata": metadata}, {}
    warning = "invalid_metadata_schema"
    return {}, {"warning": warning, "response_metadata": {"warnings": [warning]}}
