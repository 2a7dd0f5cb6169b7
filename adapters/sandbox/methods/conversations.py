"""Channels and their history, a page at a time."""

from base64 import urlsafe_b64encode
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from towline.adapters.sandbox.faults import TIER_2, TIER_3, TIER_4
from towline.adapters.sandbox.methods.base import Arguments, as_history, joined, method
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import (
    BOT,
    PLURALS,
    Channel,
    Json,
    SlackError,
)

MAX_PAGE = 200

_KINDS = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


@method("conversations.history", TIER_3)
def history(state: State, args: Arguments) -> Json:
    return _message_page(_within(_readable(state, args).top_level(), args)[::-1], args)


@method("conversations.replies", TIER_3)
def replies(state: State, args: Arguments) -> Json:
    channel = _readable(state, args)
    first = channel.message(args["ts"], "thread_not_found")
    page = _message_page(_within(channel.replies(first["ts"]), args), args)
    # Slack repeats the root at the head of every page.
    return page | {"messages": [as_history(first, args), *page["messages"]]}


@method("conversations.info", TIER_3)
def channel_info(state: State, args: Arguments) -> Json:
    channel = state.workspace.channel(args["channel"])
    state.app.require(channel.scope("read"))
    return {"channel": channel.info()}


@method("users.list", TIER_2, "users:read")
def users(state: State, args: Arguments) -> Json:
    people = [person.info() for person in state.workspace.people.values()]
    return _page("members", people, args, lambda person: person["id"])


@method("conversations.members", TIER_4)
def members(state: State, args: Arguments) -> Json:
    channel = state.workspace.channel(args["channel"])
    state.app.require(channel.scope("read"))
    return _page("members", sorted(channel.members), args, str)


@method("conversations.list", TIER_2)
def list_channels(state: State, args: Arguments) -> Json:
    return _channel_page(state, args, None)


@method("users.conversations", TIER_2)
def channels_of_user(state: State, args: Arguments) -> Json:
    return _channel_page(state, args, args.get("user") or BOT)


def _channel_page(state: State, args: Arguments, member: str | None) -> Json:
    types = str(args.get("types") or "public_channel").split(",")
    if not set(types) <= set(_KINDS):
        raise SlackError("invalid_types")
    kinds = [_KINDS[name] for name in types]
    for kind in kinds:
        state.app.require(f"{PLURALS[kind]}:read")
    channels = [
        channel.info()
        for channel in state.workspace.channels.values()
        if channel.kind in kinds
        and (channel.kind == "channel" or BOT in channel.members)
        and (member is None or member in channel.members)
        and not (channel.is_archived and args.flag("exclude_archived"))
    ]
    return _page("channels", channels, args, lambda channel: channel["id"])


@method("conversations.open", TIER_3, "im:write")
def open_direct(state: State, args: Arguments) -> Json:
    return {"channel": state.workspace.direct(args["users"]).info()}


@method("conversations.join", TIER_3, "channels:join")
def join(state: State, args: Arguments) -> Json:
    channel = state.workspace.channel(args["channel"])
    if channel.kind != "channel":
        raise SlackError("method_not_supported_for_channel_type")
    if channel.is_archived:
        raise SlackError("is_archived")
    state.messages.join(channel, BOT)
    return {"channel": channel.info()}


def _readable(state: State, args: Arguments) -> Channel:
    state.app.require(state.workspace.channel(args["channel"]).scope("history"))
    return joined(state, args["channel"])


def _within(messages: list[Json], args: Arguments) -> list[Json]:
    try:
        oldest, latest = Decimal(args.get("oldest") or 0), Decimal(args.get("latest") or "Infinity")
    except InvalidOperation:
        raise SlackError("invalid_ts_oldest") from None
    edges = (oldest, latest) if args.flag("inclusive") else ()
    return [
        message for message in messages if oldest < (ts := Decimal(message["ts"])) < latest or ts in edges
    ]


def _message_page(messages: list[Json], args: Arguments) -> Json:
    page = _page("messages", messages, args, lambda message: message["ts"])
    more = bool(page["response_metadata"]["next_cursor"])
    return page | {"messages": [as_history(message, args) for message in page["messages"]], "has_more": more}


def _page(name: str, items: list[Any], args: Arguments, key: Callable[[Any], str]) -> Json:
    """A cursor names the next item, so that messages which arrive meanwhile shift nothing."""
    cursors = [urlsafe_b64encode(key(item).encode()).decode() for item in items]
    if args.get("cursor") and args["cursor"] not in cursors:
        raise SlackError("invalid_cursor")
    if not str(args.get("limit", 0)).isdecimal():
        raise SlackError("invalid_limit")
    start = cursors.index(args["cursor"]) if args.get("cursor") else 0
    end = start + min(int(args.get("limit", 0)) or 100, MAX_PAGE)
    return {name: items[start:end], "response_metadata": {"next_cursor": "".join(cursors[end : end + 1])}}
