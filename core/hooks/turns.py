"""What an agent's running turn is for, and what it has cost."""

from towline.core.identity.callbacks import TurnFacts
from towline.core.identity.rows import AgentRow
from towline.core.ledger.books import sums
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import running_tasks


def turn_facts(tx: Tx, agent: AgentRow) -> TurnFacts:
    running = [task.id for task in running_tasks(tx, agent.identity)]
    spent = sums.totals(tx, f"identity:{agent.identity}", agent.turn_started_at or agent.state_since)
    return TurnFacts(max(running, default=None), spent.amount)
