"""What the budgets say to work that is already running, before each of its steps."""

from typing import Literal, NamedTuple

from sqlalchemy import bindparam, select

from towline.core.base.units import nanos_as_dollars
from towline.core.ledger.books.last_models import last_model
from towline.core.ledger.scopes import calling_party
from towline.core.ledger.tables import announced
from towline.core.ledger.throttle import overrides
from towline.core.ledger.throttle.alerts import resume_words, spent_words, wrap_up_key
from towline.core.ledger.throttle.balance import Balance, budgets_for_models, budgets_of, last_to_resume
from towline.core.ledger.throttle.fail_open import guarded
from towline.core.ledger.throttle.gate import running
from towline.core.store.sql import Query, upsert
from towline.core.store.transaction import Tx

_WAS_TOLD = Query(select(announced.c.key).where(announced.c.key == bindparam("key")), str)
_TELL = upsert(announced)


class StepVerdict(NamedTuple):
    action: Literal["go_on", "wrap_up", "halt"]
    reason: str = ""
    """For the model at `wrap_up`. For the model and its person at `halt`."""
    near_cap: bool = False
    """A budget has reached its warning, so the next response may be the one that matters."""


GO_ON = StepVerdict("go_on")


def check_budgets(tx: Tx, subagent: str | None = None, *, may_warn: bool = True) -> StepVerdict:
    """This notes who has been told to wrap up. Without `may_warn` nobody is, and it only reads."""
    return guarded(tx, lambda: _check(tx, subagent, may_warn)) or GO_ON


def _check(tx: Tx, subagent: str | None, may_warn: bool) -> StepVerdict:
    party = calling_party(tx)
    if budgets_for_models(tx):
        party = party._replace(model=last_model(tx, party.identity))
    tasks, scopes = running(tx, party)
    balances = [Balance(tx, budget, tasks) for budget in budgets_of(tx, scopes)]
    capped = [balance for balance in balances if balance.state == "cap"]
    in_force = {row.kind for row in overrides.in_force(tx, party, tasks)} if capped else set()
    if "bypass" in in_force:
        return GO_ON

    if past := [balance for balance in capped if balance.is_past_stop]:
        lead = "There is room again" if "pause" in in_force else "Work resumes"
        resumes = resume_words(tx, last_to_resume(capped), lead)
        return StepVerdict(
            "halt",
            f"The budget is used up, so work is halted: {spent_words(past[0])}. {resumes}",
        )

    for balance in capped if may_warn else ():
        key = f"{wrap_up_key(balance.budget)}{tx.caller.id} {subagent or ''}"
        if not tx.first(_WAS_TOLD, key=key):
            tx.run(_TELL, key=key)
            return StepVerdict("wrap_up", _wrap_up_words(balance), near_cap=True)
    return StepVerdict("go_on", near_cap=any(balance.state != "none" for balance in balances))


def _wrap_up_words(balance: Balance) -> str:
    stop = balance.stop_nanos
    halt = "" if stop is None else f" Running work is halted at {nanos_as_dollars(stop)}."
    return (
        f"The budget is used up: {spent_words(balance)}. Wrap up now: leave your work in a safe state, "
        f"say what is left to do, and start nothing new.{halt}"
    )
