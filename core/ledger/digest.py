"""The optional daily digest."""

from datetime import datetime

from towline.core.base.clock import to_datetime, to_micros
from towline.core.base.sentence import Sentence, SentenceField
from towline.core.base.units import dollars
from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.books.reports import ReportSpend, report
from towline.core.ledger.books.totals import TotalBook, totals
from towline.core.ledger.config import LedgerConfig
from towline.core.registry import periodic
from towline.core.store.transaction import Tx

SHOWN = 5
_POSTED_FOR = "digest_posted_for"


@periodic(every_seconds=10)
def post_digest(tx: Tx) -> None:
    """Once a day, for the 24 hours up to its time. A day with no spend has none."""
    settings = tx.config[LedgerConfig].spend
    if settings.digest_at is None:
        return
    today = to_datetime(tx.now).astimezone(settings.time_zone).date()
    due = datetime.combine(today, settings.digest_at, settings.time_zone)
    if not tx.counter(_POSTED_FOR) < to_micros(due) <= tx.now:
        return
    tx.set_counter(_POSTED_FOR, to_micros(due))
    by_agent, by_model = (report(tx, ReportSpend(by=by, until=due, limit=SHOWN)) for by in ("agent", "model"))
    if not by_agent.responses:
        return
    notional = f", of which {dollars(by_agent.notional_usd)} is notional" if by_agent.notional_usd else ""
    until = SentenceField("time", due.isoformat(), f"{due:%H:%M %Z}")
    lines: list[str | Sentence] = [
        Sentence("Spend in the 24 hours to ", until, f": {dollars(by_agent.total_usd)}{notional}.")
    ]
    for part in (by_agent, by_model):
        if part.rows:
            lines.append(f"By {part.by}: {', '.join(f'{row.key} {dollars(row.usd)}' for row in part.rows)}.")
    lines.append(f"Open tasks promise {dollars(totals(tx, TotalBook()).total)} more.")
    announce(tx, "budget.digest", Sentence.join("\n", lines), alone=True)
