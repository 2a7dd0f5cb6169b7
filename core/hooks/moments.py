"""What each moment of a turn does."""

from collections.abc import Callable

from towline.core.approvals import lifecycle as approvals
from towline.core.conversation.inbox import replies, succession
from towline.core.conversation.inbox.delivery import ANY_THREAD, unread
from towline.core.hooks import sessions, waking
from towline.core.hooks.automatic_leases import guard, owner_of, refusal, release_finished
from towline.core.hooks.config import HooksConfig
from towline.core.hooks.context import AgentContext
from towline.core.hooks.models import Decision, HookEvent, Moment
from towline.core.identity.lookup import find_agent
from towline.core.identity.registration import Register, identify
from towline.core.identity.rows import AgentRow
from towline.core.identity.states import begin_turn, note_branch, note_step, set_state
from towline.core.identity.stops import is_stopping
from towline.core.leases.ending import release_automatic, renew_automatic
from towline.core.leases.handover import hand_over
from towline.core.ledger.throttle import gate
from towline.core.ledger.throttle.steps import check_budgets
from towline.core.store.transaction import Tx
from towline.core.tasks.handover import hand_over_tasks
from towline.core.tasks.interruptions import check_step
from towline.core.tasks.taking import resume_halted

BRIEFING = (
    "You are {identity} on Towline, which links your team's agents and people through Slack.\n"
    "- Messages for you arrive by themselves. {answering}\n"
    "- The files you edit are leased for you{paths}. If an edit or a command is refused, someone else "
    "has it. Use acquireLease for anything else that is shared.\n"
    "- For figures from the team's data, use listSources and queryData.\n"
    "- For what was said, done or decided before, use searchMessages."
)
ANSWER_BY_TOOL = "Answer in their thread with postMessage: people in Slack see only what you post."
ANSWER_BY_OUTPUT = "Your last message is posted for you, so make it your whole answer and do not post it."
INHERITED = (
    "From the session that was cleared, you still have {tasks}; see listTasks. Go on with that if your user "
    "wants it, and otherwise use handBackTask."
)
BEFORE_STOPPING = "Before you stop, read these. Act on what is asked of you, and answer with postMessage."
STOPPED = "Towline: {reason} Use no more tools, and end your turn now."
IN_BACKGROUND = "Its work goes on in the background"
MAX_STEP_CHARS = 120

_WITHIN_A_TURN = ("edit", "command", "tool", "after_tool", "check")


class Turn:
    """One event, for the identity that is the transaction's caller."""

    def __init__(self, tx: Tx, event: HookEvent) -> None:
        self._tx, self._event, self._me = tx, event, tx.caller.id
        self.context = AgentContext(tx, event.context_bytes)
        self.warnings: list[str] = []
        self.stopped = self.near_cap = False
        # What a subagent is shown never reaches the agent that the message was for.
        self._delivers = event.deliver and event.subagent is None
        self._has_worker = event.worker_thread is not None

    def decide(self) -> Decision:
        self._close_prompts()
        if self._event.branch and self._event.branch != self._agent.branch:
            note_branch(self._tx, self._event.branch)
        if self._is_within_a_turn and (reason := self._reason_to_stop()):
            return self._halt(reason)
        steps: dict[Moment, Callable[[], Decision]] = {
            "start": self._start,
            "prompt": self._prompt,
            "edit": self._before_tool,
            "command": self._before_tool,
            "tool": self._before_tool,
            "permission": self._permission,
            "after_tool": self._after_tool,
            "check": lambda: "proceed",
            "stop": self._stop,
            "halt": self._rest,
            "idle": self._idle,
            "background": self._background,
            "end": self._end,
            "usage": lambda: "proceed",
        }
        return steps[self._event.moment]()

    def refuse_from_a_read(self) -> Decision | None:
        """What `decide` would refuse, as far as that can be known with nothing stored."""
        tx, event = self._tx, self._event
        agent = find_agent(tx, self._me)
        if event.moment in _WITHIN_A_TURN:
            verdict = check_budgets(tx, may_warn=False)
            if reason := (agent and agent.stop_reason) or (verdict.action == "halt" and verdict.reason):
                self.stopped = True
                return self._block(STOPPED.format(reason=reason))
        if event.moment == "prompt" and not self._has_worker and not (gated := gate.check_prompt(tx)).allowed:
            return self._block(f"Towline: {gated.reason}")
        if event.moment in ("edit", "command") and event.resources and (why := refusal(tx, event)):
            return self._block(why)
        return None

    def _close_prompts(self) -> None:
        """No hook reports a key that answers a prompt. What the agent does next shows it."""
        tx, event = self._tx, self._event
        is_over = event.moment in ("prompt", "stop", "halt", "end") or event.after_all_tools
        if not (is_over or (event.moment == "after_tool" and event.tool_call)):
            return
        for row in approvals.open_of(tx, self._me):
            if row.origin != "program":
                continue
            if event.moment == "end":
                approvals.close(tx, row, "withdrawn")
            elif row.subagent == event.subagent and (is_over or row.tool_call == event.tool_call):
                approvals.close(tx, row, "at_keyboard")

    def _reason_to_stop(self) -> str | None:
        """A person's stop, or else a budget's or a task's limit."""
        if reason := self._agent.stop_reason:
            return reason
        # Only after a tool does every CLI pass words on to its model.
        verdict = check_step(self._tx, self._event.subagent, may_warn=self._event.moment == "after_tool")
        self.near_cap = verdict.near_cap
        if verdict.action == "wrap_up":
            self.context.say(f"Towline: {verdict.reason}")
        return verdict.reason if verdict.action == "halt" else None

    def _halt(self, reason: str) -> Decision:
        self.stopped = True
        if self._event.ends_turn:
            self._rest()
        return self._block(STOPPED.format(reason=reason))

    def _start(self) -> Decision:
        inherited = []
        if self._event.replaces:
            earlier = identify(self._tx, Register(host=self._event.host, session=self._event.replaces))
            succession.take_over(self._tx, earlier)
            hand_over(self._tx, earlier)
            if earlier != self._me:
                approvals.hand_over(self._tx, earlier)
                inherited = hand_over_tasks(self._tx, earlier)
        elif not self._has_worker:
            succession.session_started(self._tx)
        project = self._event.project
        paths = f", as `repo:{project}/<path>`" if project else ""
        answering = ANSWER_BY_OUTPUT if self._has_worker else ANSWER_BY_TOOL
        self.context.say(BRIEFING.format(identity=self._me, paths=paths, answering=answering))
        if inherited:
            self.context.say(INHERITED.format(tasks=", ".join(f"task {each}" for each in inherited)))
        self.context.decisions(project or self._agent.project)
        self.context.channel_talk()
        return "proceed"

    def _prompt(self) -> Decision:
        if self._has_worker:
            # The worker has passed the gate and written the prompt. It would post a refusal as the answer.
            self._work()
            return "proceed"
        if self._event.unprompted and (reason := self._agent.stop_reason):
            return self._halt(reason)
        if is_stopping(self._agent):
            # The turn that was to stop was cut short at the keyboard, which no hook reports.
            self._rest()
        verdict = gate.check_prompt(self._tx)
        if not verdict.allowed:
            return self._block(f"Towline: {verdict.reason}")
        resume_halted(self._tx)
        if verdict.degraded:
            self.warnings.append("Towline could not check the budget, and let this prompt through.")
        if self._agent.state != "idle":
            begin_turn(self._tx, self._me)
        self._work()
        if self._delivers:
            sessions.remember(self._tx, stop_blocks=0)
            self.context.inbox(unread(self._tx, self._me))
            self.context.thread_news()
        return "proceed"

    def _before_tool(self) -> Decision:
        self._show_working()
        why = guard(self._tx, self._event) if self._event.resources else None
        # Any change to the leases before `guard` would make it read them again.
        renew_automatic(self._tx, owner_of(self._event))
        if why:
            return self._block(why)
        note_step(self._tx, _step_words(self._event, self._agent.project))
        return "proceed"

    def _permission(self) -> Decision:
        if (reason := self._agent.stop_reason) is not None:
            return self._halt(reason) if self._event.can_deny else "proceed"
        if self._event.reason or self._agent.state != "blocked":
            set_state(self._tx, "blocked", self._event.reason or "Waiting for permission")
        renew_automatic(self._tx, owner_of(self._event))
        return "proceed"

    def _after_tool(self) -> Decision:
        self._work()
        if self._delivers:
            thread = self._event.worker_thread
            self.context.inbox(unread(self._tx, self._me, ANY_THREAD if thread is None else thread))
        return "proceed"

    def _stop(self) -> Decision:
        tx = self._tx
        if self._agent.stop_reason is not None or self._has_worker or not self._delivers:
            return self._rest()
        if not (items := unread(tx, self._me)):
            return self._remind()
        if self._reason_to_stop():
            return self._rest()
        blocks = sessions.recall(tx).stop_blocks
        if blocks >= tx.config[HooksConfig].hooks.max_stop_blocks:
            self.warnings.append(
                "This agent's Towline inbox still has unread items. Its next turn shows them."
            )
            return self._rest()
        sessions.remember(tx, stop_blocks=blocks + 1)
        self._work()
        self.context.say(BEFORE_STOPPING)
        self.context.inbox(items)
        return "block"

    def _remind(self) -> Decision:
        """Once, if a person is still waiting for the agent's answer."""
        if not (words := replies.remind(self._tx)):
            return self._rest()
        self._work()
        self.context.say(words)
        return "block"

    def _rest(self) -> Decision:
        """Subagents may go on in the background after their agent stops, so each frees only its own."""
        release_finished(self._tx, self._event)
        if self._event.subagent is None and (not self._has_worker or is_stopping(self._agent)):
            if not self._has_worker:
                replies.give_up(self._tx)
            self._go_idle()
            sessions.remember(self._tx, stop_blocks=0)
            self._tx.wake(waking.topic(self._me))
        return "proceed"

    def _background(self) -> Decision:
        if self._agent.state == "idle":
            release_finished(self._tx, self._event)
            self._go_idle()
        else:
            renew_automatic(self._tx, owner_of(self._event))
        return "proceed"

    def _go_idle(self) -> None:
        """With work in the background it can still be woken, but no task that waits for it starts."""
        is_busy = self._event.background is not None
        set_state(self._tx, "idle", IN_BACKGROUND if is_busy else None, in_background=is_busy)

    def _end(self) -> Decision:
        if self._event.subagent is None:
            release_automatic(self._tx, kept=self._event.background or ())
            if waker := sessions.recall(self._tx).waker:
                sessions.remember(self._tx, waker=waker + 1)
            if not self._has_worker:
                succession.session_ended(self._tx)
        return self._rest()

    def _idle(self) -> Decision:
        decision, words = waking.wake_or_wait(self._tx, self._event.waker)
        self.context.say(words)
        return decision

    def _work(self) -> None:
        self._show_working()
        renew_automatic(self._tx, owner_of(self._event))

    def _show_working(self) -> None:
        # A subagent in the background must not make a stopped agent look busy: no stop would follow.
        state = self._agent.state
        if state == "blocked" and self._another_subagent_waits():
            return
        if state == "blocked" or (state == "idle" and self._event.subagent is None):
            set_state(self._tx, "working")

    def _another_subagent_waits(self) -> bool:
        """For a person. The agent itself counts as one."""
        waiting = approvals.open_of(self._tx, self._me)
        return any(row.origin == "program" and row.subagent != self._event.subagent for row in waiting)

    def _block(self, reason: str) -> Decision:
        self.context.say(reason)
        return "block"

    @property
    def _agent(self) -> AgentRow:
        agent = find_agent(self._tx, self._me)
        assert agent, "an event registers its session"
        return agent

    @property
    def _is_within_a_turn(self) -> bool:
        """A worker has begun its turn before the CLI's prompt, and has reported that."""
        if self._event.moment == "prompt":
            return self._has_worker and self._agent.state != "idle"
        return self._event.moment in _WITHIN_A_TURN


def _step_words(event: HookEvent, project: str | None) -> str:
    """Everyone may see this, so it never holds a command line."""
    if event.moment == "edit":
        # A file outside the repository has a name on this host, which is no one else's business.
        root = f"repo:{event.project or project}/"
        paths = [each.removeprefix(root) for each in event.resources if each.startswith(root)]
        return f"edit {', '.join(paths) or 'a file'}"[:MAX_STEP_CHARS]
    return "run a command" if event.moment == "command" else f"use {event.tool or 'a tool'}"[:MAX_STEP_CHARS]
