"""A conversation with a model that may call the three tools, in Anthropic's or OpenAI's format."""

import asyncio
import json
import os
from typing import Any, NamedTuple

from towline.core.query.config import ModelSettings
from towline.core.query.language.answers import fail
from towline.core.query.language.definitions import definitions

Json = dict[str, Any]

MAX_OUTPUT_TOKENS = 4_000
ANTHROPIC_VERSION = "2023-06-01"

_URLS = {"anthropic": "https://api.anthropic.com/v1", "openai": "https://api.openai.com/v1"}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """As JSON, which may be malformed."""


class Conversation:
    def __init__(self, settings: ModelSettings, instructions: str, question: str) -> None:
        self._settings, self._instructions = settings, instructions
        self._is_anthropic = settings.provider == "anthropic"
        self._messages: list[Json] = [{"role": "user", "content": question}]

    def _request(self, key: str) -> tuple[str, dict[str, str], Json]:
        if self._is_anthropic:
            headers = {"x-api-key": key, "anthropic-version": ANTHROPIC_VERSION}
            body = {"system": self._instructions, "messages": self._messages, "max_tokens": MAX_OUTPUT_TOKENS}
            return "messages", headers, body | {"tools": definitions("input_schema")}
        body = {
            "messages": [{"role": "system", "content": self._instructions}, *self._messages],
            "tools": [{"type": "function", "function": tool} for tool in definitions("parameters")],
            "max_completion_tokens": MAX_OUTPUT_TOKENS,
        }
        return "chat/completions", {"Authorization": f"Bearer {key}"}, body

    async def send(self) -> Json:
        """The provider's response. Its errors are not repeated, since they may quote the key."""
        import httpx

        settings = self._settings
        variable = settings.key_env or f"{settings.provider.upper()}_API_KEY"
        if not (key := os.environ.get(variable, "").strip()):
            raise fail("model_failed", f"The model's key is missing. An operator must set {variable}.")
        path, headers, body = self._request(key)
        url = f"{(settings.url or _URLS[settings.provider]).rstrip('/')}/{path}"
        try:
            async with (
                asyncio.timeout(settings.timeout_seconds),
                await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client,
            ):
                response = await client.post(url, headers=headers, json=body | {"model": settings.name})
            document = response.json() if response.is_success else None
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError) as failure:
            raise fail("network_error", f"The model did not answer ({type(failure).__name__}).") from None
        if not isinstance(document, dict):
            passing = response.status_code == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error
            code = "service_unavailable" if passing else "model_failed"
            raise fail(code, f"The model's provider gave HTTP {response.status_code} and no answer.")
        return document

    def calls_in(self, response: Json) -> list[ToolCall]:
        try:
            if self._is_anthropic:
                self._messages.append({"role": "assistant", "content": response["content"]})
                uses = [block for block in response["content"] if block["type"] == "tool_use"]
                return [ToolCall(use["id"], use["name"], json.dumps(use["input"])) for use in uses]
            self._messages.append(message := response["choices"][0]["message"])
            return [
                ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"] or "{}")
                for call in message.get("tool_calls") or []
            ]
        except (LookupError, TypeError, AttributeError):
            raise fail("model_failed", f"The answer is not in {self._settings.provider}'s format.") from None

    def answer(self, results: dict[str, str]) -> None:
        """Gives each call's result, by the call's id."""
        if self._is_anthropic:
            blocks = [
                {"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results.items()
            ]
            self._messages.append({"role": "user", "content": blocks})
        else:
            self._messages += [
                {"role": "tool", "tool_call_id": id, "content": text} for id, text in results.items()
            ]
