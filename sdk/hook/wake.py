"""Claude Code runs this in the background as it starts and at each stop. Exit code 2 starts a new turn."""

import os
import sys
import time

from towline.sdk.errors import ApiError, Unreachable
from towline.sdk.hook.call import registration_of
from towline.sdk.hook.link import Link
from towline.sdk.hook.session import Session
from towline.sdk.shapes import Json

WAIT_SECONDS = 50
"""Under the minute after which proxies tend to drop a quiet connection."""
RETRY_SECONDS = 5
WAKE_UP = 2


def wait_for_message(event: Json) -> int:
    # `claude -p` waits for this hook before it exits, so it runs only where somebody keeps the session open.
    if os.environ.get("TOWLINE_WAKE", os.environ.get("CLAUDE_CODE_SESSION_ATTENDED")) != "1":
        return 0
    parent, started = os.getppid(), time.time_ns() // 1000
    request = registration_of(event) | {"moment": "idle", "waker": started, "wait_seconds": WAIT_SECONDS}
    session = Session("claude", event["session_id"], Link.find("claude").token)
    session.note_waker(started)
    while os.getppid() == parent and session.is_newest_waker(started):
        try:
            answer = Link.find("claude").event(session.state, request, WAIT_SECONDS + RETRY_SECONDS)
        except (Unreachable, ApiError) as error:
            if not (error.retryable or error.is_outage):
                raise
            time.sleep(RETRY_SECONDS)
            continue
        if answer["decision"] == "wake":
            print(answer["context"], file=sys.stderr)
            return WAKE_UP
        if answer["decision"] != "wait":
            break
    return 0
