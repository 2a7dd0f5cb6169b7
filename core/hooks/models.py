"""What `hooks.event` takes and answers."""

from typing import Annotated, Any, Literal

from pydantic import Field

from towline.core.base.models import MAX_LIST_ITEMS, Id, Line, Name, Output, Waitable
from towline.core.identity.registration import Register
from towline.core.leases.models import Resource

MAX_USAGE_RECORDS = 200
MAX_CURSOR_CHARS = 20_000

Moment = Literal[
    "start",
    "prompt",
    "edit",
    "command",
    "tool",
    "permission",
    "after_tool",
    "check",
    "stop",
    "halt",
    "idle",
    "background",
    "end",
    "usage",
]
Decision = Literal["proceed", "block", "wake", "wait"]


class HookEvent(Register, Waitable):
    moment: Moment
    """A turn runs from `prompt` to `stop`, or to `halt` if it is cut short. `edit`, `command` or `tool` comes
    before each tool, and `after_tool` follows it. `check` only books and asks whether to stop. `idle` waits
    for a message. `background` follows up on work that outlasts a turn. `usage` only books."""
    subagent: Name | None = None
    """Its id, if the event is a subagent's. It becomes the owner of its leases."""
    resources: list[Resource] = Field(default=[], max_length=MAX_LIST_ITEMS)
    """The files of an `edit`, as `repo:owner/name/path`, or the leases that a `command` needs."""
    checkout: Name | None = None
    """For `edit`: an id of the working copy. The leases then bind only it and `checkout_branch`."""
    checkout_branch: Name | None = None
    """With `checkout`: the branch that it has checked out."""
    background: list[Resource] | None = Field(default=None, max_length=MAX_LIST_ITEMS)
    """Set while work runs in the background, to the leases that it needs. They outlast the turn."""
    reason: Line | None = None
    """For `permission`: what the agent is waiting for."""
    tool: Name | None = None
    """The name of the tool, which people then see as the agent's last step."""
    tool_call: Name | None = None
    """For `after_tool`: what this call's `approvals.relay` names it."""
    after_all_tools: bool = False
    """For `after_tool`: every tool of the model's response has ended, so none still waits for permission."""
    branch: Name | None = None
    ends_turn: bool = False
    """The caller ends the turn if the answer says `stopped`. Otherwise it runs until `stop`."""
    replaces: Name | None = None
    """For `start`: the `session` that was cleared in this terminal. Its work and its leases pass on."""
    unprompted: bool = False
    """For `prompt`: the CLI began this turn by itself, so a stop stays in force."""
    can_deny: bool = False
    """For `permission`: the caller can answer the prompt, so a stop may block it."""
    resends_usage: bool = False
    """The caller sends `usage` again if the answer is not `recorded`."""
    usage: list[dict[str, Any]] = Field(default=[], max_length=MAX_USAGE_RECORDS)
    """Inputs of `spend.record`. One that cannot be booked becomes a warning."""
    cursor: Annotated[str, Field(max_length=MAX_CURSOR_CHARS)] | None = None
    """The last answer's cursor, once its context has reached the agent."""
    context_bytes: int = Field(default=9_500, ge=2_000, le=100_000)
    """The most text that the agent's CLI passes on whole."""
    deliver: bool = True
    """False if the caller could not return a cursor. It is then shown no messages."""
    waker: Id = 0
    """For `idle`: when the waiting process started. A later one dismisses it."""
    worker_thread: Id | None = None
    """Where a worker runs the agent: the thread that it posts the output to, or 0. The agent is shown only
    that thread's messages, and the gate, the stop and going idle are left to the worker."""


class HookAnswer(Output):
    identity: str
    decision: Decision
    """`block` refuses the prompt, the tool or the stop. `wake` (start a turn) and `wait` answer `idle`."""
    stopped: bool
    """The turn must end now, and `context` says why."""
    near_cap: bool = False
    """Within a turn: a budget has reached its warning, so report each response before the next is made."""
    recorded: bool = True
    """False if the database could only be read. The refusal holds, but nothing was stored."""
    context: str
    """Text for the model, or the reason for a block. It may be empty."""
    cursor: str | None
    """Send it with the next event. Only then do the messages in `context` count as read."""
    commands: dict[str, str]
    """The lease that each command pattern needs. The caller matches them, so command lines stay with it."""
    warnings: list[str]
    """For the person at the terminal."""
