import os
import re
from pathlib import Path
from typing import Any

import click

from towline.cli.commands.query import Json, Place, local_options, settle
from towline.cli.output import plain, print_table


@click.command()
@click.argument("url", required=False)
@click.option("--url-env", metavar="NAME", help="The variable that holds the URL, for the config to name.")
@click.option("--table", "tables", multiple=True, metavar="PATTERN", help="Only these, such as 'sales.*'.")
def add(url: str | None, url_env: str | None, tables: tuple[str, ...]) -> None:
    """Print a config for a database's tables, with a join for each foreign key.

    \b
    towline sources add postgresql://reader@db/shop >> towline.toml
    towline sources add --url-env SHOP_URL --table 'sales.*'
    towline sources add shop.duckdb
    """
    from towline.core.query.sources.definitions.catalogue import draft
    from towline.core.query.sources.readers import url_of_file

    if not (url := url or os.environ.get(url_env or "")):
        raise click.UsageError("Give the database's URL, or with --url-env a variable that is set to it.")
    if Path(url[:255]).is_file():
        url = url_of_file(Path(url).absolute())
    elif not url_env and re.search(r"://[^@]*:.*@|\?", url):
        url_env = "DATABASE_URL"
        click.echo("The URL may hold a password, so the config names DATABASE_URL. Set that to it.", err=True)
    config, left_out = draft(url, {"url_env": url_env} if url_env else {"url": url}, tables)
    click.echo(_as_toml(config), nl=False)
    for line in left_out:
        click.echo(plain(line), err=True)
    click.echo(
        "Review this before you use it: without a policy, everyone can read every source.",
        err=True,
    )


def _as_toml(config: Json) -> str:
    """Whole tables, each after a blank line, so that they can be added to the end of a config."""
    import tomlkit

    def table(path: list[str], keys: Json) -> str:
        return f"\n[{tomlkit.key(path).as_string()}]\n{tomlkit.dumps(keys)}"

    tables = []
    for name, source in config["sources"].items():
        tables.append(table(["sources", name], source))
        for join_name, join in config["joins"].get(name, {}).items():
            on = tomlkit.inline_table()
            on.update(join["on"])
            tables.append(table(["joins", name, join_name], join | {"on": on}))
    return "".join(tables)


class _WithAdd(click.Command):
    """`add` stands where a file would, so this cannot be a group. A file of that name is `./add`."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if args[:1] == ["add"]:
            return add.make_context(f"{info_name} add", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_WithAdd)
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
    """List the fields of a file, or the server's sources and functions.

    `towline sources add URL` drafts the config for a database.
    """
    if contract:
        from towline.core.query.planning.contract import contract_hash

        return click.echo(contract_hash())
    place, request = Place(file, config, settings), {"capabilitySearch": search, "module": module}
    answer = page = place.ask("sources.list", request)
    while not search and page.get("next_offset"):
        page = place.ask("sources.list", request | {"offset": page["next_offset"]})
        answer = page | {key: answer[key] + page.get(key, []) for key in ("sources", "functions")}
    for line in place.tools().not_carried_over() if config else ():
        click.echo(plain(f"Not carried over from Ossie. {line}"), err=True)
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
