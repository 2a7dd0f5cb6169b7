"""Takes tasks and messages, gives each to a command, and posts what the command answers."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from towline.sdk import child
from towline.sdk.agent import Agent
from towline.sdk.errors import ClientError
from towline.sdk.turns import inbox_turn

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
MAX_SECOND_THOUGHTS = 3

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
    """The task was cancelled, or went to another agent."""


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
            self._do(task)
            log.info("Finished task %d.", task_id)
        except CommandFailed as failure:
            log.warning("Task %d failed. %s", task_id, failure)
            with suppress(TaskGone):
                self._patiently(partial(self._agent.tasks.fail, task_id=task_id, reason=str(failure)))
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

    def _do(self, task: "Task") -> None:
        thread = task["thread"]
        history = self._agent.threads.context(thread=thread)["prompt"] if thread else ""
        asked = f"Task {task['task_id']}: {task['title']}\n{task['details'] or ''}".strip()
        prompt = f"{history}\n{asked}\n".lstrip()
        result = self._run(prompt)
        if thread:
            self._post(result, thread, prompt)
        elif len(result) > MAX_POST_CHARS:
            raise CommandFailed(f"Its answer is over the limit of {MAX_POST_CHARS} characters for a result.")
        kept = None if thread else result or None
        done = partial(self._agent.tasks.done, task_id=task["task_id"], result=kept)
        while self._patiently(done)["status"] != "done":
            self._answer_inbox()

    def _answer_inbox(self) -> None:
        """Follow up each thread with something unread. Between tasks that is new work, for the gate."""
        agent = self._agent
        while (inbox := agent.inbox.list() if self._task_id else agent.inbox.check_stop())["items"]:
            turn = agent.driver.run(inbox_turn(agent, inbox))
            if turn.thread:
                if not self._task_id and not agent.gate.check()["allowed"]:
                    return
                agent.agents.set_state(state="working", reason=f"thread {turn.thread}")
                try:
                    self._post(self._run(turn.prompt), turn.thread, turn.prompt)
                except CommandFailed as failure:
                    self._post(f"I could not answer. {failure}", turn.thread, None)
            for item in turn.items if not turn.thread else ():
                log.info("Notice: %r", item["text"])
            agent.inbox.ack(ids=[item["id"] for item in turn.items])

    def _post(self, text: str, thread: int | str, prompt: str | None) -> None:
        """Post an answer. If others have written meanwhile, the command first gets to think again."""
        thoughts = 0
        while text:
            piece = text[:MAX_POST_CHARS]
            answer = self._patiently(partial(self._agent.messages.post, text=piece, thread=thread))
            if answer["status"] == "ok":
                text, prompt = text[MAX_POST_CHARS:].strip(), None
            elif prompt is not None and (thoughts := thoughts + 1) <= MAX_SECOND_THOUGHTS:
                prompt += f"\nYour answer, not yet posted:\n{text}\n\nNew since:\n{answer['prompt']}"
                prompt += "\nGive the answer to post now.\n"
                text = self._run(prompt)
                # What the command has now read needs no follow-up of its own.
                shown = {message["message_id"] for message in answer["messages"]}
                if read := [
                    item["id"] for item in self._agent.inbox.list()["items"] if item["message_id"] in shown
                ]:
                    self._agent.inbox.ack(ids=read)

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

    def _check_claim(self) -> None:
        """Any call also extends the claim."""
        if self._task_id is None:
            return
        with suppress(ClientError):
            task = self._agent.tasks.get(task_id=self._task_id)
            if (task["state"], task["taken_by"]) != ("taken", self._agent.identity):
                raise TaskGone(task["why"] or f"It is {task['state']}.")

    def _run(self, prompt: str) -> str:
        endpoint = self._agent.endpoint
        environment = {name: value for name, value in os.environ.items() if name not in _SERVER_SECRETS}
        environment |= {
            "TOWLINE_URL": endpoint.url,
            "TOWLINE_TOKEN": endpoint.token,
            "TOWLINE_AGENT": endpoint.identity or "",
        }
        deadline = time.monotonic() + self._timeout_seconds
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as written:
            given.write(prompt.encode())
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
