"""Random task lives, duplicates and clock moves, against sums worked out the naive way."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.ledger.support import HOURS, assert_balanced, micros, step, task
from towline.core.base.clock import DAY, SECOND, to_datetime, to_micros

BUDGETS = {
    ("fleet", 5 * HOURS): 60,
    ("fleet", "day"): 75,
    ("agent:a", 90): 20,
    ("agent:a", "month"): 70,
    ("project:api", 31 * 24 * HOURS): 90,
}
SPANS = (0.000_001, 1, 59, 90, HOURS, 5 * HOURS, 25 * HOURS, 33 * 24 * HOURS)


def named(budget):
    scope, window = budget
    return {"scope": scope, "period" if isinstance(window, str) else "window_seconds": window}


def start(window, now):
    if isinstance(window, int):
        return now - window * SECOND + 1
    midnight = to_datetime(now).replace(hour=0, minute=0, second=0, microsecond=0)
    return to_micros(midnight if window == "day" else midnight.replace(day=1))


class Model:
    def __init__(self):
        self.spend, self.holds = {}, {}

    def spent(self, scope, since, until=2**62):
        return sum(usd for at, usd, scopes in self.spend.values() if since <= at < until and scope in scopes)

    def window(self, budget, now):
        return self.spent(budget[0], start(budget[1], now))

    def must_halt(self, scopes, now):
        return any(
            self.window(budget, now) * 10 >= limit * 11
            for budget, limit in BUDGETS.items()
            if budget[0] in scopes
        )

    def held(self, scope, now):
        return sum(
            hold["left"] for hold in self.holds.values() if hold["until"] > now and scope in hold["scopes"]
        )

    def fits(self, scopes, estimate, now):
        return all(
            self.window(budget, now) < limit
            and self.window(budget, now) + self.held(budget[0], now) + estimate <= limit
            for budget, limit in BUDGETS.items()
            if budget[0] in scopes
        )

    def fits_at(self, scopes, estimate, now):
        windows = [window for _, window in BUDGETS if isinstance(window, int)]
        moments = {at + window * SECOND for at, _, _ in self.spend.values() for window in windows}
        moments |= {start("day", now) + days * DAY for days in range(1, 33)}
        moments |= {hold["until"] for hold in self.holds.values()}
        return next((at for at in sorted(moments) if at > now and self.fits(scopes, estimate, at)), None)


@pytest.mark.parametrize("seed", range(2))
def test_the_books_balance_and_the_window_equals_a_naive_sum(towline, seed):
    chance, model = random.Random(seed), Model()
    towline.clock.freeze()
    # So that the calendar's periods end at the same steps on every day that this runs.
    towline.advance((to_micros(datetime(2040, 1, 30, 20, tzinfo=UTC)) - towline.clock()) // SECOND)
    for budget, limit in BUDGETS.items():
        towline.admin("budgets.set", **named(budget), limit_usd=str(limit))
    open_tasks, halts = {}, 0

    def new_agent(name):
        """A new identity each time, so that no call extends an earlier claim."""
        project = "api" if name == "a" else "web"
        return towline.agent(name, project=project), {"fleet", f"agent:{name}", f"project:{project}"}

    reporters = {name: new_agent(name) for name in "ab"}
    for number in range(110):
        now, action, name = towline.clock(), chance.random(), chance.choice("ab")
        live = [task_id for task_id, hold in model.holds.items() if hold["until"] > now]
        if action < 0.4:
            key, usd = f"{name}{chance.randrange(number + 1)}", Decimal(chance.randrange(1, 1_500)) / 100
            at = now - round(chance.choice((0, 0, *SPANS)) * chance.choice((1, chance.random())) * SECOND)
            mine = [task_id for task_id in live if f"agent:{name}" in model.holds[task_id]["scopes"]]
            task_id = mine[0] if mine and key not in model.spend else None
            agent, scopes = reporters[name]
            if key in model.spend:
                usd = min(usd, model.spend[key][1]) if model.spend[key][2] >= {"task"} else usd
                at = model.spend[key][0]
            agent("spend.record", id=key, usd=str(usd), at=to_datetime(at).isoformat(), task_id=task_id)
            first_at, before, scopes = model.spend.get(
                key, (at, 0, scopes | ({"task"} if task_id else set()))
            )
            model.spend[key] = first_at, max(before, usd), scopes
            if task_id and at >= model.holds[task_id]["since"]:
                model.holds[task_id]["left"] = max(0, model.holds[task_id]["left"] - usd)
        elif action < 0.65:
            estimate, ttl = chance.randrange(1, 25), chance.choice((60, 600, HOURS))
            task_id, (agent, scopes) = task(towline, estimate), new_agent(name)
            open_tasks[task_id] = agent
            answer = agent("tasks.take", task_id=task_id, ttl_seconds=ttl)
            assert (answer["status"] == "taken") == model.fits(scopes, estimate, now)
            if answer["status"] == "taken":
                model.holds[task_id] = {
                    "left": estimate,
                    "since": now,
                    "until": now + ttl * SECOND,
                    "scopes": scopes,
                }
                if chance.random() < 0.35:
                    # A runaway spends up to a budget's stop, or a cent short of it.
                    budget = chance.choice([budget for budget in BUDGETS if budget[0] in scopes])
                    usd = BUDGETS[budget] * Decimal("1.1") - model.window(budget, now)
                    usd -= chance.choice((0, 0, Decimal("0.01")))
                    agent("spend.record", id=f"runaway{number}", usd=str(usd))
                    model.spend[f"runaway{number}"] = now, usd, scopes | {"task"}
                    model.holds[task_id]["left"] = max(0, estimate - usd)
            else:
                assert (answer["resumes_at"] and micros(answer["resumes_at"])) == model.fits_at(
                    scopes, estimate, now
                )
        elif action < 0.75 and live:
            task_id = chance.choice(live)
            ending, more = chance.choice(
                (("done", {}), ("fail", {"reason": "x"}), ("hand_back", {}), ("cancel", {}))
            )
            (towline.admin if ending == "cancel" else open_tasks[task_id])(
                f"tasks.{ending}", task_id=task_id, **more
            )
            del model.holds[task_id]
        else:
            towline.advance(chance.choices(SPANS, (3, 3, 4, 4, 3, 2, 1, 0.5))[0])
            if chance.random() < 0.2:
                towline.tick()

        now, budget = towline.clock(), chance.choice(list(BUDGETS))
        for task_id, hold in list(model.holds.items()):
            if hold["until"] > now:
                is_halted = step(towline, open_tasks[task_id]).action == "halt"
                assert is_halted == model.must_halt(hold["scopes"], now)
                if is_halted:
                    assert towline.admin("tasks.get", task_id=task_id)["state"] == "halted"
                    del model.holds[task_id]
                    halts += 1
        standing = towline.admin("budgets.status", **named(budget))
        assert Decimal(standing["spent_usd"]) == model.window(budget, now)
        assert Decimal(standing["held_usd"]) == model.held(budget[0], now)
        moments = [now, *(at + chance.choice((0, 1)) for at, _, _ in model.spend.values())]
        since, until = sorted(chance.choices(moments, k=2))
        period = {"since": to_datetime(since).isoformat(), "until": to_datetime(until).isoformat()}
        report = towline.admin(
            "spend.report", **period, **chance.choice(({}, {"project": "api"}, {"agent": "a"}))
        )
        assert sum(Decimal(row["usd"]) for row in report["rows"] if row["key"] == "a") == model.spent(
            "agent:a", since, until
        )
    assert halts
    assert assert_balanced(towline)["spend"] == model.spent("fleet", 0)
