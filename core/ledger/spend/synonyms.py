"""The names that proxies and frameworks give to counts, beside those that genai-prices knows.

They are those of LiteLLM, LangChain, Vercel's AI SDK, Pydantic AI, Codex and DeepSeek.
"""

TOTAL = "total"


def _in_langchain(group: str, name: str) -> list[str]:
    return [f"{group}_token_details.{tier}{name}" for tier in ("", "priority_", "flex_")]


OF_UNIT = {
    TOTAL: ["total_tokens", "totalTokens", "totalTokenCount"],
    "input_tokens": ["input_tokens"],
    "output_tokens": ["output_tokens", "completion_tokens"],
    "cache_read_tokens": [
        "cache_read_tokens",
        "cache_read_input_tokens",
        "cached_tokens",
        "cached_input_tokens",
        "cachedInputTokens",
        "cacheReadInputTokenCount",
        "prompt_cache_hit_tokens",
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "inputTokenDetails.cacheReadTokens",
        *_in_langchain("input", "cache_read"),
    ],
    "cache_write_tokens": [
        "cache_write_tokens",
        "cache_creation_input_tokens",
        "cache_write_input_tokens",
        "cacheWriteInputTokenCount",
        "prompt_tokens_details.cache_write_tokens",
        "prompt_tokens_details.cache_creation_tokens",
        "input_tokens_details.cache_write_tokens",
        "inputTokenDetails.cacheWriteTokens",
        *_in_langchain("input", "cache_creation"),
    ],
    **{
        f"cache_write_{life}_tokens": [
            f"cache_write_{life}_tokens",
            f"cache_creation.ephemeral_{life}_input_tokens",
            f"input_token_details.ephemeral_{life}_input_tokens",
            f"prompt_tokens_details.cache_creation_token_details.ephemeral_{life}_input_tokens",
        ]
        for life in ("5m", "1h")
    },
    "output_reasoning_tokens": [
        "output_reasoning_tokens",
        "reasoning_tokens",
        "reasoning_output_tokens",
        "reasoningTokens",
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "outputTokenDetails.reasoningTokens",
        *_in_langchain("output", "reasoning"),
    ],
    "input_audio_tokens": [
        "input_audio_tokens",
        "prompt_tokens_details.audio_tokens",
        "input_token_details.audio",
    ],
    "output_audio_tokens": [
        "output_audio_tokens",
        "completion_tokens_details.audio_tokens",
        "output_token_details.audio",
    ],
    "cache_audio_read_tokens": ["cache_audio_read_tokens"],
    "web_searches": ["web_searches", "server_tool_use.web_search_requests"],
}
"""Each of these gives the whole of its unit. Where several do, the largest stands."""

NO_BEARING = [
    "requests",
    "prompt_cache_miss_tokens",
    "server_tool_use.web_fetch_requests",
    "server_tool_use.tool_search_requests",
    "prompt_tokens_details.text_tokens",
    "prompt_tokens_details.image_tokens",
    "completion_tokens_details.text_tokens",
    "completion_tokens_details.accepted_prediction_tokens",
    "completion_tokens_details.rejected_prediction_tokens",
    "inputTokenDetails.noCacheTokens",
    "outputTokenDetails.textTokens",
]
"""These are free, or are parts of another count that cost what the rest of it does."""
