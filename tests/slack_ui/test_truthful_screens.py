"""Slack and the command line show what the server has worked out, in names and in the reader's zone."""

import re

from tests.slack_ui.support import ask, cells, home, press, public, shown, spend
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, BOT, MEMBER, OTHER_CHANNEL, TEAMMATE
from towline.core.ledger.books.names import remember_name


def outside_dates(text):
    return re.sub(r"<!date[^>]*>", "", text)


def test_a_held_task_says_why_and_until_when_wherever_it_is_shown(slack, towline):
    spend(towline.agent(), "60")
    ask(slack, "budget set 100")
    made = ask(slack, "task --estimate 50 rebuild the index")
    slack.open_home(ADMIN)
    answers = [ask(slack, line) for line in ("tasks", "task 1", "task take 1")]
    for screen in (made, *answers, words(home(slack, "held by a budget"))):
        assert "held until <!date^" in screen and screen.count("too large for the $40.00 left") == 1
        assert "Nothing needs you" not in screen and "UTC" not in outside_dates(screen)
    printed = towline.cli("status").stdout
    assert printed.startswith("A task is held by a budget.") and "too large for the $40.00 left" in printed


def test_work_is_not_said_to_resume_while_another_budget_or_a_bypass_decides(slack, towline):
    spend(towline.agent("claude"), "10")
    ask(slack, "budget set 5 per 24h")
    assert "Work resumes" not in ask(slack, "budget set 5 per 1h for agent claude")
    ask(slack, "bypass 30m outage")
    assert not re.search(r"in \d+ (hour|minute)", towline.cli("status").stdout)


def test_an_agent_has_the_same_status_in_every_list(slack, towline):
    blocked, silent, revoked = (towline.agent(name) for name in ("claude", "codex", "gemini"))
    blocked("agents.set_state", state="blocked")
    silent("agents.set_state", state="working")
    towline.admin("tokens.revoke", token_id=towline.admin("tokens.list")["tokens"][-1]["token_id"])
    towline.advance(45 * 60)
    for status, agents in (("blocked", [blocked]), ("quiet", [silent]), ("working", []), ("idle", [])):
        listed = re.findall(r"`(\S+@\S+)` (\w+) since", ask(slack, f"agents {status}"))
        assert listed == [(agent.identity, status) for agent in agents]
    printed = [line.split()[:2] for line in towline.cli("agent", "list").stdout.splitlines()[1:]]
    assert sorted(printed) == [[blocked.identity, "blocked"], [silent.identity, "quiet"]]
    asked_for = shown(slack, f"agents {revoked.identity}")
    assert "revoked" in words(asked_for) and slack.labels(asked_for) == []


def test_a_member_finds_their_task_from_another_channel_at_home(slack, towline):
    towline.agent()
    root = slack.say("The keys are old", MEMBER, OTHER_CHANNEL)
    slack.say(f"<@{BOT}> task rotate the keys", MEMBER, OTHER_CHANNEL, thread_ts=root["ts"])
    eventually(lambda: towline.admin("tasks.list")["total"])
    for user in (MEMBER, TEAMMATE):
        slack.open_home(user)
    assert "No agent that may take it is running" in words(home(slack, "rotate the keys", MEMBER))
    assert "rotate the keys" not in words(home(slack, "Nothing needs you", TEAMMATE))


def test_the_team_is_told_when_a_person_steers_a_task_that_has_no_thread(slack, towline):
    towline.agent()("tasks.create", title="Made by an agent")
    ask(slack, "task cancel #1 not needed", MEMBER)
    cancelled = slack.find("Member cancelled task 1: not needed")
    assert "Made by an agent" in words(cancelled)
    ask(slack, "task retry 1", MEMBER)
    slack.find("Member put task 1 back in the queue")


def test_an_owner_is_called_by_name(slack, towline):
    agent = towline.agent(owner=MEMBER)
    towline.write(lambda tx: remember_name(tx, MEMBER, "Mia"))
    spend(agent, "10")
    ask(slack, f"budget set 5 for <@{MEMBER}>")
    screens = [
        ask(slack, "task --for claude tidy up"),
        ask(slack, "status"),
        agent("gate.check")["reason"],
        towline.cli("status").stdout,
        ask(slack, f"budget remove for <@{MEMBER}>"),
    ]
    for screen in screens:
        assert re.search("owner (Mia|Member)", screen) and MEMBER not in screen.replace(f"<@{MEMBER}>", "")


def test_tokens_and_answers_about_people_give_their_names(slack, towline):
    ask(slack, "connect", MEMBER)
    assert re.search(r"member-agent +agent +Member ", towline.cli("token", "list").stdout)

    spend(towline.agent(owner=MEMBER), "3")
    spend(towline.agent("codex", owner="U0GONE"), "2")
    assert re.search(f"^{MEMBER} +3.00", towline.cli("query", "sum usd by owner from spend").stdout, re.M)
    answer = shown(slack, "query sum usd by owner from spend")
    assert cells(slack, answer)[1:] == [[f"Member ({MEMBER})", "3.00"], ["U0GONE", "2.00"]]
    assert "*match*" in press(slack, answer, "Verify")
    press(slack, answer, "Share")
    assert f"Member ({MEMBER})" in public(slack)

    ask(slack, f"task slack:{ADMIN}")
    answer = shown(slack, "query count by creator, title from tasks")
    assert cells(slack, answer)[1:] == [[f"Operator (slack:{ADMIN})", f"slack:{ADMIN}", "1"]]

    ask(slack, "schedule daily 9:00 sum usd by owner from spend")
    towline.advance(86_400)
    assert cells(slack, slack.find("Schedule 1, set by"))[1] == [f"Member ({MEMBER})", "3.00"]


def test_a_list_for_a_mistyped_repository_does_not_pass_for_the_right_ones(slack, towline):
    for branch in ("login", "signup"):
        changed = [{"path": "app.py", "hunks": [{"line": 3}]}]
        towline.agent()("conflicts.report", project="acme/api", branch=branch, files=changed)
    assert "lists 1 in other repositories" in ask(slack, "conflicts api")
    ask(slack, "decision --project acme/api use tabs")
    assert "Nothing has been decided for `api` or the whole team" in ask(slack, "decisions api")
