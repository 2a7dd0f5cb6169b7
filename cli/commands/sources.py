from pathlib import Path

import click

from towline.cli.commands.query import Json, Place, local_options, settle
from towline.cli.output import plain, print_table


@click.command()
@click.argument("file", required=False)
@click.option("--search", help="Find functions by what they do.")
@click.option("--module", help="List one module's functions.")
@click.option("--contract", is_flag=True, help="Print this version's contract hash, for pinning.")
@local_options
def command(
    file: str | None,
    search: str | None,
    module: str | None,
    contract: bool,
    config: Path | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """List the fields of a file, or the server's sources and functions."""
    if contract:
        from towline.core.query.planning.contract import contract_hash

        return click.echo(contract_hash())
    place, request = Place(file, config, settings), {"capabilitySearch": search, "module": module}
    answer = page = place.ask("sources.list", request)
    while not search and page.get("next_offset"):
        page = place.ask("sources.list", request | {"offset": page["next_offset"]})
        answer = page | {key: answer[key] + page.get(key, []) for key in ("sources", "functions")}
    if not settle(answer, as_json):
        return None
    if search or module:
        rows = [(entry["signature"], entry["description"]) for entry in answer["functions"]]
        return print_table(("Function", "What it does"), rows, "No function matches.")
    for source in answer["sources"]:
        _print_source(source)
    return click.echo(f"Function modules: {', '.join(answer['modules']) or 'none'}.")


def _print_source(source: Json) -> None:
    click.echo(plain(" ".join(filter(None, (f"{source['name']}:", source["description"], source["error"])))))
    rows = [(field["name"], field["type"]) for field in source["fields"]]
    rows += [(f"and {source['more_fields']:,} more", "")] if source["more_fields"] else []
    rows += [(metric["name"], f"metric {metric['description']}") for metric in source["metrics"]]
    rows += [(f"{name}.*", f"join to {target}") for name, target in source["joins"].items()]
    if rows:
        print_table(("Name", "Type"), rows)
    click.echo()
