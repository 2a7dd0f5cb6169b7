"""One run: rounds of faults, each with a kill or several, and then the checks."""

import itertools
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from random import Random

from tests.faults.checks import CHECKS
from tests.faults.clients import Fleet
from tests.faults.faults import ANYWHERE, ON_POSTGRES
from tests.faults.rig import Rig, Stuck, wait_until

SETTLE_SECONDS = 30
"""How long Slack and the mirror have to come right once nothing is queued."""
DRAIN_SECONDS = 600
FAULTS = ANYWHERE | ON_POSTGRES
COUNTED = {
    "leases granted": ("leases.acquire", "granted"),
    "posts": ("messages.post", "ok"),
    "spend records": ("spend.record", None),
    "tasks taken": ("tasks.take", "taken"),
    "takes throttled": ("tasks.take", "throttled"),
    "approvals answered or refused": ("approvals.answer", None),
    "budget changes": ("budgets.set", None),
}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    traffic: dict = field(default_factory=dict)
    violations: dict = field(default_factory=dict)


def run(database, folder, kills, seed, faults=None, without=None, settle_seconds=SETTLE_SECONDS):
    """The seed fixes the faults and each client's choices. How they interleave is up to the machine."""
    report, random = Report(), Random(seed)
    with Rig(database, folder) as rig, closing(Fleet(rig, seed)) as fleet:
        if without:
            rig.without = without
            for replica in rig.replicas:
                replica.kill()
            rig.start_the_dead()
        names = list(faults or (FAULTS if rig.cluster else ANYWHERE))
        # Dealt like cards, so that even a short run meets every fault.
        deck = (name for _ in itertools.count() for name in random.sample(names, len(names)))
        fleet.start()
        try:
            while left := kills - report.faults["kill -9"]:
                victims = random.sample(rig.replicas, min(left, random.randint(1, len(rig.replicas))))
                _round(rig, fleet, random, {next(deck), next(deck)}, victims, report.faults)
            _calm(rig, fleet)
        except Stuck as error:
            report.violations = {"recovery": [str(error), *CHECKS["no_unexpected_failure"](fleet)]}
            return report
        report.traffic = _traffic(fleet)

        def is_clean():
            found = {name: list(check(fleet)) for name, check in CHECKS.items()}
            report.violations = {name: each for name, each in found.items() if each}
            return not report.violations or time.sleep(0.5)

        with suppress(Stuck):
            wait_until(is_clean, "Slack to come right", settle_seconds)
    return report


def _round(rig, fleet, random, names, victims, counts):
    fleet.make_progress()
    amid_the_faults = random.random() < 0.5
    with ExitStack() as faults:
        # In the order of their definition: PostgreSQL is stopped last.
        for name in filter(names.__contains__, FAULTS):
            faults.enter_context(FAULTS[name](rig, random))
            counts[name] += 1
        time.sleep(random.uniform(0.2, 0.8))
        for victim in victims if amid_the_faults else ():
            victim.kill()
    if not amid_the_faults:
        # So that recovery owes nothing to a restart.
        for replica in rig.replicas:
            wait_until(replica.is_ready, "a server to recover by itself")
        fleet.make_progress()
        for victim in victims:
            victim.kill()
    counts["kill -9"] += len(victims)
    rig.start_the_dead()


def _calm(rig, fleet):
    fleet.make_progress()
    fleet.finish()
    rig.slack.heal()
    rig.slack.land_late()
    rig.slack.release_events()
    waiting = "SELECT id FROM outbox UNION ALL SELECT id FROM arrivals LIMIT 1"
    wait_until(lambda: not rig.rows(waiting) or time.sleep(0.2), "the outbox to empty", DRAIN_SECONDS)


def _traffic(fleet):
    rig = fleet.rig
    return {
        "requests answered": len(fleet.history),
        **{name: len(fleet.answered(*which)) for name, which in COUNTED.items()},
        "messages typed in Slack": len(fleet.said),
        "retries after no answer": fleet.retries["no answer"],
        "retries after a 503": fleet.retries["503"],
        "answers dropped on their way to a client": sum(each.door.lost_answers for each in rig.replicas),
        "COMMIT answers dropped": rig.line.lost_answers if rig.cluster else 0,
        "posts that landed twice and were deleted": sum(
            call.outcome == "ok" for call in rig.slack.calls("chat.delete")
        ),
    }
