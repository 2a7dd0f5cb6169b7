"""The responses inside a result of Pydantic AI, LangChain or the OpenAI Agents SDK.

A result is known by its shape, so that none of these libraries has to be installed.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any
from uuid import uuid4

from towline.sdk.shapes import Json


def records_in(result: Any) -> list[Json] | None:
    """One input of `spend.record` for each response, or None if it is no framework's result."""
    if hasattr(result, "new_messages"):
        replies = [message for message in result.new_messages() if message.kind == "response"]
        return [record for reply in replies for record in _of_pydantic_ai(reply)]
    if hasattr(result, "provider_response_id"):
        return list(_of_pydantic_ai(result))
    if hasattr(result, "raw_responses"):
        return list(_of_agents_sdk(result))
    if (messages := _langchain_messages(result)) is not None:
        return [of_langchain(message) for message in messages if getattr(message, "usage_metadata", None)]
    return None


def _of_pydantic_ai(reply: Any) -> Iterator[Json]:
    """An attempt that was rejected before this reply is billed as well."""
    name = reply.provider_response_id or f"pydantic-ai:{reply.timestamp.isoformat()}:{reply.run_id}"
    for number, attempt in enumerate([reply, *(getattr(reply, "failed_attempts", None) or ())]):
        if attempt.usage is None:
            continue
        # Its counts have the names of genai-prices' units, since that library extracts them.
        counts = {
            unit: n for unit, n in vars(attempt.usage).items() if type(n) is int and n and unit[0] != "_"
        }
        details = getattr(attempt, "provider_details", None) or {}
        yield {
            "id": f"{name}#attempt{number}" if number else name,
            "provider": getattr(attempt, "pricing_provider", None) or attempt.provider_name,
            "model": attempt.model_name,
            "usage": {"input_tokens": 0, "speed": details.get("speed")} | counts,
            "service_tier": details.get("service_tier"),
            "at": attempt.timestamp.isoformat(),
        }


def is_langchain_message(value: Any) -> bool:
    return hasattr(value, "response_metadata")


def _langchain_messages(result: Any) -> list[Any] | None:
    """A message, a batch of them, a structured answer with its raw message, or the state of an agent."""
    if isinstance(result, Mapping):
        result = result.get("raw") or result.get("messages")
    messages = result if isinstance(result, list) else [result]
    if not messages or not all(map(is_langchain_message, messages)):
        return None
    # A state holds earlier turns too, which were metered in their time.
    asked = [place for place, message in enumerate(messages) if message.type == "human"]
    return messages[max(asked, default=0) :]


def of_langchain(message: Any) -> Json:
    about = message.response_metadata
    from_provider = about.get("usage") if isinstance(about.get("usage"), Mapping) else {}
    return {
        "id": about.get("id") or message.id or f"langchain:{uuid4()}",
        "provider": about.get("model_provider"),
        "model": about.get("model_name") or about.get("model"),
        # Anthropic's own object also has its searches, speed and cache lifetimes.
        "usage": dict(
            from_provider if "cache_read_input_tokens" in from_provider else message.usage_metadata
        ),
        "service_tier": about.get("service_tier"),
    }


def _of_agents_sdk(result: Any) -> Iterator[Json]:
    agent_of = {id(item.raw_item): item.agent for item in result.new_items}
    unlisted = Counter(_counts(entry) for entry in result.context_wrapper.usage.request_usage_entries)
    name = f"agents-sdk:{uuid4()}"
    for number, response in enumerate(result.raw_responses):
        agents = [agent_of[id(item)] for item in response.output if id(item) in agent_of]
        noted = [getattr(item, "provider_data", None) or {} for item in response.output]
        about = next(filter(None, noted), {})
        unlisted[_counts(response.usage)] -= 1
        name = (
            response.response_id or about.get("response_id") or response.request_id or f"{name[:50]}:{number}"
        )
        yield {
            "id": name,
            "aliases": [response.request_id] if response.request_id else [],
            "provider": "openai",
            "model": about.get("model") or _model_of(agents[0] if agents else result.last_agent),
            "usage": dict(_counts(response.usage)),
        }
    # An agent that ran as a tool leaves only its counts. The extra one has the server mark the estimate.
    for number, counts in enumerate(unlisted.elements()):
        yield {
            "id": f"{name}#tool{number}",
            "provider": "openai",
            "model": _model_of(result.last_agent),
            "usage": dict(counts) | {"requests of an agent that ran as a tool": 1},
        }


def _counts(usage: Any) -> tuple[tuple[str, int], ...]:
    return (
        ("input_tokens", usage.input_tokens),
        ("output_tokens", usage.output_tokens),
        ("cache_read_tokens", usage.input_tokens_details.cached_tokens or 0),
        ("cache_write_tokens", getattr(usage.input_tokens_details, "cache_write_tokens", None) or 0),
        ("output_reasoning_tokens", usage.output_tokens_details.reasoning_tokens or 0),
    )


def _model_of(agent: Any) -> str:
    """The SDK does not keep the model that answered, so this is the one that the agent asks for."""
    model = agent.model or import_module("agents.models").get_default_model()
    return str(getattr(model, "model", model))
