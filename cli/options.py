"""Options that several commands share, and what they resolve to."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from towline.core.base.config import Config
    from towline.core.base.settings import Settings
    from towline.core.store.database import Database

data_dir_option = click.option(
    "--data-dir", type=click.Path(path_type=Path), help="The server's data folder. [default: ~/.towline/data]"
)
config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    envvar="TOWLINE_CONFIG",
    help="The config file. [default: towline.toml, if there is one]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")


def load_settings(data_dir: Path | None, **given: Any) -> "Settings":
    from pydantic import ValidationError

    from towline.core.base.errors import describe
    from towline.core.base.settings import Settings
    from towline.sdk.home import default_data_dir

    overrides = {name: value for name, value in given.items() if value is not None}

    def variable_of(field: str) -> str:
        if field in overrides:
            return f"--{field}"
        return field if field.isupper() else f"TOWLINE_{field.upper()}"

    try:
        return Settings(data_dir=(data_dir or default_data_dir()).expanduser().absolute(), **overrides)
    except ValidationError as error:
        raise click.ClickException(f"A setting is wrong. {describe(error, variable_of)}.") from None


def load_config(path: Path | None) -> "Config":
    from towline.core.config_file import parse_config, read_config

    default = Path("towline.toml")
    return read_config(path or default) if path or default.exists() else parse_config()


def load_database(data_dir: Path | None) -> "Database":
    """The database that `towline serve` would use with the same settings."""
    from towline.core.store.database import choose

    return choose(load_settings(data_dir))
