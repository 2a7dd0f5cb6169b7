"""Conflicts as people see them."""

import pytest

from tests.conflicts.test_reports import edit, report
from tests.slack_ui.support import QUICK, ask, home, shown
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import MEMBER


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(slack, serve):
    return slack.serve(serve, config=QUICK)


def test_slack_app_home_and_the_command_show_what_will_collide(slack, towline):
    assert ask(slack, "conflicts", MEMBER) == "No conflict is known."
    slack.open_home(MEMBER)
    ann, bob = towline.agent("ann"), towline.agent("bob")
    report(ann, "login", edit(12), edit(1, path="notes.md"))
    report(bob, "<!channel>", edit(13), edit(9, path="notes.md"))
    answer, printed = shown(slack, "conflicts", MEMBER), towline.cli("conflicts", "acme/api").stdout
    view = home(slack, "1 conflict", MEMBER)
    for text in (words(answer), words(view), printed):
        assert all(part in text for part in ("app.py", "login", bob.identity, "changes line 13"))
    assert "notes.md" in words(answer) and "notes.md" in printed
    assert not (pings(answer) or pings(view) or slack.malformed())
    assert "No conflict is known in" in ask(slack, "conflicts acme/web")
