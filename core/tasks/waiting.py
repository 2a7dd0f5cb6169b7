"""Why a task is not running, and whether that takes a person. Every front end shows this one answer."""

from functools import cached_property
from typing import NamedTuple

from towline.core.conversation.inbox.routing import may_read
from towline.core.identity.lookup import ActiveAgent, active_agents
from towline.core.identity.states import gone_quiet
from towline.core.identity.trust import reaches
from towline.core.ledger.books.last_models import last_model
from towline.core.ledger.scopes import MODEL, Party, split
from towline.core.ledger.throttle.balance import budgeted_scopes
from towline.core.ledger.throttle.gate import Admission, foresee
from towline.core.ledger.throttle.overrides import list_overrides
from towline.core.store.transaction import Tx
from towline.core.tasks.dependencies import Edge
from towline.core.tasks.models import WaitsFor
from towline.core.tasks.rights import place_of
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.workers import Worker, all_workers, works_on

MAX_WHY_CHARS = 500
DEAD_ENDS = {"failed": "failed", "cancelled": "was cancelled", "stopped": "was stopped"}
"""The states in which a task holds back later ones until a person acts."""


class Wait(NamedTuple):
    why: str | None = None
    waits_for: WaitsFor | None = None
    needs_person: bool = False
    resumes_at: int | None = None


class _Takers(NamedTuple):
    """All that decides who may take a task."""

    assignee: str | None
    authority: str
    channel: str | None
    project: str | None


class Waits:
    """Explains the tasks of one answer. It asks the gate once for all tasks and agents that are alike."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._parties: dict[_Takers, list[Party]] = {}
        self._admissions: dict[tuple[Party, int, str], Admission] = {}

    def of(self, task: TaskRow, earlier: list[Edge], cost: int) -> Wait:
        match task.state:
            case "waiting":
                return self._behind_others(task, earlier)
            case "ready":
                wait = self.at_the_gate(task, task.estimate_nanos)
                # The blocked agent is a concern of its own, so its task is not a second one.
                is_behind_its_agent = not wait.why and task.assignee and task.assignee in self._blocked
                return Wait(f"{task.assignee} is blocked.", "agent") if is_behind_its_agent else wait
            case "halted":
                wait = self.at_the_gate(task, max(0, task.estimate_nanos - cost))
                goes_on = task.outcome or f"{task.taken_by_label} goes on with it as soon as it is free."
                return wait if wait.why else Wait(goes_on, "agent")
            case "needs_input" | "stopped":
                return Wait(_clipped(task.outcome), "person", needs_person=True)
            case "failed" | "cancelled":
                return Wait(_clipped(task.outcome))
        return Wait()

    def _behind_others(self, task: TaskRow, earlier: list[Edge]) -> Wait:
        unfinished = [edge for edge in earlier if edge.state != "done"]
        causes = [
            f"task {edge.after_id}" + (f", which {DEAD_ENDS[edge.state]}" if edge.state in DEAD_ENDS else "")
            for edge in unfinished
        ]
        advice = ""
        if any(edge.state in DEAD_ENDS for edge in unfinished):
            advice += " Retry that task, or cancel this one."
        if task.awaits_idle and task.after_idle:
            causes.append(f"{task.after_idle} to report idle")
            if gone_quiet(self._tx, task.after_idle):
                advice += " That agent is not running. To start without it: "
                advice += f"towline task after {task.id} --skip-idle"
        why = f"Waiting for {' and for '.join(causes)}.{advice}"
        return Wait(why, "task" if unfinished else "agent", needs_person=bool(advice))

    def at_the_gate(self, task: TaskRow, estimate: int) -> Wait:
        """Nothing, if an agent that is running could take the task now."""
        taker = task.taken_by if task.state == "halted" else task.assignee
        parties = self._running(_Takers(taker, task.authority, task.channel, task.project))
        absent = Party(agent=taker and taker.partition("@")[0], identity=taker, project=task.project)
        # Tasks differ at the gate only by their estimates, unless one has a bypass of its own.
        which = str(task.id) if f"task:{task.id}" in self._singled_out else "any"
        refusals = []
        for party in parties or [absent]:
            if (party, estimate, which) not in self._admissions:
                self._admissions[party, estimate, which] = foresee(self._tx, party, estimate, which)
            admission = self._admissions[party, estimate, which]
            if admission.allowed:
                nobody = f"{taker} is not running." if taker else "No agent that may take it is running."
                return Wait() if parties else Wait(nobody, "agent", needs_person=True)
            refusals.append(admission)
        soonest = min(refusals, key=lambda each: (each.resumes_at is None, each.resumes_at))
        return Wait(soonest.cause, "pause" if soonest.paused else "budget", True, soonest.resumes_at)

    def _running(self, takers: _Takers) -> list[Party]:
        """Those who may take a task, as the gate tells them apart."""
        if takers not in self._parties:
            place, found = place_of(self._tx, takers.channel), []
            for agent in self._agents:
                worker = self._workers.get(agent.identity)
                if (
                    takers.assignee in (None, agent.identity, agent.name)
                    and reaches(takers.authority, agent.owner)
                    and may_read(agent.rights, place)
                    and (worker is None or works_on(worker, takers.project))
                ):
                    found.append(self._party_of(agent, takers.project or agent.project))
            self._parties[takers] = list(dict.fromkeys(found))
        return self._parties[takers]

    def _party_of(self, agent: ActiveAgent, project: str | None) -> Party:
        """Without what no budget or override names, so that most agents are alike."""

        def if_named(kind: str, key: str | None) -> str | None:
            return key if f"{kind}:{key}" in self._singled_out else None

        return Party(
            agent=if_named("agent", agent.name),
            identity=if_named("agent", agent.identity),
            owner=if_named("owner", agent.owner),
            project=if_named("project", project),
            model=last_model(self._tx, agent.identity) if self._has_model_budgets else None,
        )

    @cached_property
    def _agents(self) -> list[ActiveAgent]:
        return active_agents(self._tx)

    @cached_property
    def _blocked(self) -> set[str]:
        """The identities that are blocked, and the names whose running agents all are."""
        blocked = [agent for agent in self._agents if agent.state == "blocked"]
        free_names = {agent.name for agent in self._agents if agent.state != "blocked"}
        return {agent.identity for agent in blocked} | ({agent.name for agent in blocked} - free_names)

    @cached_property
    def _workers(self) -> dict[str, Worker]:
        return {worker.identity: worker for worker in all_workers(self._tx)}

    @cached_property
    def _singled_out(self) -> set[str]:
        """The scopes and targets that a budget, a pause or a bypass names."""
        scopes = set(budgeted_scopes(self._tx))
        for override in list_overrides(self._tx):
            scopes |= {override.target, f"owner:{override.owner}"}
        return scopes

    @cached_property
    def _has_model_budgets(self) -> bool:
        return any(split(scope)[0] == MODEL for scope in self._singled_out)


def _clipped(reason: str | None) -> str | None:
    return reason and (reason if len(reason) <= MAX_WHY_CHARS else reason[:MAX_WHY_CHARS] + "…")
