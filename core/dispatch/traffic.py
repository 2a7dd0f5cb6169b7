"""Keeps one noisy caller from starving the rest, and the number of waiters bounded."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from towline.core.base.caller import Caller
from towline.core.base.errors import RateLimited, Unavailable
from towline.core.store.backlog import Quota, QuotaKey, quota_key
from towline.core.store.config import Limits

log = structlog.get_logger()


class Traffic:
    def __init__(self, limits: Limits, room_for_waiters: int) -> None:
        if room_for_waiters < limits.waiters:
            log.warning(
                "The limit of open files leaves room for fewer waiting calls than limits.waiters. "
                "Raise it with `ulimit -Hn`, or systemd's LimitNOFILE",
                room=room_for_waiters,
            )
            limits = limits.model_copy(update={"waiters": room_for_waiters})
        self._limits = limits
        self._second = 0
        self._this_second: dict[str, int] = {}
        self._tokens_this_second: dict[QuotaKey, int] = {}
        self._in_flight: dict[str, int] = {}
        self._waiting = Quota(limits.waiters)

    @property
    def waiters(self) -> int:
        return self._waiting.taken

    def enter(self, caller: Caller) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._this_second, self._tokens_this_second = second, {}, {}
        started = self._this_second[caller.id] = self._this_second.get(caller.id, 0) + 1
        running = self._in_flight.get(caller.id, 0)
        if started > self._limits.requests_per_second:
            raise RateLimited(
                f"The limit is {self._limits.requests_per_second} requests a second. Slow down."
            )
        if running >= self._limits.calls_in_flight:
            raise RateLimited(f"The limit is {running} calls at once. Wait for one to finish.")
        # Counted last, so that what one identity was refused does not count against its siblings.
        key = quota_key(caller)
        together = self._tokens_this_second[key] = self._tokens_this_second.get(key, 0) + 1
        if together > (most := self._limits.token_requests_per_second):
            raise RateLimited(f"The limit is {most} requests a second for one token. Slow down.")
        self._in_flight[caller.id] = running + 1

    def leave(self, caller: Caller) -> None:
        if running := self._in_flight.pop(caller.id) - 1:
            self._in_flight[caller.id] = running

    @contextmanager
    def waiting(self, caller: Caller, *, is_idle: bool) -> Iterator[None]:
        """Hooks call as their token, so its idle sessions must not use up the calls of those at work."""
        if self.waiters >= self._limits.waiters:
            raise Unavailable(f"The server's limit of {self.waiters} waiting calls is reached. Try again.")
        if not self._waiting.has_room(key := quota_key(caller)):
            raise RateLimited(
                f"This token has its share of the server's limit of {self._limits.waiters} waiting calls. "
                "Wait for one to finish."
            )
        self._waiting.take(key)
        if is_idle:
            self.leave(caller)
        try:
            yield
        finally:
            if is_idle:
                self._in_flight[caller.id] = self._in_flight.get(caller.id, 0) + 1
            self._waiting.give_back(key)
