"""A lease's name means the same however it is typed, and can be found by any part of it."""

import pytest

from tests.fixtures import dumps
from tests.operations.conftest import new_site
from tests.support.harness import TestClock
from towline.core.leases import settled

__all__ = ["new_site"]


@pytest.mark.parametrize(
    ("held", "asked"),
    [
        ("Deploy", "deploy"),
        ("repo:Acme/WebApp", "repo:acme/webapp/README.md"),
        ("docs/*.MD", "DOCS/Readme.md"),
        ("ΟΔΟΣ*", "οδοσα"),
    ],
)
def test_case_does_not_make_another_name(towline, held, asked):
    holder, other = towline.agent(), towline.agent()
    lease = holder("leases.acquire", resource=held)
    assert other("leases.acquire", resource=asked)["holders"][0]["resource"] == held
    assert other("leases.acquire", resources=[asked, "x.py"], files=True)["status"] == "held"
    assert holder("leases.acquire", resource=held.swapcase())["lease_id"] == lease["lease_id"]
    assert holder("leases.release", resource=held.swapcase())["resources"] == [held]


def test_a_lease_in_force_across_the_upgrade_still_holds(new_site, database, tmp_path):
    text = dumps.RELEASES[0].read_text().replace("repo:api", "repo:Acme/ÉCOLE")
    (tmp_path / "old.jsonl").write_text(text)
    site, clock = new_site(database), TestClock()
    dumps.load(tmp_path / "old.jsonl", site.database)
    clock.frozen_at = dumps.read(tmp_path / "old.jsonl")[1]["leases"][0]["since"]
    with site.serving(clock=clock) as towline:
        for name in ("repo:Acme/ÉCOLE", "repo:acme/école/a.py"):
            assert len(towline.agent()("leases.acquire", resource=name)["holders"]) == 1


def test_a_search_matches_part_of_a_name_and_what_overlaps(towline):
    agent = towline.agent()
    agent(
        "leases.acquire",
        resources=["Deploy-Prod", "src/user_login.py", "src/userXlogin.py", "lib/**/*.Login"],
    )

    def found(text):
        return [lease["resource"] for lease in agent("leases.list", search=text)["leases"]]

    assert found("pROD") == found("deploy-prod/eu") == ["Deploy-Prod"]
    assert found("r_l") == ["src/user_login.py"]
    assert len(found("login")) == len(found(".")) == 3
    assert found("%") == []


def test_the_count_is_right_whenever_leases_are_settled(towline, monkeypatch):
    monkeypatch.setattr(settled, "FEWEST_AT_ONCE", 2)
    monkeypatch.setattr(settled, "MOST_AT_ONCE", 4)
    agent, ids = towline.agent(), []

    def check():
        found = agent("leases.list")
        assert found["total"] == len(found["leases"])

    for n in range(8):
        names = [f"{n}/{part}" for part in range(1 + n % 3)]
        ids.append(agent("leases.acquire", resources=names, ttl_seconds=100 if n % 2 else 500)["lease_id"])
        if n % 3 == 2:
            towline.write(settled.settle)
        check()
    for lease_id in (ids[0], ids[7]):
        agent("leases.release", lease_id=lease_id)
    check()
    towline.advance(200)
    check()
    towline.tick()
    check()
    assert agent("leases.list")["total"] == 6
