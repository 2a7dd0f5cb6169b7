import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import httpx
import pytest

from tests.gateway.conftest import RESPONSE_USD, ask, bookings, config_for, request_of, spent
from tests.support.harness import Api, eventually
from towline.adapters.gateway import accounts
from towline.core.gateway.settling import book_lost_requests
from towline.core.store.sqlite import FILE_NAME

ONLY_SQLITE = pytest.mark.parametrize("database", ["sqlite"])


@pytest.mark.parametrize("scope", ["fleet", "model:sonnet"])
def test_fifty_racing_clients_end_within_one_response_of_the_limit(serve, towline, provider, database, scope):
    replicas = [towline, serve(config_for(provider.url)) if database == "postgres" else towline]
    towline.admin("budgets.set", limit_usd="10", scope=scope)
    provider.delay_seconds, token = 0.05, towline.token("racer")

    def spend_until_refused(number):
        while (answer := ask(Api(replicas[number % 2], token), stream=number % 3 == 0)).status_code == 200:
            pass
        return answer.status_code, Decimal(towline.admin("spend.report")["total_usd"])

    with ThreadPoolExecutor(50) as pool:
        endings = list(pool.map(spend_until_refused, range(50)))
    assert all(status == 402 and so_far >= 10 for status, so_far in endings)
    assert 10 <= spent(towline) == len(provider.requests) * RESPONSE_USD < 10 + RESPONSE_USD
    assert provider.most_open > 5
    assert towline.admin("ledger.check")["status"] == "ok"


def test_a_request_that_may_not_fit_waits_and_is_not_refused(towline, provider):
    towline.admin("budgets.set", limit_usd="1")
    agent, provider.hold_after = towline.agent(), 1
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(ask, agent, stream=True, max_tokens=128_000) for _ in range(3)]
        eventually(lambda: provider.requests)
        with pytest.raises(httpx.ReadTimeout):
            towline.http.request(**request_of(agent), timeout=0.5)
        assert len(provider.requests) == 1
        provider.release()
        assert [answer.result().status_code for answer in answers] == [200] * 3
    assert (provider.most_open, spent(towline)) == (1, 3 * RESPONSE_USD)


def test_what_tasks_hold_refuses_nobody_and_spend_counts_toward_the_task(towline):
    towline.admin("budgets.set", limit_usd="1")
    holder, other = towline.agent(), towline.agent("other")
    task_id = towline.admin("tasks.create", title="Work", estimate_usd="1")["task_id"]
    holder("tasks.take", task_id=task_id)
    assert [ask(agent).status_code for agent in (other, other, holder)] == [200] * 3
    assert spent(towline) == 3 * RESPONSE_USD
    assert towline.admin("tasks.get", task_id=task_id)["cost_usd"] == str(RESPONSE_USD)


def test_a_task_is_halted_at_the_cap_and_asks_its_maker_at_its_own_limit(towline):
    def state_after_two_requests(**limit):
        agent = towline.agent()
        task_id = towline.admin("tasks.create", title=agent.identity, estimate_usd="0.1", **limit)["task_id"]
        assert agent("tasks.take", task_id=task_id)["status"] == "taken"
        assert [ask(agent).status_code for _ in range(2)] == [200, 402]
        return towline.admin("tasks.get", task_id=task_id)["state"]

    assert state_after_two_requests(max_usd="0.1") == "needs_input"
    towline.admin("budgets.set", limit_usd="0.3")
    assert state_after_two_requests() == "halted"


def test_bypass_pause_and_stop_apply(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="0.1")
    assert ask(agent).status_code == 200
    assert "has spent $0.15 of $0.10" in ask(agent).json()["error"]["message"]
    towline.admin("budgets.bypass", duration_seconds=600, reason="An incident")
    assert ask(agent).status_code == 200
    towline.admin("fleet.pause", agent="claude", reason="naïve\tloop")
    refusal = ask(agent, "responses")
    assert (refusal.status_code, refusal.json()["error"]["type"]) == (429, "usage_limit_reached")
    assert "paused" in refusal.headers["x-codex-promo-message"]
    towline.admin("fleet.resume", agent="claude")
    agent("agents.set_state", state="working")
    towline.admin("agents.stop", agent="claude", reason="Wrong branch")
    assert "Wrong branch" in ask(agent, "gemini").json()["error"]["message"]
    agent("agents.set_state", state="idle")
    assert ask(agent).status_code == 200


def test_a_lost_request_frees_its_room_and_is_estimated_until_its_real_booking_comes(
    provider, serve, monkeypatch
):
    monkeypatch.setattr(accounts, "UPKEEP_SECONDS", 3_600)
    towline = serve(config_for(provider.url))
    towline.admin("budgets.set", limit_usd="1")
    agent, provider.hold_after = towline.agent(), 1
    with ThreadPoolExecutor(1) as pool:
        silent = pool.submit(ask, agent, stream=True, max_tokens=128_000)
        eventually(lambda: provider.requests)
        towline.advance(31)
        towline.write(book_lost_requests)
        assert bookings(towline, 1)[0]["estimated"] and spent(towline) > 0
        assert ask(agent).status_code == 200
        provider.release()
        silent.result()
    assert spent(towline) == 2 * RESPONSE_USD and towline.admin("ledger.check")["status"] == "ok"


@ONLY_SQLITE
def test_a_long_stream_keeps_its_reservation(provider, serve, monkeypatch):
    monkeypatch.setattr(accounts, "UPKEEP_SECONDS", 0.02)
    towline, provider.hold_after = serve(config_for(provider.url)), 1
    with towline.http.stream(**request_of(towline.agent(), stream=True)):
        for _ in range(3):
            towline.advance(14)
            time.sleep(0.2)
            towline.write(book_lost_requests)
        assert spent(towline) == 0


@ONLY_SQLITE
def test_while_nothing_can_be_written_a_request_goes_through_and_is_booked_after_a_restart(
    towline, monkeypatch
):
    monkeypatch.setattr(accounts, "WRITE_SECONDS", 0.1)
    agent, paused = towline.agent(), towline.agent("paused")
    towline.admin("fleet.pause", agent="paused")
    with closing(sqlite3.connect(towline.settings.data_dir / FILE_NAME, timeout=10)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        assert (ask(agent).status_code, ask(paused).status_code) == (200, 402)
        towline.stop()
    assert len(list(towline.settings.data_dir.glob("gateway-backlog/*.json"))) == 1
    towline.start()
    assert bookings(towline, 1)[0]["amount"] == str(RESPONSE_USD)
    eventually(lambda: not list(towline.settings.data_dir.glob("gateway-backlog/*")))


def test_a_response_that_a_hook_reports_too_is_booked_once(towline):
    agent = towline.agent(session="session-1", project="api")
    cli, usage = Api(towline, agent.token), {"input_tokens": 1_000, "output_tokens": 100}
    reply = ask(cli, headers={"x-claude-code-session-id": "session-1"}).json()
    compaction = "claude-unlisted:session-1:1:claude-sonnet-4-5:1100"
    common = {"provider": "anthropic", "model": reply["model"], "usage": usage}
    agent("spend.record_batch", records=[common | {"id": name} for name in (reply["id"], compaction)])

    agent("agents.set_state", state="working")
    for _ in range(2):
        ask(cli, "gemini", headers={"User-Agent": "GeminiCLI/0.72.0"})
    usage = {"promptTokenCount": 1_000, "candidatesTokenCount": 100}
    rows = [
        {"id": f"gemini:{n}", "provider": "google", "model": "gemini-2.5-pro", "usage": usage} for n in "abc"
    ]
    for some in (rows[:1], rows[:2], rows[:2]):
        agent("spend.record_batch", records=some)
    assert spent(towline) == 3 * RESPONSE_USD
    assert {(entry["identity"], entry["project"]) for entry in bookings(towline, 3)} == {
        (agent.identity, "api")
    }
    agent("spend.record_batch", records=rows)
    assert spent(towline) == 4 * RESPONSE_USD
