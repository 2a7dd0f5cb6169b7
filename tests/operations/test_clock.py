"""A clock that is wrong, and is then corrected."""

import re
from datetime import datetime
from importlib.metadata import version
from itertools import pairwise

import pytest
from sqlalchemy import BigInteger, func, select

from tests.fixtures import dumps
from tests.operations.conftest import on_postgres, on_sqlite
from tests.support.harness import Towline, eventually
from towline.cli.doctor import clock as doctor
from towline.core.base.clock import DAY, HOUR, SECOND, system_clock, to_micros
from towline.core.dispatch.upkeep import witness_the_time
from towline.core.store import deadlines, store, timekeeping
from towline.core.store.schema import metadata
from towline.core.store.sql import Query
from towline.core.store.sqlite import FILE_NAME, Sqlite

YEAR = 365 * DAY

DATES = {
    "agents.step_at",
    "approvals.asked_at",
    "branches.worked_at",
    "channels.known_since",
    "conflicts.found_at",
    "decisions.at",
    "ended_sessions.at",
    "events.at",
    "hook_sessions.touched_at",
    "inbox.at",
    "kept_answers.at",
    "ledger_entries.at",
    "ledger_last_models.at",
    "ledger_plans.seen_at",
    "ledger_price_list.fetched_at",
    "ledger_promises.done_at",
    "ledger_unpaired.at",
    "messages.stored_at",
    "outbox.attempted_at",
    "query_results.asked_at",
    "slack_messages.at",
    "slack_requests.at",
    "tasks.changed_at",
    "tasks.created_at",
    "tasks.ended_at",
    "tokens.created_at",
    "tokens.revoked_at",
}
"""The times that record what happened, and so stay as they are when the clock is set back."""


def jump(towline, by):
    """The clock moves, and no time passes."""
    towline.write(witness_the_time)
    towline.clock.offset += by
    towline.tick()


def rows(towline, *names):
    counts = [Query(select(func.count()).select_from(metadata.tables[name]), int) for name in names]
    return towline.read(lambda tx: [tx.one(count) for count in counts])


def in_force(agent, lease):
    return agent("leases.check", lease_id=lease["lease_id"], fencing_token=lease["fencing_token"])["valid"]


@pytest.mark.parametrize("wrong_from_the_start", [False, True])
def test_all_works_again_once_a_clock_that_was_ahead_is_corrected(towline, wrong_from_the_start):
    jump(towline, YEAR)
    if wrong_from_the_start:
        towline.write(lambda tx: tx.set_counter(timekeeping.DOUBTED, 0))
    agent, other = towline.agent("claude"), towline.agent("codex")
    early = agent("leases.acquire", resource="deploy", ttl_seconds=60)
    agent("tasks.create", title="Review it")
    task = agent("tasks.take", ttl_seconds=60)["task"]
    towline.admin("budgets.set", limit_usd="100")
    towline.stop()
    towline.clock.offset -= YEAR
    towline.start()

    assert abs(towline.read(lambda tx: tx.now) - system_clock()) < 60 * SECOND
    assert other("leases.acquire", resource="deploy")["status"] == "held"
    towline.advance(61)
    towline.tick()
    assert other("leases.acquire", resource="deploy")["fencing_token"] > early["fencing_token"]
    assert other("tasks.take")["task"]["task_id"] == task["task_id"]
    agent("spend.record", id="big", usd="5000", at=datetime.now().astimezone().isoformat())
    assert not agent("gate.check")["allowed"]
    assert towline.admin("ledger.check")["problems"] == []
    for report in ("agents.list", "overview.get", "stats.get", "timeline.get", "audit.list", "spend.report"):
        towline.admin(report)


def test_every_stored_time_is_listed_as_a_deadline_or_as_a_date():
    times = {
        str(column)
        for table in metadata.tables.values()
        for column in table.c
        if isinstance(column.type, BigInteger) and re.search(r"(^|_)(at|since|until)$", column.name)
    }
    assert sorted(times) == sorted([*deadlines.COLUMNS, *DATES])


def test_a_tasks_card_is_still_edited_after_a_step_back(towline):
    agent, cards = towline.agent(), metadata.tables["task_cards"]

    def shown_after_spending(usd):
        agent("spend.record", id=usd, usd=usd, task_id=task["task_id"])
        towline.advance(5)
        towline.tick()
        return towline.read(lambda tx: tx.one(Query(select(cards.c.shown), str)))

    jump(towline, YEAR)
    agent("tasks.create", title="Review it", thread=agent("messages.post", text="Ready")["thread"])
    task = agent("tasks.take")["task"]
    assert "$7.00" in shown_after_spending("7")
    jump(towline, -YEAR)
    assert "$9.00" in shown_after_spending("2")


def test_an_approval_that_waited_to_be_posted_is_posted_after_a_step_back(towline):
    def post_at():
        return towline.read(lambda tx: tx.all(Query(select(metadata.tables["approvals"].c.post_at), int)))

    jump(towline, YEAR)
    towline.agent()("approvals.relay", key="k", tool="Bash", text="make migrate", at_keyboard=True)
    assert post_at() != [None]
    jump(towline, -YEAR)
    towline.advance(90)
    towline.tick()
    assert post_at() == [None]
    assert len(towline.admin("approvals.list")["approvals"]) == 1


def test_no_jump_shortens_the_day_for_which_an_approvals_outcome_is_kept(towline):
    hook, session = towline.agent(), {"host": "ci", "session": "s"}
    asked = hook("approvals.relay", key="k", tool="Bash", text="make migrate", at_keyboard=True)
    hook("hooks.event", **session, moment="stop")
    towline.advance(600)
    towline.tick()
    for step in (YEAR, -YEAR, -YEAR, YEAR):
        jump(towline, step)
        assert hook("approvals.get", approval_id=asked["approval_id"])["state"] == "at_keyboard"
    for _ in range(3):
        towline.advance(50 * DAY / SECOND)
        towline.tick()
    assert rows(towline, "approvals") == [0]


def test_a_lease_keeps_its_time_through_a_step_back_and_its_correction(towline):
    agent = towline.agent()
    ended = agent("leases.acquire", resource="old", ttl_seconds=1)
    towline.advance(2)
    lease = agent("leases.acquire", resource="deploy", ttl_seconds=600)
    for step in (-HOUR, HOUR):
        towline.clock.offset += step
        towline.write(lambda tx: None)
        assert (in_force(agent, lease), in_force(agent, ended)) == (True, False)
    assert agent("leases.list")["leases"][0]["expires_at"] == lease["expires_at"]


def test_unsent_posts_keep_their_order_through_a_step_back(towline):
    agent, outbox = towline.agent(), metadata.tables["outbox"]
    thread = agent("messages.post", text="First")["thread"]
    towline.advance(300)
    agent("messages.post", text="Second", thread=thread)
    towline.advance(400)
    jump(towline, -600 * SECOND)
    agent("messages.post", text="Third", thread=thread)
    turns = towline.read(lambda tx: tx.all(Query(select(outbox.c.turn).order_by(outbox.c.id), int)))
    assert turns == sorted(turns)


def test_spend_booked_while_the_clock_was_ahead_counts_for_one_window(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="100", window_seconds=3_600)
    jump(towline, YEAR)
    agent("spend.record", id="big", usd="5000")
    jump(towline, -YEAR)
    assert not agent("gate.check")["allowed"]
    towline.advance(3_601)
    assert agent("gate.check")["allowed"]
    assert towline.admin("ledger.check")["problems"] == []


def test_serials_grow_with_the_clock_after_a_step_back_so_a_restore_reissues_none(towline):
    jump(towline, YEAR)
    serials = [towline.write(lambda tx: tx.serial())]
    jump(towline, -YEAR)
    for _ in range(2):
        towline.advance(10)
        serials.append(towline.write(lambda tx: tx.serial()))
        towline.write(lambda tx: tx.set_counter("serial", serials[0]))
    assert all(earlier < later for earlier, later in pairwise(serials))


def test_no_jump_deletes_anything_early(towline):
    agent, reader = towline.agent("claude"), towline.agent("codex")
    agent.post("messages.post", {"text": "Unread and unsent", "to": [reader.identity]}, key="k")
    agent("spend.record", id="r", usd="1")
    tables = ("messages", "inbox", "outbox", "kept_answers", "ledger_sums")
    before, events = rows(towline, *tables), towline.events()
    for step in (YEAR, -YEAR, 20 * YEAR, -30 * YEAR, 10 * YEAR):
        jump(towline, step)
        assert rows(towline, *tables) == before
        assert towline.events()[: len(events)] == events
    assert [item["text"] for item in reader("inbox.list")["items"]] == ["Unread and unsent"]


def test_a_jump_forward_deletes_from_no_table_but_what_had_a_deadline(tmp_path):
    fixture = dumps.FOLDER / f"{version('towline')}.jsonl"
    dumps.load(fixture, Sqlite(tmp_path / FILE_NAME))
    counters = {row["name"]: row["value"] for row in dumps.read(fixture)[1]["counters"]}
    towline = Towline(tmp_path)
    towline.clock.frozen_at = counters[timekeeping.LAST_WRITE]
    try:
        towline.start().tick()
        before = rows(towline, *metadata.tables)
        jump(towline, YEAR)
        after = rows(towline, *metadata.tables)
    finally:
        towline.close()
    shrunk = {name for name, old, new in zip(metadata.tables, before, after, strict=True) if new < old}
    assert shrunk <= {"gateway_reservations", "leases", "task_cards", "yield_requests"}


def test_what_was_stored_while_the_clock_was_behind_is_kept_for_its_whole_time(towline):
    jump(towline, -YEAR)
    towline.agent()("messages.post", text="Dated last year")
    jump(towline, YEAR)
    for _ in range(8):
        towline.advance(11 * DAY / SECOND)
        towline.tick()
    assert rows(towline, "messages") == [1]


def test_retention_counts_a_long_stop_once_the_clock_has_kept_to_it(towline):
    towline.agent()("messages.post", text="Old")
    jump(towline, YEAR)
    kept = []
    for _ in range(3):
        kept += rows(towline, "messages")
        towline.advance(timekeeping.TRIAL / SECOND)
        towline.write(witness_the_time)
        towline.tick()
    assert kept == [1, 1, 0]


@on_sqlite
def test_a_jump_is_told_in_the_log_the_metrics_and_doctor(towline, capsys):
    def findings():
        return [(each.status, each.message) for each in doctor.check(towline.admin)]

    def metrics():
        return towline.http.get(f"{towline.url}/metrics", headers=towline.admin.headers).text

    assert [status for status, _ in findings()] == ["ok"]
    jump(towline, YEAR)
    (status, message), (_, skipped) = findings()
    assert (status, "ahead of this machine's" in message, "Retention" in skipped) == ("fault", True, True)
    assert "towline_clock_unwitnessed_seconds 3.15" in metrics()
    jump(towline, -YEAR)
    (status, _), (_, message) = findings()
    assert (status, "set back by" in message) == ("ok", True)
    assert "towline_clock_steps_back_total 1.0" in metrics()
    logged = "".join(capsys.readouterr())
    assert "The clock jumped forward" in logged and "The clock went back" in logged


@on_sqlite
def test_periodic_tasks_go_on_by_themselves_after_a_jump_each_way(towline):
    agent = towline.agent()
    for count, step in enumerate((YEAR, -YEAR), 1):
        towline.clock.offset += step
        agent("leases.acquire", resource="deploy", ttl_seconds=1)
        eventually(lambda: len(towline.events("lease.expired")) == count)  # noqa: B023


@on_postgres
def test_a_replica_whose_own_clock_is_wrong_has_the_databases_today(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(store, "system_clock", lambda: system_clock() + YEAR)
    towline = Towline(tmp_path, database_url=database_url)
    towline.clock = None
    try:
        now = to_micros(datetime.fromisoformat(towline.start().admin("clock.status")["now"]))
        assert abs(now - system_clock()) < HOUR
        assert abs(towline.server.store.estimate_now() - now) < HOUR
    finally:
        towline.close()
