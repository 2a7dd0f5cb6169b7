"""What must hold afterwards. Each check yields its violations, judged from what the clients were told."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate, pairwise

from tests.faults import approvals
from tests.faults.clients import RAISE_USD, SCOPE
from towline.adapters.sandbox.workspace import TEAM_CHANNEL
from towline.core.base.clock import SECOND

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def _compare(what, promised, found):
    promised, found = Counter(promised), Counter(found)
    yield from (f"{what} {each!r} is missing" for each in promised - found)
    yield from (f"{what} {each!r} is there {found[each]} times" for each in found - promised)


def _column(fleet, statement):
    return [row[0] for row in fleet.rig.rows(statement)]


def _in_slack(fleet):
    """Every message's text, replies too, in Slack's order."""
    return [m["text"] for m in sorted(fleet.rig.slack.messages(TEAM_CHANNEL), key=lambda m: Decimal(m["ts"]))]


def _posts(fleet):
    return [each.request["text"] for each in fleet.answered("messages.post")]


@check
def no_write_lost_or_doubled(fleet):
    yield from _compare(
        "post", _posts(fleet), _column(fleet, "SELECT text FROM messages WHERE kind = 'agent'")
    )
    made = [(each.answer["task_id"], each.request["title"]) for each in fleet.answered("tasks.create")]
    yield from _compare("task", made, map(tuple, fleet.rig.rows("SELECT id, title FROM tasks")))
    done = [each.request["task_id"] for each in fleet.answered("tasks.done", "done")]
    yield from _compare("finished task", done, _column(fleet, "SELECT id FROM tasks WHERE state = 'done'"))
    spent = [(each.request["id"], Decimal(each.request["usd"])) for each in fleet.answered("spend.record")]
    booked = fleet.rig.rows("SELECT response, amount FROM ledger_entries WHERE book = 'money'")
    yield from _compare("spend", spent, [(response, Decimal(nanos).scaleb(-9)) for response, nanos in booked])
    # A grant that expired before its client heard of it is rightly made again, so the log may hold more.
    logged = " ".join(_column(fleet, "SELECT data FROM events WHERE kind = 'lease.granted'"))
    granted = {each.answer["lease_id"] for each in fleet.answered("leases.acquire", "granted")}
    for lease_id in granted - set(map(int, re.findall(r'"lease_id":(\d+)', logged))):
        yield f"lease {lease_id} is missing"


def _outlasted_by_a_step_back(fleet, first, second):
    """Dates from before and after a step back cannot be compared, so the time between them is added up."""
    steps = [step / SECOND for at, step in fleet.rig.clock_steps if first.sent <= at <= second.heard + 0.1]
    passed = second.heard - first.sent + sum(step for step in steps if step > 0)
    return min(steps, default=0) < 0 and passed >= first.answer["ttl_seconds"]


@check
def no_overlapping_holders(fleet):
    """A lease comes only after its forerunner's holder let go, or after the expiry that holder was told."""
    let_go = {each.request["lease_id"]: each.sent for each in fleet.answered("leases.release")}
    by_resource = defaultdict(list)
    for grant in fleet.answered("leases.acquire", "granted"):
        by_resource[grant.request["resource"]].append(grant)
    for resource, grants in by_resource.items():
        for first, second in pairwise(sorted(grants, key=lambda grant: grant.answer["lease_id"])):
            ends, next_ends = (datetime.fromisoformat(each.answer["expires_at"]) for each in (first, second))
            expired = next_ends - timedelta(seconds=second.answer["ttl_seconds"]) >= ends
            expired = expired or _outlasted_by_a_step_back(fleet, first, second)
            if not expired and second.heard < let_go.get(first.answer["lease_id"], float("inf")):
                yield f"{first.client} and {second.client} both held {resource}: {second.answer['lease_id']}"


@check
def fencing_tokens_only_grow(fleet):
    grants = sorted(fleet.answered("leases.acquire", "granted"), key=lambda grant: grant.heard)
    tokens, heard = [grant.answer["fencing_token"] for grant in grants], [grant.heard for grant in grants]
    yield from _compare("fencing token", set(tokens), tokens)
    highest = list(accumulate(tokens, max, initial=0))
    for grant, token in zip(grants, tokens, strict=True):
        if token <= (known := highest[bisect_left(heard, grant.sent)]):
            yield f"{token} was issued after {known}"


@check
def one_taker_per_task(fleet):
    taken = [each.answer["task"]["task_id"] for each in fleet.answered("tasks.take", "taken")]
    yield from _compare("the taking of task", set(taken), taken)
    logged = _column(fleet, "SELECT subject FROM events WHERE kind = 'task.taken'")
    yield from _compare("the logged taking of task", set(taken), map(int, logged))


@check
def one_answer_per_approval(fleet):
    yield from approvals.violations(fleet)


@check
def books_balance(fleet):
    yield from fleet.admin("ledger.check")["problems"]
    status = fleet.admin("budgets.status", scope=SCOPE)
    finished = len(fleet.answered("tasks.done", "done"))
    if (Decimal(status["spent_usd"]), Decimal(status["held_usd"])) != (finished, 0):
        yield f"{finished} tasks cost ${status['spent_usd']}, and ${status['held_usd']} is still held"


@check
def no_admission_past_the_cap(fleet):
    raised = [each.sent for each in fleet.answered("budgets.set")]
    for count, heard in enumerate(sorted(each.heard for each in fleet.answered("tasks.take", "taken")), 1):
        if count > (limit := RAISE_USD * bisect_right(raised, heard)):
            yield f"task number {count} started under a limit of ${limit}"


@check
def one_alert_per_change(fleet):
    limits = [int(each.request["limit_usd"]) for each in fleet.answered("budgets.set")]
    at_cap = fleet.admin("budgets.status", scope=SCOPE)["state"] == "cap"
    expected = {"Budget reached": limits if at_cap else limits[:-1], "Work resumes": limits[1:]}
    for heading, wanted in expected.items():
        found = [re.search(rf"{heading}: .*? of \$([\d,]+)", text) for text in _in_slack(fleet)]
        alerts = [int(match[1].replace(",", "")) for match in found if match]
        yield from _compare(f"{heading!r} at the limit of", wanted, alerts)


@check
def each_message_in_slack_once(fleet):
    yield from _compare("post", _posts(fleet), [text for text in _in_slack(fleet) if " says " in text])


@check
def messages_in_order(fleet):
    last = {}
    for text in _in_slack(fleet):
        if match := re.fullmatch(r"(\w+) says (\d+)", text):
            if int(match[2]) < last.get(match[1], 0):
                yield f"{text!r} came after {last[match[1]]}"
            last[match[1]] = int(match[2])


@check
def slack_mirrored_once(fleet):
    mirrored = _column(fleet, "SELECT text FROM messages WHERE kind IN ('person', 'unverified')")
    yield from _compare("mirrored message", fleet.said, mirrored)


@check
def no_unexpected_failure(fleet):
    yield from fleet.failures
    for replica in fleet.rig.replicas:
        for line in replica.log.read_text(errors="replace").splitlines():
            if "Traceback" in line:
                yield f"{replica.log.name}: {line[:200]} ... {line[-400:]}"
