import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.harness import Api
from tests.support.outside import require
from towline.core.overview import rollups

EXAMPLES = Path(__file__).parents[2] / "examples" / "prometheus"


def scrape(towline, caller=None):
    return towline.http.get(f"{towline.url}/metrics", headers=(caller or towline.admin).headers)


def samples(towline):
    families = text_string_to_metric_families(scrape(towline).text)
    return {
        (sample.name.removeprefix("towline_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def promtool(*arguments, **options):
    require(shutil.which("promtool"), "promtool")
    ran = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_metrics_need_a_token_in_force(towline):
    made = towline.admin("tokens.create", name="prometheus")
    assert towline.http.get(f"{towline.url}/metrics").status_code == 401
    assert scrape(towline, Api(towline, made["token"])).status_code == 200
    towline.admin("tokens.revoke", token_id=made["token_id"])
    assert scrape(towline, Api(towline, made["token"])).status_code == 401


def test_metrics_follow_the_fleet_and_its_counters_survive_a_restart(towline):
    towline.clock.freeze()
    holder, other = towline.agent(), towline.agent("codex")
    holder("agents.set_state", state="working")
    towline.advance(90)
    holder("agents.set_state", state="blocked")
    towline.run(rollups.catch_up(towline.server.store))
    holder("leases.acquire", resource="deploy")
    other("leases.acquire", resource="deploy", wait_seconds=0.2)
    other("gate.check")
    other("spend.record", id="r", usd="156")
    towline.admin("budgets.set", limit_usd="100")
    other("gate.check")
    towline.admin("messages.tell", to=other.identity, text="Hello")
    other.post("leases.break", {"lease_id": 1})
    lasting = {
        ("agents", "blocked"): 1,
        ("agent_transitions_total", "working", "blocked"): 1,
        ("agent_state_seconds_total", "working"): 90,
        ("leases",): 1,
        ("lease_events_total", "granted"): 1,
        ("lease_events_total", "queued"): 1,
        ("lease_wait_seconds_count",): 1,
        ("inbox_depth",): 1,
        ("spend_usd",): 156,
        ("budget_limit_usd", "fleet"): 100,
        ("budget_state", "fleet", "cap"): 1,
        ("budget_state", "fleet", "none"): 0,
    }
    of_this_process = {
        ("gate_decisions_total", "allowed"): 1,
        ("gate_decisions_total", "refused"): 1,
        ("calls_total", "leases.break", "forbidden"): 1,
    }
    assert samples(towline).items() >= (lasting | of_this_process).items()
    towline.restart()
    towline.advance(30)
    assert samples(towline).items() >= (lasting | {("outbox_lag_seconds",): pytest.approx(30, abs=1)}).items()


def test_no_series_is_added_by_more_agents_resources_or_budgets(towline):
    def grow(numbers):
        for n in numbers:
            towline.admin("budgets.set", limit_usd="1", scope=f"project:p{n}")
        agent = towline.agent(f"name{n}")
        agent("agents.set_state", state="working", reason=str(n))
        agent("leases.acquire", resource=f"r{n}")
        agent.post(f"unknown.operation{n}")
        return len(samples(towline))

    assert grow(range(50)) == grow(range(50, 55))


@pytest.mark.parametrize("database", ["sqlite"])
def test_promtool_accepts_the_metrics_and_the_rules_which_name_only_real_ones(slack, serve, sales, tmp_path):
    towline = slack.serve(serve, config=sales)
    towline.admin("budgets.set", limit_usd="100")
    towline.admin("query.run", version="1", kind="query", spec={"source": "sales", "aggregation": "count"})
    found = samples(towline)
    assert found["query_seconds_count",] == 1
    assert set(re.findall(r"towline_(\w+)", (EXAMPLES / "alerts.yml").read_text())) <= {
        key[0] for key in found
    }
    promtool("check", "metrics", input=scrape(towline).text)
    shutil.copytree(EXAMPLES, tmp_path / "prometheus")
    (tmp_path / "prometheus" / "towline-token").write_text("token")
    promtool("check", "config", "prometheus.yml", cwd=tmp_path / "prometheus")
