def test_one_agent_gets_the_lease_and_the_other_is_told_who_has_it(towline):
    first, second = towline.agent(), towline.agent("codex")
    lease = first("leases.acquire", resource="repo:api", ttl_seconds=720, reason="migrating the schema")
    refused = second("leases.acquire", resource="repo:api/src/a.py", wait_seconds=0.05)
    assert (lease["status"], refused["status"]) == ("granted", "held")
    assert f"`repo:api` is held by {first.identity} for another 12 minutes (migrating" in refused["message"]
    assert (
        refused["holders"]
        == second("leases.list")["leases"]
        == second("leases.list", resource="repo:*")["leases"]
    )
    assert refused["holders"][0]["expires_at"] == lease["expires_at"]
    first("agents.set_state", state="idle")
    first("agents.list")
    towline.tick()
    first("leases.release", lease_id=lease["lease_id"])
    assert second("leases.acquire", resource="repo:api")["fencing_token"] > lease["fencing_token"]
