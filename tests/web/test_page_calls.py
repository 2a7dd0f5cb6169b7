"""What the dashboard's pages ask of the server, without a browser."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.web.fleet import busy_fleet
from tests.web.test_login import code_of, post, sign_in
from towline.adapters.dashboard.typed import Typed, read_typed
from towline.bot.ui.parser import Parser
from towline.core.base.errors import Invalid


@given(st.lists(st.sampled_from([*"0125,.$k -e", "000", "usd", "\xa0"]), max_size=6).map("".join))
def test_an_amount_that_the_dashboard_takes_is_the_same_in_slack_with_nothing_left_over(text):
    try:
        amount = read_typed(Typed(kind="dollars", text=text))
    except Invalid as refusal:
        assert "dollars" in refusal.message or "$10,000,000" in refusal.message or "mean" in refusal.message
        return
    parser = Parser(" ".join(text.split()))
    assert (parser.dollars("the limit"), parser.left) == (Decimal(amount), "")


@pytest.mark.parametrize("text", ["30", "2h please", "0m", "8d", "-1h", "two hours"])
def test_a_time_that_cannot_be_used_whole_is_refused(text):
    assert read_typed(Typed(kind="bypass", text=" 1h 30m ")) == 5400
    with pytest.raises(Invalid, match="time"):
        read_typed(Typed(kind="bypass", text=text))


def test_days_narrow_a_report_and_its_pages_hold_each_group_once(towline):
    for n, at in enumerate(("2025-03-29T22:59:59Z", "2025-03-29T23:00:00Z", "2025-03-30T21:59:59Z")):
        towline.agent(f"agent{n}")("spend.record", id=f"r{n}", usd="1", at=at)
    towline.agent("late")("spend.record", id="late", usd="1", at="2025-03-30T22:00:00Z")
    # The clocks went forward that day, so it had 23 hours.
    day = {"first_day": "2025-03-30", "last_day": "2025-03-30", "time_zone": "Europe/Paris"}
    pages = [towline.admin("spend.report", **day, limit=1, offset=offset) for offset in (0, 1)]
    assert [(page["rows"][0]["key"], page["truncated"]) for page in pages] == [
        ("agent1", True),
        ("agent2", False),
    ]
    assert [entry["response"] for entry in towline.admin("ledger.entries", **day)["entries"]] == ["r2", "r1"]
    assert towline.admin("spend.report", **day, since="2025-03-30T12:00:00Z")["total_usd"] == "1.00"
    every = {"first_day": "0001-01-01", "last_day": "9999-12-31", "time_zone": "Asia/Tokyo"}
    assert [row["key"] for row in towline.admin("spend.report", **every, by="day", offset=1)["rows"]] == [
        "2025-03-30"
    ]
    assert (
        "after"
        in towline.admin.fails("spend.report", first_day="2025-04-01", last_day="2025-03-01")["message"]
    )


def test_every_kind_of_entry_is_explained_to_its_last_digit(towline):
    agent, model = towline.agent(), {"provider": "anthropic", "model": "claude-sonnet-4-5"}
    usage = {
        "input_tokens": 7,
        "output_tokens": 11,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
        "server_tool_use": {"web_search_requests": 2},
    }
    agent("spend.record", id="priced", **model, usage=usage)
    agent("spend.record", id="priced", **model, usage=usage | {"output_tokens": 50})
    agent("spend.record", id="stated", usd="3")
    towline.admin("spend.void", entry_id=1, reason="a mistake")
    entries = towline.admin("ledger.entries")["entries"]
    assert {entry["kind"] for entry in entries} == {"spend", "top_up", "void"}
    for entry in entries:
        found = towline.admin("ledger.explain", entry_id=entry["entry_id"])
        lines = [line["count"] * Decimal(line["rate_usd"]) / line["per"] for line in found["lines"]]
        assert lines == [Decimal(line["usd"]) for line in found["lines"]]
        assert Decimal(found["response_usd"]) == (sum(lines) if entry["rates"] else 3)
        assert Decimal(found["response_usd"]) + Decimal(found["adjustment_usd"]) == Decimal(entry["amount"])
        assert (found["adjustment_usd"] == "0.00") == (entry["kind"] == "spend")
    assert towline.admin.fails("ledger.explain", entry_id=99)["code"] == "not_found"


@pytest.mark.parametrize("database", ["sqlite"])
def test_every_example_question_has_an_answer_and_a_long_answer_comes_whole(serve, tmp_path):
    rows = "".join(f"2025-{n % 12 + 1:02}-15,{'NS'[n % 2]},{n}.5,{n}\n" for n in range(300))
    (tmp_path / "orders.csv").write_text(f"Order Date,Sales Region,Total (USD),id\n{rows}")
    towline = serve({"sources": {"orders-2025": {"path": "orders.csv"}}})
    busy_fleet(towline, 4, rounds=1)
    cookie = sign_in(towline, code_of(towline.admin))

    def ask(text):
        return post(towline, "ask", {"text": text}, cookie).json()

    for source in post(towline, "sources", cookie=cookie).json()["sources"]:
        assert {ask(example)["status"] for example in source["examples"]} == {"ok"}, source["examples"]
    assert len(ask("count by id from orders-2025")["data"]["rows"]) == 300
    assert ask("count by month from orders-2025")["chart"]["title"] == "count by month"
    assert ask("finance.npv(0, [-100, 60, 60])")["data"]["columns"] == ["value"]
