"""Whatever is declared is also listed, since nothing is found by searching at run time."""

import re

from tests.support.outside import ROOT
from towline.bot.ui import commands
from towline.cli.main import COMMANDS
from towline.core.app import AREAS
from towline.core.config_file import PARTS
from towline.core.query.functions.catalogue import MODULES


def files_with(folder, pattern):
    return {
        path for path in (ROOT / folder).rglob("*.py") if re.search(pattern, path.read_text(), re.MULTILINE)
    }


def test_every_module_with_an_operation_or_periodic_task_is_in_the_list_of_areas():
    listed = {
        ROOT.joinpath(*module.__name__.split(".")[1:]).with_suffix(".py")
        for modules in AREAS.values()
        for module in modules
    }
    assert listed == files_with("core", r"^@(read|write|job|periodic)\(")


def test_every_part_of_the_config_is_read():
    assert len(PARTS) == len(files_with("core", r"^class \w+\(ConfigPart\)"))


def test_every_subcommand_and_module_of_functions_is_listed():
    assert {name.replace("-", "_") for name in COMMANDS} == {
        path.stem for path in (ROOT / "cli/commands").glob("[a-z]*.py")
    }
    assert set(MODULES) == {path.stem for path in files_with("core/query/functions", "^module = ")}


def test_every_slack_route_is_served():
    routes = commands.routes
    handlers = [
        *(command.run for command in routes.commands.values()),
        *routes.clicks.values(),
        *routes.forms.values(),
    ]
    served = {handler.__module__.rpartition(".")[2] for handler in handlers}
    assert served == {path.stem for path in files_with("bot", r"^@routes\.")}
