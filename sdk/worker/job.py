"""One task in a worker's hands, from its taking until it ends or is set aside."""

import base64
import json
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from towline.sdk import attaching
from towline.sdk.agent import Agent
from towline.sdk.drive import Blocking
from towline.sdk.errors import ApiError, ClientError
from towline.sdk.home import write_private
from towline.sdk.hook import session as stored
from towline.sdk.shapes import Json
from towline.sdk.turn import Turn, asked_turn
from towline.sdk.worker import permissions
from towline.sdk.worker.endings import (
    STATUS_RULE,
    Closing,
    Failed,
    Said,
    SetAside,
    Waiting,
    ending_of,
    read_status,
)
from towline.sdk.worker.programs import CHECK_SECONDS, Program, Session
from towline.sdk.worker.worktrees import Repository, Worktree

if TYPE_CHECKING:
    from towline.sdk.generated.types import TaskTaken

log = logging.getLogger("towline")

T = TypeVar("T")

MAX_POST_CHARS = 100_000
MAX_QUESTION_CHARS = 3_500
MARK_DONE = "Nothing more: mark the task done"
NO_STATUS = "Your message had no status line. Do no more work, and answer with that line alone."
FROM_HISTORY = "I do not have the earlier session, so I start from this thread's history."

_SERVER_SECRETS = (
    "TOWLINE_ADMIN_TOKEN",
    "TOWLINE_DATABASE_URL",
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
)


@dataclass(frozen=True)
class Setup:
    """What all of a worker's tasks share."""

    program: Program
    project: str | None
    folder: Path
    repository: Repository | None
    """Set if each task gets a worktree."""
    storage: Path
    """Holds each task's notes and worktree."""
    timeout_seconds: float
    permission_seconds: float
    """How long an agent waits for a permission, before its task is parked."""
    closing: threading.Event = field(default_factory=threading.Event)


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SERVER_SECRETS}


def read_notices(agent: Agent) -> list[str]:
    items = agent.inbox.list(thread=0)["items"]
    if items:
        agent.inbox.ack(ids=[item["id"] for item in items])
    return [item["text"] for item in items]


@contextmanager
def _failing_if_refused() -> Iterator[None]:
    """A thread that was deleted, or is closed to this token, ends that task and not the worker."""
    try:
        yield
    except ApiError as error:
        if error.is_outage or error.retryable or error.http_status == 401:
            raise
        raise Failed(f"The worker cannot use the thread. {error}") from None


class Job:
    def __init__(self, agent: Agent, setup: Setup, taken: "TaskTaken") -> None:
        self._agent, self._setup, self._task = agent, setup, taken["task"]
        self.task_id, self._thread = self._task["task_id"], self._task["thread"]
        self._first_task_id = self._task["follows"] or self.task_id
        self._was_begun = taken.get("resumed", False)
        self._notes_file = setup.storage / f"task-{self._first_task_id}.json"
        self.notes = stored.load(self._notes_file)
        self._saved = json.dumps(self.notes)
        self.folder = setup.folder
        self._worktree: Worktree | None = None
        self.environment: Mapping[str, str] = inherited_environment() | {
            "TOWLINE_URL": agent.endpoint.url,
            "TOWLINE_TOKEN": agent.endpoint.token,
            "TOWLINE_AGENT": agent.identity or "",
            "TOWLINE_THREAD": str(self._thread or 0),
        }
        self._deadline = time.monotonic() + setup.timeout_seconds
        self._news: list[str] = []
        """What people have answered, and the agent has yet to hear."""
        self._allowed: str | None = None
        """The fingerprint of a request that was allowed while the task was parked."""
        self.was_refused = False
        if answer := taken.get("answer"):
            self._hear(answer)

    def do(self) -> None:
        """Returns when the task is done. Every other ending is an exception."""
        try:
            if repository := self._setup.repository:
                path = self._setup.storage / f"task-{self._first_task_id}"
                self._worktree = repository.worktree(path, self.notes, self.task_id, self._task["title"])
                self.folder = self._worktree.folder
            with _failing_if_refused():
                while not self._conclude(self._work()):
                    self._was_begun = True
            if self._worktree:
                self._worktree.put_away()
        finally:
            self._save()

    def _work(self) -> Said:
        if any(words.endswith(MARK_DONE) for words in self._news):
            self._news.clear()
            return Said(self.notes.get("said", ""), "finished")
        self._deadline = time.monotonic() + self._setup.timeout_seconds
        with self._setup.program.session(self) as session:
            turn: Turn[Blocking] | None = self.patiently(partial(self._opening, session))
            while turn:
                # If the turn is cut short, an unread message would pass for the answer to what it asked.
                self.patiently(partial(self._mark_read, turn))
                said = self._ask(session, turn.prompt)
                turn = self._post(session, turn, said.text)
        if not self._thread:
            self.notes["said"] = said.text
        return said

    def _mark_read(self, turn: Turn[Blocking]) -> None:
        self._agent.driver.run(turn.mark_read())

    def _opening(self, session: Session) -> Turn[Blocking]:
        """A session that remembers hears only what is new. Any other gets the thread's history."""
        agent, task, thread = self._agent, self._task, self._thread
        inbox = agent.inbox.list(thread=thread) if thread else None
        if session.remembers and (self._news or (inbox and inbox["items"])):
            prompt = "\n\n".join([*self._news, inbox["prompt"] if inbox else ""]).strip()
            return Turn(agent, prompt, thread, inbox["items"] if inbox else ())
        lines = [f"Task {self.task_id}: {task['title']}", task["details"] or ""]
        if self._first_task_id != self.task_id and not session.remembers:
            first = agent.tasks.get(task_id=self._first_task_id)
            lines.insert(
                0, f"This follows task {first['task_id']}: {first['title']}\n{first['details'] or ''}"
            )
        lines += self._news or ["You were interrupted. Go on where you were."] * self._was_begun
        asked = "\n".join(filter(None, lines))
        if not thread:
            earlier = self.notes.get("said") if self._news and not session.remembers else None
            return Turn(agent, f"Your last answer:\n{earlier}\n\n{asked}" if earlier else asked, None)
        if self._setup.program.is_an_agent and not session.remembers:
            self._say_if_taking_over(thread)
        turn = agent.driver.run(asked_turn(agent, asked, thread))
        # The history is cut to a size, and a message that it left out would keep the task from ending.
        if inbox and (left_out := [item for item in inbox["items"] if item not in turn.items]):
            return Turn(agent, f"{turn.prompt}\n\n{inbox['prompt']}", thread, [*turn.items, *left_out])
        return turn

    def _say_if_taking_over(self, thread: int) -> None:
        if self._was_begun or self._first_task_id != self.task_id or self._news:
            self._agent.driver.run(asked_turn(self._agent, "", thread))
            Turn(self._agent, "", thread).reply(FROM_HISTORY, regardless=True)

    def _ask(self, session: Session, prompt: str) -> Said:
        self._news.clear()
        if not self._setup.program.is_an_agent:
            said = read_status(session.ask(prompt))
            return said._replace(status=said.status or "finished")
        place = "You are in a git worktree of your own. Do not push. " if self._worktree else ""
        said = read_status(
            session.ask(f"{prompt}\n\n{place}Your last message is posted for you. {STATUS_RULE}")
        )
        if said.status is None and not self.was_refused and self._state() != "needs_input":
            said = said._replace(status=read_status(session.ask(f"{NO_STATUS} {STATUS_RULE}")).status)
        return said

    def _post(self, session: Session, turn: Turn[Blocking], text: str) -> Turn[Blocking] | None:
        """If others have written meanwhile, this returns a turn in which to think again."""
        run = self._agent.driver.run
        for start in range(0, len(text) if self._thread else 0, MAX_POST_CHARS):
            piece = text[start : start + MAX_POST_CHARS]
            if piece.strip() and not self.patiently(partial(turn.reply, piece, regardless=start > 0)):
                break
        if session.remembers:
            turn.prompt = ""
        return self.patiently(lambda: run(turn.second_thought()))

    def _conclude(self, said: Said) -> bool:
        """False if there is more for the agent to hear first."""
        changes = self._share_changes()
        self._collect_answers()
        if self._news:
            self.was_refused = False
            return False
        if (state := self._state()) != "taken":
            return state == "done" or self._park()
        if self.was_refused:
            self.was_refused = False
            return self._ask_a_person("A permission was refused, so the task is not done. What now?")
        if said.status == "failed":
            raise Failed("The agent gave up." if self._thread else said.text[-1500:] or "The agent gave up.")
        if said.status != "finished":
            unsure = "The agent did not say that it has finished. What now?"
            asked = ending_of(said.text) if self._thread else said.text
            return self._ask_a_person(asked if said.status and asked else unsure)
        result = "\n\n".join(filter(None, ["" if self._thread else said.text, changes]))
        if len(result) > MAX_POST_CHARS:
            raise Failed(f"Its answer is over the limit of {MAX_POST_CHARS} characters for a result.")
        done = partial(self._agent.tasks.done, task_id=self.task_id, result=result or None)
        while (answer := self.patiently(done))["status"] != "done":
            self._collect_answers()
            if self._news or any(item["thread"] for item in answer["items"]):
                return False
        return True

    def _share_changes(self) -> str | None:
        """Commit and attach what is new. Returns the sentence that names the branch."""
        if not self._worktree:
            return None
        if not (changes := self._worktree.commit(f"{self._task['title']}\n\nTowline task {self.task_id}")):
            return None
        words = f"branch {changes.branch}, {changes.summary}"
        if len(changes.diff) > attaching.MAX_BYTES:
            return f"{words}. The diff is too large to attach."
        if self._thread and changes.commit != self.notes.get("attached"):
            attach = partial(
                self._agent.files.attach,
                name=f"task-{self.task_id}.diff",
                content_base64=base64.b64encode(changes.diff).decode(),
                comment=f"The changes are on the branch `{changes.branch}`: {changes.summary}.",
                thread=self._thread,
            )
            while self.patiently(attach)["status"] != "ok":
                self.check()
            self.notes["attached"] = changes.commit
        return words

    def _collect_answers(self) -> None:
        """An answer to `askPerson` that came too late for the tool call is a notice."""
        notices = self.patiently(partial(read_notices, self._agent))
        self._news += [text for text in notices if "your question (approval" in text]

    def _ask_a_person(self, question: str) -> bool:
        text = question[-MAX_QUESTION_CHARS:]
        self.patiently(
            partial(self._agent.approvals.ask, text=text, options=[MARK_DONE], task_id=self.task_id)
        )
        return self._park()

    def _park(self) -> bool:
        """Returns only if the answer has already come."""
        self._save()
        if self.patiently(partial(self._agent.approvals.park, task_id=self.task_id))["parked"]:
            raise Waiting("It waits for a person's answer.")
        self.check()
        self._collect_answers()
        return False

    def _hear(self, answer: Mapping[str, object]) -> None:
        who, text = answer["answered_by"], answer["text"]
        waited = self.notes.pop("permission", {})
        if answer["state"] == "answered":
            self._news.append(f"{who} answered your question: {text}")
        elif answer["state"] == "denied":
            self._news.append(f"{who} said no to your last request" + (f": {text}" if text else "."))
            self.was_refused = bool(waited) and not text
        else:
            self._news.append(
                f"{who} allowed the tool call that was interrupted. Make exactly that call again."
            )
            if waited.get("approval_id") == answer["approval_id"]:
                self._allowed = waited["fingerprint"]

    def permit(self, tool_call: Json) -> bool:
        """Whether the agent may make this call. If nobody answers soon, the task is parked."""
        self.check()
        if permissions.is_edit_within(tool_call, self.folder):
            return True
        if (fingerprint := permissions.fingerprint(tool_call)) == self._allowed:
            self._allowed = None
            return True
        if self.environment.get("TOWLINE_SHARE") == "0":
            self.was_refused = True
            return False
        asked_at, request = (
            time.monotonic(),
            permissions.as_request(tool_call) | {"key": secrets.token_hex(16)},
        )
        wait = min(CHECK_SECONDS, self._setup.permission_seconds)
        relay = partial(self._agent.call, "approvals.relay", **request, wait_seconds=wait)
        while (outcome := self.patiently(relay))["state"] == "open":
            self.notes["permission"] = {"approval_id": outcome["approval_id"], "fingerprint": fingerprint}
            self.check()
            if time.monotonic() - asked_at >= self._setup.permission_seconds:
                self._park()
        self._deadline += time.monotonic() - asked_at
        self.notes.pop("permission", None)
        self.check()
        is_allowed: bool = outcome["state"] == "allowed"
        if not is_allowed:
            self.was_refused = True
            # ACP has no place for the reason, so the agent hears it in a turn of its own.
            if outcome["answer"]:
                self._news.append(f"{outcome['answered_by']} said no to your request: {outcome['answer']}")
        return is_allowed

    def report(self, moment: str, usage: list[Json], tool: str | None = None) -> None:
        """Tell the server what a hook would. Usage waits out an outage, and the rest does not."""
        event = {"host": "worker", "session": "worker", "moment": moment, "usage": usage, "tool": tool}
        send = partial(
            self._agent.call, "hooks.event", **event, deliver=False, worker_thread=self._thread or 0
        )
        if usage:
            for warning in self.patiently(send)["warnings"]:
                log.warning("%s", warning)
        else:
            with suppress(ClientError):
                send()

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise Failed(f"The command was stopped after {self._setup.timeout_seconds:g} seconds.")
        return left

    def check(self) -> None:
        self._save()
        if self._setup.closing.is_set():
            raise Closing
        with suppress(ClientError):
            self._check_claim()

    def _state(self) -> str:
        return self.patiently(self._check_claim)

    def _check_claim(self) -> str:
        """The task's state. Any call also extends the claim."""
        task = self._agent.tasks.get(task_id=self.task_id)
        state, limit = task["state"], task["max_usd"]
        is_spent = limit is not None and Decimal(task["cost_usd"]) >= Decimal(limit)
        # An agent may finish its task with the tool for that, and its answer is still to be posted.
        is_running = state in ("taken", "done") or (state == "needs_input" and not is_spent)
        if not is_running or task["taken_by"] != self._agent.identity:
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
                        self._check_claim()
                    raise
                log.warning("%s Trying again.", error)
                if self._setup.closing.wait(CHECK_SECONDS):
                    raise Closing from None

    def _save(self) -> None:
        if (text := json.dumps(self.notes)) != self._saved:
            write_private(self._notes_file, text)
            self._saved = text
