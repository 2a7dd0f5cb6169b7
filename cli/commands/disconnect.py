import click


@click.command()
@click.argument("cli", type=click.Choice(["claude", "codex", "gemini"]))
@click.option("--dry-run", is_flag=True, help="Show what would be changed, and change nothing.")
def command(cli: str, dry_run: bool) -> None:
    """Remove Towline's hooks, MCP server, gateway and stored token from an agent CLI."""
    from towline.sdk.connect import gateway, install
    from towline.sdk.hook.link import credentials_file

    files = [file for file in install.plan(cli, connected=False) if file.changed]
    token_file = credentials_file(cli)
    if not files and not token_file.exists():
        return click.echo(f"{cli} is not connected.")
    for file in files:
        file.check_writable()
    for file in files:
        if not dry_run:
            file.save()
        click.echo(f"{'Would remove' if dry_run else 'Removed'} Towline from {file.path}")
    if not dry_run:
        gateway.finish(cli, install.model_settings(cli), None)
    if token_file.exists() and dry_run:
        click.echo(f"Would delete {token_file}")
    elif token_file.exists():
        token_file.unlink()
        click.echo(f"Deleted {token_file}. The token itself is valid until `towline token revoke`.")
    return None
