"""The two ways that Slack reaches the app: Socket Mode and signed requests."""

import asyncio
import logging
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.signature import SignatureVerifier

from towline.bot.client import proxy_for
from towline.bot.context import Bot
from towline.core.base.errors import Invalid, Unauthenticated

PING_SECONDS = 10
CHECK_SECONDS = 1

# The client logs a traceback for each failure that `listen` goes on to explain.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


async def listen(bot: Bot, app: AsyncApp, app_token: str, on_hello: Callable[[], None]) -> None:
    """Keep a Socket Mode connection open.

    The client's own reconnection retries a spent URL for ever, so each connection gets a new client.
    """

    async def greet(client: object, message: dict[str, object], raw: str | None) -> None:
        if message.get("type") == "hello":
            bot.connection.connected = True
            on_hello()

    while True:
        url = (await bot.client.apps_connections_open(app_token=app_token))["url"]
        handler = AsyncSocketModeHandler(app, app_token, _SILENT, bot.client, ping_interval=PING_SECONDS)
        client = handler.client
        client.wss_uri, client.proxy, client.default_auto_reconnect_enabled = url, proxy_for(url), False
        client.message_listeners.append(greet)
        try:
            async with asyncio.timeout(bot.config.timeout_seconds):
                await client.connect()  # type: ignore[no-untyped-call]
            while await client.is_connected():
                await asyncio.sleep(min(CHECK_SECONDS, bot.config.retry_seconds))
        finally:
            bot.connection.connected = False
            await client.close()  # type: ignore[no-untyped-call]
        await asyncio.sleep(bot.config.retry_seconds)


def signed_requests(app: AsyncApp, signing_secret: str) -> Handler:
    verifier = SignatureVerifier(signing_secret)

    async def handle(request: web.Request) -> web.StreamResponse:
        timestamp = request.headers.get("X-Slack-Request-Timestamp")
        try:
            valid = verifier.is_valid(
                await request.read(), timestamp, request.headers.get("X-Slack-Signature")
            )
        except (ValueError, TypeError, OverflowError):
            valid = False
        if not valid:
            raise Unauthenticated(
                "The Slack signature is wrong, or the request is over five minutes old. Check "
                "SLACK_SIGNING_SECRET and this machine's clock.",
                code="bad_signature",
            )
        try:
            parsed = await to_bolt_request(request)
        except (ValueError, AttributeError, TypeError, LookupError):
            raise Invalid("The body is not a Slack payload.") from None
        return await to_aiohttp_response(await app.async_dispatch(parsed))

    return handle
