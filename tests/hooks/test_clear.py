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
