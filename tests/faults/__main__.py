import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from tests.faults.checks import CHECKS
from tests.faults.guards import GUARDS
from tests.faults.run import FAULTS, run

SHOWN = 5


@click.command()
@click.option("--database", type=click.Choice(["sqlite", "postgres"]), default="sqlite", show_default=True)
@click.option("--kills", type=click.IntRange(1, 1_000), default=10, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--without", type=click.Choice(list(GUARDS)), help="Remove this guard from the servers.")
def main(database, kills, seed, without):
    """Break real servers under load, then check what they acknowledged. Exits with 1 on a violation."""
    # As Ctrl-C does, so that the servers and the cluster are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="towline-faults-"))
    report = run(database, folder, kills, seed, without=without)
    faults = {name: report.faults[name] for name in ("kill -9", *FAULTS) if report.faults[name]}
    judged = ["recovery"] if "recovery" in report.violations else ["recovery", *CHECKS]
    violations = {name: len(report.violations.get(name, ())) for name in judged}
    for heading, counts in {"Faults": faults, "Traffic": report.traffic, "Violations": violations}.items():
        click.echo(heading)
        for name, count in counts.items():
            click.echo(f"  {name.replace('_', ' '):<44}{count:>9,}")
    if report.violations:
        for name, found in report.violations.items():
            click.echo("\n".join(f"{name}: {each}" for each in found[:SHOWN]))
        sys.exit(f"The servers' logs and data are in {folder}.")
    shutil.rmtree(folder)


main()
