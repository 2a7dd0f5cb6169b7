import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from click.testing import CliRunner

from tests.support.harness import Api, eventually
from towline.cli.main import main
from towline.core.overview.events import MAX_SCANNED
from towline.core.store.transaction import Tx


def test_an_identity_is_stable_for_a_session_and_never_shared(towline):
    first = towline.agent(session="one")
    assert re.fullmatch(r"claude@greenmac:[0-9a-f]{6}", first.identity)
    assert towline.agent(session="one").identity == first.identity
    assert towline.agent(session="two").identity != first.identity
    namesake = Api(towline, towline.token("claude"))
    assert namesake("agents.register", host="greenmac", session="one")["identity"] != first.identity
    namesake.identity = first.identity
    assert namesake.fails("events.list")["code"] == "unknown_identity"


@pytest.mark.parametrize(
    ("operation", "body", "status", "cause"),
    [
        ("agents.register", b"{", 400, "Invalid JSON"),
        ("agents.register", b"[]", 400, "should be an object"),
        ("agents.register", b'{"host": 1, "session": "s"}', 400, "host: Input should be a valid string"),
        ("agents.register", b'{"host": "a\\u0000", "session": "s"}', 400, "NUL"),
        ("agents.register", b'{"host": "h", "session": "s", "name": "x"}', 400, "name: Extra inputs"),
        ("agents.register", b'{"host": ' + b"[" * 50_000, 400, "recursion limit"),
        ("agents.register", b" " * 5_000_000, 413, "limit of 4194304 bytes"),
        ("agents.regster", b"{}", 404, "Did you mean agents.register"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_cause_and_stores_nothing(towline, operation, body, status, cause):
    response = towline.http.post(f"{towline.url}/v1/{operation}", content=body, headers=towline.admin.headers)
    assert (response.status_code, response.json()["status"]) == (status, "error")
    assert cause in response.json()["message"]
    assert towline.events("agent.") == []


def test_revoking_and_rotating_take_effect_at_once(towline):
    agent = towline.agent()
    agent("events.list")
    rotated = towline.admin("tokens.rotate", token_id=1)["token"]
    assert agent.fails("events.list")["http_status"] == 401
    agent.token = rotated
    agent("events.list")
    towline.admin("tokens.revoke", token_id=1)
    assert agent.fails("events.list")["http_status"] == 401
    assert towline.admin("tokens.list")["tokens"] == []


def test_a_repeated_key_gives_the_first_answer_for_a_day(towline):
    towline.token("claude")
    assert towline.admin.post("tokens.revoke", {"token_id": 1}, key="k").status_code == 200
    assert towline.admin.post("tokens.revoke", {"token_id": 1}, key="k").status_code == 200
    assert towline.admin.post("tokens.revoke", {"token_id": 2}, key="k").status_code == 409
    towline.advance(24 * 3600 + 1)
    assert towline.admin.post("tokens.revoke", {"token_id": 1}, key="k").status_code == 404


def test_a_follower_is_woken_by_the_next_event_of_its_kind(towline):
    cursor = towline.admin("events.list")["cursor"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(towline.admin, "events.list", cursor=cursor, kinds=["agent."], wait_seconds=30)
        eventually(lambda: towline.server.dispatcher.traffic.waiters)
        agent = towline.agent()
        assert [event["subject"] for event in waiting.result(5)["events"]] == [agent.identity]


def test_a_follower_with_no_cursor_waits_from_now(towline):
    towline.agent("earlier")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(towline.admin, "events.list", kinds=["agent."], wait_seconds=30)
        eventually(lambda: towline.agent("later") and waiting.done())
    assert {event["subject"].partition("@")[0] for event in waiting.result()["events"]} == {"later"}


def test_a_follower_reads_about_as_many_events_as_it_needs(towline, monkeypatch):
    rare = [7, 150, 2 * MAX_SCANNED + 200]
    start = towline.admin("events.list")["cursor"]
    towline.write(
        lambda tx: [tx.emit("rare" if n in rare else "usual", str(n)) for n in range(rare[-1] + 10)]
    )
    read, fetch = [], Tx.all

    def counting(tx, sql, /, **parameters):
        rows = fetch(tx, sql, **parameters)
        read.extend(rows if "cursor" in parameters else ())
        return rows

    def follow(cursor, **asked):
        read.clear()
        answer = towline.admin("events.list", cursor=cursor, **asked)
        return [int(event["subject"]) for event in answer["events"]], answer["cursor"]

    monkeypatch.setattr(Tx, "all", counting)
    assert (follow(start, limit=3)[0], len(read)) == ([0, 1, 2], 3)
    assert follow(start, limit=2, kinds=["rare"])[0] == rare[:2]
    assert len(read) < 5 * rare[1]
    cursor = start
    for expected in (rare[:2], [], rare[2:]):
        found, cursor = follow(cursor, kinds=["rare"], wait_seconds=30)
        assert found == expected
        assert len(read) <= MAX_SCANNED
    assert follow(cursor, kinds=["usual"])[0] == []


FORGED = [
    {"Host": "evil.example"},
    {"Host": "localhost.evil.example"},
    {"Host": "127.0.0.1.evil.example", "Origin": "http://127.0.0.1.evil.example"},
    {"Host": "evil.example", "X-Forwarded-Host": "localhost"},
    {"Host": "[broken"},
    {"Origin": "https://evil.example"},
    {"Origin": "https://towline.example.evil.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
]
PATHS = "v1/tokens.list mcp otlp/v1/logs slack/api/auth.test dashboard/session dashboard/ metrics readyz"


@pytest.mark.parametrize("public_url", [None, "https://towline.example"])
def test_a_forged_host_or_origin_is_refused_on_every_path(serve, public_url):
    towline = serve(public_url=public_url)
    for path, method, forged in product(PATHS.split(), ("GET", "POST", "OPTIONS"), FORGED):
        response = towline.http.request(
            method, f"{towline.url}/{path}", headers=towline.admin.headers | forged
        )
        assert response.json()["code"] == "forbidden_origin", (path, forged)
        assert "Access-Control-Allow-Origin" not in response.headers


def test_our_own_pages_and_links_to_them_are_let_in(serve):
    towline = serve(public_url="https://Towline.Example:443")
    for headers in (
        {"Origin": towline.url, "Sec-Fetch-Site": "same-origin"},
        {"Host": "towline.example", "Origin": "https://towline.example"},
        {"Origin": "https://towline.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        assert towline.http.get(f"{towline.url}/dashboard/", headers=headers).status_code == 200


@pytest.mark.parametrize("authorization", ["", "Bearer", "Basic dG93", "Bearer tow_unknown", b"Bearer \xff"])
def test_a_bad_token_is_refused_with_what_to_do(towline, authorization):
    response = towline.http.post(f"{towline.url}/v1/agents.list", headers={"Authorization": authorization})
    assert (response.status_code, response.json()["code"]) == (401, "unauthenticated")
    assert re.search("Send the header|Ask an operator", response.json()["message"])


def test_the_command_line_manages_tokens(towline):
    token = towline.cli("token", "create", "codex").stdout.strip()
    assert "codex" in towline.cli("token", "list").stdout
    refused = towline.cli("token", "list", token=token)
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Only members and operators may use tokens.list")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["agents.list", "{"], "not JSON"),
        (["agents.list", "[" * 50_000], "not JSON"),
        (["agents.list", "[]"], "must be a JSON object"),
        (["agents.list", '{"limit": "5"}'], "limit: Input should be a valid integer"),
        (["agents\nlist"], "must be a name such as agents.list"),
        (["agent.list"], "Did you mean agents.list"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("database", ["sqlite"])
def test_a_wrong_call_from_the_command_line_names_its_cause(towline, arguments, cause):
    environment = {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.admin.token}
    result = CliRunner().invoke(main, ["call", *arguments], env=environment, catch_exceptions=False)
    assert result.exit_code and cause in result.stderr
