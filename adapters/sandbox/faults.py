"""Rate limits, and the ways in which a call or an event can be made to go wrong."""

import time
from dataclasses import dataclass
from typing import Literal

CallFault = Literal["rate_limited", "server_error", "error", "slow", "reset", "drop", "late"]
EventFault = Literal["lost", "doubled", "held"]


@dataclass
class Fault:
    target: str
    """A method, an event type, or `*`."""
    kind: CallFault | EventFault
    times: float
    seconds: float = 1
    error: str = "internal_error"


class Faults(list[Fault]):
    def take(self, target: str) -> Fault | None:
        for fault in self:
            if fault.target in (target, "*") and fault.times > 0:
                fault.times -= 1
                return fault
        return None


@dataclass(frozen=True)
class Tier:
    per_minute: float
    burst: float


TIER_1 = Tier(1, 10)
TIER_2 = Tier(20, 20)
TIER_3 = Tier(50, 50)
TIER_4 = Tier(100, 100)
POSTING = Tier(60, 5)
"""For each channel."""
GENEROUS = Tier(600, 600)


class RateLimits:
    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, key: str, tier: Tier, speed: float) -> float:
        """Count a call and return 0, or return the seconds until one is allowed."""
        now, per_second = time.monotonic(), tier.per_minute * speed / 60
        left, then = self._buckets.get(key, (tier.burst * speed, now))
        left = min(tier.burst * speed, left + (now - then) * per_second)
        if left < 1:
            return (1 - left) / per_second
        self._buckets[key] = (left - 1, now)
        return 0
