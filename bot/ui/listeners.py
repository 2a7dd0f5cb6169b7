"""Where Bolt hands over commands, mentions, clicks, forms and App Home visits."""

import re
from typing import Any
from weakref import ReferenceType, WeakKeyDictionary, ref

from slack_bolt.async_app import AsyncAck, AsyncApp

from towline.bot.context import Bot
from towline.bot.ui.desk import Desk

_ANY = re.compile("")

_desks: WeakKeyDictionary[Bot, ReferenceType[Desk]] = WeakKeyDictionary()


def register(app: AsyncApp, bot: Bot) -> None:
    """Bolt sends each acknowledgement when its listener returns."""
    desk = Desk(bot)
    _desks[bot] = ref(desk)

    @app.command(_ANY)
    async def on_command(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await desk.take(desk.command(body))

    @app.action(_ANY)
    async def on_click(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await desk.take(desk.click(body))

    @app.message_shortcut("make_task")
    async def on_shortcut(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack()
        await desk.take(desk.shortcut(body))

    @app.view_submission(_ANY)
    async def on_form(ack: AsyncAck, body: dict[str, Any]) -> None:
        await ack(**await desk.form(body))

    @app.event("app_mention")
    async def on_mention(event: dict[str, Any]) -> None:
        await desk.take(desk.mention(event))

    @app.event("app_home_opened")
    async def on_home(event: dict[str, Any]) -> None:
        desk.start(desk.home(event))


async def background(bot: Bot) -> None:
    """Keep App Home current, and when the server stops, end what is still being answered."""
    desk = _desks[bot]()
    assert desk, "the app's listeners keep it alive"
    try:
        await desk.homes.keep_current()
    finally:
        await desk.finish()
