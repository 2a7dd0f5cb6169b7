"""The providers' own SDKs, and the examples, against a mock provider."""

import os
import subprocess
import sys

import anthropic
import openai
import pytest

from tests.gateway.conftest import PROMPT, RESPONSE_USD, bookings, spent
from tests.support.outside import ROOT

ANSWER = "Hello there, world."


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def requests_made():
    return []


def counting(sdk, requests_made):
    return sdk.DefaultHttpxClient(event_hooks={"request": [requests_made.append]}, trust_env=False)


def test_anthropics_sdk_works_and_stops_at_the_cap(towline, requests_made):
    towline.admin("budgets.set", limit_usd="0.30")
    asked = {"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": PROMPT}
    with anthropic.Anthropic(
        base_url=f"{towline.url}/gateway/anthropic",
        api_key=towline.token("script"),
        http_client=counting(anthropic, requests_made),
    ) as client:
        assert client.messages.create(**asked).content[0].text == ANSWER
        with client.messages.stream(**asked) as stream:
            assert stream.get_final_text() == ANSWER
        with pytest.raises(anthropic.APIStatusError, match="Towline: The budget is used up"):
            client.messages.create(**asked)
    assert (len(requests_made), spent(towline)) == (3, 2 * RESPONSE_USD)


def test_openais_sdk_works_and_stops_at_the_cap(towline, requests_made):
    towline.admin("budgets.set", limit_usd="0.60")
    with openai.OpenAI(
        base_url=f"{towline.url}/gateway/openai/v1",
        api_key=towline.token("script"),
        http_client=counting(openai, requests_made),
    ) as client:
        chat, responses, model = client.chat.completions, client.responses, "gpt-5.5"
        assert chat.create(model=model, messages=PROMPT).choices[0].message.content == ANSWER
        chunks = chat.create(model=model, messages=PROMPT, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ANSWER
        assert responses.create(model=model, input="Hi").output_text == ANSWER
        assert list(responses.create(model=model, input="Hi", stream=True))[-1].response.output_text == ANSWER
        with pytest.raises(openai.RateLimitError, match="Towline: The budget is used up"):
            responses.create(model=model, input="Hi")
    assert (len(requests_made), spent(towline)) == (5, 4 * RESPONSE_USD)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pydantic_ai_agent", "langgraph_agent", "openai_agents_agent"])
def test_an_example_has_history_a_lease_and_a_cap(towline, provider, name):
    def run():
        settings = {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": token}
        command = [sys.executable, ROOT / "examples" / f"{name}.py", "Review the schema"]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=200)

    token = towline.token("example")
    towline.admin("budgets.set", limit_usd=str(RESPONSE_USD))
    towline.agent("reviewer")("messages.post", text="The schema is frozen today")
    done = run()
    assert done.returncode == 0, done.stderr
    assert b"The schema is frozen today" in provider.requests[0].body
    assert ANSWER in towline.admin("threads.context")["prompt"]
    [entry], [lease] = bookings(towline, 1), towline.events("lease.granted")
    assert (entry["identity"], entry["project"], entry["estimated"]) == (lease["actor"], "acme/api", False)
    assert "The budget is used up" in run().stderr and len(provider.requests) == 1
