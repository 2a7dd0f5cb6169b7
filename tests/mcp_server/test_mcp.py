"""The official MCP client against a real server, over both transports and both eras of the protocol."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.support.harness import ADMIN_TOKEN, NO_CERTIFICATES, eventually
from towline.core.app import registry
from towline.core.base.caller import Role

BRIDGE = [sys.executable, "-m", "towline.cli", "mcp"]
ACCEPT = {"Accept": "application/json, text/event-stream"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
def database():
    return "sqlite"


@asynccontextmanager
async def client_of(towline, token, transport="http", mode="auto", identity=None):
    if transport == "stdio":
        environment = {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": token, "HOME": os.environ["HOME"]}
        async with Client(
            StdioServerParameters(command=BRIDGE[0], args=BRIDGE[1:], env=environment), mode=mode
        ) as client:
            yield client
        return
    headers = {"Authorization": f"Bearer {token}"} | ({"Towline-Agent": identity} if identity else {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, verify=NO_CERTIFICATES) as http,
        Client(streamable_http_client(f"{towline.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert json.loads(result.content[0].text) == result.structured_content
    assert result.is_error == (result.structured_content.get("status") == "error")
    return result.structured_content


def tool_call(request_id, tool, **arguments):
    parameters = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": parameters}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_client_queries_leases_and_posts(serve, tmp_path, transport, mode):
    (tmp_path / "sales.csv").write_text("region,revenue\neast,10\nwest,5\neast,7\n")
    towline = serve({"sources": {"sales": {"path": "sales.csv"}}})
    async with client_of(towline, towline.token("claude"), transport, mode) as client:
        assert "sales" in json.dumps(await use(client, "listSources"))
        spec = {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}
        answer = await use(client, "queryData", version="1", kind="query", spec=spec)
        assert answer["data"]["rows"] == [["east", 17], ["west", 5]]
        assert (await use(client, "acquireLease", resource="deploy"))["status"] == "granted"
        posted = await use(client, "postMessage", text="Déployé 🎉")
        [message] = (await use(client, "readThread", thread=posted["thread"]))["messages"]
        assert (await use(client, "acquireLease", resource=5))["code"] == "invalid_request"
    [lease] = towline.admin("leases.list")["leases"]
    assert (message["text"], message["speaker"]) == ("Déployé 🎉", lease["holder"])


async def test_every_tool_is_described_and_its_schema_is_a_plain_object(towline):
    async with client_of(towline, towline.token("claude")) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    for tool in tools.values():
        Draft202012Validator.check_schema(tool.input_schema)
        assert tool.input_schema["type"] == "object"
        assert not tool.input_schema.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
        assert len(tool.description) > 30
    read_only = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    assert {"listSources", "queryData", "explainQuery", "listLeases"} <= read_only
    assert {"postMessage", "acquireLease", "releaseLease", "acknowledgeInbox"} <= tools.keys() - read_only


async def test_an_operators_token_gets_only_an_agents_tools_and_rights(towline):
    operations = {operation.tool: operation for operation in registry.operations.values()}
    async with client_of(towline, ADMIN_TOKEN) as client:
        assert all(Role.AGENT in operations[tool.name].roles for tool in (await client.list_tools()).tools)
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("budgets.set", {"limit_usd": "1"})


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_clients_with_one_token_are_told_apart(towline, mode):
    token = towline.token("claude")
    for transport in ("http", "stdio"):
        async with (
            client_of(towline, token, transport, mode) as first,
            client_of(towline, token, transport, mode) as second,
        ):
            assert (await use(first, "acquireLease", resource=transport))["status"] == "granted"
            assert (await use(second, "acquireLease", resource=transport))["status"] == "held"
            assert (await use(first, "acquireLease", resource=transport))["renewed"]


def test_a_handshake_gets_a_session_whatever_its_headers(towline):
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    headers = ACCEPT | {"Authorization": f"Bearer {towline.token('claude')}"}
    headers["MCP-Protocol-Version"] = client["protocolVersion"]
    request = LIST | {"method": "initialize", "params": client}
    assert towline.http.post(f"{towline.url}/mcp", json=request, headers=headers).headers["Mcp-Session-Id"]


def test_clients_that_skip_the_handshake_never_both_hold_a_lease(towline):
    def call(tool, **arguments):
        response = towline.http.post(
            f"{towline.url}/mcp", json=tool_call(1, tool, **arguments), headers=headers
        )
        return response.json()["result"]["structuredContent"]

    headers = ACCEPT | {"Authorization": f"Bearer {towline.token('claude')}"}
    first, second = (call("acquireLease", resource="deploy") for _ in range(2))
    assert (first["status"], second["status"]) == ("granted", "held")
    assert call("releaseLease", lease_id=first["lease_id"])["status"] == "released"


async def test_a_client_can_act_as_a_registered_identity(towline):
    agent = towline.agent()
    async with client_of(towline, agent.token, identity=agent.identity) as client:
        assert client.protocol_version >= "2026"
        await use(client, "acquireLease", resource="deploy")
    assert towline.admin("leases.list")["leases"][0]["holder"] == agent.identity


def test_the_endpoint_needs_a_live_token(towline):
    def status(token):
        headers = ACCEPT | ({"Authorization": f"Bearer {token}"} if token else {})
        return towline.http.post(f"{towline.url}/mcp", json=LIST, headers=headers).status_code

    made = towline.admin("tokens.create", name="claude")
    assert [status(None), status("tow_wrong"), status(made["token"])] == [401, 401, 200]
    towline.admin("tokens.revoke", token_id=made["token_id"])
    assert status(made["token"]) == 401


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b'{"jsonrpc": "2.0", "id": 1}'])
def test_a_malformed_request_is_refused(towline, body):
    headers = towline.agent().headers | ACCEPT | {"Content-Type": "application/json"}
    assert towline.http.post(f"{towline.url}/mcp", content=body, headers=headers).status_code == 400


@pytest.mark.parametrize("database", ["postgres"])
def test_any_replica_serves_a_session(serve):
    first, second = serve(), serve()
    headers = ACCEPT | {"Authorization": f"Bearer {first.token('claude')}", "Mcp-Session-Id": "one"}
    request = tool_call(1, "acquireLease", resource="deploy")
    answers = [
        server.http.post(f"{server.url}/mcp", json=request, headers=headers) for server in (first, second)
    ]
    assert [answer.json()["result"]["structuredContent"]["renewed"] for answer in answers] == [False, True]


def test_a_server_does_not_load_the_library_until_it_is_used():
    code = "import sys, towline.cli.server.startup; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.fixture
def bridge(towline):
    environment = os.environ | {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("codex")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(BRIDGE, env=environment, **pipes) as process:

        def send(message, answered=True):
            print(message if isinstance(message, str) else json.dumps(message), file=process.stdin)
            return json.loads(process.stdout.readline()) if answered else None

        yield send


def test_a_cancelled_call_leaves_the_queue(towline, bridge):
    towline.agent()("leases.acquire", resource="deploy")
    bridge(tool_call(1, "acquireLease", resource="deploy", wait_seconds=600), answered=False)
    eventually(lambda: towline.admin("leases.list")["waiters"], 60)
    assert bridge(LIST | {"id": 2})["id"] == 2
    bridge(
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}, answered=False
    )
    eventually(lambda: not towline.admin("leases.list")["waiters"])


def test_the_bridge_outlives_bad_lines_and_an_outage(towline, bridge):
    assert bridge("{not json")["error"]["code"] == -32700
    towline.stop()
    result = bridge(tool_call(1, "listLeases"))["result"]
    assert result["isError"] and "Cannot reach Towline" in result["content"][0]["text"]
    towline.start()
    assert bridge(tool_call(2, "listLeases"))["result"]["structuredContent"]["leases"] == []
