import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

ANTHROPIC_USAGE = {
    "input_tokens": 1000,
    "output_tokens": 1000,
    "cache_read_input_tokens": 100_000,
    "cache_creation_input_tokens": 28_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 8000, "ephemeral_1h_input_tokens": 20_000},
}


def anthropic(request, name):
    message = {"id": name, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    whole = message | {"content": [{"type": "text", "text": "A secret answer"}], "usage": ANTHROPIC_USAGE}
    return whole, [
        {
            "type": "message_start",
            "message": message | {"content": [], "usage": ANTHROPIC_USAGE | {"output_tokens": 1}},
        },
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1000}},
        {"type": "message_stop"},
    ]


def chat(request, name):
    usage = {
        "prompt_tokens": 10_000,
        "completion_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 8000},
    }
    reply = {"id": name, "object": "chat.completion", "model": "gpt-5", "choices": []}
    return reply | {"usage": usage}, [
        reply,
        *([reply | {"usage": usage}] if "stream_options" in request else []),
    ]


def responses(request, name):
    usage = {"input_tokens": 10_000, "output_tokens": 1000, "input_tokens_details": {"cached_tokens": 8000}}
    reply = {"id": name, "object": "response", "model": "gpt-5", "output": []}
    return reply | {"usage": usage}, [
        {"type": "response.created", "response": reply},
        {"type": "response.output_text.delta", "delta": "A secret answer"},
        {"type": "response.completed", "response": reply | {"usage": usage}},
    ]


@pytest.fixture
def model(monkeypatch):
    """Anthropic's and OpenAI's APIs on loopback. The fixture is the list of requests that they got."""
    requests, ids = [], count()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = {"messages": anthropic, "completions": chat, "responses": responses}[
                self.path.split("/")[-1]
            ]
            whole, events = answer(request, f"response-{next(ids)}")
            stream = "".join(
                f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events
            )
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/event-stream" if request.get("stream") else "application/json"
            )
            self.end_headers()
            self.wfile.write((stream if request.get("stream") else json.dumps(whole)).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for provider in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{provider}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{provider}_API_KEY", "made-up")
        yield requests
        server.shutdown()
