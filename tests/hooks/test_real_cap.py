"""Each real CLI against a model that never stops editing, under a cap of $2."""

import sys
from decimal import Decimal

import pytest

from tests.hooks import test_real_clis
from tests.hooks.mock_model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

database, connected = test_real_clis.database, test_real_clis.connected

RESPONSE_USD, STOP_USD = Decimal("0.15"), Decimal("2.20")
PRICES = {"prices": {"*": {"input": 100, "output": 500}}}
EDITS = 25


def test_a_cap_of_two_dollars_ends_a_runaway_within_one_response_of_the_stop(serve, connected):
    towline = serve(PRICES)
    towline.admin("budgets.set", limit_usd="2")
    cli = connected(towline)
    cli.run(*(cli.write(f"{number}.txt") for number in range(EDITS)))

    served, report = len(cli.model.requests), towline.admin("spend.report")
    edits = len(list(cli.cwd.glob("*.txt")))
    print(f"{cli.name}: {served} responses, {edits} edits, ${report['total_usd']}")
    assert (report["input_tokens"], report["output_tokens"]) == (
        served * INPUT_TOKENS,
        served * OUTPUT_TOKENS,
    )
    assert Decimal(report["total_usd"]) == served * RESPONSE_USD
    assert cli.model.requests[-1].count("Wrap up now") == 1
    assert (edits - 1) * RESPONSE_USD < STOP_USD
    if cli.name == "codex":
        # Its hooks can deny each tool but cannot end the turn, so a model that ignores them spends on.
        assert "end your turn now" in cli.model.requests[-1]
    else:
        assert STOP_USD <= served * RESPONSE_USD < STOP_USD + RESPONSE_USD


@test_real_clis.ONLY_CLAUDE
def test_a_workers_halted_task_is_finished_once_the_limit_is_raised(serve, connected):
    def state():
        return towline.admin("tasks.get", task_id=task_id)["state"]

    towline = serve(PRICES)
    towline.admin("budgets.set", limit_usd="2")
    cli = connected(towline)
    cli.model.steps = [cli.write(f"{number}.txt") for number in range(EDITS)]
    cli.environment |= {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("worker")}
    task_id = towline.admin("tasks.create", title="Write the files")["task_id"]
    with cli.started(
        [sys.executable, "-m", "towline.cli", "work", "--once", "--", *cli.interactive(), "-p"]
    ) as worker:
        eventually(lambda: state() == "halted", 120)
        assert towline.admin("tasks.get", task_id=task_id)["cost_usd"] == "2.25"
        towline.admin("budgets.set", limit_usd="10")
        assert worker.wait(120) == 0
    assert (state(), len(list(cli.cwd.glob("*.txt")))) == ("done", EDITS)
