"""`agent.meter()` on the results of the real frameworks, which call a model on loopback."""

import asyncio
import json
import secrets
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from towline import Agent

pytestmark = pytest.mark.slow

MODEL = "gpt-5"
RESPONSE_USD = Decimal("0.00135")
"""For 1,000 tokens in, of which 800 were cached, and 100 out."""


class Model(BaseHTTPRequestHandler):
    """Calls the first tool that it is offered, once, and then answers."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request, key = json.loads(text), secrets.token_hex(12)
        tool = request["tools"][0] if request.get("tools") and "call_1" not in text else None
        self.server.served += 1
        reply = (chat if self.path.endswith("/completions") else response)(request, key, tool)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            return self.wfile.write(json.dumps(reply).encode())
        choice = reply["choices"][0]
        for part in ({"choices": [choice | {"delta": choice["message"]}], "usage": None}, {"choices": []}):
            chunk = reply | {"object": "chat.completion.chunk"} | part
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments):
        pass


def chat(request, key, tool):
    message = {"role": "assistant", "content": "Done."}
    if tool:
        call = {"name": tool["function"]["name"], "arguments": '{"input": "x"}'}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": call}]
    usage = {"prompt_tokens": 1_000, "completion_tokens": 100, "total_tokens": 1_100}
    return {
        "id": f"chatcmpl-{key}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 800}},
    }


def response(request, key, tool):
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    if tool:
        item = {
            "type": "function_call",
            "call_id": "call_1",
            "name": tool["name"],
            "arguments": '{"input": "x"}',
        }
    usage = {"input_tokens": 1_000, "output_tokens": 100, "total_tokens": 1_100}
    usage |= {
        "input_tokens_details": {"cached_tokens": 800},
        "output_tokens_details": {"reasoning_tokens": 60},
    }
    reply = {"id": f"resp_{key}", "object": "response", "created_at": 1, "status": "completed"}
    return reply | {"model": request["model"], "output": [item], "usage": usage}


def look(input: str) -> str:
    """Look something up."""
    return input


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def model(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.served = 0
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def agent(towline):
    with Agent(url=towline.url, token=towline.token("assistant")) as agent:
        yield agent


def assert_booked(towline, model, responses, estimated=0):
    entries = towline.admin("ledger.entries")["entries"]
    assert model.served == responses
    assert [(entry["model"], Decimal(entry["amount"])) for entry in entries] == [
        (MODEL, RESPONSE_USD)
    ] * responses
    assert sum(entry["estimated"] for entry in entries) == estimated


@pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")
@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_pydantic_ai(towline, model, agent, api):
    import pydantic_ai

    assistant = pydantic_ai.Agent(f"{api}:{MODEL}", tools=[look])
    # Without a current event loop, `run_sync` makes one and never closes it.
    with asyncio.Runner():
        first = assistant.run_sync("Look")
        assert agent.meter(first) is first
        agent.meter(first.response)
        agent.meter(assistant.run_sync("Thanks", message_history=first.all_messages()))
    assert_booked(towline, model, 3)


def test_langchain(towline, model, agent):
    from langchain_core.messages import HumanMessage
    from langchain_openai import ChatOpenAI

    chat_model = ChatOpenAI(model=MODEL, stream_usage=True, use_responses_api=False)
    reply = agent.meter(chat_model.invoke("Hello"))
    agent.meter(
        {"messages": [HumanMessage("Hello"), reply, HumanMessage("Again"), chat_model.invoke("Again")]}
    )
    assert "".join(chunk.text for chunk in agent.meter(chat_model.stream("Hello"))) == "Done."
    agent.meter(chat_model.batch(["One", "Two"]))
    agent.meter(ChatOpenAI(model=MODEL, use_responses_api=True).invoke("Hello"))
    assert_booked(towline, model, 6)


async def test_openai_agents_sdk(towline, model, agent):
    import agents
    from openai import AsyncOpenAI

    async with AsyncOpenAI() as client:
        by_chat = agents.OpenAIChatCompletionsModel(MODEL, client)
        by_responses = agents.OpenAIResponsesModel(MODEL, client)
        for its_model in (by_chat, by_responses):
            assistant = agents.Agent("assistant", model=its_model, tools=[agents.function_tool(look)])
            result = await agents.Runner.run(assistant, "Look")
            agent.meter(agent.meter(result))
        helper = agents.Agent("helper", model=by_responses).as_tool("helper", "Helps")
        agent.meter(await agents.Runner.run(agents.Agent("lead", model=MODEL, tools=[helper]), "Ask"))
    assert_booked(towline, model, 7, estimated=1)
