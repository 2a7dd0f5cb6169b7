"""What a running program is given and allowed: its folder, its environment, its time and its permissions."""

import logging
import os
import secrets
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from towline.sdk.errors import ClientError
from towline.sdk.shapes import Json
from towline.sdk.worker import permissions
from towline.sdk.worker.claim import CHECK_SECONDS, Claim
from towline.sdk.worker.endings import Failed

if TYPE_CHECKING:
    from towline.sdk.generated.types import TaskAnswer

log = logging.getLogger("towline")

_SERVER_SECRETS = (
    "TOWLINE_ADMIN_TOKEN",
    "TOWLINE_DATABASE_URL",
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
)


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SERVER_SECRETS}


class Supervisor:
    def __init__(self, claim: Claim, folder: Path, timeout_seconds: float, permission_seconds: float) -> None:
        self.claim, self.folder = claim, folder
        self._timeout_seconds, self._permission_seconds = timeout_seconds, permission_seconds
        self.environment = inherited_environment() | {
            "TOWLINE_URL": claim.agent.endpoint.url,
            "TOWLINE_TOKEN": claim.agent.endpoint.token,
            "TOWLINE_AGENT": claim.agent.identity or "",
            "TOWLINE_THREAD": str(claim.thread or 0),
        }
        self.was_refused = False
        """A permission was refused, so what the program says next is no proof of success."""
        self._allowed: str | None = None
        """The fingerprint of a request that was allowed while the task was parked."""
        self.start_clock()
        if claim.answer:
            self._hear(claim.answer)

    def start_clock(self) -> None:
        self._deadline = time.monotonic() + self._timeout_seconds

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise Failed(f"The command was stopped after {self._timeout_seconds:g} seconds.")
        return left

    def _hear(self, answer: "TaskAnswer") -> None:
        who, text, news = answer["answered_by"], answer["text"], self.claim.news
        waited = self.claim.notes.pop("permission", {})
        if answer["state"] == "answered":
            news.append(f"{who} answered your question: {text}")
        elif answer["state"] == "denied":
            news.append(f"{who} said no to your last request" + (f": {text}" if text else "."))
            self.was_refused = bool(waited) and not text
        else:
            news.append(f"{who} allowed the tool call that was interrupted. Make exactly that call again.")
            if waited.get("approval_id") == answer["approval_id"]:
                self._allowed = waited["fingerprint"]

    def permit(self, tool_call: Json) -> bool:
        """Whether the agent may make this call. If nobody answers soon, the task is parked."""
        self.claim.check()
        if permissions.is_edit_within(tool_call, self.folder):
            return True
        if permissions.fingerprint(tool_call) == self._allowed:
            self._allowed = None
            return True
        is_allowed = self.environment.get("TOWLINE_SHARE") != "0" and self._ask_permission(tool_call)
        self.was_refused |= not is_allowed
        return is_allowed

    def _ask_permission(self, tool_call: Json) -> bool:
        claim, asked_at = self.claim, time.monotonic()
        request = permissions.as_request(tool_call) | {"key": secrets.token_hex(16)}
        fingerprint, wait = permissions.fingerprint(tool_call), min(CHECK_SECONDS, self._permission_seconds)
        relay = partial(claim.agent.call, "approvals.relay", **request, wait_seconds=wait)
        while (outcome := claim.patiently(relay))["state"] == "open":
            claim.notes["permission"] = {"approval_id": outcome["approval_id"], "fingerprint": fingerprint}
            claim.check()
            if time.monotonic() - asked_at >= self._permission_seconds:
                claim.park()
        self._deadline += time.monotonic() - asked_at
        claim.notes.pop("permission", None)
        claim.check()
        if outcome["state"] == "allowed":
            return True
        # ACP has no place for the reason, so the agent hears it in a turn of its own.
        if outcome["answer"]:
            claim.news.append(f"{outcome['answered_by']} said no to your request: {outcome['answer']}")
        return False

    def report(self, moment: str, usage: list[Json], tool: str | None = None) -> None:
        """Tell the server what a hook would. Usage waits out an outage, and the rest does not."""
        claim = self.claim
        event = {"host": "worker", "session": "worker", "moment": moment, "usage": usage, "tool": tool}
        send = partial(
            claim.agent.call, "hooks.event", **event, deliver=False, worker_thread=claim.thread or 0
        )
        if usage:
            for warning in claim.patiently(send)["warnings"]:
                log.warning("%s", warning)
        else:
            with suppress(ClientError):
                send()
