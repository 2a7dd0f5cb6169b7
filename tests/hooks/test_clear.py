from tests.support.harness import Api


def test_after_clear_the_terminals_new_session_has_the_messages_and_the_leases(towline, hook_for):
    old, new = hook_for(towline), hook_for(towline)
    old("SessionStart", source="startup")
    [agent] = towline.admin("agents.list")["agents"]
    api = Api(towline, old.environment["TOWLINE_TOKEN"], agent["identity"])
    api("leases.acquire", resource="repo:acme/api/src")
    thread = api("messages.post", text="Working on src")["thread"]

    old("SessionEnd", reason="clear")
    # Too late to pass for a successor by its timing alone.
    towline.advance(60)
    new("SessionStart", source="clear")
    towline.person()("messages.post", thread=thread, text="How is it going?")
    assert "How is it going?" in new.context("UserPromptSubmit", prompt="Go on")
    assert new.edit("src/main.py") is None
    assert "deny" in str(hook_for(towline).edit("src/other.py"))


def test_after_clear_the_new_session_has_the_task_with_its_spend_and_its_question(towline, hook_for):
    def agent_of(hook, besides=None):
        [identity] = {each["identity"] for each in towline.admin("agents.list")["agents"]} - {besides}
        return Api(towline, hook.environment["TOWLINE_TOKEN"], identity)

    old, new = hook_for(towline), hook_for(towline)
    old("SessionStart", source="startup")
    earlier = agent_of(old)
    task_id = towline.admin("tasks.create", title="Fix it", assignee=earlier.identity)["task_id"]
    earlier("tasks.take")
    earlier("spend.record", id="before", usd="0.25")
    asked = earlier("approvals.ask", text="Which region?")["approval_id"]
    old("SessionEnd", reason="clear")
    assert f"task {task_id}" in new.context("SessionStart", source="clear")

    successor = agent_of(new, earlier.identity)
    towline.tick()
    towline.admin("approvals.answer", approval_id=asked, answer="North")
    [item] = successor("inbox.list")["items"]
    successor("inbox.ack", ids=[item["id"]])
    successor("spend.record", id="after", usd="0.50")
    assert earlier.fails("tasks.done", task_id=task_id)["code"] == "not_your_task"
    assert successor("tasks.done", task_id=task_id)["status"] == "done"
    assert successor("tasks.get", task_id=task_id)["cost_usd"] == "0.75"
    assert towline.admin("ledger.check")["problems"] == []
