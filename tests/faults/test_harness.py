import pytest

from tests.faults.faults import ANYWHERE
from tests.faults.guards import GUARDS
from tests.faults.run import FAULTS, run
from tests.support.outside import require
from tests.support.postgres import find_binaries

pytestmark = pytest.mark.slow

CAUGHT = {
    "commit_before_answering": ("sqlite", "clock_forward", "no_write_lost_or_doubled"),
    "reporting_a_failed_commit": ("sqlite", "disk_full", "no_write_lost_or_doubled"),
    "idempotency_keys": ("sqlite", "client_connections_cut", "no_write_lost_or_doubled"),
    "lease_conflicts": ("sqlite", "clock_back", "no_overlapping_holders"),
    "stored_fencing_tokens": ("sqlite", "clock_back", "fencing_tokens_only_grow"),
    "one_writer_among_replicas": ("postgres", "clock_forward", None),
    "task_claims": ("sqlite", "clock_forward", "one_taker_per_task"),
    "refusing_a_second_answer": ("sqlite", "client_connections_cut", "one_answer_per_approval"),
    "journalling_every_move": ("sqlite", "clock_forward", "books_balance"),
    "holds_against_the_budget": ("sqlite", "clock_forward", "no_admission_past_the_cap"),
    "remembering_alerts": ("sqlite", "clock_forward", "one_alert_per_change"),
    "looking_before_resending": ("sqlite", "slack_failing", "each_message_in_slack_once"),
    "outbox_order": ("sqlite", "slack_absent", "messages_in_order"),
}
"""For each guard: where, under which fault, and by which check. Racing writers may break any promise."""
SEEDS = range(1, 6)
"""Whether a fault lands on the unguarded spot is a matter of timing, so several runs may be needed."""


def test_a_short_run_meets_every_fault_and_breaks_no_promise(database, tmp_path):
    require(database == "sqlite" or find_binaries(), "PostgreSQL")
    report = run(database, tmp_path, kills={"sqlite": 5, "postgres": 18}[database], seed=1)
    assert report.violations == {}
    assert set(report.faults) == {"kill -9", *(ANYWHERE if database == "sqlite" else FAULTS)}
    assert all(report.traffic[name] for name in ("leases granted", "posts", "spend records", "tasks taken"))


@pytest.mark.parametrize("guard", GUARDS)
def test_the_harness_catches_a_server_without(guard, tmp_path_factory):
    database, fault, check = CAUGHT[guard]
    require(database == "sqlite" or find_binaries(), "PostgreSQL")

    def is_caught(seed):
        folder = tmp_path_factory.mktemp("run")
        found = run(database, folder, 2, seed, faults=[fault], without=guard, settle_seconds=0).violations
        return check in found if check else bool(found.keys() - {"slack_mirrored_once"})

    assert any(map(is_caught, SEEDS))
