import click

from towline.cli.acting import local_time, note, note_left_out, offset_option
from towline.cli.options import json_option
from towline.cli.output import plain, print_json
from towline.cli.remote import call


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--channel", help="Only this one, by id or name. [default: all that the token may read]")
@click.option("--limit", type=int, help="Show at most this many. [default: 20]")
@offset_option
@json_option
def command(
    words: tuple[str, ...], channel: str | None, limit: int | None, offset: int | None, as_json: bool
) -> None:
    """Find the messages, tasks and decisions that have all the WORDS. Also 'auth*' and '"a phrase"'."""
    answer = call("messages.search", text=" ".join(words), channel=channel, limit=limit, offset=offset)
    if as_json:
        return print_json(answer)
    for each in answer["messages"]:
        names = {"decision": each["decision_id"], "task": each["task_id"], "thread": each["thread"]}
        where = ", ".join(f"{name} {number}" for name, number in names.items() if number)
        click.secho(plain(f"{local_time(each['at'])}  {each['speaker']}  ({where})"), bold=True)
        for line in each["text"].splitlines():
            click.echo(f"    {plain(line)}")
    if not answer["total"]:
        click.echo("Nothing has all those words.")
    note_left_out(len(answer["messages"]), answer["total"])
    if answer["more"]:
        note("There may be older matches. Add a word to reach them.")
    if not answer["complete"]:
        note("Older messages are still being indexed. Try again shortly.")
    return None
