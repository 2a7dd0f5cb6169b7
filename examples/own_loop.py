"""An existing loop with Towline's hooks added. Set TOWLINE_TOKEN and ANTHROPIC_API_KEY, and pass a prompt."""

import sys

from anthropic import Anthropic

from towline import Agent

model = Anthropic()

with Agent(project="acme/api") as agent:
    for turn in agent.turns(sys.argv[1]):
        with agent.lease("repo:acme/api", wait_seconds=600):
            messages = [{"role": "user", "content": turn.prompt}]
            response = agent.meter(
                model.messages.create(model="claude-sonnet-4-6", max_tokens=1024, messages=messages)
            )
        turn.reply(response.content[0].text)
