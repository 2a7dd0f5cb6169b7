"""Builds the Bolt app and runs the bot. Nothing here makes a server wait for Slack."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from towline.bot import departures, files, live_check, manifest, mirror, transport
from towline.bot.backfill import Backfill
from towline.bot.background import cancel, persist
from towline.bot.client import PacedClient
from towline.bot.context import BOT, Bot
from towline.bot.sender import Sender
from towline.bot.slack_errors import advice
from towline.bot.ui import listeners
from towline.bot.ui.handler import RequestHandler
from towline.bot.ui.operators import keep_operators_known
from towline.core.base.errors import Unavailable
from towline.core.base.settings import Settings
from towline.core.conversation.config import ConversationConfig
from towline.core.conversation.threads.channels import change_channel_id
from towline.core.dispatch.dispatcher import Dispatcher

HANDLER = web.AppKey("request_handler", RequestHandler)


def build(bot: Bot, handler: RequestHandler) -> AsyncApp:
    async def store_first(body: dict[str, Any], next: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        """Messages need none of Bolt's middleware, and one that cannot be stored must come again."""
        event = body.get("event") or {}
        if event.get("type") == "message":
            try:
                await mirror.receive(bot, event)
            except Unavailable:
                return BoltResponse(status=503, body="")
            return BoltResponse(status=200, body="")
        await next()
        return None

    async def authorize() -> AuthorizeResult:
        """Bolt's own would call Slack while a request waits to be acknowledged."""
        return AuthorizeResult(
            enterprise_id=bot.enterprise_id,
            team_id=bot.team_id,
            bot_user_id=bot.user_id,
            bot_id=bot.bot_id,
            bot_token=bot.client.token,
        )

    logger = logging.getLogger("towline.bolt")
    logger.setLevel(logging.ERROR)
    app = AsyncApp(
        name="towline",
        logger=logger,
        client=bot.client,
        authorize=authorize,
        before_authorize=store_first,
        # `transport` checks signatures, before the body is parsed.
        request_verification_enabled=False,
        # Bolt would drop the bot's own joining of a channel.
        ignoring_self_events_enabled=False,
        # The listeners decide when to acknowledge.
        process_before_response=True,
    )

    @app.event("member_joined_channel")
    async def on_join(event: dict[str, Any]) -> None:
        if event.get("user") == bot.user_id:
            bot.store.hub.publish(["channels"])

    @app.event("channel_left")
    @app.event("group_left")
    @app.event("channel_shared")
    async def on_channel_change() -> None:
        bot.shared_until.clear()
        bot.store.hub.publish(["channels"])

    @app.event("channel_id_changed")
    async def on_new_id(event: dict[str, Any]) -> None:
        old_id, new_id = event["old_channel_id"], event["new_channel_id"]
        await bot.store.write(partial(change_channel_id, old_id=old_id, new_id=new_id))
        bot.store.hub.publish(["channels"])

    @app.event("user_change")
    async def on_user_change(event: dict[str, Any]) -> None:
        await departures.notice(bot, event["user"])

    @app.event("app_uninstalled")
    @app.event("tokens_revoked")
    async def on_uninstall(event: dict[str, Any]) -> None:
        if event["type"] == "app_uninstalled" or event.get("tokens", {}).get("bot"):
            bot.connection.connected = False
            bot.warn(advice("token_revoked"))

    listeners.register(app, handler)
    return app


@asynccontextmanager
async def running(
    settings: Settings, dispatcher: Dispatcher, site: web.Application, public_url: str
) -> AsyncIterator[Bot]:
    assert settings.slack_bot_token
    config = dispatcher.store.config[ConversationConfig].slack
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=config.timeout_seconds)) as session:
        client = PacedClient(
            settings.slack_bot_token.get_secret_value(), settings.slack_api_url, session, config
        )
        bot = site[BOT] = Bot(dispatcher, client, settings, public_url)
        bot.connection.transport = "socket" if settings.slack_app_token else "http"
        bot.connection.download = partial(files.download, bot)
        bot.connection.check = partial(live_check.check, bot)
        handler = site[HANDLER] = RequestHandler(bot)
        app, sender = build(bot, handler), Sender(bot)
        if settings.slack_signing_secret:
            site.router.add_post(
                "/slack/events",
                transport.signed_requests(app, settings.slack_signing_secret.get_secret_value()),
            )
        work = asyncio.create_task(_work(bot, app, handler, sender))
        try:
            yield bot
        finally:
            await cancel([work])
            await sender.aclose()


async def _work(bot: Bot, app: AsyncApp, handler: RequestHandler, sender: Sender) -> None:
    await persist(bot, partial(_introduce, bot))
    backfill = Backfill(bot)
    jobs: list[Callable[[], Awaitable[None]]] = [
        sender.run,
        partial(mirror.run, bot, backfill.channels_known),
        backfill.keep_in_step,
        backfill.fetch_wanted,
        backfill.look_back,
        partial(departures.keep_checking, bot),
        handler.recover,
        partial(keep_operators_known, bot),
        partial(listeners.background, handler),
    ]
    if app_token := bot.settings.slack_app_token:
        jobs.append(partial(transport.listen, bot, app, app_token.get_secret_value(), backfill.after_gap))
    else:
        await backfill.after_gap()
        bot.connection.connected = True
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(persist(bot, job))


async def _introduce(bot: Bot) -> None:
    granted = await bot.identify()
    bot.connection.missing_scopes = [] if granted is None else sorted(set(manifest.scopes()) - set(granted))
    if bot.connection.missing_scopes:
        bot.warn(f"{advice('missing_scope')} Missing: {', '.join(bot.connection.missing_scopes)}.")
