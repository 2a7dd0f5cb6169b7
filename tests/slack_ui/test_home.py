import asyncio
import time
from dataclasses import replace

import pytest

from tests.slack_ui.support import HOSTILE, ask, dialog, home, shown, spend, submit
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import ADMIN, MEMBER
from towline.core.app import registry
from towline.core.base.caller import Caller, Role


def crowd(towline, size):
    """Agents in every state, with the worst names and reasons that they may give, and queues and tasks."""
    if not size:
        return []
    token_id = towline.admin("tokens.create", name="_._-".join("ab") * 5)["token_id"]
    token = Caller(Role.AGENT, f"token:{token_id}", "a_._-b" * 5, token_id=token_id)
    store, waits = towline.server.store, []

    def run(caller, name, **args):
        operation = registry.find(name)
        return store.write(lambda tx: operation(tx, operation.input(**args)), caller)

    async def join(number):
        nasty = f"{number} {HOSTILE}"
        made = await run(token, "agents.register", host=nasty[:200], session=str(number), project=nasty[:200])
        agent = replace(token, id=made.identity, identity=made.identity)
        await run(agent, "agents.set_state", state=("blocked", "working", "idle")[number % 3], reason=nasty)
        await run(agent, "tasks.create", title=nasty, details=nasty * 9, project=nasty[:200])
        if number % 300 == 0:
            await run(agent, "approvals.relay", key="one", text=nasty[:600], tool=nasty[:200])
        resource = {"resource": " ".join(nasty[:200].split()).replace("\u202e", ""), "reason": nasty}
        await run(agent, "leases.acquire", **resource)
        if number < 15:
            acquire = registry.find("leases.acquire")
            waiter = Caller(Role.MEMBER, f"slack:U{number}", HOSTILE[:80], slack_user=f"U{number}")
            args = acquire.input(**resource, wait_seconds=600)
            waits.append(asyncio.create_task(towline.server.dispatcher.call(acquire, waiter, args)))
        return agent.identity

    async def everyone():
        # A few at a time, since the server refuses a write that has queued for too long.
        joined = []
        for first in range(0, size, 50):
            joined += await asyncio.gather(*map(join, range(size)[first : first + 50]))
        return joined

    identities = towline.run(everyone())
    for number, identity in enumerate(identities[-12:]):
        project = f"{number} {HOSTILE}"[:200]
        towline.admin("spend.record", id=f"r{number}", usd="5", model=project)
        towline.admin("budgets.set", scope=f"project:{project}", limit_usd="0")
        towline.admin("budgets.bypass", agent=identity, reason=HOSTILE, duration_seconds=600)
    eventually(lambda: towline.admin("leases.list")["total_waiters"] == len(waits))
    return waits


@pytest.mark.parametrize("size", [0, 10, 1000])
def test_every_view_fits_slacks_limits_and_pings_nobody(slack, towline, size):
    waits = crowd(towline, size)
    seen = []
    for user in (ADMIN, MEMBER):
        slack.open_home(user)
        seen.append(home(slack, "Budget", user))
        for line in (
            "status",
            "agents",
            "approvals",
            "leases",
            "tasks",
            "task 1",
            "budget",
            "pauses",
            "spend by model",
            "stats",
        ):
            seen.append(shown(slack, line, user))
    seen += [shown(slack, line) for line in ("promises by project", "labour", "tokens", "priority")]
    assert not slack.malformed()
    for each in seen + slack.messages():
        assert not pings(each)
        assert "inside the server" not in words(each)
    for each in seen:
        mrkdwn = "".join(node["text"] for node in slack.blocks(each, "mrkdwn"))
        assert "<@U0ADMIN>" not in mrkdwn
        assert "<https://example.com" not in mrkdwn
    if size == 1000:
        assert "Not shown: 2 more approvals" in words(seen[0])
        assert "Not shown: 324 more blocked agents" in words(seen[0])
        assert "Not shown: 990 more open tasks" in words(seen[0])
        assert "Not shown: 5 more queues" in words(seen[0])

    async def leave():
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)

    towline.run(leave())


def test_a_first_visit_shows_how_to_begin_and_then_follows_the_fleet(slack, towline):
    slack.open_home(MEMBER)
    home(slack, "/towline connect", MEMBER)
    agent = towline.agent()
    agent("tasks.create", title="ship it")
    spend(agent, 156)
    ask(slack, "budget set 100")
    agent("agents.set_state", state="blocked", reason="needs a key")
    view = home(slack, "needs a key", MEMBER)
    order = [
        words(view).index(part)
        for part in ("$156.00", "an hour", "Work resumes", "needs a key", "ship it", "Everyone")
    ]
    assert order == sorted(order)
    assert not {"Raise the limit", "Bypass", "Pause", "Pause the fleet"} & set(slack.labels(view))


def test_app_home_keeps_refreshing_after_a_restart(slack, towline):
    slack.open_home(ADMIN)
    home(slack, "No agent has connected")
    towline.restart()
    towline.agent()("agents.set_state", state="blocked", reason="needs a review")
    assert home(slack, "needs a review")


def test_a_burst_of_changes_costs_few_publishes_and_the_last_one_shows(slack, serve):
    towline = slack.serve(serve, config={"slack": {"post_interval_seconds": 0.1}})
    agent = towline.agent()
    slack.open_home()
    home(slack, "Budget")
    started = time.monotonic()
    for number in range(200):
        agent("agents.set_state", state="blocked", reason=f"step {number}.")
    home(slack, "step 199.")
    assert len(slack.calls("views.publish")) <= 3 + (time.monotonic() - started) / 0.3


def test_a_refresh_that_slack_refuses_is_made_again(slack, towline):
    agent = towline.agent()
    slack.open_home()
    home(slack, "Budget")
    slack.fail("views.publish", "rate_limited", times=4, seconds=0)
    agent("agents.set_state", state="blocked", reason="needs a key")
    assert home(slack, "needs a key")


def test_an_operator_steers_from_app_home(slack, towline):
    agent = towline.agent()
    agent("agents.set_state", state="blocked", reason="needs a key")
    agent("tasks.create", title="ship it")
    slack.open_home()
    view = home(slack, "needs a key")
    confirmed = {button["text"]["text"] for button in slack.blocks(view, "button") if "confirm" in button}
    assert confirmed == {"Pause the fleet", "Stop the fleet", "Pause", "Cancel"}

    dialog(slack, view, "Message")
    assert "Sent to" in submit(slack, {"text": "It is in the vault"})
    assert agent("inbox.list")["items"][0]["text"] == "It is in the vault"

    for label in ("Pause", "Pause the fleet"):
        slack.click(view, label)
        paused = eventually(lambda: "Resume" in slack.labels(slack.home()) and slack.home())
        assert not agent("gate.check")["allowed"]
        slack.click(paused, "Resume")
        eventually(lambda: "Resume" not in slack.labels(slack.home()))
        assert agent("gate.check")["allowed"]

    dialog(slack, view, "Pause an agent")
    assert "paused agent claude" in submit(slack, {"agent": "claude", "duration": "1h"})

    slack.click(view, "Cancel")
    home(slack, "Task 1 is cancelled")
    assert "cannot be cancelled" in words(dialog(slack, view, "Cancel"))
    assert {event["actor"] for event in towline.events("budget.pause", "task.cancelled")} == {
        f"slack:{ADMIN}"
    }


def test_a_members_click_on_any_operators_button_changes_nothing(slack, towline):
    agent = towline.agent()
    agent("agents.set_state", state="blocked", reason="needs a key")
    agent("leases.acquire", resource="deploy")
    ask(slack, "task ship it")
    ask(slack, "budget set 0")
    ask(slack, "bypass 30m outage")
    slack.command("/towline lease deploy --wait 5m")
    slack.open_home()
    view = home(slack, "Contended")
    labels = set(slack.labels(view)) - {"Message", "Message an agent", "Refresh"}
    assert labels == {
        "Raise the limit",
        "Bypass",
        "Pause the fleet",
        "Pause an agent",
        "End the bypass",
        "Pause",
        "Stop",
        "Stop the fleet",
        "Break",
        "Cancel",
    }
    before = towline.events()
    # A member may open this dialog, to pause an agent of their own.
    for label in labels - {"Pause an agent"}:
        assert "Nothing changed" in words(dialog(slack, view, label, MEMBER))
    assert towline.events() == before
    slack.click(view, "Break")
    home(slack, "You broke")


def test_a_waiting_task_says_once_that_it_waits(slack, towline):
    towline.agent("claude")
    first = towline.admin("tasks.create", title="build")["task_id"]
    towline.admin("tasks.create", title="test", after=[first])
    towline.admin("tasks.create", title="ship", after=[first], assignee="claude")
    slack.open_home()
    for text in (words(home(slack, "ship")), ask(slack, "tasks")):
        assert "test\nestimated $1.00 · Waiting for task 1." in text
        assert "ship\nestimated $1.00 · assigned to `claude` · Waiting for task 1." in text
