"""A refused dialog keeps what was typed, and a doubled click acts once."""

import pytest
from sqlalchemy import func, select

from tests.slack_ui.support import dialog, mention, press, shown, submit
from towline.adapters.sandbox.workspace import ADMIN, MEMBER, TEAMMATE
from towline.bot.ui import handler
from towline.core.conversation.threads.tables import messages
from towline.core.store.sql import Query


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(handler, "FORM_SECONDS", 15)


def test_a_refused_dialog_stays_open_whatever_refused_it(slack, towline, patient):
    towline.agent("claude", owner=TEAMMATE)
    for command, button, user, values, field, problem in (
        ("budget", "Set a budget", ADMIN, {"limit": "99999999999"}, "limit", "at most $10,000,000.00"),
        ("budget", "Set a budget", ADMIN, {"limit": "150,50"}, "limit", "not an amount"),
        ("budget", "Set a budget", ADMIN, {"limit": "5", "window": "999d"}, "window", "at most"),
        ("status", "Bypass", ADMIN, {"duration": "99d", "reason": "x"}, "duration", "at most 7 days"),
        ("status", "Pause an agent", ADMIN, {"agent": "claude", "reason": "x" * 2001}, "reason", "at most"),
        ("agents", "Message", MEMBER, {"text": "a long message"}, "to", "instruct"),
    ):
        opened = dialog(slack, shown(slack, command, user), button, user)
        errors = submit(slack, values, user)
        assert problem in errors[field], errors
        assert slack.modal(user)["hash"] == opened["hash"]
        slack.close_modal(user)
    assert towline.events("budget", "message") == []


def test_a_dialog_that_the_server_could_not_answer_can_be_sent_again(slack, towline, patient):
    agent = towline.agent()
    dialog(slack, shown(slack, "agents"), "Message")
    slack.change_person(ADMIN, is_restricted=True)
    assert "full members" in submit(slack, {"text": "go"})["to"]
    slack.change_person(ADMIN, is_restricted=False)
    assert "Sent to" in submit(slack, {"text": "go"})
    assert [item["text"] for item in agent("inbox.list")["items"]] == ["go"]


def test_a_refusal_that_comes_after_its_dialog_has_closed_hands_the_text_back(slack, towline, monkeypatch):
    towline.agent()
    dialog(slack, shown(slack, "agents"), "Message")
    monkeypatch.setattr(handler, "FORM_SECONDS", 0)
    answer = submit(slack, {"to": "nobody", "text": "three careful paragraphs"})
    assert "No agent is called" in answer and "three careful paragraphs" in answer


def test_a_message_whose_answer_was_lost_is_delivered_once(slack, towline, patient):
    agent = towline.agent()
    view = dialog(slack, shown(slack, "agents"), "Message")
    for _ in range(2):
        slack._call(slack.workspace.modals.__setitem__, ADMIN, [view])
        assert "Sent to" in submit(slack, {"text": "go"})
    assert len(agent("inbox.list")["items"]) == 1


def test_a_second_click_on_any_button_changes_nothing_more(slack, towline):
    agent, other = towline.agent("claude"), towline.agent("codex")
    agent("agents.set_state", state="working")
    other("leases.acquire", resource="db")
    other("tasks.take", task_id=towline.admin("tasks.create", title="Running")["task_id"])

    def state():
        notices = towline.read(lambda tx: tx.one(Query(select(func.count()).select_from(messages), int)))
        events = towline.events("task", "lease", "budget", "token.revoked")
        return (
            len(events),
            notices,
            len(other("inbox.list")["items"]),
            len(slack.messages(slack.direct(ADMIN))),
        )

    for place, button in (
        (lambda: mention(slack, "write the release notes"), "Make a task"),
        (lambda: shown(slack, "task 2"), "Cancel"),
        (lambda: shown(slack, "task 2"), "Retry"),
        (lambda: shown(slack, "task 1"), "Stop"),
        (lambda: shown(slack, "task 1"), "Go on"),
        (lambda: shown(slack, "agents claude"), "Stop"),
        (lambda: shown(slack, "lease deploy"), "Release"),
        (lambda: shown(slack, "leases db"), "Break"),
        (lambda: shown(slack, "pause"), "Pause the fleet"),
        (lambda: shown(slack, "pauses"), "Resume"),
        (lambda: shown(slack, "query count from tasks"), "Send me the CSV"),
    ):
        message, before = place(), state()
        press(slack, message, button)
        once = state()
        press(slack, message, button)
        assert before != once == state(), button
