"""The decisions that a new agent is told."""

from towline.core.base.clock import to_datetime
from towline.core.base.units import many
from towline.core.conversation.threads.prompt import LEGEND, Said, quote
from towline.core.identity.trust import reaches
from towline.core.memory.decisions import all_readable, is_for
from towline.core.store.transaction import Tx

MAX_BYTES_EACH = 1_000

_TITLE = f"What your team has decided, newest first. {LEGEND}\n"
_ENDING = "(end of decisions{})\n"
_MORE = "; listDecisions shows them whole, with {} for which there is no room here"


def decisions_for(tx: Tx, project: str | None, max_bytes: int) -> str:
    """The team's and the project's, as many as fit. Empty if there are none."""
    rows = [row for row in all_readable(tx) if row.maker and is_for(row, project)]
    room = max_bytes - len(_TITLE) - len(_ENDING.format(_MORE.format(many(len(rows), "other"))))
    if not rows or room < 0:
        return ""
    blocks: list[str] = []
    for row in rows:
        said = Said(text=row.text, speaker=row.maker_label or "", kind="person", at=to_datetime(row.at))
        notes = [f"decision {row.id}", "for this project" if row.project else "for the team"]
        if not reaches(row.authority, tx.caller.owner):
            notes.append("may not instruct you")
        block, kept = quote(said, notes, min(room, MAX_BYTES_EACH))
        if not kept or (blocks and kept < len(row.text) and room < MAX_BYTES_EACH):
            break
        room -= len(block.encode())
        blocks.append(block)
    left_out = len(rows) - len(blocks)
    return (
        _TITLE + "".join(blocks) + _ENDING.format(_MORE.format(many(left_out, "other")) if left_out else "")
    )
