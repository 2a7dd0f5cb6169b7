"""Slack's Web API, paced."""

import asyncio
import time
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from towline.core.outbox.config import Slack

MAX_TRIES = 3
MAX_QUIET_RETRY_SECONDS = 5

FAILURES = (SlackApiError, aiohttp.ClientError, TimeoutError, ConnectionError)
"""What a call raises when Slack refuses it or does not answer."""


class PacedClient(AsyncWebClient):
    """Spaces the posts to each channel, and calls no method again before its `Retry-After` has passed.

    It repeats a call only after a brief 429. slack_sdk's retry after a lost connection could post twice.
    """

    def __init__(self, token: str, base_url: str, session: aiohttp.ClientSession, config: Slack) -> None:
        super().__init__(token, base_url.rstrip("/") + "/", session=session, retry_handlers=[])
        self._interval = config.post_interval_seconds
        self._not_before: dict[tuple[str, str | None], float] = {}

    async def ready(self, method: str, channel: str | None = None) -> None:
        """Wait until the method may be called."""
        while (pause := self._not_before.get(_lane(method, channel), 0) - time.monotonic()) > 0:
            await asyncio.sleep(pause)

    async def api_call(self, api_method: str, **options: Any) -> AsyncSlackResponse:
        channel = (options.get("json") or {}).get("channel")
        lane, tries = _lane(api_method, channel), 0
        while True:
            await self.ready(api_method, channel)
            if api_method == "chat.postMessage":
                self._not_before[lane] = time.monotonic() + self._interval
            try:
                return await super().api_call(api_method, **options)
            except SlackApiError as error:
                if status_of(error) != 429:
                    raise
                pause, tries = retry_after(error), tries + 1
                self._not_before[lane] = time.monotonic() + pause
                if tries == MAX_TRIES or pause > MAX_QUIET_RETRY_SECONDS:
                    raise


def status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None) or getattr(response, "status", None)


def retry_after(error: SlackApiError) -> float:
    header = error.response.headers.get("Retry-After", "")
    return float(header) if header.replace(".", "", 1).isdecimal() else 1


def code_of(error: BaseException) -> str:
    """Slack's name for the failure, or ours where Slack gave none."""
    if not isinstance(error, SlackApiError):
        return "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else "no_answer"
    if status_of(error) == 429:
        return "ratelimited"
    data = getattr(error.response, "data", None)
    named = data.get("error") if isinstance(data, dict) and status_of(error) == 200 else None
    return str(named or "no_answer")


def _lane(method: str, channel: str | None) -> tuple[str, str | None]:
    return method, channel if method == "chat.postMessage" else None
