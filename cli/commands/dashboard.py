import click

from towline.cli.options import json_option
from towline.cli.output import print_json
from towline.cli.remote import address, call


@click.command()
@click.option("--open", "launch", is_flag=True, help="Also open it in the browser.")
@json_option
def command(launch: bool, as_json: bool) -> None:
    """Print a link that signs a browser in to the dashboard, with this token's rights."""
    link = call("dashboard.link")
    url = address()[0] + link["path"]
    if as_json:
        print_json({"url": url, "expires_at": link["expires_at"]})
    else:
        click.echo(url)
        click.echo("It works once, within five minutes.", err=True)
    if launch:
        click.launch(url)
