"""Lets an import leave out the files that it has read before, for as long as the ledger holds their spend."""

from sqlalchemy import bindparam, select

from towline.core.base.models import Id, Input, Output
from towline.core.ledger.spend.record import REPORTERS
from towline.core.registry import write
from towline.core.store.sql import Query
from towline.core.store.tables import events
from towline.core.store.transaction import Tx

MARKED = "spend.import_marked"

_FIND = Query(
    select(events.c.id)
    .where(events.c.kind == MARKED, events.c.id > bindparam("mark"), events.c.subject == bindparam("subject"))
    .limit(1),
    int,
)


class MarkImport(Input):
    previous: Id | None = None
    """A mark from an earlier call."""


class ImportMark(Output):
    mark: int
    continues: bool
    """The ledger still holds all that it held at `previous`. Not so after a restore to before that."""


@write("spend.mark_import", REPORTERS)
def mark_import(tx: Tx, args: MarkImport) -> ImportMark:
    """Mark this point in the ledger's history, and say whether an earlier mark is part of that history."""
    found = args.previous and tx.first(_FIND, mark=args.previous, subject=str(args.previous))
    mark = tx.serial()
    tx.emit(MARKED, str(mark))
    return ImportMark(mark=mark, continues=bool(found))
