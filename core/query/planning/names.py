"""A name matches exactly, or uniquely but for case and spacing, or by a declared synonym. Never otherwise."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Literal

from towline.core.base.errors import nearest
from towline.core.base.models import MAX_NAME_CHARS
from towline.core.query.language.answers import Decline, NeedsClarification
from towline.core.query.language.limits import MAX_CANDIDATES
from towline.core.query.language.tokenizer import fold

About = Literal["source", "field", "aggregation", "time_column", "function", "meaning"]

SLIP_LIKENESS = 0.8


def matches(name: str, known: Collection[str], synonyms: Mapping[str, str] | None = None) -> list[str]:
    """What `name` could mean. Only a single match is an answer."""
    if name in known:
        return [name]
    folded = fold(name)
    return [other for other in known if fold(other) == folded] or sorted(
        {meant for other, meant in (synonyms or {}).items() if fold(other) == folded and meant in known}
    )


def similar(name: str, known: Iterable[str]) -> list[str]:
    """The names most like `name`, or with none like it the first few."""
    known, folded = list(known), fold(name)
    close = nearest(folded, {fold(other) for other in known})
    alike = [other for key in close for other in known if fold(other) == key]
    alike += [other for other in known if folded in fold(other) and other not in alike]
    return [other for other in alike or known if len(other) <= MAX_NAME_CHARS][:MAX_CANDIDATES]


def is_slip(name: str, known: Iterable[str]) -> bool:
    """Whether `name` is a known name but for a letter or so."""
    return bool(get_close_matches(fold(name), set(map(fold, known)), n=1, cutoff=SLIP_LIKENESS))


def ask(about: About, unclear: str | None, explanation: str, question: str, candidates: list[str]) -> Decline:
    return Decline(
        NeedsClarification(
            about=about,
            unclear=unclear,
            explanation=explanation,
            question=question,
            candidates=[name for name in candidates if len(name) <= MAX_NAME_CHARS][:MAX_CANDIDATES],
        )
    )


def ask_which(about: About, name: str, found: list[str], known: Iterable[str], where: str = "") -> Decline:
    """The question about a name that had no match, or several."""
    why = f'"{name}" fits more than one {about}' if found else f'There is no {about} "{name}"'
    return ask(about, name, f"{why}{where}.", f"Which {about} do you mean?", found or similar(name, known))
