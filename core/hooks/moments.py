"""What each moment of a turn does."""

from collections.abc import Callable

from towline.core.conversation.inbox.delivery import ANY_THREAD, topics, unread
from towline.core.hooks import sessions
from towline.core.hooks.automatic_leases import guard, owner_of
from towline.core.hooks.config import HooksConfig
from towline.core.hooks.context import AgentContext
from towline.core.hooks.models import Decision, HookEvent, Moment
from towline.core.identity.lookup import find_agent
from towline.core.identity.rows import State
from towline.core.identity.states import set_state
from towline.core.leases.ending import release_automatic, renew_automatic
from towline.core.ledger.throttle import gate
from towline.core.store.transaction import Tx

BRIEFING = (
    "You are {identity} on Towline, which links your team's agents and people through Slack.\n"
    "- Messages for you arrive by themselves. {answering}\n"
    "- The files you edit are leased for you{paths}. If an edit or a command is refused, someone else "
    "has it. Use acquireLease for anything else that is shared.\n"
    "- For figures from the team's data, use listSources and queryData."
)
ANSWER_BY_TOOL = "Answer in their thread with postMessage: people in Slack see only what you post."
ANSWER_BY_OUTPUT = "Your last message is posted for you, so make it your whole answer and do not post it."
BEFORE_STOPPING = "Before you stop, read these. Act on what is asked of you, and answer with postMessage."
WAKE_UP = "Someone has written to you in Slack. Read your Towline inbox, and answer with postMessage."


class Turn:
    """One event, for the identity that is the transaction's caller."""

    def __init__(self, tx: Tx, event: HookEvent) -> None:
        self._tx, self._event, self._me = tx, event, tx.caller.id
        self.context = AgentContext(tx, event.context_bytes)
        self.warnings: list[str] = []
        # What a subagent is shown never reaches the agent that the message was for.
        self._delivers = event.deliver and event.subagent is None
        self._has_worker = event.worker_thread is not None

    def decide(self) -> Decision:
        steps: dict[Moment, Callable[[], Decision]] = {
            "start": self._start,
            "prompt": self._prompt,
            "edit": self._before_tool,
            "command": self._before_tool,
            "tool": self._before_tool,
            "permission": self._permission,
            "after_tool": self._after_tool,
            "stop": self._stop,
            "halt": self._rest,
            "idle": self._idle,
            "end": self._end,
            "usage": lambda: "proceed",
        }
        return steps[self._event.moment]()

    def _start(self) -> Decision:
        project = self._event.project
        paths = f", as `repo:{project}/<path>`" if project else ""
        answering = ANSWER_BY_OUTPUT if self._has_worker else ANSWER_BY_TOOL
        self.context.say(BRIEFING.format(identity=self._me, paths=paths, answering=answering))
        self.context.channel_talk()
        return "proceed"

    def _prompt(self) -> Decision:
        if self._has_worker:
            # The worker has passed the gate and written the prompt. It would post a refusal as the answer.
            return self._before_tool()
        verdict = gate.check(self._tx, gate.CheckGate())
        if not verdict.allowed:
            return self._block(f"Towline: {verdict.reason}")
        if verdict.degraded:
            self.warnings.append("Towline could not check the budget, and let this prompt through.")
        self._work()
        if self._delivers:
            sessions.remember(self._tx, stop_blocks=0)
            self.context.inbox(unread(self._tx, self._me))
            self.context.thread_news()
        return "proceed"

    def _before_tool(self) -> Decision:
        self._work()
        refusal = guard(self._tx, self._event) if self._event.resources else None
        return self._block(refusal) if refusal else "proceed"

    def _permission(self) -> Decision:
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
        if self._has_worker or not (self._delivers and (items := unread(tx, self._me))):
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

    def _rest(self) -> Decision:
        """Subagents may go on in the background after their agent stops, so each frees only its own."""
        release_automatic(self._tx, owner_of(self._event))
        if self._event.subagent is None and not self._has_worker:
            set_state(self._tx, "idle")
            sessions.remember(self._tx, stop_blocks=0)
            self._tx.wake(self._topic)
        return "proceed"

    def _end(self) -> Decision:
        if self._event.subagent is None:
            release_automatic(self._tx)
            if waker := sessions.recall(self._tx).waker:
                sessions.remember(self._tx, waker=waker + 1)
        return self._rest()

    def _idle(self) -> Decision:
        """Only a person wakes an agent: agents that woke each other could spend all night."""
        tx, waker = self._tx, self._event.waker
        memory = sessions.recall(tx)
        if waker < memory.waker:
            return "proceed"
        if waker > memory.waker:
            sessions.remember(tx, waker=waker)
            tx.wake(self._topic)
        if self._state == "idle" and gate.check(tx, gate.CheckGate()).allowed:
            newest = max((item.id for item in unread(tx, self._me) if item.kind == "person"), default=0)
            if newest > memory.woken_for:
                sessions.remember(tx, woken_for=newest)
                # The turn begins with a prompt like any other, which is what shows the messages.
                self.context.say(WAKE_UP)
                return "wake"
        tx.wait_for(self._topic, *topics(self._me))
        return "wait"

    def _work(self) -> None:
        # A subagent in the background must not make a stopped agent look busy: no stop would follow.
        if self._state == "blocked" or (self._state == "idle" and self._event.subagent is None):
            set_state(self._tx, "working")
        renew_automatic(self._tx, owner_of(self._event))

    def _block(self, reason: str) -> Decision:
        self.context.say(reason)
        return "block"

    @property
    def _state(self) -> State | None:
        agent = find_agent(self._tx, self._me)
        return agent.state if agent else None

    @property
    def _topic(self) -> str:
        return f"hook:{self._me}"
