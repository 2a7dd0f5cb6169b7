"""Every operation, through every front end, as every kind of caller, against the table in `rights`."""

import json

import pytest

from tests.access import rights
from tests.access.rights import GUEST, MEMBER, OPERATOR, RIGHTS
from tests.access.scene import MCP, PAGE, SLACK_USERS, Scene, call_tool, slack_api
from towline.adapters.sandbox import workspace
from towline.adapters.sandbox.messages import words
from towline.bot import slack_proxy
from towline.bot.app import HANDLER
from towline.bot.ui import commands, handler
from towline.core.app import registry
from towline.core.base.caller import Role
from towline.core.base.errors import TowlineError

ROLES = {MEMBER: Role.MEMBER, GUEST: Role.GUEST, OPERATOR: Role.OPERATOR}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def scene(slack, serve, config):
    return Scene(slack.serve(serve, "http", config))


def took_effect(response):
    assert response.status_code < 500, response.text
    answer = response.json() if "json" in response.headers["Content-Type"] else {}
    return response.status_code == 200 and answer.get("status") != "error" and answer.get("ok", True)


def compare(scene, rows, callers, attempt):
    """Try each row as each caller. One that is refused must also leave nothing in the log."""
    wrong = []
    for name, (allowed, template) in rows.items():
        for who in callers:
            arguments = scene.fill(template)
            before = scene.last_event()
            effect, seen = attempt(name, who, arguments)
            if effect != (who in allowed):
                wrong.append(f"{name} as {who} {'took effect' if effect else 'was refused'}: {seen[:200]}")
            elif not effect and (changes := scene.changes_since(before)):
                wrong.append(f"{name} as {who} was refused, but changed something: {changes}")
    assert not wrong, "\n".join(wrong)


def test_everything_that_can_be_called_has_a_row(scene):
    operations = registry.operations
    assert RIGHTS.keys() == operations.keys()
    assert {name: each.tool for name, each in operations.items() if each.tool} == rights.MCP_TOOLS
    assert {line.split()[0] for line in rights.SLACK_COMMANDS} == {
        each.name for each in commands.routes.commands.values()
    }
    assert (rights.SLACK_BUTTONS.keys(), rights.SLACK_FORMS.keys()) == (
        commands.routes.clicks.keys(),
        commands.routes.forms.keys(),
    )
    assert rights.SLACK_API.keys() == slack_proxy._METHODS.keys()
    routes = scene.towline.server.app.router.routes()
    served = {f"{route.method} {route.resource.canonical}" for route in routes if route.method != "HEAD"}
    assert served == rights.OPEN_ROUTES | rights.CLOSED_ROUTES.keys()


def test_routes(scene):
    browser = {who: PAGE | MCP | headers for who, headers in (scene.tokens | scene.cookies).items()}

    def attempt(route, who, body):
        url = scene.towline.url + rights.CLOSED_ROUTES[route][1]
        response = scene.towline.http.request(
            "GET" if body is None else "POST", url, json=body, headers=browser[who]
        )
        return took_effect(response), response.text

    compare(
        scene,
        {route: (who, body) for route, (who, _, body) in rights.CLOSED_ROUTES.items()},
        browser,
        attempt,
    )


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_http(scene):
    def attempt(name, who, arguments):
        url = f"{scene.towline.url}/v1/{name}"
        response = scene.towline.http.post(url, json=arguments, headers=scene.tokens[who])
        return took_effect(response), response.text

    compare(scene, RIGHTS, scene.tokens, attempt)


def test_mcp_gives_every_token_an_agents_rights_at_most(scene):
    def attempt(name, who, arguments):
        response = call_tool(scene.towline, scene.tokens[who], rights.MCP_TOOLS.get(name, name), arguments)
        return took_effect(response) and not response.json().get("result", {"isError": True})[
            "isError"
        ], response.text

    def as_a_model(name, allowed):
        like_any_agent = {rights.OPERATORS_TOKEN} if rights.OTHER_AGENT in allowed else set()
        return allowed - rights.OPERATORS | like_any_agent if name in rights.MCP_TOOLS else set()

    rows = {name: (as_a_model(name, allowed), template) for name, (allowed, template) in RIGHTS.items()}
    compare(scene, rows, scene.tokens, attempt)


def test_the_dashboard_takes_a_persons_cookie_and_no_token(scene):
    browsers = {who: PAGE | headers for who, headers in (scene.tokens | scene.cookies).items()}

    def attempt(name, who, arguments):
        url = f"{scene.towline.url}/dashboard/call/{name}"
        response = scene.towline.http.post(url, json=arguments, headers=browsers[who])
        return took_effect(response), response.text

    rows = {
        name: (set() if name in rights.NOT_FROM_THE_DASHBOARD else allowed & scene.cookies.keys(), template)
        for name, (allowed, template) in RIGHTS.items()
    }
    compare(scene, rows, browsers, attempt)


def test_people_are_held_to_the_table_whichever_front_end_speaks_for_them(scene):
    def attempt(name, who, arguments):
        try:
            answer = scene.towline.person(SLACK_USERS[who], ROLES[who])(name, **arguments)
        except TowlineError as error:
            assert error.code != "internal_error"
            return False, error.message
        return answer.get("status") != "error", str(answer)

    compare(scene, RIGHTS, ROLES, attempt)


def test_the_slack_shaped_api(scene):
    def attempt(method, who, arguments):
        answer = slack_api(
            scene.towline, scene.tokens[who], method, channel=workspace.TEAM_CHANNEL, **arguments
        )
        return answer["ok"], str(answer)

    compare(scene, rights.SLACK_API, scene.tokens, attempt)


class Visitors:
    """Acts in Slack, and sees which operations that led to."""

    USERS = SLACK_USERS | {"a visitor": workspace.OUTSIDER, "another bot": workspace.OTHER_BOT}

    def __init__(self, slack, scene):
        self.slack, self.scene, self.done = slack, scene, []
        self.message = slack.say("Anything can carry a button")
        scene.towline.server.dispatcher.observers.append(self._observe)

    def _observe(self, operation, outcome, seconds):
        if not isinstance(outcome, TowlineError) and getattr(outcome, "status", None) != "error":
            self.done.append(operation)

    def compare(self, rows, act):
        def attempt(name, who, arguments):
            self.done.clear()
            visit = act(name, self.USERS[who], arguments)
            self.scene.towline.run(self._until_answered())
            shown = " ".join(words(each) for each in (*visit.answers, *filter(None, [visit.view])))
            assert "inside the server" not in shown and "no longer in use" not in shown, (name, shown)
            if rows[name][0] is None:
                return "for full members" not in shown, shown
            opened_a_form = bool(visit.view and visit.view.get("submit"))
            return rows[name][0] in self.done or opened_a_form, shown

        table = {
            name: (RIGHTS[operation][0] if operation else rights.PEOPLE, template)
            for name, (operation, template) in rows.items()
        }
        compare(self.scene, table, self.USERS, attempt)

    async def _until_answered(self):
        await self.scene.towline.server.app[HANDLER].finish()

    def type(self, name, user, line):
        return self.slack.command(f"/towline {line}", user)

    def click(self, action, user, value):
        """Whoever clicks need not be one to whom Towline showed the button."""
        button = {"type": "button", "action_id": action, "value": json.dumps(value)}
        return self.slack._call(self.slack.interactions.click, user, self.message, "block", button)

    def submit(self, form, user, filled):
        carried, entered = filled["carried"], filled["entered"]
        text = {"type": "plain_text", "text": "Field"}
        inputs = [
            {"type": "input", "block_id": name, "label": text}
            | {"element": {"type": "plain_text_input", "action_id": name}}
            for name in entered
        ]
        view = {"type": "modal", "id": self.scene.new(), "title": text, "blocks": inputs, "callback_id": form}
        view["private_metadata"] = json.dumps(carried)
        self.slack.workspace.modals[user] = [view]
        return self.slack.submit(entered, user, view)


@pytest.fixture
def visitors(slack, scene, monkeypatch):
    monkeypatch.setattr(handler, "FINISH_SECONDS", 60)
    return Visitors(slack, scene)


def test_slack_commands(visitors):
    visitors.compare(
        {line: (operation, line) for line, operation in rights.SLACK_COMMANDS.items()}, visitors.type
    )


def test_slack_buttons(visitors):
    visitors.compare(rights.SLACK_BUTTONS, visitors.click)


def test_slack_forms(visitors):
    rows = {
        name: (operation, {"carried": carried, "entered": entered})
        for name, (operation, carried, entered) in rights.SLACK_FORMS.items()
    }
    visitors.compare(rows, visitors.submit)
