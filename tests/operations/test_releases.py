"""The stored database of every release opens with this one."""

import pytest

from tests.fixtures import dumps
from tests.support.harness import TestClock
from towline.core.store import migrate

every_release = pytest.mark.parametrize("release", dumps.RELEASES, ids=lambda path: path.stem)


@every_release
def test_a_release_has_every_table_filled_and_loses_no_row_to_migration(release, new_site, database):
    site = new_site(database)
    dumps.load(release, site.database)
    before = dumps.contents(site.database)
    assert [table for table, rows in before.items() if not rows] == [], "see tests/fixtures/__main__.py"
    assert before == dumps.read(release)[1]
    migrate.upgrade(site.database)
    after = dumps.contents(site.database)
    for table, rows in before.items():
        kept = [{column: row[column] for column in rows[0]} for row in after[table]]
        assert [row for row in rows if row not in kept] == [], table


@every_release
def test_a_server_goes_on_from_a_release(release, new_site, database):
    site, clock = new_site(database), TestClock()
    dumps.load(release, site.database)
    clock.frozen_at = next(row["value"] for row in dumps.read(release)[1]["counters"] if row["name"] == "now")
    with site.serving(clock=clock) as towline:
        assert towline.admin("ledger.check")["status"] == "ok"
        assert towline.admin("budgets.status")["limit_usd"] == "100.00"
        assert [task["state"] for task in towline.admin("tasks.list")["tasks"]] == ["taken", "waiting"]
        newcomer = towline.agent("newcomer")
        assert "“naïve” ones too 🚀" in newcomer("threads.context")["prompt"]
        [holder] = newcomer("leases.acquire", resource="repo:api")["holders"]
        assert newcomer("leases.acquire", resource="repo:web")["fencing_token"] > holder["lease_id"]


def test_the_newest_schema_has_a_fixture():
    assert dumps.read(dumps.RELEASES[-1])[0] == migrate.revisions()[-1], "run `python -m tests.fixtures`"
