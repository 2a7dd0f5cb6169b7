"""What the sandbox's workspace holds: people, channels, and messages in Slack's own shapes."""

import mimetypes
import time
from dataclasses import dataclass, field
from itertools import count
from typing import Any

Json = dict[str, Any]

TEAM_ID = "T0SANDBOX"
OTHER_TEAM_ID = "T0PARTNER"
DOMAIN = "sandbox"
APP_ID = "A0TOWLINE"

BOT = "U0TOWLINE"
BOT_ID = "B0TOWLINE"
ADMIN = "U0ADMIN"
MEMBER = "U0MEMBER"
TEAMMATE = "U0TEAMMATE"
GUEST = "U0GUEST"
OUTSIDER = "U0OUTSIDER"
OTHER_BOT = "U0OTHERBOT"

TEAM_CHANNEL = "C0AGENTS"
OTHER_CHANNEL = "C0OTHER"
UNJOINED_CHANNEL = "C0GENERAL"

PLURALS = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
"""How scopes and event subscriptions name each kind of conversation."""


class SlackError(Exception):
    """What Slack answers with `ok: false`."""

    def __init__(self, code: str, *messages: str, **fields: Any) -> None:
        super().__init__(": ".join((code, *messages)))
        self.reason = " ".join(messages) or code
        self.body: Json = {"ok": False, "error": code, **fields}
        if messages:
            self.body["response_metadata"] = {"messages": [f"[ERROR] {message}" for message in messages]}


@dataclass
class Person:
    id: str
    name: str
    team_id: str = TEAM_ID
    tz: str = "UTC"
    is_admin: bool = False
    is_owner: bool = False
    is_restricted: bool = False
    is_ultra_restricted: bool = False
    deleted: bool = False
    bot_id: str | None = None
    app_id: str | None = None

    @property
    def handle(self) -> str:
        return self.name.lower().replace(" ", ".")

    def info(self) -> Json:
        flags = ("is_admin", "is_owner", "is_restricted", "is_ultra_restricted", "deleted")
        bot = {"bot_id": self.bot_id, "api_app_id": self.app_id} if self.bot_id else {}
        return {
            "id": self.id,
            "team_id": self.team_id,
            "name": self.handle,
            "real_name": self.name,
            "tz": self.tz,
            "is_bot": self.bot_id is not None,
            "is_app_user": False,
            "is_stranger": False,
            "profile": {"real_name": self.name, "display_name": self.name, "team": self.team_id, **bot},
            **{flag: getattr(self, flag) for flag in flags},
        }


@dataclass
class Channel:
    id: str
    name: str
    members: set[str]
    kind: str = "channel"
    """As in an event's `channel_type`: `channel`, `group` (private) or `im`."""
    is_archived: bool = False
    is_ext_shared: bool = False
    messages: dict[str, Json] = field(default_factory=dict)
    """By `ts`, oldest first, replies included."""

    def scope(self, right: str) -> str:
        return f"{PLURALS[self.kind]}:{right}"

    def info(self) -> Json:
        if self.kind == "im":
            return {"id": self.id, "is_im": True, "is_archived": False, "user": min(self.members - {BOT})}
        return {
            "id": self.id,
            "name": self.name,
            "name_normalized": self.name,
            "is_channel": True,
            "is_im": False,
            "is_mpim": False,
            "is_private": self.kind == "group",
            "is_archived": self.is_archived,
            "is_member": BOT in self.members,
            "is_ext_shared": self.is_ext_shared,
            "context_team_id": TEAM_ID,
        }

    def message(self, ts: str, missing: str = "message_not_found") -> Json:
        if ts not in self.messages:
            raise SlackError(missing)
        return self.messages[ts]

    def replies(self, ts: str) -> list[Json]:
        return [reply for reply in self.messages.values() if reply.get("thread_ts") == ts != reply["ts"]]

    def top_level(self) -> list[Json]:
        return [
            message
            for message in self.messages.values()
            if message.get("thread_ts", message["ts"]) == message["ts"]
            or message.get("subtype") == "thread_broadcast"
        ]


class Workspace:
    def __init__(self) -> None:
        people = [
            Person(BOT, "Towline", bot_id=BOT_ID, app_id=APP_ID),
            Person(ADMIN, "Operator", is_admin=True),
            Person(MEMBER, "Member"),
            Person(TEAMMATE, "Teammate"),
            Person(GUEST, "Guest", is_restricted=True),
            Person(OUTSIDER, "Partner", team_id=OTHER_TEAM_ID, is_admin=True),
            Person(OTHER_BOT, "Other bot", bot_id="B0OTHERBOT", app_id="A0OTHERBOT"),
        ]
        self.thread_statuses: dict[tuple[str, str], str] = {}
        """Each session's status, by its channel and thread."""
        self.people = {person.id: person for person in people}
        channels = [
            Channel(TEAM_CHANNEL, "agents", set(self.people)),
            Channel(OTHER_CHANNEL, "other", {BOT, ADMIN, MEMBER, TEAMMATE}),
            Channel(UNJOINED_CHANNEL, "general", {ADMIN, MEMBER, TEAMMATE}),
        ]
        self.channels = {channel.id: channel for channel in channels}
        self.ephemerals: list[Json] = []
        """Each also has `channel` and `recipient`."""
        self.files: dict[str, Json] = {}
        self.contents: dict[str, bytes] = {}
        self.homes: dict[str, Json] = {}
        self.modals: dict[str, list[Json]] = {}
        """Each person's stack of open views."""
        self._ids = count(1)
        self._last_micros = 0

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._ids):09d}"

    def new_ts(self) -> str:
        self._last_micros = max(self._last_micros + 1, time.time_ns() // 1000)
        return "{}.{:06d}".format(*divmod(self._last_micros, 1_000_000))

    def new_file(self, name: str, size: int, user: str, url: str) -> Json:
        """`url` is the sandbox's own, which stands for Slack's file host."""
        file_id = self.new_id("F")
        self.files[file_id] = {
            "id": file_id,
            "name": name,
            "title": name,
            "mimetype": mimetypes.guess_type(name)[0] or "text/plain",
            "size": size,
            "user": user,
            "permalink": f"https://{DOMAIN}.slack.com/files/{user}/{file_id}/{name}",
            "url_private": f"{url}/files-pri/{file_id}",
        }
        return self.files[file_id]

    def person(self, user: str) -> Person:
        if user not in self.people:
            raise SlackError("user_not_found")
        return self.people[user]

    def channel(self, channel_id: str) -> Channel:
        """A channel that the bot can see."""
        channel = self.channels.get(channel_id)
        if channel is None or (channel.kind != "channel" and BOT not in channel.members):
            raise SlackError("channel_not_found")
        return channel

    def direct(self, user: str) -> Channel:
        """The conversation between a person and the bot."""
        channel_id = f"D{self.person(user).id[1:]}"
        return self.channels.setdefault(channel_id, Channel(channel_id, "directmessage", {BOT, user}, "im"))
