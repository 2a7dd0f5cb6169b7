"""A period that ends now, cut into equal cells whose edges fall on the roll-ups' slots."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Self

from sqlalchemy import func, select

from towline.core.base.clock import DAY, HOUR, MINUTE, SECOND, to_datetime
from towline.core.ledger.tables import entries
from towline.core.store.sql import Query
from towline.core.store.tables import events
from towline.core.store.transaction import Tx

LEVELS = (MINUTE, 10 * MINUTE, HOUR, DAY)
"""The lengths of slot that events are added up by."""
MAX_PERIOD_SECONDS = 90 * 86_400

_STEPS = (
    *(count * MINUTE for count in (1, 2, 3, 5, 10, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 5)),
)
_FIRST_EVENT = Query(select(func.min(events.c.id)), int)
_FIRST_SPEND = Query(select(func.min(entries.c.at)).where(entries.c.book == "money"), int)


def within_history(tx: Tx, period: int, at_least: int) -> int:
    """The period without the time before anything was recorded, which would fill a young server's charts."""
    first = min(filter(None, (tx.first(_FIRST_EVENT), tx.first(_FIRST_SPEND))), default=0)
    return min(period, max(at_least, tx.now - first))


@dataclass(frozen=True)
class Grid:
    since: int
    until: int
    step: int
    level: int | None
    """The slots to read. With None, the event log is read instead."""

    @classmethod
    def by_the_clock(cls, now: int, period: int, most_cells: int, zone: tzinfo) -> Self:
        """Cells that begin at round local times, and together cover at least the period."""
        step = next(step for step in _STEPS if period <= step * (most_cells - 1))
        level = max(level for level in LEVELS if level <= HOUR and step % level == 0)
        offset = to_datetime(now).astimezone(zone).utcoffset()
        ahead = round(offset.total_seconds()) * SECOND // level * level if offset else 0
        return cls((now - period + ahead) // step * step - ahead, now, step, level)

    @classmethod
    def by_slots(cls, now: int, period: int, most_cells: int, most_slots: int) -> Self:
        """The finest cells that can be had from reading that many slots."""
        level = next(level for level in LEVELS if period <= level * most_slots)
        step = next(step for step in _STEPS if step % level == 0 and period <= step * most_cells)
        return cls((now - period) // step * step, now, step, level)

    @property
    def starts(self) -> range:
        return range(self.since, self.until + 1, self.step)

    @property
    def ends(self) -> list[int]:
        return [min(start + self.step, self.until) for start in self.starts]

    def label(self, at: int, zone: tzinfo) -> str:
        local = to_datetime(at).astimezone(zone)
        if self.step >= DAY:
            # The zone's offset may have changed by an hour within the period.
            local = to_datetime(at + 2 * HOUR).astimezone(zone)
            return f"{local:%b} {local.day}"
        return (
            f"{local:%b} {local.day} {local:%H:%M}"
            if self.until - self.since > 20 * HOUR
            else f"{local:%H:%M}"
        )
