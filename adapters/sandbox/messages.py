"""Posting, editing and deleting, by anyone, with the events that Slack sends about each."""

import re
from typing import Any

from towline.adapters.sandbox.blocks import checked_blocks, nodes
from towline.adapters.sandbox.delivery import Delivery
from towline.adapters.sandbox.workspace import BOT, PLURALS, Channel, Json, SlackError, Workspace

MAX_TEXT_CHARS = 4_000

_GROUP_MENTION = re.compile(r"<!(channel|here|everyone|subteam)\b")
_BARE_GROUP_MENTION = re.compile(r"(?<![\w@])@(channel|here|everyone)\b")


def content_of(given: Json) -> Json:
    """The text, blocks and attachments that an app sent, checked."""
    text = str(given.get("text") or "")
    blocks = given.get("blocks")
    if markdown := given.get("markdown_text"):
        if text or blocks:
            raise SlackError("markdown_text_conflict")
        blocks = [{"type": "markdown", "text": markdown}]
    if not (text or blocks or given.get("attachments")):
        raise SlackError("no_text")
    if len(text) > MAX_TEXT_CHARS:
        raise SlackError("msg_too_long")
    content: Json = {"text": text}
    if blocks:
        content["blocks"] = checked_blocks(blocks)
    if given.get("attachments"):
        content["attachments"] = given["attachments"]
    return content


def words(shown: Json) -> str:
    """All that a person reads in a message or a view, a line for each piece, still escaped."""
    parts = [shown.get("title"), shown.get("blocks") or {"text": shown.get("text")}, shown.get("attachments")]
    dialogs = {id(node) for owner in nodes(parts) for node in nodes(owner.get("confirm"))}
    return "\n".join(
        node[key]
        for node in nodes(parts)
        for key in ("title", "text")
        if isinstance(node.get(key), str) and id(node) not in dialogs
    )


def pings(message: Json) -> list[str]:
    """The groups that a message would notify: `channel`, `here`, `everyone` or `subteam`."""
    found = []
    for node in nodes(message):
        kind, text = node.get("type"), node.get("text")
        if kind in ("broadcast", "usergroup"):
            found.append(node.get("range", "subteam"))
        if isinstance(text, str) and kind in ("message", "mrkdwn", "markdown"):
            found += _GROUP_MENTION.findall(text)
            if kind == "mrkdwn" and not node.get("verbatim"):
                found += _BARE_GROUP_MENTION.findall(text)
    return found


class Messages:
    def __init__(self, workspace: Workspace, delivery: Delivery) -> None:
        self._workspace = workspace
        self._delivery = delivery

    def post(
        self, channel: Channel, user: str, fields: Json, thread_ts: str | None = None, broadcast: bool = False
    ) -> Json:
        author = self._workspace.person(user)
        message = {"type": "message", "user": user, "ts": self._workspace.new_ts(), "team": author.team_id}
        stored: Json = message | fields
        if author.bot_id:
            stored |= {"bot_id": author.bot_id, "app_id": author.app_id}
            if "username" in fields:
                stored["subtype"] = "bot_message"
                del stored["user"]
            else:
                stored["bot_profile"] = {"id": author.bot_id, "app_id": author.app_id, "name": author.name}
        else:
            stored |= {"user_team": author.team_id, "source_team": author.team_id}
        # Slack puts a reply to a message that is gone into the channel, without a word.
        if parent := channel.messages.get(thread_ts or ""):
            root = channel.messages[parent.get("thread_ts") or parent["ts"]]
            stored["thread_ts"] = root["thread_ts"] = root["ts"]
            root |= {"reply_count": root.get("reply_count", 0) + 1, "latest_reply": stored["ts"]}
            if broadcast:
                stored |= {"subtype": "thread_broadcast", "root": dict(root)}
        channel.messages[stored["ts"]] = stored
        self._tell(channel, stored)
        if re.search(f"<@{BOT}[|>]", stored["text"]) and user != BOT and channel.kind != "im":
            self._tell(channel, stored | {"type": "app_mention"})
        return stored

    def post_ephemeral(
        self, channel: Channel, recipient: str, content: Json, thread_ts: str | None = None
    ) -> Json:
        """An ephemeral message, which no event or history shows."""
        message = {"type": "message", "user": BOT, "ts": self._workspace.new_ts(), **content}
        message |= {"channel": channel.id, "recipient": recipient}
        if thread_ts:
            message["thread_ts"] = thread_ts
        self._workspace.ephemerals.append(message)
        return message

    def edit(self, channel: Channel, ts: str, changes: Json) -> Json:
        """A change to None removes the field."""
        message = channel.message(ts)
        previous = dict(message)
        message |= changes | {"edited": {"user": message.get("user", BOT), "ts": self._workspace.new_ts()}}
        for key in [key for key, value in message.items() if value is None]:
            del message[key]
        self._tell_change(channel, "message_changed", message=message, previous_message=previous)
        return message

    def delete(self, channel: Channel, ts: str) -> None:
        previous = channel.message(ts)
        if previous.get("reply_count"):
            kept = {key: previous[key] for key in ("type", "ts", "thread_ts", "reply_count", "latest_reply")}
            gone = {"subtype": "tombstone", "text": "This message was deleted.", "user": "USLACKBOT"}
            tombstone = channel.messages[ts] = kept | gone | {"hidden": True}
            self._tell_change(channel, "message_changed", message=tombstone, previous_message=previous)
            return
        del channel.messages[ts]
        if root := channel.messages.get(previous.get("thread_ts", "")):
            root["reply_count"] -= 1
        self._tell_change(channel, "message_deleted", deleted_ts=ts, previous_message=previous)

    def react(self, channel: Channel, ts: str, user: str, name: str, *, add: bool = True) -> None:
        message = channel.message(ts)
        users = {reaction["name"]: reaction["users"] for reaction in message.get("reactions", [])}
        if (user in users.get(name, [])) == add:
            raise SlackError("already_reacted" if add else "no_reaction")
        users[name] = sorted({user} ^ set(users.get(name, [])))
        message["reactions"] = [
            {"name": n, "users": who, "count": len(who)} for n, who in users.items() if who
        ]
        if not message["reactions"]:
            del message["reactions"]
        if BOT in channel.members:
            item = {"type": "message", "channel": channel.id, "ts": ts}
            event = {"user": user, "reaction": name, "item": item, "event_ts": self._workspace.new_ts()}
            self._delivery.emit({"type": "reaction_added" if add else "reaction_removed", **event})

    def join(self, channel: Channel, user: str) -> None:
        if user not in channel.members:
            channel.members.add(user)
            if BOT in channel.members:
                event = {"user": user, "channel": channel.id, "event_ts": self._workspace.new_ts()}
                self._delivery.emit({"type": "member_joined_channel", "channel_type": "C", **event})

    def _tell_change(self, channel: Channel, subtype: str, **fields: Any) -> None:
        ts = self._workspace.new_ts()
        self._tell(channel, {"type": "message", "subtype": subtype, "hidden": True, "ts": ts, **fields})

    def _tell(self, channel: Channel, event: Json) -> None:
        if BOT not in channel.members:
            return
        event = event | {"channel": channel.id, "event_ts": event["ts"]}
        if event["type"] == "app_mention":
            self._delivery.emit(event)
        else:
            subscription = f"message.{PLURALS[channel.kind]}"
            self._delivery.emit(event | {"channel_type": channel.kind}, subscription)
