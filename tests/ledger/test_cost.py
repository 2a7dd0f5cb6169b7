"""Work is counted in steps of SQLite's virtual machine, which the load on the machine does not change."""

import pytest

from tests.coordination.test_cost import OTHER, steps
from tests.ledger.support import HOURS, ago
from towline.core.base.clock import MINUTE, SECOND
from towline.core.identity.agents import ListAgents, list_agents
from towline.core.ledger.throttle.gate import CheckGate, check


@pytest.fixture
def database():
    return "sqlite"


@pytest.mark.parametrize(("limit", "age"), [("0.50", HOURS), ("9999", 5 * HOURS - 0.000_001)])
def test_the_gate_costs_the_same_however_many_entries_share_a_moment(towline, limit, age):
    """At the cap it looks for the entry that ends it, and otherwise the entries are at the window's edge."""
    towline.clock.freeze()
    agent, at = towline.agent(), ago(towline, age)
    towline.admin("budgets.set", limit_usd=limit)
    costs = []
    for numbers in (range(1), range(1, 1_000)):
        agent("spend.record_batch", records=[{"id": str(n), "usd": "1", "at": at} for n in numbers])
        costs.append(steps(towline, OTHER, lambda tx: check(tx, CheckGate())))
    assert costs[1] <= 1.2 * costs[0]


def test_a_turn_is_added_up_at_the_same_cost_however_much_others_spend_in_its_first_minute(towline):
    towline.clock.frozen_at = towline.clock() // MINUTE * MINUTE + MINUTE + 1
    agent, busy = towline.agent(), towline.agent("busy")
    agent("agents.set_state", state="working")
    towline.clock.frozen_at += 30 * SECOND
    agent("spend.record", id="own", usd="2")
    costs = []
    for numbers in (range(1), range(1, 1_000)):
        busy("spend.record_batch", records=[{"id": str(n), "usd": "1"} for n in numbers])
        costs.append(steps(towline, OTHER, lambda tx: list_agents(tx, ListAgents(agent=agent.identity))))
    assert costs[1] <= 1.2 * costs[0]
    assert agent("agents.list", agent=agent.identity)["agents"][0]["turn_usd"] == "2.00"
