"""Lets a CLI use Towline's own tools without asking, and takes that back."""

from towline.sdk.connect.entries import SERVER_NAME, places
from towline.sdk.connect.files import SettingsFile
from towline.sdk.home import home

ALLOWED_TOOLS = (
    *("listSources", "queryData", "explainQuery"),
    *(
        "readThread",
        "postMessage",
        "listInbox",
        "acknowledgeInbox",
        "searchMessages",
        "readFile",
        "askPerson",
    ),
    *("listLeases", "acquireLease", "renewLease", "releaseLease"),
    *("listTasks", "createTask", "takeTask", "finishTask", "failTask", "handBackTask"),
    *("listDecisions", "proposeDecision"),
    *("listAgents", "checkBudget"),
)
"""Each by name, so that no server can offer a tool that is allowed unseen. None touches this machine."""

CLAUDE_PREFIX = f"mcp__{SERVER_NAME}"
CLAUDE_RULES = [f"{CLAUDE_PREFIX}__{tool}" for tool in ALLOWED_TOOLS]
GEMINI_RULE = {
    # In full, or it warns at every start that `readFile` looks like a misspelling of one of its own.
    "toolName": [f"mcp_{SERVER_NAME}_{tool}" for tool in ALLOWED_TOOLS],
    "decision": "allow",
    "priority": 100,
}


def plan(cli: str, settings: SettingsFile, *, connected: bool) -> list[SettingsFile]:
    """Changes the CLI's `settings`, and gives any further files. Codex goes by the tools' annotations."""
    if cli == "claude":
        # This notes what was added, so that what the user had allowed before stays allowed.
        record = SettingsFile(home() / "agents" / "claude-allowed.json")
        (_allow if connected else _take_back)(settings, record)
        return [record]
    if cli == "gemini":
        policy = gemini_policy()
        policy.document = {"rule": [GEMINI_RULE]} if connected else {}
        return [policy]
    return []


def gemini_policy() -> SettingsFile:
    return SettingsFile(places("gemini").hooks.parent / "policies" / f"{SERVER_NAME}.toml")


def are_given(cli: str, settings: SettingsFile) -> bool:
    if cli == "claude":
        return any(str(rule).startswith(CLAUDE_PREFIX) for rule in _allowed(settings))
    return cli == "codex" or bool(gemini_policy().document)


def _allowed(settings: SettingsFile) -> list[object]:
    found = settings.table("permissions").get("allow") or []
    if not isinstance(found, list):
        raise settings.refusal("has a permissions.allow that is not a list")
    return found


def _allow(settings: SettingsFile, record: SettingsFile) -> None:
    present = _allowed(settings)
    missing = [rule for rule in CLAUDE_RULES if rule not in present]
    record.document.setdefault("had_table", "permissions" in settings.document)
    record.document.setdefault("had_list", "allow" in settings.table("permissions"))
    record.document["added"] = sorted({*record.document.get("added", []), *missing})
    settings.document["permissions"] = settings.table("permissions") | {"allow": present + missing}


def _take_back(settings: SettingsFile, record: SettingsFile) -> None:
    """With the record lost, every rule that could have been added goes."""
    present, ours = _allowed(settings), record.document.get("added", CLAUDE_RULES)
    kept = [rule for rule in present if rule not in ours]
    if kept != present:
        table = settings.document["permissions"]
        table["allow"] = kept
        if not (kept or record.document.get("had_list")):
            del table["allow"]
        if not (table or record.document.get("had_table")):
            del settings.document["permissions"]
    record.document.clear()
