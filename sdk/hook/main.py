"""`towline-hook claude|codex|gemini`: an event on standard input, the answer on standard output."""

import json
import os
import sys
from contextlib import suppress

from towline.sdk.errors import ClientError
from towline.sdk.hook.call import Call
from towline.sdk.hook.dialects import DIALECTS
from towline.sdk.shapes import Json

USAGE = "Usage: towline-hook claude|codex|gemini [--home FOLDER] [--wake]. `towline connect` installs it."


def main() -> None:
    # Tearing the interpreter down would add a tenth to the hook's time.
    os._exit(_run_safely())


def _run_safely() -> int:
    """Whatever goes wrong, the exit code is 0: every CLI takes another as a failure or a refusal."""
    try:
        return _run(sys.argv[1:])
    except ClientError as error:
        with suppress(OSError):
            print(json.dumps({"systemMessage": f"Towline: {error}"}), flush=True)
        print(f"Towline: {error}", file=sys.stderr)
    except Exception as error:
        print(f"Towline skipped this event ({type(error).__name__}: {error}).", file=sys.stderr)
    return 0


def _read_event() -> Json:
    """A field that is null counts as left out."""
    event = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
    for name in ("hook_event_name", "session_id"):
        if not (isinstance(event, dict) and event.get(name) and isinstance(event[name], str)):
            raise ValueError(f"it has no {name}")
    return {name: value for name, value in event.items() if value is not None}


def _run(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in DIALECTS:
        print(USAGE, file=sys.stderr)
        return 0
    dialect = DIALECTS[arguments[0]]
    if "--home" in arguments:
        os.environ["TOWLINE_HOME"] = arguments[arguments.index("--home") + 1]
    event = _read_event()
    if "--wake" in arguments:
        from towline.sdk.hook.wake import wait_for_message

        return wait_for_message(event)
    moment = dialect.moment(event)
    if moment is None:
        print(f"Towline does not know the event {event['hook_event_name']!r}.", file=sys.stderr)
    elif moment:
        Call(dialect, event, moment).run()
    return 0
