"""The status that Slack shows for a thread in which a task runs."""

import time

from slack_sdk.errors import SlackApiError

from towline.bot.client import PacedClient, code_of
from towline.bot.slack_errors import PASSING

TRY_AGAIN_SECONDS = 3_600

_SESSION_STATUS = {"working": "processing", "waiting": "suspended", "idle": "active"}


class ThreadStatus:
    """Only an app that is declared as an agent has sessions. For any other, the task's card says it all."""

    def __init__(self, client: PacedClient) -> None:
        self._client = client
        self._refused_until = 0.0
        self._was_accepted = False

    async def show(self, channel: str, thread_ts: str, status: str) -> None:
        """Raises only what is worth another try."""
        if time.monotonic() < self._refused_until:
            return
        arguments = {"channel_id": channel, "thread_ts": thread_ts, "status": _SESSION_STATUS[status]}
        try:
            await self._client.api_call("agents.sessions.setStatus", json=arguments)
            self._was_accepted = True
        except SlackApiError as error:
            if code_of(error) in PASSING:
                raise
            # Once the app has had a session, a refusal may concern one thread, and others still need ending.
            if not self._was_accepted:
                self._refused_until = time.monotonic() + TRY_AGAIN_SECONDS
