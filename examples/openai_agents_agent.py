"""An OpenAI Agents SDK agent with Slack's history, a lease and a cap. Set TOWLINE_TOKEN, and pass a prompt.

The server's config needs a [gateway.openai] section with the provider's key.
"""

import sys

import agents
from openai import AsyncOpenAI

from towline import Agent

# Traces go straight to OpenAI, and need a key that this program does not have.
agents.set_tracing_disabled(True)
assistant = agents.Agent(name="Reviewer", model="gpt-5.5")

with Agent(project="acme/api") as agent:
    agents.set_default_openai_client(AsyncOpenAI(**agent.gateway("openai")), use_for_tracing=False)
    for turn in agent.turns(sys.argv[1]):
        with agent.lease("repo:acme/api", wait_seconds=600):
            result = agents.Runner.run_sync(assistant, turn.prompt)
        turn.reply(result.final_output)
