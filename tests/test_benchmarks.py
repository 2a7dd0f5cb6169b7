import pytest

from benchmarks import fleet, interfaces, servers, tour
from tests.support.outside import require
from tests.support.postgres import find_binaries
from towline.core.app import registry


@pytest.mark.slow
async def test_the_timings_cover_every_operation(monkeypatch, tmp_path):
    require(find_binaries(), "PostgreSQL")
    monkeypatch.setattr(servers, "SCRATCH", tmp_path)
    monkeypatch.setattr(interfaces, "REPEATS", 1)
    async with fleet.installations([fleet.SMALL]) as places:
        timed = {work for _, work in await interfaces.time_all(places[0])}
    assert set(registry.operations) - timed == tour.ONLY_IN_SLACK | tour.WAIT_FOR_OTHERS
