"""How much of their plans' own windows the agents on subscriptions have used."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from towline.core.base.caller import TEAM
from towline.core.base.clock import DAY, SECOND, to_datetime, to_micros
from towline.core.base.models import MAX_LIST_ITEMS, Input, Output
from towline.core.ledger.scopes import Party
from towline.core.ledger.spend.calls import PlanWindow, SpendRecord
from towline.core.ledger.spend.tables import plans
from towline.core.registry import read
from towline.core.store.sql import Query, upsert
from towline.core.store.transaction import Tx

SHOWN_FOR = 31 * DAY


class _PlanRow(NamedTuple):
    token_id: int
    agent: str | None
    owner: str | None
    seen_at: int
    windows: str


_WINDOWS = TypeAdapter(list[PlanWindow])
_STORE = upsert(plans, lambda new: {name: new[name] for name in _PlanRow._fields[1:]})
_SEEN_AT = Query(select(plans.c.seen_at).where(plans.c.token_id == bindparam("token_id")), int)
_RECENT = Query(
    select(plans).where(plans.c.seen_at > bindparam("since")).order_by(plans.c.agent).limit(MAX_LIST_ITEMS),
    _PlanRow,
)


class ListPlans(Input):
    pass


class UsedWindow(Output):
    agent: str | None
    owner: str | None
    window_seconds: int
    used_percent: float
    resets_at: datetime | None
    seen_at: datetime
    """The time of the response that gave this reading."""


class PlanUse(Output):
    windows: list[UsedWindow]


@read("spend.plans", TEAM)
def list_plans(tx: Tx, args: ListPlans) -> PlanUse:
    """How much of each subscription's own windows is used. A window that has since been reset is left out."""
    used = []
    for row in tx.all(_RECENT, since=tx.now - SHOWN_FOR):
        for window in _WINDOWS.validate_json(row.windows):
            ends = row.seen_at + window.window_seconds * SECOND
            if tx.now < (to_micros(window.resets_at) if window.resets_at else ends):
                seen_at = to_datetime(row.seen_at)
                used.append(UsedWindow(agent=row.agent, owner=row.owner, seen_at=seen_at, **dict(window)))
    return PlanUse(windows=used)


def note_plan(tx: Tx, records: Iterable[SpendRecord]) -> None:
    """Keep the caller's latest reading. Usage that arrives late does not replace a newer one."""
    caller, latest, seen_at = tx.caller, None, 0
    for record in records:
        if (
            record.plan_windows
            and (at := min(tx.now, to_micros(record.at)) if record.at else tx.now) >= seen_at
        ):
            latest, seen_at = record.plan_windows, at
    if latest and caller.token_id is not None:
        note_reading(tx, Party(caller.token_id, caller.name, owner=caller.owner), latest, seen_at)


def note_reading(tx: Tx, party: Party, windows: list[PlanWindow], seen_at: int) -> None:
    if seen_at >= (tx.first(_SEEN_AT, token_id=party.token_id) or 0):
        row = _PlanRow(
            party.token_id, party.agent, party.owner, seen_at, _WINDOWS.dump_json(windows).decode()
        )
        tx.run(_STORE, **row._asdict())
