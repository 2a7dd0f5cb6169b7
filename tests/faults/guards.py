"""Each function takes one guard out of the server process that calls it, to show that the harness notices."""

import itertools
import sqlite3
import time
from contextlib import suppress

from sqlalchemy import bindparam, select

from towline.bot import mirror, sender
from towline.core.approvals import lifecycle as approvals
from towline.core.base.clock import system_clock
from towline.core.conversation.outbox import sending
from towline.core.conversation.outbox.tables import outbox
from towline.core.conversation.rows import OutboxRow
from towline.core.dispatch import idempotency
from towline.core.leases import conflicts, granting
from towline.core.ledger.books import journal
from towline.core.ledger.throttle import alerts, balance
from towline.core.store import postgres
from towline.core.store.sql import Query
from towline.core.store.sqlite import Sqlite
from towline.core.tasks import taking

GUARDS = {}


def guard(remove):
    GUARDS[remove.__name__] = remove
    return remove


def _wrap(owner, name, wrapper):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


@guard
def commit_before_answering():
    # The background work would otherwise look before the commit, and then sleep for long.
    sender.POLL_SECONDS = mirror.POLL_SECONDS = 0.2
    due = [time.monotonic() + 1]

    def begin(original, self, cursor, *, writable, known, early):
        if cursor.connection.in_transaction:
            return system_clock(), known
        return original(self, cursor, writable=writable, known=known)

    def commit(original, *args):
        if time.monotonic() > due[0]:
            due[0] = time.monotonic() + 1
            original(*args)

    _wrap(Sqlite, "begin", begin)
    _wrap(Sqlite, "commit", commit)


@guard
def reporting_a_failed_commit():
    def commit(original, *args):
        with suppress(sqlite3.OperationalError):
            original(*args)

    _wrap(Sqlite, "commit", commit)


@guard
def idempotency_keys():
    idempotency.run_once = lambda operation, lookup, tx, args: operation(tx, args)


@guard
def lease_conflicts():
    conflicts.ConflictFinder.holders = lambda self, request: []


@guard
def stored_fencing_tokens():
    counter = itertools.count(1)

    def granted(original, *args, **options):
        return original(*args, **options).model_copy(update={"fencing_token": next(counter)})

    _wrap(granting, "_granted", granted)


@guard
def one_writer_among_replicas():
    postgres._BEGIN[True] = ["BEGIN"]


@guard
def task_claims():
    taking.save = lambda tx, task, **changes: task._replace(**changes)


@guard
def journalling_every_move():
    _wrap(journal, "post", lambda original, tx, kind, *rest: kind == "draw" or original(tx, kind, *rest))


@guard
def holds_against_the_budget():
    balance.held_in = lambda *args: 0


@guard
def remembering_alerts():
    def review(original, tx, stands, **options):
        stands.budget = stands.budget._replace(state="none")
        original(tx, stands, **options)

    _wrap(alerts, "review", review)


@guard
def looking_before_resending():
    def prepare(original, tx, entry):
        return original(tx, entry._replace(attempted_at=None))

    _wrap(sending, "_prepare", prepare)


@guard
def outbox_order():
    c = outbox.c
    waiting = select(outbox).where(c.channel == bindparam("channel"))
    sending._FIRST = Query(waiting.order_by(c.message_id != c.thread_id, c.id.desc()).limit(1), OutboxRow)


@guard
def refusing_a_second_answer():
    _wrap(approvals, "find", lambda original, *args: original(*args)._replace(state="open"))
