"""What each CLI's rows mean. A record is one input of `spend.record`."""

from datetime import datetime
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

MAX_NAME_CHARS = 200
MAX_ANCESTORS = 7

_COUNTED = ("_tokens", "_requests")
_USUAL_COUNTS = frozenset(
    {"input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}
)
"""These need no second look at their names."""
_LABELS = frozenset({"type", "model", "service_tier", "speed", "inference_geo"})
_GROUPS = frozenset({"cache_creation", "server_tool_use", "output_tokens_details"})
_CODEX_COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens")
_GEMINI_COUNTS = {
    "input": "promptTokenCount",
    "cached": "cachedContentTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
}


class BadRow(Exception):
    pass


class Usage:
    """Gathers the records of one stretch of a transcript. `memory` is what the next stretch must know."""

    def __init__(self, memory: "Json", now: float, modified: float) -> None:
        self.memory = memory
        self.records: dict[str, Json] = {}
        self.redated = 0
        self._now = now
        self._modified = modified
        self._previous: object = None

    def read(self, row: "Json") -> None:
        kind = row.get("type")
        if kind == "assistant" or (type(row.get("message")) is dict and "usage" in row["message"]):
            self._claude(row)
        elif kind == "event_msg":
            self._codex(row)
        elif kind == "turn_context":
            self.memory["model"] = _name(row["payload"]["model"], "model")
        elif kind == "session_meta":
            self._codex_session(row["payload"])
        elif kind == "gemini" and row.get("tokens"):
            usage = {name: _count(row["tokens"].get(short)) for short, name in _GEMINI_COUNTS.items()}
            self._add(row, f"gemini:{row['id']}", [], "google", row["model"], usage)

    def _claude(self, row: "Json") -> None:
        message = row["message"]
        usage, model = message.get("usage"), message.get("model")
        if not usage or model == "<synthetic>":
            return
        request = row.get("requestId")
        response = message.get("id") or request or row["uuid"]
        # Each block of a reply is a row of its own, mostly with the same counts.
        if (response, usage) != self._previous:
            aliases = [_name(request, "request id")] if request else []
            self._add(row, response, aliases, "anthropic", model, _counts_only(usage))
            self._previous = response, usage

    def _codex_session(self, meta: "Json") -> None:
        """The first session is the file's own. A fork names its parent, and may replay older ones."""
        self.memory.setdefault("provider", _name(meta.get("model_provider") or "openai", "provider"))
        sessions = self.memory.get("sessions", [])
        named = [_name(meta[key], "session id") for key in ("id", "forked_from_id") if meta.get(key)]
        self.memory["sessions"] = list(dict.fromkeys(sessions + named))[: 1 + MAX_ANCESTORS]

    def _codex(self, row: "Json") -> None:
        payload = row["payload"]
        if payload.get("type") != "token_count" or not (info := payload.get("info")):
            return
        totals = [_count(info["total_token_usage"].get(name)) for name in _CODEX_COUNTS]
        before = self.memory.get("totals", [0] * len(totals))
        if totals == before:
            return
        if last := info.get("last_token_usage"):
            counts = [_count(last.get(name)) for name in _CODEX_COUNTS]
        else:
            counts = [max(0, now - then) for now, then in zip(totals, before, strict=True)]
        if not self.memory.get("sessions"):
            raise BadRow("usage with no session_meta row before it")
        usage = {
            "input_tokens": counts[0],
            "input_tokens_details": {"cached_tokens": counts[1]},
            "output_tokens": counts[2],
            "output_tokens_details": {"reasoning_tokens": counts[3]},
        }
        # Codex keeps no response ids. The running totals name a response within a session, and a fork
        # that replays it has the same totals, so it is also named as each ancestor would name it.
        own, *ancestors = (
            f"codex:{name}:{totals[0]}:{totals[1]}:{totals[2]}" for name in self.memory["sessions"]
        )
        aliases = [_name(alias, "session id") for alias in ancestors]
        self._add(row, own, aliases, self.memory["provider"], self.memory.get("model", "unknown"), usage)
        self.memory["totals"] = totals

    def _add(
        self, row: "Json", key: str, aliases: list[str], provider: str, model: str, usage: "Json"
    ) -> None:
        if known := self.records.get(_name(key, "response id")):
            known["usage"] = _largest(known["usage"], usage)
            return
        self.records[key] = {
            "id": key,
            "aliases": aliases,
            "provider": provider,
            "model": _name(model, "model"),
            "usage": usage,
            "at": self._when(row["timestamp"]),
        }

    def _when(self, timestamp: str) -> float:
        """In seconds since 1970."""
        try:
            moment = datetime.fromisoformat(timestamp)
            seconds = moment.timestamp()
        except (TypeError, ValueError):
            raise BadRow("its timestamp is not a time") from None
        if moment.tzinfo is None:
            raise BadRow("its timestamp has no time zone")
        if seconds > self._now:
            # The row exists, so it was written no later than its file, whatever its clock said.
            self.redated += 1
            return min(self._modified, self._now)
        return seconds


def _name(value: object, what: str) -> str:
    if type(value) is not str or not 0 < len(value) <= MAX_NAME_CHARS or not value.isprintable():
        raise BadRow(f"its {what} is not text of 1 to {MAX_NAME_CHARS} characters")
    return value


def _count(value: object) -> int:
    if type(value) is int and value >= 0:
        return value
    if value is None or (type(value) is float and value.is_integer() and value >= 0):
        return int(value or 0)
    raise BadRow("a token count is not a whole number from 0 up")


def _counts_only(usage: "Json") -> "Json":
    """Anthropic's usage object made flat, without zeros, and with no text but the labels that set a price."""
    kept: Json = {"input_tokens": 0}
    for key, value in usage.items():
        if not value:
            continue
        if key in _USUAL_COUNTS and type(value) is int and value > 0:
            kept[key] = value
        elif key in _LABELS:
            kept[key] = _name(value, key)
        elif key in _GROUPS:
            for name, n in value.items():
                if n and (path := _count_path(key, name)):
                    kept[path] = _count(n)
        elif key.endswith(_COUNTED):
            kept[_name(key, "count's name")] = _count(value)
        elif key == "iterations" and (more := [step for step in value if step.get("type") != "message"]):
            kept[key] = list(map(_counts_only, more))
    return kept


@lru_cache(maxsize=64)
def _count_path(group: str, name: str) -> str | None:
    return _name(f"{group}.{name}", "count's name") if name.endswith(_COUNTED) else None


def _largest(known: "Any", new: "Any") -> "Any":
    if type(known) is dict:
        return known | {key: _largest(known.get(key), value) for key, value in new.items()}
    return max(known, new) if type(known) is int else new or known
