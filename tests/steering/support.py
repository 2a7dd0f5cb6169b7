import pytest

from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.core.base.errors import TowlineError

on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


def event(agent, moment, **fields):
    return agent("hooks.event", host="greenmac", session="lent", moment=moment, **fields)


def info(towline, agent):
    return towline.admin("agents.list", agent=agent.identity)["agents"][0]


def refusal(person, operation, **body):
    with pytest.raises(TowlineError) as caught:
        person(operation, **body)
    return caught.value.code


def direct(slack, text, user):
    """Wait for a private message that shows the text."""
    return eventually(lambda: next((m for m in slack.private(user) if text in words(m)), None))


def taken_task(maker, agent, **fields):
    task_id = maker("tasks.create", title="Migrate the schema", **fields)["task_id"]
    agent("tasks.take", task_id=task_id)
    return task_id
