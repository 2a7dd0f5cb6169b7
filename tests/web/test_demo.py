"""`towline demo` as a newcomer meets it: the terminal, then the page."""

import os
import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_a_visitor_frees_the_stuck_agent_and_nothing_is_left_behind(open_page, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "towline.cli", "demo"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            story = read_until(demo, "Your turn")
            address = re.search(r"Your turn: open (\S+)", story)
            assert "The fleet has spent $156.00 of $100.00" in story
            assert not re.search(r"\*|:red_circle:", story)
            visit(open_page(address[1]), demo)
        finally:
            demo.send_signal(signal.SIGTERM)
        assert (demo.communicate()[1], demo.returncode) == ("", 0)
    assert not list(tmp_path.glob("towline-demo-*"))


def read_until(demo, pattern):
    printed = ""
    while not re.search(pattern, printed):
        line = demo.stdout.readline()
        assert line, demo.stderr.read()
        printed += line
    return printed


def visit(page, demo):
    stuck = page.get_by_role("article").filter(has_text="I cannot deploy")
    stuck.hover()
    stuck.get_by_role("button", name="Reply in thread").click()
    page.get_by_label("Reply", exact=True).fill("On it")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log", name="Replies")).to_contain_text("I am a script")

    page.get_by_label("You are").select_option("Guest")
    page.get_by_role("button", name="Dashboard ↗").click()
    expect(page.get_by_text("dashboard.link")).to_be_visible()
    page.get_by_label("You are").select_option("Member")
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="Dashboard ↗").click()
    dashboard = opened.value
    expect(dashboard.get_by_text("Member · member")).to_be_visible()
    expect(dashboard.get_by_role("main")).to_contain_text("1 agent is blocked")

    page.get_by_label("You are").select_option("Operator")
    page.get_by_role("button", name="Home").click()
    page.get_by_role("button", name="Break").click()
    page.get_by_role("dialog").get_by_role("button", name="Break").click()
    expect(page.get_by_role("main")).not_to_contain_text("is blocked")
    expect(page.get_by_role("main")).not_to_contain_text("Deploy to staging")

    page.get_by_role("button", name="# agents").click()
    box = page.get_by_label("Message #agents", exact=True)
    box.fill("/towline tokens")
    box.press("Enter")
    tokens = page.get_by_role("article").filter(has_text="3 tokens")
    for number in range(3):
        tokens.get_by_role("button", name="Revoke").nth(number).click()
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        expect(page.get_by_text(f"Token {number + 1} is revoked.")).to_be_visible()
    read_until(demo, "No agent is left")
    box.fill("/towline spend by model")
    box.press("Enter")
    expect(page.get_by_role("row", name="gemini-2.5-pro")).to_contain_text("$0.")
    page.context.close()
