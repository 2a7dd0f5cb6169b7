"""A model provider on loopback, with the APIs of Anthropic, OpenAI and Google, streamed or not."""

import asyncio
import json
import secrets
import threading
from typing import NamedTuple

from aiohttp import web

INPUT_TOKENS, OUTPUT_TOKENS = 1_000, 100
PING = b'event: ping\ndata: {"type": "ping"}\n\n'


def messages(key, model, words, asked):
    text = {"type": "text", "text": ""}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model, "content": []}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    events = [
        {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": text},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}}
            for w in words
        ),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        },
        {"type": "message_stop"},
    ]
    whole = {"content": [text | {"text": "".join(words)}], "stop_reason": "end_turn", "usage": usage}
    return events, message | whole


def responses(key, model, words, asked):
    begun = {"id": f"resp_{key}", "object": "response", "created_at": 1, "model": model, "output": []}
    item = {"id": "item", "type": "message", "role": "assistant", "status": "completed"}
    item["content"] = [{"type": "output_text", "text": "".join(words), "annotations": []}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    whole = begun | {"status": "completed", "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": begun | {"usage": None}},
        *({"type": "response.output_text.delta", "delta": word} for word in words),
        {"type": "response.completed", "response": whole},
    ]
    return events, whole


def chat(key, model, words, asked):
    common = {"id": f"chatcmpl-{key}", "object": "chat.completion.chunk", "created": 1, "model": model}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    events = [common | {"choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
    events.append(common | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    if (asked.get("stream_options") or {}).get("include_usage"):
        events.append(common | {"choices": [], "usage": usage})
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "".join(words)},
        "finish_reason": "stop",
    }
    return [*events, "[DONE]"], common | {"object": "chat.completion", "choices": [choice], "usage": usage}


def gemini(key, model, words, asked):
    def event(text, usage, **more):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **more}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": key}

    prompt = {"promptTokenCount": INPUT_TOKENS}
    usage = prompt | {"candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS}
    events = [*(event(word, prompt) for word in words), event("", usage, finishReason="STOP")]
    return events, event("".join(words), usage, finishReason="STOP")


APIS = {"/messages": messages, "/responses": responses, "/completions": chat, "enerateContent": gemini}


def as_sse(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Seen(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Provider:
    def __init__(self):
        self.requests, self.sent = [], []
        self.words = ["Hello", " there", ", world."]
        self.reply = None
        """An async handler that answers in place of the model."""
        self.id = None
        self.delay_seconds = 0
        self.hold_after = self.cut_after = None
        """After this many events, a stream waits for `release`, or is cut."""
        self.open = self.most_open = 0
        self._released = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def close(self):
        self.release()
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, auto_decompress=False)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        body = await request.read()
        self.requests.append(Seen(request.raw_path, {k.lower(): v for k, v in request.headers.items()}, body))
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            await asyncio.sleep(self.delay_seconds)
            return await (self.reply(request) if self.reply else self._answer(request, body))
        finally:
            self.open -= 1

    async def _answer(self, request, body):
        api = next((api for ending, api in APIS.items() if request.path.endswith(ending)), None)
        if api is None:
            return web.json_response({"free": True})
        asked = {} if "Content-Encoding" in request.headers else json.loads(body)
        events, whole = api(self.id or secrets.token_hex(12), asked.get("model"), self.words, asked)
        if not (asked.get("stream") or request.query.get("alt") == "sse"):
            self.sent.append(json.dumps(events if ":stream" in request.path else whole).encode())
            return web.Response(body=self.sent[-1], content_type="application/json")
        pieces = list(map(as_sse, events))
        if api is messages:
            pieces.insert(1, PING)
        self.sent.append(b"".join(pieces))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for number, piece in enumerate(pieces):
            if number == self.hold_after:
                await self._released.wait()
            if number == self.cut_after:
                await asyncio.sleep(0.1)
                request.transport.close()
                break
            await response.write(piece)
        return response
