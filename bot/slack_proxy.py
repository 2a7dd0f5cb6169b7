"""`/slack/api/<method>`: Slack's Web API, as far as a bot that only posts and reads needs it."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import ValidationError
from pydantic_core import from_json
from slack_sdk.errors import SlackApiError

from towline.bot import render
from towline.bot.client import FAILURES, MAX_QUIET_RETRY_SECONDS, code_of, retry_after
from towline.bot.context import BOT, Bot
from towline.bot.message_text import words_of
from towline.bot.text import defuse, escape
from towline.core.base.caller import Caller
from towline.core.base.errors import Invalid, NotFound, RateLimited, TowlineError, describe
from towline.core.base.redaction import hide_secrets
from towline.core.conversation import slack_proxy as rules
from towline.core.conversation.threads.threads import TS
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity.agents import register
from towline.core.identity.authenticate import confirm
from towline.core.identity.registration import Register

Json = dict[str, Any]

HOST = "slack-api"
MAX_CONTENT_CHARS = 200_000
PATIENCE_FACTOR = 2
"""A post waits for its `ts` this many times `timeout_seconds`, by default within slack_sdk's 30 s."""

_SLACKS_NAME_FOR = {
    "unauthenticated": "invalid_auth",
    "unknown_identity": "invalid_auth",
    "channel_not_allowed": "channel_not_found",
    "thread_deleted": "thread_not_found",
    "invalid_request": "invalid_arguments",
    "rate_limited": "ratelimited",
}
_PAGING = ("cursor", "limit", "oldest", "latest", "inclusive", "include_all_metadata")
_REACTION = ("name", "timestamp")
_FORWARDED = {
    "conversations.history": _PAGING,
    "conversations.replies": ("ts", *_PAGING),
    "reactions.add": _REACTION,
    "reactions.remove": _REACTION,
}


@dataclass(frozen=True)
class Call:
    method: str
    given: Json
    caller: Caller
    bot: Bot

    async def channel_id(self) -> str:
        return await self.bot.dispatcher.call(
            rules.channel_id, self.caller, rules.InChannel(channel=self.channel)
        )

    @property
    def channel(self) -> str:
        return str(self.given.get("channel") or "")


async def handle(dispatcher: Dispatcher, request: web.Request) -> web.Response:
    method, pause = request.match_info["method"], 1.0
    try:
        given = await _arguments(request)
        caller = await _caller(dispatcher, request, given)
        if method not in _METHODS:
            raise NotFound(f"Towline serves only {', '.join(_METHODS)}.", code="unknown_method")
        if BOT not in request.app:
            raise TowlineError("This Towline server is not connected to Slack.", code="service_unavailable")
        # Slack's own pause may outlast the patience of the bot that is calling.
        if (waits := request.app[BOT].client.pause_before(method)) > MAX_QUIET_RETRY_SECONDS:
            pause = waits
            raise RateLimited(f"Slack has asked for a pause in calls to {method}.")
        return web.json_response(
            {"ok": True, **await _METHODS[method](Call(method, given, caller, request.app[BOT]))}
        )
    except ValidationError as error:
        code, message = "invalid_arguments", describe(error)
    except TowlineError as error:
        code, message = _SLACKS_NAME_FOR.get(error.code, error.code), error.message
    except FAILURES as error:
        code = {"no_answer": "request_timeout", "unreachable": "service_unavailable"}.get(
            code_of(error), code_of(error)
        )
        message = f"The call to Slack failed: {code}."
        pause = retry_after(error) if isinstance(error, SlackApiError) else pause
    body = {"ok": False, "error": code, "response_metadata": {"messages": [f"[ERROR] {message}"]}}
    if code == "ratelimited":
        return web.json_response(body, status=429, headers={"Retry-After": str(max(1, round(pause)))})
    return web.json_response(body)


async def _arguments(request: web.Request) -> Json:
    body = await request.read()
    if request.content_type == "multipart/form-data":
        raise Invalid("Send JSON or a URL-encoded form: with curl, -d and not -F.", code="invalid_post_type")
    if request.content_type != "application/json" or not body:
        return {**request.query, **dict(parse_qsl(body.decode(errors="replace")))}
    parsed = _parse(body, "invalid_json")
    if not isinstance(parsed, dict):
        raise Invalid("The body must be a JSON object.", code="json_not_object")
    return {**request.query, **parsed}


def _parse(text: str | bytes, code: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(f"This is not JSON: {error}.", code=code) from None


async def _caller(dispatcher: Dispatcher, request: web.Request, given: Json) -> Caller:
    """The token's caller, under the identity that it sends or else one made for the token."""
    token = request.headers.get("Authorization", "").partition(" ")[2].strip() or str(
        given.get("token") or ""
    )
    if not token:
        raise Invalid("Send a Towline token in place of the bot token.", code="not_authed")
    identity = request.headers.get("Towline-Agent")
    if not identity:
        caller = await dispatcher.authenticate(token)
        identity = (await dispatcher.call(register, caller, Register(host=HOST, session=HOST))).identity
    return await dispatcher.authenticate(token, identity)


async def _auth_test(call: Call) -> Json:
    bot = call.bot
    await bot.store.read(confirm, call.caller)
    if bot.user_id is None:
        await bot.identify()
    ids = {"team_id": bot.team_id, "user_id": bot.user_id, "bot_id": bot.bot_id}
    return {"team": bot.connection.workspace, "user": call.caller.identity, **ids}


async def _post(call: Call) -> Json:
    dispatcher, thread_ts = call.bot.dispatcher, call.given.get("thread_ts") or None
    if thread_ts and not TS.fullmatch(str(thread_ts)):
        raise NotFound("thread_ts is not a Slack ts.", code="thread_not_found")
    post = _slack_post(call, thread_ts, ("reply_broadcast", "mrkdwn"))
    post.wait_seconds = call.bot.config.timeout_seconds / 2
    message_id = await dispatcher.call(rules.post, call.caller, post)
    assert message_id is not None
    waiting = rules.Outcome(
        message_id=message_id, wait_seconds=call.bot.config.timeout_seconds * PATIENCE_FACTOR
    )
    message, may_arrive = await dispatcher.call(rules.outcome, call.caller, waiting)
    if message is None or may_arrive:
        raise TowlineError(
            "Slack has not confirmed the post. Towline goes on trying: do not send it again.",
            code="request_timeout",
        )
    if message.failure and not message.ts:
        raise TowlineError("Slack refused the post.", code=message.failure)
    if not message.ts:
        raise RateLimited("Slack is busy or unreachable, and nothing was posted. Send it again.")
    shown = {
        "type": "message",
        "subtype": "bot_message",
        "bot_id": call.bot.bot_id,
        "username": message.speaker,
    }
    shown |= (
        render.contents(message)[0] | {"ts": message.ts} | ({"thread_ts": thread_ts} if thread_ts else {})
    )
    ignored = {"warning": "metadata_ignored"} if call.given.get("metadata") else {}
    return {"channel": message.channel, "ts": message.ts, "message": shown, **ignored}


async def _update(call: Call) -> Json:
    dispatcher, post = call.bot.dispatcher, _slack_post(call, call.given.get("ts") or "0", ())
    message = await dispatcher.call(rules.own_post, call.caller, post)
    answer = await call.bot.client.api_call(
        "chat.update", json={"channel": message.channel, "ts": message.ts, **post.content}
    )
    await dispatcher.call(rules.updated, call.caller, post)
    return _body(answer.data)


async def _forward(call: Call) -> Json:
    kept = {
        name: str(call.given[name]) for name in _FORWARDED[call.method] if call.given.get(name) is not None
    }
    answer = await call.bot.client.api_call(call.method, params=kept | {"channel": await call.channel_id()})
    return _body(answer.data)


def _body(data: Json | bytes) -> Json:
    assert isinstance(data, dict)
    return data


def _slack_post(call: Call, ts: Any, flags: tuple[str, ...]) -> rules.SlackPost:
    given, content = call.given, dict[str, Any]()
    if given.get("text") not in (None, ""):
        content["text"] = str(given["text"])
    for name in ("blocks", "attachments"):
        value = given.get(name)
        if value := _parse(value, f"invalid_{name}_format") if value and isinstance(value, str) else value:
            if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
                raise Invalid(f"{name} must be a list of objects.", code=f"invalid_{name}_format")
            content[name] = value
    if markdown := given.get("markdown_text"):
        content["blocks"] = [{"type": "markdown", "text": str(markdown)}]
    if not content:
        raise Invalid("Send text, blocks or attachments.", code="no_text")
    if len(json.dumps(content, ensure_ascii=False)) > MAX_CONTENT_CHARS:
        raise Invalid(f"A post is limited to {MAX_CONTENT_CHARS} characters.", code="msg_too_long")
    words = words_of(content | {"bot_id": HOST})[1]
    words = words if words.strip() else "(no words)"
    content = _harmless(content)
    content.setdefault("text", escape(words[:150]) if "blocks" in content else "")
    content |= {name: str(given[name]).lower() in ("1", "true") for name in flags if name in given}
    return rules.SlackPost(channel=call.channel, ts=ts, words=words, content=content)


def _harmless(node: Any) -> Any:
    """Content that pings no crowd, shows no token, and whose buttons are not taken for Towline's own."""
    if isinstance(node, str):
        return defuse(hide_secrets(node))
    if isinstance(node, list):
        return [_harmless(child) for child in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") in ("broadcast", "usergroup"):
        return {"type": "text", "text": defuse(f"@{node.get('range', 'group')}")}
    # Unless it is verbatim, Slack turns a group's bare handle into a mention.
    verbatim = {"verbatim": True} if node.get("type") == "mrkdwn" and "@" in str(node.get("text")) else {}
    foreign = {name: f"foreign:{node[name]}"[:255] for name in ("action_id", "callback_id") if name in node}
    return {name: _harmless(value) for name, value in node.items()} | verbatim | foreign


_METHODS: dict[str, Callable[[Call], Awaitable[Json]]] = {
    "auth.test": _auth_test,
    "chat.postMessage": _post,
    "chat.update": _update,
    **dict.fromkeys(_FORWARDED, _forward),
}
