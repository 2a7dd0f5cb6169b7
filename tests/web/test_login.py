"""Links, sessions, and what a cookie may do."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import httpx
import pytest
from sqlalchemy import select

from tests.support.harness import Api, eventually
from towline.adapters.sandbox.workspace import ADMIN
from towline.core.identity.rows import LoginRow
from towline.core.identity.tables import logins
from towline.core.store.sql import Query

PAGE = {"Towline-Page": "1"}


def code_of(caller):
    path, _, code = caller("dashboard.link")["path"].partition("#code=")
    assert path == "/dashboard/"
    return code


def post(towline, path, body=None, cookie=None, headers=PAGE):
    towline.http.cookies.clear()
    headers = headers | ({"Cookie": f"towline_session={cookie}"} if cookie else {})
    return towline.http.post(f"{towline.url}/dashboard/{path}", json=body or {}, headers=headers)


def sign_in(towline, code):
    return post(towline, "sign-in", {"code": code}).cookies["towline_session"]


def test_a_link_works_once_and_on_any_replica(serve, database):
    first = serve()
    second = serve() if database == "postgres" else first
    code = code_of(first.admin)
    cookie = sign_in(second, code)
    assert post(first, "call/overview.get", cookie=cookie).json()["is_empty"]
    assert "already used" in post(first, "sign-in", {"code": code}).json()["message"]
    assert post(first, "call/overview.get", cookie=code).status_code == 401
    assert post(first, "sign-in", {"code": cookie}).status_code == 401
    stored = str(first.events()) + str(first.read(lambda tx: tx.all(Query(select(logins), LoginRow))))
    assert code not in stored and cookie not in stored


def test_links_and_sessions_expire(towline):
    unused, cookie = code_of(towline.admin), sign_in(towline, code_of(towline.admin))
    towline.advance(301)
    assert post(towline, "sign-in", {"code": unused}).status_code == 401
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 200
    towline.advance(12 * 3600)
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 401


def test_only_a_callers_newest_links_are_kept(towline):
    codes = [code_of(towline.admin) for _ in range(21)]
    assert [post(towline, "sign-in", {"code": code}).status_code for code in codes[:2]] == [401, 200]


def test_a_session_has_its_persons_rights_and_an_agent_gets_none(towline):
    member = sign_in(towline, code_of(towline.person()))
    assert post(towline, "session", cookie=member).json() == {
        "id": "slack:U0MEMBER",
        "name": "Member",
        "role": "member",
        "user": "U0MEMBER",
        "budget_zone": "UTC",
        "now": ANY,
    }
    assert post(towline, "call/budgets.set", {"limit_usd": "5"}, member).status_code == 403
    assert towline.admin("budgets.status")["limit_usd"] is None
    assert towline.agent().fails("dashboard.link")["code"] == "forbidden"


def test_a_session_makes_no_lasting_secret_and_opens_no_other_door(towline):
    cookie = sign_in(towline, code_of(towline.admin))
    assert post(towline, "call/tokens.create", {"name": "x"}, cookie).status_code == 403
    assert post(towline, "call/dashboard.link", cookie=cookie).status_code == 403
    headers = {"Cookie": f"towline_session={cookie}"}
    assert towline.http.post(f"{towline.url}/v1/overview.get", headers=headers).status_code == 401
    post(towline, "sign-out", cookie=cookie)
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 401


@pytest.mark.parametrize("withdraw", ["tokens.revoke", "tokens.rotate"])
def test_withdrawing_a_token_ends_its_sessions_and_links(towline, withdraw):
    made = towline.admin("tokens.create", name="ops", role="operator")
    operator = Api(towline, made["token"])
    cookie, unused = sign_in(towline, code_of(operator)), code_of(operator)
    assert post(towline, "call/budgets.set", {"limit_usd": "5"}, cookie).status_code == 200
    assert towline.events("budget.set")[0]["actor"] == f"token:{made['token_id']}"
    towline.admin(withdraw, token_id=made["token_id"])
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 401
    assert post(towline, "sign-in", {"code": unused}).status_code == 401


def test_revoking_a_token_ends_a_call_that_its_session_is_waiting_in(towline):
    made = towline.admin("tokens.create", name="ops", role="operator")
    cookie = sign_in(towline, code_of(Api(towline, made["token"])))
    waiting = {"cursor": 0, "kinds": ["token.revoked"], "wait_seconds": 30}
    with ThreadPoolExecutor() as pool:
        call = pool.submit(post, towline, "call/events.list", waiting, cookie)
        eventually(lambda: towline.server.dispatcher.traffic.waiters)
        towline.admin("tokens.revoke", token_id=made["token_id"])
        assert call.result().status_code == 401


def test_a_new_admin_token_ends_the_old_ones_sessions(towline):
    cookie = sign_in(towline, code_of(towline.admin))
    towline.restart()
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 200
    secret = type(towline.settings.admin_token)("tow_another")
    towline.settings = towline.settings.model_copy(update={"admin_token": secret})
    towline.restart()
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 401


def test_a_person_who_loses_standing_in_slack_loses_it_here(slack, serve, monkeypatch):
    monkeypatch.setattr("towline.bot.context.PROFILE_SECONDS", 0)
    towline = slack.serve(serve)
    cookie = sign_in(towline, code_of(towline.person(ADMIN)))
    assert post(towline, "session", cookie=cookie).json() == {
        "id": "slack:U0ADMIN",
        "name": "Operator",
        "role": "operator",
        "user": "U0ADMIN",
        "budget_zone": "UTC",
        "now": ANY,
    }
    slack.change_person(ADMIN, is_admin=False)
    assert post(towline, "call/budgets.set", {"limit_usd": "5"}, cookie).status_code == 403
    slack.change_person(ADMIN, deleted=True)
    assert post(towline, "call/overview.get", cookie=cookie).status_code == 401


@pytest.mark.parametrize("headers", [{}, PAGE | {"Origin": "http://127.0.0.1:1"}, PAGE | {"Origin": "null"}])
@pytest.mark.parametrize("database", ["sqlite"])
def test_another_site_cannot_use_the_cookie(towline, headers):
    cookie = sign_in(towline, code_of(towline.admin))
    assert post(towline, "call/fleet.pause", cookie=cookie, headers=headers).status_code == 403
    assert post(towline, "sign-in", {"code": code_of(towline.admin)}, headers=headers).status_code == 403
    assert towline.admin("budgets.list")["overrides"] == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_cookie_and_the_page_are_locked_down(serve):
    towline = serve(public_url="https://towline.example")
    attributes = post(towline, "sign-in", {"code": code_of(towline.admin)}).headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "Secure", "SameSite=Strict", "Path=/dashboard/"} <= set(attributes)
    page = httpx.get(towline.url, follow_redirects=True)
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert towline.http.get(f"{towline.url}/dashboard/static/..%2Froutes.py").status_code == 404


@pytest.mark.parametrize("body", [{"code": 7}, {"code": "x" * 1000}, {"code": "\x00"}, {"code": ""}])
def test_a_malformed_code_is_refused_cleanly(towline, body):
    assert post(towline, "sign-in", body).status_code in (400, 401)


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_query_box_answers_and_asks_back(serve, sales):
    towline = serve(sales)
    cookie = sign_in(towline, code_of(towline.person()))

    def ask(text, *chosen):
        return post(towline, "ask", {"text": text, "chosen": chosen}, cookie).json()

    assert ask("sum units by region from sales")["data"]["rows"] == [["East", 4], ["West", 2]]
    assert ask("")["status"] == "error"
    unclear = ask("max unis by region from sales")
    assert unclear["status"] == "needs_clarification"
    choice = {"about": unclear["about"], "unclear": unclear["unclear"], "candidate": "units"}
    assert ask("max unis by region from sales", choice)["data"]["rows"] == [["East", 3], ["West", 2]]
