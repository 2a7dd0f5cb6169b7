import re
import shutil

import pytest

from tests.support.outside import require

OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@pytest.fixture
def sales(tmp_path):
    """A config with one source."""
    (tmp_path / "sales.csv").write_text("region,revenue,units\nEast,100.50,1\nWest,80,2\nEast,20,3\n")
    return {"sources": {"sales": {"path": "sales.csv"}}}


@pytest.fixture
def browser():
    """Playwright runs an event loop on this thread while it is open, so it lasts for one test only."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """`open_page(url)` uses a new profile. The test fails on any console error or outside request."""
    problems, allowed = [], []

    def open_page(url, **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        context.on("console", lambda message: message.type == "error" and problems.append(message.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on(
            "request",
            lambda sent: re.match(r"(blob:)?https?://127\.0\.0\.1:", sent.url) or problems.append(sent.url),
        )
        page = context.new_page()
        page.goto(url)
        return page

    def allow_failed_requests():
        """Chromium logs each refused or lost request as an error."""
        allowed.append("Failed to load resource")

    open_page.problems, open_page.allow_failed_requests = problems, allow_failed_requests
    yield open_page
    assert not [problem for problem in problems if not problem.startswith(tuple(allowed))]
