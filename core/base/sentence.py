"""Words that carry fields, so that each front end shows a time, a person or an operation its own way."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

FieldKind = Literal["time", "person", "operation"]


class SentenceField(NamedTuple):
    kind: FieldKind
    value: str
    """An ISO time, a Slack user id, or an operation's name."""
    text: str
    """What a reader of plain text sees, such as a model or a terminal."""


class Sentence:
    """Plain text and fields in order: `Sentence("Work resumes ", time, ".")`. `str` gives plain text."""

    def __init__(self, *pieces: "str | SentenceField | Sentence") -> None:
        self.parts: list[str | SentenceField] = []
        for piece in pieces:
            for part in piece.parts if isinstance(piece, Sentence) else [piece]:
                # Neighbouring text is joined, so that a front end escapes it as a whole.
                if isinstance(part, str) and self.parts and isinstance(self.parts[-1], str):
                    self.parts[-1] += part
                else:
                    self.parts.append(part)

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.parts)

    @property
    def has_fields(self) -> bool:
        return any(isinstance(part, SentenceField) for part in self.parts)

    @classmethod
    def join(cls, separator: str, sentences: Iterable["str | Sentence"]) -> "Sentence":
        pieces: list[str | Sentence] = []
        for sentence in sentences:
            pieces += [separator, sentence]
        return cls(*pieces[1:])

    @classmethod
    def from_json(cls, parts: Iterable[Any]) -> "Sentence":
        """From `parts` as JSON has them, where a field is a list."""
        return cls(*(part if isinstance(part, str) else SentenceField(*part) for part in parts))


def operation_field(name: str) -> SentenceField:
    return SentenceField("operation", name, name)
