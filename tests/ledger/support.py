import json
from datetime import datetime
from decimal import Decimal
from itertools import count

from sqlalchemy import select

from towline.core.base.caller import Caller, Role
from towline.core.base.clock import SECOND, to_datetime, to_micros
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.tables import messages
from towline.core.identity.lookup import find_agent
from towline.core.store.sql import Query
from towline.core.tasks.interruptions import check_step

HOURS = 3_600
SONNET = "claude-sonnet-4-5"

_ids = count()


def ago(towline, seconds):
    return to_datetime(towline.clock() - round(seconds * SECOND)).isoformat()


def micros(moment):
    return to_micros(datetime.fromisoformat(moment))


def spend(api, usd, **more):
    return api("spend.record", **{"id": f"response-{next(_ids)}", "usd": str(usd)} | more)


def step(towline, agent, subagent=None):
    """What a hook is told before the agent's next step."""

    def check(tx):
        row = find_agent(tx, agent.identity)
        tx.caller = Caller(Role.AGENT, row.identity, row.name, row.identity, row.token_id, row.owner)
        return check_step(tx, subagent)

    return towline.write(check)


def sonnet(response, **usage):
    return {"id": response, "provider": "anthropic", "model": SONNET, "usage": usage}


def status(towline, scope=None):
    return towline.admin("budgets.status", scope=scope)


def spent(towline, scope=None):
    return Decimal(status(towline, scope)["spent_usd"])


def task(towline, estimate=None, **more):
    estimate = None if estimate is None else str(estimate)
    return towline.admin("tasks.create", title=f"Task {next(_ids)}", estimate_usd=estimate, **more)["task_id"]


def notices(towline, *kinds):
    """The kind and text of each notice, as it now stands."""
    rows = towline.read(lambda tx: tx.all(Query(select(messages).order_by(messages.c.id), MessageRow)))
    found = [(json.loads(row.extras or "{}").get("notice"), row.text) for row in rows]
    return [(kind, words) for kind, words in found if kind in kinds]


def alerts(towline):
    return [kind for kind, _ in notices(towline, "budget.warn", "budget.cap", "budget.resumed")]


def tamper(towline, statement):
    def run(tx):
        tx.serial()
        tx._batch.cursor.execute(statement)

    towline.write(run)


def assert_balanced(towline):
    answer = towline.admin("ledger.check")
    assert (answer["status"], answer["problems"]) == ("ok", [])
    return {row["account"]: Decimal(row["balance"]) for row in answer["accounts"]}


def claude_row(response, output=5, at="2026-03-01T10:00:00.000Z", model=SONNET, **usage):
    message = {
        "id": f"msg_{response}",
        "model": model,
        "content": [{"type": "text", "text": "a secret reply"}],
        "usage": {"input_tokens": 100, "output_tokens": output} | usage,
    }
    return {"type": "assistant", "timestamp": at, "requestId": f"req_{response}", "message": message}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path
