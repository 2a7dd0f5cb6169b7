"""Leases as readers see them."""

from collections.abc import Sequence

from towline.core.base.clock import to_datetime
from towline.core.base.units import spell_duration
from towline.core.leases.models import LeaseHeld, LeaseInfo, LeaseWaiter
from towline.core.leases.rows import LeaseRow
from towline.core.store.transaction import Tx

MAX_SHOWN = 20

_SHOWN_FOR_BOTH = ("resource", "holder", "label", "owner", "mode", "reason")


def lease_info(row: LeaseRow) -> LeaseInfo:
    return LeaseInfo(
        lease_id=row.id,
        automatic=row.automatic,
        since=to_datetime(row.since),
        expires_at=to_datetime(row.expires_at),
        **{name: getattr(row, name) for name in _SHOWN_FOR_BOTH},
    )


def waiter_info(row: LeaseRow) -> LeaseWaiter:
    return LeaseWaiter(since=to_datetime(row.since), **{name: getattr(row, name) for name in _SHOWN_FOR_BOTH})


def who(row: LeaseRow) -> str:
    return f"{row.label} ({row.owner})" if row.owner else row.label


def what(rows: Sequence[LeaseRow]) -> str:
    return f"`{rows[0].resource}`" + (f" and {len(rows) - 1} more" if len(rows) > 1 else "")


def held_by(tx: Tx, row: LeaseRow) -> str:
    reason = f" ({row.reason})" if row.reason else ""
    left = spell_duration(row.expires_at - tx.now)
    return f"`{row.resource}` is held by {who(row)} for another {left}{reason}."


def refusal(
    tx: Tx, holders: list[LeaseRow], ahead: list[LeaseRow], cycle: list[LeaseRow] | None = None
) -> LeaseHeld:
    holders = list({(row.id, row.position): row for row in holders}.values())
    if cycle:
        steps = (
            f"{who(row)}, which {'is ahead for' if row.ticket else 'holds'} `{row.resource}`" for row in cycle
        )
        message = (
            f"Waiting would deadlock: you would wait for {' and waits for '.join(steps)}. "
            "Release what you hold, then ask for everything in one request."
        )
    elif holders:
        message = f"{held_by(tx, holders[0])} Wait for it, or ask an operator."
    else:
        message = f"{who(ahead[0])} is ahead of you in the queue for `{ahead[0].resource}`. Wait your turn."
    return LeaseHeld(
        status="deadlock" if cycle else "held",
        message=message,
        holders=[lease_info(row) for row in holders[:MAX_SHOWN]],
        waiters=[waiter_info(row) for row in ahead[:MAX_SHOWN]],
        cycle=[who(row) for row in (cycle[-1], *cycle)] if cycle else [],
    )
