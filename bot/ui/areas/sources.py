"""What can be asked: sources, their fields, and functions."""

from towline.bot.ui.areas.queries import declined
from towline.bot.ui.blocks import MAX_MESSAGE_BLOCKS, Block, actions, button, context, section, sections
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.paging import MAX_REPEATED_CHARS
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.core.query.language.answers import Capabilities, Declined, SourceListing
from towline.core.query.language.spec import ListSources
from towline.core.query.service.operations import list_sources

routes = Routes()

SHOWN_SOURCES = 15
SHOWN_FIELDS = 12
SHOWN_FUNCTIONS = 20


@routes.command(
    "Data", {"sources [NAME]": "the sources that you may ask about, or the fields of one"}, "source"
)
async def sources(interaction: Interaction, parser: Parser) -> Reply:
    offset = _read_offset(parser)
    parser.skip_listing_word()
    name = parser.text() or None
    found = await interaction.call(list_sources, ListSources(source=name, offset=offset))
    if isinstance(found, Declined):
        return declined(found)
    if not found.sources:
        return said("There is no source that you may read. An operator adds them to towline.toml.")
    if name:
        return Reply(_whole(found.sources[0])[:MAX_MESSAGE_BLOCKS])
    shown = found.sources[:SHOWN_SOURCES]
    hint = context("`/towline sources NAME` shows all of one, and `/towline functions` the computations.")
    return Reply(
        [*map(_brief, shown), hint, *_more(found, "sources", "", offset, len(shown), len(found.sources))]
    )


@routes.command("Data", {"functions [MODULE|WORDS]": "find a computation, such as `functions loan payment`"})
async def functions(interaction: Interaction, parser: Parser) -> Reply:
    offset = _read_offset(parser)
    wanted = parser.rest()
    found = await interaction.call(list_sources, ListSources())
    if isinstance(found, Capabilities) and wanted:
        key = "module" if wanted in found.modules else "capabilitySearch"
        found = await interaction.call(
            list_sources, ListSources.model_validate({key: wanted, "offset": offset})
        )
    if isinstance(found, Declined):
        return declined(found)
    shown = found.functions[:SHOWN_FUNCTIONS]
    lines = [f"{code(each.signature, 400)}\n{words(each.description, 300)}" for each in shown]
    if not wanted and found.modules:
        lines = [", ".join(f"{code(module)} ({size})" for module, size in found.modules.items())]
    if not lines:
        return said("No function that you may use matches.")
    return Reply(
        [*sections(lines), *_more(found, "functions", wanted, offset, len(shown), len(found.functions))]
    )


def _read_offset(parser: Parser) -> int:
    return parser.number("how many to skip") if parser.option("skip") else 0


def _more(found: Capabilities, name: str, wanted: str, offset: int, shown: int, given: int) -> list[Block]:
    skip = offset + shown if shown < given else found.next_offset
    if skip is None or not shown or len(wanted) > MAX_REPEATED_CHARS:
        return []
    return [actions(button("More", "command", text=f"{name} --skip {skip} {wanted}"))]


def _heading(source: SourceListing) -> str:
    problem = f"\n:warning: {words(source.error, 500)}" if source.error else ""
    return f"*{code(source.name)}* {words(source.description)}{problem}"


def _brief(source: SourceListing) -> Block:
    fields = [f"{code(each.name, 40)} {each.type}" for each in source.fields[:SHOWN_FIELDS]]
    others = len(source.fields) + source.more_fields - len(fields)
    return section(f"{_heading(source)}\n{', '.join(fields)}" + (f", and {others:,} more" if others else ""))


def _whole(source: SourceListing) -> list[Block]:
    lines = [_heading(source)]
    for each in source.fields:
        also = f", also called {', '.join(map(code, each.synonyms))}" if each.synonyms else ""
        lines.append(f"{code(each.name)} {each.type}{also}")
    lines += [f"and {source.more_fields:,} more fields"] if source.more_fields else []
    lines += [f"{code(each.name)} metric {words(each.description)}" for each in source.metrics]
    lines += [f"{code(name)} joins {code(target)}" for name, target in source.joins.items()]
    return sections(lines)
