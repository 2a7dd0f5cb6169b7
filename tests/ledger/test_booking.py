from decimal import Decimal

import pytest

from tests.ledger.support import HOURS, SONNET, ago, assert_balanced, sonnet, spend, spent, status, task
from tests.support.harness import Api


def test_a_response_is_booked_once_and_only_a_larger_report_tops_it_up(towline):
    agent = towline.agent()
    first = sonnet("msg", input_tokens=1_000, output_tokens=9) | {
        "aliases": ["req"],
        "at": ago(towline, HOURS),
    }
    assert agent("spend.record", **first)["status"] == "booked"
    assert agent("spend.record", **first)["status"] == "duplicate"
    larger = Api(towline, agent.token)("spend.record", **sonnet("req", output_tokens=1_000))
    assert (larger["status"], larger["usd"], larger["added_usd"]) == ("topped_up", "0.018", "0.014865")
    assert agent("spend.record", **first)["usd"] == "0.018"
    top_up, original = towline.admin("ledger.entries")["entries"]
    assert (top_up["at"], top_up["identity"], top_up["corrects"]) == (
        original["at"],
        agent.identity,
        original["entry_id"],
    )
    assert towline.admin("spend.report")["responses"] == 1


def test_a_report_that_links_two_ids_merges_what_was_booked_apart(towline):
    agent, usage = towline.agent(), {"input_tokens": 1_000, "output_tokens": 1_000}
    for name in ("msg", "req"):
        agent("spend.record", **sonnet(name, **usage))
    agent("spend.record", **sonnet("msg", **usage), aliases=["req"])
    for name in ("msg", "req"):
        assert agent("spend.record", **sonnet(name, **usage))["usd"] == "0.018"
    report = towline.admin("spend.report")
    assert (report["total_usd"], report["responses"], report["input_tokens"]) == ("0.018", 1, 1_000)
    assert_balanced(towline)


def test_an_operator_links_what_two_tokens_booked_apart(towline):
    spend(towline.agent("sdk"), 5, id="msg_01XkT7wq9ZrLmB2cVd4E")
    spend(towline.agent("collector"), 5, id="req_011CTq8LmZx4Rk2WvB7n")
    spend(towline.agent("other"), 5, id="msg_01XkT7wq9ZrLmB2cVd4E", aliases=["req_011CTq8LmZx4Rk2WvB7n"])
    assert spent(towline) == 10
    spend(towline.admin, 5, id="msg_01XkT7wq9ZrLmB2cVd4E", aliases=["req_011CTq8LmZx4Rk2WvB7n"])
    assert (spent(towline), towline.admin("spend.report")["responses"]) == (5, 1)
    assert_balanced(towline)


def test_linking_ids_of_different_responses_erases_nothing(towline):
    agent = towline.agent()
    spend(agent, 5, id="a")
    spend(agent, 6, id="b")
    for name, prompt in (("c", 1_000), ("d", 2_000)):
        agent("spend.record", **sonnet(name, input_tokens=prompt))
    spend(agent, 5, id="a", aliases=["b", "c", "d"])
    agent("spend.record", **sonnet("d", input_tokens=2_000), aliases=["a", "b", "c"])
    assert spent(towline) == Decimal("11.009")


def test_two_tokens_that_report_one_response_book_it_once_to_the_first(towline):
    hook, collector = towline.agent("claude"), towline.agent("collector")
    hook("spend.record", **sonnet("msg", input_tokens=1_000, output_tokens=0))
    collector("spend.record", **sonnet("msg", input_tokens=1_000, output_tokens=1_000))
    assert (spent(towline), spent(towline, "agent:claude")) == (Decimal("0.018"), Decimal("0.003"))
    hook("spend.record", **sonnet("msg", input_tokens=1_000, output_tokens=1_000))
    assert (
        towline.admin("spend.record", **sonnet("msg", input_tokens=1_000, output_tokens=1_000))["status"]
        == "duplicate"
    )
    assert (spent(towline), spent(towline, "agent:claude")) == (Decimal("0.018"), Decimal("0.018"))
    assert_balanced(towline)


@pytest.mark.parametrize("by_operator", [False, True])
def test_a_late_report_with_the_responses_own_time_tops_it_up_at_that_time(towline, by_operator):
    agent, at = towline.agent("claude"), ago(towline, 0)
    later = towline.admin if by_operator else towline.agent("collector")
    agent("spend.record", **sonnet("msg", input_tokens=2_000, output_tokens=1_000), aliases=["req"])
    towline.advance(72 * HOURS)
    assert later("spend.record", **sonnet("req", input_tokens=2_000), at=at)["status"] == "duplicate"
    assert later("spend.record", **sonnet("req", output_tokens=3_000), at=at)["usd"] == "0.051"
    report = towline.admin("spend.report", period_seconds=100 * HOURS)
    assert (report["total_usd"], report["responses"], spent(towline)) == ("0.051", 1, 0)
    borne = {"claude": "0.051"} if by_operator else {"claude": "0.021", "collector": "0.03"}
    assert {row["key"]: row["usd"] for row in report["rows"]} == borne
    assert_balanced(towline)


def test_the_same_usage_at_a_dearer_price_is_not_a_larger_report(towline):
    agent, usage = towline.agent(), {"input_tokens": 1_000, "output_tokens": 1_000}
    agent("spend.record", **sonnet("batched", **usage), service_tier="batch")
    agent("spend.record", **sonnet("billed", **usage), usd="0.001")
    collector = towline.agent("collector")
    for reporter, model in ((agent, SONNET), (agent, "our-deployment"), (collector, "our-deployment")):
        for name in ("batched", "billed"):
            answer = reporter("spend.record", **sonnet(name, **usage) | {"model": model})
            assert (answer["status"], answer["estimated"]) == ("duplicate", False)
    larger = sonnet("batched", output_tokens=2_000) | {"model": "our-deployment"}
    assert collector("spend.record", **larger)["usd"] == "0.0165"
    assert [row["key"] for row in towline.admin("spend.report", by="model")["rows"]] == [SONNET]


def test_a_token_cannot_lower_raise_or_move_what_another_has_booked(towline):
    honest, other = towline.agent("honest"), towline.agent("other")
    spend(other, 0, id="a")
    for name in "abc":
        spend(honest, 5, id=name)
    spend(other, 5, id="d")
    spend(other, 0, id="a", aliases=["b", "c", "d"])
    spend(other, 900, id="c")
    assert spent(towline, "agent:honest") == 15
    assert_balanced(towline)


def test_spend_draws_down_the_hold_of_the_task_that_its_reporter_holds(towline):
    agent, other = towline.agent(project="api"), towline.agent("other")
    task_id = task(towline, 10, project="launch")
    early = ago(towline, 60)
    agent("tasks.take")
    assert spend(agent, 3)["task_id"] == task_id
    assert spend(Api(towline, agent.token), 1, task_id=task_id)["task_id"] == task_id
    assert spend(agent, 2, at=early)["task_id"] is None
    assert spend(other, 4, task_id=task_id)["task_id"] is None
    launch = status(towline, "project:launch")
    assert (launch["spent_usd"], launch["held_usd"]) == ("4.00", "6.00")
    spend(agent, 20)
    assert status(towline)["held_usd"] == "0.00"
    during = ago(towline, 0)
    agent("tasks.done", task_id=task_id, labour=2.5)
    assert spend(agent, 1, at=during)["task_id"] == task_id
    assert agent.fails("spend.record", id="x", usd="1", task_id=999)["http_status"] == 404
    balances = assert_balanced(towline)
    assert (balances["spend"], balances["held"], balances["waiting"], balances["done"]) == (31, 0, 0, 2.5)


def test_a_batch_names_what_it_refuses_and_books_the_rest(towline):
    agent = towline.agent()
    records = [sonnet("a", input_tokens=1_000), sonnet("b", input_tokens=-1), sonnet("a", output_tokens=200)]
    answer = agent("spend.record_batch", records=records)
    assert (answer["booked"], answer["topped_up"], answer["added_usd"]) == (1, 1, "0.006")
    assert [(one["index"], one["id"]) for one in answer["refused"]] == [(1, "b")]
    assert agent.fails("spend.record_batch", records=records, agent="other")["http_status"] == 403


def test_absurd_amounts_meet_a_limit_before_any_sum_overflows(towline):
    agent = towline.agent()
    records = [{"id": str(number), "usd": "1000000"} for number in range(101)]
    assert agent("spend.record_batch", records=records[:100])["added_usd"] == "100000000.00"
    assert "$100,000,000" in agent.fails("spend.record", **records[100])["message"]
    assert spend(towline.agent("other"), 1)["status"] == "booked"
    assert_balanced(towline)


def test_a_voided_response_leaves_the_totals_for_good(towline):
    agent = towline.agent()
    spend(agent, 5_000, id="slip")
    [entry] = towline.admin("ledger.entries")["entries"]
    assert agent.fails("spend.void", entry_id=entry["entry_id"], reason="mine")["http_status"] == 403
    assert towline.admin("spend.void", entry_id=entry["entry_id"], reason="cents")["change_usd"] == "-5000.00"
    assert spend(agent, 6_000, id="slip")["usd"] == "0.00"
    assert (spent(towline), len(towline.admin("ledger.entries")["entries"])) == (0, 2)
    assert_balanced(towline)
