"""Writes that commit together share what they have read, and each must still see what came before it."""

import random
from contextlib import suppress

import pytest

from tests.ledger.support import SONNET, ago
from towline.core.base.caller import Caller, Role
from towline.core.base.clock import HOUR
from towline.core.base.errors import Invalid
from towline.core.ledger.books import sums
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.ledger.spend.record import record_many
from towline.core.ledger.throttle.balance import budgets_of
from towline.core.ledger.throttle.budgets import SetBudget, set_budget

NAMES = ("claude", "codex")


@pytest.mark.parametrize("seed", range(3))
def test_totals_follow_what_a_commit_books_and_undoes(towline, seed):
    chance, booked = random.Random(seed), []
    towline.clock.freeze()

    def book(tx, number):
        name, hours, usd = chance.choice(NAMES), chance.choice([0, 2]), chance.randint(1, 9)
        tx.caller = Caller(Role.AGENT, name, name, token_id=0)
        at = ago(towline, hours * 3_600)
        record_many(tx, [SpendRecord(id=f"r{number}", usd=usd, at=at, provider="anthropic", model=SONNET)])
        booked.append((name, hours, usd * 10**9))

    def compare(tx):
        for series in ("fleet", "agent:claude", "agent:codex", "models:sonnet"):
            names = [name for name in NAMES if name in series] or NAMES
            for since, until, hours in ((tx.now - HOUR, sums.FOREVER, 0), (0, tx.now - HOUR, 2)):
                expected = sum(nanos for name, age, nanos in booked if name in names and age == hours)
                assert sums.totals(tx, series, since, until).amount == expected

    def work(tx):
        for number in range(12):
            with suppress(Invalid), tx.savepoint():
                book(tx, number)
                compare(tx)
                if chance.random() < 0.3:
                    booked.pop()
                    raise Invalid("no")
            compare(tx)

    towline.write(work)
    towline.read(compare)


def test_a_budget_that_is_set_in_a_commit_covers_the_rest_of_it(towline):
    def work(tx):
        before = budgets_of(tx, ["fleet"])
        set_budget(tx, SetBudget(limit_usd=5))
        return before, [budget.limit_nanos for budget in budgets_of(tx, ["fleet"])]

    assert towline.write(work) == ([], [5 * 10**9])
