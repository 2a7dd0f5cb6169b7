from tests.conversation.helpers import sent
from tests.slack_ui.support import press, settled
from tests.steering.support import event, on_sqlite, taken_task
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import MEMBER, TEAMMATE
from towline.core.conversation.outbox.notices import announce
from towline.core.overview.task_cards import EDIT_SECONDS, refresh_one_card


def after_a_pause(towline):
    towline.advance(EDIT_SECONDS)
    towline.write(refresh_one_card)


def test_a_running_task_has_one_card_that_shows_its_steps_and_stops_it(slack, in_slack):
    agent = in_slack.agent(project="acme/api")
    task_id = taken_task(in_slack.person(MEMBER), agent, estimate_usd="2")
    card = slack.find("$0.00 of an estimated $2.00")
    assert card["thread_ts"] and slack.blocks(card, "task_card")[0]["status"] == "in_progress"
    event(agent, "command")
    event(agent, "edit", resources=["repo:acme/api/a.py"], usage=[{"id": "a", "usd": "0.5"}])
    after_a_pause(in_slack)
    edited = slack.find("$0.50 of an estimated $2.00")
    assert edited["ts"] == card["ts"] and "2 steps" in words(edited) and "edit a.py" in words(edited)

    assert f"Stopped task {task_id}" in press(slack, edited, "Stop", MEMBER)
    assert event(agent, "tool")["stopped"]
    after_a_pause(in_slack)
    stopped = slack.find("Stopped · $0.50")
    assert (stopped["ts"], slack.labels(stopped)) == (card["ts"], [])


@on_sqlite
def test_a_card_takes_ordinary_blocks_where_slack_refuses_its_own(slack, in_slack):
    task_id = in_slack.person(MEMBER)("tasks.create", title="Migrate the schema")["task_id"]
    settled(slack, in_slack)
    agent = in_slack.agent()
    slack.fail("chat.postMessage", "error", error="invalid_blocks")
    agent("tasks.take", task_id=task_id)
    card = slack.find("Running · $0.00")
    assert (slack.blocks(card, "task_card"), slack.labels(card)) == ([], ["Stop"])
    slack.refusals.clear()


@on_sqlite
def test_fifty_running_tasks_get_one_edit_at_a_time_and_a_change_of_state_goes_first(slack, in_slack):
    in_slack.clock.freeze()
    maker, agents = in_slack.person(MEMBER), [in_slack.agent() for _ in range(50)]
    for number, agent in enumerate(agents):
        last = agent("tasks.take", task_id=maker("tasks.create", title=f"Job {number}")["task_id"])["task"]
    settled(slack, in_slack)
    for agent in agents:
        event(agent, "command")
    agents[-1]("tasks.done", task_id=last["task_id"])
    settled(slack, in_slack)
    before = len(slack.calls("chat.update"))
    for _ in range(5):
        after_a_pause(in_slack)
        sent(in_slack)
        in_slack.write(refresh_one_card)
    sent(in_slack)
    assert len(slack.calls("chat.update")) - before == 5
    slack.find("Done · $0.00")


@on_sqlite
def test_a_card_is_edited_while_its_channel_has_a_backlog_of_posts(slack, in_slack):
    agent = in_slack.agent()
    taken_task(in_slack.person(MEMBER), agent)
    slack.find("Running · $0.00")
    slack.fail("chat.postMessage", "error", error="restricted_action", times=float("inf"))
    for number in range(30):
        agent("messages.post", text=f"Chatter {number}")
    agent("spend.record", id="a", usd="3")
    eventually(lambda: after_a_pause(in_slack) or any("$3.00" in words(each) for each in slack.messages()))


@on_sqlite
def test_a_change_to_a_card_is_not_lost_while_slack_takes_the_one_before(slack, in_slack):
    def show(text):
        in_slack.write(lambda tx: announce(tx, "test", text, replace_key="card"))

    show("First")
    slack.find("First")
    sent(in_slack)
    slack.fail("chat.update", "slow", seconds=0.5)
    show("Second")
    eventually(lambda: slack.calls("chat.update"))
    show("Third")
    slack.find("Third")


@on_sqlite
def test_an_app_that_is_no_agent_has_only_the_card(slack, in_slack):
    agent = in_slack.agent()
    task_id = taken_task(in_slack.person(MEMBER), agent)
    sent(in_slack)
    agent("tasks.done", task_id=task_id)
    after_a_pause(in_slack)
    sent(in_slack)
    assert slack.thread_status(slack.find("Done · $0.00")) is None
    assert len(slack.calls("agents.sessions.setStatus")) == 1, "a refusal is remembered"
    assert in_slack.admin("slack.status")["last_error"] is None


def test_an_app_that_is_an_agent_has_a_session_with_slack_s_own_stop_button(slack, in_slack):
    slack.state.app.scopes.add("assistant:write")
    slack.state.app.manifest["settings"]["event_subscriptions"]["bot_events"].append("agent_session_stopped")
    agent, maker = in_slack.agent(), in_slack.person(MEMBER)
    task_id = taken_task(maker, agent)
    card = slack.find("Running · $0.00")

    def becomes(status):
        eventually(lambda: after_a_pause(in_slack) or slack.thread_status(card) == status)

    becomes("processing")
    approval_id = agent("approvals.ask", text="Which region?")["approval_id"]
    becomes("suspended")
    maker("approvals.answer", approval_id=approval_id, answer="North")
    becomes("processing")
    slack.stop_session(card, TEAMMATE)
    assert "not yours" in words(eventually(lambda: slack.ephemerals(TEAMMATE))[0])
    slack.stop_session(card, MEMBER)
    becomes("active")
    assert agent("tasks.get", task_id=task_id)["state"] == "stopped"
