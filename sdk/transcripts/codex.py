"""Codex's rows.

A response has a `token_count` event, and in later versions a `token_usage_record` as well. A compaction may
have only the record.
"""

from towline.sdk.transcripts.records import MAX_ALIASES, BadRow, Records, as_count, as_name, as_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from towline.sdk.transcripts.records import Json

MAX_ANCESTORS = 7
MAX_UNPAIRED = 4

_COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens")
_WRITES = "cache_write_input_tokens"


class Codex:
    def __init__(self, records: Records) -> None:
        self._records, self._memory = records, records.memory

    def read_session(self, meta: "Json") -> None:
        """The first session is the file's own. A fork names its parent, and may replay older ones."""
        self._memory.setdefault("provider", as_name(meta.get("model_provider") or "openai", "provider"))
        sessions = self._memory.get("sessions", [])
        named = [as_name(meta[key], "session id") for key in ("id", "forked_from_id") if meta.get(key)]
        self._memory["sessions"] = list(dict.fromkeys(sessions + named))[: 1 + MAX_ANCESTORS]

    def read_turn(self, settings: "Json") -> None:
        self._memory["model"] = as_name(settings["model"], "model")

    def read_event(self, row: "Json") -> None:
        payload = row["payload"]
        if payload.get("type") == "thread_settings_applied":
            tier = payload["thread_settings"].get("service_tier")
            self._memory["tier"] = as_name(tier, "service tier") if tier else None
        elif payload.get("type") == "token_count" and payload.get("info"):
            self._read_count(row, payload["info"])

    def _read_count(self, row: "Json", info: "Json") -> None:
        memory = self._memory
        totals = [as_count(info["total_token_usage"].get(name)) for name in _COUNTS]
        writes = as_count(info["total_token_usage"].get(_WRITES))
        before = memory.get("totals", [0] * len(totals))
        if totals == before:
            return
        if last := info.get("last_token_usage"):
            counts = _counts(last)
        else:
            pairs = zip([*totals, writes], [*before, memory.get("writes", 0)], strict=True)
            counts = [max(0, now - then) for now, then in pairs]
        if not memory.get("sessions"):
            raise BadRow("usage with no session_meta row before it")
        # The running totals name a response within a session, and a fork that replays it has the same
        # totals, so it is also named as each ancestor would name it.
        ids = [f"codex:{name}:{totals[0]}:{totals[1]}:{totals[2]}" for name in memory["sessions"]]
        record = self._add(row, "count", ids, counts, None)
        memory["totals"], memory["writes"] = totals, writes
        if windows := _plan_windows(row):
            record["plan_windows"] = windows

    def read_record(self, row: "Json") -> None:
        payload = row["payload"]
        counts, response = _counts(payload["usage"]), as_name(payload["response_id"], "response id")
        so_far = as_count((payload.get("thread_token_usage") or payload["usage"]).get("input_tokens"))
        ids = [f"codex:{response}:{so_far}"]
        # A relay may give every response the same id.
        if response.startswith("resp_") and response != self._memory.get("response"):
            ids.append(response)
        elif not response.startswith("resp_"):
            ids = [f"{ids[0]}:{payload.get('thread_id') or self._memory.get('sessions', [''])[0]}"]
        self._add(row, "record", ids, counts, payload.get("model"))
        self._memory["response"] = response

    def _add(self, row: "Json", kind: str, ids: list[str], counts: list[int], model: str | None) -> "Json":
        """The two rows of one response have the same counts, and become one record with the ids of both."""
        memory, records = self._memory, self._records
        ids = [as_name(name, "id") for name in ids]
        model = model or memory.get("model", "unknown")
        usage: Json = {
            "input_tokens": counts[0],
            "input_tokens_details": {"cached_tokens": counts[1], "cache_write_tokens": counts[4]},
            "output_tokens": counts[2],
            "output_tokens_details": {"reasoning_tokens": counts[3]},
        }
        if memory.get("tier"):
            usage["service_tier"] = memory["tier"]
        unpaired, provider = memory.get("unpaired", []), memory.get("provider", "openai")
        other = next((one for one in unpaired if one["kind"] != kind and one["counts"] == counts), None)
        if other is None:
            record = records.add(ids[0], ids, provider, model, usage, row["timestamp"])
            waiting = {"kind": kind, "counts": counts, "ids": ids, "model": model, "at": row["timestamp"]}
            memory["unpaired"] = [waiting, *unpaired][:MAX_UNPAIRED]
            return record
        by_totals, by_response = (ids, other["ids"]) if kind == "count" else (other["ids"], ids)
        record = records.add(other["ids"][0], other["ids"], provider, other["model"], usage, other["at"])
        record["id"], record["aliases"] = by_totals[0], (by_response + by_totals[1:])[:MAX_ALIASES]
        memory["unpaired"] = [one for one in unpaired if one is not other]
        return record


def _counts(usage: "Json") -> list[int]:
    return [as_count(usage.get(name)) for name in (*_COUNTS, _WRITES)]


def _plan_windows(row: "Json") -> "list[Json]":
    """How much of a subscription's windows is used. What cannot be read is left out, as it sets no price."""
    limits, windows = row["payload"].get("rate_limits"), []
    # Some models have limits of their own, beside the plan's.
    if type(limits) is not dict or limits.get("limit_id") not in (None, "codex"):
        return []
    for window in (limits.get("primary"), limits.get("secondary")):
        if type(window) is not dict:
            continue
        used, minutes, resets = map(window.get, ("used_percent", "window_minutes", "resets_at"))
        if type(window.get("resets_in_seconds")) is int:
            resets = int(as_seconds(row["timestamp"])) + window["resets_in_seconds"]
        if _is_between(used, 0, 1_000) and _is_between(minutes, 1, 10**6) and type(minutes) is int:
            resets = resets if _is_between(resets, 0, 10**10) else None
            windows.append({"window_seconds": 60 * minutes, "used_percent": used, "resets_at": resets})
    return windows


def _is_between(value: object, least: int, most: int) -> bool:
    return (type(value) is int or type(value) is float) and least <= value <= most
