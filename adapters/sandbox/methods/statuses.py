"""The status of an agent's session in a thread."""

from towline.adapters.sandbox.faults import TIER_3
from towline.adapters.sandbox.methods.base import Arguments, joined, method
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import Json, SlackError


@method("agents.sessions.setStatus", TIER_3, "chat:write")
def set_session_status(state: State, args: Arguments) -> Json:
    # Declaring an app as an agent gives it this scope.
    state.app.require("assistant:write")
    if args["status"] not in ("processing", "active", "suspended", "closed"):
        raise SlackError("invalid_arguments", "status must be a session's status")
    channel = joined(state, args["channel_id"])
    root = channel.message(args["thread_ts"])
    state.workspace.thread_statuses[channel.id, root["ts"]] = args["status"]
    return {"status": args["status"]}
