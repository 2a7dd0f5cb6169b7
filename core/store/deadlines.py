"""The stored times that move when the clock is set back, so that each has as long to run as it had.

They say when something ends or falls due, or since when a state has lasted. The dates of what happened stay
as they were recorded. `tests/operations/test_clock.py` fails for a new column that is neither.
"""

COLUMNS = (
    "agents.last_seen_at",
    "agents.state_since",
    "agents.turn_started_at",
    "agents.unannounced_since",
    "approvals.expires_at",
    "approvals.post_at",
    "dashboard_logins.expires_at",
    "gateway_reservations.expires_at",
    "leases.expires_at",
    "leases.since",
    "ledger_budgets.forecast_said_at",
    "ledger_budgets.waiting_said_at",
    "ledger_overrides.since",
    "ledger_overrides.until",
    "ledger_promises.held_since",
    "ledger_promises.held_until",
    "outbox_sender.until",
    "query_schedules.next_at",
    "slack_memos.at",
    "slack_requests.held_until",
    "task_cards.checked_at",
    "tasks.claim_expires_at",
)

ORDERS = ("leases.turn", "outbox.paced", "outbox.turn")
"""Columns that put rows in order. An order holds only if all of it moves, its past values too."""

COUNTERS = ("blocked_summary", "budget_fault_reported_at", "card_edited_at", "digest_posted_for")
