"""What an agent's running turn is for, and what it has cost."""

from towline.core.identity.callbacks import TurnFacts
from towline.core.identity.rows import AgentRow
from towline.core.ledger.books import sums
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import tasks_of


def turn_facts(tx: Tx, agent: AgentRow) -> TurnFacts:
    running = [task.id for task in tasks_of(tx, agent.identity) if task.state in ("taken", "needs_input")]
    spent = sums.totals(tx, f"identity:{agent.identity}", agent.turn_started_at or agent.state_since)
    return TurnFacts(max(running, default=None), spent.amount)
