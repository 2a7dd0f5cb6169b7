import sys

import click

from towline.cli.acting import as_this_user, note
from towline.cli.options import json_option
from towline.cli.output import plain, print_json

UNSEEN_EXIT_CODE = 3


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--thread", help="Reply in this thread: its id, a Slack ts or a permalink.")
@click.option("--channel", help="A channel's id or name. [default: the team channel]")
@click.option("--to", multiple=True, help="A name or identity whose inbox gets it.")
@json_option
def command(
    words: tuple[str, ...], thread: str | None, channel: str | None, to: tuple[str, ...], as_json: bool
) -> None:
    """Post Markdown to Slack. A TEXT of - reads standard input.

    If the thread has messages that you have not seen, it prints them, posts nothing and exits with 3.
    """
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if words == ("-",) else " ".join(words)
    answer = as_this_user().call("messages.post", text=text, thread=thread, channel=channel, to=to)
    if as_json:
        print_json(answer)
    elif answer["status"] == "ok":
        click.echo(f"Posted in thread {answer['thread']}.")
        for reason in answer["undelivered"]:
            note(reason)
    else:
        click.echo(f"{plain(answer['prompt'])}Nothing was posted. Read these, then post again.")
    if answer["status"] != "ok":
        raise SystemExit(UNSEEN_EXIT_CODE)
