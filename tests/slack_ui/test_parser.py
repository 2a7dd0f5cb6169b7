import re
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from towline.adapters.sandbox.messages import content_of, pings
from towline.bot.ui import notices
from towline.bot.ui.blocks import section, summary, table, without_tables
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.parser import Parser, Unclear
from towline.core.base.units import dollars

PIECES = [
    "<!channel>",
    "@here",
    "<@U1>",
    "<http://a|b>",
    "&",
    "&amp;",
    "`",
    "```",
    "*",
    "_",
    "~",
    "\n",
    " ",
    "é",
    ":x:",
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("text", "seconds", "rest"),
    [
        ("30m", 1800, ""),
        ("2H release freeze", 7200, "release freeze"),
        ("1h30m x", 5400, "x"),
        ("1h 30m, hotfix", 5400, "hotfix"),
        ("for 90\xa0minutes", 5400, ""),
        ("1.5h", 5400, ""),
        ("1,5 hours", 5400, ""),
        ("2 days: offsite", 172800, "offsite"),
        ("2h 3 servers are down", 7200, "3 servers are down"),
        ("5 more migrations", None, "5 more migrations"),
        ("2fa rollout", None, "2fa rollout"),
        ("for the release", None, "for the release"),
    ],
)
def test_a_length_of_time_is_read_as_people_write_it(text, seconds, rest):
    typed = Parser(text)
    assert (typed.seconds(), typed.rest()) == (seconds, rest)


@pytest.mark.parametrize(
    "text", ["30", "-5m", "–5m", "1h30", "2:30", "3 months", "500ms", "1,000m", "9" * 5000 + "h"]
)
def test_what_only_looks_like_a_length_of_time_is_refused_and_not_taken_for_a_reason(text):
    with pytest.raises(Unclear, match="not a length of time"):
        Parser(text).seconds()


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("200", "200"),
        ("$1,000", "1000"),
        ("$ 1,234,567.89", "1234567.89"),
        ("49.5 USD", "49.5"),
        ("200$", "200"),
        ("1.5k", "1500"),
        ("0.005", "0.005"),
        ("$100.", "100"),
        ("\u200b$0", "0"),
    ],
)
def test_dollars_are_read_as_people_write_them(text, amount):
    typed = Parser(text)
    assert (typed.dollars("it"), typed.left) == (Decimal(amount), "")


@pytest.mark.parametrize(
    "text", ["1,5", "1.000", "1.000,50", "0,100", "€100", "-5", "1e3", "nan", "１００", "5m", ""]
)
def test_an_amount_that_could_be_misread_is_refused(text):
    with pytest.raises(Unclear):
        Parser(text).dollars("it")


@pytest.mark.parametrize(
    "quoted", ['"my repo"', "“my repo”", "„my repo“", "‘my repo’", "'my repo'", "`my repo`"]
)
def test_every_kind_of_quote_holds_a_name_together(quoted):
    typed = Parser(f"{quoted} 2h")
    assert (typed.word("it"), typed.seconds()) == ("my repo", 7200)


@given(st.decimals(0, 10**7, places=2))
def test_an_amount_that_towline_shows_can_be_typed_back(amount):
    assert Parser(dollars(amount)).dollars("it") == amount


@settings(max_examples=40)
@given(hostile, st.integers(1, 3000))
def test_users_text_never_pings_links_or_breaks_a_limit(text, times):
    text = (text * times)[:3900]
    grid = table([text] * 30, [[text] * 30] * 30)[0]
    for blocks in (
        [section(f"{words(text)} {code(text)}"), grid],
        without_tables([grid]),
        notices.render("budget.cap", text, {}),
    ):
        message = content_of({"text": summary(blocks), "blocks": blocks})
        assert not pings(message | {"type": "message"})
        assert not re.search("[<>]", message["text"])


@pytest.mark.parametrize(
    ("text", "mrkdwn"),
    [
        ("fix __init__.py", "fix `__init__`.py"),
        ("src/**/*.py", "src/`**/*`.py"),
        ("snake_case_name and 2 * 3", "snake_case_name and 2 * 3"),
        ("run `a *b* c`", "run `a *b* c`"),
        ("one ` tick", "one ˋ tick"),
        ("a\n*#7* fake row", "a `*#7*` fake row"),
    ],
)
def test_marks_in_a_reason_are_shown_and_not_obeyed(text, mrkdwn):
    assert words(text) == mrkdwn
