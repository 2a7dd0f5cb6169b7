from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.access.scene import MCP, sign_in, slack_api
from tests.support.harness import Api, eventually
from towline.core.base.errors import NotFound, TooLarge
from towline.core.dispatch import dispatcher
from towline.core.identity.tokens import MAX_TOKENS_EACH

withdrawals = pytest.mark.parametrize("withdraw", ["tokens.revoke", "tokens.rotate"])


def statuses(towline, headers):
    """What each door answers, also where it has nothing to ask of an operation."""
    requests = [
        ("POST", "v1/agents.list", {}),
        ("POST", "v1/agents.set_state", {"state": "working"}),
        ("POST", "v1/spend.record_batch", {"records": []}),
        ("POST", "v1/query.run", {"spec": "malformed"}),
        ("POST", "mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
        ("POST", "otlp/v1/logs", {}),
        ("GET", "metrics", None),
    ]
    return {
        towline.http.request(method, f"{towline.url}/{path}", json=body, headers=MCP | headers).status_code
        for method, path, body in requests
    }


@withdrawals
def test_a_withdrawn_token_fails_at_once_at_every_door_of_every_replica(slack, serve, database, withdraw):
    first = slack.serve(serve)
    second = slack.serve(serve) if database == "postgres" else first
    agent = first.agent()
    assert statuses(second, agent.headers) == {200}
    assert slack_api(second, agent.headers, "auth.test")["ok"]
    first.admin(withdraw, token_id=1)
    assert slack_api(second, agent.headers, "auth.test")["error"] == "invalid_auth"
    assert statuses(second, agent.headers) == {401}


@withdrawals
def test_withdrawing_a_token_ends_its_waiting_calls(serve, database, withdraw, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 3_600)
    first = serve()
    second = serve() if database == "postgres" else first
    agent = first.agent("ops", role="operator")
    first.agent()("leases.acquire", resource="deploy")
    browser, waiter = sign_in(second, agent("dashboard.link")), Api(second, agent.token, agent.identity)
    long = {"wait_seconds": 40}
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(waiter.post, "inbox.list", long),
            pool.submit(waiter.post, "tasks.take", long),
            pool.submit(waiter.post, "leases.acquire", long | {"resource": "deploy"}),
            pool.submit(
                second.http.post,
                f"{second.url}/dashboard/call/events.list",
                json=long | {"kinds": ["task."]},
                headers=browser,
            ),
        ]
        eventually(
            lambda: (
                second.server.dispatcher.traffic.waiters == len(calls) and not any(c.done() for c in calls)
            )
        )
        first.admin(withdraw, token_id=1)
        assert [call.result(30).status_code for call in calls] == [401] * len(calls)
    eventually(lambda: first.admin("leases.list")["waiters"] == [])


def test_a_member_sees_and_withdraws_only_their_own_agents_tokens(towline):
    member = towline.person("U0MEMBER")
    others = [{}, {"owner": "U0TEAMMATE"}, {"owner": "U0MEMBER", "role": "operator"}]
    ids = [towline.admin("tokens.create", name="other", **options)["token_id"] for options in others]
    mine = member("tokens.connect")["token_id"]
    assert [token["token_id"] for token in member("tokens.list")["tokens"]] == [mine]
    for token_id in ids:
        for withdraw in ("tokens.revoke", "tokens.rotate"):
            with pytest.raises(NotFound):
                member(withdraw, token_id=token_id)


def test_a_display_name_brings_no_agents_name_or_priority_with_it(serve):
    towline = serve({"leases": {"priority": {"deploy-agent": 10}}})
    towline.admin("tokens.revoke", token_id=towline.admin("tokens.create", name="old-agent")["token_id"])
    towline.token("live-agent")

    def name_for(display_name):
        return towline.person("U0MEMBER", name=display_name)("tokens.connect")["name"]

    assert {name_for(name) for name in ("Deploy", "Old", "Live", "!")} == {"agent-u0member"}
    assert name_for("Team Mate") == "team-mate-agent"
    towline.admin("leases.set_priority", name="team-mate-agent", priority=5)
    assert name_for("Team Mate") == "team-mate-agent"


def test_one_person_has_a_bounded_number_of_tokens(towline):
    member = towline.person()
    for _ in range(MAX_TOKENS_EACH):
        made = member("tokens.connect")
    with pytest.raises(TooLarge, match="50 tokens each"):
        member("tokens.connect")
    member("tokens.revoke", token_id=made["token_id"])
    assert member("tokens.connect")["token"]
