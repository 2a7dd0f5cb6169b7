import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.slack_ui.support import QUICK, ask, cells, dialog, everywhere, mention, press, shown, spend, submit
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, MEMBER


def charts_in(slack, command):
    return [block for answer in list(command.answers) for block in slack.blocks(answer, "data_visualization")]


@everywhere
def test_ten_agents_stop_at_100_and_resume_at_200(slack, serve, transport):
    towline = slack.serve(serve, transport, config=QUICK)
    fleet = [towline.agent(f"agent{number}") for number in range(10)]
    for number, agent in enumerate(fleet):
        spend(agent, "15.60")
        agent("tasks.create", title=f"task {number}", estimate_usd="1")
    assert all(agent("gate.check")["allowed"] for agent in fleet)

    answer = ask(slack, "budget set 100")
    assert "*$156.00* of *$100.00*" in answer
    assert "Work resumes <!date^" in answer
    assert [agent("tasks.take")["status"] for agent in fleet] == ["throttled"] * 10
    assert "Work resumes <!date^" in words(slack.find("Budget reached"))
    assert slack.labels(slack.find("Budget reached")) == ["Raise the limit", "Bypass"]

    with ThreadPoolExecutor(10) as pool:
        takes = [pool.submit(agent, "tasks.take", wait_seconds=50) for agent in fleet]
        ask(slack, "budget set 200")
        assert len({take.result()["task"]["task_id"] for take in takes}) == 10
    slack.find("Work resumes:")


@pytest.mark.parametrize(
    ("line", "scope", "window"),
    [
        ("50 per 24h", "fleet", 86400),
        ("to $50/day for agent Claude", "agent:claude", 86400),
        ("agent:claude 50 1h", "agent:claude", 3600),
        ("50 for project “my app” per week", "project:my app", 604800),
        (f"50 for owner <@{MEMBER}>", f"owner:{MEMBER}", 18000),
        ("50 for @member", f"owner:{MEMBER}", 18000),
    ],
)
def test_a_budget_takes_a_scope_and_a_window(slack, towline, line, scope, window):
    assert "$50.00" in ask(slack, f"budget set {line}")
    status = towline.admin("budgets.status", scope=scope)
    assert (status["limit_usd"], status["window_seconds"]) == ("50.00", window)


def test_a_budget_that_is_unclear_is_not_set_on_the_fleet_instead(slack, towline):
    for line in ("", "1 000", "1.000", "50 claude", "50 for claude", "-5", "50 per", "50 0h", "99999999999"):
        assert "The limit is set" not in ask(slack, f"budget set {line}"), line
    assert towline.events("budget") == []


def test_a_budget_is_shown_and_removed(slack, towline):
    spend(towline.agent(), 9)
    ask(slack, "budget set 10 for agent claude")
    assert "Near the limit" in ask(slack, "budget", MEMBER)
    assert "90%" in ask(slack, "budget agent claude", MEMBER)
    assert "removed" in ask(slack, "budget remove for agent claude")
    assert towline.admin("budgets.status", scope="agent:claude")["limit_usd"] is None


def test_a_bypass_covers_just_what_it_names(slack, towline):
    claude, codex = towline.agent(), towline.agent("codex")
    spend(claude, 5)
    ask(slack, "budget set 1")
    task_id = codex("tasks.create", title="urgent")["task_id"]

    def allowed():
        return [agent("gate.check")["allowed"] for agent in (claude, codex)]

    for line in ("30m", "hotfix", "30m agent claude hotfix", "30m for task 1", "cluade 30m hotfix"):
        assert "bypassed" not in ask(slack, f"bypass {line}"), line
    assert allowed() == [False, False]
    ask(slack, "bypass agent claude 30m hotfix")
    assert allowed() == [True, False]
    ask(slack, f"bypass task {task_id} 10m outage")
    assert codex("tasks.take")["status"] == "taken"
    ask(slack, "bypass end claude")
    ask(slack, "bypass 30m — the site is down")
    assert allowed() == [True, True]
    slack.find(": the site is down")
    assert "ended" in press(slack, shown(slack, "budget"), "End the bypass")
    assert allowed() == [False, True]
    assert "bypassed the budget for the fleet" in ask(slack, "bypass 5m agent stuck in a loop")


def test_the_alerts_buttons_work_for_operators_alone(slack, towline):
    agent = towline.agent()
    spend(agent, 156)
    ask(slack, "budget set 100 per 2h")
    alert, before = slack.find("Budget reached"), towline.events()
    for label in ("Raise the limit", "Bypass"):
        assert "Only operators" in press(slack, alert, label, MEMBER)
    assert slack.modal(MEMBER) is None
    assert slack.find("Budget reached")["blocks"] == alert["blocks"]

    view = dialog(slack, alert, "Raise the limit")
    assert "Only operators" in submit(slack, {"limit": "900"}, MEMBER, view)["limit"]
    assert towline.events() == before
    assert list(submit(slack, {"limit": "1,5"})) == ["limit"]
    assert "$150.00" in submit(slack, {"limit": "$150"})
    assert towline.admin("budgets.status")["window_seconds"] == 7200

    view = dialog(slack, alert, "Bypass")
    assert "Did you mean claude" in submit(slack, {"reason": "outage", "target": "cluade"})["target"]
    for _ in range(2):
        assert "bypassed" in submit(slack, {"reason": "outage"}, view=view)
    assert [event["actor"] for event in towline.events("budget.bypass")] == [f"slack:{ADMIN}"]
    assert agent("gate.check")["allowed"]


def test_an_outcome_too_slow_for_its_dialog_comes_as_a_direct_message(slack, towline):
    dialog(slack, shown(slack, "budget"), "Set a budget")
    slack.fail("users.info", "slow", seconds=2.4)
    assert slack.submit({"limit": "75"}).ack == {}
    assert slack.find("$75.00", slack.direct(ADMIN))


def test_a_stale_resume_does_not_end_a_later_pause(slack, towline):
    agent = towline.agent()
    assert "paused" in ask(slack, "pause claude 2h runaway")
    old = shown(slack, "pauses")
    ask(slack, "resume claude")
    assert agent("gate.check")["allowed"]
    assert "There is no pause" in press(slack, old, "Resume")
    ask(slack, "pause claude")
    assert "nothing changed" in press(slack, old, "Resume")
    assert not agent("gate.check")["allowed"]


def test_spend_is_broken_down_every_way(slack, towline):
    claude, codex = towline.agent(project="api", owner=MEMBER), towline.agent("codex")
    codex("tasks.create", title="work")
    codex("tasks.take")
    spend(claude, "1200.5")
    spend(codex, 3, task_id=1, model="gpt-5")
    for line, rows in (
        ("", [["claude", "$1,200.50"], ["codex", "$3.00"]]),
        ("by model", [["gpt-5", "$3.00"], ["(no model)", "$1,200.50"]]),
        ("task", [["#1 work", "$3.00"], ["(no task)", "$1,200.50"]]),
        ("—by projects last 7 days", [["api", "$1,200.50"], ["(no project)", "$3.00"]]),
        ("by owner for agent claude", [["Member", "$1,200.50"]]),
        ("by identity for model gpt-5 2h", [[codex.identity, "$3.00"]]),
    ):
        assert [row[:2] for row in cells(slack, shown(slack, f"spend {line}", MEMBER))[1:]] == rows, line
    assert cells(slack, shown(slack, "spend by day"))[0][0] == "day"
    towline.advance(3 * 86400)
    assert "$0.00" in ask(slack, "spend yesterday")
    assert "Break it down by" in ask(slack, "spend by colour")


def test_promises_and_labour_are_asked_for_in_words(slack, towline):
    claude, codex = towline.agent(), towline.agent("codex")
    for number, (name, usd) in enumerate([("claude", 70), ("claude", 40), ("codex", 100), ("codex", 1)]):
        claude("tasks.create", title=f"task {number}", assignee=name, estimate_usd=usd)
    codex("tasks.take", task_id=4)
    codex("tasks.done", task_id=4, labour=30)
    answer = shown(slack, "promises that total over $100, by agent", MEMBER)
    assert cells(slack, answer) == [["agent", "promises", "tasks"], ["claude", "$110.00", "2"]]
    assert cells(slack, shown(slack, "labour by agent past week"))[1:] == [["codex", "30", "1"]]
    assert "No agent totals anything over $1,000.00" in ask(slack, "spend promises > $1,000")
    assert "The books balance" in ask(slack, "ledger check")


def test_an_estimated_model_can_be_repriced_from_its_notice(slack, towline):
    usage = {"input_tokens": 1000, "output_tokens": 10}
    towline.agent()("spend.record", id="r1", provider="anthropic", model="house-model", usage=usage)
    notice = slack.find("no known price")
    assert "Only operators" in press(slack, notice, "Reprice", MEMBER)
    assert "Nothing to reprice for house-model" in press(slack, notice, "Reprice")
    assert "Nothing to reprice for house-model" in ask(slack, "reprice house-model")


@pytest.fixture
def busy(slack, towline):
    first, second = towline.agent(), towline.agent("codex")
    spend(first, 40)
    ask(slack, "budget set 100")
    first("agents.set_state", state="working")
    first("leases.acquire", resource="deploy")
    second("leases.acquire", resource="deploy", wait_seconds=0.05)
    towline.advance(120)


def test_stats_and_spend_answer_with_charts_and_their_findings(slack, busy):
    command = slack.command("/towline stats", MEMBER)
    eventually(lambda: len(charts_in(slack, command)) == 6)
    assert "40% of its limit" in command.text
    assert "deploy cost the most waiting" in command.text
    command = slack.command("/towline spend", MEMBER)
    slack.answer(command)
    ranking, limit = charts_in(slack, command)
    assert ranking["chart"]["series"][0]["data"] == [{"label": "claude", "value": 40}]
    assert [series["data"][-1]["value"] for series in limit["chart"]["series"]] == [40, 100]


def test_where_slack_refuses_charts_and_tables_they_come_as_pictures_and_text(slack, busy):
    slack.fail("chat.postEphemeral", "error", error="invalid_blocks")
    answer = mention(slack, "spend", MEMBER)
    assert not slack.blocks(answer, "table")
    assert "claude  $40.00" in words(answer)
    assert "40% of its limit" in words(answer)
    pictures = [slack.file(message["files"][0]["id"]) for message in slack.messages(slack.direct(MEMBER))]
    assert [picture[:4] for picture in pictures] == [b"\x89PNG"] * 2


def test_a_time_is_given_once_and_in_the_readers_zone(slack, towline):
    spend(towline.agent(), "2")
    said = [ask(slack, line) for line in ("budget set 1 per 3d", "bypass 30m drill", "pause fleet 2h lunch")]
    said += [words(slack.find(text)) for text in ("Budget reached", "drill", "lunch")]
    assert [text.count("<!date^") for text in said] == [1] * 6
    assert not any(re.search(r"\d\d:\d\d:\d\d", text) for text in said)
    assert re.search(r"Work resumes <!date[^>]+> \(in [^)]+\), or when the limit is raised", said[3])


def test_an_alert_for_an_owner_names_the_person(slack, towline):
    towline.admin("budgets.set", scope=f"owner:{MEMBER}", limit_usd="0")
    assert f"Budget reached: owner <@{MEMBER}> has spent" in words(slack.find("Budget reached"))


def test_only_fields_are_reworded_for_slack_and_never_what_a_person_typed(slack, serve):
    towline = slack.serve(serve, config=QUICK)
    reason = "at 09:00:00 UTC (in the morning)"
    towline.admin("fleet.pause", reason=reason, duration_seconds=600)
    notice = words(slack.find("paused the fleet"))
    assert "until <!date^" in notice and reason in notice

    towline.agent()("leases.acquire", resource="docs/tasks.list.md")
    assert "docs/tasks.list.md" in ask(slack, "release docs/tasks.list.md", user=MEMBER)
    assert "`/towline tasks` shows the open ones" in ask(slack, "task cancel 99")
