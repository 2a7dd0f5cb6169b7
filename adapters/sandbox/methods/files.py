"""The external upload flow."""

import re
import time

from towline.adapters.sandbox.faults import TIER_4
from towline.adapters.sandbox.messages import content_of
from towline.adapters.sandbox.methods.base import Arguments, joined, method
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import (
    BOT,
    Json,
    SlackError,
)


@method("files.getUploadURLExternal", TIER_4, "files:write")
def start_upload(state: State, args: Arguments) -> Json:
    if not re.fullmatch(r"[1-9]\d*", str(args["length"])):
        raise SlackError("invalid_arguments", "length must be greater than 0")
    file_id = state.workspace.new_file(args["filename"], int(args["length"]), BOT, state.url)["id"]
    return {"file_id": file_id, "upload_url": f"{state.url}/upload/{file_id}"}


@method("files.completeUploadExternal", TIER_4, "files:write")
def complete_upload(state: State, args: Arguments) -> Json:
    channel_id = args.get("channel_id") or args.get("channels")
    channel = joined(state, channel_id) if channel_id else None
    files = []
    for entry in args["files"]:
        file = state.workspace.files.get(entry["id"])
        if file is None or file["id"] not in state.workspace.contents or "created" in file:
            raise SlackError("file_not_found")
        file |= {"title": entry.get("title") or file["name"], "created": int(time.time())}
        files.append(file)
    if channel:
        comment = {"text": args.get("initial_comment"), "blocks": args.get("blocks")}
        fields = content_of(comment) if any(comment.values()) else {"text": ""}
        fields |= {"subtype": "file_share", "files": files, "upload": True}
        message = state.messages.post(channel, BOT, fields, args.get("thread_ts"))
        for file in files:
            file["shares"] = {"public": {channel.id: [{"ts": message["ts"]}]}}
    return {"files": files}


@method("files.info", TIER_4, "files:read")
def file_info(state: State, args: Arguments) -> Json:
    if args["file"] not in state.workspace.files:
        raise SlackError("file_not_found")
    return {"file": state.workspace.files[args["file"]]}


@method("files.delete", TIER_4, "files:write")
def delete_file(state: State, args: Arguments) -> Json:
    if state.workspace.files.pop(args["file"], None) is None:
        raise SlackError("file_not_found")
    state.workspace.contents.pop(args["file"], None)
    return {}
