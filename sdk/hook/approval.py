"""Passes a permission prompt or a question to the agent's person, and waits for whoever answers first."""

import json
import secrets
import time
from contextlib import suppress

from towline.sdk.errors import ClientError
from towline.sdk.hook import prompts
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.dialects import Dialect
from towline.sdk.hook.link import Link
from towline.sdk.hook.terminal import ClaudePrompt, Keyboard
from towline.sdk.shapes import Json

WAIT_SECONDS = 50
"""Under the minute after which proxies tend to drop a quiet connection."""
SPARE_SECONDS = 5
RETRY_SECONDS = 0.5
LONGEST_SECONDS = 24 * 3600
UNATTENDED_SECONDS = 600
"""How long a run with no terminal waits, before its CLI denies the tool as it would have."""


class Approval:
    def __init__(self, caller: Caller, dialect: Dialect, event: Json, link: Link, identity: str) -> None:
        self._caller, self._dialect, self._event = caller, dialect, event
        self._link, self._identity = link, identity
        self._is_attended = dialect.is_attended(caller.environment)
        self._keyboard = (
            ClaudePrompt(caller.parent, caller.environment)
            if dialect.prompts_while_waiting
            else Keyboard.of(caller.parent)
        )
        seconds: float = LONGEST_SECONDS if self._is_attended and self._keyboard else UNATTENDED_SECONDS
        with suppress(KeyError, ValueError):
            seconds = float(caller.environment["TOWLINE_APPROVAL_SECONDS"])
        self._deadline = time.monotonic() + seconds

    def output(self) -> Json:
        """What to tell the CLI. Empty if nobody answered in Towline, which leaves it to its own prompt."""
        event = self._event
        if event["tool_name"] == prompts.QUESTION_TOOL:
            return self._ask_questions(event["tool_input"])
        outcome = self._wait(prompts.permission(event), self._is_attended)
        if outcome.get("state") == "allowed":
            return self._dialect.allowance(event)
        return self._denial(outcome)

    def _ask_questions(self, given: Json) -> Json:
        answers: dict[str, str] = {}
        for asked in given["questions"]:
            # Whoever answered one question in Slack is waiting there for the next.
            outcome = self._wait(prompts.question(asked), self._is_attended and not answers)
            if outcome.get("state") != "answered":
                return self._denial(outcome)
            answers[asked["question"]] = outcome["answer"]
        return self._dialect.permission({"behavior": "allow", "updatedInput": given | {"answers": answers}})

    def _denial(self, outcome: Json) -> Json:
        if outcome.get("state") != "denied":
            return {}
        because = f": {outcome['answer']}" if outcome["answer"] else "."
        message = f"{outcome['answered_by']} denied this in Towline{because}"
        return self._dialect.permission({"behavior": "deny", "message": message})

    def _wait(self, asked: Json, at_keyboard: bool) -> Json:
        key = secrets.token_hex(16)
        request = asked | {
            "key": key,
            "at_keyboard": at_keyboard,
            "subagent": self._dialect.subagent(self._event),
            "tool_call": prompts.call_name(self._event),
        }
        while not self._is_over() and (left := self._deadline - time.monotonic()) > 0:
            seconds = min(WAIT_SECONDS, left)
            body = json.dumps(request | {"wait_seconds": seconds}).encode()
            try:
                call = self._link.begin("approvals.relay", body, seconds + SPARE_SECONDS, self._identity)
                if (outcome := call.answer(self._is_over))["state"] not in ("open", "lapsed"):
                    return outcome
            except ClientError as error:
                if not (error.retryable or error.is_outage):
                    raise
                time.sleep(0 if self._is_over() else RETRY_SECONDS)
        withdrawal = {"key": key, "at_keyboard": self._is_attended and self._is_over()}
        with suppress(ClientError):
            self._link.call("approvals.withdraw", withdrawal, SPARE_SECONDS, self._identity)
        return {}

    def _is_over(self) -> bool:
        return self._caller.is_gone() or (self._keyboard is not None and self._keyboard.was_used())
