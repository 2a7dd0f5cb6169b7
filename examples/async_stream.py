"""The same on asyncio, metering a stream. Set TOWLINE_TOKEN and OPENAI_API_KEY, and pass a prompt."""

import asyncio
import sys

from openai import AsyncOpenAI

from towline import AsyncAgent


async def main(prompt: str) -> None:
    async with AsyncAgent() as agent, AsyncOpenAI() as model:
        async for turn in agent.turns(prompt):
            stream = await model.responses.create(model="gpt-5", input=turn.prompt, stream=True)
            events = [event async for event in await agent.meter(stream)]
            text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            await turn.reply(text)


asyncio.run(main(sys.argv[1]))
