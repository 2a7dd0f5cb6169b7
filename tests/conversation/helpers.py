import pytest

from tests.support.harness import eventually

on_sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def texts(answer):
    return [entry["text"] for entry in answer.get("messages", answer.get("items"))]


def inbox(agent, count=1):
    """Wait for that many unread items."""
    return eventually(lambda: len(items := agent("inbox.list")["items"]) >= count and items)


def sent(towline):
    eventually(lambda: towline.admin("slack.status")["outbox_depth"] == 0, seconds=40)


def mirrored(agent, text, **where):
    """Wait for a message, and return it."""
    return eventually(
        lambda: next((m for m in agent("threads.context", **where)["messages"] if text in m["text"]), None)
    )


def as_agent(towline, agent, work):
    async def run():
        caller = await towline.server.dispatcher.authenticate(agent.token, agent.identity)
        return await towline.server.store.write(work, caller)

    return towline.run(run())
