"""Making tasks with little typing: mentions, projects, schedules, and being told what holds one."""

import json

from tests.slack_ui.support import mention, shown
from tests.support.harness import eventually

DAY = 86_400


def worker(towline, project):
    client = towline.agent("worker", project=project)
    assert client("tasks.take", worker=True, project=project)["status"] == "none"
    return client


def tasks(towline):
    return towline.admin("tasks.list")["tasks"]


def test_a_mention_becomes_a_task_in_its_own_thread_only_after_a_click(slack, towline):
    offer = mention(slack, "fix the login bug")
    assert tasks(towline) == []
    slack.answer(slack.click(offer, "Make a task"))
    assert [task["title"] for task in tasks(towline)] == ["fix the login bug"]
    assert slack.find("Task 1 from")["thread_ts"] == slack.messages()[0]["ts"]


def test_an_unclear_project_is_asked_for_until_the_channel_has_a_default(slack, towline):
    api, web = worker(towline, "acme/api"), worker(towline, "acme/web")
    question = shown(slack, "task --max 5 fix the login bug")
    assert tasks(towline) == []
    slack.answer(slack.click(question, "acme/web"))
    assert api("tasks.take", worker=True, project="acme/api")["status"] == "none"
    assert api("tasks.take", task_id=1)["message"] == "Task 1 is for the project acme/web."
    assert web("tasks.take", worker=True, project="acme/web")["task"]["max_usd"] == "5.00"
    slack.ask("/towline project acme/api")
    slack.ask("/towline task add an endpoint")
    assert api("tasks.take", worker=True, project="acme/api")["task"]["title"] == "add an endpoint"


def test_whoever_asks_is_told_what_holds_the_task(slack, towline):
    def reply(line):
        return json.dumps(slack.ask(f"/towline task {line}"))

    worker(towline, "acme/api")
    assert "Those that run are for acme/api." in reply("--project acme/wbe one")
    assert "No worker" not in (free := reply("two")) and "cannot start" not in free
    towline.admin("fleet.pause", agent="worker", reason="A release")
    assert "It cannot start yet" in reply("three")
    towline.admin("fleet.resume", agent="worker")
    towline.admin("budgets.set", limit_usd="10")
    assert "It cannot start yet" in reply("--estimate 50 four")


def test_a_recurring_task_runs_on_weekdays_and_does_not_pile_up(slack, towline):
    def next_run():
        return towline.admin("schedules.list")["schedules"][0]["next_at"]

    def run_once():
        before = next_run()
        towline.advance(4 * DAY)
        eventually(lambda: next_run() != before)
        return [task for task in tasks(towline) if task["title"] == "triage new issues"]

    assert "Every weekday at 09:00" in json.dumps(
        slack.ask("/towline task --every weekday 9:00 --max 3 triage new issues")
    )
    [first] = run_once()
    assert (first["max_usd"], first["thread"] is not None) == ("3.00", True)
    assert [task["task_id"] for task in run_once()] == [first["task_id"]]
    towline.admin("tasks.cancel", task_id=first["task_id"])
    assert [task["task_id"] > first["task_id"] for task in run_once()] == [True]
