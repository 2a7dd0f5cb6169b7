from datetime import datetime

import pytest

from tests.slack_ui.support import ask, everywhere, mention, press, settled, shown, submit
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, MEMBER, OTHER_BOT, TEAMMATE


def held(towline):
    return {lease["resource"]: lease for lease in towline.admin("leases.list")["leases"]}


def seconds_of(lease):
    return (
        datetime.fromisoformat(lease["expires_at"]) - datetime.fromisoformat(lease["since"])
    ).total_seconds()


def test_a_person_holds_a_lease_against_agents_and_the_team_is_told(slack, towline):
    answer = ask(slack, "lease deploy 2h release freeze", MEMBER)
    lease = held(towline)["deploy"]
    assert (lease["holder"], lease["reason"], seconds_of(lease)) == (
        f"slack:{MEMBER}",
        "release freeze",
        7200,
    )
    assert f"<!date^{int(datetime.fromisoformat(lease['expires_at']).timestamp())}^" in answer
    assert "release freeze" in words(slack.find("holds `deploy` for 2 hours"))
    assert towline.agent()("leases.acquire", resource="deploy")["status"] == "held"
    assert "release freeze" in ask(slack, "lease deploy", TEAMMATE)
    assert "not yours" in ask(slack, "release deploy", TEAMMATE)
    assert "You released" in ask(slack, "release deploy", MEMBER)
    assert held(towline) == {}


def test_resources_arrive_as_typed_whatever_slack_made_of_them(slack, towline):
    for typed in ("“my db” and repo:a/b&c", "`src/**/*.py` —shared", "https://example.com/x 5m"):
        assert "You hold" in ask(slack, f"lease {typed}")
    assert "You hold" in words(mention(slack, "lease https://example.org/y"))
    leases = held(towline)
    assert set(leases) == {
        "my db",
        "repo:a/b&c",
        "src/**/*.py",
        "https:/example.com/x",
        "https:/example.org/y",
    }
    assert leases["src/**/*.py"]["mode"] == "shared"


def test_a_misplaced_time_or_option_is_refused_and_not_taken_for_words(slack, towline):
    for line, advice in (
        ("lease deploy release freeze 2h", "before the reason"),
        ("lease deploy until 5pm", "before the reason"),
        ("lease deploy for two hours", "in figures"),
        ("lease deploy half an hour", "in figures"),
        ("lease 2h deploy", "first, and then the time"),
        ("lease for 2 hours deploy", "first, and then the time"),
        ("lease deploy and 1h30m", "first, and then the time"),
        ("lease deploy --ttl 2h release", "not an option here"),
        ("lease deploy 2h --sharde", "not an option here"),
        ("lease deploy 30", "not a length of time"),
        ("lease deploy 999d", "at most 7 days"),
        ("budget set 99999999999", "at most $10,000,000.00"),
        ("lease deploy, db 2h", "comma"),
        ("lease deploy --wait 2h", "at most 25 minutes"),
        ("pause fleet maintenance for 2 hours", "before the reason"),
        ("task fix it --for claude", "belongs before the text"),
    ):
        assert advice in ask(slack, line), line
    assert towline.events() == []


def test_a_person_can_queue_and_is_told_when_the_lease_is_theirs(slack, towline):
    agent = towline.agent()
    lease = agent("leases.acquire", resource="deploy", reason="rolling out")
    command = slack.command("/towline lease deploy 1h hotfix —wait 5m", MEMBER)
    assert agent.identity in words(slack.answer(command))
    eventually(lambda: towline.admin("leases.list")["waiters"])
    assert "1 waiting" in ask(slack, "leases")
    agent("leases.release", lease_id=lease["lease_id"])
    eventually(lambda: "You hold `deploy`" in command.text)


def test_an_operator_breaks_a_lease_and_the_log_and_the_holder_know(slack, towline):
    agent = towline.agent()
    agent("leases.acquire", resource="repo:a/b/src")
    assert "Nothing was broken yet" in ask(slack, "break repo:a/b")
    assert "You broke" in ask(slack, "break repo:a/b/src/ it hangs")
    assert "it hangs" in agent("inbox.list")["items"][0]["text"]
    assert [event["actor"] for event in towline.events("lease.broken")] == [f"slack:{ADMIN}"]
    slack.find("broke the lease")


def test_a_stale_or_doubled_break_never_takes_a_later_lease(slack, towline):
    agent = towline.agent()
    agent("leases.acquire", resource="deploy")
    offer = shown(slack, "release deploy")
    assert "confirm" in slack.blocks(offer, "button")[0]
    assert "Only operators" in press(slack, offer, "Break", MEMBER)
    assert "You broke" in press(slack, offer, "Break")
    again = agent("leases.acquire", resource="deploy")
    assert "Nothing was broken" in press(slack, offer, "Break")
    assert held(towline)["deploy"]["lease_id"] == again["lease_id"]
    assert slack.labels(shown(slack, "leases", MEMBER)) == []


def test_priority_is_set_and_reset(slack, towline):
    towline.agent("deployer")
    assert "`deployer` has priority -3" in ask(slack, "priority @Deployer –3")
    assert towline.admin("leases.priorities")["priorities"] == {"deployer": -3}
    assert "Everyone has priority 0" in ask(slack, "priority deployer reset")


def test_agents_are_listed_by_state_and_by_page(slack, towline):
    fleet = [towline.agent() for _ in range(25)]
    fleet[3]("agents.set_state", state="blocked", reason="needs a key")
    assert "needs a key" in ask(slack, "agents blocked")
    first = shown(slack, "agents")
    both = words(first) + press(slack, first, "Next")
    assert all(both.count(agent.identity) == 1 for agent in fleet)
    assert "No agent matches" in ask(slack, "agents codex")


def test_tell_reaches_an_inbox_as_typed_or_names_the_nearest(slack, towline):
    agent = towline.agent()
    assert "Sent to" in ask(slack, f"tell {agent.identity}: use a < b && c", MEMBER)
    assert [item["text"] for item in agent("inbox.list")["items"]] == ["use a < b && c"]
    assert "Did you mean claude" in ask(slack, "tell cluade hello", MEMBER)
    assert "Say what to tell" in ask(slack, "tell claude", MEMBER)
    towline.agent("laptop", owner=TEAMMATE)
    assert "Sent to" not in ask(slack, "tell laptop wipe it", MEMBER)


@pytest.mark.parametrize(
    "title",
    [
        "cancel the old cron job",
        "retry 500 errors with backoff",
        "add dark mode",
        "show 3 charts",
        "run `git push --force`",
    ],
)
def test_a_title_that_begins_like_a_verb_makes_a_task(slack, towline, title):
    ask(slack, f"task {title}", MEMBER)
    assert [task["title"] for task in towline.admin("tasks.list")["tasks"]] == [title]


def test_a_number_that_may_or_may_not_be_a_task_is_asked_about(slack, towline):
    ask(slack, "task first")
    assert "nothing was done" in ask(slack, "task cancel 1 old cron job")
    assert "one task at a time" in ask(slack, "task cancel 1, 2")
    assert "Task 2 is ready" in ask(slack, "task “cancel 1 old cron job”")
    assert "not needed" in ask(slack, "task cancel #1 not needed")
    assert [task["title"] for task in towline.admin("tasks.list")["tasks"]] == ["cancel 1 old cron job"]


def test_a_task_made_in_slack_has_a_thread_with_its_taking_and_outcome(slack, towline):
    agent = towline.agent()
    ask(slack, "task —for claude --estimate=$2.50 --project web fix the test\nIt fails on CI.", MEMBER)
    assert "already open" in ask(slack, "task fix the test", MEMBER)
    task = agent("tasks.take")["task"]
    assert (task["assignee"], task["estimate_usd"], task["project"]) == ("claude", "2.50", "web")
    assert task["details"] == "fix the test\nIt fails on CI."
    agent("tasks.fail", task_id=task["task_id"], reason="no access")
    failure = slack.find("no access")
    assert failure["thread_ts"] == slack.find("fix the test")["ts"]
    assert "not yours" in press(slack, failure, "Retry", TEAMMATE)
    assert "Task 1 is ready" in press(slack, failure, "Retry", MEMBER)
    assert "cannot be retried" in press(slack, failure, "Retry", MEMBER)


def test_every_task_verb(slack, towline):
    agent = towline.agent()
    ask(slack, "task build")
    for line, state in (
        ("task --after 1 ship", "Task 2 is waiting"),
        ("task after 1 2", "cycle"),
        ("task after 2 none", "Task 2 is ready"),
        ("task assign 2 to claude", "for `claude`"),
        ("task unassign 2", "Task 2 is ready"),
        ("task take 1 2h", "Task 1 is taken"),
        ("task hand back 1", "Task 1 is ready"),
        ("task take 1", "Task 1 is taken"),
        ("task fail 1: broken", "Task 1 is failed"),
        ("tasks failed", "broken"),
        ("task retry 1", "Task 1 is ready"),
        ("task take 1", "Task 1 is taken"),
        ("task done #1 all green", "Task 1 is done"),
        ("task 1", "all green"),
        ("task 9", "`/towline tasks`"),
    ):
        assert state in ask(slack, line), line
    assert agent("tasks.take")["task"]["task_id"] == 2
    assert slack.labels(shown(slack, "tasks claude")) == ["Stop"]
    assert "Task 2 is cancelled" in press(slack, shown(slack, "task 2"), "Cancel")


def test_a_task_asked_for_in_a_thread_stays_in_it(slack, towline):
    root = slack.say("The build is red", MEMBER)
    mention(slack, f"task ask <@{ADMIN}> and fix it", MEMBER, root)
    assert slack.find("and fix it")["ts"] != root["ts"]
    assert slack.find("Task 1 from")["thread_ts"] == root["ts"]
    assert "<@" not in towline.admin("tasks.get", task_id=1)["title"]


def test_the_shortcut_turns_a_whole_message_into_one_task(slack, towline):
    text = "Disk is full\n" + "".join(f"line {n} a<b;" for n in range(500))
    message = slack.say(text, MEMBER)
    click = slack.shortcut(message, "make_task", MEMBER)
    view = eventually(lambda: click.view)
    assert "estimate" in submit(slack, {"estimate": "lots"}, MEMBER)
    assert "Task 1 is ready" in submit(slack, {}, MEMBER, view)
    assert "Task 1 is ready" in submit(slack, {}, MEMBER, view)
    task = towline.admin("tasks.get", task_id=1)
    assert (task["title"], task["details"]) == ("Disk is full", text)
    assert slack.find("Task 1 from")["thread_ts"] == message["ts"]


def test_the_shortcut_reads_attachments_and_works_where_the_bot_is_absent(slack, towline):
    slack.add_channel("C0ALERTS", "alerts", {MEMBER, OTHER_BOT})
    message = slack.say("", OTHER_BOT, "C0ALERTS", attachments=[{"text": "CPU at 99%"}])
    click = slack.shortcut(message, "make_task", MEMBER)
    assert "in the team channel" in words(eventually(lambda: click.view))
    submit(slack, {}, MEMBER)
    assert "thread_ts" not in slack.find("CPU at 99%")


@everywhere
def test_a_hundred_busy_agents_add_at_most_one_summary_to_the_channel(slack, towline):
    for number in range(100):
        agent = towline.agent()
        agent("agents.set_state", state="working")
        agent("leases.acquire", resource=f"file-{number % 50}", ttl_seconds=5)
        agent("agents.set_state", state="blocked" if number % 2 else "idle", reason="waiting")
    towline.advance(10)
    towline.tick()
    assert settled(slack, towline) == []

    late = towline.agent()
    towline.advance(300)
    late("agents.set_state", state="blocked", reason="needs a key")
    for _ in range(2):
        towline.advance(300)
        towline.tick()
    assert "41 more are blocked" in words(slack.find("needs a key"))
    assert len(settled(slack, towline)) == 1

    towline.advance(3600)
    towline.agent()("agents.set_state", state="blocked", reason="needs a review")
    towline.advance(600)
    towline.tick()
    later = slack.find("needs a review")
    assert (words(later).count("has been blocked"), slack.labels(later)) == (1, ["Message", "Stop"])
    assert len(settled(slack, towline)) == 2
