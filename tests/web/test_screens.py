"""In Chromium: the dashboard says what is true, on a desk and on a phone."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.harness import eventually
from tests.web.fleet import busy_fleet
from tests.web.pages import PHONE, card, confirm, download, go, link, redraw
from towline.adapters.sandbox.workspace import MEMBER
from towline.core.base.caller import Role

pytestmark = pytest.mark.slow


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def queue_up(towline):
    """`queue_up(holder, waiters)` keeps agents waiting for `deploy` until the test is over."""
    with ThreadPoolExecutor(8) as pool:

        def queue_up(holder, waiters):
            holder("leases.acquire", resource="deploy", ttl_seconds=3600)
            for waiter in waiters:
                pool.submit(waiter, "leases.acquire", resource="deploy", mode="shared", wait_seconds=600)
            eventually(lambda: towline.admin("leases.list")["total_waiters"] == len(waiters))

        yield queue_up
        [lease] = towline.admin("leases.list", resource="deploy")["leases"]
        towline.admin("leases.break", lease_id=lease["lease_id"])


def test_a_task_that_is_held_up_needs_a_person_and_says_why(towline, open_page):
    agent = towline.agent("claude")
    first, late = (agent("tasks.create", title=title)["task_id"] for title in ("Fetch", "Mend"))
    agent("tasks.create", title="Publish", after=[first])
    for _ in range(21):
        towline.admin("tasks.cancel", task_id=agent("tasks.create", title="Old")["task_id"])
    towline.admin("tasks.cancel", task_id=first)
    towline.admin("budgets.set", scope="agent:claude", limit_usd="10")
    agent("tasks.create", title="Migrate", assignee="claude", estimate_usd="5")
    agent("tasks.take", task_id=late)
    agent("spend.record", id="r", usd="8")
    page = open_page(link(towline))
    expect(page.get_by_role("heading", level=1)).to_contain_text("stuck behind one that did not finish")
    rows = card(page, "Tasks that need a person").get_by_role("row")
    expect(rows.filter(has_text="Publish")).to_contain_text(f"task {first}, which was cancelled")
    expect(rows.filter(has_text="Migrate")).to_contain_text("held")
    expect(rows.filter(has_text="Migrate")).to_contain_text("It can start at")

    agent("tasks.fail", task_id=late, reason="It broke")
    page.get_by_role("link", name="stuck behind").click()
    expect(card(page, "Ended").get_by_role("row").nth(1)).to_contain_text("It broke")
    card(page, "Ended").get_by_role("link", name="Next").click()
    expect(card(page, "Ended")).to_contain_text("21–23 of 23")
    assert len(download(page, card(page, "Ended"))) == 1 + 23


def test_work_is_said_to_resume_only_when_it_will_and_in_the_readers_zone(towline, open_page):
    towline.agent()("spend.record", id="r", usd="156")
    towline.admin("budgets.set", limit_usd="100")
    page = open_page(link(towline), timezone_id="Asia/Kolkata")
    budget = card(page, "Budget")

    def there(moment):
        return f"{datetime.fromisoformat(moment).astimezone(ZoneInfo('Asia/Kolkata')):%H:%M}"

    expect(budget).to_contain_text("Work resumes at")
    expect(budget).to_contain_text(there(towline.admin("budgets.status")["resumes_at"]))
    page.get_by_role("button", name="Bypass").click()
    page.get_by_label("Reason").fill("release day")
    confirm(page, "Bypass")
    until = there(towline.admin("budgets.list")["overrides"][0]["until"])
    expect(page.get_by_role("status")).to_contain_text(until)
    expect(budget).to_contain_text("Work goes on.")
    expect(budget).not_to_contain_text("Work resumes")
    page.get_by_role("button", name="Pause the fleet").click()
    confirm(page, "Pause the fleet")
    expect(budget).to_contain_text("until someone resumes")
    expect(budget).not_to_contain_text("Work resumes")
    go(page, "#audit")
    expect(page.get_by_role("row").filter(has_text="budget.bypass")).to_contain_text(until)
    expect(page.locator("body")).not_to_contain_text("UTC")


def test_an_agent_has_one_state_on_every_page_and_an_open_wait_counts(towline, open_page, queue_up):
    blocked, revoked, holder = (towline.agent(name) for name in ("claude", "codex", "gemini"))
    blocked("agents.set_state", state="blocked", reason="needs a decision")
    [token] = [each for each in towline.admin("tokens.list")["tokens"] if each["name"] == "codex"]
    towline.admin("tokens.revoke", token_id=token["token_id"])
    towline.advance(45 * 60)
    queue_up(holder, [towline.agent("deployer")])
    towline.advance(10)
    page = open_page(link(towline))
    expect(card(page, "Blocked agents").get_by_role("row").nth(1)).to_contain_text(re.compile(r"blocked4\dm"))
    expect(page.get_by_role("button", name=f"Message {revoked.identity}")).to_have_count(0)
    go(page, "#agents")
    expect(page.get_by_role("row").filter(has_text=blocked.identity)).to_contain_text(re.compile(r"4\dm"))
    expect(page.get_by_role("row").filter(has_text=blocked.identity).locator(".pill")).to_have_text("blocked")
    expect(page.locator("main")).not_to_contain_text(revoked.identity)
    go(page, "#timeline")
    expect(page.locator(".lane").filter(has_text=blocked.identity).locator(".pill")).to_have_text("blocked")
    go(page, "#leases")
    expect(card(page, "Waiting")).to_contain_text("deployer")
    expect(page.locator(".ranking")).to_contain_text("deploy")
    holder("leases.acquire", resource="db:staging")
    page.get_by_role("searchbox").fill("stag")
    page.keyboard.press("Enter")
    expect(card(page, "In force").locator("tbody code")).to_have_text(["db:staging"])


def test_a_hung_server_does_not_look_live_and_a_failed_sign_out_says_so(towline, open_page):
    open_page.allow_failed_requests()
    page = open_page(link(towline))
    page.clock.install()
    expect(card(page, "Budget")).to_be_visible()
    held = []
    page.route("**/dashboard/call/*", lambda route: held.append(route))
    with page.expect_request("**/call/overview.get"):
        redraw(page)
    page.clock.fast_forward(9_000)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer. What is shown is from")
    go(page, "#query")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
    for route in held:
        route.continue_()
    page.unroute_all()
    expect(page.get_by_role("alert")).to_be_hidden()

    page.route("**/sign-out", lambda route: route.abort())
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("status")).to_contain_text("Signing out failed, so you may still be signed in.")


def test_a_tab_never_acts_as_someone_whom_it_does_not_show(towline, open_page):
    open_page.allow_failed_requests()
    ana, bo = (towline.person(f"U0{name.upper()}", Role.OPERATOR, name) for name in ("Ana", "Bo"))
    page = open_page(link(towline, ana))
    page.get_by_role("button", name="Pause the fleet").click()
    # The tab hears of nothing while the cookie is replaced, as when it is asleep.
    for path in ("call/events.list", "call/overview.get", "call/stats.get"):
        page.route(f"**/{path}", lambda route: None)
    code = link(towline, bo).partition("#code=")[2]
    page.request.post(f"{towline.url}/dashboard/sign-in", data={"code": code}, headers={"Towline-Page": "1"})
    confirm(page, "Pause the fleet")
    expect(page.get_by_role("status")).to_contain_text("now signed in as Bo. This tab did nothing")
    expect(page.get_by_role("banner")).to_contain_text("Bo")
    assert towline.admin("budgets.list")["overrides"] == []

    other = page.context.new_page()
    other.goto(link(towline, ana))
    expect(page.get_by_role("banner")).to_contain_text("Ana")
    other.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_people_and_tasks_are_shown_by_name(slack, serve, open_page):
    towline = slack.serve(serve)
    agent = towline.agent(owner=MEMBER)
    task = agent("tasks.create", title="Mend the login")["task_id"]
    agent("tasks.take", task_id=task)
    agent("spend.record", id="r", usd="2")
    towline.admin("budgets.set", scope=f"owner:{MEMBER}", limit_usd="1")
    agent("tasks.create", title="Held", estimate_usd="1")
    page = open_page(link(towline))
    expect(card(page, "Budget")).to_contain_text("Member's agents")
    for address, shown in (
        ("#overview", "owner Member"),
        ("#ledger?by=owner", "Member"),
        (f"#ledger?owner={MEMBER}&task={task}", f"task: #{task} Mend the login"),
        ("#audit", f"#{task} Mend the login"),
    ):
        go(page, address)
        expect(page.locator("main")).to_contain_text(shown)
        expect(page.locator("main")).not_to_contain_text(MEMBER)


def test_every_count_of_more_leads_to_the_rest(towline, open_page, queue_up):
    agents = [towline.agent() for _ in range(20)]
    for n, agent in enumerate(agents[:10]):
        agent("approvals.relay", key="one", tool="Bash", text=f"step {n}")
        agent("tasks.create", title=f"Task {n}")
        agent("agents.set_state", state="blocked", reason="needs a decision")
        towline.admin("budgets.set", scope=f"project:p{n}", limit_usd="5")
        towline.admin("fleet.pause", agent=agent.identity)
    queue_up(agents[10], agents[11:17])
    page = open_page(link(towline))
    for name, nth, leads_to, what, count in (
        ("Needs you", 0, "Waiting for you", ".approval", 10),
        ("Budget", 0, "Budget", ".override", 10),
        ("Budget", 1, "Budget", "tbody tr", 10),
        (
            "Blocked agents",
            0,
            "Blocked agents",
            "tbody tr",
            towline.admin("agents.list", state="blocked")["total"],
        ),
        ("Contended leases", 0, "Waiting", "tbody tr", 6),
        ("Tasks", 0, "Open", "tbody tr", 10),
    ):
        go(page, "#overview")
        card(page, name).get_by_role("link", name=" more").nth(nth).click()
        expect(card(page, leads_to).locator(what)).to_have_count(count)


def test_on_a_phone_what_needs_a_person_comes_first_and_rows_keep_their_labels(towline, open_page):
    agent = busy_fleet(towline, 8, rounds=2)[0]
    agent("agents.set_state", state="blocked", reason="needs a decision")
    page = open_page(link(towline), viewport=PHONE, has_touch=True)
    expect(page.get_by_text("needs a decision")).to_be_in_viewport(ratio=1)
    towline.agent()("approvals.relay", key="one", tool="Bash", text="git push")
    expect(page.get_by_role("button", name="Allow")).to_be_in_viewport(ratio=1)
    labels = "cells => cells.map(cell => getComputedStyle(cell, '::before').content).join()"
    for address, name, expected in (
        ("#overview", "Blocked agents", ("State", "For", "Doing", "Spent")),
        ("#tasks", "Open", ("State", "Agent", "Cost", "Estimate")),
        ("#leases", "In force", ("Holder", "Mode", "Since", "Until")),
        ("#ledger", "Entries", ("Agent", "Model", "Tokens in", "Amount")),
    ):
        go(page, address)
        shown = card(page, name).locator("td:visible").evaluate_all(labels)
        assert [label for label in expected if f'"{label}' not in shown] == []
    card(page, "Entries").get_by_role("button", name="$").first.click()
    expect(page.get_by_role("dialog").locator("td").last).to_be_in_viewport(ratio=1)


def test_every_chart_has_its_table_and_every_table_its_csv(towline, open_page, queue_up):
    agents = busy_fleet(towline, 8, rounds=2)
    queue_up(agents[0], agents[1:2])
    towline.advance(5)
    page = open_page(link(towline))
    expect(card(page, "Budget")).to_be_visible()
    charts = 0
    for address in ("#overview", "#timeline", "#leases", "#ledger", "#tasks", "#audit", "#agents"):
        go(page, address)
        for summary in page.locator("summary").all():
            summary.click()
        for drawn in page.locator("section:has(.plot, .ranking, .lanes, .graph)").all():
            expect(drawn.get_by_role("table")).to_be_visible()
            charts += 1
        for section in page.locator("section:has(table)").all():
            header, *rows = download(page, section)
            assert all(header) and {len(row) for row in rows} == {len(header)}
    assert charts == 7


def test_each_concern_in_the_headline_leads_to_where_it_can_be_settled(towline, open_page):
    claude, codex = towline.agent("claude"), towline.agent("codex")
    for agent, branch in ((claude, "login"), (codex, "signup")):
        changed = [{"path": "app.py", "hunks": [{"line": 3}]}]
        agent("conflicts.report", project="acme/api", branch=branch, files=changed)
    task_id = claude("tasks.create", title="Rewrite it all")["task_id"]
    claude("tasks.take", task_id=task_id)
    towline.admin("agents.stop", task_id=task_id)
    claude("agents.set_state", state="idle")
    page = open_page(link(towline), viewport=PHONE)
    headline = page.get_by_role("heading", level=1)

    headline.get_by_role("link", name="1 conflict").click()
    conflicts = card(page, "Conflicts between branches")
    expect(conflicts).to_be_in_viewport()
    expect(conflicts).to_contain_text(re.compile("app.py.*login.*signup"))

    page.go_back()
    headline.get_by_role("link", name="1 task is stopped").click()
    expect(card(page, "Open").get_by_role("button", name="Go on with task 1")).to_be_visible()
    page.get_by_role("button", name="Cancel task 1").click()
    confirm(page, "Cancel")
    assert towline.admin("tasks.get", task_id=task_id)["state"] == "cancelled"
