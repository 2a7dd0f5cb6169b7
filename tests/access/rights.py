"""Who may do what, written by hand and not from the registry. An operation without a row fails the tests.

Each row has the callers for whom the call takes effect, and a call that is valid for them. `{lease}` and the
like are made afresh for each call by `Scene`: they are the agent's, or else the member's.
"""

NOBODY, GUEST = "nobody", "a guest"
AGENT, OTHER_AGENT = "the agent", "another agent"
MEMBER, OPERATOR, OPERATORS_TOKEN = "a member", "an operator in Slack", "an operator's token"

ITS_AGENT = {AGENT}
OPERATORS = {OPERATOR, OPERATORS_TOKEN}
PEOPLE = {MEMBER} | OPERATORS
TOKENS = {AGENT, OTHER_AGENT, OPERATORS_TOKEN}
TEAM = TOKENS | PEOPLE
ITS_AGENT_AND_PEOPLE = ITS_AGENT | PEOPLE

QUERY = {
    "version": "1",
    "kind": "query",
    "spec": {"source": "sales", "metric": "revenue", "aggregation": "sum"},
}

RIGHTS = {
    "agents.list": (TEAM, {}),
    "agents.register": (TOKENS, {"host": "greenmac", "session": "{new}"}),
    "agents.set_state": (TOKENS, {"state": "working"}),
    "audit.list": (PEOPLE, {}),
    "budgets.bypass": (OPERATORS, {"agent": "bystander", "reason": "An outage", "duration_seconds": 60}),
    "budgets.end_bypass": (OPERATORS, {"agent": "{bypassed}"}),
    "budgets.list": (TEAM, {}),
    "budgets.remove": (OPERATORS, {"scope": "agent:{budgeted}"}),
    "budgets.set": (OPERATORS, {"limit_usd": "900000"}),
    "budgets.status": (TEAM, {}),
    "dashboard.link": (PEOPLE, {}),
    "clock.status": (TEAM, {}),
    "events.list": (TEAM, {}),
    "fleet.pause": (OPERATORS, {"agent": "bystander"}),
    "fleet.resume": (OPERATORS, {"agent": "{paused}"}),
    "gate.check": (TEAM, {}),
    "hooks.event": (TOKENS, {"host": "greenmac", "session": "{new}", "moment": "usage"}),
    "inbox.ack": (TOKENS, {"ids": []}),
    "inbox.check_stop": (TOKENS, {}),
    "inbox.list": (TOKENS, {}),
    "leases.acquire": (TEAM, {"resource": "{new}"}),
    "leases.break": (OPERATORS, {"lease_id": "{lease}"}),
    "leases.check": (TEAM, {"lease_id": "{lease}", "fencing_token": 1}),
    "leases.list": (TEAM, {}),
    "leases.priorities": (TEAM, {}),
    "leases.release": (ITS_AGENT, {"lease_id": "{lease}"}),
    "leases.renew": (ITS_AGENT, {"lease_id": "{lease}"}),
    "leases.set_priority": (OPERATORS, {"name": "claude", "priority": 5}),
    "ledger.check": (OPERATORS, {}),
    "ledger.entries": (PEOPLE, {}),
    "ledger.totals": (TEAM, {}),
    "messages.post": (TEAM, {"text": "Done"}),
    "messages.tell": (PEOPLE, {"to": "bystander", "text": "Hello"}),
    "overview.get": (TEAM, {}),
    "query.explain": (TEAM, QUERY),
    "query.replay": (TEAM, {"hash": "{replay_hash}"}),
    "query.result": (ITS_AGENT, {"result_id": "{result}"}),
    "query.run": (TEAM, QUERY),
    "schedules.add": (PEOPLE, {"question": "sum revenue from sales"}),
    "schedules.list": (PEOPLE, {}),
    "schedules.remove": (PEOPLE, {"schedule_id": "{schedule}"}),
    "slack.status": (TEAM, {}),
    "sources.list": (TEAM, {}),
    "spend.record": (TOKENS | OPERATORS, {"id": "{new}", "usd": "0.01"}),
    "spend.record_series": (TOKENS | OPERATORS, {"series": []}),
    "spend.record_batch": (TOKENS | OPERATORS, {"records": []}),
    "spend.report": (TEAM, {}),
    "spend.reprice": (OPERATORS, {"model": "{model}"}),
    "spend.series": (TEAM, {}),
    "spend.void": (OPERATORS, {"entry_id": "{entry}", "reason": "A mistake"}),
    "stats.get": (TEAM, {"charts": ["spend"]}),
    "tasks.assign": (ITS_AGENT_AND_PEOPLE, {"task_id": "{task}", "assignee": "bystander"}),
    "tasks.cancel": (ITS_AGENT_AND_PEOPLE, {"task_id": "{task}"}),
    "tasks.create": (TEAM, {"title": "{new}"}),
    "tasks.done": (ITS_AGENT, {"task_id": "{taken_task}"}),
    "tasks.fail": (ITS_AGENT, {"task_id": "{taken_task}"}),
    "tasks.get": (TEAM, {"task_id": "{task}"}),
    "tasks.hand_back": (ITS_AGENT_AND_PEOPLE, {"task_id": "{taken_task}"}),
    "tasks.list": (TEAM, {}),
    "tasks.retry": (ITS_AGENT_AND_PEOPLE, {"task_id": "{cancelled_task}"}),
    "tasks.set_after": (ITS_AGENT_AND_PEOPLE, {"task_id": "{task}", "after": []}),
    "tasks.take": (TEAM, {"task_id": "{task}"}),
    "threads.context": (TEAM, {}),
    "timeline.get": (PEOPLE, {}),
    "tokens.connect": ({MEMBER, OPERATOR}, {}),
    "tokens.create": (OPERATORS, {"name": "{new}"}),
    "tokens.list": (PEOPLE, {}),
    "tokens.revoke": (PEOPLE, {"token_id": "{token}"}),
    "tokens.rotate": (PEOPLE, {"token_id": "{token}"}),
}

MCP_TOOLS = {
    "agents.list": "listAgents",
    "gate.check": "checkBudget",
    "inbox.ack": "acknowledgeInbox",
    "inbox.list": "listInbox",
    "leases.acquire": "acquireLease",
    "leases.list": "listLeases",
    "leases.release": "releaseLease",
    "leases.renew": "renewLease",
    "messages.post": "postMessage",
    "query.explain": "explainQuery",
    "query.run": "queryData",
    "sources.list": "listSources",
    "tasks.create": "createTask",
    "tasks.done": "finishTask",
    "tasks.fail": "failTask",
    "tasks.hand_back": "handBackTask",
    "tasks.list": "listTasks",
    "tasks.take": "takeTask",
    "threads.context": "readThread",
}

NOT_FROM_THE_DASHBOARD = {
    "dashboard.link",
    "tokens.connect",
    "tokens.create",
    "tokens.list",
    "tokens.revoke",
    "tokens.rotate",
}

# In Slack, each row names the operation whose rights it has. None is open to every member.
SLACK_COMMANDS = {
    "agents": "agents.list",
    "break {resource}": "leases.break",
    "budget": "budgets.list",
    "budget remove for agent {budgeted}": "budgets.remove",
    "budget set 900000": "budgets.set",
    "bypass agent bystander 30m An outage": "budgets.bypass",
    "bypass end agent {bypassed}": "budgets.end_bypass",
    "connect": "tokens.connect",
    "dashboard": "dashboard.link",
    "explain sum revenue from sales": "query.explain",
    "functions": "sources.list",
    "help": None,
    "labour": "ledger.totals",
    "lease {new}": "leases.acquire",
    "leases": "leases.list",
    "ledger check": "ledger.check",
    "pause bystander": "fleet.pause",
    "pauses": "budgets.list",
    "priority claude 5": "leases.set_priority",
    "promises": "ledger.totals",
    "query sum revenue from sales": "query.run",
    "release {resource}": "leases.release",
    "replay {replay_hash}": "query.replay",
    "reprice {model}": "spend.reprice",
    "resume {paused}": "fleet.resume",
    "schedule daily sum revenue from sales": "schedules.add",
    "schedule list": "schedules.list",
    "schedule remove {schedule}": "schedules.remove",
    "sources": "sources.list",
    "spend": "spend.report",
    "stats": "stats.get",
    "status": "overview.get",
    "task {new}": "tasks.create",
    "task assign {task} bystander": "tasks.assign",
    "task cancel #{task}": "tasks.cancel",
    "task hand back #{taken_task}": "tasks.hand_back",
    "task retry #{cancelled_task}": "tasks.retry",
    "task take {task}": "tasks.take",
    "tasks": "tasks.list",
    "tell bystander Hello": "messages.tell",
    "tokens": "tokens.list",
}

SLACK_BUTTONS = {
    "budget.edit": ("budgets.set", {"scope": None}),
    "bypass.edit": ("budgets.bypass", {"agent": None}),
    "pause.edit": ("fleet.pause", {}),
    "agent.write": ("messages.tell", {}),
    "command": ("budgets.set", {"text": "budget set 900000"}),
    "home.refresh": (None, {}),
    "lease.break": ("leases.break", {"lease_id": "{lease}"}),
    "lease.release": ("leases.release", {"lease_id": "{lease}"}),
    "override.end": (
        "budgets.end_bypass",
        {"kind": "bypass", "target": "agent:{bypassed}", "since": "{since}"},
    ),
    "pause": ("fleet.pause", {"agent": "bystander"}),
    "query.choose": (None, {"memo": "gone", "choice": 0}),
    "query.csv": ("query.result", {"result_id": "{result}"}),
    "query.share": ("query.result", {"result_id": "{result}", "thread_ts": None}),
    "query.verify": ("query.replay", {"replay_hash": "{replay_hash}"}),
    "schedule.remove": ("schedules.remove", {"schedule_id": "{schedule}"}),
    "spend.reprice": ("spend.reprice", {"model": "{model}"}),
    "task.cancel": ("tasks.cancel", {"task_id": "{task}"}),
    "task.retry": ("tasks.retry", {"task_id": "{cancelled_task}"}),
    "token.revoke": ("tokens.revoke", {"token_id": "{token}"}),
}

# The operation, what the dialog carries, and what is typed in it.
SLACK_FORMS = {
    "agent.tell": ("messages.tell", {}, {"to": "bystander", "text": "Hello"}),
    "budget.set": ("budgets.set", {"scope": None}, {"limit": "900000"}),
    "bypass.begin": ("budgets.bypass", {}, {"duration": "30m", "reason": "An outage"}),
    "pause.begin": ("fleet.pause", {}, {"agent": "bystander"}),
    "task.create": ("tasks.create", {"channel": "C0AGENTS", "thread_ts": None}, {"title": "{new}"}),
}

SLACK_API = {
    "auth.test": (TOKENS, {}),
    "chat.postMessage": (TOKENS, {"text": "Done"}),
    "chat.update": (ITS_AGENT, {"text": "Changed", "ts": "{post}"}),
    "conversations.history": (TOKENS, {}),
    "conversations.replies": (TOKENS, {"ts": "{post}"}),
    "reactions.add": (TOKENS, {"timestamp": "{post}", "name": "tada"}),
    "reactions.remove": (TOKENS, {"timestamp": "{post_with_reaction}", "name": "tada"}),
}

# Every route of a server, with a request to it. Only these few answer someone who has no token.
OPEN_ROUTES = {
    "GET /",
    "GET /dashboard",
    "GET /dashboard/",
    "GET /dashboard/static/{name}",
    "GET /healthz",
    "GET /openapi.json",
    "GET /readyz",
    "POST /dashboard/session",
    "POST /dashboard/sign-out",
}
CLOSED_ROUTES = {
    "* /mcp": (TOKENS, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    "GET /metrics": (TOKENS, "/metrics", None),
    "GET /slack/api/{method}": (TOKENS, "/slack/api/auth.test", None),
    "POST /slack/api/{method}": (TOKENS, "/slack/api/auth.test", {}),
    "POST /otlp/v1/{signal}": (TOKENS, "/otlp/v1/logs", {}),
    "POST /v1/{operation}": (TOKENS, "/v1/agents.list", {}),
    "POST /dashboard/ask": ({MEMBER, OPERATOR}, "/dashboard/ask", {"text": "sum revenue from sales"}),
    "POST /dashboard/call/{operation}": ({MEMBER, OPERATOR}, "/dashboard/call/agents.list", {}),
    "POST /dashboard/person": ({MEMBER, OPERATOR}, "/dashboard/person", {"user": "U0ADMIN"}),
    "POST /dashboard/sign-in": (set(), "/dashboard/sign-in", {"code": "a guess"}),
    "POST /slack/events": (set(), "/slack/events", {"type": "url_verification", "challenge": "x"}),
}
