"""Where Bolt hands over commands, mentions, clicks, forms and App Home visits."""

import asyncio
import re
from typing import Any

from slack_bolt.async_app import AsyncAck, AsyncApp

from towline.bot.ui.handler import HOLD_SECONDS, RequestHandler

_ANY = re.compile("")


def register(app: AsyncApp, handler: RequestHandler) -> None:
    """Bolt sends each acknowledgement when its listener returns."""

    @app.command(_ANY)
    async def on_command(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await handler.take("command", body)

    @app.action(_ANY)
    async def on_click(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await handler.take("click", body)

    @app.message_shortcut("make_task")
    @app.message_shortcut("make_decision")
    async def on_shortcut(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        # It only opens a dialog, which Slack allows for three seconds, so it is not worth storing.
        await asyncio.wait([handler.start(handler.shortcut(body))], timeout=HOLD_SECONDS)

    @app.view_submission(_ANY)
    async def on_form(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack(**await handler.form(body))

    @app.event("app_mention")
    async def on_mention(event: dict[str, Any]) -> None:
        await handler.take("mention", event)

    @app.event("agent_session_stopped")
    async def on_session_stop(event: dict[str, Any]) -> None:
        await handler.take("session_stop", event)

    @app.event("app_home_opened")
    async def on_home(event: dict[str, Any]) -> None:
        handler.start(handler.home(event))


async def background(handler: RequestHandler) -> None:
    """Keep App Home current, and when the server stops, end what is still being answered."""
    try:
        await handler.homes.keep_current()
    finally:
        await handler.finish()
