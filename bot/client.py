"""Slack's Web API, paced."""

import asyncio
import time
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.proxy_env_variable_loader import load_http_proxy_from_env
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from towline.core.conversation.config import Slack

MAX_TRIES = 3
MAX_QUIET_RETRY_SECONDS = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

FAILURES = (SlackApiError, aiohttp.ClientError, TimeoutError, ConnectionError)
"""What a call raises when Slack refuses it or does not answer."""


class PacedClient(AsyncWebClient):
    """Spaces the posts to each channel, and calls no method again before its `Retry-After` has passed.

    It repeats a call only after a brief 429. slack_sdk's retry after a lost connection could post twice.
    """

    def __init__(self, token: str, base_url: str, session: aiohttp.ClientSession, config: Slack) -> None:
        super().__init__(token, base_url, session=session, retry_handlers=[])
        self.proxy = proxy_for(base_url)
        self._interval = config.post_interval_seconds
        self._not_before: dict[tuple[str, str | None], float] = {}

    def pause_before(self, method: str, channel: str | None = None) -> float:
        return self._not_before.get(_lane(method, channel), 0) - time.monotonic()

    async def ready(self, method: str, channel: str | None = None) -> None:
        """Wait until the method may be called."""
        while (pause := self.pause_before(method, channel)) > 0:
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


def proxy_for(url: str) -> str | None:
    """slack_sdk sends everything through the environment's proxy, whatever `NO_PROXY` says."""
    host = urlsplit(url).hostname or ""
    return None if host in _LOOPBACK or proxy_bypass(host) else load_http_proxy_from_env()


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
    status, data = status_of(error) or 500, getattr(error.response, "data", None)
    if status == 429:
        return "ratelimited"
    if status == 404:
        return "unknown_method"
    named = data.get("error") if isinstance(data, dict) and status < 500 else None
    return str(named or "no_answer")


def method_of(error: BaseException) -> str | None:
    url = getattr(getattr(error, "response", None), "api_url", None)
    return url and url.rpartition("/")[2]


def _lane(method: str, channel: str | None) -> tuple[str, str | None]:
    return method, channel if method == "chat.postMessage" else None
