"""Many reports at once are priced and booked as each would be alone."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.ledger.support import HOURS, SONNET, ago, assert_balanced, sonnet, spend, spent, task
from tests.support.harness import Api
from towline.core.base.clock import SECOND
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend import pricing
from towline.core.ledger.spend.calls import UsageSeries, of_series
from towline.core.ledger.spend.pricing import MAX_KINDS
from towline.core.ledger.spend.tariffs import PriceBook

NEW_FOR_EACH = ("entry_id", "corrects", "response")


def random_usage(chance):
    def n():
        return chance.choice([0, None, 7, 1_000, 2.5, 150_000, 300_000] * 6 + [-1, "9"])

    tier = {"service_tier": chance.choice(["standard", "batch", "priority", "100%d", None, []])}
    return chance.choice(
        [
            ("anthropic", SONNET, {"input_tokens": n(), "output_tokens": n()} | tier),
            ("anthropic", SONNET, {"input_tokens": n(), "cache_read_input_tokens": n()}),
            (
                "anthropic",
                SONNET,
                {"cache_creation_input_tokens": 1_000, "cache_creation": {"ephemeral_1h_input_tokens": n()}},
            ),
            (
                "anthropic",
                "claude-opus-4-6",
                {"input_tokens": n(), "iterations": [{"type": "compaction", "output_tokens": n()}]} | tier,
            ),
            ("openai", "gpt-5", {"prompt_tokens": n(), "prompt_tokens_details": {"cached_tokens": n()}}),
            ("openrouter", "openai/gpt-5", {"prompt_tokens": n(), "cost": chance.choice([0, 0.25, None])}),
            ("google", "gemini-2.5-pro", {"prompt_token_count": n(), "candidates_token_count": n()}),
            ("acme", "acme-1", {"input_tokens": n()}),
        ]
    )


def as_series(reports, prefix):
    alike = {}
    for place, (name, at, provider, model, usage) in enumerate(reports):
        alike.setdefault((provider, model, tuple(usage)), []).append((place, prefix + name, at, usage))
    series = [
        {
            "provider": provider,
            "model": model,
            "ids": [name for _, name, _, _ in rows],
            "aliases": [[f"{name}/request" for _, name, _, _ in rows]],
            "at_micros": [at for _, _, at, _ in rows],
            "usage": {field: [usage[field] for *_, usage in rows] for field in fields},
        }
        for (provider, model, fields), rows in alike.items()
    ]
    return series, [row[0] for rows in alike.values() for row in rows]


def entries_of(towline, prefix):
    found = towline.admin("ledger.entries", limit=1_000)["entries"]
    return {
        entry["response"].removeprefix(prefix): {k: v for k, v in entry.items() if k not in NEW_FOR_EACH}
        for entry in found
        if entry["response"].startswith(prefix)
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_and_a_series_book_and_refuse_what_single_reports_do(towline, seed):
    chance, agent = random.Random(seed), towline.agent()
    towline.clock.freeze()
    ages = [chance.randrange(400 * 24 * HOURS) for _ in range(120)]
    reports = [(str(n), towline.clock() - age * SECOND, *random_usage(chance)) for n, age in enumerate(ages)]
    records = [
        {"id": name, "at": ago(towline, age), "provider": provider, "model": model, "usage": usage}
        for age, (name, _, provider, model, usage) in zip(ages, reports, strict=True)
    ]
    alone = [agent("spend.record_batch", records=[r | {"id": f"one:{r['id']}"}])["refused"] for r in records]
    refused = {place: found[0]["message"] for place, found in enumerate(alone) if found}
    assert 0 < len(refused) < 60

    together = agent("spend.record_batch", records=[r | {"id": f"batch:{r['id']}"} for r in records])
    assert {one["index"]: one["message"] for one in together["refused"]} == refused
    series, places = as_series(reports, "series:")
    in_series = agent("spend.record_series", series=series)
    assert {places[one["index"]]: one["message"] for one in in_series["refused"]} == refused
    assert entries_of(towline, "one:") == entries_of(towline, "batch:") == entries_of(towline, "series:")
    again = agent("spend.record_series", series=series)
    assert (again["duplicates"], again["added_usd"]) == (in_series["booked"], "0.00")
    assert_balanced(towline)


@pytest.mark.parametrize("seed", range(5))
def test_reports_that_repeat_and_link_each_other_add_up_as_they_do_one_by_one(towline, seed):
    chance, totals = random.Random(seed), []
    reports = [
        (chance.sample([f"{kind}{response}" for kind in "abc"], chance.randint(1, 2)), chance.randint(1, 3))
        for response in chance.choices(range(12), k=60)
    ]
    for size in (1, 7, 60):
        agent = towline.agent(f"by-{size}")
        records = [
            sonnet(f"{size}{name}", input_tokens=1_000, output_tokens=1_000 * output)
            | {"aliases": [f"{size}{alias}" for alias in aliases]}
            for (name, *aliases), output in reports
        ]
        for start in range(0, len(records), size):
            agent("spend.record_batch", records=records[start : start + size])
        report = towline.admin("spend.report", agent=f"by-{size}")
        totals.append([report[name] for name in ("total_usd", "responses", "output_tokens")])
    assert totals[0] == totals[1] == totals[2]
    assert_balanced(towline)


def series_of(towline, ids, **more):
    columns = {
        "ids": ids,
        "at_micros": [towline.clock()] * len(ids),
        "usage": {"input_tokens": [1] * len(ids)},
    }
    return {"provider": "anthropic", "model": SONNET} | columns | more


def test_the_earliest_report_in_a_batch_gives_a_response_its_time(towline):
    late, early = towline.clock(), towline.clock() - 600 * SECOND
    towline.admin("budgets.set", limit_usd="1", window_seconds=300)
    towline.admin("spend.record_series", series=[series_of(towline, ["a", "a"], at_micros=[late, early])])
    assert (spent(towline), towline.admin("spend.report")["responses"]) == (0, 1)


def test_a_word_for_word_repeat_still_teaches_its_new_alias(towline):
    agent, record = towline.agent(), sonnet("msg", input_tokens=1_000)
    agent("spend.record", **record)
    assert agent("spend.record", **record, aliases=["req"])["status"] == "duplicate"
    assert agent("spend.record", **record | {"id": "req"})["usd"] == "0.003"
    assert spent(towline) == Decimal("0.003")


def test_each_response_of_a_batch_counts_toward_the_task_held_at_its_time(towline):
    agent, times, held = towline.agent(), [ago(towline, 60)], [None]
    for _ in range(2):
        held.append(task(towline, 1))
        agent("tasks.take")
        towline.advance(10)
        times.append(ago(towline, 5))
        agent("tasks.done", task_id=held[-1])
    agent("spend.record_batch", records=[{"id": at, "usd": "1", "at": at} for at in times])
    assert [entry["task_id"] for entry in towline.admin("ledger.entries")["entries"]] == held[::-1]


def test_a_nested_count_may_be_named_by_its_path(towline):
    usage = {"cache_creation_input_tokens": 1_000, "cache_creation.ephemeral_1h_input_tokens": 1_000}
    assert towline.admin("spend.record", **sonnet("a", **usage))["usd"] == "0.006"


def test_a_malformed_or_oversized_series_is_refused_whole(towline):
    many = [series_of(towline, [f"{part}{n}" for n in range(5_001)]) for part in "ab"]
    for series, why in (
        ([series_of(towline, ["a", "b"], at_micros=[1])], "as long as ids"),
        ([series_of(towline, ["a", "b"], aliases=[["c"]])], "as long as ids"),
        ([series_of(towline, ["a"], usage={"input_tokens": []})], "as long as ids"),
        ([series_of(towline, ["a"], aliases=[["b\x00"]])], "NUL"),
        (many, "limit of 10000"),
    ):
        assert why in towline.admin.fails("spend.record_series", series=series)["message"]
    assert towline.admin("ledger.entries")["entries"] == []


def test_a_token_in_a_series_id_is_not_kept(towline):
    agent = towline.agent()
    Api(towline, agent.token)("spend.record_series", series=[series_of(towline, ["a", agent.token])])
    names = [entry["response"] for entry in towline.admin("ledger.entries")["entries"]]
    assert len(names) == 2 and agent.token not in names


def test_a_batch_of_too_many_tiers_books_some_and_names_the_rest(towline):
    ids = [str(n) for n in range(MAX_KINDS + 2)]
    series = series_of(towline, ids, usage={"input_tokens": [1] * len(ids), "service_tier": ids})
    answer = towline.admin("spend.record_series", series=[series])
    assert (answer["booked"], [one["id"] for one in answer["refused"]]) == (MAX_KINDS, ids[-2:])


def test_one_batch_links_a_long_chain_of_copies(towline):
    agent, names = towline.agent(), [str(n) for n in range(300)]
    agent("spend.record_batch", records=[{"id": name, "usd": "1"} for name in names])
    links = [{"id": name, "aliases": [str(int(name) - 1)], "usd": "1"} for name in names[1:]]
    agent("spend.record_batch", records=links)
    assert (spent(towline), spend(agent, 3, id="0")["added_usd"]) == (1, "2.00")
    assert_balanced(towline)


def test_a_copy_that_was_given_up_still_leads_to_the_response_by_its_other_ids(towline):
    agent = towline.agent()
    spend(agent, 1, id="a", aliases=["link", "other"])
    for name, link in (("b", "link"), ("c", "b")):
        spend(agent, 1, id=name)
        spend(agent, 1, id=name, aliases=[link])
    assert (spend(agent, 3, id="other")["added_usd"], spent(towline)) == ("2.00", 3)
    assert_balanced(towline)


def test_a_batch_names_the_estimated_models_of_what_it_adds(towline):
    def named(*counts):
        series = series_of(towline, ["a"], model="acme-1", usage={"output_tokens": counts})
        return towline.admin("spend.record_series", series=[series])["estimated_models"]

    assert [named(2), named(2), named(1), named(3)] == [["acme-1"], [], [], ["acme-1"]]


def test_other_work_goes_on_while_a_batch_is_priced(towline, monkeypatch):
    monkeypatch.setattr(pricing, "TURN_SECONDS", 0)
    ids = [str(n) for n in range(100)]
    series = UsageSeries(**series_of(towline, ids, usage={"input_tokens": [-1] * len(ids)}))
    work = pricing.Pricing(PriceBook(LedgerConfig()), of_series([series]), towline.clock(), len(ids))

    async def watch():
        running, seen = asyncio.create_task(work.run_in_turns()), set()
        while not running.done():
            seen.add(len(work.problems))
            await asyncio.sleep(0)
        return seen

    assert 50 in towline.run(watch())
    assert [problem.name for problem in work.problems] == ids


def test_a_long_series_is_committed_in_parts_with_other_writes_between_them(towline, monkeypatch):
    monkeypatch.setattr("towline.core.ledger.spend.record.COMMIT_AFTER_SECONDS", 0)
    monkeypatch.setattr("towline.core.ledger.spend.record.CHARGES_AT_ONCE", 1)
    agent, series = towline.agent(), series_of(towline, [f"part-{n}" for n in range(200)])
    with ThreadPoolExecutor(1) as pool:
        booking = pool.submit(towline.admin, "spend.record_series", series=[series])
        while not booking.done():
            spend(agent, 1)
    assert booking.result()["booked"] == 200
    entries = towline.admin("ledger.entries", model=SONNET, limit=1_000)["entries"]
    ids = [entry["entry_id"] for entry in entries]
    assert max(ids) - min(ids) >= len(ids) == 200


def test_the_stored_digest_of_an_id_never_changes():
    assert digest("msg_01") == 7852368592634186029


def test_a_path_reaches_a_count_at_any_depth(towline):
    usage = {"input_tokens": 1_000, "input_token_details": {"cached_tokens": 400, "audio_tokens": 500}}
    path = "input_token_details.cached_tokens_details.audio_tokens"
    towline.admin("spend.record", id="a", provider="openai", model="gpt-realtime", usage=usage | {path: 300})
    [entry] = towline.admin("ledger.entries")["entries"]
    assert entry["usage"]["cache_audio_read_tokens"] == 300


def test_a_batch_of_records_holds_2000_responses_and_iterations(towline):
    iterations = [{"type": "compaction", "input_tokens": 1}] * 99
    records = [sonnet(str(n), input_tokens=1, iterations=iterations) for n in range(21)]
    answer = towline.admin("spend.record_batch", records=records)
    [refused] = answer["refused"]
    assert (answer["booked"], refused["id"]) == (2_000, "20")
    assert "at most 2000 responses and iterations" in refused["message"]
