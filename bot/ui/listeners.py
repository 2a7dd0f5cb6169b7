"""Where Bolt hands over commands, mentions, clicks and App Home visits."""

from typing import Any

from slack_bolt.async_app import AsyncApp


def register(app: AsyncApp, bot: Any) -> None:
    """Add the listeners to the app."""


async def background(bot: Any) -> None:
    """Keep App Home and the channel's summary up to date."""
