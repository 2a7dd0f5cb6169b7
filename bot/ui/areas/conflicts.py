"""Branches that will collide."""

from towline.bot.ui.blocks import Block, section, sections
from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.core.base.units import many
from towline.core.conflicts.models import BranchConflict, Conflicts, ListConflicts, Side
from towline.core.conflicts.operations import list_conflicts

routes = Routes()

HOME_CONFLICTS = 3
SHOWN_SHARED = 10
SHOWN_BRANCHES = 5


@routes.command("Leases", {"conflicts [REPOSITORY]": "the unmerged changes that will collide"})
async def conflicts(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("conflicts", parser)
    project = parser.project_filter()
    parser.end()
    found = await interaction.call(
        list_conflicts, ListConflicts(project=project, limit=PAGE_ROWS, offset=page.offset)
    )
    where = f" in {code(project)}" if project else ""
    lead = f"*{many(found.total, 'conflict')}*{where}" if found.total else f"No conflict is known{where}."
    if project and not found.total:
        lead += await _elsewhere(interaction)
    rows = [section(_lines(each)) for each in found.conflicts]
    return Reply([section(lead), *rows, *page.footer(found.total), *_shared(found)])


async def _elsewhere(interaction: Interaction) -> str:
    """A mistyped repository has no conflicts either, which must not pass for good news."""
    total = (await interaction.call(list_conflicts, ListConflicts(limit=1))).total
    return f" `/towline conflicts` lists {total:,} in other repositories." if total else ""


async def home_blocks(interaction: Interaction) -> list[Block]:
    """At most one, since the rest of App Home can come close to Slack's limit."""
    found = await interaction.call(list_conflicts, ListConflicts(limit=HOME_CONFLICTS))
    if not found.total:
        return []
    title = f":warning: *{many(found.total, 'conflict')} between branches.* `/towline conflicts` lists them."
    return sections([title, *map(_lines, found.conflicts)])[:1]


def _lines(conflict: BranchConflict) -> str:
    heading = f"{code(conflict.path)} in {words(conflict.project)}: {conflict.summary}"
    return "\n".join([heading, *map(_side, conflict.sides)])


def _side(side: Side) -> str:
    agent = f" ({words(side.identity or '')}{f', task {side.task_id}' if side.task_id else ''})"
    return f"• {code(side.branch)}{agent if side.identity else ''} {side.does}"


def _shared(found: Conflicts) -> list[Block]:
    if not found.shared:
        return []
    lines = [f"*{many(found.total_shared, 'file')} changed on several branches*, without a conflict"]
    for file in found.shared[:SHOWN_SHARED]:
        more = len(file.branches) - SHOWN_BRANCHES
        names = ", ".join(map(code, file.branches[:SHOWN_BRANCHES])) + (
            f" and {more} more" if more > 0 else ""
        )
        lines.append(f"{code(file.path)} in {words(file.project)}: {names}")
    if found.total_shared > SHOWN_SHARED:
        lines.append("The dashboard and `towline conflicts` list the rest.")
    return sections(lines)
