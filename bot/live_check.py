"""Tries each kind of message against the real Slack, reads it back and removes it."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

from towline.bot import files, manifest
from towline.bot.client import FAILURES, code_of, method_of
from towline.bot.context import Bot
from towline.bot.sender import REACTIONS
from towline.bot.slack_errors import BAD_BLOCKS, advice
from towline.bot.ui.blocks import Block, actions, button, context, section, table
from towline.core.base.errors import TowlineError
from towline.core.conversation.outbox.connection import SlackFinding
from towline.core.conversation.threads.mirror import versions

Json = dict[str, Any]

INTRODUCTION = "Towline is checking this Slack app. These messages will be removed in a moment."
USERNAME = "doctor@towline:000000"
METADATA_TYPE = "towline_check"
FILE_CONTENT = b"Towline is checking that it can send and read files.\n"

_POINTS = [{"label": "North", "value": 2}, {"label": "South", "value": 1}]
_CHART = {"type": "bar", "series": [{"name": "Sample", "data": _POINTS}]}
_SAMPLES: dict[str, tuple[list[Block], str]] = {
    "buttons": (
        [section("A *notice*."), context("A note."), actions(button("A button", "command", text="help"))],
        "Notices are sent as plain text, without buttons.",
    ),
    "markdown": (
        [{"type": "markdown", "text": "## A heading\n\n| A | B |\n|---|---|\n| 1 | 2 |\n\n```\ncode\n```"}],
        "Agents' posts are sent in Slack's older format, and a table in one shows its pipes.",
    ),
    "table": ([table(["Region", "Sales"], [["North", "2"]])[0]], "Answers show as aligned text."),
    "chart": (
        [
            {
                "type": "data_visualization",
                "title": "A chart",
                "chart": _CHART | {"axis_config": {"categories": ["North", "South"]}},
            }
        ],
        "Charts are sent as pictures.",
    ),
    "task card": (
        [{"type": "task_card", "task_id": "check", "title": "A task", "status": "in_progress"}],
        "Running tasks show as ordinary blocks.",
    ),
}
"""Each kind of block, and what happens where Slack does not take it."""


class _Differs(Exception):
    """Slack took a call, and did not do all that was asked."""


async def check(bot: Bot, channel: str, user: str | None) -> list[SlackFinding]:
    return await _Check(bot, channel, user or min(bot.settings.operator_ids, default=None)).run()


class _Check:
    def __init__(self, bot: Bot, channel: str, user: str | None) -> None:
        self._bot, self._client, self._channel, self._user = bot, bot.client, channel, user
        self._findings: list[SlackFinding] = []
        self._removals: list[Callable[[], Awaitable[object]]] = []
        self._root: str | None = None

    async def run(self) -> list[SlackFinding]:
        await self._try("scopes", self._scopes)
        try:
            await self._try("post", self._open_thread)
            if self._root:
                await self._try_in_the_thread()
        finally:
            # It must also happen if the caller hangs up.
            await asyncio.shield(self._try("remove", self._remove))
        return self._findings

    async def _try_in_the_thread(self) -> None:
        await self._try("name", self._name, "Agents' posts show under the app's name.")
        await self._try("metadata", self._metadata, "After a time-out, a post is recognised by its words.")
        await self._try("events", self._events)
        await self._try("edit", self._edit)
        await self._try("reactions", self._reactions, "People do not see that a reply was delivered or read.")
        await self._try("validate", self._validate, "Only posting shows whether Slack takes a block.")
        for kind, (blocks, fallback) in _SAMPLES.items():
            await self._try(kind, partial(self._blocks, blocks), fallback)
        await self._try("files", self._files)
        if self._user is None:
            words = "Private messages were not tried. Add --slack-user with your Slack user id."
            self._note("private", "note", words)
            return
        await self._try("direct", self._direct)
        for kind in ("buttons", "table", "chart"):
            blocks, fallback = _SAMPLES[kind]
            await self._try(f"private {kind}", partial(self._ephemeral, blocks), fallback)

    async def _try(self, name: str, step: Callable[[], Awaitable[str]], fallback: str | None = None) -> None:
        """What has a fallback is only a note when it fails."""
        try:
            self._note(name, "ok", await step())
            return
        except FAILURES as error:
            code, method = code_of(error), method_of(error)
            cause = f"Slack refused it ({code})." if code in BAD_BLOCKS else advice(code, None, method)
        except (_Differs, TowlineError) as error:
            cause = str(error)
        self._note(name, "note" if fallback else "fault", f"{cause} {fallback or ''}".strip())

    def _note(self, name: str, status: Literal["ok", "note", "fault"], message: str) -> None:
        self._findings.append(SlackFinding(check=name, status=status, message=message))

    async def _post(self, channel: str, **fields: Any) -> Json:
        answer = await self._client.chat_postMessage(channel=channel, text=INTRODUCTION, **fields)
        posted = {"channel": answer["channel"], "ts": answer["ts"]}
        self._removals.append(partial(self._client.chat_delete, **posted))
        return posted

    async def _thread(self) -> list[Json]:
        assert self._root
        answer = await self._client.conversations_replies(
            channel=self._channel, ts=self._root, include_all_metadata=True
        )
        return list(answer["messages"])

    async def _read_back(self, ts: str | None) -> Json:
        for message in await self._thread():
            if message["ts"] == ts:
                return message
        raise _Differs("Slack took the post, and its history does not have it.")

    async def _scopes(self) -> str:
        if (granted := await self._bot.identify()) is None:
            return "Slack does not name the token's scopes, so the checks below must show them."
        if missing := sorted(set(manifest.scopes()) - set(granted)):
            raise _Differs(f"{advice('missing_scope')} Missing: {', '.join(missing)}.")
        return "The token has every scope in the manifest."

    async def _open_thread(self) -> str:
        metadata = {"event_type": METADATA_TYPE, "event_payload": {"key": "check"}}
        posted = await self._post(
            self._channel, username=USERNAME, icon_emoji=":robot_face:", metadata=metadata
        )
        self._root = posted["ts"]
        await self._read_back(self._root)
        return "A message was posted and read back."

    async def _name(self) -> str:
        if (await self._read_back(self._root)).get("username") != USERNAME:
            raise _Differs("Slack dropped the post's user name.")
        return "A post shows its agent's name."

    async def _metadata(self) -> str:
        if not ((await self._read_back(self._root)).get("metadata") or {}).get("event_payload"):
            raise _Differs("Slack dropped the post's metadata.")
        return "A post keeps its metadata."

    async def _events(self) -> str:
        deadline = time.monotonic() + self._bot.config.timeout_seconds / 2
        mirrored = partial(versions, channel=self._channel, stamps=[str(self._root)])
        while not await self._bot.store.read(mirrored):
            if time.monotonic() > deadline:
                raise _Differs(
                    "Slack did not tell this server of the post. Check the app's Event Subscriptions, and "
                    "that no other server uses this app."
                )
            await asyncio.sleep(0.1)
        return "Slack tells this server of new messages."

    async def _edit(self) -> str:
        edited = f"{INTRODUCTION} This one was edited."
        await self._client.chat_update(channel=self._channel, ts=str(self._root), text=edited)
        if (await self._read_back(self._root)).get("text") != edited:
            raise _Differs("Slack took an edit, and still shows the old words.")
        return "A post was edited in place."

    async def _reactions(self) -> str:
        for name in REACTIONS.values():
            await self._client.reactions_add(channel=self._channel, timestamp=str(self._root), name=name)
        return "Slack took the reactions for delivered, read and refused."

    async def _validate(self) -> str:
        refused = []
        for kind, (blocks, _) in _SAMPLES.items():
            try:
                await self._client.api_call("blocks.validate", data={"blocks": json.dumps(blocks)})
            except FAILURES as error:
                if code_of(error) not in BAD_BLOCKS:
                    raise
                refused.append(kind)
        if refused:
            raise _Differs(f"blocks.validate refuses: {', '.join(refused)}.")
        return "blocks.validate accepts every kind of block."

    async def _blocks(self, blocks: list[Block]) -> str:
        posted = await self._post(self._channel, thread_ts=self._root, blocks=blocks)
        shown = await self._read_back(posted["ts"])
        kinds = {
            block["type"]
            for holder in (shown, *shown.get("attachments", []))
            for block in holder.get("blocks", [])
        }
        # Slack stores Markdown as the blocks that it makes of it, and may file a table as an attachment.
        if not kinds or {block["type"] for block in blocks} - kinds - {"markdown"}:
            raise _Differs("Slack took the post, and dropped its blocks. Towline cannot notice that.")
        await self._client.chat_update(**posted, text=INTRODUCTION, blocks=blocks)
        return "It was posted, read back and edited."

    async def _files(self) -> str:
        file_id = await files.hand_over(self._bot, "check.txt", FILE_CONTENT)
        await self._client.files_completeUploadExternal(
            files=[{"id": file_id}], channel_id=self._channel, thread_ts=self._root
        )
        self._removals.append(partial(self._remove_file, file_id))
        if await files.download(self._bot, file_id) != FILE_CONTENT:
            raise _Differs("A file came back changed.")
        return "A file was attached and read back."

    async def _direct(self) -> str:
        posted = await self._post(str(self._user))
        await self._client.chat_update(**posted, text=f"{INTRODUCTION} This one was edited.")
        return "A direct message was sent and edited."

    async def _ephemeral(self, blocks: list[Block]) -> str:
        await self._client.chat_postEphemeral(
            channel=self._channel, user=str(self._user), text=INTRODUCTION, blocks=blocks
        )
        return "Slack took it. It cannot be read back, so look for it in the channel."

    async def _remove_file(self, file_id: str) -> None:
        for message in await self._thread():
            if any(file.get("id") == file_id for file in message.get("files", [])):
                await self._client.chat_delete(channel=self._channel, ts=message["ts"])
        await self._client.files_delete(file=file_id)

    async def _remove(self) -> str:
        failures = []
        for removal in reversed(self._removals):
            try:
                await removal()
            except FAILURES as error:
                failures.append(code_of(error))
        if failures:
            raise _Differs(f"{len(failures)} of the check's messages remain ({failures[0]}). Delete them.")
        return "The check's messages were removed."
