import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from tests.ledger.support import SONNET, ago, assert_balanced, notices, sonnet, spent
from tests.support.outside import shared_data
from towline.core.base.clock import to_micros
from towline.core.base.units import to_usd
from towline.core.config_file import parse_config
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.spend import formats
from towline.core.ledger.spend.tariffs import PriceBook

AT = "2026-11-01T00:00:00Z"


@pytest.fixture
def database():
    return "sqlite"


def writes(five_minutes, hour):
    split = {"ephemeral_5m_input_tokens": five_minutes, "ephemeral_1h_input_tokens": hour}
    return {"cache_creation_input_tokens": five_minutes + hour, "cache_creation": split}


THOUSANDS = {"input_tokens": 1_000, "output_tokens": 1_000}
COMPACTION = {"type": "compaction", "input_tokens": 100, "output_tokens": 82} | writes(55_096, 0)
MESSAGE = {"input_tokens": 180, "output_tokens": 8}
ADVISOR = {"type": "advisor_message", "model": "claude-opus-4-6"} | THOUSANDS
CHAT = {"prompt_tokens": 1_000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
RESPONSES = {
    "input_tokens": 1_000,
    "input_tokens_details": {"cached_tokens": 800},
    "output_tokens": 100,
    "output_tokens_details": {"reasoning_tokens": 60},
}
GEMINI = {
    "promptTokenCount": 1_000,
    "cachedContentTokenCount": 800,
    "candidatesTokenCount": 40,
    "thoughtsTokenCount": 60,
}
GEMINI_SDK = {
    "prompt_token_count": 1_000,
    "cached_content_token_count": 800,
    "candidates_token_count": 100,
    "thoughts_token_count": None,
}
BEDROCK = {"inputTokens": 1_000, "outputTokens": 1_000, "cacheReadInputTokens": 10_000}

WORKED_OUT = [
    ("anthropic", SONNET, THOUSANDS | {"cache_read_input_tokens": 100_000} | writes(8_000, 20_000), "0.198"),
    ("anthropic", SONNET, {"input_tokens": 0, "output_tokens": 0} | writes(0, 100_000), "0.60"),
    ("anthropic", SONNET, {"input_tokens": 200_000, "output_tokens": 0}, "0.60"),
    ("anthropic", SONNET, {"input_tokens": 200_001, "output_tokens": 1_000}, "1.222506"),
    ("anthropic", SONNET, THOUSANDS | {"service_tier": "batch"}, "0.009"),
    ("anthropic", SONNET, THOUSANDS | {"server_tool_use": {"web_search_requests": 2}}, "0.038"),
    (
        "anthropic",
        "claude-sonnet-4-6",
        MESSAGE | {"iterations": [COMPACTION, MESSAGE | {"type": "message"}]},
        "0.2088",
    ),
    ("anthropic", "claude-sonnet-4-6", THOUSANDS | {"iterations": [ADVISOR]}, "0.048"),
    ("anthropic", "claude-opus-4-6", THOUSANDS | {"inference_geo": "us"}, "0.033"),
    ("openai", "gpt-5", CHAT, "0.00135"),
    ("openai", "gpt-5", RESPONSES, "0.00135"),
    ("google", "gemini-2.5-pro", GEMINI, "0.00135"),
    ("gemini", "gemini-2.5-pro", GEMINI_SDK, "0.00135"),
    ("bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", BEDROCK, "0.021"),
    ("openrouter", "anthropic/claude-sonnet-4.5", CHAT, "0.00234"),
    ("openrouter", "some/new-model", CHAT | {"cost": 0.0042}, "0.0042"),
]


def test_each_providers_usage_costs_what_its_price_list_says(towline):
    for number, (provider, model, usage, usd) in enumerate(WORKED_OUT):
        answer = towline.admin(
            "spend.record", id=str(number), provider=provider, model=model, usage=usage, at=AT
        )
        assert (answer["usd"], answer["estimated"]) == (usd, False), (model, usage)
    assert_balanced(towline)


def test_fast_mode_and_the_time_of_the_request_set_the_price(towline):
    def cost(model, at, **usage):
        record = {"provider": "anthropic", "model": model, "usage": usage, "at": at}
        return Decimal(towline.admin("spend.record", id=f"{at}{usage}", **record)["usd"])

    moment = datetime.fromisoformat(AT)
    fast = calc_price(
        Usage(**THOUSANDS), "claude-opus-4-8", genai_request_timestamp=moment, price_context={"speed": "fast"}
    )
    assert cost("claude-opus-4-8", AT, **THOUSANDS, speed="fast") == fast.total_price
    assert cost("claude-opus-4-8", AT, **THOUSANDS) < fast.total_price
    assert cost("claude-opus-4-6", "2026-03-12T23:59:59Z", input_tokens=300_000) == 3
    assert cost("claude-opus-4-6", "2026-03-13T00:00:00Z", input_tokens=300_000) == Decimal("1.5")


def test_every_listed_model_costs_what_the_library_says():
    chance, prices, compared = random.Random(1), PriceBook(LedgerConfig()), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            if provider.find_model(model.id) is not model:
                continue
            read, write, output = (chance.randrange(150_000) for _ in range(3))
            counts = {
                "input_tokens": read + write + chance.randrange(100_000),
                "cache_read_tokens": read,
                "cache_write_tokens": write,
                "cache_write_1h_tokens": write // 3,
                "output_tokens": output,
                "output_reasoning_tokens": output // 2,
            }
            at = datetime.fromtimestamp(chance.randrange(1_750_000_000, 1_800_000_000), UTC)
            terms = chance.choice(
                [{}, {"processing": "batch"}, {"service_tier": "priority"}, {"speed": "fast"}]
            )
            expected = model.calc_price(
                Usage(**counts), provider, genai_request_timestamp=at, price_context=terms
            )
            schedule = prices.schedule(provider.id, model.id, tuple(terms.items()))
            tariff = schedule.tariff(to_micros(at), counts)
            if tariff.estimated and not schedule.unpriced:
                # Before a tier's first day, the library gives the standard price, and we give the tier's.
                assert terms and model.price_variants
                continue
            ours = to_usd(tariff.cost(counts))
            assert abs(ours - expected.total_price) <= Decimal("0.5e-9"), model.id
            compared += 1
    assert compared > 500


def test_recorded_responses_are_counted_and_priced_as_the_library_does(towline):
    for number, case in enumerate(json.loads(shared_data("usage/provider-responses.json").read_text())):
        body = case["body"]
        usage, model = (
            body.get("usage") or body["usageMetadata"],
            body.get("model") or body.get("modelVersion"),
        )
        if "usageMetadata" in body:
            provider, flavour = "google", "default"
        elif "inputTokens" in usage:
            provider, flavour = "aws", "default"
        elif "cache_creation" in usage:
            provider, flavour = "anthropic", "default"
        else:
            provider = "openrouter" if "cost" in usage else "openai"
            flavour = "chat" if "prompt_tokens" in usage else "responses"
        expected = get_snapshot().extract_usage(body, provider, api_flavor=flavour)
        counts = {unit: n for unit, n in vars(expected.usage).items() if n}
        assert formats.count(provider, usage).counts == counts
        if model and not usage.get("iterations"):
            answer = towline.admin(
                "spend.record", id=str(number), provider=provider, model=model, usage=usage, at=AT
            )
            assert not answer["estimated"], usage
            assert (
                Decimal(answer["usd"])
                == expected.calc_price(genai_request_timestamp=datetime.fromisoformat(AT)).total_price
            )


def test_an_entry_keeps_its_tokens_and_rates_and_the_config_overrides_a_price(serve):
    towline = serve({"prices": {"anthropic/claude-sonnet-*": {"input": 1, "output": 2, "cache_read": 0.1}}})
    assert (
        towline.admin("spend.record", **sonnet("a", **THOUSANDS, cache_read_input_tokens=10_000))["usd"]
        == "0.004"
    )
    [entry] = towline.admin("ledger.entries")["entries"]
    assert entry["usage"] == {"input_tokens": 11_000, "output_tokens": 1_000, "cache_read_tokens": 10_000}
    assert entry["rates"] == {"input_mtok": "1", "output_mtok": "2", "cache_read_mtok": "0.1"}


def test_an_unknown_model_is_estimated_announced_once_and_repriced_by_new_entries(towline):
    record = {"provider": "acme", "model": "acme-1", "usage": THOUSANDS}
    for response in "ab":
        answer = towline.admin("spend.record", id=response, **record)
        assert (answer["usd"], answer["estimated"]) == ("0.09", True)
    assert len(notices(towline, "spend.estimated")) == 1
    assert "add it to [prices]" in towline.admin("spend.reprice", model="acme-1")["message"]
    towline.admin("budgets.set", limit_usd="0.1")

    towline.config = parse_config({"prices": {"acme-1": {"input": 1, "output": 1}}})
    towline.restart()
    assert towline.agent().fails("spend.reprice", model="acme-1")["http_status"] == 403
    assert towline.admin("spend.reprice", model="acme-1")["change_usd"] == "-0.176"
    assert towline.admin("spend.reprice", model="acme-1")["responses"] == 0
    assert spent(towline) == Decimal("0.004")
    assert len(notices(towline, "budget.resumed")) == 1
    assert (
        sorted(row["amount"] for row in towline.admin("ledger.entries")["entries"])
        == ["-0.088"] * 2 + ["0.09"] * 2
    )
    assert towline.admin("spend.record", id="a", **record) | {"task_id": None} == {
        "status": "duplicate",
        "usd": "0.002",
        "added_usd": "0.00",
        "estimated": False,
        "task_id": None,
    }
    assert_balanced(towline)


def test_bad_usage_is_refused_and_nothing_is_booked(towline):
    bad = [
        {"id": "a"},
        {"id": "a", "usd": "-1"},
        {"id": "a", "usd": "NaN"},
        {"id": "a", "usd": "2000000"},
        {"id": "a", "usd": "1", "at": ago(towline, -3_600)},
        {"id": "a", "usd": "1", "at": "0001-01-01T00:00:00+14:00"},
        {"id": "a", "usage": THOUSANDS},
        sonnet("a"),
        sonnet("a", tokens=5),
        sonnet("a", input_tokens=None),
        sonnet("a", input_tokens=-1),
        sonnet("a", input_tokens=True),
        sonnet("a", input_tokens="5"),
        sonnet("a", input_tokens=10**30),
        sonnet("a", input_tokens=1, cache_creation=5),
        sonnet("a", input_tokens=1, iterations=[1]),
        sonnet("a", input_tokens=1, input_tokens_details={"cached_tokens": 2}),
    ]
    for body in bad:
        assert towline.admin.fails("spend.record", **body)["http_status"] == 400, body
    infinite = b'{"id":"a","provider":"openai","model":"gpt-5","usage":{"prompt_tokens":Infinity}}'
    response = towline.http.post(
        f"{towline.url}/v1/spend.record", content=infinite, headers=towline.admin.headers
    )
    assert response.status_code == 400
    assert towline.admin("ledger.check")["entries"] == 0
