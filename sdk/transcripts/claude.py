"""Claude Code's rows.

Each reply is in `assistant` rows. Its own calls of the model, to compact a session or to search the web, have
no rows. They show only in the totals of the `cost-state` row that it writes as a process ends.
"""

from functools import lru_cache

from towline.sdk.transcripts.records import Records, as_count, as_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from towline.sdk.transcripts.records import Json

    Sums = dict[str, list[int]]
    """For each model, its counts in the order of `_TOTALS`."""

UNIQUE_ID_CHARS = 20
"""Providers' ids are longer. A shorter one may be a relay's, which it gives to every response."""

_REPLY = "claude-reply:"
_COUNTED = ("_tokens", "_requests")
_USUAL_COUNTS = frozenset(
    {"input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}
)
"""These need no second look at their names."""
_LABELS = frozenset({"type", "model", "service_tier", "speed", "inference_geo"})
_GROUPS = frozenset({"cache_creation", "server_tool_use", "output_tokens_details"})
_TOTALS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
    "cacheCreationEphemeral1hInputTokens": "cache_creation.ephemeral_1h_input_tokens",
    "webSearchRequests": "server_tool_use.web_search_requests",
}
_NONE = [0] * len(_TOTALS)


class Claude:
    def __init__(self, records: Records, subagents: "Callable[[], Iterable[Json]]") -> None:
        """`subagents` gives the records of the session's subagents, up to the row that is being read."""
        self._records, self._memory, self._subagents = records, records.memory, subagents
        self._previous: object = None
        self._last_key: tuple[object, ...] = ()
        self._unsummed: dict[object, Json] = {}

    def read_reply(self, row: "Json") -> None:
        message = row["message"]
        usage, model = message.get("usage"), message.get("model")
        if not usage or model == "<synthetic>":
            return
        request = row.get("requestId")
        response = message.get("id") or request or row["uuid"]
        was_answered = self._memory.pop("answered", False)
        # Each block of a reply is a row of its own, mostly with the same counts.
        this_row = response, request, model, usage
        if this_row == self._previous:
            return
        counts = _counts_only(usage)
        key: tuple[object, ...]
        if request and len(as_name(request, "request id")) >= UNIQUE_ID_CHARS:
            ids, key = [response, request], (response, request)
        elif not request and len(as_name(response, "response id")) < UNIQUE_ID_CHARS:
            ids = [self._name_reply(row, response, counts, was_answered), response]
            key = (ids[0],)
        else:
            # A relay may give every response the same ids, so only another prompt shows another response.
            ids, prompt = [response, request] if request else [response], _prompt(counts)
            key = response, request, model, prompt
            if key[:3] == self._last_key[:3] and not prompt:
                key = self._last_key
        self._unsummed[key] = self._records.add(key, ids, "anthropic", model, counts, row["timestamp"])
        self._previous, self._last_key = this_row, key
        self._memory["at"] = row["timestamp"]
        if "requestSessionId" in row or "forkedFrom" in row:
            self._note_fork(row)

    def read_answer(self) -> None:
        """A person's or a tool's row. A tool may answer before the reply that called it has ended."""
        if "reply" in self._memory:
            self._memory["answered"] = True

    def _name_reply(self, row: "Json", response: str, counts: "Json", was_answered: bool) -> str:
        """A reply is named after its first row, which a fork's copy of it shares."""
        model = as_name(row["message"]["model"], "model")
        prompt, output = _prompt(counts), counts.get("output_tokens", 0)
        name = f"{_REPLY}{row['timestamp']}:{response}:{model[-60:]}:{prompt}"
        last = self._memory.get("reply")
        if last and (last["id"], last["model"]) == (response, model):
            if prompt and last["prompt"]:
                goes_on = prompt == last["prompt"]
            else:
                # Some relays give the prompt's size only in a reply's last row, or never.
                goes_on = not was_answered or (prompt, output) == (last["prompt"], last["output"])
            if goes_on:
                name, prompt = last["name"], prompt or last["prompt"]
        self._memory["reply"] = {
            "name": name,
            "id": response,
            "model": model,
            "prompt": prompt,
            "output": output,
        }
        return name

    def _note_fork(self, row: "Json") -> None:
        """A fork's totals include all of its parent's, of which it copies only some rows."""
        is_copied = row.get("forkedFrom") or row.get("requestSessionId") not in (None, row.get("sessionId"))
        if is_copied and "stated" not in self._memory:
            self._memory["gap"] = True

    def read_totals(self, row: "Json") -> None:
        """Add a record for whatever the totals grew by beyond the replies in the same time."""
        memory = self._memory
        stated: Sums = {}
        for model, counts in row["modelUsage"].items():
            _add(stated, as_name(model, "model"), [as_count(counts.get(name)) for name in _TOTALS])
        session = as_name(row.get("sessionId") or "", "session id")[:64]
        self.sum_up()
        of_subagents = _sums(self._subagents())
        started = as_count(row.get("startTime"))
        # A resumed session goes on from its earlier totals.
        before = memory.get("stated", {}) if memory.get("started") == started else {}
        unlisted: Sums = {}
        for sign, sums in (
            (1, stated),
            (-1, before),
            (-1, memory.get("listed", {})),
            (-1, of_subagents),
            (1, memory.get("of_subagents", {})),
        ):
            for model, numbers in sums.items():
                _add(unlisted, model, [sign * number for number in numbers])
        if not memory.pop("gap", False):
            self._add_unlisted(session, started, stated, unlisted)
        memory.update(stated=stated, started=started, listed={}, of_subagents=of_subagents)

    def _add_unlisted(self, session: str, started: int, stated: "Sums", unlisted: "Sums") -> None:
        # A reply may name its model otherwise than the totals do, so only what is missing in all is booked.
        left = [max(0, sum(column)) for column in zip(*unlisted.values(), strict=True)]
        for model in sorted(stated, key=lambda model: unlisted[model]):
            counts = [max(0, min(pair)) for pair in zip(unlisted[model], left, strict=True)]
            left = [room - taken for room, taken in zip(left, counts, strict=True)]
            usage: Json = {name: n for name, n in zip(_TOTALS.values(), counts, strict=True) if n}
            if usage:
                name = f"claude-unlisted:{session}:{started}:{model[-60:]}:{sum(stated[model])}"
                if model in self._memory.get("fast", ()):
                    usage["speed"] = "fast"
                at = self._memory.get("at") or self._records.file_time
                self._records.add(name, [name], "anthropic", model, {"input_tokens": 0} | usage, at)

    def sum_up(self) -> None:
        """Count the replies that were read toward the next totals."""
        if not self._unsummed:
            return
        memory, records = self._memory, list(self._unsummed.values())
        listed = dict(memory.get("listed", {}))
        for model, numbers in _sums(records).items():
            _add(listed, model, numbers)
        # The rows of one reply may lie on both sides of the end of a stretch.
        first, last = _outline(records[0]), _outline(records[-1])
        if (counted := memory.get("last_reply")) and counted[:-1] == first[:-1]:
            _add(listed, first[1], [-min(pair) for pair in zip(counted[-1], first[-1], strict=True)])
        is_fast = records[-1]["usage"].get("speed") == "fast"
        memory.update(listed=listed, last_reply=last, fast=[last[1]] if is_fast else [])
        self._unsummed = {}


def _prompt(counts: "Json") -> int:
    cached = counts.get("cache_read_input_tokens", 0) + counts.get("cache_creation_input_tokens", 0)
    return int(counts["input_tokens"] + cached)


def _outline(record: "Json") -> "list[Any]":
    counts = [record["usage"].get(name, 0) for name in _TOTALS.values()]
    is_named = record["id"].startswith(_REPLY) or any(
        len(one) >= UNIQUE_ID_CHARS for one in record["aliases"]
    )
    prompt = None if is_named else _prompt(record["usage"])
    return [record["id"], _plain(record["model"]), record["aliases"], prompt, counts]


def _sums(records: "Iterable[Json]") -> "Sums":
    by_model: dict[str, list[Json]] = {}
    for record in records:
        by_model.setdefault(record["model"], []).append(record["usage"])
        for step in record["usage"].get("iterations", ()):
            by_model.setdefault(step.get("model", record["model"]), []).append(step)
    sums: Sums = {}
    for model, usages in by_model.items():
        _add(sums, model, [sum([usage.get(name, 0) for usage in usages]) for name in _TOTALS.values()])
    return sums


def _add(sums: "Sums", model: str, numbers: list[int]) -> None:
    model = _plain(model)
    sums[model] = [sum(pair) for pair in zip(sums.get(model, _NONE), numbers, strict=True)]


def _plain(model: str) -> str:
    """Without the size of its context, as in `[1m]`, which only the totals give."""
    return model.partition("[")[0] or model


def _counts_only(usage: "Json") -> "Json":
    """Anthropic's usage object made flat, without zeros, and with no text but the labels that set a price."""
    kept: Json = {"input_tokens": 0}
    for key, value in usage.items():
        if not value:
            continue
        if key in _USUAL_COUNTS and type(value) is int and value > 0:
            kept[key] = value
        elif key in _LABELS:
            kept[key] = as_name(value, key)
        elif key in _GROUPS:
            for name, n in value.items():
                if n and (path := _count_path(key, name)):
                    kept[path] = as_count(n)
        elif key.endswith(_COUNTED):
            kept[as_name(key, "count's name")] = as_count(value)
        elif key == "iterations" and (more := [step for step in value if step.get("type") != "message"]):
            kept[key] = list(map(_counts_only, more))
    return kept


@lru_cache(maxsize=64)
def _count_path(group: str, name: str) -> str | None:
    return as_name(f"{group}.{name}", "count's name") if name.endswith(_COUNTED) else None
