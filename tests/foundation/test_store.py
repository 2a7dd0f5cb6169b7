import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import bindparam, insert, select

from tests.support.harness import Towline
from towline.core.base.errors import CannotStart, Invalid, Unavailable
from towline.core.ledger.rows import VolumeRow
from towline.core.ledger.tables import volumes
from towline.core.store.schema import is_full_text_index, metadata
from towline.core.store.sql import Query, Sql, one_of, total, upsert
from towline.core.store.tables import kept_answers
from towline.core.store.transaction import ROWS_PER_INSERT

KEEP = Sql(
    insert(kept_answers).values(caller="100%", key=bindparam("key"), request_digest="", answer="", at=2**62)
)
KEYS = Query(select(kept_answers.c.key).order_by(kept_answers.c.key), str)


def keys(towline):
    return towline.read(lambda tx: tx.all(KEYS))


def test_a_failing_write_undoes_only_its_own_changes_and_events(towline):
    def work(key, fail=False):
        def run(tx):
            tx.emit("test.kept", key)
            tx.run(KEEP, key=key)
            if fail:
                raise Invalid("no")

        return run

    async def one_batch():
        writes = [work("a"), work("b", fail=True), work("a"), work("c")]
        return await asyncio.gather(*map(towline.server.store.write, writes), return_exceptions=True)

    assert [outcome is None for outcome in towline.run(one_batch())] == [True, False, False, True]
    assert keys(towline) == ["a", "c"]
    assert [event["subject"] for event in towline.events("test.")] == ["a", "c"]


class Panic(BaseException):
    """As a library written in Rust raises."""


@pytest.mark.parametrize(("fault", "told"), [(StopIteration, RuntimeError), (Panic, Unavailable)])
def test_a_fault_that_no_future_can_carry_is_undone_and_stops_no_later_work(towline, fault, told):
    store = towline.server.store

    def fail(tx):
        raise fault

    def write_and_fail(tx):
        tx.run(KEEP, key="undone")
        with tx.savepoint():
            fail(tx)

    async def both():
        work = store.write(write_and_fail), store.read(fail, slow=True)
        return await asyncio.wait_for(asyncio.gather(*work, return_exceptions=True), 15)

    assert list(map(type, towline.run(both()))) == [told, RuntimeError]
    towline.write(lambda tx: tx.run(KEEP, key="later"))
    assert keys(towline) == ["later"]


def test_a_savepoint_undoes_part_of_a_write(towline):
    def work(tx):
        tx.run(KEEP, key="kept")
        with pytest.raises(Invalid), tx.savepoint():
            tx.run(KEEP, key="undone")
            raise Invalid("no")

    towline.write(work)
    assert keys(towline) == ["kept"]


@pytest.mark.parametrize("count", [0, 1, ROWS_PER_INSERT, 2 * ROWS_PER_INSERT + 1])
def test_an_insert_of_tuples_keeps_every_row_and_its_rule_for_conflicts(towline, count):
    add = upsert(volumes, lambda new: {"volume": volumes.c.volume + new.volume})
    rows = [(n, 2**60 + n) for n in range(count)]
    towline.write(lambda tx: tx.insert(volumes, rows))
    towline.write(lambda tx: tx.run_tuples(add, rows))
    stored = towline.read(lambda tx: tx.all(Query(select(volumes), VolumeRow)))
    assert sorted(stored) == [(n, 2 * (2**60 + n)) for n in range(count)]


def test_list_parameters_and_totals_work_alike_on_both_databases(towline):
    towline.write(lambda tx: tx.run_many(KEEP, [{"key": key} for key in ("a", "B", "c'")]))
    chosen = Query(select(kept_answers.c.key).where(one_of(kept_answers.c.key, "keys")).order_by("key"), str)
    summed = Query(select(total(kept_answers.c.at)).where(one_of(kept_answers.c.at, "times")), int)
    assert towline.read(lambda tx: tx.all(chosen, keys=["c'", "a", "B", "z"])) == ["B", "a", "c'"]
    assert towline.read(lambda tx: tx.all(chosen, keys=[])) == []
    assert repr(towline.read(lambda tx: tx.first(summed, times=[1, 2]))) == "0"


def test_a_small_step_of_the_clock_never_takes_time_or_serials_back_even_across_a_restart(towline):
    now, serial = towline.write(lambda tx: (tx.now, tx.serial()))
    towline.advance(-100)
    towline.restart()
    later_now, later_serial = towline.write(lambda tx: (tx.now, tx.serial()))
    assert later_now >= now
    assert later_serial > serial


def test_the_migrated_schema_equals_the_declared_one(towline):
    with towline.server.store.database.engine().begin() as connection:
        options = {"include_name": lambda name, *_: not is_full_text_index(name)}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_a_newer_database_is_refused_untouched(towline):
    engine = towline.server.store.database.engine()
    towline.stop()
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(CannotStart, match="newer than this program"):
        towline.start()
    with engine.begin() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "9999"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_second_server_on_one_sqlite_file_refuses_to_start(towline):
    second = Towline(towline.settings.data_dir)
    with pytest.raises(CannotStart, match="Another Towline server"):
        second.start()
    second.close()


def test_a_counter_is_undone_with_the_work_that_changed_it(towline):
    def fail(tx):
        tx.set_counter("test", 7)
        raise Invalid("no")

    def fail_in_part(tx):
        tx.next_id("test")
        with pytest.raises(Invalid), tx.savepoint():
            fail(tx)

    async def one_batch():
        writes = [fail, fail_in_part, fail]
        await asyncio.gather(*map(towline.server.store.write, writes), return_exceptions=True)

    towline.run(one_batch())
    towline.restart()
    assert towline.read(lambda tx: tx.counter("test")) == 1
