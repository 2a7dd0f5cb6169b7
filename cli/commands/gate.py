import click

from towline.cli.acting import TRY_AGAIN
from towline.cli.books.terms import Dollars, say
from towline.cli.options import json_option
from towline.cli.output import print_json
from towline.cli.remote import call


@click.command()
@click.option("--estimate", "estimate_usd", type=Dollars(), help="What the work is expected to cost.")
@click.option("--model", help="The model that it will use, to check budgets for models too.")
@json_option
def command(estimate_usd: str | None, model: str | None, as_json: bool) -> None:
    """Exit with 0 if the budgets allow more work, and with 75 if not: `towline gate && ./run-agent`.

    If the server cannot be reached, the gate is open, and says so.
    """
    answer = call("gate.check", estimate_usd=estimate_usd, model=model)
    if as_json:
        print_json(answer)
    elif answer["degraded"]:
        # The client has logged why.
        say("Allowed, but the budgets were not checked.", err=True)
    else:
        say(answer["reason"] or ("Allowed by a bypass." if answer["bypassed"] else "Allowed."))
    if not answer["allowed"]:
        raise click.exceptions.Exit(TRY_AGAIN)
