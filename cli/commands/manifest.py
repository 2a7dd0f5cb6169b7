import re

import click


@click.command()
@click.option("--yaml", "as_yaml", is_flag=True, help="Print the manifest itself.")
@click.option(
    "--public-url", help="This server's https:// address, for signed requests instead of Socket Mode."
)
def command(as_yaml: bool, public_url: str | None) -> None:
    """Print the link that creates the Slack app."""
    from towline.bot import manifest

    if public_url is not None and not re.fullmatch(r"https://[^/\s]+/?", public_url):
        raise click.BadParameter(
            "Slack needs an address like https://towline.example.com", param_hint="--public-url"
        )
    click.echo(manifest.text(public_url).rstrip() if as_yaml else manifest.link(public_url))
