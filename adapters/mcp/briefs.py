"""What a model is told of each tool, where the operation's own reference text would be too long."""

MAX_LIST_BYTES = 16_000
"""For all tools together, as compact JSON. A test holds them to it."""

BRIEFS = {
    "readThread": "Read a Slack thread (id, ts or permalink), or without one the channel's recent talk.",
    "postMessage": (
        "Post Markdown to Slack, in `thread` (id, ts or permalink) or a new one. `to` names agents. On "
        "`unseen_messages` nothing was posted: read them, then post again."
    ),
    "searchMessages": "Search Slack history, task results and decisions for words. `auth*` is a prefix.",
    "listDecisions": "List what the team has decided, and who decided it.",
    "proposeDecision": "Ask people to record a decision for future agents. It counts only once accepted.",
    "readFile": "Read a file that a Slack message lists. Long text continues from `offset`.",
    "attachFile": "Post a diff, log or image of up to 2.5 MB to Slack, in `thread` or a new one.",
    "listInbox": "List your unread messages. Acknowledge one before you reply to it.",
    "acknowledgeInbox": "Mark items of your inbox as read.",
    "acquireLease": (
        "Reserve a name (`deploy`), a path and all under it (`repo:owner/name/src`) or a glob, for 10 "
        "minutes by default, or learn who has it. `resources` takes all or none, `wait_seconds` queues, "
        "`owner` names a subagent, `files` turns globs off. `automatic` is for hooks."
    ),
    "renewLease": "Extend your lease. On `lease_lost`, stop using the resource.",
    "releaseLease": "Give up your lease, by id or by resource.",
    "listLeases": "List leases and who waits for them.",
    "createTask": (
        "Add work for one agent to take. It waits for the tasks in `after` and the agent in `after_idle`. "
        "Higher `priority` goes first, `max_usd` halts it, and tasks with one `key` are the same."
    ),
    "takeTask": (
        "Claim a task, or the next one. It is yours until you finish, fail or hand it back, or make no call "
        "for `ttl_seconds` (900)."
    ),
    "finishTask": "Finish your task, and post `result`. If you have unread messages, you get those instead.",
    "failTask": "Give up your task because it cannot be done.",
    "handBackTask": "Return your task to the queue, unfinished.",
    "listTasks": "List tasks, by default the open ones.",
    "askPerson": "Ask your person in Slack, offering `options`. A later answer comes to your inbox.",
    "listAgents": "List agents, and which are working or blocked.",
    "checkBudget": "Ask whether the budgets let you start more work.",
}
"""Each stands in for the descriptions of the tool and of all its parameters."""

SELF_EVIDENT = ("wait_seconds", "channel", "offset", "name")
"""In the other tools, the parameters whose names tell a model enough."""
