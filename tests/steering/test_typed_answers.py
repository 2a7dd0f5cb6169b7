import pytest

from tests.conversation.helpers import mirrored, sent, texts
from tests.steering.support import direct, on_sqlite, taken_task
from towline.adapters.sandbox.workspace import BOT, GUEST, MEMBER, OTHER_BOT, TEAMMATE


@pytest.fixture
def agent(in_slack):
    agent = in_slack.agent()
    taken_task(in_slack.person(MEMBER), agent)
    return agent


def reply(slack, agent, text, user=TEAMMATE, **fields):
    slack.reply(slack.find("Migrate the schema"), text, user, **fields)
    mirrored(agent, text.rpartition("> ")[2])


def test_a_reply_in_its_thread_answers_a_question(slack, in_slack, agent):
    asked = agent("approvals.ask", text="Which region?", options=["North", "South"])["approval_id"]
    slack.find("Which region?")
    reply(slack, agent, "South, please")
    outcome = agent("approvals.get", approval_id=asked)
    assert (outcome["state"], outcome["answer"]) == ("answered", "South, please")
    assert slack.labels(slack.find("Teammate answered")) == []
    assert [event["actor"] for event in in_slack.events("approval.answered")] == [f"slack:{TEAMMATE}"]
    assert agent("tasks.get", task_id=1)["state"] == "taken"
    [told] = texts(agent("inbox.list"))
    assert told.endswith("South, please")


@on_sqlite
def test_only_a_member_s_words_for_the_asker_are_an_answer(slack, in_slack, agent):
    in_slack.agent("codex")
    early = slack.reply(slack.find("Migrate the schema"), "Written before", TEAMMATE)
    mirrored(agent, "Written before")
    asked = agent("approvals.ask", text="Which region?")["approval_id"]
    slack.find("Which region?")
    slack.edit(early, "Edited afterwards")
    reply(slack, agent, "A guest says North", GUEST)
    reply(slack, agent, "A bot says North", OTHER_BOT)
    reply(slack, agent, f"<@{MEMBER}> what do you think?")
    reply(slack, agent, "@codex look into the regions")
    reply(slack, agent, f"<@{BOT}> status")
    slack.say("In the channel", TEAMMATE)
    mirrored(agent, "In the channel")
    assert agent("approvals.get", approval_id=asked)["state"] == "open"
    reply(slack, agent, "@claude " + "It depends. " * 300 + "So go North")
    assert agent("approvals.get", approval_id=asked)["state"] == "answered"
    assert any(text.endswith("So go North") for text in texts(agent("inbox.list")))


@on_sqlite
def test_a_reply_never_allows_anything_and_does_not_choose_among_questions(slack, in_slack, agent):
    permission = agent("approvals.relay", key="k", tool="Bash", text="make deploy")["approval_id"]
    questions = [agent("approvals.ask", text=text)["approval_id"] for text in ("Which region?", "Which day?")]
    sent(in_slack)
    reply(slack, agent, "yes, allow it")
    direct(slack, "Several questions are open", TEAMMATE)
    in_slack.person(MEMBER)("approvals.answer", approval_id=questions[0], answer="North")
    reply(slack, agent, "allow, on Monday")
    states = [agent("approvals.get", approval_id=each)["state"] for each in (permission, *questions)]
    assert states == ["open", "answered", "answered"]
