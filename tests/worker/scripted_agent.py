"""An ACP agent that does what the last `do:` in its prompt says. Its sessions are files in a folder."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])
FINISHED = "\nSTATUS: finished"
MODES = {"id": "m", "category": "mode", "options": [{"value": "build"}, {"value": "plan"}]}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, **fields):
    send(method="session/update", params={"sessionId": session, "update": fields})


def is_allowed(session, tool_call):
    options = [
        {"optionId": kind, "name": kind, "kind": kind}
        for kind in ("allow_always", "allow_once", "reject_once")
    ]
    params = {"sessionId": session, "toolCall": {"toolCallId": "1"} | tool_call, "options": options}
    send(id="asking", method="session/request_permission", params=params)
    answer = json.loads(sys.stdin.readline())
    if answer.get("method") == "session/cancel":
        raise InterruptedError
    return answer["result"]["outcome"]["optionId"] == "allow_once"


def act(session, prompt):
    history = FOLDER / session
    earlier = history.read_text()
    history.write_text(earlier + prompt)
    if "no status line" in prompt:
        return "Who knows."
    verb, word = re.findall(r"do:(\w+) ?([\w./-]*)", earlier + prompt)[-1]
    with (FOLDER / "started").open("a") as started:
        started.write(f"{verb} {word} {os.getpid()}\n")
    match verb:
        case "write":
            update(session, sessionUpdate="tool_call", toolCallId="1", kind="edit", title="Write")
            if is_allowed(session, {"kind": "edit", "locations": [{"path": word}]}):
                Path(word).write_text(f"key = 'tow_{'a' * 43}'\n" if "secret" in word else "text\n")
            update(session, sessionUpdate="usage_update", cost={"amount": 0.25, "currency": "USD"})
            return f"Wrote {word}." + FINISHED
        case "run":
            allowed = is_allowed(session, {"kind": "execute", "rawInput": {"command": f"make {word}"}})
            return ("It ran." if allowed else "I went without.") + FINISHED
        case "ask":
            answer = re.search("answered your question: (.*)", prompt)
            return f"Using {answer[1]}.{FINISHED}" if answer else "Staging or prod?\nSTATUS: question"
        case "recall":
            return f"I have heard {len(re.findall('STATUS: failed', earlier))} prompts before." + FINISHED
        case "wait":
            while not (FOLDER / word).exists():
                time.sleep(0.02)
            return "Waited." + FINISHED
        case "crash":
            left = subprocess.Popen(["sleep", "120"])
            (FOLDER / "left").write_text(str(left.pid))
            sys.exit("Out of memory")
        case "flood":
            while True:
                update(
                    session,
                    sessionUpdate="agent_message_chunk",
                    content={"type": "text", "text": "x" * 50_000},
                )
        case "spend":
            if "You were interrupted" in prompt:
                return "Went on." + FINISHED
            update(session, sessionUpdate="usage_update", cost={"amount": 3, "currency": "USD"})
            sys.stdin.readline()
            raise InterruptedError
        case "relay":
            from towline import Agent

            # As if the gateway had booked part of what the agent reports.
            with Agent() as itself:
                itself.spend.record(id="a-response", usd="2")
            update(session, sessionUpdate="usage_update", cost={"amount": 3, "currency": "USD"})
            return "Spent." + FINISHED
        case "mode":
            return (FOLDER / "mode").read_text() + FINISHED
        case "refused":
            # What Codex's adapter sends when its provider answers 429.
            status = {"codex": {"threadStatus": {"type": "systemError"}}}
            update(session, sessionUpdate="session_info_update", _meta=status)
            return "exceeded retry limit, last status: 429 Too Many Requests"
        case "limit":
            raise OverflowError("5-hour limit reached. Try again in 2 hours.")
    return "I did something."


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    if method == "session/new":
        (FOLDER / (session := uuid.uuid4().hex)).touch()
        return {"sessionId": session, "configOptions": [MODES]}
    session = params["sessionId"]
    if method == "session/set_config_option":
        (FOLDER / "mode").write_text(f"{params['configId']} is {params['value']}")
        return {}
    if method == "session/load":
        update(session, sessionUpdate="agent_message_chunk", content={"type": "text", "text": "Replayed. "})
        return {"configOptions": [MODES]}
    try:
        text = act(session, params["prompt"][0]["text"])
    except InterruptedError:
        return {"stopReason": "cancelled"}
    update(session, sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})
    return {"stopReason": "end_turn"}


for line in sys.stdin:
    if "method" in (request := json.loads(line)) and "id" in request:
        try:
            send(id=request["id"], result=answer(request["method"], request["params"]))
        except OverflowError as error:
            send(id=request["id"], error={"code": -32603, "message": str(error)})
