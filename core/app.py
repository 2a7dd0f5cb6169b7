"""Puts the areas together: what each declares, what they share, and the few calls that go up a layer."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from towline.core.approvals import answering, asking, parking, task_limits, typed_answers
from towline.core.approvals import lifecycle as approval_lifecycle
from towline.core.base.clock import Clock
from towline.core.base.config import Config
from towline.core.base.services import Services
from towline.core.conflicts import operations as conflict_operations
from towline.core.conflicts import shell_writes
from towline.core.conversation import blocked_agents, slack_cache
from towline.core.conversation.callbacks import ConversationCallbacks
from towline.core.conversation.inbox import operations as inbox_operations
from towline.core.conversation.inbox import receipts
from towline.core.conversation.outbox import operations as outbox_operations
from towline.core.conversation.outbox.connection import SlackConnection
from towline.core.conversation.threads import file_operations, retention
from towline.core.conversation.threads import operations as thread_operations
from towline.core.dispatch import idempotency, upkeep
from towline.core.gateway import settling
from towline.core.hooks import operations as hook_operations
from towline.core.hooks import sessions as hook_sessions
from towline.core.hooks import stops
from towline.core.hooks.turns import turn_facts
from towline.core.identity import agents, sessions, tokens
from towline.core.identity.callbacks import IdentityCallbacks
from towline.core.leases import ending, settled
from towline.core.leases import operations as lease_operations
from towline.core.leases.priority import priority_of
from towline.core.ledger import digest
from towline.core.ledger.books import check, entries, import_marks, reports, sums, totals
from towline.core.ledger.books.names import name_of_person
from towline.core.ledger.callbacks import LedgerCallbacks
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.spend import corrections, plans, price_updates, record
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.throttle import alerts, budgets, fail_open, forecast, gate, overrides
from towline.core.ledger.throttle.fail_open import GateMonitor
from towline.core.memory import decisions, indexing, searching
from towline.core.overview import audit, events, present, rollups, stats, task_cards, timeline
from towline.core.query.service import attachments, recurring_tasks, schedules
from towline.core.query.service import operations as query_operations
from towline.core.query.service.interpreter import Interpreter
from towline.core.query.service.process import EngineProcess
from towline.core.registry import Registry
from towline.core.search import index as search_index
from towline.core.store.database import Database
from towline.core.store.store import Store
from towline.core.store.transaction import Tx
from towline.core.tasks import follow_ups, interruptions, lifecycle, moving, projects, workers
from towline.core.tasks import operations as task_operations
from towline.core.tasks.callbacks import TaskCallbacks
from towline.core.tasks.dependencies import agent_went_idle
from towline.core.tasks.views import titles

AREAS = {
    "identity": (tokens, agents, sessions),
    "dispatch": (idempotency, upkeep),
    "search": (search_index,),
    "conversation": (
        thread_operations,
        file_operations,
        inbox_operations,
        receipts,
        outbox_operations,
        retention,
        blocked_agents,
        slack_cache,
    ),
    "leases": (lease_operations, ending, settled),
    "ledger/books": (entries, reports, totals, sums, check, digest, import_marks),
    "ledger/spend": (record, corrections, plans, price_updates),
    "ledger/throttle": (budgets, gate, overrides, alerts, forecast, fail_open),
    "tasks": (task_operations, lifecycle, interruptions, follow_ups, projects, workers),
    "approvals": (asking, answering, parking, approval_lifecycle),
    "conflicts": (conflict_operations, shell_writes),
    "memory": (searching, indexing, decisions),
    "hooks": (hook_operations, hook_sessions, stops),
    "gateway": (settling,),
    "overview": (present, stats, timeline, audit, events, rollups, task_cards),
    "query": (query_operations, attachments, schedules, recurring_tasks),
}
"""The modules of each area that declare operations or periodic tasks."""

registry = Registry(module for modules in AREAS.values() for module in modules)


def _move_to_channel(tx: Tx, old: str, new: str) -> None:
    moving.move_to_channel(tx, old, new)
    decisions.move_to_channel(tx, old, new)
    schedules.move_to_channel(tx, old, new)


@asynccontextmanager
async def open_store(database: Database, config: Config, clock: Clock | None = None) -> AsyncIterator[Store]:
    """Open the database, with everything that operations expect to find in `services`."""

    def now() -> int:
        return store.estimate_now()

    store: Store
    engine = EngineProcess(database, config, now)
    services = Services(
        IdentityCallbacks(
            agents_were_seen=lifecycle.extend_claims,
            agent_went_idle=agent_went_idle,
            agent_stopped=stops.finish_stop,
            turn_facts=turn_facts,
            priority_of=priority_of,
            name_of_person=name_of_person,
        ),
        ConversationCallbacks(
            task_in_hand=lifecycle.task_in_hand,
            answer_by_reply=typed_answers.answer_by_reply,
            channel_moved=_move_to_channel,
        ),
        LedgerCallbacks(task_titles=titles),
        TaskCallbacks(
            ask_to_go_on=task_limits.ask_maker,
            show_card=task_cards.show_card,
            park=parking.park_with_approvals,
            withdraw_questions=parking.withdraw_questions,
        ),
        SlackConnection(),
        GateMonitor(),
        PriceBook(config[LedgerConfig]),
        engine,
        Interpreter(),
    )
    async with Store.open(database, config, services, clock) as store, aclosing(engine):
        yield store
