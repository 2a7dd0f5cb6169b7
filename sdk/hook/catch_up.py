"""Books the usage that waits on disk: a little at the end of a call, and the rest in the background."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from towline.sdk.errors import ClientError
from towline.sdk.hook import session, usage
from towline.sdk.hook.link import Link
from towline.sdk.shapes import Json

TIMEOUT_SECONDS = 30
REST_RATIO = 2
"""It rests this many times as long as each call took, which leaves most of the server to running agents."""
MAX_REST_SECONDS = 0.2


class CatchUp:
    """What a failure leaves stays on disk, for a later call to take up."""

    def __init__(self, cli: str, link: Link, own_session: str) -> None:
        self._cli, self._link, self._own_session = cli, link, own_session
        self.backlog = usage.Backlog(cli, link.url, link.token)
        self.unread = usage.Unread(cli, link.url, link.token)

    def is_needed(self) -> bool:
        return any(queue.waiting(self._own_session) for queue in (self.backlog, self.unread))

    def replace_damaged(self) -> list[str]:
        """Has the transcripts behind each damaged file read again. Gives a warning for each such file."""
        warnings = []
        for path in [*self.backlog.damaged(), *self.unread.damaged()]:
            whose = path.name.partition(".")[0]
            state = next(session.states_of(self._cli, whose), {})
            transcripts = [file for file in state.get("transcripts", {}) if Path(file).exists()]
            if transcripts and self.unread.add(state["registration"], dict.fromkeys(transcripts)):
                path.unlink(missing_ok=True)
                warnings.append(f"Towline found {path} damaged, and reads its usage from the transcript.")
            else:
                kept = path.replace(path.with_name(f"{whose}-{time.time_ns()}"))
                warnings.append(
                    f"Towline found a file of unbooked usage damaged, and its transcript gone. It is kept as "
                    f"{kept}. `towline spend import` books a copy of the transcript."
                )
        return warnings

    def book_some(self, seconds: float, timeout_seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with suppress(ClientError), self.unread.reading() as is_reader:
            for registration, records in self._batches() if is_reader else ():
                if time.monotonic() > deadline:
                    break
                self._book(registration, records, timeout_seconds)

    def book_all(self) -> None:
        with suppress(ClientError), self.unread.reading() as is_reader:
            # Hooks add to both queues meanwhile, and leave them to this reader.
            while is_reader and self.is_needed():
                for registration, records in self._batches():
                    started = time.monotonic()
                    self._book(registration, records, TIMEOUT_SECONDS)
                    time.sleep(min(REST_RATIO * (time.monotonic() - started), MAX_REST_SECONDS))

    def _batches(self) -> Iterator[tuple[Json, list[Json]]]:
        yield from self.backlog.batches(self._own_session)
        yield from self.unread.batches(self._own_session)

    def _book(self, registration: Json, records: list[Json], seconds: float) -> None:
        lent = self._link.identity if registration["session"] == self._own_session else None
        request = registration | {"moment": "usage", "usage": records}
        Link(self._link.url, self._link.token, lent).event({}, request, seconds)
