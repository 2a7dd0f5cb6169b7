"""Made-up responses of real models. The server prices them as it would any others."""

from typing import NamedTuple

from towline.sdk.agent import AsyncAgent


class Response(NamedTuple):
    provider: str
    model: str
    usage: dict[str, int]


RESPONSES = {
    "claude": Response("anthropic", "claude-opus-4-5", {"input_tokens": 150_000, "output_tokens": 10_000}),
    "codex": Response("openai", "gpt-5-codex", {"input_tokens": 160_000, "output_tokens": 10_000}),
    "gemini": Response(
        "google", "gemini-2.5-pro", {"promptTokenCount": 160_000, "candidatesTokenCount": 10_000}
    ),
}
"""Each agent's usual one. Claude's costs $1.00, and the others $0.30."""


async def book(agent: AsyncAgent, work: str, responses: int) -> None:
    """Report that many responses. `work` keeps their ids apart from those of other reports."""
    provider, model, usage = RESPONSES[str(agent.identity).partition("@")[0]]
    await agent.spend.record_batch(
        records=[
            {"id": f"msg_demo_{work}_{n}", "provider": provider, "model": model, "usage": usage}
            for n in range(responses)
        ]
    )
