"""A task's life in the books: a promise at its estimate, a hold while it runs, and labour when it is done.

The topic `budget` is woken whenever a throttled taker might now fit.
"""

from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Select, bindparam, cast, select, update

from towline.core.base.clock import DAY, SECOND
from towline.core.base.models import MAX_USD
from towline.core.base.units import NANOS_PER_USD, to_nanos
from towline.core.ledger.books import journal
from towline.core.ledger.books.last_models import last_model
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.rows import PromiseRow
from towline.core.ledger.scopes import Party, calling_party, split
from towline.core.ledger.tables import promises, sums
from towline.core.ledger.throttle import alerts
from towline.core.ledger.throttle.fail_open import guarded
from towline.core.ledger.throttle.gate import DEGRADED, Admission, decide
from towline.core.ledger.throttle.overrides import list_overrides
from towline.core.store.schema import Str
from towline.core.store.sql import Query, Sql, one_of, total, upsert
from towline.core.store.transaction import Tx

RECENT_TASKS = 20


class _Cost(NamedTuple):
    project: str | None
    cost: int


class _TaskCost(NamedTuple):
    key: str
    cost: int


_c = promises.c
_FIND = Query(select(promises).where(_c.task == bindparam("task")), PromiseRow)
_SAVE = upsert(promises, lambda new: {name: new[name] for name in _c.keys()[1:]})
_EXTEND = Sql(
    update(promises)
    .where(_c.task == bindparam("which"), _c.state == "held")
    .values(held_until=bindparam("until"))
)
_RECENT_COSTS = Query(
    select(
        _c.project,
        select(total(sums.c.amount))
        .where(sums.c.dimension == "task", sums.c.key == _c.task)
        .where(sums.c.level == DAY // SECOND)
        .scalar_subquery()
        .label("cost"),
    )
    .where(_c.done_at.is_not(None))
    .order_by(_c.done_at.desc())
    .limit(5 * RECENT_TASKS),
    _Cost,
)
_COSTS = Query(
    select(sums.c.key, total(sums.c.amount).label("cost"))
    .where(sums.c.dimension == "task", one_of(sums.c.key, "tasks"), sums.c.level + 0 == DAY // SECOND)
    .group_by(sums.c.key),
    _TaskCost,
)
_ASSIGN = Sql(update(promises).where(_c.task == bindparam("which")).values(assignee=bindparam("name")))
_BOOK_TO = Sql(update(promises).where(_c.task == bindparam("which")).values(booked_to=bindparam("other")))
_HELD_ON_BEHALF = Query(
    select(promises).where(_c.state == "held", _c.booked_to == bindparam("task")).limit(1), PromiseRow
)
_NEVER_HELD = {
    "assignee": None,
    "booked_to": None,
    "token_id": Party().token_id,
    "agent": None,
    "identity": None,
    "owner": None,
    "held_project": None,
    "notional": False,
    "held_since": 0,
    "held_until": 0,
}


def open_promise(
    tx: Tx, task_id: int | str, estimate_nanos: int | None, project: str | None, at_most: int | None = None
) -> int:
    """Enter a new or retried task as a liability, and return its estimate. `at_most` bounds a guess."""
    estimate = estimate_nanos
    if estimate is None:
        usual = _usual_cost(tx, project)
        estimate = min(usual, at_most or usual)
    _reopen(tx, str(task_id), estimate, project)
    return estimate


def costs_of(tx: Tx, task_ids: list[int]) -> dict[int, int]:
    """What each task has cost, over all its tries. One that has cost nothing is left out."""
    return {int(row.key): row.cost for row in tx.all(_COSTS, tasks=[str(each) for each in task_ids])}


def cost_of(tx: Tx, task_id: int) -> int:
    return costs_of(tx, [task_id]).get(task_id, 0)


def assign_promise(tx: Tx, task_id: int | str, assignee: str | None) -> None:
    """Name the agent that a promise counts toward in reports until someone takes it."""
    tx.run(_ASSIGN, which=str(task_id), name=assignee and assignee.partition("@")[0])


def book_to(tx: Tx, task_id: int, other_id: int) -> None:
    """Have a task's spend count toward another. Its promise and its hold stay its own."""
    tx.run(_BOOK_TO, which=str(task_id), other=str(other_id))


def admit(tx: Tx, task_id: int | str, estimate_nanos: int, project: str | None, hold_until: int) -> Admission:
    """Decide whether the caller may take the task and, if so, place its hold. This fails open."""
    task, party = str(task_id), calling_party(tx)
    party = party._replace(project=project or party.project, task=task)
    admission = decide(tx, party._replace(model=last_model(tx, party.identity)), estimate_nanos, task)
    if not admission.allowed:
        if (budget := admission.budget) and not (
            admission.state == "cap" or admission.too_large or admission.paused
        ):
            guarded(tx, lambda: alerts.report_waiting(tx, budget, estimate_nanos))
        return admission

    def hold() -> Admission:
        _reopen(tx, task, estimate_nanos, project)
        journal.post(tx, "hold", estimate_nanos, party)
        taker = {
            name: getattr(party, name) for name in ("token_id", "agent", "identity", "owner", "notional")
        }
        times = {"held_since": tx.now, "held_until": hold_until}
        _save(
            tx,
            tx.one(_FIND, task=task),
            state="held",
            waiting=0,
            held=estimate_nanos,
            held_project=party.project,
            **taker,
            **times,
        )
        return admission

    # So that "work resumes" is said no later than it does.
    alerts.review_scopes(tx, party.scopes, only_alerted=True)
    return guarded(tx, hold) or DEGRADED


def urgent_tasks(tx: Tx) -> list[int]:
    """The tasks with a bypass of their own, which a taker tries wherever they stand in the queue."""
    bypassed = (split(one.target) for one in list_overrides(tx) if one.kind == "bypass")
    return [int(key) for kind, key in bypassed if kind == "task"]


def hand_over_hold(tx: Tx, task_id: int) -> None:
    """A running task passes to the caller, another session of the same token, with no new check."""
    if (promise := find(tx, str(task_id))) and promise.state == "held":
        journal.post(tx, "release", promise.held, holder(promise))
        journal.post(tx, "hold", promise.held, holder(promise)._replace(identity=tx.caller.identity))
        _save(tx, promise, identity=tx.caller.identity)


def extend_hold(tx: Tx, task_id: int | str, hold_until: int) -> None:
    tx.run(_EXTEND, which=str(task_id), until=hold_until)


def extension_of_holds(tasks: Select[int, int]) -> Sql:
    """A statement that does the same for each task's id and time that `tasks` selects."""
    task_id, until = tasks.subquery().c
    # Said this way, it cannot tempt a planner to walk all the holds.
    is_held = _c.state.concat("") == "held"
    return Sql(update(promises).where(_c.task == cast(task_id, Str), is_held).values(held_until=until))


def release_hold(tx: Tx, task_id: int | str) -> None:
    """The task has stopped running, and its promise stays open."""
    promise = find(tx, str(task_id))
    if promise and promise.state == "held":
        journal.post(tx, "release", promise.held, holder(promise))
        _save(
            tx,
            promise,
            state="waiting",
            waiting=promise.held,
            held=0,
            held_until=min(tx.now, promise.held_until),
        )
        tx.wake("budget")


def close_promise(tx: Tx, task_id: int | str, labour: Decimal | float | None) -> None:
    """The task is over: done, with its units of labour, or with None failed or cancelled."""
    release_hold(tx, task_id)
    promise = find(tx, str(task_id))
    if not promise or promise.state == "closed":
        return
    journal.post(tx, "close", promise.waiting, Party(project=promise.project, task=promise.task))
    if labour is not None:
        journal.post(tx, "labour", to_nanos(Decimal(str(labour))), holder(promise))
    _save(tx, promise, state="closed", waiting=0, done_at=None if labour is None else tx.now)


def draw(tx: Tx, task: str, nanos: int) -> None:
    """Turn part of a hold into spend, so that it is not counted twice."""
    promise = find(tx, task)
    if promise and (drawn := min(nanos, promise.held)) > 0:
        journal.post(tx, "draw", drawn, holder(promise))
        _save(tx, promise, held=promise.held - drawn)


def find(tx: Tx, task: str) -> PromiseRow | None:
    return tx.first(_FIND, task=task)


def spending_for(tx: Tx, task: str) -> PromiseRow:
    """The promise that spend on this task draws on: its own, or that of a running task booked to it."""
    own = tx.one(_FIND, task=task)
    return own if own.state == "held" else tx.first(_HELD_ON_BEHALF, task=task) or own


def holder(promise: PromiseRow) -> Party:
    project = promise.held_project or promise.project
    who = promise.token_id, promise.agent, promise.identity, promise.owner
    return Party(*who, project, promise.task, notional=promise.notional)


def _save(tx: Tx, promise: PromiseRow, **changes: object) -> None:
    tx.run(_SAVE, **promise._asdict() | changes)


def _reopen(tx: Tx, task: str, estimate: int, project: str | None) -> None:
    """Bring the promise to its whole estimate. A task that starts again may cost as much again."""
    release_hold(tx, task)
    old = find(tx, task)
    journal.post(tx, "open", estimate - (old.waiting if old else 0), Party(project=project, task=task))
    opened = {"state": "waiting", "estimate": estimate, "waiting": estimate, "held": 0, "done_at": None}
    tx.run(_SAVE, **(old._asdict() if old else _NEVER_HELD) | opened | {"task": task, "project": project})


def _usual_cost(tx: Tx, project: str | None) -> int:
    """The mean cost of the latest finished tasks that cost anything, in the project if it has some."""
    recent = [row for row in tx.all(_RECENT_COSTS) if row.cost > 0]
    costs = [row.cost for row in [row for row in recent if row.project == project] or recent][:RECENT_TASKS]
    if not costs:
        return to_nanos(tx.config[LedgerConfig].spend.default_estimate_usd)
    return min(sum(costs) // len(costs), MAX_USD * NANOS_PER_USD)
