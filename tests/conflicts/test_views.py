"""Conflicts as people see them."""

import pytest
from playwright.sync_api import expect

from tests.conflicts.test_reports import edit, report
from tests.slack_ui.support import QUICK, ask, home, shown
from tests.web.conftest import browser, open_page
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import MEMBER

__all__ = ["browser", "open_page"]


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


@pytest.mark.slow
def test_the_dashboard_shows_what_will_collide(towline, open_page):
    ann, bob = towline.agent("ann"), towline.agent("bob")
    report(ann, "login", edit(12), edit(1, path="notes.md"))
    page = open_page(towline.url + towline.admin("dashboard.link")["path"])
    page.get_by_role("link", name="Leases", exact=True).click()
    expect(page.get_by_text("Nobody holds a lease.")).to_be_visible()
    report(bob, "<b>signup", edit(13), edit(9, path="notes.md"))
    row = page.get_by_role("row").filter(has_text="app.py")
    for part in ("login changes line 12", "<b>signup changes line 13", bob.identity):
        expect(row).to_contain_text(part)
    expect(page.get_by_role("row").filter(has_text="notes.md")).to_contain_text("<b>signup, login")
