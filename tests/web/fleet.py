"""A fleet with some history, made through the public API."""

import random
from itertools import cycle

NAMES = ("claude", "codex", "gemini", "reviewer", "deployer")
HOSTS = ("greenmac", "ci", "build-02", "laptop")
MODELS = (
    ("anthropic", "claude-sonnet-4-5"),
    ("anthropic", "claude-opus-4-1"),
    ("anthropic", "claude-haiku-4-5"),
)
REASONS = {
    "working": ("migrating the schema", "running the tests", "reviewing the billing change", None),
    "blocked": ("needs approval to run the migration", "waiting for repo:api", "CI is red on main"),
    "idle": (None,),
}
RESOURCES = ("repo:api", "repo:web/src", "deploy", "db:staging", "repo:docs")


def busy_fleet(towline, size, rounds=12):
    """`size` agents that have worked for some hours, with spend, leases and tasks. Returns the agents."""
    chance = random.Random(size)
    agents = [towline.agent(name, host) for name, host, _ in zip(cycle(NAMES), cycle(HOSTS), range(size))]
    towline.admin("budgets.set", limit_usd="300")
    for turn in range(rounds):
        for n, agent in enumerate(chance.sample(agents, size // 2 if turn < rounds - 1 else size)):
            [state] = chance.choices(list(REASONS), (16, 1, 6))
            agent("agents.set_state", state=state, reason=chance.choice(REASONS[state]))
            if n % 8 == 0:
                provider, model = chance.choice(MODELS)
                usage = {
                    "input_tokens": chance.randint(9_000, 190_000),
                    "output_tokens": chance.randint(500, 45_000),
                }
                agent("spend.record", id=f"msg_{turn}_{n}", provider=provider, model=model, usage=usage)
                resource = chance.choice(RESOURCES)
                agent("leases.acquire", resource=resource, ttl_seconds=60, wait_seconds=0.01)
        towline.advance(280)
        towline.tick()
    ids = []
    for title, after in (
        ("Design the invoice schema", []),
        ("Write the migration", [0]),
        ("Update the API handlers", [0]),
        ("Backfill old invoices", [1]),
        ("Release to staging", [2, 3]),
        ("Mend the flaky login test", []),
    ):
        ids.append(
            agents[0]("tasks.create", title=title, estimate_usd="2", after=[ids[n] for n in after])["task_id"]
        )
    agents[1]("tasks.take", task_id=ids[0])
    finish(agents[1], ids[0])
    agents[2]("tasks.take", task_id=ids[1])
    agents[3]("tasks.take", task_id=ids[5])
    agents[3]("tasks.fail", task_id=ids[5], reason="It does not fail here")
    agents[2]("leases.acquire", resource="repo:api", reason="migrating the schema")
    return agents


def finish(agent, task_id):
    if items := agent("inbox.list")["items"]:
        agent("inbox.ack", ids=[item["id"] for item in items])
    assert agent("tasks.done", task_id=task_id)["status"] == "done"
