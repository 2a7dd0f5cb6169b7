from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def later(towline):
    """`later(agent, operation, ...)` makes a call on another thread, and returns its future."""
    with ThreadPoolExecutor(8) as pool:
        yield lambda agent, operation, **body: pool.submit(agent.post, operation, body)
        towline.run(stop_waiting(towline))


async def stop_waiting(towline):
    towline.server.dispatcher.stop_waiting()
