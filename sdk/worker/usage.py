"""What an ACP session has cost. The server books a response once, so hooks may report it as well."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from towline.sdk.hook import session
from towline.sdk.hook.usage import BATCH
from towline.sdk.shapes import Json
from towline.sdk.transcripts import reader
from towline.sdk.worker.supervisor import Supervisor


class SessionUsage:
    def __init__(self, supervisor: Supervisor) -> None:
        self._claim, self._environment = supervisor.claim, supervisor.environment
        self._id: str = self._claim.notes["session"]
        self._positions: Json = self._claim.notes["usage"]
        """How far each transcript has been booked, and the last total that the agent reported."""
        self._transcripts: list[Path] = []
        self._earlier_total = Decimal(self._positions.get("total", 0))
        self._task_cost_before = self._claim.cost()
        self._new_total: Decimal | None = None

    def see_cost(self, cost: Json) -> None:
        """The agent's own running total, which is all that there is for one whose transcripts are unknown."""
        if cost.get("currency") == "USD":
            self._new_total = round(Decimal(str(cost["amount"])), 9)
            # An agent that resumes may count on from its earlier total, or start again from nothing.
            if self._new_total < self._earlier_total:
                self._earlier_total = Decimal(0)

    def batches(self) -> Iterator[list[Json]]:
        """Inputs for `spend.record`. Asking for the next says that the last was booked."""
        self._transcripts = self._transcripts or self._find_transcripts()
        for transcript in self._transcripts:
            for path in reader.session_files(str(transcript)):
                yield from self._read(path)
        if not self._transcripts and (total := self._new_total) is not None:
            # The gateway or a collector may have booked the same responses to the task.
            unbooked = (total - self._earlier_total) - (self._claim.cost() - self._task_cost_before)
            if unbooked > 0:
                name = f"acp:{secrets.token_hex(16)}"
                yield [{"id": name, "usd": f"{unbooked:f}", "task_id": self._claim.task_id}]
            self._new_total, self._positions["total"] = None, str(total)

    def has_hooks(self) -> bool:
        token = self._environment["TOWLINE_TOKEN"]
        return any(session.Session(cli, self._id, token).state for cli in ("claude", "codex", "gemini"))

    def _read(self, path: str) -> Iterator[list[Json]]:
        while True:
            reading = None
            with suppress(OSError):
                reading = reader.read(path, self._positions.get(path), max_records=BATCH)
            if reading is None:
                return
            for start in range(0, len(reading.records), BATCH):
                yield reading.records[start : start + BATCH]
            self._positions[path] = reading.position
            if not reading.more:
                return

    def _find_transcripts(self) -> list[Path]:
        if not self._id.replace("-", "").isalnum() or len(self._id) < 8:
            return []
        setting, home = self._environment.get, Path.home()
        places = {
            Path(setting("CLAUDE_CONFIG_DIR") or home / ".claude"): f"projects/*/{self._id}.jsonl",
            Path(setting("CODEX_HOME") or home / ".codex"): f"sessions/*/*/*/rollout-*{self._id}.jsonl",
            Path(
                setting("GEMINI_CLI_HOME") or home, ".gemini"
            ): f"tmp/*/chats/session-*-{self._id[:8]}.jsonl",
        }
        return [path for folder, pattern in places.items() for path in folder.glob(pattern)]
