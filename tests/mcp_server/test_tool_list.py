"""The tool list is short, and still tells a model of every parameter and choice."""

import json

import pytest

from towline.adapters.mcp.briefs import BRIEFS, MAX_LIST_BYTES
from towline.core.app import registry
from towline.core.query.language.definitions import definitions
from towline.sdk.connect.permissions import ALLOWED_TOOLS
from towline.sdk.hook.link import Link


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def listing(towline):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    return Link(towline.url, towline.token("claude")).post("/mcp", request, 30, {})


def vocabulary(schema):
    """The names of its parameters at any depth, and their choices."""
    if isinstance(schema, list):
        return set().union(*map(vocabulary, schema))
    if not isinstance(schema, dict):
        return set()
    return {*schema.get("properties", ()), *schema.get("enum", ()), *vocabulary(list(schema.values()))}


def test_all_tools_fit_the_limit(listing):
    assert len(json.dumps(listing, separators=(",", ":"))) <= MAX_LIST_BYTES


def test_no_parameter_or_choice_is_left_out(listing):
    inputs = {operation.tool: operation.input for operation in registry.operations.values()}
    tools = {tool["name"]: tool["inputSchema"] for tool in listing["result"]["tools"]}
    assert BRIEFS.keys() <= tools.keys()
    for query_tool in definitions("schema"):
        assert tools.pop(query_tool["name"]) == query_tool["schema"]
    for name in tools:
        assert vocabulary(tools[name]) == vocabulary(inputs[name].model_json_schema()), name


def test_connect_allows_every_tool_but_the_one_that_reads_local_files(listing):
    assert "attachFile" not in ALLOWED_TOOLS
    assert {tool["name"] for tool in listing["result"]["tools"]} <= {*ALLOWED_TOOLS, "attachFile"}
