"""One call of every operation, in an order that makes each do real work, through any interface."""

import secrets
from typing import Any, Protocol

from benchmarks import inputs
from benchmarks.coordination import resource
from benchmarks.fleet import Installation, usage_record, usage_series
from benchmarks.servers import Server

ONLY_IN_SLACK = {"tokens.connect", "decisions.make", "decisions.accept", "decisions.withdraw"}
WAIT_FOR_OTHERS = {"spend.refresh_prices", "slack.check"}
"""Their time is that of the price list's host, or of Slack."""


class Call(Protocol):
    async def __call__(self, who: Server, operation: str, /, **body: Any) -> Any: ...


async def every_operation(call: Call, place: Installation) -> None:
    coordination = (_leases, _conflicts, _talk, _files, _memory, _tasks, _steering)
    for part in (*coordination, _spend, _queries, _views, _access):
        await part(call, place)


async def _leases(call: Call, place: Installation) -> None:
    agent, admin = place.first, place.admin
    lease_id = (await call(agent, "leases.acquire", resource=resource()))["lease_id"]
    await call(agent, "leases.renew", lease_id=lease_id)
    await call(agent, "leases.check", lease_id=lease_id, fencing_token=lease_id)
    await call(agent, "leases.release", lease_id=lease_id)
    await call(agent, "leases.list")
    await call(
        admin, "leases.break", lease_id=(await agent.call("leases.acquire", resource=resource()))["lease_id"]
    )
    await call(admin, "leases.set_priority", name="first", priority=1)
    await call(agent, "leases.priorities")


async def _conflicts(call: Call, place: Installation) -> None:
    hunks = [{"line": line} for line in range(10, 100, 10)]
    files = [{"path": f"src/{n}.py", "hunks": hunks, "version": secrets.token_hex(6)} for n in range(20)]
    await place.second.call(
        "conflicts.report", project="acme/api", branch="second", files=[{"path": "src/0.py"}]
    )
    await call(place.first, "conflicts.report", project="acme/api", branch="first", files=files)
    await call(place.first, "conflicts.report_writes", resources=[resource()])
    await call(place.first, "conflicts.list")


async def _talk(call: Call, place: Installation) -> None:
    agent = place.first
    await call(agent, "agents.set_state", state="working")
    await call(agent, "threads.context", thread=place.thread)
    assert (await call(agent, "messages.post", thread=place.thread, text="word " * 60))["status"] == "ok"
    await call(place.admin, "messages.tell", to="first", text="Please look")
    await call(agent, "inbox.ack", ids=[item["id"] for item in (await call(agent, "inbox.list"))["items"]])
    await call(agent, "inbox.check_stop")
    await call(
        agent, "hooks.event", host="bench", session="hook", moment="after_tool", usage=[usage_record()]
    )


async def _files(call: Call, place: Installation) -> None:
    agent, table = place.first, "item,amount\n" + "tea,3\n" * 100
    posted = await call(agent, "files.attach", thread=place.thread, name="costs.csv", text=table)
    file = f"{posted['message_id']}-1"
    await call(agent, "files.read", file=file)
    answer = await call(agent, "query.run_on_file", file=file, spec={"aggregation": "count"})
    assert answer["status"] == "ok"


async def _memory(call: Call, place: Installation) -> None:
    await call(place.first, "messages.search", text="word")
    proposal = await call(place.first, "decisions.propose", text=secrets.token_hex(20))
    await call(place.first, "decisions.list")
    # A token may have only so many proposals open, and only a person in Slack can close one.
    await place.slack.command(f"/towline decision decline {proposal['decision_id']}")


async def _steering(call: Call, place: Installation) -> None:
    agent, admin = place.second, place.admin
    task = {"task_id": (await agent.call("tasks.create", title=secrets.token_hex(20)))["task_id"]}
    await agent.call("tasks.take", **task)
    approval = {"approval_id": (await call(agent, "approvals.ask", text="Which?", **task))["approval_id"]}
    await call(agent, "approvals.get", **approval)
    await call(agent, "approvals.park", **task)
    await call(admin, "approvals.list")
    await call(admin, "approvals.answer", answer="The first", **approval)
    await admin.call("tasks.cancel", **task)
    key = secrets.token_hex(8)
    await call(agent, "approvals.relay", key=key, text="make deploy")
    await call(agent, "approvals.withdraw", key=key)
    await call(admin, "agents.stop", agent="second")
    await call(agent, "agents.await_stop")
    await agent.call("agents.set_state", state="idle")


async def _tasks(call: Call, place: Installation) -> None:
    agent, admin = place.first, place.admin
    task = {"task_id": (await call(agent, "tasks.create", title=secrets.token_hex(20)))["task_id"]}
    await call(admin, "tasks.assign", assignee="first", **task)
    await call(admin, "tasks.set_after", after=[], **task)
    for ending in ("tasks.hand_back", "tasks.fail"):
        assert (await call(agent, "tasks.take"))["status"] == "taken"
        await call(agent, ending, **task)
    await call(admin, "tasks.retry", **task)
    await call(admin, "tasks.cancel", **task)
    await call(agent, "tasks.get", **task)
    await call(agent, "tasks.list")
    await call(admin, "tasks.set_project")
    recurring = await call(admin, "schedules.add_task", title="Tidy up")
    await admin.call("schedules.remove", schedule_id=recurring["schedule_id"])
    task = {"task_id": (await agent.call("tasks.create", title=secrets.token_hex(20)))["task_id"]}
    await agent.call("tasks.take", **task)
    await agent.call("inbox.ack", ids=[item["id"] for item in (await agent.call("inbox.list"))["items"]])
    assert (await call(agent, "tasks.done", **task))["status"] == "done"


async def _spend(call: Call, place: Installation) -> None:
    agent, admin, scope = place.first, place.admin, {"scope": "agent:second"}
    await call(agent, "spend.record_batch", records=[usage_record() for _ in range(100)])
    await call(agent, "spend.record_series", series=[usage_series(100)])
    await call(agent, "spend.record", **usage_record())
    await call(agent, "spend.mark_import")
    await call(agent, "spend.plans")
    await call(agent, "spend.prices")
    await call(agent, "gate.check")
    await call(admin, "budgets.set", limit_usd=100, **scope)
    await call(admin, "budgets.remove", **scope)
    await call(admin, "budgets.bypass", agent="second", reason="urgent", duration_seconds=60)
    for operation in ("budgets.end_bypass", "fleet.pause", "fleet.resume"):
        await call(admin, operation, agent="second")
    for operation in ("budgets.status", "budgets.list", "spend.report", "spend.series", "ledger.totals"):
        await call(admin, operation)
    entry = (await call(admin, "ledger.entries", agent="first", limit=25))["entries"][0]
    await call(admin, "ledger.explain", entry_id=entry["entry_id"])
    await call(admin, "spend.void", entry_id=entry["entry_id"], reason="a test")


async def whole_books(call: Call, place: Installation) -> None:
    """These read every entry, and so are run once."""
    await call(place.admin, "spend.reprice", model=inputs.MODELS[0])
    await call(place.admin, "ledger.check")


async def _queries(call: Call, place: Installation) -> None:
    agent = place.first
    await call(agent, "sources.list")
    await call(agent, "query.explain", **inputs.sum_by_region())
    answer = await call(agent, "query.run", **inputs.sum_by_region())
    await call(agent, "query.result", result_id=answer["result_id"])
    await call(agent, "query.replay", hash=answer["replay_hash"])
    schedule = await call(place.admin, "schedules.add", question="sum revenue by region from sales")
    await call(place.admin, "schedules.list")
    await call(place.admin, "schedules.remove", schedule_id=schedule["schedule_id"])


async def _views(call: Call, place: Installation) -> None:
    for operation in (
        "agents.list",
        "overview.get",
        "stats.get",
        "timeline.get",
        "audit.list",
        "slack.status",
        "clock.status",
    ):
        await call(place.admin, operation)
    await call(place.admin, "events.list", cursor=0)
    await call(place.admin, "dashboard.link")


async def _access(call: Call, place: Installation) -> None:
    await call(place.second, "agents.register", host="bench", session=secrets.token_hex(8))
    token_id = (await call(place.admin, "tokens.create", name="passing"))["token_id"]
    await call(place.admin, "tokens.list")
    await call(place.admin, "tokens.rotate", token_id=token_id)
    await call(place.admin, "tokens.revoke", token_id=token_id)
