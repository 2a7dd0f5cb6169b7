from contextlib import closing
from decimal import Decimal

import pytest

from tests.gateway.provider import Provider
from tests.support.harness import eventually

SERVER_KEY = "sk-made-up-key-that-only-the-server-has"
RESPONSE_USD = Decimal("0.15")
PRICES = {"prices": {"*": {"input": 100, "output": 500}}}

PROMPT = [{"role": "user", "content": "A private question"}]
CALLS = {
    "messages": ("anthropic/v1/messages?beta=true", {"model": "claude-sonnet-4-5", "max_tokens": 100}),
    "responses": ("openai/v1/responses", {"model": "gpt-5.5", "max_output_tokens": 100}),
    "chat": ("openai/chat/completions", {"model": "gpt-5.5", "max_tokens": 100}),
    "gemini": ("gemini/v1beta/models/gemini-2.5-pro:generateContent", {}),
}


def config_for(url, key_env="PROVIDER_KEY"):
    section = {"url": url} | ({"key_env": key_env} if key_env else {})
    return {"gateway": dict.fromkeys(("anthropic", "openai", "gemini"), section)} | PRICES


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", SERVER_KEY)
    with closing(Provider()) as provider:
        yield provider


@pytest.fixture
def towline(provider, serve):
    return serve(config_for(provider.url))


def request_of(agent, api="messages", stream=False, headers=None, **fields):
    path, body = CALLS[api]
    if api == "gemini":
        path = path.replace("generateContent", "streamGenerateContent?alt=sse") if stream else path
    elif stream:
        fields["stream"] = True
    return {
        "method": "POST",
        "url": f"{agent.towline.url}/gateway/{path}",
        "json": body | {"messages": PROMPT} | fields,
        "headers": agent.headers | (headers or {}),
    }


def ask(agent, *arguments, **options):
    return agent.towline.http.request(**request_of(agent, *arguments, **options))


def spent(towline):
    """A booking is queued before its answer ends, so a later write waits for it."""
    towline.write(lambda tx: None)
    return Decimal(towline.admin("spend.report")["total_usd"])


def bookings(towline, count):
    """The journal's first entries of responses, once there are that many."""

    def found():
        entries = [one for one in towline.admin("ledger.entries")["entries"] if one["kind"] == "spend"]
        return len(entries) >= count and entries

    entries = eventually(found)
    assert len(entries) == count
    return entries
