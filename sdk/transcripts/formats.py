"""Hands each row of a transcript to the reader of the CLI that wrote it."""

from towline.sdk.transcripts.claude import Claude
from towline.sdk.transcripts.codex import Codex
from towline.sdk.transcripts.records import Records, as_count, as_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from towline.sdk.transcripts.records import Json

_GEMINI_COUNTS = {
    "input": "promptTokenCount",
    "cached": "cachedContentTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
}


class Usage:
    def __init__(self, records: Records, subagents: "Callable[[], Iterable[Json]]") -> None:
        self._records = records
        self._claude, self._codex = Claude(records, subagents), Codex(records)

    def read(self, row: "Json") -> None:
        kind = row.get("type")
        if kind == "assistant" or (type(row.get("message")) is dict and "usage" in row["message"]):
            self._claude.read_reply(row)
        elif kind == "user":
            self._claude.read_answer()
        elif kind == "event_msg":
            self._codex.read_event(row)
        elif kind == "token_usage_record":
            self._codex.read_record(row)
        elif kind == "turn_context":
            self._codex.read_turn(row["payload"])
        elif kind == "session_meta":
            self._codex.read_session(row["payload"])
        elif kind == "cost-state":
            self._claude.read_totals(row)
        elif kind == "system" and row.get("timestamp"):
            # The totals have no time, and the end of a compaction has.
            as_seconds(row["timestamp"])
            self._records.memory["at"] = row["timestamp"]
        elif kind == "gemini" and row.get("tokens"):
            usage = {name: as_count(row["tokens"].get(short)) for short, name in _GEMINI_COUNTS.items()}
            name = f"gemini:{row['id']}"
            self._records.add(name, [name], "google", row["model"], usage, row["timestamp"])

    def finish(self) -> None:
        self._claude.sum_up()
