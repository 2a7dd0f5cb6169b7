import json
import socket

import httpx
import pytest

from tests.coordination.support import answer, inbox, said_in_slack, until_queued
from tests.support.harness import eventually
from towline.core.base.caller import Caller, Role
from towline.core.base.errors import Forbidden
from towline.core.leases import queue
from towline.core.leases.ending import release_automatic, renew_automatic
from towline.core.leases.models import Acquire
from towline.core.leases.operations import acquire
from towline.core.store.transaction import Wait


@pytest.fixture
def towline(serve):
    return serve({"leases": {"priority": {"Deployer": 2}}})


def status(agent, resource, **options):
    return agent("leases.acquire", resource=resource, **options)["status"]


def hold(agent, resource, **options):
    return agent("leases.acquire", resource=resource, **options)["lease_id"]


def as_agent(towline, agent, work):
    async def write():
        caller = Caller(Role.AGENT, agent.identity, "claude", agent.identity)
        return await towline.server.store.write(work, caller)

    return towline.run(write())


def test_one_agent_gets_the_lease_and_the_other_is_told_who_has_it(towline):
    first, second = towline.agent(), towline.agent("codex")
    lease = first("leases.acquire", resource="repo:api", ttl_seconds=720, reason="migrating the schema")
    refused = second("leases.acquire", resource="repo:api/src/a.py")
    assert (lease["status"], refused["status"]) == ("granted", "held")
    assert f"`repo:api` is held by {first.identity} for another 12 minutes (migrating" in refused["message"]
    assert refused["holders"] == second("leases.list")["leases"]
    assert refused["holders"][0]["expires_at"] == lease["expires_at"]
    assert status(second, "repo:api2") == "granted"
    assert second("leases.list", resource="repo:a?i")["leases"] == refused["holders"]
    assert second("leases.list", holder=first.identity)["total"] == 1
    assert first("leases.release", lease_id=lease["lease_id"])["status"] == "released"
    assert first("leases.release", lease_id=lease["lease_id"])["status"] == "not_held"
    assert status(second, "repo:api") == "granted"
    kinds = [event["kind"] for event in towline.events("lease.") if event["subject"] == "repo:api"]
    assert kinds == ["lease.granted", "lease.released", "lease.granted"]
    assert said_in_slack(towline) == []


def test_several_resources_are_granted_together_or_not_at_all(towline):
    first, second = towline.agent(), towline.agent()
    hold(first, "b")
    assert second("leases.acquire", resources=["a", "b"])["status"] == "held"
    assert second("leases.list")["total"] == 1
    assert second("leases.acquire", resources=["c", "a", "./a"])["resources"] == ["a", "c"]
    assert second("leases.release", resource="c/")["resources"] == ["a", "c"]


def test_asking_again_renews_and_owners_keep_subagents_apart(towline):
    agent = towline.agent()
    first = agent("leases.acquire", resource="gpu:0", owner="one", ttl_seconds=60)
    towline.advance(50)
    again = agent("leases.acquire", resource="gpu:0", owner="one")
    assert (again["lease_id"], again["renewed"], again["ttl_seconds"]) == (first["lease_id"], True, 60)
    towline.advance(50)
    assert [status(agent, "gpu:0", owner="two"), status(agent, "gpu:0")] == ["held", "held"]
    assert agent.fails("leases.release", resource="gpu:0", owner="two")["code"] == "not_holder"


def test_an_expired_lease_is_free_cannot_be_renewed_and_fails_its_check(towline):
    first, second = towline.agent(), towline.agent()
    old = first("leases.acquire", resource="deploy", ttl_seconds=60)
    proof = {"lease_id": old["lease_id"], "fencing_token": old["fencing_token"]}
    assert second("leases.check", **proof)["valid"]
    towline.advance(61)
    assert first.fails("leases.renew", lease_id=old["lease_id"])["code"] == "lease_lost"
    assert not second("leases.check", **proof)["valid"]
    towline.advance(-3600)
    towline.restart()
    new = second("leases.acquire", resource="deploy")
    assert new["fencing_token"] > old["fencing_token"]
    assert not second("leases.check", **proof | {"lease_id": new["lease_id"]})["valid"]
    towline.tick()
    towline.tick()
    assert len(towline.events("lease.expired")) == len(inbox(first)) == 1


def test_only_the_holder_renews_or_releases_and_only_an_operator_breaks(towline):
    holder, other = towline.agent(), towline.agent()
    lease_id = hold(holder, "deploy")
    for operation in ("leases.renew", "leases.release", "leases.break"):
        assert other.fails(operation, lease_id=lease_id)["http_status"] == 403
    assert other.fails("leases.acquire", resource="deploy", priority=9)["http_status"] == 400
    assert other.fails("leases.set_priority", name="claude", priority=9)["http_status"] == 403
    assert towline.admin.fails("leases.acquire", resource="deploy")["code"] == "identity_required"
    assert towline.admin("leases.break", lease_id=lease_id, reason="stuck")["holder"] == holder.identity
    assert "broke your lease" in inbox(holder)[0]
    assert towline.events("lease.broken")[0]["data"]["reason"] == "stuck"
    hold(other, "deploy")
    assert towline.admin("leases.break", lease_id=lease_id)["status"] == "not_held"
    assert status(holder, "deploy") == "held"


def test_people_hold_leases_and_release_them_by_resource(towline):
    member, agent = towline.person(), towline.agent()
    lease_id = hold(member, "deploy", ttl_seconds=7200, reason="release freeze")
    assert (
        "by Member for another 120 minutes (release freeze)"
        in agent("leases.acquire", resource="deploy")["message"]
    )
    with pytest.raises(Forbidden):
        towline.person("U0OTHER")("leases.release", resource="deploy")
    towline.admin("leases.break", lease_id=lease_id)
    assert [channel for channel, _ in said_in_slack(towline)] == ["@U0MEMBER"]
    hold(member, "deploy")
    assert member("leases.release", resource="deploy")["status"] == "released"


def test_a_repeated_grant_is_rechecked(towline):
    first, second = towline.agent(), towline.agent()

    def repeat():
        return first.post("leases.acquire", {"resource": "deploy", "ttl_seconds": 60}, key="once").json()

    assert repeat() == repeat()
    towline.advance(61)
    hold(second, "deploy")
    assert repeat()["status"] == "held"


def test_automatic_leases_are_renewed_and_freed_together_and_end_without_a_notice(towline):
    agent, other = towline.agent(), towline.agent()
    hold(agent, "repo:x/src")
    for name, owner in (("repo:x/src/a.py", None), ("repo:x/src/b.py", "sub"), ("repo:x/c?.py", "sub")):
        hold(agent, name, automatic=True, files=True, owner=owner)
    assert status(agent, "repo:x/src/a.py", automatic=True, files=True, owner="sub") == "held"
    assert [status(other, "repo:x/c1.py"), status(other, "repo:x/c*.py")] == ["granted", "held"]
    towline.advance(100)
    as_agent(towline, agent, renew_automatic)
    towline.advance(100)
    assert as_agent(towline, agent, lambda tx: release_automatic(tx, "sub")) == [
        "repo:x/src/b.py",
        "repo:x/c?.py",
    ]
    towline.advance(100)
    towline.tick()
    assert [lease["resource"] for lease in agent("leases.list", holder=agent.identity)["leases"]] == [
        "repo:x/src"
    ]
    assert inbox(agent) == []


def test_waiters_go_by_priority_then_arrival_and_age_past_a_higher_priority(towline, later):
    holder = towline.agent("holder")
    lease_id = hold(holder, "deploy", ttl_seconds=3600)
    waits = {}
    for name, then in (("aged", 61), ("first", 0), ("second", 0), ("deployer", 0)):
        agent = towline.agent(name)
        waits[name] = agent, later(agent, "leases.acquire", resource="deploy", wait_seconds=60)
        until_queued(towline, len(waits))
        towline.advance(then)
    for name in ("aged", "deployer", "first", "second"):
        holder("leases.release", lease_id=lease_id)
        holder, lease_id = waits[name][0], answer(waits[name][1])["lease_id"]
    assert towline.events("lease.granted")[1]["data"]["waited"] > 61_000_000


def test_readers_share_but_do_not_pass_a_waiting_writer(towline, later):
    reader, writer, late = towline.agent(), towline.agent(), towline.agent()
    leases = [(api, hold(api, "db", mode="shared")) for api in (reader, towline.agent())]
    writing = later(writer, "leases.acquire", resource="db", wait_seconds=60)
    until_queued(towline, 1)
    refused = late("leases.acquire", resource="db/table", mode="shared")
    assert (refused["holders"], refused["waiters"][0]["holder"]) == ([], writer.identity)
    assert status(reader, "db/table", mode="shared", ttl_seconds=5) == "granted"
    for api, lease_id in leases:
        api("leases.release", lease_id=lease_id)
    towline.advance(6)
    assert answer(writing)["status"] == "granted"


def test_a_holder_passes_the_waiter_that_waits_for_it_among_many_leases(towline, later):
    editor = towline.agent()
    towline.agent()("leases.acquire", resources=[f"src/{n}.py" for n in range(100)])
    hold(editor, "src/y.py")
    later(towline.agent(), "leases.acquire", resource="src", wait_seconds=60)
    until_queued(towline, 1)
    assert [status(towline.agent(), "src/z.py"), status(editor, "src/z.py")] == ["held", "granted"]


def test_a_waiter_of_higher_priority_asks_the_holder_to_yield_until_it_hangs_up(towline):
    holder, urgent = towline.agent(), towline.agent("urgent")
    priorities = towline.admin("leases.set_priority", name="urgent", priority=5)["priorities"]
    assert priorities == {"deployer": 2, "urgent": 5}
    hold(holder, "deploy")
    body = json.dumps({"resource": "deploy", "wait_seconds": 600})
    headers = urgent.headers | {"Host": "127.0.0.1", "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", httpx.URL(towline.url).port)) as connection:
        connection.sendall(f"POST /v1/leases.acquire HTTP/1.1\r\n{head}\r\n{body}".encode())
        [request] = eventually(lambda: inbox(holder))
        assert f"{urgent.identity} has a higher priority" in request
    eventually(lambda: towline.events("lease.abandoned"))
    assert (inbox(holder), holder("leases.list")["waiters"]) == ([], [])
    assert status(urgent, "deploy", wait_seconds=0.05) == "held"
    assert (inbox(holder), holder("leases.list")["waiters"]) == ([], [])


def test_a_wait_that_would_deadlock_is_refused_naming_the_cycle(towline, later):
    a, b, c = (towline.agent(name) for name in "abc")
    leases = [hold(agent, f"repo:{name}") for agent, name in zip((a, b, c), "abc", strict=True)]
    later(a, "leases.acquire", resource="repo:b/file", wait_seconds=60)
    second = later(b, "leases.acquire", resource="repo:c", wait_seconds=60)
    until_queued(towline, 2)
    refused = c("leases.acquire", resource="repo:a/*.py", wait_seconds=3600)
    assert (refused["status"], refused["cycle"]) == ("deadlock", [x.identity for x in (c, a, b, c)])
    c("leases.release", lease_id=leases[2])
    assert answer(second)["status"] == "granted"


def test_a_deadlock_that_a_later_grant_closes_ends_the_wait_of_a_holder_in_it(towline, later):
    deployer, other, bystander = towline.agent("deployer"), towline.agent(), towline.agent()
    towline.clock.freeze()
    hold(other, "a")
    blocking = hold(bystander, "b")
    waiting = later(other, "leases.acquire", resources=["b", "c"], wait_seconds=60)
    stuck = later(deployer, "leases.acquire", resource="a", wait_seconds=60)
    until_queued(towline, 3)
    ahead_by_priority = hold(deployer, "c")
    refused = answer(stuck)
    assert (refused["status"], refused["cycle"][1]) == ("deadlock", other.identity)
    deployer("leases.release", lease_id=ahead_by_priority)
    bystander("leases.release", lease_id=blocking)
    assert answer(waiting)["status"] == "granted"


def leave_a_place_behind(towline):
    """As a killed server does."""
    holder = towline.agent()
    lease_id = hold(holder, "deploy")

    def join_and_never_return(tx):
        tx.wait = Wait("ticket", 3600)
        acquire(tx, Acquire(resource="deploy", wait_seconds=3600))

    towline.clock.freeze()
    as_agent(towline, towline.agent(), join_and_never_return)
    holder("leases.release", lease_id=lease_id)


def test_a_place_left_by_a_killed_server_lapses_by_itself(towline):
    leave_a_place_behind(towline)
    assert status(towline.agent(), "deploy") == "held"
    towline.advance(15)
    assert status(towline.agent(), "deploy") == "granted"


def test_a_restart_clears_the_queue_unless_it_may_be_another_replicas(towline, database):
    leave_a_place_behind(towline)
    towline.restart()
    assert status(towline.agent(), "deploy") == {"sqlite": "granted", "postgres": "held"}[database]


def test_a_full_queue_refuses_the_next_waiter(towline, later, monkeypatch):
    monkeypatch.setattr(queue, "MAX_QUEUE", 1)
    hold(towline.agent(), "deploy")
    later(towline.agent(), "leases.acquire", resource="deploy", wait_seconds=60)
    until_queued(towline, 1)
    assert (
        "limit of 1 waiters"
        in towline.agent().fails("leases.acquire", resource="deploy", wait_seconds=9)["message"]
    )


def test_input_past_a_limit_is_refused_naming_the_limit(towline):
    agent = towline.agent()
    for body, words in [
        ({"resource": "*a" * 200}, "16 wildcards"),
        ({"resource": "**/" * 40 + "a"}, "16 wildcards"),
        ({"resource": "a/" * 100}, "64 path segments"),
        ({"resource": "a" * 100_000}, "1024"),
        ({"resource": "é" * 600}, "1024 bytes"),
        ({"resource": "a", "ttl_seconds": 1e18}, "604800"),
        ({"resource": "a", "ttl_seconds": 0}, "0.001"),
        ({"resource": "a", "wait_seconds": 1e9}, "3600"),
        ({"resources": [str(n) for n in range(10_000)]}, "256"),
        ({"resource": "a", "resources": ["b"]}, "either"),
        ({"resource": "a\nb"}, "control characters"),
        ({"resource": "repo:../a"}, "`..`"),
        ({"resource": "./"}, "names nothing"),
        ({"resource": "a**b"}, "ambiguous"),
    ]:
        assert words in agent.fails("leases.acquire", **body)["message"]
    assert agent("leases.list")["total"] == 0


def test_the_largest_numbers_allowed_are_answered(towline):
    agent, largest = towline.agent(), 2**53 - 1
    for area in ("agents", "leases", "tasks"):
        assert agent(f"{area}.list", offset=largest)[area] == []
    assert not agent("leases.check", lease_id=largest, fencing_token=largest)["valid"]
    assert agent.fails("tasks.create", title="x", after=[largest])["code"] == "unknown_task"
    names = [f"{n}/" + "\U0001f600" * 250 for n in range(256)]
    lease = agent("leases.acquire", resources=names, ttl_seconds=604_800, automatic=True)
    as_agent(towline, agent, renew_automatic)
    assert len(agent("leases.renew", lease_id=lease["lease_id"])["resources"]) == 256
