from collections import Counter
from contextlib import closing
from random import Random
from threading import Thread

import pytest

from tests.faults import runaway
from tests.faults.clients import Client, Fleet
from tests.faults.faults import ANYWHERE
from tests.faults.rig import Rig
from tests.faults.run import FAULTS, _round
from tests.support.outside import require
from tests.support.postgres import find_binaries

pytestmark = pytest.mark.slow


class RunawayFleet(Fleet):
    """The runaway alone, in place of the usual clients."""

    def __init__(self, rig, seed):
        super().__init__(rig, seed)
        self.halts, self.budget_keeper = 0, Client(self, "keeper")
        client = Client(self, "r0", self.admin("tokens.create", name="runaway")["token"])
        client.headers["Towline-Agent"] = client("agents.register", host="rig", session="r0")["identity"]
        self._threads = [Thread(target=self._run, args=(runaway.run_away, client), daemon=True)]


def test_a_runaway_is_halted_and_resumed_once_each_time_through_every_fault(database, tmp_path):
    require(database == "sqlite" or find_binaries(), "PostgreSQL")
    random = Random(1)
    with Rig(database, tmp_path) as rig, closing(RunawayFleet(rig, 1)) as fleet:
        fleet.start()
        names = [name for name in (FAULTS if rig.cluster else ANYWHERE) if not name.startswith("slack")]
        for pair in zip(names[::2], [*names[1::2], names[0]], strict=False):
            _round(rig, fleet, random, set(pair), [random.choice(rig.replicas)], Counter())
            assert fleet.failures == []
        fleet.finish()
        assert list(runaway.violations(fleet)) == []
        assert fleet.halts >= len(names) // 2
