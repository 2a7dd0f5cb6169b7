"""Announces, once, each agent that has been blocked for long."""

from sqlalchemy import bindparam, func, select, update

from towline.core.base.clock import HOUR, SECOND, spell_duration
from towline.core.conversation.outbox.notices import announce
from towline.core.identity.config import IdentityConfig
from towline.core.identity.tables import agents
from towline.core.registry import periodic
from towline.core.store.sql import Sql
from towline.core.store.transaction import Row, Tx

MAX_ANNOUNCED_AT_ONCE = 100
MAX_SUMMARISED = 10
MAX_REASON_CHARS = 200
"""In the summary, which must stay one post."""
SUMMARY_LIFE = HOUR
"""An edit notifies nobody, so after this long the next blocked agent gets a new summary."""

_c = agents.c
_DUE = Sql(
    select(agents)
    .where(_c.unannounced_since <= bindparam("before"))
    .order_by(_c.unannounced_since)
    .limit(MAX_ANNOUNCED_AT_ONCE)
)
_ANNOUNCED = Sql(update(agents).where(_c.identity == bindparam("who")).values(unannounced_since=None))
_SUMMARISED = Sql(
    select(agents, func.count().over().label("total"))
    .where(_c.state == "blocked", _c.owner.is_(None), _c.unannounced_since.is_(None))
    .where(_c.state_since >= bindparam("since"))
    .order_by(_c.state_since.desc(), _c.identity)
    .limit(MAX_SUMMARISED)
)


@periodic(every_seconds=10)
def announce_long_blocked(tx: Tx) -> None:
    """An owner is told privately. The channel gets one summary of the rest, edited in place."""
    before = tx.now - tx.config[IdentityConfig].agents.blocked_seconds * SECOND
    due = tx.all(_DUE, before=before)
    for row in due:
        tx.run(_ANNOUNCED, who=row.identity)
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
    rows = tx.all(_SUMMARISED, since=min(since, earliest))
    lines, total = [_line(tx, row) for row in rows], rows[0].total
    if total > len(rows):
        lines.append(f"{total - len(rows):,} more are blocked. `/towline agents blocked` lists them.")
    data = {"identity": rows[0].identity} if total == 1 else {}
    announce(tx, "agent.blocked", "\n".join(lines), data=data, replace_key=f"blocked:{since}")


def _line(tx: Tx, row: Row) -> str:
    reason = " ".join((row.reason or "").split())
    if row.owner is None and len(reason) > MAX_REASON_CHARS:
        reason = f"{reason[:MAX_REASON_CHARS]}…"
    text = f"{row.identity} has been blocked for {spell_duration(tx.now - row.state_since)}"
    return f"{text}: {reason}" if reason else f"{text}."
