"""In Chromium: what is typed on the dashboard is understood or refused, and a click acts once."""

import pytest
from playwright.sync_api import expect

from tests.web.pages import card, confirm, go, link

pytestmark = pytest.mark.slow


@pytest.fixture
def database():
    return "sqlite"


def lose_the_next_answer(page, operation):
    """The server gets the call, and the browser hears nothing of it."""
    page.route(f"**/call/{operation}", lambda route: (route.fetch(), route.abort()), times=1)


def test_a_limit_is_read_as_in_slack_and_a_refusal_keeps_what_was_typed(towline, open_page):
    open_page.allow_failed_requests()
    towline.admin("budgets.set", limit_usd="200")
    page = open_page(link(towline))
    dialog = page.get_by_role("dialog")
    for typed, limit, shown in (("100", "100.00", "$100.00"), ("2k", "2000.00", "$2,000.00")):
        page.get_by_role("button", name="Set limit").click()
        page.keyboard.type(f"{typed}\n")
        expect(page.get_by_role("status")).to_contain_text(f"The limit for the fleet is now {shown} per 5h.")
        assert towline.admin("budgets.status")["limit_usd"] == limit

    page.get_by_role("button", name="Set limit").click()
    for typed, message in (
        ("150,50", "“150,50” is not an amount of dollars. Write it as 200, $1,000, 49.50 or 2k."),
        ("99999999999", "The amount must be at most $10,000,000.00."),
    ):
        dialog.get_by_label("Dollars").fill(typed)
        page.keyboard.press("Enter")
        expect(dialog.get_by_role("alert")).to_have_text(message)
        expect(dialog.get_by_label("Dollars")).to_have_value(typed)
    assert towline.admin("budgets.status")["limit_usd"] == "2000.00"
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Bypass").click()
    page.keyboard.type("two hours")
    dialog.get_by_label("Reason").fill("release day")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("“two hours” is not a length of time")
    expect(dialog.get_by_label("Reason")).to_have_value("release day")
    dialog.get_by_label("For how long").fill("2h")
    dialog.get_by_label("Reason").fill("x" * 2001)
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("may have at most 2000")
    assert towline.admin("budgets.list")["overrides"] == []


def test_resume_on_an_agents_row_ends_the_pause_of_its_name(towline, open_page):
    agent = towline.agent("claude")
    page = open_page(link(towline))
    for address in ("#overview", "#agents"):
        towline.admin("fleet.pause", agent="claude")
        go(page, address)
        page.get_by_role("button", name=f"Resume {agent.identity}").click()
        expect(page.get_by_role("button", name=f"Pause {agent.identity}")).to_be_visible()
        assert not agent("gate.check")["paused"]


def test_a_retried_or_doubled_click_acts_once(towline, open_page):
    open_page.allow_failed_requests()
    agent = towline.agent()
    page = open_page(link(towline))
    dialog = page.get_by_role("dialog")

    def send_and_lose_the_answer(text):
        page.get_by_role("button", name="Message").click()
        dialog.get_by_role("textbox").fill(text)
        lose_the_next_answer(page, "messages.tell")
        dialog.get_by_role("button", name="Message").click()
        expect(dialog.get_by_role("alert")).to_contain_text("may or may not have been done")
        expect(dialog.get_by_role("textbox")).to_have_value(text)

    send_and_lose_the_answer("Go ahead")
    confirm(page, "Message")
    send_and_lose_the_answer("Wait")
    dialog.get_by_role("textbox").fill("Wait a little")
    dialog.get_by_role("button", name="Message").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Your first try did arrive")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Message").click()
    dialog.get_by_role("textbox").fill("Go ahead")
    dialog.get_by_role("button", name="Message").dblclick()
    expect(dialog).to_have_count(0)
    assert [item["text"] for item in agent("inbox.list")["items"]] == ["Go ahead", "Wait", "Go ahead"]

    # The second approval's button moves under the pointer between the two clicks.
    for key in ("one", "two"):
        towline.agent()("approvals.relay", key=key, tool="Bash", text=f"rm {key}")
    expect(card(page, "Needs you")).to_contain_text("rm two")
    page.get_by_role("button", name="Allow").first.click()
    expect(card(page, "Needs you")).not_to_contain_text("rm one")
    page.get_by_role("button", name="Allow").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Deny").click()
    confirm(page, "Deny")
    assert [len(towline.events(f"approval.{how}")) for how in ("allowed", "denied")] == [1, 1]
