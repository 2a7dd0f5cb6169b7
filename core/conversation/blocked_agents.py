"""Announces, once, each agent that has been blocked for long."""

from towline.core.base.clock import HOUR
from towline.core.base.units import spell_duration
from towline.core.conversation.outbox.notices import announce
from towline.core.identity.blocked import announced_without_owner, take_unannounced
from towline.core.identity.rows import AgentRow
from towline.core.registry import periodic
from towline.core.store.transaction import Tx

MAX_SUMMARISED = 10
MAX_REASON_CHARS = 200
"""In the summary, which must stay one post."""
SUMMARY_LIFE = HOUR
"""An edit notifies nobody, so after this long the next blocked agent gets a new summary."""


@periodic(every_seconds=10)
def announce_long_blocked(tx: Tx) -> None:
    """An owner is told privately. The channel gets one summary of the rest, edited in place."""
    due = take_unannounced(tx)
    for row in due:
        if row.owner:
            announce(
                tx, "agent.blocked", _line(tx, row), data={"identity": row.identity}, slack_user=row.owner
            )
    if unowned := [row for row in due if not row.owner]:
        _summarise(tx, unowned[0].state_since)


def _summarise(tx: Tx, earliest: int) -> None:
    # The counter holds when the first agent of the current summary became blocked.
    since = tx.counter("blocked_summary")
    if earliest - since > SUMMARY_LIFE:
        since = earliest
        tx.set_counter("blocked_summary", since)
    rows, total = announced_without_owner(tx, min(since, earliest), MAX_SUMMARISED)
    lines = [_line(tx, row) for row in rows]
    if total > len(rows):
        lines.append(f"{total - len(rows):,} more are blocked. `/towline agents blocked` lists them.")
    data = {"identity": rows[0].identity} if total == 1 else {}
    announce(tx, "agent.blocked", "\n".join(lines), data=data, replace_key=f"blocked:{since}")


def _line(tx: Tx, row: AgentRow) -> str:
    reason = " ".join((row.reason or "").split())
    if row.owner is None and len(reason) > MAX_REASON_CHARS:
        reason = f"{reason[:MAX_REASON_CHARS]}…"
    text = f"{row.identity} has been blocked for {spell_duration(tx.now - row.state_since)}"
    return f"{text}: {reason}" if reason else f"{text}."
