"""A Pydantic AI agent with Slack's history, a lease and a cap. Set TOWLINE_TOKEN, and pass a prompt.

The server's config needs a [gateway.openai] section with the provider's key.
"""

import sys

import pydantic_ai
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from towline import Agent

with Agent(project="acme/api") as agent:
    client = AsyncOpenAI(**agent.gateway("openai"))
    assistant = pydantic_ai.Agent(OpenAIChatModel("gpt-5.5", provider=OpenAIProvider(openai_client=client)))
    for turn in agent.turns(sys.argv[1]):
        with agent.lease("repo:acme/api", wait_seconds=600):
            result = assistant.run_sync(turn.prompt)
        turn.reply(result.output)
