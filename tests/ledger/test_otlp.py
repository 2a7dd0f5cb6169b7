import gzip
import json
import time

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.ledger.support import SONNET, sonnet, status, task, write_rows
from tests.support.harness import Api

# The attributes that Claude Code 2.1.358 sent for one response from a mock model, which it priced at $0.198.
EVENT = {
    "event.name": "api_request",
    "model": SONNET,
    "input_tokens": 1_000,
    "output_tokens": 1_000,
    "cache_read_tokens": 100_000,
    "cache_creation_tokens": 28_000,
    "cache_creation_5m_tokens": 8_000,
    "cache_creation_1h_tokens": 20_000,
    "request_id": "req_1",
    "speed": "normal",
}
SPAN = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.response.model": SONNET,
    "gen_ai.response.id": "msg_1",
    "request_id": "req_1",
    "gen_ai.usage.input_tokens": 129_000,
    "gen_ai.usage.output_tokens": 1_000,
    "gen_ai.usage.cache_read.input_tokens": 100_000,
    "gen_ai.usage.cache_write.input_tokens": 28_000,
}
UNNAMED = {"gen_ai.system": "openai", "gen_ai.request.model": "gpt-5", "gen_ai.usage.prompt_tokens": "8000"}


@pytest.fixture
def database():
    return "sqlite"


def attributes(values):
    return [
        {"key": key, "value": {"intValue" if isinstance(n, int) else "stringValue": n}}
        for key, n in values.items()
    ]


def logs(*events):
    records = [
        {"timeUnixNano": str(time.time_ns()), "body": {"stringValue": name}, "attributes": attributes(values)}
        for name, values in events
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def traces(*spans):
    items = [
        {"traceId": "ab" * 16, "spanId": f"{n:016x}", "attributes": attributes(span)}
        for n, span in enumerate(spans)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": items}]}]}


def send(agent, signal, body, kind="application/json", **headers):
    content = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = agent.headers | {"Content-Type": kind} | headers
    return agent.towline.http.post(f"{agent.towline.url}/otlp/v1/{signal}", content=content, headers=headers)


def test_a_span_an_event_and_a_transcript_of_one_response_book_it_once(towline):
    agent = towline.agent()
    assert (
        send(
            agent,
            "traces",
            traces(
                SPAN,
                SPAN
                | {"gen_ai.operation.name": "invoke_agent", "gen_ai.response.id": "run", "request_id": ""},
            ),
        ).json()
        == {}
    )
    assert status(towline)["spent_usd"] == "0.153"
    events = logs(("claude_code.api_request", EVENT), ("claude_code.user_prompt", {"prompt": "a secret"}))
    body = gzip.compress(json_format.ParseDict(events, ExportLogsServiceRequest()).SerializeToString())
    assert (
        send(agent, "logs", body, "application/x-protobuf", **{"Content-Encoding": "gzip"}).status_code == 200
    )
    assert status(towline)["spent_usd"] == "0.198"
    assert send(agent, "logs", events).json() == {}
    assert (
        agent("spend.record", **sonnet("msg_1", input_tokens=129_000, output_tokens=1_000))["status"]
        == "duplicate"
    )
    assert status(towline)["spent_usd"] == "0.198"


def test_a_span_with_no_response_id_is_the_same_in_json_and_protobuf(towline):
    agent = towline.agent()
    send(agent, "traces", traces(UNNAMED))
    request = json_format.ParseDict(
        traces(UNNAMED, UNNAMED | {"gen_ai.usage.output_tokens": -1}), ExportTraceServiceRequest()
    )
    span = request.resource_spans[0].scope_spans[0].spans[0]
    span.trace_id, span.span_id = b"\xab" * 16, bytes(8)
    answer = send(agent, "traces", request.SerializeToString(), "application/x-protobuf")
    assert ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans == 1
    assert status(towline)["spent_usd"] == "0.01"


def test_bad_requests_are_refused(towline):
    agent = towline.agent()
    assert send(agent, "logs", logs(), Authorization="Bearer wrong").status_code == 401
    assert send(agent, "logs", b"x", "text/plain").status_code == 415
    assert send(agent, "logs", b"\xff\xff", "application/x-protobuf").status_code == 400
    for body in (b"{", b"[1]", b"\xff", b"[" * 100_000, b'{"resourceLogs": 5}'):
        assert send(agent, "logs", body).status_code == 400


def test_a_compaction_that_an_event_reported_is_not_booked_again_from_the_sessions_totals(towline, tmp_path):
    send(towline.agent(), "logs", logs(("claude_code.api_request", EVENT | {"session.id": "with-events"})))
    for session in ("with-events", "without"):
        totals = {"type": "cost-state", "sessionId": session, "modelUsage": {SONNET: {"inputTokens": 1_000}}}
        write_rows(tmp_path / f"sessions/{session}.jsonl", [totals])
    assert "1 new response" in towline.cli("spend", "import", tmp_path / "sessions").stdout
    assert status(towline)["spent_usd"] == "0.201"


def test_spans_that_name_an_identity_count_toward_its_project_and_task(towline):
    agent, task_id = towline.agent(project="api"), task(towline, 1)
    agent("tasks.take")
    send(Api(towline, agent.token), "traces", traces(SPAN), **{"Towline-Agent": agent.identity})
    [entry] = towline.admin("ledger.entries", book="money")["entries"]
    assert (entry["identity"], entry["project"], entry["task_id"]) == (agent.identity, "api", task_id)
