"""Whether two branches' changes to one file will collide, from line numbers and version ids alone.

Git refuses to merge two changes that overlap or touch in the version that both began from. So both are
first numbered as the newest version that they have in common.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from towline.core.conflicts.models import Cause, FileChange, Hunk, Step

MAX_RANGES_SHOWN = 5


class Collision(NamedTuple):
    cause: Cause
    lines: tuple[str, str] = ("", "")
    """Each side's own. For `behind`, only the side with the older base has any."""


class _Span(NamedTuple):
    """`start` and `end` count the lines before it and up to its end, so they are equal for an insertion."""

    start: int
    end: int
    first_line: int
    last_line: int
    """These two are in the changed file, for readers."""


def collision(ours: FileChange, theirs: FileChange) -> Collision | None:
    kinds = {ours.kind, theirs.kind}
    # One that adds the file began without it, so the other's deletion takes nothing from it.
    if kinds in ({"deleted"}, {"deleted", "added"}) or _includes(ours, theirs) or _includes(theirs, ours):
        return None
    if "deleted" in kinds:
        return Collision("deleted", (_words(_spans(ours.hunks)), _words(_spans(theirs.hunks))))
    if ours.renamed_to != theirs.renamed_to or ("renamed" in kinds and len(kinds) > 1):
        return Collision("renamed", (_words(_spans(ours.hunks)), _words(_spans(theirs.hunks))))
    # One branch may have begun from a commit of the other, or from a trunk that has merged that commit.
    for step in [*ours.on_branch, *theirs.on_branch]:
        if _has_had(step.version, ours) and _has_had(step.version, theirs):
            return _same_lines(_changed_since(step.version, ours), _changed_since(step.version, theirs))
    if "added" in kinds:
        return Collision("both_added") if ours.kind == theirs.kind else None
    if ours.kind == theirs.kind == "edited" and not (ours.hunks and theirs.hunks):
        return Collision("whole_file")
    return _collision_of_edits(ours, theirs)


def _collision_of_edits(ours: FileChange, theirs: FileChange) -> Collision | None:
    our_steps, their_steps = _steps_since_common_version(ours, theirs)
    our_spans, their_spans = _spans(ours.hunks), _spans(theirs.hunks)
    # A branch that was squashed into the other's base does not know that until its clone fetches.
    if _among(ours.hunks, their_steps) or _among(theirs.hunks, our_steps):
        return None
    our_spans, their_spans = _before(our_spans, our_steps), _before(their_spans, their_steps)
    if found := _same_lines(our_spans, their_spans):
        return found
    # A clone that has fetched the newer base finds this by itself, as a conflict with the trunk.
    if not ours.in_trunk and (found := _same_lines(our_spans, _changed_in(their_steps))):
        return Collision("behind", (found.lines[0], ""))
    if not theirs.in_trunk and (found := _same_lines(_changed_in(our_steps), their_spans)):
        return Collision("behind", ("", found.lines[1]))
    return None


def _has_had(version: str, change: FileChange) -> bool:
    """Whether it is the branch's base or one of its commits."""
    return version == change.base_version or _age(version, change.on_branch) is not None


def _changed_since(version: str, change: FileChange) -> list[_Span]:
    age = _age(version, change.on_branch)
    if age is None or version == change.base_version:
        return _spans(change.hunks)
    return _changed_in(change.on_branch[: age + 1])


def _includes(change: FileChange, other: FileChange) -> bool:
    """Whether the file has passed through the other's present version, since the other's base."""
    if other.version is None or (other.renamed_to and other.renamed_to != change.renamed_to):
        return False
    versions = [change.version, *(step.version for step in change.on_branch), change.base_version]
    for version in [*versions, *(step.version for step in change.before_base)]:
        if version == other.version:
            return True
        if version is not None and version == other.base_version:
            return False
    return False


def _steps_since_common_version(ours: FileChange, theirs: FileChange) -> tuple[list[Step], list[Step]]:
    """What leads from it to each one's base. With none in common, the numbers are compared as they are."""
    if ours.base_version != theirs.base_version:
        if (age := _age(theirs.base_version, ours.before_base)) is not None:
            return ours.before_base[: age + 1], []
        if (age := _age(ours.base_version, theirs.before_base)) is not None:
            return [], theirs.before_base[: age + 1]
    return [], []


def _age(version: str | None, steps: Sequence[Step]) -> int | None:
    return next((age for age, step in enumerate(steps) if step.version == version), None)


def _among(hunks: list[Hunk], steps: Sequence[Step]) -> bool:
    """Whether one of the steps has exactly these hunks, once they are numbered as before all the steps."""
    if not steps:
        return False
    wanted = [(span[:2], hunk.added) for span, hunk in zip(_spans(hunks), hunks, strict=True)]
    for age, step in enumerate(steps):
        spans = _before(_spans(step.hunks), steps[age + 1 :])
        if wanted == [(span[:2], hunk.added) for span, hunk in zip(spans, step.hunks, strict=True)]:
            return True
    return False


def _spans(hunks: Sequence[Hunk]) -> list[_Span]:
    spans, growth = [], 0
    for hunk in hunks:
        start = max(hunk.line - 1, 0) if hunk.removed else hunk.line
        first_line = max(start + growth + 1, 1)
        spans.append(_Span(start, start + hunk.removed, first_line, first_line + max(hunk.added - 1, 0)))
        growth += hunk.added - hunk.removed
    return spans


def _before(spans: list[_Span], steps: Sequence[Step]) -> list[_Span]:
    """The spans as they were numbered before some steps. One that touches a step's hunk takes it in."""
    for step in steps:
        old = _spans(step.hunks)
        growth = [0, *accumulate(hunk.added - hunk.removed for hunk in step.hunks)]
        new_starts = [span.start + growth[index] for index, span in enumerate(old)]
        new_ends = [span.end + growth[index + 1] for index, span in enumerate(old)]
        moved = []
        for span in spans:
            first, after_last = bisect_left(new_ends, span.start), bisect_right(new_starts, span.end)
            start, end = span.start - growth[first], span.end - growth[after_last]
            if first < after_last:
                start, end = min(start, old[first].start), max(end, old[after_last - 1].end)
            moved.append(span._replace(start=start, end=end))
        spans = moved
    return spans


def _changed_in(steps: Sequence[Step]) -> list[_Span]:
    """All that some steps changed, numbered as before the oldest."""
    spans: list[_Span] = []
    for step in steps:
        spans = _before(spans, [step]) + _spans(step.hunks)
    return spans


def _same_lines(ours: list[_Span], theirs: list[_Span]) -> Collision | None:
    if not (touching := _touching(ours, theirs)):
        return None
    return Collision("same_lines", (_words(touching), _words(_touching(theirs, ours))))


def _touching(spans: list[_Span], others: list[_Span]) -> list[_Span]:
    others = sorted(others)
    starts, reaches = (
        [other.start for other in others],
        list(accumulate((other.end for other in others), max)),
    )
    return [
        span
        for span in spans
        if (count := bisect_right(starts, span.end)) and reaches[count - 1] >= span.start
    ]


def _words(spans: list[_Span]) -> str:
    ranges = sorted({(span.first_line, span.last_line) for span in spans})
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:MAX_RANGES_SHOWN]]
    return ", ".join(shown) + (" and more" if len(ranges) > MAX_RANGES_SHOWN else "")
