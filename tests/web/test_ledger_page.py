"""In Chromium: closing a month from the ledger page."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.web.pages import card, download, go, link

pytestmark = pytest.mark.slow

FORMULA = '=HYPERLINK("http://127.0.0.1:1","x")'


@pytest.fixture
def database():
    return "sqlite"


def test_a_month_has_every_group_keeps_its_period_and_downloads_whole(towline, open_page):
    last_day = (datetime.now(UTC) - timedelta(days=40)).replace(day=1).date() - timedelta(days=1)
    first_day = last_day.replace(day=1)
    agent = towline.agent("claude")
    usage = {"input_tokens": 1, "output_tokens": 1}
    responses = [
        {"id": f"r{n}", "usd": "0.010000001", "provider": "acme", "model": f"model-{n:04}", "usage": usage}
        for n in range(1010)
    ]
    responses[0] |= {"model": FORMULA, "usd": "5"}
    responses.append({"id": "no model", "usd": "0.5"})
    agent(
        "spend.record_batch", records=[each | {"at": f"{first_day}T12:00:00Z"} for each in responses[:1000]]
    )
    agent(
        "spend.record_batch", records=[each | {"at": f"{first_day}T12:00:00Z"} for each in responses[1000:]]
    )
    agent("spend.record", id="next month in Tokyo", usd="100", at=f"{last_day}T20:00:00Z")
    page = open_page(link(towline), timezone_id="Asia/Tokyo")
    expect(card(page, "Budget")).to_be_visible()
    go(page, "#ledger")
    total, month = card(page, "Total"), f"{first_day:%B %Y}"
    page.get_by_label("Month").select_option(label=month)
    expect(total).to_contain_text(f"$15.59{month}")
    page.get_by_role("link", name="Use UTC, as the budgets do").click()
    expect(total).to_contain_text(f"$115.59{month}")

    total.get_by_role("link", name="claude").click()
    expect(total).to_contain_text("agent: claude")
    total.get_by_role("link", name="Model", exact=True).click()
    expect(total).to_contain_text(FORMULA)
    total.get_by_role("link", name="Next").click()
    expect(total.get_by_role("row").nth(1)).to_contain_text("model-0025")
    expect(total).to_contain_text(f"$115.59{month}")
    _, *groups = download(page, total)
    assert (len(groups), groups[0][0], groups[-1][:2]) == (1011, f"'{FORMULA}", ["With no model", "2"])
    header, *entries = download(page, card(page, "Entries"))
    amounts = [Decimal(entry[header.index("Amount (USD)")]) for entry in entries]
    assert sum(amounts) == sum(Decimal(group[4]) for group in groups) == Decimal("115.590001009")
    assert (len(entries), entries[0][header.index("When (UTC)")]) == (1012, f"{last_day} 20:00:00")

    total.get_by_role("link", name="Day", exact=True).click()
    total.get_by_role("row").filter(has_text="$100.00").get_by_role("link").click()
    expect(total.locator(".amount")).to_contain_text("$100.00")
    total.get_by_role("link", name="Remove day").click()
    expect(total).to_contain_text(f"$115.59{month}")
    page.get_by_label("From").fill(f"{first_day + timedelta(days=1)}")
    page.get_by_role("button", name="Show").click()
    expect(total.locator(".amount")).to_contain_text("$100.00")


def test_an_entrys_tokens_times_its_rates_give_its_amount(towline, open_page):
    usage = {"input_tokens": 1200, "output_tokens": 800, "cache_read_input_tokens": 50_000}
    response = {"id": "msg_1", "provider": "anthropic", "model": "claude-sonnet-4-5"}
    agent = towline.agent()
    agent("spend.record", **response, usage=usage)
    agent("spend.record", **response, usage=usage | {"output_tokens": 1000})
    page = open_page(link(towline))
    card(page, "Budget").get_by_role("link", name="$0.03").click()
    rows = page.get_by_role("dialog").locator("tbody tr")
    page.get_by_role("button", name="$0.0306").click()
    expect(rows).to_have_text(
        [
            "Cache read tokens50,000× $0.30 per million$0.015",
            "Input tokens1,200× $3.00 per million$0.0036",
            "Output tokens800× $15.00 per million$0.012",
            "This entry$0.0306",
        ]
    )
    page.keyboard.press("Escape")
    page.get_by_role("button", name="$0.003").click()
    expect(rows).to_contain_text(["1,000× $15.00", "other entries had booked-$0.0306", "This entry$0.003"])
    page.go_back()
    expect(card(page, "Budget")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
