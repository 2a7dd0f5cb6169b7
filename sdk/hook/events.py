"""Reads a CLI's event, and has it answered. Whatever goes wrong, the agent carries on."""

import json
from pathlib import Path

from towline.sdk.errors import ClientError
from towline.sdk.hook.call import Call
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.dialects import DIALECTS
from towline.sdk.hook.link import Link
from towline.sdk.hook.wake import wait_for_message
from towline.sdk.shapes import Json

USAGE = "Usage: towline-hook claude|codex|gemini [--home FOLDER] [--wake]. `towline connect` installs it."
CHECK_EVENT, CHECK_PASSED = "TowlineCheck", "The hook reaches Towline."
CHECK_SECONDS = 20


def answer(caller: Caller) -> None:
    """A failure leaves the exit code at 0: every CLI takes another as a failure or a refusal."""
    try:
        _answer(caller)
    except ClientError as error:
        caller.reply(json.dumps({"systemMessage": f"Towline: {error}"}) + "\n", f"Towline: {error}\n")
    except Exception as error:
        caller.reply(errors=f"Towline skipped this event ({type(error).__name__}: {error}).\n")


def _answer(caller: Caller) -> None:
    if not caller.arguments or caller.arguments[0] not in DIALECTS:
        caller.reply(errors=f"{USAGE}\n")
        return
    dialect, event = DIALECTS[caller.arguments[0]], _read_event(caller)
    if event is None:
        caller.reply()
    elif event["hook_event_name"] == CHECK_EVENT:
        Link.find(dialect.name, caller.environment).call("gate.check", {}, CHECK_SECONDS)
        caller.reply(f"{CHECK_PASSED}\n")
    elif "--wake" in caller.arguments:
        wait_for_message(caller, event)
    elif moment := dialect.moment(event):
        Call(caller, dialect, event, moment).run()
    elif moment is None:
        caller.reply(errors=f"Towline does not know the event {event['hook_event_name']!r}.\n")
    else:
        caller.reply()


def _read_event(caller: Caller) -> Json | None:
    """A field that is null counts as left out. Paths are made whole, as the hook's folder is not ours."""
    event = json.loads(caller.event.decode("utf-8-sig", errors="replace"))
    # Cursor and Grok also run the hooks in Claude Code's settings, with events of their own, which get None.
    if isinstance(event, dict) and ("cursor_version" in event or "hookEventName" in event):
        return None
    for name in ("hook_event_name", "session_id"):
        if not (isinstance(event, dict) and event.get(name) and isinstance(event[name], str)):
            raise ValueError(f"it has no {name}")
    event = {name: value for name, value in event.items() if value is not None}
    event["cwd"] = event.get("cwd") or caller.cwd
    for name in ("cwd", "transcript_path", "agent_transcript_path"):
        if event.get(name):
            event[name] = str(Path(caller.cwd, event[name]))
    return event
