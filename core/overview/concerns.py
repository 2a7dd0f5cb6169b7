"""What needs a person, in the words that every front end shows."""

from collections import Counter
from typing import Literal

from towline.core.base.models import Output
from towline.core.base.units import many
from towline.core.ledger.throttle.budgets import BudgetStatus
from towline.core.tasks.models import TaskSummary

_HELD_UP = {
    "task": "stuck behind one that did not finish",
    "agent": "waiting for an agent that is not running",
    "budget": "held by a budget",
    "pause": "held by a pause",
}


class Concern(Output):
    kind: Literal["approvals", "budgets", "agents", "leases", "conflicts", "tasks"]
    """Where to look."""
    text: str
    """A clause, such as `2 agents are blocked`."""


def about_budgets(fleet: BudgetStatus, others: list[BudgetStatus]) -> list[Concern]:
    clauses = []
    if fleet.overridden_by == "pause":
        clauses.append("the fleet is paused")
    if fleet.state == "cap":
        clauses.append("the budget is used up" + (" but bypassed" if fleet.overridden_by == "bypass" else ""))
    elif fleet.state == "warn":
        clauses.append("the budget is nearly used up")
    if capped := sum(other.state == "cap" for other in others):
        clauses.append(f"{many(capped, 'narrower budget', 'is')} used up")
    return [Concern(kind="budgets", text=clause) for clause in clauses]


def about_tasks(fleet: BudgetStatus, held_up: list[TaskSummary], stopped: int, failed: int) -> list[Concern]:
    clauses = [f"{many(stopped, 'task', 'is')} stopped"] if stopped else []
    waiting = Counter(task.waits_for for task in held_up)
    # It goes without saying that the fleet's own pause or cap holds its tasks.
    if fleet.overridden_by == "pause":
        del waiting["pause"]
    if fleet.state == "cap":
        del waiting["budget"]
    for cause, number in waiting.items():
        clauses.append(f"{'a task is' if number == 1 else 'tasks are'} {_HELD_UP[str(cause)]}")
    if failed:
        clauses.append("a task has failed" if failed == 1 else "tasks have failed")
    return [Concern(kind="tasks", text=clause) for clause in clauses]


def headline(concerns: list[Concern]) -> str:
    *first, last = (concern.text for concern in concerns)
    sentence = f"{', '.join(first)} and {last}" if first else last
    return f"{sentence[0].upper()}{sentence[1:]}."
