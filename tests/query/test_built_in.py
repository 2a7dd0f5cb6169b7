"""Towline's own records as sources."""

from contextlib import closing, contextmanager
from decimal import Decimal

import pytest
from sqlalchemy import update

from tests.query.conftest import rows
from towline.core.ledger.tables import entries as ledger_entries
from towline.core.query.language.text import parse
from towline.core.query.service.records import Records
from towline.core.query.sources import journal
from towline.core.query.sources.built_in import BUILT_IN
from towline.core.query.sources.warehouse import Warehouse
from towline.core.store.sql import Sql


def ask(caller, question):
    return caller("query.run", **parse(question))


def test_the_fleets_records_can_be_queried_as_they_change(towline):
    claude, codex = towline.agent("claude"), towline.agent("codex")
    for source in towline.admin("sources.list")["sources"]:
        assert rows(ask(claude, f"count from {source['name']}")) == [[0]]
    towline.clock.freeze()

    task = towline.admin("tasks.create", title="Ship", estimate_usd="3")["task_id"]
    towline.admin("tasks.create", title="Wait", estimate_usd="1.25")
    claude("tasks.take", task_id=task)
    claude("spend.record", id="a", usd="0.000000001", task_id=task)
    assert rows(ask(codex, "sum usd by agent from spend today")) == [["claude", "0.000000001"]]
    codex("spend.record", id="b", usd="2.50")
    claude("tasks.done", task_id=task, labour=2)
    spent = rows(ask(codex, "how much did each agent spend today?"))
    assert [(name, Decimal(usd)) for name, usd in spent] == [
        ("codex", Decimal("2.5")),
        ("claude", Decimal("1e-9")),
    ]
    assert rows(ask(codex, "which agent spent the most this week"))[0][0] == "codex"
    assert rows(ask(codex, "how many tasks are done")) == [[1]]
    assert Decimal(rows(ask(codex, "sum usd from spend"))[0][0]) == Decimal(
        codex("budgets.status")["spent_usd"]
    )
    assert rows(ask(codex, "sum units by agent from labour")) == [["claude", "2.00"]]
    assert rows(ask(codex, "sum usd from promises")) == [["1.25"]]
    assert rows(ask(codex, "show title, state from tasks")) == [["Ship", "done"], ["Wait", "ready"]]

    lease = claude("leases.acquire", resource="repo:api")
    codex("leases.acquire", resource="repo:web", ttl_seconds=60)
    codex("agents.set_state", state="blocked", reason="a key")
    towline.advance(30)
    claude("leases.release", lease_id=lease["lease_id"])
    codex("agents.set_state", state="working")
    leases = "show resource, agent, state from leases"
    assert rows(ask(codex, leases)) == [["repo:api", "claude", "released"], ["repo:web", "codex", "held"]]
    towline.advance(31)
    assert rows(ask(codex, leases))[1][2] == "expired"
    blocked = rows(ask(codex, "sum previous_seconds by agent from transitions where previous = blocked"))
    assert [(name, Decimal(seconds)) for name, seconds in blocked] == [("codex", 30)]


def test_an_agent_sees_the_tasks_that_tasks_list_shows_it_and_policy_applies(serve):
    towline = serve({"policy": {"codex": {"allowed_sources": ["tasks"]}}})
    inside, outside = towline.agent("claude", channels=["C0SECRET"]), towline.agent("codex")
    thread = inside("messages.post", text="Plans", channel="C0SECRET")["thread"]
    inside("tasks.create", title="Hidden", thread=thread)
    inside("tasks.create", title="Open")
    for caller, titles in (
        (inside, {"Hidden", "Open"}),
        (outside, {"Open"}),
        (towline.admin, {"Hidden", "Open"}),
    ):
        assert {task["title"] for task in caller("tasks.list")["tasks"]} == titles
        assert {title for [title] in rows(ask(caller, "show title from tasks"))} == titles
    wide, narrow = (ask(caller, "count from tasks")["replay_hash"] for caller in (inside, outside))
    assert inside("query.replay", hash=narrow)["replay"] == "match"
    assert outside("query.replay", hash=wide)["code"] == "policy_denied_source"
    assert ask(outside, "sum usd from spend")["code"] == "policy_denied_source"
    assert [source["name"] for source in outside("sources.list")["sources"]] == ["tasks"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_book_is_read_once_and_hashes_the_same_however_it_was_read(towline, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_POSITIONS", 2)
    records, read = Records(towline.server.store.database, towline.server.store.config), []

    @contextmanager
    def entries():
        with records.entries("spend", 0) as now:
            yield now._replace(between=lambda *ends: read.append(now.between(*ends)) or read[-1])

    def total(warehouse, table):
        return str(warehouse.execute(f"SELECT sum(c1) FROM {table.sql}")[0][0])

    with closing(Warehouse()) as warehouse:
        for name in ("early", "late"):
            warehouse.register_journal(name, BUILT_IN["spend"].columns, entries)
        agent, versions = towline.agent(project='a "b", c'), []
        for number, usd in enumerate(["1", "2.5", "0.001", "4", "5"]):
            agent("spend.record", id=str(number), usd=usd)
            read.clear()
            versions.append(warehouse.table("early"))
            assert sum(map(len, read)) <= 2
        assert [total(warehouse, table) for table in versions] == ["1.00", "3.50", "3.501", "7.501", "12.501"]
        assert len({table.data_hash for table in versions}) == 5
        assert warehouse.table("late").data_hash == versions[-1].data_hash
        assert warehouse.table("early") is versions[-1]

        # As after a restore from a backup, where other entries took the lost ones' ids.
        towline.write(lambda tx: tx.run(Sql(update(ledger_entries).values(amount=10**9))))
        assert total(warehouse, warehouse.table("early")) == "5.00"
