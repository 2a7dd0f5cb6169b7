"""Slack and the command line read and show dollars and lengths of time by one rule."""

from decimal import Decimal

import click
import pytest

from towline.bot.ui.parser import Parser, Unclear
from towline.cli.acting import Duration
from towline.cli.books.terms import Dollars
from towline.core.base.units import dollars


@pytest.mark.parametrize(
    ("text", "amount"), [("$1,000", "1000"), ("2k", "2000"), ("0.50", "0.5"), (".5", "0.5")]
)
def test_an_amount_means_the_same_in_both(text, amount):
    assert Decimal(Dollars().convert(text, None, None)) == Parser(text).dollars("it") == Decimal(amount)


@pytest.mark.parametrize("text", ["1.000", "150,50", "-5", "1e3"])
def test_an_amount_that_could_be_misread_is_refused_in_both(text):
    with pytest.raises(click.BadParameter):
        Dollars().convert(text, None, None)
    with pytest.raises(Unclear):
        Parser(text).dollars("it")


@pytest.mark.parametrize(
    ("text", "seconds"), [("1h30m", 5400), ("2 days", 172_800), ("1.5H", 5400), ("1w", 604_800)]
)
def test_a_length_of_time_means_the_same_in_both(text, seconds):
    assert Duration().convert(text, None, None) == Parser(text).seconds() == seconds


@pytest.mark.parametrize("text", ["1h30", "2h later", "500ms", "-1m", ""])
def test_the_command_line_refuses_a_time_that_it_cannot_read_whole(text):
    with pytest.raises(click.BadParameter):
        Duration().convert(text, None, None)


@pytest.mark.parametrize(
    ("amount", "shown"),
    [("-0.004", "-$0.004"), ("0.004", "$0.004"), ("-1234.5", "-$1,234.50"), ("-0", "$0.00")],
)
def test_no_amount_is_shown_as_nothing_or_with_its_sign_inside(amount, shown):
    assert dollars(amount) == shown
