"""Stopping agents: asking for it, and what follows once a turn has ended."""

from typing import Self

from pydantic import model_validator

from towline.core.approvals import lifecycle as approvals
from towline.core.base.caller import PEOPLE, TEAM, Role
from towline.core.base.errors import Conflict, Forbidden, Invalid, NotFound
from towline.core.base.models import Id, Input, Line, Name, Output, Waitable
from towline.core.base.units import many
from towline.core.conversation.inbox.delivery import notify, withdraw
from towline.core.conversation.inbox.mentions import normal
from towline.core.conversation.outbox.notices import announce
from towline.core.hooks import sessions
from towline.core.identity import stops
from towline.core.identity.lookup import find_agent, quiet_before, unknown_agent
from towline.core.identity.rows import AgentRow
from towline.core.identity.states import set_state
from towline.core.leases import ending
from towline.core.registry import periodic, read, write
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import stop_task, tasks_of
from towline.core.tasks.lifecycle import stored
from towline.core.tasks.rights import stoppable
from towline.core.tasks.views import describe_state

MAX_NAMED = 10

_RELEASE_ALL = ending.deletion(ending.callers, *ending.held)


class Stop(Input):
    agent: Name | None = None
    """An identity, or a name for all its sessions. With neither this nor a task, the whole fleet."""
    task_id: Id | None = None
    """Stop this task, and the turn of the agent that is working on it."""
    reason: Line | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.agent is not None and self.task_id is not None:
            raise ValueError("give `agent` or `task_id`, not both")
        return self


class Stopping(Output):
    stopping: list[str]
    """The identities whose turns will end at their next step. Idle ones are not listed."""
    tasks: list[int]
    """The tasks that were stopped with them."""


class StopAnswer(Output):
    stop: bool
    reason: str | None


@write("agents.stop", PEOPLE)
def stop(tx: Tx, args: Stop) -> Stopping:
    """End running turns at their next step, and their tasks. Owners stop their own; operators, any.

    A stopped session can be given its next prompt at once. `fleet.pause` is what prevents that.
    """
    if args.task_id is not None:
        target, agents, tasks = (
            f"task {args.task_id}",
            _stop_task(tx, args.task_id, args.reason),
            [args.task_id],
        )
    else:
        target = normal(args.agent) if args.agent else "the fleet"
        agents = _chosen(tx, target if args.agent else None)
        tasks = _stop_tasks_of(tx, agents, args.reason)
    why = f" ({args.reason})" if args.reason else ""
    reason, request_id = f"{tx.caller.label} asked to stop {target}{why}.", tx.serial()
    begun = [agent for agent in agents if stops.begin_stop(tx, agent.identity, reason, request_id)]
    for agent in agents:
        _withdraw_approvals(tx, agent.identity)
    for agent in begun:
        # An agent with no hooks learns of it only here.
        notify(tx, agent.identity, f"{reason} End your turn now.", key=stops.stop_topic(agent.identity))
    if begun:
        # A task's thread may be private, and so may the reason for stopping it.
        thread_id = stored(tx, args.task_id).thread_id if args.task_id is not None else None
        _show(tx, request_id, reason, thread_id)
    running = [agent.identity for agent in agents if agent.state != "idle"]
    tx.emit("stop.requested", target, agents=len(running), tasks=tasks, reason=args.reason)
    return Stopping(stopping=running, tasks=tasks)


@read("agents.await_stop", TEAM - {Role.MEMBER}, needs_identity=True)
def await_stop(tx: Tx, args: Waitable) -> StopAnswer:
    """See whether your turn is to stop, or wait until it is. End the turn, and then report `idle`."""
    agent = find_agent(tx, tx.caller.id)
    if agent is None:
        raise Invalid("Only an agent has a turn. Call agents.register first.", code="identity_required")
    if stops.is_stopping(agent):
        return StopAnswer(stop=True, reason=agent.stop_reason)
    tx.wait_for(stops.stop_topic(tx.caller.id))
    return StopAnswer(stop=False, reason=None)


def _chosen(tx: Tx, agent: str | None) -> list[AgentRow]:
    if agent is None and not tx.caller.is_operator:
        raise Forbidden("Only operators can stop the fleet. You can stop your own agents by name.")
    if agent is not None and (error := unknown_agent(tx, agent)):
        raise NotFound(f"There is no agent {agent!r}.{yours}") if (yours := _own_running(tx)) else error
    found = stops.sessions_of(tx, agent)
    if tx.caller.is_operator:
        return found
    own = [row for row in found if _is_own(tx, row)]
    if found and not own:
        raise Forbidden(f"Only its owner and operators can stop {agent}. Nothing changed.{_own_running(tx)}")
    return own


def _is_own(tx: Tx, agent: AgentRow) -> bool:
    return agent.owner is not None and agent.owner == tx.caller.slack_user


def _own_running(tx: Tx) -> str:
    """People call an agent by its CLI, whereas `/towline connect` names it after them."""
    own = [row.identity for row in stops.sessions_of(tx, None) if _is_own(tx, row) and row.state != "idle"]
    return f" Your running agents: {', '.join(own[:MAX_NAMED])}." if own else ""


def _stop_task(tx: Tx, task_id: int, reason: str | None) -> list[AgentRow]:
    """Returns the agent whose turn was on it, if there is one."""
    task = stoppable(tx, task_id)
    if not stop_task(tx, task_id, reason):
        raise Conflict(f"{describe_state(task)}, so there is nothing to stop.", code="wrong_state")
    is_running = task.state != "halted" and not task.parked
    agent = find_agent(tx, task.taken_by) if task.taken_by and is_running else None
    return [agent] if agent else []


def _stop_tasks_of(tx: Tx, agents: list[AgentRow], reason: str | None) -> list[int]:
    """A worker would otherwise report a task as done when its agent stops."""
    held = [task.id for agent in agents for task in tasks_of(tx, agent.identity)]
    return [task_id for task_id in held if stop_task(tx, task_id, reason)]


def finish_stop(tx: Tx, agent: AgentRow) -> None:
    """The turn has ended. `agent` is its row from before that."""
    assert agent.stop_reason
    _withdraw_approvals(tx, agent.identity)
    withdraw(tx, stops.stop_topic(agent.identity))
    freed = ending.ended(tx, "lease.released", tx.all(_RELEASE_ALL, holder=agent.identity, now=tx.now))
    if freed:
        notify(tx, agent.identity, "You were stopped, and all your leases were released.", key="stopped")
    # What people wrote before the stop must not wake it straight away.
    sessions.remember(tx, agent.identity, woken_for=tx.counter("inbox"))
    tx.emit("stop.finished", agent.identity)
    if agent.stop_id:
        _show(tx, agent.stop_id, agent.stop_reason)


def _withdraw_approvals(tx: Tx, identity: str) -> None:
    for row in approvals.open_of(tx, identity):
        # A parked task is no part of the turn. If it was stopped too, its approval is withdrawn as moot.
        if row.origin != "parked":
            approvals.close(tx, row, "withdrawn")


def _show(tx: Tx, request_id: int, reason: str, thread_id: int | None = None) -> None:
    """One notice for each request, edited as its agents stop."""
    groups: dict[str, list[str]] = {"Stopping": [], "Stopped": [], "Quiet, and stopping at its next call": []}
    stopping, stopped, quiet = groups.values()
    for agent in stops.stopped_by(tx, request_id):
        if not stops.is_stopping(agent):
            stopped.append(agent.identity)
        else:
            (quiet if agent.last_seen_at < quiet_before(tx) else stopping).append(agent.identity)
    lines = [reason]
    for title, names in groups.items():
        rest = f" and {many(len(names) - MAX_NAMED, 'other')}" if len(names) > MAX_NAMED else ""
        lines += [f"{title}: {', '.join(names[:MAX_NAMED])}{rest}."] if names else []
    announce(
        tx, "agent.stop", "\n".join(lines), thread_id=thread_id, urgent=True, replace_key=f"stop:{request_id}"
    )


@periodic(every_seconds=2)
def stop_revoked_agents(tx: Tx) -> None:
    """Their hooks end the turn when the token is refused, and can then no longer say so."""
    if tx.counter("access") == tx.counter("access_when_stopped"):
        return
    tx.set_counter("access_when_stopped", tx.counter("access"))
    for agent in stops.running_with_revoked_token(tx):
        _stop_tasks_of(tx, [agent], "its agent's token was revoked.")
        stops.begin_stop(tx, agent.identity, "Its token was revoked.")
        set_state(tx, "idle", of=agent.identity)
