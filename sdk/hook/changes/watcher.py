"""Has each clone looked at in the resident process's own threads, one look at a time."""

import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from towline.sdk.errors import ClientError
from towline.sdk.hook import resources
from towline.sdk.hook.changes.clone import Clone, Visit
from towline.sdk.hook.changes.git import GitFailed

LARGE_INDEX_BYTES = 1_000_000
"""About 10,000 files."""
REST_RATIO = 3
"""After a look at a large repository it rests this many times as long, to leave the machine to the agent."""
MAX_REST_SECONDS = 3
FOLLOW_UP_SECONDS = 30


class Watcher:
    def __init__(self, store: Path, url: str) -> None:
        self.git_fails = False
        """As it did at the last look: it may be missing, or refuse a repository that another user owns."""
        self._clone = Clone(store, url)
        self._waiting: dict[tuple[Path, str], Visit] = {}
        self._looking = threading.Lock()
        self._state = threading.Condition()
        self._asked = self._answered = 0
        self._is_awaited = threading.Event()
        self._rest_until = 0.0
        self._last: Visit | None = None

    def look(self, visit: Visit) -> None:
        """Visits that come during a look share the next one."""
        with self._state:
            if earlier := self._waiting.get((visit.root, visit.identity)):
                visit.commands += earlier.commands
            self._waiting[visit.root, visit.identity] = visit
            self._asked += 1
        with self._looking:
            if self._waiting:
                self._is_awaited.wait(self._rest_until - time.monotonic())
                self._look_at_waiting()

    def finish(self, seconds: float) -> None:
        """Wait until the looks that have been asked for so far are done."""
        with self._state:
            asked = self._asked
            if self._answered < asked:
                self._is_awaited.set()
                self._state.wait_for(lambda: self._answered >= asked, seconds)

    def _look_at_waiting(self) -> None:
        with self._state:
            visits, self._waiting, asked = list(self._waiting.values()), {}, self._asked
            self._is_awaited.clear()
        began = time.monotonic()
        try:
            for visit in visits:
                # What a failure leaves unreported, the next look finds again.
                try:
                    self._clone.report(visit)
                    self.git_fails = False
                except GitFailed:
                    self.git_fails = True
                except (ClientError, OSError):
                    pass
        finally:
            with self._state:
                self._answered = asked
                self._state.notify_all()
        if any(is_large(visit.root) for visit in visits):
            now = time.monotonic()
            self._rest_until = now + min(REST_RATIO * (now - began), MAX_REST_SECONDS)
        if self._last is None:
            threading.Thread(target=self._follow_up, daemon=True).start()
        self._last = visits[-1]

    def _follow_up(self) -> None:
        """People merge and delete branches with no hook running. This does not keep the process alive."""
        while True:
            time.sleep(FOLLOW_UP_SECONDS)
            with self._looking, suppress(ClientError, GitFailed, OSError):
                if self._last is None or not self._clone.follow_up(self._last):
                    self._last = None
                    return


watcher_of = cache(Watcher)


def is_large(root: Path) -> bool:
    with suppress(OSError):
        return (resources.git_folder(root) / "index").stat().st_size > LARGE_INDEX_BYTES
    return False
