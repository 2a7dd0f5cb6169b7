"""An agent that spends until it is halted, under two budgets, and what must hold of it afterwards."""

from decimal import Decimal

from tests.faults.clients import WEEK

SCOPE = "agent:runaway"
WINDOWS = (WEEK, 2 * WEEK)
STEP_USD, RAISE_USD = Decimal("0.50"), 2


def run_away(client):
    """After each halt it raises one budget and then the other. Only both together may let it go on."""
    admin, limit, spent = client.fleet.budget_keeper, RAISE_USD, 0
    for window in WINDOWS:
        admin("budgets.set", scope=SCOPE, limit_usd=str(limit), window_seconds=window)
    task_id = client("tasks.create", title="Never done", assignee="runaway", estimate_usd="1")["task_id"]
    assert client("tasks.take", task_id=task_id, ttl_seconds=WEEK)["status"] == "taken"
    for number in client.rounds(0.03):
        spent += STEP_USD
        # Shaped like a provider's id. After a jump of the clock, a repeated counter is a new response.
        usage = [{"id": f"msg_{number:024d}", "usd": str(STEP_USD)}]
        answer = client("hooks.event", host="rig", session=client.name, moment="tool", usage=usage)
        must_halt = spent >= limit * Decimal("1.1")
        if (answer["decision"] == "block") != must_halt:
            client.fleet.failures.append(f"it was told to {answer['decision']} at ${spent} of ${limit}")
        if not must_halt:
            continue
        client.fleet.halts += 1
        limit = int(spent) + RAISE_USD
        for window in client.random.sample(WINDOWS, 2):
            if client("tasks.take", task_id=task_id)["status"] != "throttled":
                client.fleet.failures.append(f"it went on without room at ${spent}")
            admin("budgets.set", scope=SCOPE, limit_usd=str(limit), window_seconds=window)
        client("tasks.take", task_id=task_id, ttl_seconds=WEEK)
        task = client("tasks.get", task_id=task_id)
        if (task["state"], Decimal(task["cost_usd"])) != ("taken", spent):
            client.fleet.failures.append(f"after ${spent}, it came back as {task}")


def violations(fleet):
    yield from fleet.failures
    yield from fleet.admin("ledger.check")["problems"]
    spent = len(fleet.answered("hooks.event")) * STEP_USD
    for window in WINDOWS:
        counted = fleet.admin("budgets.status", scope=SCOPE, window_seconds=window)["spent_usd"]
        if Decimal(counted) != spent:
            yield f"${spent} was spent, and the budget of {window} seconds counts ${counted}"
    for kind in ("task.halted", "task.resumed"):
        logged = len(fleet.rig.rows(f"SELECT id FROM events WHERE kind = '{kind}'"))
        if logged != fleet.halts:
            yield f"{fleet.halts} halts, and {logged} of {kind}"
