"""The one decision on whether work may start: for a prompt, a call or a task."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.base.caller import TEAM, Role
from towline.core.base.clock import to_datetime
from towline.core.base.models import Input, Name, Output, UsdAmount
from towline.core.base.units import nanos_as_dollars, to_nanos
from towline.core.ledger.rows import BudgetRow, OverrideRow, State
from towline.core.ledger.scopes import Party, calling_party
from towline.core.ledger.tables import promises
from towline.core.ledger.throttle import overrides
from towline.core.ledger.throttle.alerts import resume_words, spent_words
from towline.core.ledger.throttle.balance import SEVERITY, Balance, budgets_of
from towline.core.ledger.throttle.fail_open import GateMonitor, guarded
from towline.core.ledger.wording import moment_words, scope_words
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

ONLY_AN_OPERATOR = "Only an operator can raise the limit or bypass it, in Slack."
"""For a model, which must not be taught a way around the cap."""
HOW_TO_BYPASS = (
    "An operator can raise it with `/towline budget set`, or bypass it with `/towline bypass 30m REASON`."
)


class _RunningTask(NamedTuple):
    task: str
    held_project: str | None


_RUNNING = Query(
    select(promises.c.task, promises.c.held_project).where(
        promises.c.identity == bindparam("identity"), promises.c.held_until > bindparam("now")
    ),
    _RunningTask,
)


@dataclass(frozen=True, slots=True)
class Admission:
    allowed: bool
    state: State = "none"
    reason: str | None = None
    """Why not, and when work resumes."""
    too_large: bool = False
    """The estimate is over a whole limit, so waiting will not help."""
    resumes_at: int | None = None
    budget: BudgetRow | None = None
    """The one that refused."""
    paused: bool = False
    bypassed: bool = False
    degraded: bool = False
    """The budget code failed, and the work was let through unchecked."""
    cause: str | None = None
    """The reason without its time, which a front end shows in its reader's zone."""

    def explained(self, *, to_a_person: bool) -> str | None:
        """The reason, and what an operator can do about it."""
        if self.allowed or self.paused:
            return self.reason
        return f"{self.reason} {HOW_TO_BYPASS if to_a_person else ONLY_AN_OPERATOR}"

    @property
    def outcome(self) -> str:
        if not self.allowed:
            return "paused" if self.paused else "refused"
        return "degraded" if self.degraded else "bypassed" if self.bypassed else "allowed"


DEGRADED = Admission(True, degraded=True)


def decide(tx: Tx, party: Party, estimate: int, task: str | None = None) -> Admission:
    """On taking `task`, or without one on going on with whatever the party is running."""
    admission = foresee(tx, party, estimate, task)
    tx.services[GateMonitor].decisions[admission.outcome] += 1
    return admission


def foresee(tx: Tx, party: Party, estimate: int, task: str | None = None) -> Admission:
    """What `decide` would answer. It admits no work, so the metrics do not count it."""

    def by_the_books() -> Admission:
        tasks, scopes = ((task,), party.scopes) if task else running(tx, party)
        in_force = overrides.in_force(tx, party, tasks)
        balances = [Balance(tx, budget, tasks) for budget in budgets_of(tx, scopes)]
        return _unless_paused(
            tx, in_force, _by_budgets(tx, balances, estimate, bypassed=_has_bypass(in_force))
        )

    return guarded(tx, by_the_books) or _by_pauses_alone(tx, party)


def decide_by_spend(tx: Tx, party: Party) -> tuple[Admission, list[str], list[Balance]]:
    """On one request to a model, which only money that is spent refuses, and not what tasks hold.

    It also gives the scopes that cover the request, and the budgets that bind it: none under a bypass.
    """

    def by_the_books() -> tuple[Admission, list[str], list[Balance]]:
        tasks, scopes = running(tx, party)
        in_force = overrides.in_force(tx, party, tasks)
        balances = [Balance(tx, budget, tasks) for budget in budgets_of(tx, scopes)]
        capped = [balance for balance in balances if balance.state == "cap"]
        admission = _unless_paused(tx, in_force, _by_budgets(tx, capped, 0, bypassed=_has_bypass(in_force)))
        return admission, scopes, [] if in_force else balances

    decided = guarded(tx, by_the_books) or (_by_pauses_alone(tx, party), party.scopes, [])
    tx.services[GateMonitor].decisions[decided[0].outcome] += 1
    return decided


def _has_bypass(in_force: list[OverrideRow]) -> bool:
    return any(row.kind == "bypass" for row in in_force)


def _by_pauses_alone(tx: Tx, party: Party) -> Admission:
    return guarded(tx, lambda: _unless_paused(tx, overrides.in_force(tx, party), DEGRADED)) or DEGRADED


def running(tx: Tx, party: Party) -> tuple[tuple[str, ...], list[str]]:
    """The party's tasks, and the scopes that cover it and them."""
    holds = tx.all(_RUNNING, identity=party.identity, now=tx.now) if party.identity else []
    projects = [f"project:{hold.held_project}" for hold in holds if hold.held_project]
    return tuple(hold.task for hold in holds), party.scopes + projects


def _by_budgets(tx: Tx, balances: list[Balance], estimate: int, *, bypassed: bool) -> Admission:
    states: list[State] = ["none", *(balance.state for balance in balances)]
    state = max(states, key=SEVERITY.__getitem__)
    full = [balance for balance in balances if not balance.fits(estimate)]
    if not full or bypassed:
        return Admission(True, state, bypassed=bool(full))
    # Every budget must have room, so the one that frees up last decides.
    waits = [(balance.fits_at(estimate), balance) for balance in full]
    resumes_at, tightest = max(waits, key=lambda wait: (wait[0] is None, wait[0], wait[1].state != "cap"))
    limit = tightest.budget.limit_nanos
    too_large = f"The estimate of {nanos_as_dollars(estimate)} is too large for the"
    if estimate > limit:
        why = f"{too_large} whole limit of {nanos_as_dollars(limit)}"
    elif tightest.state == "cap" or not estimate:
        why = "The budget is used up"
    else:
        why = f"{too_large} {nanos_as_dollars(max(0, tightest.room))} left"
    cause = f"{why}: {spent_words(tightest)}."
    reason = f"{cause} {resume_words(tx, resumes_at)}"
    return Admission(False, state, reason, estimate > limit, resumes_at, tightest.budget, cause=cause)


def _unless_paused(tx: Tx, in_force: list[OverrideRow], admission: Admission) -> Admission:
    if not (pause := next((row for row in in_force if row.kind == "pause"), None)):
        return admission
    why = f" ({pause.reason})" if pause.reason else ""
    end = f"{moment_words(tx, pause.until, 'at')}, or " if pause.until else ""
    lead = "Work resumes" if admission.allowed else "The pause ends"
    who = "they or an operator use" if pause.owner else "an operator uses"
    cause = f"{pause.operator} paused {scope_words(pause.target)}{why}."
    reason = f"{cause} {lead} {end}when {who} `/towline resume`."
    resumes_at = pause.until
    if not admission.allowed:
        reason = f"{reason} The budget also has no room: it must be raised, or spend must leave its window."
        resumes_at = pause.until and admission.resumes_at and max(pause.until, admission.resumes_at)
    return replace(
        admission,
        allowed=False,
        reason=reason,
        cause=cause,
        too_large=False,
        resumes_at=resumes_at,
        paused=True,
        bypassed=False,
    )


def check_prompt(tx: Tx) -> Admission:
    """For a prompt that a person typed, and whose refusal only they will read."""
    admission = decide(tx, calling_party(tx), 0)
    return replace(admission, reason=admission.explained(to_a_person=True))


class CheckGate(Input):
    estimate_usd: UsdAmount | None = None
    """What the work is expected to cost."""
    model: Name | None = None
    """The model that it will use, if budgets for models should be checked too."""


class GateAnswer(Output):
    allowed: bool
    state: State
    """The worst state among the budgets that cover the caller."""
    degraded: bool
    """The budgets could not be checked, so the gate is open."""
    reason: str | None = None
    """If refused: why, when work resumes, and what an operator can do."""
    resumes_at: datetime | None = None
    scope: str | None = None
    """The budget that refused."""
    paused: bool = False
    bypassed: bool = False


@read("gate.check", TEAM, tool="checkBudget")
def check(tx: Tx, args: CheckGate) -> GateAnswer:
    """Ask whether the budgets let you start more work now. It reserves nothing; taking a task does."""
    admission = decide(
        tx,
        calling_party(tx)._replace(model=args.model),
        to_nanos(args.estimate_usd) if args.estimate_usd else 0,
    )
    return GateAnswer(
        allowed=admission.allowed,
        state=admission.state,
        degraded=admission.degraded,
        reason=admission.explained(to_a_person=tx.caller.role is not Role.AGENT),
        resumes_at=to_datetime(admission.resumes_at) if admission.resumes_at else None,
        scope=admission.budget.scope if admission.budget else None,
        paused=admission.paused,
        bypassed=admission.bypassed,
    )
