import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import pytest
from sqlalchemy import update

from tests.support.harness import eventually
from tests.web.long_log import long_log, write_rows
from towline.core.base.clock import SECOND, to_micros
from towline.core.charts.chart import Chart, short_labels
from towline.core.charts.vega import to_png, to_vega_lite
from towline.core.overview import rollups
from towline.core.store.sql import Sql
from towline.core.store.tables import events

STATES = ("working", "blocked", "idle")
UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def charts(towline, **args):
    return {chart["key"]: chart for chart in towline.admin("stats.get", **args)["charts"]}


def micros(text):
    return to_micros(datetime.fromisoformat(text))


@pytest.fixture
def by_hand(monkeypatch):
    """Roll-ups advance only when the test says so."""

    async def never(store):
        pass

    monkeypatch.setattr(rollups, "keep_up", never)
    monkeypatch.setattr(rollups, "EVENTS_AT_ONCE", 17)


@pytest.mark.parametrize(
    ("period", "longest"), [(3600, 200), (18_000, 900), (86_400, 5000), (30 * 86_400, 90_000)]
)
def test_figures_equal_a_plain_count_however_far_the_rollups_have_got(
    by_hand, serve, monkeypatch, period, longest
):
    towline, chance = serve({"agents": {"quiet_seconds": 300 * 86_400}}), random.Random(period)
    towline.clock.freeze()
    agents = [towline.agent() for _ in range(3)]
    current = {agent.identity: ("idle", towline.clock()) for agent in agents}
    stays, waits = [], []
    for step in range(60):
        towline.advance(chance.randint(1, longest))
        agent, state, now = chance.choice(agents), chance.choice(STATES), towline.clock()
        agent("agents.set_state", state=state, reason=str(step))
        if state != current[agent.identity][0]:
            stays.append((agent.identity, *current[agent.identity], now, state))
            current[agent.identity] = (state, now)
        resource, waited = f"r{chance.randrange(12)}", chance.randint(1, 20)
        towline.write(lambda tx: tx.emit("lease.granted", resource, waited=waited * SECOND))  # noqa: B023
        waits.append((now, resource, waited))
        if step == 45:
            towline.run(rollups.catch_up(towline.server.store))
    stays += [(identity, state, since, now, None) for identity, (state, since) in current.items()]

    def seconds(since, state, who=None):
        mine = (s for s in stays if s[1] == state and who in (None, s[0]))
        return pytest.approx(
            sum(max(0, end - max(begin, since)) for _, _, begin, end, _ in mine) / SECOND, abs=40
        )

    partly = towline.admin("stats.get", period_seconds=period, time_zone="Asia/Kolkata")
    towline.run(rollups.catch_up(towline.server.store))
    towline.tick()
    assert towline.admin("stats.get", period_seconds=period, time_zone="Asia/Kolkata") == partly
    since, drawn = micros(partly["since"]), {chart["key"]: chart for chart in partly["charts"]}
    assert since <= max(now - period * SECOND, stays[0][2])
    for series in drawn["states"]["series"]:
        unit = UNITS[drawn["states"]["unit"].removeprefix("agent-")]
        assert sum(series["values"]) * unit == seconds(since, series["name"])
    changes = Counter(f"{s[1]} to {s[4]}" for s in stays if s[4] and s[3] >= since)
    assert (
        dict(
            zip(drawn["transitions"]["categories"], drawn["transitions"]["series"][0]["values"], strict=True)
        )
        == changes
    )
    assert sum(drawn["churn"]["series"][0]["values"]) == sum(at >= since for at, _, _ in waits)
    waited = sum((Counter({resource: length}) for at, resource, length in waits if at >= since), Counter())
    assert drawn["bottlenecks"]["categories"] == sorted(waited, key=lambda r: (-waited[r], r))[:8]

    for most_events in (10_000, 0):
        monkeypatch.setattr("towline.core.overview.timeline.MAX_EVENTS_READ", most_events)
        timeline = towline.admin("timeline.get", period_seconds=period)
        assert len(timeline["agents"]) == 3
        for agent in timeline["agents"]:
            for state in STATES:
                assert agent["seconds"][state] == seconds(micros(timeline["since"]), state, agent["identity"])


def test_once_the_log_is_added_up_the_views_do_not_read_it(by_hand, serve, monkeypatch):
    monkeypatch.setattr(rollups, "EVENTS_AT_ONCE", 2_000)
    towline = serve()
    towline.clock.freeze()
    identities, now = [towline.agent().identity for _ in range(5)], towline.clock()
    since = now - 3_000 * SECOND
    towline.write(lambda tx: write_rows(tx, long_log(identities, 4_000, since, now - SECOND)))
    from_the_log = towline.admin("stats.get"), towline.admin("timeline.get")
    towline.run(rollups.catch_up(towline.server.store))
    towline.write(lambda tx: tx.run(Sql(update(events).values(kind="erased", data="{}"))))
    assert (towline.admin("stats.get"), towline.admin("timeline.get")) == from_the_log
    assert charts(towline)["churn"]["finding"].startswith("800 leases were granted")


def test_replicas_add_up_each_event_once(by_hand, serve, database):
    first = serve()
    second = serve() if database == "postgres" else first
    agent = first.agent()
    for n in range(5):
        agent("leases.acquire", resource=f"r{n}")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: each.run(rollups.catch_up(each.server.store)), (first, second)))
    assert charts(second)["churn"]["finding"].startswith("5 leases were granted")


def test_an_agent_that_vanishes_stops_counting_once_it_is_quiet(towline):
    towline.clock.freeze()
    agent = towline.agent()
    agent("agents.set_state", state="working")
    towline.advance(3000)
    [row] = towline.admin("timeline.get")["agents"]
    assert (row["seconds"]["working"], row["quiet"], [span["state"] for span in row["spans"]]) == (
        600,
        True,
        ["working"],
    )


def test_the_spend_chart_follows_the_rolling_window(towline):
    towline.agent("claude")("spend.record", id="a", usd="60")
    towline.admin("budgets.set", limit_usd="100", window_seconds=3600)
    towline.advance(7200)
    towline.agent("codex")("spend.record", id="b", usd="156")
    drawn = charts(towline)
    spent, limit = (series["values"] for series in drawn["spend"]["series"])
    assert (spent[0], spent[-2:], set(spent), set(limit)) == (60, [0, 156], {0, 60, 156}, {100})
    assert (
        drawn["spend"]["finding"]
        == "The fleet spent $156.00 in the last hour: $56.00 over its limit of $100.00."
    )
    assert drawn["spenders"]["categories"] == ["codex", "claude"]
    assert drawn["spenders"]["finding"].endswith("$156.00 of $216.00.")


@pytest.mark.parametrize("database", ["sqlite"])
def test_every_period_fits_slacks_chart_block(towline):
    towline.agent()
    towline.advance(91 * 86_400)
    for period in (60, 1140, 1141, 3600, 18_000, 72_000, 86_400, 7 * 86_400, 90 * 86_400):
        labels = charts(towline, period_seconds=period, time_zone="America/St_Johns")["churn"]["categories"]
        assert len(set(labels)) == len(labels) <= 20
        assert max(map(len, labels)) <= 20
    for zone in ("Mars/Olympus", "../etc", "Europe"):
        assert "not a time zone" in towline.admin.fails("stats.get", time_zone=zone)["message"]


def test_names_that_differ_only_in_the_middle_get_different_labels():
    labels = short_labels([f"repo:company/{part}/src/main/module.py" for part in "abc"])
    assert len(set(labels)) == 3
    assert max(map(len, labels)) == 20


@pytest.mark.parametrize("database", ["sqlite"])
def test_charts_become_vega_lite_and_pictures(towline):
    towline.agent()("spend.record", id="a", usd="1")
    towline.write(lambda tx: tx.emit("lease.granted", "datum['x']<b>", waited=SECOND))
    drawn = [Chart.model_validate_json(json.dumps(chart)) for chart in charts(towline).values()]
    assert to_vega_lite(drawn[-1])["data"]["values"][0]["category"] == "datum['x']<b>"
    assert all(to_png(chart).startswith(b"\x89PNG") for chart in (drawn[0], drawn[-1]))


def test_findings_equal_the_log_and_ledger_that_real_operations_left(by_hand, serve):
    towline, chance = serve(), random.Random(7)
    agents = [towline.agent(name) for name in ("claude", "codex", "gemini")]
    for step in range(15):
        agent = chance.choice(agents)
        agent("spend.record", id=str(step), usd=f"{chance.randint(1, 999) / 100}")
        lease = agent("leases.acquire", resource=chance.choice("ab"), ttl_seconds=200, wait_seconds=0.01)
        if lease["status"] == "granted" and step % 3 == 0:
            towline.admin("leases.break", lease_id=lease["lease_id"])
        towline.advance(70)
        towline.tick()
    towline.admin(
        "spend.void", entry_id=towline.admin("ledger.entries")["entries"][3]["entry_id"], reason="x"
    )

    spent, kinds = Counter(), Counter(event["kind"] for event in towline.events())
    for entry in towline.admin("ledger.entries")["entries"]:
        spent[entry["agent"]] += Decimal(entry["amount"])
    churn = [kinds[f"lease.{kind}"] for kind in ("granted", "queued", "expired", "broken")]
    assert all(churn)
    for _ in ("before the roll-ups", "after"):
        drawn = charts(towline)
        assert [sum(series["values"]) for series in drawn["churn"]["series"]] == churn
        assert drawn["spend"]["finding"].startswith(f"The fleet spent ${spent.total():.2f} ")
        assert drawn["spenders"]["series"][0]["values"] == [float(usd) for _, usd in spent.most_common()]
        towline.run(rollups.catch_up(towline.server.store))


def test_a_wait_for_several_resources_counts_under_the_one_in_its_way(towline):
    holder, waiter = towline.agent("claude"), towline.agent("codex")
    lease = holder("leases.acquire", resource="z")
    assert waiter("leases.acquire", resources=["a", "z"], wait_seconds=0.2)["status"] == "held"
    queued = len(towline.events("lease.queued"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(waiter, "leases.acquire", resources=["a", "z"], wait_seconds=30)
        eventually(lambda: len(towline.events("lease.queued")) > queued)
        holder("leases.release", lease_id=lease["lease_id"])
        assert waiting.result()["status"] == "granted"
    assert charts(towline)["bottlenecks"]["categories"] == ["z"]
