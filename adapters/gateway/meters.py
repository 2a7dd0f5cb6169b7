"""Finds the usage in a provider's answer, streamed or whole, as it passes. It keeps none of the text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from towline.core.ledger.spend.calls import PlanWindow

BYTES_PER_TOKEN = 4

Json = dict[str, Any]


class Meter(ABC):
    """Sees each event of a stream in turn, or a whole answer as one event."""

    def __init__(self) -> None:
        self.id: object = None
        self.model: object = None
        self.service_tier: object = None
        self.usage: Json = {}
        self.is_final = False
        """The usage covers the whole answer."""
        self.output_chars = 0

    @abstractmethod
    def see(self, event: Json) -> None:
        """Take note of the id, the model and the usage in one event."""

    def end(self) -> None:  # noqa: B027
        """The provider has closed its answer in good order."""

    def estimate(self, request_bytes: int) -> Json:
        return {
            "input_tokens": max(1, request_bytes // BYTES_PER_TOKEN),
            "output_tokens": self.output_chars // BYTES_PER_TOKEN,
        }

    def _identify(self, answer: Json) -> None:
        self.id, self.model = answer.get("id") or self.id, answer.get("model") or self.model
        self.service_tier = answer.get("service_tier") or self.service_tier


def _chars(part: Json, *names: str) -> int:
    count = 0
    for name in names:
        if text := part.get(name):
            count += len(text if type(text) is str else str(text))
    return count


class MessagesMeter(Meter):
    def see(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            self.output_chars += len(
                delta.get("text") or delta.get("thinking") or delta.get("partial_json", "")
            )
        elif kind in ("message_start", "message_delta", "message"):
            answer = event["message"] if kind == "message_start" else event
            self._identify(answer)
            # Counts are cumulative, and only the first event splits cache writes by their lifetime.
            self.usage |= {name: count for name, count in answer["usage"].items() if count is not None}
            self.is_final = kind != "message_start"

    def estimate(self, request_bytes: int) -> Json:
        """The first event has the exact input."""
        guess = super().estimate(request_bytes)
        output = guess["output_tokens"]
        if (
            self.is_final
            or "input_tokens" not in self.usage
            or type(self.usage.get("output_tokens")) is not int
        ):
            return guess
        return self.usage | {"output_tokens": max(output, self.usage["output_tokens"])}


class ResponsesMeter(Meter):
    def see(self, event: Json) -> None:
        if "delta" in event:
            self.output_chars += _chars(event, "delta")
        elif answer := event.get("response") or ("usage" in event and event):
            self._identify(answer)
            if usage := answer.get("usage"):
                self.usage, self.is_final = dict(usage), True
                searches = [item for item in answer.get("output") or () if item["type"] == "web_search_call"]
                if searches:
                    self.usage["web_searches"] = len(searches)


class ChatMeter(Meter):
    def see(self, event: Json) -> None:
        self._identify(event)
        # Groq has a place of its own for it.
        if usage := event.get("usage") or event.get("x_groq", {}).get("usage"):
            self.usage = dict(usage)
        for choice in event.get("choices") or ():
            part = choice.get("delta") or choice.get("message") or {}
            self.output_chars += _chars(part, "content", "reasoning_content", "reasoning", "tool_calls")
        self.is_final |= bool(usage) and not event.get("choices")

    def end(self) -> None:
        self.is_final = True


class GeminiMeter(Meter):
    def see(self, event: Json) -> None:
        self.id, self.model = event.get("responseId") or self.id, event.get("modelVersion") or self.model
        self.usage = dict(event.get("usageMetadata") or self.usage)
        self.is_final |= "blockReason" in event.get("promptFeedback", ())
        for candidate in event.get("candidates") or ():
            self.is_final |= bool(candidate.get("finishReason"))
            for part in candidate.get("content", {}).get("parts", ()):
                self.output_chars += _chars(part, "text", "functionCall")

    def estimate(self, request_bytes: int) -> Json:
        """Each event has the exact input."""
        guess, prompt = super().estimate(request_bytes), self.usage.get("promptTokenCount")
        return guess | {"input_tokens": prompt} if type(prompt) is int and not self.is_final else guess


def plan_windows(headers: Mapping[str, str]) -> list[PlanWindow]:
    """How much of a Claude or ChatGPT subscription is used. A reading that makes no sense is left out."""
    readings: list[tuple[str, int, str | None, str | None]] = []
    for name, minutes in (("5h", "300"), ("7d", "10080")):
        if used := headers.get(f"anthropic-ratelimit-unified-{name}-utilization"):
            readings.append((used, 100, minutes, headers.get(f"anthropic-ratelimit-unified-{name}-reset")))
    for name in ("x-codex-primary", "x-codex-secondary"):
        if used := headers.get(f"{name}-used-percent"):
            readings.append((used, 1, headers.get(f"{name}-window-minutes"), headers.get(f"{name}-reset-at")))
    windows = []
    for used, to_percent, length, reset in readings:
        with suppress(ValueError, OverflowError, OSError):
            window = PlanWindow(
                window_seconds=60 * int(length or 0),
                used_percent=round(float(used) * to_percent, 2),
                resets_at=datetime.fromtimestamp(int(reset), UTC) if reset else None,
            )
            windows.append(window)
    return windows
