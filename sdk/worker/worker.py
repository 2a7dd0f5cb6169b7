"""Takes tasks, one at a time for each identity, and tells the server how each ended."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

from towline.sdk.agent import Agent
from towline.sdk.errors import ClientError
from towline.sdk.home import write_private
from towline.sdk.hook import session as stored
from towline.sdk.worker.claim import Claim, read_notices
from towline.sdk.worker.endings import Closing, Failed, ProviderAway, SetAside, Waiting, seconds_until_reset
from towline.sdk.worker.job import Job, Setup

log = logging.getLogger("towline")

POLL_SECONDS = 2.0
SIGNAL_SECONDS = 0.5
CLAIM_SECONDS = 120
FIRST_REST_SECONDS = 60
LONGEST_REST_SECONDS = 3_600
LONGEST_LIMIT_SECONDS = 7 * 86_400


@contextmanager
def session_names(storage: Path, wanted: int, given: str | None) -> Iterator[list[str]]:
    """Names that no running worker has, and that are the same after a restart."""
    with ExitStack() as held:
        names: list[str] = []
        for number in count():
            if len(names) == wanted:
                break
            file = storage / f"session-{stored.checksum(given or '')}-{number}"
            if not file.exists():
                write_private(file, secrets.token_hex(8))
            if held.enter_context(stored.locked(file.with_suffix(".lock"))):
                names.append(f"{given}-{number}" if given and number else given or file.read_text())
        yield names


class Worker:
    def __init__(self, agents: Sequence[Agent], setup: Setup) -> None:
        self._agents, self._setup = agents, setup
        self._lock = threading.Lock()
        self._rests = 0
        self._resting_until = 0.0
        self._uncommitted: str | None = None

    def work(self, *, once: bool = False) -> None:
        """Work until interrupted, or with `once` until each identity has had a task."""
        with ThreadPoolExecutor(len(self._agents)) as pool:
            try:
                running = {pool.submit(self._work_as, agent, once) for agent in self._agents}
                while running:
                    # A signal that reaches another thread is handled only when this one wakes.
                    ended, running = wait(running, SIGNAL_SECONDS, FIRST_EXCEPTION)
                    for each in ended:
                        each.result()
            finally:
                self._setup.closing.set()

    def check_repository(self) -> None:
        if repository := self._setup.repository:
            repository.check()
            if (names := repository.uncommitted()) and names != self._uncommitted:
                log.warning("Tasks start from the last commit, without your changes to %s.", names)
            self._uncommitted = names

    def _work_as(self, agent: Agent, once: bool) -> None:
        closing = self._setup.closing
        # A worker that was killed is still shown as working, and a stop that it got is still in force.
        with suppress(ClientError):
            agent.agents.set_state(state="idle")
        while not closing.wait(max(0.0, self._resting_until - time.monotonic())):
            try:
                for notice in read_notices(agent):
                    log.info("Notice: %r", notice)
                if self._take_a_task(agent) and once:
                    return
            except Closing:
                return
            except ClientError as error:
                if not (error.is_outage or error.retryable):
                    raise
                log.warning("%s Trying again.", error)
                closing.wait(POLL_SECONDS)

    def _take_a_task(self, agent: Agent) -> bool:
        """Whether a task has ended, other than one that was made of a message."""
        taken = agent.tasks.take(
            wait_seconds=POLL_SECONDS, ttl_seconds=CLAIM_SECONDS, worker=True, project=self._setup.project
        )
        if taken["status"] != "taken":
            return False
        claim = Claim(agent, taken, self._setup.storage, self._setup.closing)
        task_id = claim.task_id
        log.info("Took task %d.", task_id)
        try:
            self._do(claim)
            self._rests = 0
            log.info("Finished task %d.", task_id)
        except Failed as failure:
            log.warning("Task %d failed. %s", task_id, failure)
            with suppress(SetAside):
                claim.patiently(partial(claim.fail, str(failure)))
        except ProviderAway as outage:
            until = self._rest(str(outage))
            reason = f"its model's provider is not available, so this worker rests until {until}. {outage}"
            log.warning("Handing back task %d: %s", task_id, reason)
            with suppress(SetAside):
                claim.patiently(partial(claim.hand_back, reason))
            return False
        except SetAside as why:
            log.info("Task %d is set aside. %s", task_id, why)
            if isinstance(why, Waiting):
                return False
        except BaseException:
            with suppress(ClientError):
                claim.hand_back("Its worker stopped.")
                log.info("Handed back task %d.", task_id)
            raise
        finally:
            with suppress(ClientError):
                agent.agents.set_state(state="idle")
        return taken["task"]["follows"] is None

    def _do(self, claim: Claim) -> None:
        self.check_repository()
        claim.check()
        claim.patiently(
            partial(claim.agent.agents.set_state, state="working", reason=f"task {claim.task_id}")
        )
        try:
            Job(claim, self._setup).do()
        finally:
            claim.save_notes()

    def _rest(self, outage: str) -> str:
        """Take no task until the provider's limit ends, or else for twice as long as last time."""
        now = datetime.now().astimezone()
        with self._lock:
            if time.monotonic() >= self._resting_until:
                self._rests += 1
            usual = min(FIRST_REST_SECONDS * 2 ** (self._rests - 1), LONGEST_REST_SECONDS)
            told = seconds_until_reset(outage, now)
            seconds = min(told + 1, LONGEST_LIMIT_SECONDS) if told and told > 0 else usual
            self._resting_until = time.monotonic() + seconds
        return f"{(now + timedelta(seconds=seconds)).astimezone(UTC):%a %H:%M} UTC"
