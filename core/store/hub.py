"""Wakes waiting tasks when a commit touches a topic they follow."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

EVERYTHING = "*"
COMMITS_REMEMBERED = 64


class Hub:
    def __init__(self) -> None:
        self.followers: dict[str, set[asyncio.Event]] = {}
        self.published = 0
        self._latest: deque[frozenset[str]] = deque(maxlen=COMMITS_REMEMBERED)

    def publish(self, topics: Iterable[str]) -> None:
        self.published += 1
        self._latest.appendleft(frozenset(topics))
        for topic in self._latest[0]:
            if topic in self.followers:
                for follower in self.followers[topic]:
                    follower.set()

    def may_have_published(self, topic: str, since: int) -> bool:
        count = self.published - since
        return count > COMMITS_REMEMBERED or any(topic in topics for topics in islice(self._latest, count))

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
        """Add topics. Wake if a new one was published after `since`, and so was missed."""
        for topic in set(topics) - self._topics:
            self._topics.add(topic)
            self._hub.followers.setdefault(topic, set()).add(self._woken)
            if since is not None and self._hub.may_have_published(topic, since):
                self._woken.set()

    async def wait(self, timeout_seconds: float | None = None) -> bool:
        """Return whether it was woken before the time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._woken.wait()
        was_woken = self._woken.is_set()
        self._woken.clear()
        return was_woken

    def close(self) -> None:
        for topic in self._topics:
            followers = self._hub.followers[topic]
            followers.remove(self._woken)
            if not followers:
                del self._hub.followers[topic]
