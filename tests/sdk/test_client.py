import json
import subprocess
import sys
from decimal import Decimal

import httpx
import pytest

import towline
from towline import Agent, ApiError, AsyncClient, Client, ClientError, Unreachable

URL = "http://127.0.0.1:9"
BUSY = {"status": "error", "code": "service_unavailable", "message": "Busy", "retryable": True}


def test_retries_carry_one_idempotency_key(respx_mock):
    outcomes = [
        httpx.ReadTimeout("lost"),
        httpx.Response(503, json=BUSY),
        httpx.Response(200, json={"task_id": 7}),
    ]
    route = respx_mock.post(f"{URL}/v1/tasks.create").mock(side_effect=outcomes)
    with Client(URL, "token") as client:
        assert client.tasks.create(title="Ship", estimate_usd=Decimal("1.10")) == {"task_id": 7}
    assert route.call_count == 3
    assert len({call.request.headers["Idempotency-Key"] for call in route.calls}) == 1
    assert json.loads(route.calls.last.request.content) == {"title": "Ship", "estimate_usd": "1.10"}


async def test_the_async_client_gives_up_after_its_retries(respx_mock):
    route = respx_mock.post(f"{URL}/v1/leases.acquire").mock(side_effect=httpx.ConnectError("refused"))
    async with AsyncClient(URL, "token", retries=1) as client:
        with pytest.raises(Unreachable, match="Is `towline serve` running"):
            await client.leases.acquire(resource="deploy")
    assert route.call_count == 2


@pytest.mark.parametrize(
    "outage", [httpx.ConnectError("refused"), httpx.ReadTimeout("slow"), httpx.Response(502, text="<html>")]
)
def test_the_gate_fails_open_in_an_outage_even_before_registering(respx_mock, outage):
    respx_mock.post().mock(side_effect=[outage])
    with Agent(URL, "token") as agent:
        gate = agent.gate.check()
    assert (gate["allowed"], gate["degraded"]) == (True, True)


@pytest.mark.parametrize("status", [401, 429])
def test_a_refusal_is_not_an_open_gate(respx_mock, status):
    respx_mock.post().respond(status, json=BUSY)
    with Client(URL, "token") as client, pytest.raises(ApiError):
        client.gate.check()


@pytest.mark.parametrize(
    ("url", "token"),
    [("localhost:7420", "t"), ("http://a:b", "t"), ("http://a:70000", "t"), (URL, "t\nX: y"), (URL, "")],
)
def test_a_bad_address_or_token_is_named(url, token):
    with pytest.raises(ClientError, match=r"address|token"):
        Client(url, token)


def test_every_export_resolves():
    assert [getattr(towline, name).__name__ for name in towline.__all__] == towline.__all__


def test_importing_the_sdk_loads_nothing_of_the_server():
    code = "import sys; from towline import Agent, AsyncAgent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "towline.sdk.agent" in loaded
    assert not [
        name for name in loaded if name.startswith(("towline.core", "pydantic", "sqlalchemy", "aiohttp"))
    ]


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("wait", ["5", -100, 1e300])
def test_the_server_names_what_is_wrong_with_a_wait(serve, wait):
    server = serve()
    with Client(server.url, server.admin.token) as client, pytest.raises(ApiError, match="wait_seconds"):
        client.call("events.list", wait_seconds=wait)
