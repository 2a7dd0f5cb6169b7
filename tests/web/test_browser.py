"""The dashboard in Chromium. Every test also fails on a console error or a request to another host."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.fleet import busy_fleet
from tests.web.pages import card, confirm, link, visit

pytestmark = pytest.mark.slow

PAGES = ("Timeline", "Leases", "Ledger", "Tasks", "Audit", "Query", "Overview")
HOSTILE = '<img src=x onerror="document.title=1"><b>bold</b>' + "W" * 120


@pytest.fixture
def database():
    return "sqlite"


def test_a_link_signs_in_once_and_leaves_no_code_behind(towline, open_page):
    expect(open_page(towline.url).get_by_text("You are not signed in")).to_be_visible()
    url = link(towline)
    page = open_page(url)
    expect(card(page, "How to begin")).to_be_visible()
    assert (page.url, page.evaluate("document.cookie")) == (f"{towline.url}/dashboard/", "")
    for name in PAGES:
        visit(page, name)
    page.reload()
    assert not open_page.problems
    # The page may be asking for something as it signs out, and the link is then refused too.
    open_page.allow_failed_requests()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(open_page(url).get_by_text("already used")).to_be_visible()


def test_an_operator_sees_a_live_change_and_acts_on_it(towline, open_page):
    page = open_page(link(towline))
    expect(page.get_by_role("heading", name="No agent has connected yet.")).to_be_visible()
    agent = towline.agent()
    agent("agents.set_state", state="blocked", reason="needs a decision")
    agent("spend.record", id="r", usd="156")
    lease = agent("leases.acquire", resource="repo:api")
    task = agent("tasks.create", title="Review")["task_id"]
    expect(card(page, "Blocked agents")).to_contain_text("needs a decision")

    page.get_by_role("button", name="Set limit").click()
    page.get_by_label("Dollars").fill("100")
    confirm(page, "Set limit")
    expect(card(page, "Budget")).to_contain_text("Work resumes at")
    page.get_by_role("button", name="Bypass").click()
    page.get_by_label("Reason").fill("release day")
    confirm(page, "Bypass")
    assert agent("gate.check")["bypassed"]
    page.get_by_role("button", name="End the bypass").click()
    page.get_by_role("button", name=f"Pause {agent.identity}").click()
    confirm(page, "Pause")
    assert agent("gate.check")["paused"]
    card(page, "Blocked agents").get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Message").click()
    page.get_by_role("textbox").fill("Go ahead")
    confirm(page, "Message")
    assert [item["text"] for item in agent("inbox.list")["items"]] == ["Go ahead"]
    page.get_by_role("button", name=f"Cancel task {task}").click()
    confirm(page, "Cancel")
    visit(page, "Tasks")
    page.get_by_role("button", name=f"Retry task {task}").click()
    expect(card(page, "Open")).to_contain_text("Review")

    visit(page, "Leases")
    page.get_by_role("button", name="Break").click()
    agent("leases.release", lease_id=lease["lease_id"])
    agent("leases.acquire", resource="repo:api", reason="a newer lease")
    expect(page.get_by_text("a newer lease")).to_be_attached()
    confirm(page, "Break")
    expect(page.get_by_role("status")).to_contain_text("is not in force")
    page.get_by_role("button", name="Break").click()
    confirm(page, "Break")
    expect(card(page, "In force")).to_contain_text("Nobody holds a lease")
    visit(page, "Audit")
    expect(page.get_by_role("row").filter(has_text="lease.broken")).to_contain_text("admin")


def test_a_total_drills_down_to_an_entry_by_keyboard(towline, open_page):
    usage = {"input_tokens": 1000, "output_tokens": 200}
    agent = towline.agent("claude")
    agent("spend.record", id="msg_1", provider="anthropic", model="claude-sonnet-4-5", usage=usage)
    towline.agent("codex")("spend.record", id="r", usd="3")
    page = open_page(link(towline, towline.person()))
    expect(card(page, "Budget")).to_contain_text("$3.01")
    expect(page.get_by_role("button", name=re.compile("Set limit|Pause"))).to_have_count(0)

    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reaches {text}")

    for text, shown in (
        ("$3.01", "codex"),
        ("claude", "agent: claude"),
        (agent.identity, "identity: claude"),
    ):
        tab_to(text)
        expect(card(page, "Total")).to_contain_text(shown)
    expect(card(page, "Entries")).not_to_contain_text("codex")
    tab_to("$0.006")
    expect(page.get_by_role("dialog")).to_contain_text("msg_1")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_text("$0.006")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_every_page_fits_and_keeps_hostile_text_as_text(towline, open_page, width, scheme):
    agent = busy_fleet(towline, 150, rounds=2)[0]
    agent("agents.set_state", state="blocked", reason=HOSTILE)
    agent("tasks.create", title=HOSTILE, after=[2])
    agent("leases.acquire", resource=HOSTILE, reason=HOSTILE)
    towline.agent()("leases.acquire", resource=HOSTILE, wait_seconds=0.05)
    agent(
        "spend.record",
        id="x",
        provider="anthropic",
        model=HOSTILE,
        usage={"input_tokens": 1, "output_tokens": 1},
    )
    towline.admin("fleet.pause", reason=HOSTILE)
    page = open_page(link(towline), viewport={"width": width, "height": 800}, color_scheme=scheme)
    for name in PAGES:
        visit(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        assert page.locator("main img").count() == 0
        assert (HOSTILE in page.locator("main").text_content()) == (name not in ("Timeline", "Query")), name
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_an_owner_answers_and_stops_their_agent(towline, open_page):
    agent, event = (
        towline.agent(owner="U0MEMBER", project="acme/api"),
        {"host": "greenmac", "session": "lent"},
    )
    agent("hooks.event", moment="edit", resources=["repo:acme/api/a.py"], branch="fix-login", **event)
    request = {"key": "one", "tool": "Bash", "text": HOSTILE}
    agent("approvals.relay", **request)
    page = open_page(link(towline, towline.person()))
    expect(card(page, "Blocked agents")).to_contain_text("acme/api on fix-login · edit a.py")
    expect(card(page, "Needs you")).to_contain_text(HOSTILE)
    page.get_by_role("button", name="Allow").click()
    assert agent("approvals.relay", wait_seconds=15, **request)["state"] == "allowed"
    page.get_by_role("button", name=f"Stop {agent.identity}").click()
    confirm(page, "Stop")
    expect(card(page, "Everyone else")).to_contain_text("stopping")
