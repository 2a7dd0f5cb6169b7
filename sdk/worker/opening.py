"""How work on a task opens: what a program is first told, and what is recovered from another worker."""

import re

from towline.sdk.drive import Blocking
from towline.sdk.errors import ApiError
from towline.sdk.redaction import HIDDEN
from towline.sdk.turn import Turn, asked_turn
from towline.sdk.worker.claim import Claim
from towline.sdk.worker.worktrees import Worktree

FROM_HISTORY = "I do not have the earlier session, so I start from this thread's history."
RESTORED = "My branch begins with the changes in the last diff here."
NOT_RESTORED = "I cannot apply the last diff here, so my branch has its changes only if they were merged."

_ALTERED = re.compile(f"{re.escape(HIDDEN)}|\N{REPLACEMENT CHARACTER}")
"""The server hides secrets in a file, and gives it out as UTF-8. Neither may end up in the code."""


def diff_name(claim: Claim) -> str:
    return f"task-{claim.first_task_id}.diff"


def first_turn(claim: Claim, *, remembers: bool) -> Turn[Blocking]:
    """A session that remembers hears only what is new. Any other gets the thread's history."""
    agent, thread = claim.agent, claim.thread
    if not thread:
        asked = "\n\n".join(claim.news) if remembers and claim.news else _task_text(claim, remembers)
        earlier = claim.notes.get("said") if claim.news and not remembers else None
        return Turn(agent, f"Your last answer:\n{earlier}\n\n{asked}" if earlier else asked, None)
    inbox = agent.inbox.list(thread=thread)
    # A session that another worker has stood in for has missed part of the thread.
    if remembers and not claim.was_taken_over and (claim.news or inbox["items"]):
        return Turn(agent, "\n\n".join([*claim.news, inbox["prompt"]]).strip(), thread, inbox["items"])
    turn = agent.driver.run(asked_turn(agent, _task_text(claim, remembers), thread))
    # The history is cut to a size, and a message that it left out would keep the task from ending.
    if left_out := [item for item in inbox["items"] if item not in turn.items]:
        return Turn(agent, f"{turn.prompt}\n\n{inbox['prompt']}", thread, [*turn.items, *left_out])
    return turn


def _task_text(claim: Claim, remembers: bool) -> str:
    lines = []
    if claim.first_task_id != claim.task_id and not remembers:
        first = claim.agent.tasks.get(task_id=claim.first_task_id)
        lines += [f"This follows task {first['task_id']}: {first['title']}", first["details"]]
    lines += [f"Task {claim.task_id}: {claim.task['title']}", claim.task["details"], *claim.news]
    if claim.was_begun and not claim.news:
        lines.append("You were interrupted. Go on where you were.")
    return "\n".join(filter(None, lines))


def has_a_past(claim: Claim) -> bool:
    """Whether work was done on the task before this run, or on the one that it follows."""
    return claim.was_begun or claim.was_taken_over or claim.first_task_id != claim.task_id or bool(claim.news)


def say(claim: Claim, text: str) -> None:
    """Post a word of the worker's own. The agent then finds it in the history."""
    Turn(claim.agent, "", claim.thread).reply(text, regardless=True)


def restore_changes(claim: Claim, worktree: Worktree) -> str | None:
    """Bring a new worktree up to the last diff in the thread. Returns what to say of that, if anything."""
    diffs = [
        file["file"]
        for message in claim.agent.threads.context(thread=claim.thread)["messages"]
        if message["kind"] == "agent" and message["may_instruct"]
        for file in message.get("files") or []
        if file["name"] == diff_name(claim)
    ]
    if not diffs:
        return None
    diff = _read(claim, diffs[-1])
    if not diff or _ALTERED.search(diff):
        return NOT_RESTORED
    if worktree.has_applied(diff):
        return None
    return RESTORED if worktree.apply(diff) else NOT_RESTORED


def _read(claim: Claim, file: str) -> str | None:
    """None if it is gone from Slack, or Slack does not give it."""
    pieces: list[str] = []
    offset: int | None = 0
    while offset is not None:
        try:
            piece = claim.agent.files.read(file=file, offset=offset)
        except ApiError:
            return None
        pieces.append(piece.get("text") or "")
        offset = piece.get("next_offset")
    return "".join(pieces)
