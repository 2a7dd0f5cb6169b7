"""Takes tasks and messages, gives each to a command, and posts what the command answers."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from towline.sdk import child
from towline.sdk.agent import Agent
from towline.sdk.drive import Blocking
from towline.sdk.errors import ApiError, ClientError
from towline.sdk.turn import Turn, asked_turn, inbox_turn

if TYPE_CHECKING:
    from towline.sdk.generated.types import Task

log = logging.getLogger("towline")

T = TypeVar("T")

IDLE_POLL_SECONDS = 2.0
"""A wait for a task ends this often, to look in the inbox."""
CLAIM_SECONDS = 120
CLAIM_CHECK_SECONDS = 2.0
GRACE_SECONDS = 5.0
MAX_ANSWER_BYTES = 1_000_000
MAX_POST_CHARS = 100_000

_SERVER_SECRETS = (
    "TOWLINE_ADMIN_TOKEN",
    "TOWLINE_DATABASE_URL",
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
)


class CommandFailed(Exception):
    """Says why, in words for the thread."""


class TaskGone(Exception):
    """The task was cancelled, stopped or halted, or went to another agent."""


class TaskHalted(TaskGone):
    """The task stays this worker's, and is given back when there is money for it."""


@contextmanager
def _failing_if_refused() -> Iterator[None]:
    """A thread that was deleted, or is closed to this token, ends that piece of work and not the worker."""
    try:
        yield
    except ApiError as error:
        if error.is_outage or error.retryable or error.http_status == 401:
            raise
        raise CommandFailed(f"The worker cannot use the thread. {error}") from None


class Worker:
    def __init__(self, agent: Agent, command: Sequence[str], timeout_seconds: float) -> None:
        self._agent = agent
        self._command = command
        self._timeout_seconds = timeout_seconds
        self._task_id: int | None = None

    def work(self, *, once: bool = False) -> None:
        """Work until interrupted, or with `once` until one task has ended. An outage only delays it."""
        try:
            while True:
                try:
                    self._answer_inbox()
                    if self._take_a_task() and once:
                        return
                except ClientError as error:
                    if not (error.is_outage or error.retryable):
                        raise
                    log.warning("%s Trying again.", error)
                    time.sleep(IDLE_POLL_SECONDS)
        finally:
            with suppress(ClientError):
                self._agent.agents.set_state(state="idle")

    def _take_a_task(self) -> bool:
        answer = self._agent.tasks.take(wait_seconds=IDLE_POLL_SECONDS, ttl_seconds=CLAIM_SECONDS)
        if answer["status"] != "taken":
            return False
        task = answer["task"]
        task_id = self._task_id = task["task_id"]
        log.info("Took task %d.", task_id)
        try:
            self._agent.agents.set_state(state="working", reason=f"task {task_id}")
            self._do(task, resumed=answer.get("resumed", False))
            log.info("Finished task %d.", task_id)
        except CommandFailed as failure:
            log.warning("Task %d failed. %s", task_id, failure)
            with suppress(TaskGone):
                self._patiently(partial(self._agent.tasks.fail, task_id=task_id, reason=str(failure)))
        except TaskHalted as halted:
            log.warning("Task %d is halted. %s", task_id, halted)
            return False
        except TaskGone as gone:
            log.warning("Task %d is no longer this worker's. %s", task_id, gone)
        except BaseException:
            with suppress(ClientError):
                self._agent.tasks.hand_back(task_id=task_id, reason="Its worker stopped.")
                log.info("Handed back task %d.", task_id)
            raise
        finally:
            self._task_id = None
        return True

    def _do(self, task: "Task", *, resumed: bool) -> None:
        agent = self._agent
        asked = f"Task {task['task_id']}: {task['title']}\n{task['details'] or ''}".strip()
        if resumed:
            asked += "\nYou were interrupted. Go on where you were."
        result = None
        if thread := task["thread"]:
            with _failing_if_refused():
                self._answer(self._patiently(lambda: agent.driver.run(asked_turn(agent, asked, thread))))
        elif len(result := self._run(asked, None)) > MAX_POST_CHARS:
            raise CommandFailed(f"Its answer is over the limit of {MAX_POST_CHARS} characters for a result.")
        done = partial(agent.tasks.done, task_id=task["task_id"], result=result or None)
        while True:
            # A task cannot be finished while its question to a person is open.
            while self._check_claim() == "needs_input":
                time.sleep(CLAIM_CHECK_SECONDS)
            if self._patiently(done)["status"] == "done":
                return
            self._answer_inbox()

    def _answer_inbox(self) -> None:
        """Follow up each thread with something unread. Between tasks that is new work, for the gate."""
        agent = self._agent
        while (inbox := agent.inbox.list() if self._task_id else agent.inbox.check_stop())["items"]:
            turn = agent.driver.run(inbox_turn(agent, inbox))
            if not turn.thread:
                for item in turn.items:
                    log.info("Notice: %r", item["text"])
            elif self._task_id or agent.gate.check()["allowed"]:
                agent.agents.set_state(state="working", reason=f"thread {turn.thread}")
                self._follow_up(turn)
            else:
                agent.agents.set_state(state="idle")
                return
            agent.driver.run(turn.mark_read())

    def _follow_up(self, turn: Turn[Blocking]) -> None:
        try:
            with _failing_if_refused():
                self._answer(turn)
        except CommandFailed as failure:
            log.warning("Could not answer in thread %s. %s", turn.thread, failure)
            with suppress(CommandFailed), _failing_if_refused():
                self._patiently(partial(turn.reply, f"I could not answer. {failure}", regardless=True))

    def _answer(self, turn: Turn[Blocking]) -> None:
        """Run the command and post its output. If others have written meanwhile, it first thinks again."""
        text = self._run(turn.prompt, turn.thread)
        for start in range(0, len(text), MAX_POST_CHARS):
            piece = text[start : start + MAX_POST_CHARS]
            if piece.strip() and not self._patiently(partial(turn.reply, piece, regardless=start > 0)):
                break
        if again := self._patiently(lambda: self._agent.driver.run(turn.second_thought())):
            self._answer(again)
        else:
            self._patiently(lambda: self._agent.driver.run(turn.mark_read()))

    def _patiently(self, call: Callable[[], T]) -> T:
        """Finished work is worth waiting out an outage for."""
        while True:
            try:
                return call()
            except ClientError as error:
                if not (error.is_outage or error.retryable):
                    self._check_claim()
                    raise
                log.warning("%s Trying again.", error)
                time.sleep(IDLE_POLL_SECONDS)

    def _check_claim(self) -> str | None:
        """The task's state, if the server can say. Any call also extends the claim."""
        if self._task_id is None:
            return None
        try:
            task = self._agent.tasks.get(task_id=self._task_id)
        except ClientError:
            return None
        state, limit, why = task["state"], task.get("max_usd"), task["why"] or f"It is {task['state']}."
        if state not in ("taken", "needs_input", "halted") or task["taken_by"] != self._agent.identity:
            raise TaskGone(why)
        is_spent = limit is not None and Decimal(task["cost_usd"]) >= Decimal(limit)
        if state == "halted" or (state == "needs_input" and is_spent):
            raise TaskHalted(why)
        return state

    def _run(self, prompt: str, thread: int | str | None) -> str:
        endpoint = self._agent.endpoint
        environment = {name: value for name, value in os.environ.items() if name not in _SERVER_SECRETS}
        environment |= {
            "TOWLINE_URL": endpoint.url,
            "TOWLINE_TOKEN": endpoint.token,
            "TOWLINE_AGENT": endpoint.identity or "",
            "TOWLINE_THREAD": str(thread or 0),
        }
        deadline = time.monotonic() + self._timeout_seconds
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as written:
            given.write(f"{prompt}\n".encode())
            given.seek(0)
            with child.running(self._command, environment, GRACE_SECONDS, given, written) as command:
                while True:
                    code = command.wait(min(CLAIM_CHECK_SECONDS, max(deadline - time.monotonic(), 0)))
                    if os.fstat(written.fileno()).st_size > MAX_ANSWER_BYTES:
                        raise CommandFailed(
                            f"The command wrote more than the limit of {MAX_ANSWER_BYTES} bytes."
                        )
                    self._check_claim()
                    if code is not None:
                        break
                    if time.monotonic() >= deadline:
                        raise CommandFailed(
                            f"The command was stopped after {self._timeout_seconds:g} seconds."
                        )
            written.seek(0)
            answer = written.read().decode(errors="replace").replace("\x00", "").strip()
        if code:
            raise CommandFailed(f"The command exited with status {code}. {answer[-1500:]}".strip())
        return answer
