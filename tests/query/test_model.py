"""The optional model, as a mock on loopback that makes the calls it is given."""

import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.query.conftest import BY_REGION, query, rows
from towline.core.query.language.text import parse

QUESTION = parse("where does the money come from, geographically?")
MODELS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-4o"}
PRICES = {"anthropic": Decimal("0.0015"), "openai": Decimal("0.0035")}
"""Of 1,000 tokens in and 100 out, at list prices."""


def response(path, call):
    prose = "The answer is 999."
    if path == "/v1/messages":
        uses = [{"type": "tool_use", "id": "c1", "name": call[0], "input": call[1]}] if call else []
        usage = {"input_tokens": 1000, "output_tokens": 100}
        return {"id": "relay", "content": [{"type": "text", "text": prose}, *uses], "usage": usage}
    assert path == "/v1/chat/completions"
    uses = [{"id": "c1", "function": {"name": call[0], "arguments": json.dumps(call[1])}}] if call else None
    message = {"role": "assistant", "content": prose, "tool_calls": uses}
    return {
        "id": "relay",
        "choices": [{"message": message}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append((str(self.headers), body))
        call = self.server.calls.pop(0) if self.server.calls else None
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(response(self.path, call) | self.server.changes).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.requests, server.status, server.changes = [], [], 200, {}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(serve, sales, model, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "made-up-key")

    def start(provider="anthropic", **config):
        url = f"http://127.0.0.1:{model.server_port}/v1"
        settings = {"provider": provider, "name": MODELS[provider], "url": url, "key_env": "MOCK_KEY"}
        return serve({"sources": {"sales": {"path": str(sales)}}, "query": {"model": settings}} | config)

    return start


def spent(towline):
    return Decimal(towline.admin("budgets.status")["spent_usd"])


@pytest.mark.parametrize("provider", MODELS)
def test_the_model_writes_the_spec_and_the_engine_gives_the_figures(start, model, provider):
    towline = start(provider)
    member = towline.person()
    model.calls = [
        ("listSources", {}),
        ("queryData", query(metric="takings")),
        ("queryData", query(**BY_REGION)),
    ]
    answer = member("query.run", **QUESTION)
    assert answer["replay_hash"] == member("query.run", **query(**BY_REGION))["replay_hash"]
    assert answer["explanation"].startswith(
        f"The model {MODELS[provider]} read this as: Sum of revenue by region"
    )
    assert "The answer is" not in json.dumps(answer)
    headers, last = model.requests[-1]
    assert "made-up-key" in headers and "needs_clarification" in last and "420.42" not in last
    assert rows(member("query.run", **QUESTION)) == rows(answer) and len(model.requests) == 3
    [[agent, usd]] = rows(member("query.run", **parse("sum usd by agent from spend")))
    assert (agent, Decimal(usd), len(model.requests)) == ("towline", 3 * PRICES[provider], 3)


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_model_has_only_the_askers_policy_and_a_bounded_number_of_calls(start, model):
    towline = start(policy={"claude": {"allowed_fields": {"sales": ["units"]}}})
    model.calls = [("listSources", {}), *[("queryData", query(**BY_REGION))] * 9]
    answer = towline.agent("claude")("query.run", **QUESTION)
    assert answer["rejection_reason"] == "unreadable_question" and len(model.requests) == 5
    sent = model.requests[-1][1]
    assert "policy_denied_field" in sent and "north" not in sent and "margin" not in sent
    assert spent(towline) == 5 * PRICES["anthropic"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_cap_holds_for_the_model_and_plain_words_go_on(start, model):
    towline = start()
    member = towline.person()
    towline.admin("budgets.set", limit_usd="0.002")
    model.calls = [("listSources", {})] * 5
    assert member("query.run", **QUESTION)["code"] == "over_budget" and len(model.requests) == 2
    assert rows(member("query.run", **parse("how many sales are there"))) == [[8]]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_failure_of_the_model_is_a_clear_error(start, model, monkeypatch):
    member = start().person()
    assert member("query.run", **QUESTION)["rejection_reason"] == "unreadable_question"
    model.calls, model.changes = [("queryData", query(**BY_REGION))], {"usage": None}
    assert "no usage" in member("query.run", **QUESTION)["message"]
    model.changes = {"content": 7}
    assert "format" in member("query.run", **QUESTION)["message"]
    model.status = 529
    assert member("query.run", **QUESTION)["retryable"]
    monkeypatch.delenv("MOCK_KEY")
    assert "MOCK_KEY" in member("query.run", **QUESTION)["message"]
