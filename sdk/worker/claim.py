"""A worker's hold on one task: asking the server whether it still stands, parking it and giving it up."""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from towline.sdk.agent import Agent
from towline.sdk.errors import ClientError
from towline.sdk.home import write_private
from towline.sdk.hook import session as stored
from towline.sdk.worker.endings import Closing, SetAside, Waiting

if TYPE_CHECKING:
    from towline.sdk.generated.types import TaskTaken

log = logging.getLogger("towline")

T = TypeVar("T")

CHECK_SECONDS = 2.0
MAX_QUESTION_CHARS = 3_500


def read_notices(agent: Agent) -> list[str]:
    items = agent.inbox.list(thread=0)["items"]
    if items:
        agent.inbox.ack(ids=[item["id"] for item in items])
    return [item["text"] for item in items]


class Claim:
    def __init__(self, agent: Agent, taken: "TaskTaken", storage: Path, closing: threading.Event) -> None:
        self.agent, self.task, self._closing = agent, taken["task"], closing
        self.task_id, self.thread = self.task["task_id"], self.task["thread"]
        self.first_task_id = self.task["follows"] or self.task_id
        """A follow-up shares this task's notes, session and worktree."""
        self.was_begun = taken.get("resumed", False)
        self.was_taken_over = taken.get("taken_over", False)
        self.answer = taken.get("answer")
        """How the approval that it was parked with was answered."""
        self.news: list[str] = []
        """What people have answered, and the agent has yet to hear."""
        self._notes_file = storage / f"task-{self.first_task_id}.json"
        self.notes = stored.load(self._notes_file)
        """What is kept about the task on this machine. `check` saves it."""
        self._saved = json.dumps(self.notes)

    def check(self) -> None:
        """Raises if work on the task is to stop."""
        self.save_notes()
        if self._closing.is_set():
            raise Closing
        with suppress(ClientError):
            self._checked_state()

    def state(self) -> str:
        return self.patiently(self._checked_state)

    def cost(self) -> Decimal:
        return Decimal(self.patiently(partial(self.agent.tasks.get, task_id=self.task_id))["cost_usd"])

    def _checked_state(self) -> str:
        """Any call also extends the claim."""
        task = self.agent.tasks.get(task_id=self.task_id)
        state, limit = task["state"], task["max_usd"]
        is_spent = limit is not None and Decimal(task["cost_usd"]) >= Decimal(limit)
        # An agent may finish its task with the tool for that, and its answer is still to be posted.
        is_running = state in ("taken", "done") or (state == "needs_input" and not is_spent)
        if not is_running or task["taken_by"] != self.agent.identity:
            ending = Waiting if state in ("halted", "needs_input") else SetAside
            raise ending(task["why"] or f"It is {state}.")
        return state

    def patiently(self, call: Callable[[], T]) -> T:
        """Finished work is worth waiting out an outage for."""
        while True:
            try:
                return call()
            except ClientError as error:
                if not (error.is_outage or error.retryable):
                    with suppress(ClientError):
                        self._checked_state()
                    raise
                log.warning("%s Trying again.", error)
                if self._closing.wait(CHECK_SECONDS):
                    raise Closing from None

    def save_notes(self) -> None:
        if (text := json.dumps(self.notes)) != self._saved:
            write_private(self._notes_file, text)
            self._saved = text

    def collect_answers(self) -> None:
        """An answer to `askPerson` that came too late for the tool call is a notice."""
        notices = self.patiently(partial(read_notices, self.agent))
        self.news += [text for text in notices if "your question (approval" in text]

    def ask_a_person(self, question: str, options: list[str]) -> None:
        """Returns only if the answer has already come."""
        text = question[-MAX_QUESTION_CHARS:]
        self.patiently(partial(self.agent.approvals.ask, text=text, options=options, task_id=self.task_id))
        self.park()

    def park(self) -> None:
        """Returns only if the answer has already come."""
        self.save_notes()
        if self.patiently(partial(self.agent.approvals.park, task_id=self.task_id))["parked"]:
            raise Waiting("It waits for a person's answer.")
        self.check()
        self.collect_answers()

    def fail(self, reason: str) -> None:
        """One whose question is open cannot be ended. It gets another try when the answer comes."""
        state = self.agent.tasks.get(task_id=self.task_id)["state"]
        if state == "needs_input":
            self.agent.approvals.park(task_id=self.task_id)
        elif state != "done":
            self.agent.tasks.fail(task_id=self.task_id, reason=storable(reason))

    def hand_back(self, reason: str) -> None:
        """One that waits for an answer goes on waiting."""
        state = self.agent.tasks.get(task_id=self.task_id)["state"]
        if state == "needs_input":
            self.agent.approvals.park(task_id=self.task_id)
        elif state == "taken":
            self.agent.tasks.hand_back(task_id=self.task_id, reason=storable(reason))


def storable(text: str) -> str:
    """JSON can hold characters that the server refuses."""
    return text.encode(errors="replace").decode().replace("\x00", "")
