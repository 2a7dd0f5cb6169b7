"""Each book as one flat select, for governed queries and for totals.

Times (`at`) are microseconds. Columns that end in `_nanos` are billionths of a dollar or of a unit of labour.
`tx.counter("ledger_entry")` changes whenever `SPEND` or `LABOUR` does.
"""

from sqlalchemy import case, cast, false, func, select

from towline.core.ledger.tables import entries, parties, promises, tariffs
from towline.core.store.schema import Int

_e, _p, _o = entries.c, parties.c, promises.c
_WHOSE = (_p.agent, _p.identity, _p.owner, _p.project, cast(_p.task, Int).label("task_id"))

SPEND = (
    select(
        _e.id.label("entry_id"),
        _e.at,
        _e.kind,
        *_WHOSE,
        _p.provider,
        _p.model,
        _e.amount.label("usd_nanos"),
        _e.input_tokens,
        _e.output_tokens,
        _p.notional,
        func.coalesce(tariffs.c.estimated, false()).label("estimated"),
    )
    .join_from(entries, parties, _p.id == _e.party_id)
    .outerjoin(tariffs, tariffs.c.id == _e.tariff_id)
    .where(_e.book == "money")
)
"""One row for each entry. Corrections are rows too, so sums are right."""

_held = _o.state == "held"
PROMISES = select(
    cast(_o.task, Int).label("task_id"),
    _o.state,
    case((_held, _o.agent), else_=_o.assignee).label("agent"),
    case((_held, _o.identity)).label("identity"),
    case((_held, _o.owner)).label("owner"),
    case((_held, _o.held_project), else_=_o.project).label("project"),
    (_o.waiting + _o.held).label("usd_nanos"),
    _o.held.label("held_usd_nanos"),
    _o.estimate.label("estimate_usd_nanos"),
).where(_o.state.in_(["waiting", "held"]))
"""One row for each open task, at what it is still expected to cost. Its agent is its taker or assignee."""

LABOUR = (
    select(_e.id.label("entry_id"), _e.at, *_WHOSE, _e.amount.label("units_nanos"))
    .join_from(entries, parties, _p.id == _e.party_id)
    .where(_e.book == "labour")
)
"""One row for each finished task."""
