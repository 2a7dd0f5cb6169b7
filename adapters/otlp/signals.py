"""Reads an export request as inputs of `spend.record`. Besides those, only an event's `session` is kept."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from towline.core.base.clock import to_datetime
from towline.core.base.errors import Invalid, TooLarge

Json = dict[str, Any]

MAX_ITEMS = 20_000

MODEL_CALLS = (None, "chat", "text_completion", "generate_content", "embeddings")
"""Spans of other operations, such as an agent's run, repeat the usage of the calls inside them."""

_USAGE_PREFIXES = ("gen_ai.usage.", "ai.usage.")
_TIERS = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "gen_ai.response.service_tier",
)
_SPELLINGS = {
    "input_tokens": ("prompt_tokens", "inputTokens", "promptTokens"),
    "output_tokens": ("completion_tokens", "outputTokens", "completionTokens"),
    "cache_read_tokens": (
        "cache_read.input_tokens",
        "cache_read_input_tokens",
        "input_tokens.cached",
        "details.cache_read_tokens",
        "details.cache_read_input_tokens",
    ),
    "cache_write_tokens": (
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "input_tokens.cache_write",
        "details.cache_write_tokens",
        "details.cache_creation_input_tokens",
    ),
    "output_reasoning_tokens": (
        "reasoning.output_tokens",
        "output_tokens.reasoning",
        "details.reasoning_tokens",
        "details.thoughts_tokens",
    ),
}
"""In a span, the input includes what was cached, whatever the cache's counts are called."""
_COUNT_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def read(signal: str, body: bytes, *, as_json: bool) -> list[Json]:
    if signal == "logs":
        return list(_events(_parse(logs.ExportLogsServiceRequest(), body, as_json)))
    return list(_spans(_parse(traces.ExportTraceServiceRequest(), body, as_json), as_json))


def answer(signal: str, problems: list[str], *, as_json: bool) -> bytes:
    response: Any = (
        logs.ExportLogsServiceResponse() if signal == "logs" else traces.ExportTraceServiceResponse()
    )
    if problems:
        counter = "rejected_log_records" if signal == "logs" else "rejected_spans"
        setattr(response.partial_success, counter, len(problems))
        response.partial_success.error_message = problems[0]
    return json_format.MessageToJson(response).encode() if as_json else bytes(response.SerializeToString())


def _parse(request: Message, body: bytes, as_json: bool) -> Any:
    try:
        if as_json:
            return json_format.Parse(body, request, ignore_unknown_fields=True)
        return request.FromString(body)
    except (DecodeError, json_format.ParseError, UnicodeError):
        form = "JSON" if as_json else "protobuf"
        raise Invalid(f"The body is not an OTLP {request.DESCRIPTOR.name} in {form}.") from None


def _bounded(items: Iterable[Any]) -> list[Any]:
    taken = list(islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise TooLarge(
            f"An export is over the limit of {MAX_ITEMS} spans or log records. Send smaller batches."
        )
    return taken


def _attributes(item: Any) -> Json:
    kinds = ("string_value", "int_value", "double_value")
    return {
        pair.key: getattr(pair.value, kind)
        for pair in item.attributes
        if (kind := pair.value.WhichOneof("value")) in kinds
    }


def _count(attributes: Json, *names: str) -> Any:
    """Some exporters send numbers as text. Anything else is left for the ledger to refuse."""
    value = next((attributes[name] for name in names if name in attributes), 0)
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value


def _when(nanos: int) -> Any:
    return to_datetime(nanos // 1_000) if nanos else None


def _events(request: Any) -> Iterator[Json]:
    for event in _bounded(
        e for r in request.resource_logs for scope in r.scope_logs for e in scope.log_records
    ):
        if "claude_code.api_request" not in (event.body.string_value, event.event_name):
            continue
        found = _attributes(event)
        nanos = event.time_unix_nano or event.observed_time_unix_nano
        # As in Anthropic's own usage, the event's input leaves out what was cached.
        usage = {
            "input_tokens": _count(found, "input_tokens"),
            "output_tokens": _count(found, "output_tokens"),
            "cache_read_input_tokens": _count(found, "cache_read_tokens"),
            "cache_creation_input_tokens": _count(found, "cache_creation_tokens"),
            "cache_creation": {
                f"ephemeral_{life}_input_tokens": _count(found, f"cache_creation_{life}_tokens")
                for life in ("5m", "1h")
            },
            "speed": found.get("speed"),
        }
        unnamed = f"claude-code:{found.get('session.id')}:{found.get('event.sequence')}:{nanos}"
        yield {
            "id": found.get("request_id") or unnamed,
            "provider": "anthropic",
            "model": found.get("model"),
            "usage": usage,
            "at": _when(nanos),
            "session": found.get("session.id"),
        }


def _span_usage(attributes: Json) -> Json:
    """A count under a name that is not known here is passed on, for the ledger to read or to mark."""
    usage: Json = {}
    for prefix in _USAGE_PREFIXES:
        for attribute in attributes:
            if attribute.startswith(prefix):
                name = attribute.removeprefix(prefix)
                name = _COUNT_NAMES.get(name, name)
                # Pydantic AI repeats the provider's own counts as details.
                if not name.startswith("details."):
                    usage[name] = usage.get(name) or _count(attributes, attribute)
    # A span with only the AI SDK's own counts repeats those of the call inside it.
    if not any(name.startswith("gen_ai.usage.") for name in attributes):
        return {}
    return {"input_tokens": 0, "speed": attributes.get("speed")} | usage


def _first(attributes: Json, *names: str) -> Any:
    return next(filter(None, map(attributes.get, names)), None)


def _spans(request: Any, as_json: bool) -> Iterator[Json]:
    for span in _bounded(s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans):
        found = _attributes(span)
        model = _first(found, "gen_ai.response.model", "gen_ai.request.model")
        is_model_call = found.get("gen_ai.operation.name") in MODEL_CALLS
        if not model or not is_model_call or not (usage := _span_usage(found)):
            continue
        # OTLP's JSON has ids in hex, which protobuf's parser took for base64.
        place = (
            b64encode(part).decode().lower() if as_json else part.hex()
            for part in (span.trace_id, span.span_id)
        )
        ids = [found[name] for name in ("gen_ai.response.id", "request_id") if found.get(name)]
        first, *aliases = ids or [f"span:{':'.join(place)}"]
        yield {
            "id": first,
            "aliases": aliases,
            "provider": found.get("gen_ai.provider.name") or found.get("gen_ai.system") or "unknown",
            "model": model,
            "usage": usage,
            "at": _when(span.start_time_unix_nano),
            "service_tier": _first(found, *_TIERS),
        }
