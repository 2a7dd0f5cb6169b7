"""Scopes and times in the ledger's notices and refusals."""

from towline.core.base.clock import DAY, to_datetime
from towline.core.base.sentence import Sentence, SentenceField
from towline.core.base.units import spell_duration
from towline.core.ledger.books.names import names_of
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.scopes import FLEET, split
from towline.core.store.transaction import Tx


def scope_words(scope: str) -> Sentence:
    kind, key = split(scope)
    return Sentence("the fleet" if scope == FLEET else f"{kind} {key}")


def budget_scope_words(tx: Tx, scope: str) -> Sentence:
    """A budget's scope can also be a person, who is called by their name."""
    kind, key = split(scope)
    if kind == "owner" and key.isalnum():
        return Sentence("owner ", SentenceField("person", key, names_of(tx, kind, [key])[key]))
    return scope_words(scope)


def moment_words(tx: Tx, at: int, preposition: str = "") -> Sentence:
    """A time to come. The `preposition` is for plain text only, since Slack's form of a time has its own."""
    moment = to_datetime(at)
    local = moment.astimezone(tx.config[LedgerConfig].spend.time_zone)
    day = f" on {local:%Y-%m-%d}" if at - tx.now >= DAY else ""
    time = SentenceField("time", moment.isoformat(), f"{preposition} {local:%H:%M:%S %Z}{day}".lstrip())
    return Sentence(time, f" (in {spell_duration(at - tx.now)})")
