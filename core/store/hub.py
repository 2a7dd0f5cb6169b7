"""Wakes waiting tasks when a commit touches a topic they follow."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

EVERYTHING = "*"


class Hub:
    def __init__(self) -> None:
        self.followers: dict[str, set[asyncio.Event]] = {}
        self.published = 0

    def publish(self, topics: Iterable[str]) -> None:
        self.published += 1
        for topic in topics:
            for follower in self.followers.get(topic, ()):
                follower.set()

    @contextmanager
    def subscribe(self, *topics: str) -> Iterator["Subscription"]:
        subscription = Subscription(self)
        subscription.follow((EVERYTHING, *topics))
        try:
            yield subscription
        finally:
            subscription.close()


class Subscription:
    """Remembers a wake-up that comes while its owner is busy. Wake-ups may be spurious."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._topics: set[str] = set()
        self._woken = asyncio.Event()

    def follow(self, topics: Iterable[str], since: int | None = None) -> None:
        """Add topics. If anything was published after `since`, a new topic may have been missed: wake."""
        for topic in set(topics) - self._topics:
            self._topics.add(topic)
            self._hub.followers.setdefault(topic, set()).add(self._woken)
            if since is not None and since != self._hub.published:
                self._woken.set()

    async def wait(self, timeout_seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._woken.wait()
        self._woken.clear()

    def close(self) -> None:
        for topic in self._topics:
            followers = self._hub.followers[topic]
            followers.remove(self._woken)
            if not followers:
                del self._hub.followers[topic]
