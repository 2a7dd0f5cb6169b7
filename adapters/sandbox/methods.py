"""The Web API's methods, each with its scope and rate tier."""

import json
import re
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from towline.adapters.sandbox.faults import GENEROUS, POSTING, TIER_1, TIER_2, TIER_3, TIER_4, Tier
from towline.adapters.sandbox.messages import content_of
from towline.adapters.sandbox.state import Interaction, State
from towline.adapters.sandbox.workspace import (
    BOT,
    BOT_ID,
    DOMAIN,
    PLURALS,
    TEAM_ID,
    Channel,
    Json,
    SlackError,
)

MAX_PAGE = 200
MAX_METADATA_BYTES = 4_000
MAX_STACKED_VIEWS = 3

_KINDS = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


class Arguments(dict[str, Any]):
    """A call's arguments. In a form or a query string they are all text."""

    def __missing__(self, name: str) -> Any:
        raise SlackError("invalid_arguments", f"missing required field: {name}")

    def flag(self, name: str) -> bool:
        return str(self.get(name)).lower() in ("1", "true")

    def decode_json(self) -> None:
        for name in ("blocks", "attachments", "metadata", "view", "files"):
            if isinstance(self.get(name), str):
                try:
                    self[name] = json.loads(self[name])
                except ValueError:
                    raise SlackError(f"invalid_{name}_format") from None


Function = Callable[[State, Arguments], Json]


@dataclass(frozen=True)
class Method:
    function: Function
    tier: Tier
    scope: str | None


METHODS: dict[str, Method] = {}


def method(name: str, tier: Tier, scope: str | None = None) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        METHODS[name] = Method(function, tier, scope)
        return function

    return enter


@method("auth.test", GENEROUS)
def auth_test(state: State, args: Arguments) -> Json:
    team = {"url": f"https://{DOMAIN}.slack.com/", "team": "Sandbox", "team_id": TEAM_ID}
    return team | {"user": "towline", "user_id": BOT, "bot_id": BOT_ID, "is_enterprise_install": False}


@method("apps.connections.open", TIER_1)
def open_connection(state: State, args: Arguments) -> Json:
    state.delivery.tickets.add(ticket := secrets.token_hex(16))
    return {"url": f"ws{state.url.removeprefix('http')}/link?ticket={ticket}"}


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
    message = state.messages.whisper(channel, args["user"], content_of(args), args.get("thread_ts"))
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


@method("conversations.history", TIER_3)
def history(state: State, args: Arguments) -> Json:
    return _message_page(_within(_readable(state, args).top_level(), args)[::-1], args)


@method("conversations.replies", TIER_3)
def replies(state: State, args: Arguments) -> Json:
    channel = _readable(state, args)
    first = channel.message(args["ts"], "thread_not_found")
    page = _message_page(_within(channel.replies(first["ts"]), args), args)
    # Slack repeats the root at the head of every page.
    return page | {"messages": [_as_history(first, args), *page["messages"]]}


@method("conversations.info", TIER_3)
def channel_info(state: State, args: Arguments) -> Json:
    channel = state.workspace.channel(args["channel"])
    state.app.require(channel.scope("read"))
    return {"channel": channel.info()}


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


@method("users.info", TIER_4, "users:read")
def user_info(state: State, args: Arguments) -> Json:
    return {"user": state.workspace.person(args["user"]).info()}


@method("bots.info", TIER_3, "users:read")
def bot_info(state: State, args: Arguments) -> Json:
    for bot in state.workspace.people.values():
        if bot.bot_id == args["bot"]:
            return {"bot": {"id": bot.bot_id, "name": bot.name, "app_id": bot.app_id, "user_id": bot.id}}
    raise SlackError("bot_not_found")


@method("reactions.add", TIER_3, "reactions:write")
def add_reaction(state: State, args: Arguments) -> Json:
    state.messages.react(_joined(state, args["channel"]), args["timestamp"], BOT, args["name"])
    return {}


@method("reactions.remove", TIER_2, "reactions:write")
def remove_reaction(state: State, args: Arguments) -> Json:
    state.messages.react(_joined(state, args["channel"]), args["timestamp"], BOT, args["name"], add=False)
    return {}


@method("reactions.get", TIER_3, "reactions:read")
def get_reactions(state: State, args: Arguments) -> Json:
    message = _joined(state, args["channel"]).message(args["timestamp"])
    return {"type": "message", "channel": args["channel"], "message": _as_history(message, args)}


@method("views.publish", TIER_4)
def publish_view(state: State, args: Arguments) -> Json:
    manifest = state.app.manifest
    if manifest and not manifest["features"].get("app_home", {}).get("home_tab_enabled"):
        raise SlackError("not_enabled")
    user = state.workspace.person(args["user_id"]).id
    earlier = state.workspace.homes.get(user, {})
    _check_hash(earlier, args)
    view = state.workspace.homes[user] = state.new_view(args["view"], "home", earlier.get("id"))
    return {"view": view}


@method("views.open", TIER_4)
def open_view(state: State, args: Arguments) -> Json:
    trigger = _trigger(state, args)
    trigger.view = state.new_view(args["view"], "modal")
    state.workspace.modals[trigger.user] = [trigger.view]
    return {"view": trigger.view}


@method("views.push", TIER_4)
def push_view(state: State, args: Arguments) -> Json:
    trigger = _trigger(state, args)
    stack = state.workspace.modals.get(trigger.user, [])
    if not 0 < len(stack) < MAX_STACKED_VIEWS:
        raise SlackError("push_limit_reached" if stack else "not_found")
    trigger.view = state.new_view(args["view"], "modal")
    stack.append(trigger.view)
    return {"view": trigger.view}


@method("views.update", TIER_4)
def update_view(state: State, args: Arguments) -> Json:
    modals = [view for stack in state.workspace.modals.values() for view in stack]
    for view in (*modals, *state.workspace.homes.values()):
        if view["id"] == args["view_id"]:
            _check_hash(view, args)
            updated = state.new_view(args["view"], view["type"], view["id"])
            view.clear()
            view.update(updated)
            return {"view": view}
    raise SlackError("not_found")


@method("files.getUploadURLExternal", TIER_4, "files:write")
def start_upload(state: State, args: Arguments) -> Json:
    if not re.fullmatch(r"[1-9]\d*", str(args["length"])):
        raise SlackError("invalid_arguments", "length must be greater than 0")
    file_id, name = state.workspace.new_id("F"), args["filename"]
    link = f"https://{DOMAIN}.slack.com/files/{BOT}/{file_id}/{name}"
    file = {"id": file_id, "name": name, "title": name, "size": int(args["length"]), "user": BOT}
    state.workspace.files[file_id] = file | {"permalink": link, "url_private": link}
    return {"file_id": file_id, "upload_url": f"{state.url}/upload/{file_id}"}


@method("files.completeUploadExternal", TIER_4, "files:write")
def complete_upload(state: State, args: Arguments) -> Json:
    channel_id = args.get("channel_id") or args.get("channels")
    channel = _joined(state, channel_id) if channel_id else None
    files = []
    for entry in args["files"]:
        file = state.workspace.files.get(entry["id"])
        if file is None or file["id"] not in state.workspace.contents or "created" in file:
            raise SlackError("file_not_found")
        file |= {"title": entry.get("title") or file["name"], "created": int(time.time())}
        files.append(file)
    if channel:
        comment = {"text": args.get("initial_comment"), "blocks": args.get("blocks")}
        fields = content_of(comment) if any(comment.values()) else {"text": ""}
        fields |= {"subtype": "file_share", "files": files, "upload": True}
        state.messages.post(channel, BOT, fields, args.get("thread_ts"))
    return {"files": files}


@method("files.info", TIER_4, "files:read")
def file_info(state: State, args: Arguments) -> Json:
    if args["file"] not in state.workspace.files:
        raise SlackError("file_not_found")
    return {"file": state.workspace.files[args["file"]]}


def _joined(state: State, channel_id: str) -> Channel:
    channel = state.workspace.channel(channel_id)
    if BOT not in channel.members:
        raise SlackError("not_in_channel")
    return channel


def _destination(state: State, reference: str) -> Channel:
    """Posting, unlike every other method, also takes a channel's name or a user."""
    if reference in state.workspace.people:
        return state.workspace.direct(reference)
    named = {channel.name: channel.id for channel in state.workspace.channels.values()}
    channel = state.workspace.channel(named.get(reference.removeprefix("#"), reference))
    if channel.is_archived:
        raise SlackError("is_archived")
    return channel if "chat:write.public" in state.app.scopes else _joined(state, channel.id)


def _readable(state: State, args: Arguments) -> Channel:
    state.app.require(state.workspace.channel(args["channel"]).scope("history"))
    return _joined(state, args["channel"])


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


def _trigger(state: State, args: Arguments) -> Interaction:
    interaction = state.interactions.get(args["trigger_id"])
    if interaction is None:
        raise SlackError("invalid_trigger_id")
    if interaction.view is not None:
        raise SlackError("exchanged_trigger_id")
    if time.monotonic() - interaction.started > state.delivery.ack_seconds:
        raise SlackError("expired_trigger_id")
    return interaction


def _check_hash(view: Json, args: Arguments) -> None:
    if args.get("hash") and args["hash"] != view.get("hash"):
        raise SlackError("hash_conflict")


def _within(messages: list[Json], args: Arguments) -> list[Json]:
    try:
        oldest, latest = Decimal(args.get("oldest") or 0), Decimal(args.get("latest") or "Infinity")
    except InvalidOperation:
        raise SlackError("invalid_ts_oldest") from None
    edges = (oldest, latest) if args.flag("inclusive") else ()
    return [
        message for message in messages if oldest < (ts := Decimal(message["ts"])) < latest or ts in edges
    ]


def _as_history(message: Json, args: Arguments) -> Json:
    if "metadata" in message and not args.flag("include_all_metadata"):
        return message | {"metadata": {"event_type": message["metadata"]["event_type"]}}
    return message


def _message_page(messages: list[Json], args: Arguments) -> Json:
    page = _page("messages", messages, args, lambda message: message["ts"])
    more = bool(page["response_metadata"]["next_cursor"])
    return page | {"messages": [_as_history(message, args) for message in page["messages"]], "has_more": more}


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
