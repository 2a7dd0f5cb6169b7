"""Claude Code runs this in the background as it starts and at each stop. Exit code 2 starts a new turn."""

import time

from towline.sdk.errors import ApiError, Unreachable
from towline.sdk.hook.call import registration_of
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.link import Link
from towline.sdk.hook.session import Session
from towline.sdk.shapes import Json

WAIT_SECONDS = 50
"""Under the minute after which proxies tend to drop a quiet connection."""
RETRY_SECONDS = 5
WAKE_UP = 2


def wait_for_message(caller: Caller, event: Json) -> None:
    # `claude -p` waits for this hook before it exits, so it runs only where somebody keeps the session open.
    is_open = caller.environment.get("TOWLINE_WAKE", caller.environment.get("CLAUDE_CODE_SESSION_ATTENDED"))
    if is_open == "1" and (message := _message(caller, event)):
        caller.reply(errors=f"{message}\n", code=WAKE_UP)
    else:
        caller.reply()


def _message(caller: Caller, event: Json) -> str | None:
    started = time.time_ns() // 1000
    request = registration_of(event) | {"moment": "idle", "waker": started, "wait_seconds": WAIT_SECONDS}
    session = Session("claude", event["session_id"], Link.find("claude", caller.environment).token)
    session.note_waker(started)
    while not caller.is_gone() and session.is_newest_waker(started):
        try:
            link = Link.find("claude", caller.environment)
            answer = link.event(session.state, request, WAIT_SECONDS + RETRY_SECONDS, caller.is_gone)
        except (Unreachable, ApiError) as error:
            if not (error.retryable or error.is_outage):
                raise
            time.sleep(RETRY_SECONDS)
            continue
        if answer["decision"] != "wait":
            return answer["context"] if answer["decision"] == "wake" else None
    return None
