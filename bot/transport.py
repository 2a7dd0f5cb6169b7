"""The two ways that Slack reaches the app: Socket Mode and signed requests."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from towline.bot.client import proxy_for
from towline.bot.context import Bot
from towline.core.base.caller import SYSTEM
from towline.core.base.clock import SECOND
from towline.core.base.errors import Invalid, Unauthenticated
from towline.core.conversation import slack_cache
from towline.core.conversation.outbox.notices import announce

PING_SECONDS = 10
CHECK_SECONDS = 1
SIGN_SECONDS = 20
CONFIRM_FACTOR = 5
RECOUNT_FACTOR = 300
"""After these many times `retry_seconds`, a stray connection is looked for a second time, and then again."""
STRAY_SERVER = (
    "Another server is connected to this Slack app with a different database, and Slack gives it some of the "
    "messages and commands. Stop that server, or give it a Slack app of its own."
)

# The client logs a traceback for each failure that `listen` goes on to explain.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Census:
    """Slack sends each event to one of an app's connections, so a stray server takes some of ours."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._key = f"socket:{secrets.token_hex(8)}"
        self._suspected = False
        self._signed_at = -math.inf
        self.count_again_at = math.inf
        """Slack gives the count only to a new connection."""

    def sign(self) -> None:
        """Let the other replicas know that one connection is ours."""
        is_due = time.monotonic() > self._signed_at + SIGN_SECONDS
        if is_due and self._bot.settings.database_url:
            self._signed_at = time.monotonic()
            self._bot.store.write_soon(partial(slack_cache.put, key=self._key, value=True), SYSTEM)

    def leave(self) -> None:
        if self._bot.settings.database_url:
            self._bot.store.write_soon(partial(slack_cache.drop, key=self._key), SYSTEM)

    async def count(self, connections: int) -> None:
        """A connection that has just closed may still be counted, so only a second sighting is believed."""
        bot = self._bot
        replicas = await bot.store.read(
            lambda tx: slack_cache.count_recent(tx, "socket:", tx.now - 3 * SIGN_SECONDS * SECOND)
        )
        others = max(0, connections - max(replicas, 1))
        pause = bot.config.retry_seconds * (RECOUNT_FACTOR if self._suspected else CONFIRM_FACTOR)
        self.count_again_at = time.monotonic() + pause if others else math.inf
        if others and self._suspected:
            bot.warn(STRAY_SERVER)
            if not bot.connection.other_connections:
                await bot.store.write(
                    lambda tx: announce(tx, "slack.stray_server", STRAY_SERVER, urgent=True)
                )
        bot.connection.other_connections = others if self._suspected else 0
        self._suspected = bool(others)

    def suspect(self) -> None:
        self.count_again_at = min(self.count_again_at, math.inf if self._suspected else time.monotonic())


async def _close(client: SocketModeClient) -> None:
    """Closing waits for Slack's answer. A shutdown during that wait must still end the client's tasks."""
    try:
        await client.close()  # type: ignore[no-untyped-call]
    except asyncio.CancelledError:
        await client.close()  # type: ignore[no-untyped-call]
        raise


async def listen(bot: Bot, app: AsyncApp, app_token: str, on_hello: Callable[[], Awaitable[None]]) -> None:
    """Keep a Socket Mode connection open.

    The client's own reconnection retries a spent URL for ever, so each connection gets a new client.
    """
    census = Census(bot)

    async def greet(client: object, message: dict[str, Any], raw: str | None) -> None:
        if message.get("type") == "hello":
            await on_hello()
            bot.connection.connected = True
            await census.count(message.get("num_connections", 1))

    try:
        while True:
            census.sign()
            url = (await bot.client.apps_connections_open(app_token=app_token))["url"]
            handler = AsyncSocketModeHandler(app, app_token, _SILENT, bot.client, ping_interval=PING_SECONDS)
            client = handler.client
            client.wss_uri, client.proxy, client.default_auto_reconnect_enabled = url, proxy_for(url), False
            client.message_listeners.append(greet)
            census.count_again_at = math.inf
            try:
                async with asyncio.timeout(bot.config.timeout_seconds):
                    await client.connect()  # type: ignore[no-untyped-call]
                while await client.is_connected() and time.monotonic() < census.count_again_at:
                    census.sign()
                    await asyncio.sleep(min(CHECK_SECONDS, bot.config.retry_seconds))
                    if bot.saw_another_server:
                        bot.saw_another_server = False
                        census.suspect()
            finally:
                bot.connection.connected = False
                await _close(client)
            await asyncio.sleep(bot.config.retry_seconds)
    finally:
        census.leave()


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
