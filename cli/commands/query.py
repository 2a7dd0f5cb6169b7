import atexit
import gc
import glob
import json
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from towline.cli.options import json_option
from towline.cli.output import plain, print_json, print_table

Json = dict[str, Any]

_TOOLS = {"query.run": "queryData", "query.explain": "explainQuery", "sources.list": "listSources"}


def local_options(command: Callable[..., None]) -> Callable[..., None]:
    config = click.option(
        "--config", type=click.Path(path_type=Path), help="Use this config's sources here, with no server."
    )
    setting = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="A setting of FILE, such as date_order=dmy, sheet=Sales or types.zip=text.",
    )
    return config(setting(json_option(command)))


reading_option = click.option(
    "--reading",
    "readings",
    multiple=True,
    metavar="CHOICE",
    help="How to read what a source leaves open, such as sales.date_order=dmy.",
)


class Place:
    """Where a command's questions go: to a file or a config in this process, or else to the server."""

    def __init__(self, file: str | None, config: Path | None, settings: tuple[str, ...]) -> None:
        if settings and file is None:
            raise click.UsageError("--set goes with a FILE.")
        if file is not None and not _names_files(file):
            if "://" in file:
                # It may hold a password, so it is not repeated.
                raise click.UsageError(
                    "A database needs a config. Draft one with `towline sources add URL > towline.toml`, "
                    "and then give `--config towline.toml`."
                )
            raise click.UsageError(f"There is no file {plain(file)}. Put a question in quotes.")
        self._sources = {source_name(file): {"path": file, **_settings(settings)}} if file else {}
        self._config = config
        self._tools: Any = None

    def ask(self, operation: str, request: Json) -> Json:
        if not self._sources and not self._config:
            return _ask_the_server(operation, request)
        answer: Json = self.tools().call(_TOOLS[operation], request)
        return answer

    def in_full(self, answer: Json) -> Json:
        if not answer.get("truncated"):
            return answer
        result_id = answer["result_id"]
        if not self._tools:
            return _ask_the_server("query.result", {"result_id": result_id})
        full: Json = self._tools.result(result_id)
        return full

    def tools(self) -> Any:
        from towline.core.data_tools import DataTools

        if self._tools is None:
            tools = DataTools(self._sources, config=self._config)
            self._tools = click.get_current_context().with_resource(tools)
        return self._tools


def _ask_the_server(operation: str, request: Json) -> Json:
    from towline.cli.remote import call

    return call(operation, **request)


def _names_files(text: str) -> bool:
    """Whether it is a file, a folder, a pattern that some file fits, or an address in a store."""
    return text.startswith("s3://") or os.path.exists(text) or any(glob.iglob(text, recursive=True))  # noqa: PTH110, PTH207


def source_name(location: str) -> str:
    """`sales` for `sales.csv.gz`, `sales/` and `sales/*.csv`."""
    path = Path(location).absolute()
    names = [path.name] if path.exists() else [part for part in path.parts if not re.search(r"[*?\[]", part)]
    return Path(names[-1].removesuffix(".gz")).stem or "data"


def _settings(pairs: tuple[str, ...]) -> Json:
    settings: Json = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.UsageError(f"--set takes KEY=VALUE, not {plain(key)}.")
        table, dot, name = key.partition(".")
        if dot:
            settings.setdefault(table, {})[name] = value
        else:
            settings[key] = value.split(",") if key == "null_values" else value.replace("\\t", "\t")
    return settings


def put_question(
    operation: str,
    words: tuple[str, ...],
    config: Path | None,
    settings: tuple[str, ...],
    readings: tuple[str, ...],
) -> tuple[Place, Json]:
    """`words` is a question, perhaps after a file. A question may also be a spec or a request, in JSON."""
    # This process lives for one question. Looking for garbage among its imports would take a sixth of that.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    atexit.register(gc.freeze)

    from towline.core.query.language.text import parse
    from towline.core.query.language.tokenizer import Unreadable

    has_file = len(words) == 2 or Path(words[0][:255]).is_file() or words[0].startswith("s3://")
    if has_file and len(words) > 2 and all(Path(word[:255]).is_file() for word in words[:-1]):
        raise click.UsageError(
            "To read several files as one table, put their pattern in quotes: 'sales/*.csv'."
        )
    place, question = Place(words[0] if has_file else None, config, settings), " ".join(words[has_file:])
    try:
        request = json.loads(question) if question.lstrip().startswith("{") else parse(question)
    except (Unreadable, ValueError) as problem:
        why = (
            str(problem) if isinstance(problem, Unreadable) else f"The question is not valid JSON: {problem}."
        )
        return place, {
            "status": "rejected",
            "rejection_reason": Unreadable.code,
            "candidates": [],
            "explanation": why,
        }
    request = request if "spec" in request else {"spec": request}
    return place, place.ask(operation, request | ({"readings": list(readings)} if readings else {}))


def settle(answer: Json, as_json: bool) -> bool:
    """Whether the answer is still to be printed for a person. Any outcome but `ok` ends the command."""
    if as_json:
        print_json(answer)
        if answer["status"] != "ok":
            raise click.exceptions.Exit(1)
    elif answer.get("about") == "reading":
        choices = zip(answer["candidates"], answer["labels"], strict=True)
        lines = [f"{answer['explanation']} For now, ask again with one of these:"]
        lines += [f"  --reading {shlex.quote(candidate)}  ({label})" for candidate, label in choices]
        raise click.ClickException("\n".join(map(plain, lines)))
    elif answer["status"] != "ok":
        from pydantic import TypeAdapter

        from towline.core.query.language.answers import Declined, in_words

        why = in_words(TypeAdapter(Declined).validate_python(answer))
        how = " For a FILE, use --set KEY=VALUE." if answer.get("code") == "source_ambiguous" else ""
        raise click.ClickException(plain(why + how))
    return not as_json


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[FILE] QUESTION")
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print the full result as CSV, and its notes on standard error."
)
@reading_option
@local_options
def command(
    words: tuple[str, ...],
    as_csv: bool,
    readings: tuple[str, ...],
    config: Path | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Answer a question from a file, or without one from the server.

    \b
    towline query sales.csv 'sum revenue by region'
    towline query 'sales/*.parquet' 'sum revenue by region'
    towline query 'avg revenue by month from sales where units >= 10'
    """
    place, answer = put_question("query.run", words, config, settings, readings)
    if not settle(answer, as_json) or not settle(answer := place.in_full(answer), as_json):
        return
    from towline.core.query.language.answers import ComputationAnswer, QueryAnswer
    from towline.core.query.language.export import as_table, to_csv

    full = (QueryAnswer if answer["kind"] == "query" else ComputationAnswer)(**answer)
    if as_csv:
        click.echo(to_csv(full), nl=False)
        click.echo(plain(full.explanation), err=True)
    else:
        table = as_table(full)
        print_table(table.columns, table.rows, "No rows.")
        click.echo(f"\n{plain(full.explanation)}\nReplay hash {full.replay_hash}")
    if isinstance(full, QueryAnswer) and full.truncated:
        click.echo(f"Showing {full.returned_rows:,} of {full.total_rows:,} rows.", err=as_csv)
