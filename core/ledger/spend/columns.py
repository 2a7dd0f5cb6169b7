"""Usage arrives by the thousand, and a step over a whole column costs a fraction of as many single steps."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self, TypeVar

Label = TypeVar("Label", bound=Hashable)


class Columns:
    """For a dataclass of many like things. Each list has an item for each, and the rest is common to all."""

    def pick(self, rows: Sequence[int]) -> Self:
        return type(self)(*(_picked(field, rows) for field in vars(self).values()))

    def split(self, labels: Iterable[Label]) -> list[tuple[Label, Self]]:
        """Given a label for each row, the rows of each label."""
        labels = list(labels)
        if labels.count(labels[0]) == len(labels):
            return [(labels[0], self)]
        rows = defaultdict(list)
        for row, label in enumerate(labels):
            rows[label].append(row)
        return [(label, self.pick(its_rows)) for label, its_rows in rows.items()]


def _picked(field: Any, rows: Sequence[int]) -> Any:
    if isinstance(field, list):
        return [field[row] for row in rows]
    if isinstance(field, tuple):
        return tuple(_picked(column, rows) for column in field)
    if isinstance(field, dict):
        return {name: _picked(column, rows) for name, column in field.items()}
    return field.pick(rows) if isinstance(field, Columns) else field
