"""Takes each request from Slack once, finds out who is asking, and sees that they get an answer."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import structlog
from pydantic import ValidationError

from towline.bot.background import cancel
from towline.bot.client import FAILURES, code_of
from towline.bot.context import Bot, name_of
from towline.bot.message_text import words_of
from towline.bot.text import storable, unescape
from towline.bot.ui import commands
from towline.bot.ui.areas.memory import open_decision_form
from towline.bot.ui.areas.shortcut import open_task_form
from towline.bot.ui.areas.stops import stop_thread
from towline.bot.ui.blocks import modal, paragraphs, summary
from towline.bot.ui.home import Homes
from towline.bot.ui.interaction import Interaction, Reply, Responder, refusal, refusal_words, said
from towline.bot.ui.responders import DirectResponder, EphemeralResponder, HeldReply, UrlResponder
from towline.bot.ui.routes import Fields, Handler
from towline.bot.ui.stored_requests import StoredRequests
from towline.core.base.errors import Invalid, TowlineError, Unavailable
from towline.core.conversation import slack_cache

log = structlog.get_logger()

Json = dict[str, Any]
Work = Callable[[Interaction], Coroutine[Any, Any, Reply | None]]

HOLD_SECONDS = 1
FORM_SECONDS = 2.2
"""A dialog can show an outcome only in its acknowledgement, which Slack wants within 3 s."""
FINISH_SECONDS = 2
MAX_NAMED_MENTIONS = 10

_UNNAMED_MENTION = re.compile(r"<@([UW][A-Z0-9_]+)>")
_SHORTCUTS = {"make_task": open_task_form, "make_decision": open_decision_form}
_OLD_CONTROL = "This button is no longer in use, so nothing changed. `/towline help` lists the commands."


class Who(NamedTuple):
    user: str
    team: str | None
    channel: str | None


class RequestHandler:
    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.homes = Homes(bot)
        self._running: set[asyncio.Task[Any]] = set()
        self._in_hand: set[str] = set()
        self._stored = StoredRequests(bot)

    async def take(self, kind: str, body: Json) -> None:
        """Store a command, mention or click, and begin on it. Once this returns it may be acknowledged."""

        async def store_and_begin() -> None:
            await self._resume(await self._stored.add(kind, body), kind, body)

        if kind != "mention" or body.get("user"):
            # If Slack hangs up meanwhile, what was stored must still be answered.
            await asyncio.shield(self.start(store_and_begin()))

    async def recover(self) -> None:
        await self._stored.recover(self._resume)

    async def _resume(self, request_id: str, kind: str, body: Json) -> None:
        """It waits briefly, so that quick requests take effect in the order in which they came."""
        handlers = {
            "command": self.command,
            "mention": self.mention,
            "click": self.click,
            "session_stop": self.session_stop,
            "form": self._late_form,
        }
        work = self.start(self._stored.answer(request_id, handlers[kind](body)))
        await asyncio.wait([work], timeout=HOLD_SECONDS)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def finish(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=FINISH_SECONDS)
            await cancel(list(self._running))

    async def command(self, body: Json) -> None:
        user, text, channel = body["user_id"], body.get("text") or "", body.get("channel_id", "")
        url, trigger_id = body.get("response_url"), body.get("trigger_id")
        await self._serve(
            UrlResponder(self.bot, user, url) if url else EphemeralResponder(self.bot, user, channel, None),
            Who(user, body.get("team_id"), channel or None),
            lambda interaction: self._run(interaction, text),
            once=trigger_id and (trigger_id, url, text),
            trigger_id=trigger_id,
        )

    async def mention(self, event: Json) -> None:
        """Only a person's new message that begins with the mention is a command."""
        if self.bot.user_id is None:
            await self.bot.identify()
        if event.get("edited") or (event.get("bot_id") and not await self.bot.is_person(event)):
            return
        addressed = re.match(rf"\s*<@{self.bot.user_id}(?:\|[^>]*)?>(.*)", event.get("text") or "", re.DOTALL)
        if addressed:
            user, channel, thread_ts = event["user"], event["channel"], event.get("thread_ts")
            await self._serve(
                EphemeralResponder(self.bot, user, channel, thread_ts),
                Who(user, event.get("user_team") or event.get("team"), channel),
                lambda interaction: self._run(interaction, addressed[1]),
                once=(channel, event["ts"]),
                thread_ts=thread_ts,
                mention_ts=event["ts"],
            )

    async def click(self, body: Json) -> None:
        user, action, container = body["user"]["id"], body["actions"][0], body.get("container") or {}
        thread_ts, trigger_id = container.get("thread_ts"), body.get("trigger_id")
        responder: Responder = HeldReply()
        if url := body.get("response_url"):
            # A thread's root is clicked in the channel, where an answer in the thread would not be seen.
            answer_in = None if thread_ts == container.get("message_ts") else thread_ts
            responder = UrlResponder(self.bot, user, url, answer_in, bool(container.get("is_ephemeral")))
        handler = commands.routes.clicks.get(action.get("action_id", "").partition("#")[0])
        interaction = await self._serve(
            responder,
            _who(body),
            lambda interaction: _apply(handler, action.get("value"), interaction),
            once=trigger_id and (trigger_id, action),
            thread_ts=thread_ts,
            trigger_id=trigger_id,
            clicked_ts=container.get("message_ts"),
        )
        if isinstance(responder, HeldReply):
            await self._after_click_in_view(body, interaction, responder.reply)

    async def session_stop(self, event: Json) -> None:
        """Slack's own Stop button, under a thread whose session is processing."""
        user, channel, thread_ts = event["user"], event["channel"], event["thread_ts"]
        await self._serve(
            EphemeralResponder(self.bot, user, channel, thread_ts),
            Who(user, None, channel),
            stop_thread,
            once=(channel, event["event_ts"]),
            thread_ts=thread_ts,
        )

    async def shortcut(self, body: Json) -> None:
        user, message = body["user"]["id"], body["message"]

        async def open_form(interaction: Interaction) -> None:
            names = await self._names(json.dumps(message))
            await _SHORTCUTS[body["callback_id"]](interaction, message, words_of(message, names)[1])

        responder = UrlResponder(self.bot, user, body["response_url"])
        trigger_id = body["trigger_id"]
        await self._serve(responder, _who(body), open_form, once=trigger_id, trigger_id=trigger_id)

    async def form(self, body: Json) -> Json:
        """The acknowledgement. An outcome that is too late for it goes in a direct message."""
        request_id, responder, problems = await self._stored.add("form", body), HeldReply(), dict[str, str]()
        work = self.start(self._stored.answer(request_id, self._submit(body, responder, problems)))
        await asyncio.wait([work], timeout=FORM_SECONDS)
        if not work.done():
            self.start(self._answer_late(work, responder, body))
        elif responder.reply and responder.reply.failed:
            # Any other answer would close the dialog, and lose what was typed.
            words = unescape(summary(responder.reply.blocks[:1]))
            problems = problems or {_fields(body["view"]).first: words}
            return {"response_action": "errors", "errors": problems}
        elif responder.reply:
            return {"response_action": "update", "view": _outcome(responder.reply)}
        return {}

    async def _late_form(self, body: Json) -> None:
        responder = HeldReply()
        await self._answer_late(self._submit(body, responder, {}), responder, body)

    async def _submit(self, body: Json, responder: Responder, problems: dict[str, str]) -> None:
        view, fields = body["view"], _fields(body["view"])

        async def submit(interaction: Interaction) -> Reply | None:
            try:
                return await _apply(
                    commands.routes.forms.get(view["callback_id"]),
                    view.get("private_metadata"),
                    interaction,
                    fields,
                )
            except (TowlineError, ValidationError) as error:
                problems[fields.at_fault(error)] = refusal_words(error)
                raise

        # The key makes a second submission of the same dialog repeat the first one's answer.
        await self._serve(responder, _who(body), submit, key=slack_cache.key_of(view["id"], fields))

    async def home(self, event: Json) -> None:
        if event.get("tab", "home") == "home":
            await self.homes.show(await self.bot.caller_for(event["user"]))

    async def _serve(
        self,
        responder: Responder,
        who: Who,
        work: Work,
        *,
        once: object = None,
        **setting: Any,
    ) -> Interaction | None:
        """`once` tells this request from all others, but not from Slack's repeats of it.

        It counts as handled only afterwards, so that a repeat finishes what a crash cut short. Until then,
        its idempotency key keeps a repeat from writing anything twice.
        """
        if not once:
            return await self._answer(responder, who, work, setting)
        if (key := slack_cache.key_of(who.user, once)) in self._in_hand:
            return None
        self._in_hand.add(key)
        try:
            with suppress(Unavailable):
                if await self.bot.store.read(partial(slack_cache.recall, key=key)):
                    return None
            interaction = await self._answer(responder, who, work, setting | {"key": key})
            await self.bot.store.write(partial(slack_cache.put, key=key, value=True))
            return interaction
        finally:
            self._in_hand.remove(key)

    async def _answer(self, responder: Responder, who: Who, work: Work, setting: Json) -> Interaction | None:
        interaction = None
        try:
            interaction = Interaction(self.bot, await self.bot.caller_for(*who), responder, **setting)
            interaction.require_member()
            reply = await work(interaction)
        except (TowlineError, ValidationError) as error:
            reply = refusal(error)
        except FAILURES as error:
            self.bot.report(error, who.channel)
            reply = said(f"Slack refused a step of that ({code_of(error)}). Try again.", failed=True)
        except Exception:
            log.exception("A Slack request failed unexpectedly")
            reply = said("That failed inside the server. Its log has the cause.", failed=True)
        if reply:
            await responder.send(reply)
        return interaction

    async def _run(self, interaction: Interaction, text: str) -> Reply | None:
        return await commands.run(interaction, unescape(text, await self._names(text)))

    async def _names(self, text: str) -> dict[str, str]:
        users = list(dict.fromkeys(_UNNAMED_MENTION.findall(text)))[:MAX_NAMED_MENTIONS]
        profiles = await asyncio.gather(*map(self.bot.profile, users))
        return {user: re.sub("[<>]", "", name_of(each)) for user, each in zip(users, profiles, strict=True)}

    async def _after_click_in_view(
        self, body: Json, interaction: Interaction | None, reply: Reply | None
    ) -> None:
        """A view has no `response_url`. A refusal opens a dialog, as App Home's top may be out of sight."""
        view = body.get("view") or {}
        if reply and view.get("type") == "modal":
            await self.bot.client.views_update(view_id=view["id"], view=_outcome(reply))
        elif interaction and view.get("type") == "home":
            try:
                if reply and reply.failed:
                    await interaction.open(_outcome(reply))
            finally:
                await self.homes.show(interaction.caller, reply.blocks[:1] if reply else ())
        elif reply:
            await DirectResponder(self.bot, body["user"]["id"]).send(reply)

    async def _answer_late(self, work: Awaitable[None], responder: HeldReply, body: Json) -> None:
        """The dialog has closed by now, so a refusal hands back what was typed in it."""
        await work
        if reply := responder.reply:
            if reply.failed:
                typed = "\n".join(filter(None, _fields(body["view"]).values()))
                reply = replace(reply, blocks=[*reply.blocks, *paragraphs(f"You had typed:\n{typed}")])
            await DirectResponder(self.bot, body["user"]["id"]).send(reply)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, FAILURES):
            self.bot.report(error)
        elif isinstance(error, TowlineError):
            self.bot.warn(f"A Slack request was not answered: {error.message}")
        elif error:
            log.error("A Slack request failed unexpectedly", exc_info=error)


def _who(body: Json) -> Who:
    return Who(body["user"]["id"], body["user"].get("team_id"), (body.get("channel") or {}).get("id"))


async def _apply(handler: Handler | None, value: str | None, *arguments: object) -> Reply | None:
    """Messages outlive versions, so a button may name an action or keywords that are gone."""
    try:
        if handler is None:
            raise Invalid(_OLD_CONTROL)
        work = handler(*arguments, **json.loads(value or "{}"))
    except (TypeError, ValueError):
        raise Invalid(_OLD_CONTROL) from None
    return await work


def _fields(view: Json) -> Fields:
    return Fields(
        (name, storable(inputs.get(name, {}).get("value") or ""))
        for name, inputs in view["state"]["values"].items()
    )


def _outcome(reply: Reply) -> Json:
    return modal("Nothing changed" if reply.failed else "Done", *reply.blocks)
