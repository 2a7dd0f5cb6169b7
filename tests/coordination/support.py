from sqlalchemy import select

from tests.support.harness import eventually
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.tables import messages
from towline.core.store.sql import Query

_MESSAGES = Query(select(messages).order_by(messages.c.id), MessageRow)


def answer(future):
    response = future.result(8)
    assert response.status_code == 200, response.text
    return response.json()


def until_queued(towline, count):
    eventually(lambda: towline.admin("leases.list")["total_waiters"] == count)


def until_waiting(towline, count=1):
    eventually(lambda: towline.server.dispatcher.traffic.waiters == count)


def inbox(agent):
    return [item["text"] for item in agent("inbox.list")["items"]]


def said_in_slack(towline):
    """Each message on its way to Slack, as (channel, text)."""
    return [(row.channel, row.text) for row in towline.read(lambda tx: tx.all(_MESSAGES))]
