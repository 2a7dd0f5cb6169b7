"""The sandbox's page, in front of a real server and bot."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.harness import eventually
from towline.adapters.sandbox.workspace import ADMIN, MEMBER, OTHER_CHANNEL


@pytest.fixture
def database():
    return "sqlite"


def type_in(page, text, box="Message #agents"):
    page.get_by_label(box, exact=True).fill(text)
    page.keyboard.press("Enter")


def message(page, text):
    return page.get_by_role("article").filter(has_text=text).last


def close_the_outcome(page):
    page.get_by_role("dialog", name="Done").get_by_role("button", name="Close").click()


def test_only_its_own_page_can_act(slack):
    body = {"kind": "type", "user": ADMIN, "text": "Hello"}

    def status(**headers):
        return httpx.post(f"{slack.url}/gesture", json=body, headers=headers).status_code

    assert (status(), status(**{"Towline-Page": "1", "Host": "rebound.example"})) == (403, 403)
    assert slack.messages() == []
    assert status(**{"Towline-Page": "1"}) == 200
    assert slack.find("Hello")["user"] == ADMIN


@pytest.mark.slow
def test_the_story_by_clicks(slack, serve, sales, open_page):
    towline = slack.serve(serve, config=sales)
    claude, codex = towline.agent("claude"), towline.agent("codex", "ci")
    page = open_page(slack.url)
    expect(page.get_by_text("This page stands in for Slack")).to_be_visible()

    thread = claude("messages.post", text="The **migration** is ready. <img src=x> <!channel>")["thread"]
    post = message(page, "The migration is ready. <img src=x>")
    expect(post).to_contain_text(claude.identity)
    post.get_by_role("button", name="Reply in thread").click()
    type_in(page, "Is there a rollback?", "Reply")
    [item] = claude("inbox.list", wait_seconds=30)["items"]
    assert (item["text"], claude("inbox.check_stop")["allow"]) == ("Is there a rollback?", False)
    claude("inbox.ack", ids=[item["id"]])
    assert codex("messages.post", text="There is.", thread=thread)["status"] == "unseen_messages"
    codex("messages.post", text="There is: down.sql.", thread=thread)
    expect(page.get_by_role("log", name="Replies")).to_contain_text("There is: down.sql.")
    page.get_by_role("button", name="Close").click()

    claude("leases.acquire", resource="repo:api", reason="migrating")
    assert codex("leases.acquire", resource="repo:api")["status"] == "held"
    type_in(page, "/towline leases")
    message(page, "repo:api").get_by_role("button", name="Break").click()
    page.get_by_role("dialog").get_by_role("button", name="Break").click()
    eventually(
        lambda: (
            page.wait_for_timeout(20) or codex("leases.acquire", resource="repo:api")["status"] == "granted"
        )
    )

    claude("spend.record", id="r", usd="156")
    post.get_by_role("button", name="task").click()
    page.get_by_role("dialog").locator("button.primary").click()
    close_the_outcome(page)
    eventually(lambda: towline.admin("tasks.list")["tasks"])
    page.get_by_role("button", name="/towline budget set 100").click()
    raise_it = page.get_by_role("button", name="Raise the limit").last
    expect(raise_it).to_be_visible()
    assert codex("tasks.take")["status"] == "throttled"
    page.get_by_label("You are").select_option("Member")
    raise_it.click()
    expect(message(page, "Only visible to you")).to_contain_text("operator")
    page.get_by_label("You are").select_option("Operator")
    expect(message(page, "repo:api")).to_be_visible()
    raise_it.click()
    page.get_by_role("dialog").locator("input").first.fill("200")
    page.keyboard.press("Enter")
    close_the_outcome(page)
    assert codex("tasks.take", wait_seconds=30)["status"] == "taken"

    type_in(page, "/towline query sum revenue by region from sales")
    expect(page.get_by_role("row", name="East")).to_contain_text("120.50")
    type_in(page, "/towline stats")
    expect(page.get_by_role("figure").first).to_be_visible()
    page.get_by_role("button", name="Home").click()
    expect(page.get_by_role("main")).to_contain_text("$200.00")

    url = towline.url + towline.admin("dashboard.link")["path"]

    async def dashboard_link(user):
        return url

    slack.sandbox.dashboard_link = dashboard_link
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="Dashboard ↗").click()
    expect(opened.value.get_by_role("region", name="Budget")).to_contain_text("$156.00")


@pytest.mark.slow
def test_a_file_is_attached_from_the_page(slack, serve, open_page):
    claude, page = slack.serve(serve).agent("claude"), open_page(slack.url)
    page.get_by_label("Message #agents", exact=True).fill("@claude why?")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Attach").click()
    chooser.value.set_files({"name": "build.log", "mimeType": "text/plain", "buffer": b"disk full"})
    [item] = claude("inbox.list", wait_seconds=30)["items"]
    assert claude("files.read", file=item["files"][0]["file"])["text"] == "disk full"
    expect(message(page, "why?")).to_contain_text("📥")


@pytest.mark.slow
def test_the_page_keeps_its_person_and_drafts_and_marks_what_is_new(slack, serve, open_page):
    claude = slack.serve(serve).agent("claude")
    threads = {text: claude("messages.post", text=text)["thread"] for text in ("First post", "Second post")}
    page = open_page(slack.url)
    reply = page.get_by_label("Reply", exact=True)

    def open_thread(text):
        post = page.get_by_role("log", name="Messages").get_by_role("article").filter(has_text=text)
        post.get_by_role("button", name="Reply in thread").click()
        expect(page.get_by_role("log", name="Replies")).to_contain_text(text)

    page.get_by_label("You are").select_option("Member")
    open_thread("First post")
    reply.fill("half a thought")
    open_thread("Second post")
    expect(reply).to_have_value("")
    open_thread("First post")
    page.reload()
    expect(page.get_by_label("You are")).to_have_value(MEMBER)
    expect(reply).to_have_value("half a thought")

    claude("messages.post", text="One more thing", thread=threads["Second post"])
    slack.say("Elsewhere", ADMIN, OTHER_CHANNEL)
    expect(page.get_by_role("button", name="1 reply")).to_contain_text("1 new")
    expect(page.get_by_role("button", name="# other")).to_contain_text("1 new")
    open_thread("Second post")
    expect(page.get_by_role("button", name="1 reply")).not_to_contain_text("new")
    page.get_by_role("button", name="# other").click()
    expect(page.get_by_role("button", name="# other")).not_to_contain_text("new")


@pytest.mark.slow
def test_a_new_private_answer_is_brought_into_view(slack, serve, open_page):
    slack.serve(serve)
    page = open_page(slack.url, viewport={"width": 1000, "height": 500})
    type_in(page, "/towline lease deploy")
    held = message(page, "You hold")
    expect(held).to_be_visible()
    for number in range(20):
        slack.say(f"Chatter {number}")
    expect(message(page, "Chatter 19")).to_be_attached()
    held.get_by_role("button", name="Release").click()
    expect(message(page, "You released")).to_be_in_viewport()
    # An answer taller than the window is shown from its beginning.
    type_in(page, "/towline help")
    expect(message(page, "shows more of one").locator(".byline")).to_be_in_viewport()
