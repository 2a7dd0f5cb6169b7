"""One task in a worker's hands: running the program, posting what it says, and judging whether it is done."""

import base64
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from towline.sdk import attaching
from towline.sdk.drive import Blocking
from towline.sdk.errors import ApiError
from towline.sdk.turn import Turn
from towline.sdk.worker import opening
from towline.sdk.worker.claim import Claim
from towline.sdk.worker.endings import STATUS_RULE, Failed, ProviderSeemsAway, Said, ending_of, read_status
from towline.sdk.worker.programs import Program, Session
from towline.sdk.worker.supervisor import Supervisor
from towline.sdk.worker.worktrees import Repository, Worktree

MAX_POST_CHARS = 100_000
MAX_SEEMING_OUTAGES = 6
"""With the rests between them, these take half an hour unless the provider names a time."""
MARK_DONE = "Nothing more: mark the task done"
TRY_AGAIN = "Try again"
NO_STATUS = "Your message had no status line. Do no more work, and answer with that line alone."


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
    def __init__(self, claim: Claim, setup: Setup) -> None:
        self._claim, self._program = claim, setup.program
        self._worktree: Worktree | None = None
        if setup.repository:
            path = setup.storage / f"task-{claim.first_task_id}"
            self._worktree = setup.repository.worktree(path, claim.notes, claim.task_id, claim.task["title"])
        folder = self._worktree.folder if self._worktree else setup.folder
        self._supervisor = Supervisor(claim, folder, setup.timeout_seconds, setup.permission_seconds)

    def do(self) -> None:
        """Returns when the task is done. Every other ending is an exception."""
        with _failing_if_refused():
            self._restore_changes()
            while not self._attempt():
                self._claim.was_begun, self._claim.was_taken_over = True, False
        if self._worktree:
            self._worktree.put_away()

    def _restore_changes(self) -> None:
        claim, worktree = self._claim, self._worktree
        if not (worktree and claim.thread and opening.has_a_past(claim) and worktree.is_untouched()):
            return
        if outcome := claim.patiently(partial(opening.restore_changes, claim, worktree)):
            claim.patiently(partial(opening.say, claim, outcome))

    def _attempt(self) -> bool:
        """Whether the task is done. If not, there is more for the agent to hear."""
        notes = self._claim.notes
        try:
            said = self._work()
        except ProviderSeemsAway as trouble:
            # A failure of the task's own can have the same words, and would hold up the queue for ever.
            notes["outages"] = notes.get("outages", 0) + 1
            if notes["outages"] < MAX_SEEMING_OUTAGES:
                raise
            del notes["outages"]
            question = (
                f"This task has ended {MAX_SEEMING_OUTAGES} times in a row with what reads like a provider's "
                f"limit or outage, but may be a failure of its own. What now?\n\n{trouble}"
            )
            self._claim.ask_a_person(question, [TRY_AGAIN, MARK_DONE])
            return False
        notes.pop("outages", None)
        return self._conclude(said)

    def _work(self) -> Said:
        claim = self._claim
        if any(words.endswith(MARK_DONE) for words in claim.news):
            claim.news.clear()
            return Said(claim.notes.get("said", ""), "finished")
        self._supervisor.start_clock()
        with self._program.session(self._supervisor) as session:
            has_forgotten = self._program.is_an_agent and not session.remembers and opening.has_a_past(claim)
            if has_forgotten and claim.thread:
                claim.patiently(partial(opening.say, claim, opening.FROM_HISTORY))
            turn: Turn[Blocking] | None
            turn = claim.patiently(partial(opening.first_turn, claim, remembers=session.remembers))
            while turn:
                # If the turn is cut short, an unread message would pass for the answer to what it asked.
                claim.patiently(partial(self._mark_read, turn))
                said = self._ask(session, turn.prompt)
                turn = self._post(session, turn, said.text)
        if not claim.thread:
            claim.notes["said"] = said.text
        return said

    def _mark_read(self, turn: Turn[Blocking]) -> None:
        self._claim.agent.driver.run(turn.mark_read())

    def _ask(self, session: Session, prompt: str) -> Said:
        self._claim.news.clear()
        if not self._program.is_an_agent:
            said = read_status(session.ask(prompt))
            return said._replace(status=said.status or "finished")
        place = "You are in a git worktree of your own. Do not push. " if self._worktree else ""
        said = read_status(
            session.ask(f"{prompt}\n\n{place}Your last message is posted for you. {STATUS_RULE}")
        )
        if said.status is None and not self._supervisor.was_refused and self._claim.state() != "needs_input":
            said = said._replace(status=read_status(session.ask(f"{NO_STATUS} {STATUS_RULE}")).status)
        return said

    def _post(self, session: Session, turn: Turn[Blocking], text: str) -> Turn[Blocking] | None:
        """If others have written meanwhile, this returns a turn in which to think again."""
        claim = self._claim
        for start in range(0, len(text) if claim.thread else 0, MAX_POST_CHARS):
            piece = text[start : start + MAX_POST_CHARS]
            if piece.strip() and not claim.patiently(partial(turn.reply, piece, regardless=start > 0)):
                break
        if session.remembers:
            turn.prompt = ""
        return claim.patiently(lambda: claim.agent.driver.run(turn.second_thought()))

    def _conclude(self, said: Said) -> bool:
        claim, changes = self._claim, self._share_changes()
        was_refused, self._supervisor.was_refused = self._supervisor.was_refused, False
        claim.collect_answers()
        if claim.news:
            return False
        if (state := claim.state()) == "done":
            return True
        if state == "needs_input":
            claim.park()
        elif was_refused:
            claim.ask_a_person("A permission was refused, so the task is not done. What now?", [MARK_DONE])
        elif said.status == "finished":
            return self._finish("\n\n".join(filter(None, ["" if claim.thread else said.text, changes])))
        elif said.status == "failed":
            raise Failed("The agent gave up." if claim.thread else said.text[-1500:] or "The agent gave up.")
        elif said.status == "question" and said.text:
            claim.ask_a_person(ending_of(said.text) if claim.thread else said.text, [MARK_DONE])
        else:
            claim.ask_a_person("The agent did not say that it has finished. What now?", [MARK_DONE])
        return False

    def _finish(self, result: str) -> bool:
        """False if someone has written meanwhile."""
        claim = self._claim
        if len(result) > MAX_POST_CHARS:
            raise Failed(f"Its answer is over the limit of {MAX_POST_CHARS} characters for a result.")
        done = partial(claim.agent.tasks.done, task_id=claim.task_id, result=result or None)
        while (answer := claim.patiently(done))["status"] != "done":
            claim.collect_answers()
            if claim.news or any(item["thread"] for item in answer["items"]):
                return False
        return True

    def _share_changes(self) -> str | None:
        """Commit and attach what is new. Returns the sentence that names the branch."""
        claim = self._claim
        message = f"{claim.task['title']}\n\nTowline task {claim.task_id}"
        if not (changes := self._worktree and self._worktree.commit(message)):
            return None
        words = f"branch {changes.branch}, {changes.summary}"
        if len(changes.diff) > attaching.MAX_BYTES:
            return f"{words}. The diff is too large to attach."
        if claim.thread and changes.commit != claim.notes.get("attached"):
            attach = partial(
                claim.agent.files.attach,
                name=opening.diff_name(claim),
                content_base64=base64.b64encode(changes.diff).decode(),
                comment=f"The changes are on the branch `{changes.branch}`: {changes.summary}.",
                thread=claim.thread,
            )
            while claim.patiently(attach)["status"] != "ok":
                claim.check()
            claim.notes["attached"] = changes.commit
        return words
