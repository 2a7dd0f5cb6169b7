"""A server with one of each kind of caller, and the things that their calls are tried on."""

import itertools
import re

from tests.access import rights
from tests.access.rights import AGENT, GUEST, MEMBER, NOBODY, OPERATOR, OPERATORS_TOKEN, OTHER_AGENT
from towline.adapters.sandbox import workspace

SLACK_USERS = {MEMBER: workspace.MEMBER, GUEST: workspace.GUEST, OPERATOR: workspace.ADMIN}
PAGE = {"Towline-Page": "1"}
MCP = {"Accept": "application/json, text/event-stream"}


def sign_in(towline, link):
    """The headers of a browser that has followed a dashboard link."""
    code = link["path"].partition("#code=")[2]
    response = towline.http.post(f"{towline.url}/dashboard/sign-in", json={"code": code}, headers=PAGE)
    towline.http.cookies.clear()
    return PAGE | {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


def call_tool(towline, headers, tool, arguments):
    parameters = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
    return towline.http.post(f"{towline.url}/mcp", json=message, headers=MCP | headers)


def slack_api(towline, headers, method, /, **arguments):
    return towline.http.post(f"{towline.url}/slack/api/{method}", json=arguments, headers=headers).json()


class Scene:
    def __init__(self, towline):
        self.towline, self.admin = towline, towline.admin
        self.agent, self.member = towline.agent("claude"), towline.person(workspace.MEMBER)
        towline.agent("bystander")
        self._numbers = itertools.count()
        self._approval_key = self.new()
        # The other agent has the same name, which gives it nothing.
        self.tokens = {
            NOBODY: {},
            AGENT: self.agent.headers,
            OTHER_AGENT: towline.agent("claude", flat_rate=True).headers,
            OPERATORS_TOKEN: towline.agent("ops", role="operator").headers,
        }
        # The guest was a member when the link was made.
        self.cookies = {
            who: sign_in(towline, towline.person(user)("dashboard.link")) for who, user in SLACK_USERS.items()
        }

    def fill(self, template):
        if isinstance(template, dict):
            return {name: self.fill(value) for name, value in template.items()}
        if not isinstance(template, str):
            return template
        if whole := re.fullmatch(r"\{(\w+)\}", template):
            return getattr(self, whole[1])()
        return re.sub(r"\{(\w+)\}", lambda name: str(getattr(self, name[1])()), template)

    def last_event(self):
        return self.admin("events.list")["cursor"]

    def changes_since(self, cursor):
        """Less those of chores, which may tick at any moment."""
        events = self.admin("events.list", cursor=cursor)["events"]
        return [event["kind"] for event in events if event["actor"] != "towline"]

    def open_the_gate(self):
        """Odd amounts and pauses would keep later rows from taking their tasks."""
        self.admin.post("budgets.remove")
        self.admin("fleet.resume")

    def new(self):
        return f"new-{next(self._numbers)}"

    def lease(self):
        return self.agent("leases.acquire", resource=self.new())["lease_id"]

    def resource(self):
        return self.agent("leases.acquire", resource=self.new())["resources"][0]

    def task(self):
        return self.agent("tasks.create", title=self.new())["task_id"]

    def taken_task(self):
        return self.agent("tasks.take", task_id=self.task())["task"]["task_id"]

    def cancelled_task(self):
        return self.agent("tasks.cancel", task_id=self.task())["task"]["task_id"]

    def members_agent(self):
        agent = self.towline.agent("owned", owner=workspace.MEMBER)
        agent("agents.set_state", state="working")
        return agent.identity

    def approval(self, kind="permission"):
        """The one before is withdrawn, since an agent may have only so many open."""
        self.agent("approvals.withdraw", key=self._approval_key)
        self._approval_key = self.new()
        return self.agent("approvals.relay", key=self._approval_key, kind=kind, text="Deploy")["approval_id"]

    def question(self):
        return self.approval("question")

    def decision(self):
        return self.member("decisions.make", text=self.new())["decision_id"]

    def proposal(self):
        return self.towline.agent(self.new())("decisions.propose", text=self.new())["decision_id"]

    def bypassed(self):
        self.admin("budgets.bypass", agent="bystander", reason="An outage", duration_seconds=600)
        return "bystander"

    def since(self):
        overrides = self.admin("budgets.list")["overrides"]
        since = next(
            o["since"] for o in overrides if (o["kind"], o["target"]) == ("bypass", "agent:bystander")
        )
        return since.replace("Z", "+00:00")

    def paused(self):
        self.admin("fleet.pause", agent="bystander")
        return "bystander"

    def budgeted(self):
        self.admin("budgets.set", scope="agent:bystander", limit_usd="5")
        return "bystander"

    def model(self):
        usage = {"input_tokens": 1, "output_tokens": 1}
        self.agent("spend.record", id=self.new(), provider="anthropic", model="unlisted", usage=usage)
        return "unlisted"

    def entry(self):
        self.agent("spend.record", id=self.new(), usd="0.01", task_id=(task := self.taken_task()))
        return self.admin("ledger.entries", book="money", task_id=task)["entries"][0]["entry_id"]

    def result(self):
        return self.agent("query.run", **rights.QUERY)["result_id"]

    def replay_hash(self):
        return self.agent("query.run", **rights.QUERY)["replay_hash"]

    def schedule(self):
        return self.member("schedules.add", question="count from sales")["schedule_id"]

    def token(self):
        return self.admin("tokens.create", name=self.new(), owner=workspace.MEMBER)["token_id"]

    def table(self):
        return f"{self.agent('files.attach', name='costs.csv', text='item,amount')['message_id']}-1"

    def file(self):
        return f"{self.agent('files.attach', name='notes.txt', text='Done')['message_id']}-1"

    def post(self):
        return self._slack("chat.postMessage", text=self.new())["ts"]

    def post_with_reaction(self):
        self._slack("reactions.add", timestamp=(ts := self.post()), name="tada")
        return ts

    def _slack(self, method, **arguments):
        return slack_api(
            self.towline, self.agent.headers, method, channel=workspace.TEAM_CHANNEL, **arguments
        )
