"""Models are found under their other names, and whatever sets a price is priced or marked."""

import pytest

from tests.ledger.support import SONNET, notices
from tests.ledger.test_otlp import send, traces

AT = "2026-11-01T00:00:00Z"
PLAIN = {"input_tokens": 100_000, "output_tokens": 10_000}
CHAT = {"prompt_tokens": 100_000, "completion_tokens": 1_000}
LITELLM = CHAT | {"cache_read_input_tokens": 60_000, "cache_creation_input_tokens": 39_000}
GEMINI = {"promptTokenCount": 100_000, "candidatesTokenCount": 0}
HAIKU = "claude-haiku-4-5-20251001"


@pytest.fixture
def database():
    return "sqlite"


def priced(towline, provider, model, usage, at=AT):
    name = f"call-{towline.admin('ledger.check')['entries']}"
    answer = towline.admin("spend.record", id=name, provider=provider, model=model, usage=usage, at=at)
    return answer["usd"], answer["estimated"]


def test_a_model_is_found_under_prefixes_regions_and_suffixes(towline):
    for model, usd in {
        f"global.anthropic.{HAIKU}-v1:0": "0.15",
        f"us.anthropic.{HAIKU}-v1:0": "0.165",
        f"bedrock/eu.anthropic.{HAIKU}-v1:0": "0.165",
        f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.{HAIKU}-v1:0": "0.165",
        "anthropic/claude-haiku-4.5": "0.15",
        "openrouter/anthropic/claude-haiku-4.5": "0.15",
        "vertex_ai/claude-haiku-4-5@20251001": "0.15",
        "claude-sonnet-4-6[1m]": "0.45",
        "openai/gpt-5.4": "0.40",
        "openai:gpt-5.4": "0.40",
        "anthropic:claude-haiku-4-5": "0.15",
    }.items():
        assert priced(towline, "anthropic", model, PLAIN) == (usd, False), model


def test_an_unknown_version_is_estimated_from_its_family(towline):
    for provider, unknown, nearest in (
        ("anthropic", "claude-haiku-4-9", "claude-haiku-4-5"),
        ("anthropic", "us.anthropic.claude-haiku-4-9-20270101-v1:0", "claude-haiku-4-5"),
        ("openai", "gpt-4.9-nano", "gpt-4.1-nano"),
        ("anthropic", "databricks-claude-haiku-4-5", "claude-haiku-4-5"),
        ("anthropic", "anthropic--claude-4.5-haiku", "claude-haiku-4-5"),
    ):
        assert priced(towline, provider, unknown, PLAIN) == (
            priced(towline, provider, nearest, PLAIN)[0],
            True,
        )
    assert priced(towline, "anthropic", "claude-sonata-1", PLAIN) == ("2.25", True)


def test_counts_are_priced_under_the_names_of_proxies_and_frameworks(towline):
    details = {"prompt_tokens_details": {"cached_tokens": 60_000}, "total_tokens": 101_000}
    for usage in (
        LITELLM,
        LITELLM | details,
        {
            "input_tokens": 100_000,
            "output_tokens": 1_000,
            "input_tokens_details": {"cached_tokens": 60_000},
            "cache_read_input_tokens": 60_000,
            "cache_creation_input_tokens": 39_000,
        },
        LITELLM | {"prompt_tokens": 1_000},
        LITELLM | details | {"prompt_tokens": 61_000},
        {
            "input_tokens": 100_000,
            "output_tokens": 1_000,
            "cache_read_tokens": 60_000,
            "cache_write_tokens": 39_000,
        },
        {
            "input_tokens": 100_000,
            "output_tokens": 1_000,
            "input_token_details": {
                "cache_read": 60_000,
                "cache_creation": 0,
                "ephemeral_5m_input_tokens": 39_000,
            },
        },
        {
            "inputTokens": 100_000,
            "outputTokens": 1_000,
            "cachedInputTokens": 60_000,
            "inputTokenDetails": {
                "noCacheTokens": 1_000,
                "cacheReadTokens": 60_000,
                "cacheWriteTokens": 39_000,
            },
        },
    ):
        assert priced(towline, "anthropic", "claude-opus-4-5", usage) == ("0.30375", False), usage


def test_a_spans_cache_counts_are_priced_under_each_spelling(towline):
    span = {
        "gen_ai.system": "anthropic",
        "gen_ai.request.model": SONNET,
        "gen_ai.usage.input_tokens": 100_000,
        "gen_ai.usage.output_tokens": 100,
    }
    cached = {"gen_ai.usage.cache_read_tokens": 97_000, "gen_ai.usage.cache_write_tokens": 2_000}
    others = {"ai.usage.cachedInputTokens": 97_000}, {"gen_ai.usage.dream_tokens": 5}
    send(towline.agent(), "traces", traces(*(span | more for more in (cached, *others))))
    entries = towline.admin("ledger.entries")["entries"]
    assert {(entry["amount"], entry["estimated"]) for entry in entries} == {
        ("0.0411", False),
        ("0.0396", False),
        ("0.3015", True),
    }


def test_reasoning_that_only_the_total_includes_is_priced_as_output(towline):
    usage = CHAT | {"total_tokens": 103_000, "completion_tokens_details": {"reasoning_tokens": 2_000}}
    assert priced(towline, "openai", "gpt-5", usage) == ("0.155", False)


def test_a_tier_is_read_wherever_it_is_given(towline):
    langchain = PLAIN | {"input_token_details": {"priority": 100_000}}
    assert priced(towline, "openai", "gpt-5.4", langchain) == ("0.80", False)
    before_it_was_listed = "2026-04-01T00:00:00Z"
    assert priced(towline, "openai", "gpt-5.4", langchain, before_it_was_listed) == ("0.80", True)
    by_name = priced(towline, "google", "gemini-2.5-pro", GEMINI | {"serviceTier": "priority"})
    assert (
        priced(towline, "google", "gemini-2.5-pro", GEMINI | {"trafficType": "ON_DEMAND_PRIORITY"}) == by_name
    )
    assert priced(towline, "google", "gemini-2.5-pro", GEMINI | {"trafficType": "ON_DEMAND"}) == (
        "0.125",
        False,
    )


@pytest.mark.parametrize(
    ("more", "usd", "named"),
    [
        ({"dream_tokens": 5}, "0.45", "dream_tokens"),
        ({"server_tool_use": {"oracle_requests": 1}}, "0.45", "oracle_requests"),
        ({"service_tier": "platinum"}, "0.45", "platinum"),
        ({"speed": "ludicrous"}, "0.45", "ludicrous"),
        ({"total_tokens": 120_000}, "0.60", "a total above its parts"),
        ({"total_tokens": 7}, "0.45", "a total below its parts"),
    ],
)
def test_what_is_not_understood_marks_the_entry_and_is_announced_once(towline, more, usd, named):
    for _ in range(2):
        assert priced(towline, "anthropic", SONNET, PLAIN | more) == (usd, True)
    [(_, text)] = notices(towline, "spend.estimated")
    assert named in text
