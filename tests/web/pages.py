"""Steps that a person takes on the dashboard."""

import csv
import io

from playwright.sync_api import expect

PHONE = {"width": 375, "height": 667}


def link(towline, caller=None):
    return towline.url + (caller or towline.admin)("dashboard.link")["path"]


def visit(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.locator(f".page[data-key={name.lower()}]")).to_be_visible()


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def confirm(page, label):
    page.get_by_role("dialog").get_by_role("button", name=label, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def go(page, address):
    """Open an address within the dashboard, and wait until it is drawn."""
    address = page.evaluate("address => (location.hash = address, location.hash)", address)
    expect(page.locator(".page")).to_have_attribute("data-address", address)


def redraw(page):
    page.evaluate("dispatchEvent(new Event('refresh'))")


def download(page, within):
    """The rows of the CSV that is offered within a part of the page."""
    with page.expect_download() as started:
        within.get_by_role("button", name="Download CSV").click()
    data = started.value.path().read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))
