"""What an ACP session has cost. The server books a response once, so hooks may report it as well."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from towline.sdk.hook import session
from towline.sdk.hook.usage import BATCH
from towline.sdk.shapes import Json
from towline.sdk.transcripts import reader


class SessionUsage:
    def __init__(self, session_id: str, positions: Json, environment: Mapping[str, str]) -> None:
        """`positions` says how far each transcript has been booked, and is kept up to date."""
        self._id, self._positions, self._environment = session_id, positions, environment
        self._transcripts: list[Path] = []
        self._run = secrets.token_hex(8)
        self._cost = self._booked_cost = Decimal(0)

    def see_cost(self, cost: Json) -> None:
        """The agent's own running total, which is all that there is for one whose transcripts are unknown."""
        if cost.get("currency") == "USD":
            self._cost = round(Decimal(str(cost["amount"])), 9)

    def batches(self) -> Iterator[list[Json]]:
        """Inputs for `spend.record`. Asking for the next says that the last was booked."""
        self._transcripts = self._transcripts or self._find_transcripts()
        for transcript in self._transcripts:
            for path in reader.session_files(str(transcript)):
                yield from self._read(path)
        earlier = Decimal(self._positions.get("total", 0))
        if not self._transcripts and (cost := self._cost) > self._booked_cost:
            # An agent that resumes may count on from its earlier total, or start again from nothing.
            base = self._booked_cost or (earlier if cost >= earlier else 0)
            if cost > base:
                yield [{"id": f"acp:{self._run}:{cost}", "usd": f"{cost - base:f}"}]
            self._booked_cost, self._positions["total"] = cost, str(cost)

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
