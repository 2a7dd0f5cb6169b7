"""What an agent's running turn is for, and what it has cost."""

from functools import partial

from towline.core.identity.callbacks import TurnFacts
from towline.core.identity.rows import AgentRow
from towline.core.ledger.books import sums
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import running_tasks


def turn_facts(tx: Tx, agents: list[AgentRow]) -> dict[str, TurnFacts]:
    for agent in agents:
        tx.expect(partial(_task_id, tx, agent), partial(_spent, tx, agent))
    return {agent.identity: TurnFacts(_task_id(tx, agent), _spent(tx, agent)) for agent in agents}


def _task_id(tx: Tx, agent: AgentRow) -> int | None:
    return max((task.id for task in running_tasks(tx, agent.identity)), default=None)


def _spent(tx: Tx, agent: AgentRow) -> int:
    return sums.totals(tx, f"identity:{agent.identity}", agent.turn_started_at or agent.state_since).amount
