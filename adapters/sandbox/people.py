"""Acting as the people of the workspace, and seeing what each of them sees.

A message here is Slack's own object plus `channel`. Each action returns once the app has acknowledged it.
"""

import html
import re
from collections.abc import Awaitable, Callable
from typing import Any

from towline.adapters.sandbox.blocks import nodes
from towline.adapters.sandbox.interactions import Interactions, controls
from towline.adapters.sandbox.methods.chat import permalink
from towline.adapters.sandbox.state import Interaction, State
from towline.adapters.sandbox.workspace import (
    ADMIN,
    BOT,
    MEMBER,
    TEAM_CHANNEL,
    Channel,
    Json,
    Person,
    SlackError,
)

_TYPED = re.compile(
    r"(?P<markup><[@#!][^<>\s]+>)|(?P<link>https?://[^\s<>]+)|(?<!\S)@(?P<name>[\w.]*\w)|[&<>]"
)


class People:
    def __init__(self, state: State) -> None:
        self.state = state
        self.workspace = state.workspace
        self.interactions = Interactions(state)
        self.dashboard_link: Callable[[str], Awaitable[str]] | None = None
        """For the page's Dashboard button: makes a fresh link with a user's rights."""

    async def say(
        self,
        text: str,
        user: str = MEMBER,
        channel: str = TEAM_CHANNEL,
        *,
        thread_ts: str | None = None,
        broadcast: bool = False,
        **fields: Any,
    ) -> Json:
        """Type a message. `fields` go in as they are: `blocks`, `files`, or a bot's `username`."""
        if "files" in fields:
            fields["subtype"] = "file_share"
        fields["text"] = self._typed(text)
        message = self.state.messages.post(self._channel(channel), user, fields, thread_ts, broadcast)
        await self.state.delivery.settle()
        return message | {"channel": channel}

    async def reply(self, to: Json, text: str, user: str = MEMBER, **fields: Any) -> Json:
        return await self.say(text, user, to["channel"], thread_ts=to["ts"], **fields)

    def upload(self, name: str, content: bytes, user: str = MEMBER) -> Json:
        """A file to put in a message's `files`."""
        file = self.workspace.new_file(name, len(content), user, self.state.url)
        self.workspace.contents[file["id"]] = content
        return file

    async def edit(self, message: Json, text: str) -> None:
        self.state.messages.edit(
            self._channel(message["channel"]), message["ts"], {"text": self._typed(text)}
        )
        await self.state.delivery.settle()

    async def delete(self, message: Json) -> None:
        self.state.messages.delete(self._channel(message["channel"]), message["ts"])
        await self.state.delivery.settle()

    async def react(self, message: Json, name: str, user: str = MEMBER) -> None:
        self.state.messages.react(self._channel(message["channel"]), message["ts"], user, name)
        await self.state.delivery.settle()

    async def invite(self, channel: str, user: str = BOT) -> None:
        self.state.messages.join(self._channel(channel), user)
        await self.state.delivery.settle()

    def remove(self, channel: str, user: str = BOT) -> None:
        self._channel(channel).members.discard(user)

    def add_person(self, user: str, name: str, **flags: Any) -> None:
        """Add someone to the workspace and the team channel. `flags` are those of `Person`."""
        self.workspace.people[user] = Person(user, name, **flags)
        self._channel(TEAM_CHANNEL).members.add(user)

    async def change_person(self, user: str, **flags: Any) -> None:
        person = self.workspace.person(user)
        vars(person).update(flags)
        self.state.delivery.emit({"type": "user_change", "user": person.info()})
        await self.state.delivery.settle()

    def add_channel(self, channel: str, name: str, members: set[str], *, private: bool = False) -> None:
        self.workspace.channels[channel] = Channel(channel, name, members, "group" if private else "channel")

    async def share_channel(self, channel: str) -> None:
        """Share it with the other organisation, through Slack Connect."""
        self._channel(channel).is_ext_shared = True
        self.state.delivery.emit({"type": "channel_shared", "channel": channel})
        await self.state.delivery.settle()

    def direct(self, user: str) -> str:
        """The id of a person's conversation with the bot."""
        return self.workspace.direct(user).id

    async def command(self, line: str, user: str = ADMIN, channel: str = TEAM_CHANNEL) -> Interaction:
        """Type a slash command, such as `/towline budget set 100`."""
        name, _, text = line.partition(" ")
        if self.state.app.feature("slash_commands", "command", name).get("should_escape"):
            text = self._typed(text, with_names=True)
        return await self.interactions.command(user, self._channel(channel), name, text)

    async def click(self, shown: Json, label: str, user: str = ADMIN, *, nth: int = 0) -> Interaction:
        """Click a button or menu item, by label, action id or value, in a message or view, and confirm."""
        matches = [
            (block_id, action)
            for block_id, action in controls(shown)
            for item in [action.get("selected_option", action)]
            if label in (item["text"]["text"], action.get("action_id"), item.get("value"))
        ]
        if len(matches) <= nth:
            raise SlackError("not_found", f"nothing to click for {label!r} among {self.labels(shown)}")
        return await self.interactions.click(user, shown, *matches[nth])

    async def submit(
        self, values: Json | None = None, user: str = ADMIN, view: Json | None = None
    ) -> Interaction:
        """Submit a person's open modal. `values` are keyed by an input's block id, action id or label."""
        view = view or self.modal(user)
        if view is None:
            raise SlackError("not_found", f"{user} has no modal open")
        return await self.interactions.submit(user, view, values or {})

    def close_modal(self, user: str = ADMIN) -> None:
        del self.workspace.modals.get(user, [])[-1:]

    async def shortcut(self, message: Json, callback_id: str, user: str = ADMIN) -> Interaction:
        return await self.interactions.shortcut(user, message, callback_id)

    def thread_status(self, message: Json) -> str | None:
        """What the app last set for the message's thread."""
        root = message.get("thread_ts") or message["ts"]
        return self.workspace.thread_statuses.get((message["channel"], root))

    async def stop_session(self, message: Json, user: str = ADMIN) -> None:
        """Press Slack's own Stop button in the message's thread."""
        where = {"channel": message["channel"], "thread_ts": message.get("thread_ts", message["ts"])}
        event = {"type": "agent_session_stopped", "user": user, "event_ts": self.workspace.new_ts()}
        self.state.delivery.emit(event | where)
        await self.state.delivery.settle()

    async def open_home(self, user: str = ADMIN, tab: str = "home") -> None:
        event: Json = {"type": "app_home_opened", "user": user, "channel": self.direct(user), "tab": tab}
        if user in self.workspace.homes:
            event["view"] = self.workspace.homes[user]
        self.state.delivery.emit(event | {"event_ts": self.workspace.new_ts()})
        await self.state.delivery.settle()

    def messages(self, channel: str = TEAM_CHANNEL) -> list[Json]:
        """Every message of a channel, replies included, oldest first."""
        return [message | {"channel": channel} for message in self._channel(channel).messages.values()]

    def replies(self, root: Json) -> list[Json]:
        channel = self._channel(root["channel"])
        return [message | {"channel": channel.id} for message in channel.replies(root["ts"])]

    def ephemerals(self, user: str = ADMIN) -> list[Json]:
        return [dict(message) for message in self.workspace.ephemerals if message["recipient"] == user]

    def private(self, user: str = ADMIN) -> list[Json]:
        """What only this person sees: ephemeral and direct messages, oldest first."""
        return sorted(self.ephemerals(user) + self.messages(self.direct(user)), key=lambda seen: seen["ts"])

    def home(self, user: str = ADMIN) -> Json | None:
        return dict(self.workspace.homes.get(user, {})) or None

    def modal(self, user: str = ADMIN) -> Json | None:
        return next((dict(view) for view in self.workspace.modals.get(user, [])[-1:]), None)

    def file(self, file_id: str) -> bytes:
        return self.workspace.contents[file_id]

    @staticmethod
    def permalink(message: Json) -> str:
        return permalink(message["channel"], message)

    @staticmethod
    def labels(shown: Json) -> list[str]:
        """What can be clicked in a message or view."""
        return [action.get("selected_option", action)["text"]["text"] for _, action in controls(shown)]

    @staticmethod
    def blocks(shown: Json, kind: str) -> list[Json]:
        """The blocks or elements of one type, such as `button` or `table`."""
        return [node for node in nodes(shown.get("blocks")) if node.get("type") == kind]

    def _channel(self, channel: str) -> Channel:
        if channel not in self.workspace.channels:
            raise SlackError("channel_not_found")
        return self.workspace.channels[channel]

    def _typed(self, text: str, *, with_names: bool = False) -> str:
        """Typed text as Slack sends it: escaped, with links and `@names` marked. `<@U1>` passes as it is."""
        people = {person.handle: person for person in self.workspace.people.values()}

        def mark(match: re.Match[str]) -> str:
            if person := people.get((match["name"] or "").lower()):
                return f"<@{person.id}|{person.handle}>" if with_names else f"<@{person.id}>"
            escaped = match["markup"] or html.escape(match[0], quote=False)
            return f"<{escaped}>" if match["link"] else escaped

        return _TYPED.sub(mark, text)
