"""One response is one booking, and two are two, whatever their ids."""

import random
from decimal import Decimal

import pytest

from tests.ledger.support import HOURS, SONNET, ago, assert_balanced, sonnet, spend, spent

REAL_ID, REAL_REQUEST = "msg_01XkT7wq9ZrLmB2cVd4EfGh5", "req_011CTq8LmZx4Rk2WvB7nYdPa"
THOUSANDS = {"input_tokens": 1_000, "output_tokens": 1_000}


def ever(towline):
    report = towline.admin("spend.report", since="2020-01-01T00:00:00Z")
    return Decimal(report["total_usd"]), report["responses"]


def test_ids_that_a_program_makes_up_belong_to_its_token(towline):
    reporters = towline.agent("one"), towline.agent("two"), towline.admin
    for _ in range(2):
        for reporter in reporters:
            for number in range(10):
                spend(reporter, 5, id=f"call-{number}")
            reporter("spend.record", **sonnet("step_1", **THOUSANDS))
    assert (spent(towline), spent(towline, "agent:two")) == (Decimal("150.054"), Decimal("50.018"))
    assert spend(reporters[1], 7, id="call-0")["added_usd"] == "2.00"
    assert_balanced(towline)


@pytest.mark.parametrize("name", ["req-1", "req_1", "msg_0", "gen-7", "resp", "request_summary"])
def test_a_short_id_with_a_plain_cost_is_made_up_however_it_begins(towline, name):
    reporters = towline.agent("one"), towline.agent("two")
    for reporter in reporters * 2:
        spend(reporter, 5, id=name)
    assert spent(towline) == 10


def test_a_counter_or_a_plain_cost_hides_no_usage_of_another_token(towline):
    one, two = towline.agent("one"), towline.agent("two")
    spend(one, 5, id="job")
    one("spend.record", **sonnet("req-1", **THOUSANDS))
    for name in ("job", "req-1") * 2:
        two("spend.record", **sonnet(name, **THOUSANDS))
    assert (spent(towline), spent(towline, "agent:two")) == (Decimal("5.054"), Decimal("0.036"))


@pytest.mark.parametrize("name", ["job", REAL_ID])
def test_an_id_that_was_booked_days_ago_hides_nothing_from_the_cap(towline, name):
    towline.admin("budgets.set", limit_usd="100")
    spend(towline.agent("one"), 0, id=name, at=ago(towline, 48 * HOURS))
    other = towline.agent("two")
    spend(other, 5_000, id=name)
    assert (spent(towline), other("gate.check")["allowed"]) == (5_000, False)


@pytest.mark.parametrize(
    "cheaply",
    [{"usd": "0"}, {"service_tier": "batch"}, {"model": "claude-haiku-4-5"}, {"model": "acme", "usd": "0"}],
)
def test_reporting_a_response_first_and_cheaply_hides_none_of_its_cost(towline, cheaply):
    towline.agent("one")("spend.record", **sonnet(REAL_ID, **THOUSANDS) | cheaply)
    towline.agent("two")("spend.record", **sonnet(REAL_ID, **THOUSANDS))
    assert spent(towline) == Decimal("0.024" if "haiku" in cheaply.get("model", "") else "0.018")


def test_a_models_other_names_do_not_make_another_response(towline):
    agent = towline.agent()
    for model in (
        SONNET,
        f"{SONNET}-20250929",
        "anthropic/claude-sonnet-4.5",
        f"us.anthropic.{SONNET}-20250929-v1:0",
    ):
        agent("spend.record", **sonnet(REAL_ID, **THOUSANDS) | {"model": model})
    assert ever(towline) == (Decimal("0.018"), 1)


def test_a_providers_response_may_be_sent_again_much_later_and_its_prompt_may_grow(towline):
    agent = towline.agent()
    agent("spend.record", **sonnet(REAL_ID, **THOUSANDS), aliases=[REAL_REQUEST])
    towline.advance(48 * HOURS)
    assert agent("spend.record", **sonnet(REAL_ID, **THOUSANDS))["status"] == "duplicate"
    agent("spend.record", **sonnet(REAL_ID, input_tokens=2_000), aliases=[REAL_REQUEST])
    assert ever(towline) == (Decimal("0.021"), 1)


def test_voiding_a_response_leaves_its_namesakes(towline):
    one, two = towline.agent("one"), towline.agent("two")
    spend(one, 1, id="call-0")
    spend(two, 2, id="call-0")
    towline.admin(
        "spend.void", entry_id=towline.admin("ledger.entries")["entries"][0]["entry_id"], reason="slip"
    )
    assert (spend(two, 9, id="call-0")["usd"], spent(towline)) == ("0.00", 1)


@pytest.mark.parametrize("seed", range(3))
def test_responses_with_one_id_are_each_booked_once_in_any_order_and_batches(towline, seed):
    chance, agent = random.Random(seed), towline.agent()
    rates = {SONNET: (3, 15), "claude-haiku-4-5": (1, 5)}
    reports, total = [], 0
    for model, (per_input, per_output) in rates.items():
        for prompt in (1_000, 2_000, 3_000):
            for age in (HOURS, 10 * HOURS, 50 * HOURS):
                total += prompt * per_input + 100 * per_output
                for output in (1, 100, 100):
                    usage = sonnet("relay", input_tokens=prompt, output_tokens=output)
                    reports.append(
                        usage | {"model": model, "at": ago(towline, age + chance.randrange(3_000))}
                    )
    chance.shuffle(reports)
    while reports:
        size = chance.randint(1, 20)
        agent("spend.record_batch", records=reports[:size])
        del reports[:size]
    assert ever(towline) == (Decimal(total) / 10**6, 18)
    assert_balanced(towline)


@pytest.mark.parametrize(("owner", "cost"), [("U0OWNER", "0"), (None, "0"), ("U0OTHER", "0.018")])
def test_another_person_cannot_have_a_sessions_own_calls_left_out(towline, owner, cost):
    towline.agent("telemetry", owner=owner)("spend.record_batch", records=[], whole_sessions=["s"])
    compaction = sonnet("claude-unlisted:s:1", **THOUSANDS)
    towline.agent("claude", owner="U0OWNER")("spend.record_batch", records=[compaction])
    assert spent(towline) == Decimal(cost)
