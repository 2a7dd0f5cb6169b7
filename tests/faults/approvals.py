"""Agents that ask for permissions, and operators who race to answer them in opposite ways."""

import time
from collections import Counter


def ask(client):
    for number in client.rounds(0.2):
        request = {"key": str(number), "text": f"make {number}", "at_keyboard": True, "wait_seconds": 0.5}
        while client("approvals.relay", **request)["state"] == "open":
            if client.fleet.stopping.is_set():
                return


def answer(client):
    for _ in client.rounds(0.1):
        for approval in client("approvals.list")["approvals"]:
            # Time for the other operator to see it too.
            time.sleep(client.random.uniform(0, 0.2))
            client(
                "approvals.answer",
                excused=(b"already_answered", b"unknown_approval"),
                approval_id=approval["approval_id"],
                allow=client.name == "allower",
            )


def violations(fleet):
    accepted = [each.answer for each in fleet.answered("approvals.answer") if "state" in each.answer]
    logged = fleet.rig.rows("SELECT data FROM events WHERE kind IN ('approval.allowed', 'approval.denied')")
    for what, counts in (
        ("accepted", Counter(each["approval_id"] for each in accepted)),
        ("logged", Counter(row[0] for row in logged)),
    ):
        yield from (
            f"{count} answers were {what} for {which}" for which, count in counts.items() if count > 1
        )
    for heard in (each.answer for each in fleet.answered("approvals.relay")):
        if heard["state"] in ("allowed", "denied") and heard not in accepted:
            yield f"an agent heard {heard}, which no operator was told"
    if not accepted:
        yield "no approval was answered, so nothing was checked"
