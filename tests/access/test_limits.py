"""Past each documented limit comes a refusal that names it, at little cost in memory and CPU time."""

import gzip
import json
import resource
import socket
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.access.process import Process
from tests.support.harness import eventually
from towline.adapters.http import body as bodies

MB = 2**20
MAX_GROWTH_MB = 150
MAX_CPU_SECONDS = 2
"""CPU time, which a busy machine does not stretch as it does the clock."""

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}


def bomb():
    """Three gigabytes of zeros in three megabytes."""
    packer = zlib.compressobj(9, wbits=31)
    first, more = (packer.compress(bytes(MB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + more * 3_000


def keys(count):
    return json.dumps(dict.fromkeys(map(str, range(count)), 0), separators=(",", ":"))


def as_tool_call(arguments):
    parameters = f'{{"name":"queryData","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{parameters}}}'


def spans(count):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return ExportTraceServiceRequest(
        resource_spans=[{"scope_spans": [{"spans": [{}] * count}]}]
    ).SerializeToString()


def dumps(**fields):
    return lambda: json.dumps(fields)


BYTES, VALUES = "limit of 4194304 bytes", "limit of 100000 values"
PAST_A_LIMIT = {
    "size": ("v1/inbox.ack", lambda: b" " * (4 * MB + 1), {}, 413, BYTES),
    "size, in chunks": ("v1/inbox.ack", lambda: (b" " * MB for _ in range(200)), {}, 413, BYTES),
    "size, MCP": ("mcp", lambda: b" " * (4 * MB + 1), {}, 413, BYTES),
    "compressed": ("v1/inbox.ack", bomb, GZIP, 415, "Only OTLP may be compressed"),
    "compressed, OTLP": ("otlp/v1/logs", bomb, GZIP, 413, BYTES),
    "compressed, no token": ("otlp/v1/logs", bomb, GZIP | {"Authorization": ""}, 401, "A token is needed"),
    "compressed, cut short": ("otlp/v1/logs", lambda: gzip.compress(b"{}")[:-4], GZIP, 400, "one whole gzip"),
    "values, as keys": ("v1/inbox.ack", lambda: keys(300_000), {}, 413, VALUES),
    "values, as lists": ("v1/inbox.ack", lambda: '{"ids":[' + "[]," * MB + "0]}", {}, 413, VALUES),
    "values, MCP": ("mcp", lambda: as_tool_call(keys(300_000)), {}, 413, VALUES),
    "values, dashboard": ("dashboard/sign-in", lambda: keys(300_000), {"Towline-Page": "1"}, 413, VALUES),
    "values, in a form": ("slack/api/auth.test", lambda: "a=%41&" * 600_000, FORM, 413, VALUES),
    "values, OTLP": ("otlp/v1/logs", lambda: "[" + "{}," * MB + "0]", {}, 413, "limit of 400000 values"),
    "unknown keys": ("v1/inbox.ack", lambda: keys(99_000), {}, 400, "99001 fields are unknown or wrong"),
    "unknown keys, query": ("v1/query.run", lambda: keys(99_000), {}, 200, "no such key here"),
    "spans": ("otlp/v1/traces", lambda: spans(20_001), PROTOBUF, 413, "limit of 20000 spans"),
    "nesting": ("v1/spend.record", lambda: '{"usage":' * 202 + "0" + "}" * 202, {}, 400, "recursion limit"),
    "nesting, MCP": ("mcp", lambda: as_tool_call("[" * 40_000 + "]" * 40_000), {}, 400, "Parse error"),
    "nesting, OTLP": ("otlp/v1/logs", lambda: "[" * 90_000, {}, 400, "not an OTLP"),
    "nesting, Slack": ("slack/api/auth.test", lambda: "[" * 90_000, {}, 200, "recursion limit"),
    "text": ("v1/messages.post", dumps(text="x" * 100_001), {}, 400, "at most 100000 characters"),
    "line": (
        "v1/agents.set_state",
        dumps(state="idle", reason="x" * 2_001),
        {},
        400,
        "at most 2000 characters",
    ),
    "name": ("v1/agents.register", dumps(host="h", session="x" * 201), {}, 400, "at most 200 characters"),
    "list": ("v1/inbox.ack", dumps(ids=[1] * 1_001), {}, 400, "at most 1000 items"),
    "wait": ("v1/inbox.list", dumps(wait_seconds=3_601), {}, 400, "less than or equal to 3600"),
    "dollars": ("v1/gate.check", dumps(estimate_usd="10000001"), {}, 400, "less than or equal to 10000000"),
    "dollars, by exponent": ("v1/gate.check", dumps(estimate_usd="1e999999999"), {}, 400, "estimate_usd"),
    "digits": ("v1/tasks.get", lambda: '{"task_id":' + "9" * MB + "}", {}, 400, "out of range"),
    "key": ("v1/inbox.ack", dumps(ids=[]), {"Idempotency-Key": "k" * 201}, 400, "1 to 200 printable"),
    "header": ("v1/inbox.ack", dumps(ids=[]), {"Towline-Agent": "x" * 8_191}, 400, "more than 8190 bytes"),
}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A server process that cannot grow by more than a gigabyte, with its late imports done."""
    if sys.platform != "linux":
        pytest.skip("the caps need Linux")
    with Process(tmp_path_factory.mktemp("capped")) as server:
        server.caller = server.agent()
        for path in ("mcp", "otlp/v1/logs", "slack/api/auth.test"):
            server.http.post(f"{server.url}/{path}", json={}, headers=server.caller.headers)
        most = (memory_mb(server, "VmData") + 1024) * MB
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (most, most))
        yield server


def memory_mb(server, measure):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition(f"{measure}:")[2].split()[0]) // 1024


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit_comes_a_clear_and_cheap_refusal(capped, case):
    path, make, headers, status, cause = PAST_A_LIMIT[case]
    cursor, cpu = capped.admin("events.list")["cursor"], capped.measure("process_cpu_seconds_total")
    # This sets the peak back to the present size.
    Path(f"/proc/{capped.pid}/clear_refs").write_text("5")
    size = memory_mb(capped, "VmHWM")
    response = capped.http.post(
        f"{capped.url}/{path}", content=make(), headers=JSON | capped.caller.headers | headers
    )
    assert response.status_code == status and cause in response.text, response.text[:300]
    assert len(response.content) < 2_000
    assert capped.admin("events.list")["cursor"] == cursor
    assert capped.measure("process_cpu_seconds_total") - cpu < MAX_CPU_SECONDS
    assert memory_mb(capped, "VmHWM") - size < MAX_GROWTH_MB
    assert "Traceback" not in capped.log


def test_what_is_at_a_limit_is_taken_whole(towline):
    agent = towline.agent()
    # Punctuation inside a string is no value, however it is escaped.
    for text in (",[{&" * 25_000, '\\",' * 33_333, "\N{GRINNING FACE}" * 100_000):
        task_id = agent("tasks.create", title=text[:2_000], details=text)["task_id"]
        assert agent("tasks.get", task_id=task_id)["details"] == text
    assert agent("inbox.ack", ids=list(range(1_000)))["acknowledged"] == 0
    padded = b"{}".ljust(4 * MB)
    assert towline.http.post(
        f"{towline.url}/v1/agents.list", content=padded, headers=agent.headers
    ).is_success
    packed, headers = gzip.compress(padded), JSON | GZIP | agent.headers
    assert towline.http.post(f"{towline.url}/otlp/v1/logs", content=packed, headers=headers).is_success


def test_a_body_that_never_comes_is_given_up(towline, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", httpx.URL(towline.url).port), timeout=30) as connection:
        connection.sendall(b"POST /v1/agents.list HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{")
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_caller_past_its_rate_is_told_when_to_retry_and_others_go_on(serve):
    towline = serve({"limits": {"requests_per_second": 3}})
    noisy, quiet = towline.agent("noisy"), towline.agent("quiet")
    refused = eventually(lambda: (response := noisy.post("gate.check")).status_code == 429 and response)
    assert "3 requests a second" in refused.json()["message"]
    assert (refused.headers["Retry-After"], refused.json()["retryable"]) == ("1", True)
    assert quiet("gate.check")["allowed"]


def test_calls_at_once_and_waiters_are_bounded(serve):
    towline = serve({"limits": {"calls_in_flight": 2, "waiters": 5}})
    first, second, third, late = (towline.agent(name) for name in ("first", "second", "third", "late"))
    with ThreadPoolExecutor(5) as pool:
        for agent in (first, first, second, second, third):
            pool.submit(agent.post, "inbox.list", {"wait_seconds": 50})
        try:
            eventually(lambda: towline.server.dispatcher.traffic.waiters == 5)
            assert "limit is 2 calls at once" in first.fails("gate.check")["message"]
            refused = late.post("inbox.list", {"wait_seconds": 50})
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert "limit of 5 waiting calls" in refused.text
            assert late("inbox.list")["items"] == []
        finally:
            towline.stop()
