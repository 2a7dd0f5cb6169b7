"""In Chromium: asking, checking and downloading an answer."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.pages import card, download, link, redraw, visit
from towline.adapters.sandbox.workspace import ADMIN, MEMBER

pytestmark = pytest.mark.slow


@pytest.fixture
def database():
    return "sqlite"


def test_a_question_is_put_right_drawn_kept_in_the_address_and_verified(serve, tmp_path, open_page):
    data = tmp_path / "sales.csv"
    data.write_text("region,revenue,units\nEast,100.50,1\n=1+1,-80,2\nEast,20,3\n")
    towline = serve({"sources": {"sales": {"path": "sales.csv"}}})
    page = open_page(link(towline))
    visit(page, "Query")
    answer, question = card(page, "Answer"), page.get_by_label("Question")
    question.fill("sum revenu by region")
    redraw(page)
    expect(card(page, "Sources")).to_contain_text("region, revenue, units")
    page.keyboard.type(" from sales\n")
    expect(answer).to_contain_text('There is no field "revenu" in sales.')
    answer.get_by_role("button", name="revenue", exact=True).click()
    expect(answer.get_by_role("row", name="East")).to_contain_text("120.50")
    page.reload()
    expect(question).to_have_value("sum revenu by region from sales")
    expect(answer.locator(".ranking")).to_contain_text("East")
    gain, loss = sorted(
        (bar.bounding_box() for bar in answer.locator(".ranking i").all()), key=lambda b: -b["x"]
    )
    assert loss["width"] / gain["width"] == pytest.approx(80 / 120.5, abs=0.02)
    assert sorted(download(page, answer)[1:]) == [["'=1+1", "-80.00"], ["East", "120.50"]]
    replay_hash = answer.locator(".hash code").text_content()
    answer.get_by_role("button", name="Verify").click()
    expect(answer).to_contain_text("It matches.")

    card(page, "Sources").get_by_role("link", name="sum usd by agent from spend").click()
    expect(question).to_have_value("sum usd by agent from spend")
    expect(answer).to_contain_text("No row matches.")
    page.go_back()
    expect(answer).to_contain_text("120.50")

    data.write_text("region,revenue,units\nEast,1.00,1\n")
    page.clock.install()
    page.get_by_label("Replay hash").fill(f" `{replay_hash[:12].upper()}…` ")
    page.keyboard.press("Enter")
    expect(card(page, "Verify an answer")).to_contain_text("The data has changed.")
    page.clock.fast_forward(60_000)
    redraw(page)
    expect(card(page, "Verify an answer")).to_contain_text("Sum of revenue by region from sales")


def test_the_next_person_in_a_tab_sees_nothing_of_the_last_ones_question(serve, sales, open_page):
    open_page.allow_failed_requests()
    towline = serve(sales)
    page = open_page(link(towline))
    visit(page, "Query")
    page.get_by_label("Question").fill("sum revenue by region from sales")
    page.keyboard.press("Enter")
    expect(card(page, "Answer")).to_contain_text("120.50")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "revenue" not in page.url + page.content()
    page.goto(link(towline, towline.person()))
    visit(page, "Query")
    expect(page.get_by_label("Question")).to_have_value("")
    expect(card(page, "Answer")).to_have_count(0)


def test_a_wide_source_leads_to_all_its_fields(serve, tmp_path, open_page):
    names = [f"reading_{number}" for number in range(400)]
    (tmp_path / "wide.csv").write_text(f"{','.join(names)}\n{','.join('1' for _ in names)}\n")
    page = open_page(link(serve({"sources": {"wide": {"path": "wide.csv"}}})))
    visit(page, "Query")
    wide = card(page, "Sources").locator("[data-key=wide]")
    more = wide.get_by_role("button", name=re.compile(r"^\d+ more fields$"))
    left_out = int(more.text_content().split()[0])
    expect(wide.locator("p.quiet")).to_have_text(f"{', '.join(names[:-left_out])} and {left_out} more fields")
    more.click()
    expect(wide.locator("p.quiet")).to_have_text(", ".join(names))


def test_an_answer_about_people_gives_their_names(slack, serve, open_page):
    towline = slack.serve(serve)
    for owner, name in ((MEMBER, "claude"), (ADMIN, "codex")):
        towline.agent(name, owner=owner)("spend.record", id=name, usd="3")
    page = open_page(link(towline))
    visit(page, "Query")
    page.get_by_label("Question").fill("sum usd by owner from spend")
    page.keyboard.press("Enter")
    answer = card(page, "Answer")
    expect(answer.locator(".ranking")).to_contain_text("Operator")
    assert download(page, answer)[1:] == [[f"Operator ({ADMIN})", "3.00"], [f"Member ({MEMBER})", "3.00"]]
