"""Transcripts' records as the input of `spend.record_series`, which takes them as columns."""

from collections import defaultdict
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from msgspec.json import encode

from towline.sdk.shapes import Json

FULL_RESPONSES = 8_000
FULL_VALUES = 65_000
"""The server takes 10,000 and 100,000. The rest is room for the reading that fills a batch."""

_COLUMNS = itemgetter("id", "aliases", "at", "usage")


class Batch:
    def __init__(self) -> None:
        self.responses = 0
        self._iterations = self._values = 0
        self._series: dict[tuple[Any, ...], Json] = {}
        self._paths: dict[tuple[Any, ...], list[Path]] = defaultdict(list)

    @property
    def is_full(self) -> bool:
        return self.responses + self._iterations >= FULL_RESPONSES or self._values >= FULL_VALUES

    def add(self, path: Path, records: list[Json]) -> None:
        self.responses += len(records)
        alike = defaultdict(list)
        for r in records:
            alike[r["provider"], r["model"], len(r["aliases"]), tuple(r["usage"])].append(r)
        for shape, some in alike.items():
            series = self._series.get(shape) or self._series.setdefault(shape, _empty_series(*shape))
            ids, aliases, times, usage = zip(*map(_COLUMNS, some), strict=True)
            self._paths[shape] += [path] * len(ids)
            series["ids"] += ids
            series["at_micros"] += [round(seconds * 1e6) for seconds in times]
            for number, column in enumerate(series["aliases"]):
                column += map(itemgetter(number), aliases)
            for name, column in series["usage"].items():
                column += map(itemgetter(name), usage)
            self._values += len(ids) * (2 + len(aliases[0]) + len(usage[0]))
            if "iterations" in usage[0]:
                steps = [step for one in usage for step in one["iterations"]]
                self._iterations += len(steps)
                self._values += len(steps) + sum(map(len, steps))

    @property
    def paths(self) -> list[Path]:
        """The file of each response, in the order of the body."""
        return list(chain.from_iterable(self._paths.values()))

    def body(self, whose: Json) -> bytes:
        return encode(whose | {"series": list(self._series.values())})


def _empty_series(provider: str, model: str, aliases: int, fields: tuple[str, ...]) -> Json:
    columns = {"aliases": [[] for _ in range(aliases)], "usage": {name: [] for name in fields}}
    return {"provider": provider, "model": model, "ids": [], "at_micros": [], **columns}
