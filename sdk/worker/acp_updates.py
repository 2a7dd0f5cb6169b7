"""What an ACP agent has said and done in one turn, put together from its updates."""

from towline.sdk.shapes import Json
from towline.sdk.worker.endings import Failed
from towline.sdk.worker.programs import MAX_ANSWER_BYTES


class Progress:
    def __init__(self) -> None:
        self.message = ""
        """Its last one. What it said before its last tool call was commentary, and not its answer."""
        self.has_erred = False
        """Codex ends a turn that its provider refused as if all were well, and says so only in an update."""
        self._message_id: object = None
        self._tool_calls: dict[str, Json] = {}
        self._steps: list[str] = []

    def see(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind == "agent_message_chunk" and update["content"].get("type") == "text":
            if (message_id := update.get("messageId")) != self._message_id:
                self.message, self._message_id = "", message_id
            if len(self.message) > MAX_ANSWER_BYTES:
                raise Failed(f"The agent wrote more than the limit of {MAX_ANSWER_BYTES} characters.")
            self.message += update["content"]["text"]
        elif kind == "tool_call":
            self.message = ""
            self._tool_calls[update["toolCallId"]] = update
            self._steps.append(str(update.get("kind") or "other")[:20])
        elif kind == "tool_call_update" and update["toolCallId"] in self._tool_calls:
            self._tool_calls[update["toolCallId"]] = self.whole_call(update)
        elif kind == "session_info_update":
            status = (update.get("_meta") or {}).get("codex", {}).get("threadStatus", {})
            self.has_erred |= status.get("type") == "systemError"

    def whole_call(self, change: Json) -> Json:
        """A later word of a tool call gives only the fields that have changed."""
        given = {name: value for name, value in change.items() if value is not None}
        return self._tool_calls.get(change["toolCallId"], {}) | given

    def take_steps(self) -> list[str]:
        """The kinds of the tool calls since this was last asked."""
        steps, self._steps = self._steps, []
        return steps
