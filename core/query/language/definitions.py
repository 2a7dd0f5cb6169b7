"""The three tools as a model is told of them."""

from typing import Any

from towline.core.base.models import Input
from towline.core.query.language.spec import ListSources, QueryRequest

TOOLS: dict[str, tuple[type[Input], str]] = {
    "listSources": (
        ListSources,
        "Find out what can be asked. With no input: the data sources, their typed fields, named metrics and "
        "joins. With capabilitySearch: functions for finance, statistics, forecasts and more. With "
        "module: that module's signatures. Call this before writing a spec.",
    ),
    "queryData": (
        QueryRequest,
        "Answer a quantitative question exactly, instead of calculating it yourself. A query: "
        '{"version": "1", "kind": "query", "spec": {"source": "sales", "metric": "revenue", '
        '"aggregation": "sum", "group_by": "region"}}. A computation: {"version": "1", "kind": '
        '"computation", "spec": {"module": "finance", "function": "irr", "args": [[-100, 60, 60]]}}. '
        "At most 25 rows are shown; total_rows counts them all. If status is needs_clarification, choose a "
        "candidate or ask the user. Quote replay_hash with a figure, so that others can verify it.",
    ),
    "explainQuery": (
        QueryRequest,
        "Check a query or computation without running it, and get its plan in plain words. It takes the same "
        "input as queryData, and returns no data.",
    ),
}


def definitions(schema_key: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "description": description, schema_key: _lean(model.model_json_schema())}
        for name, (model, description) in TOOLS.items()
    ]


def _lean(schema: Any) -> Any:
    """Without titles and the ways to say "nothing", which cost a model tokens and tell it little."""
    if isinstance(schema, list):
        return [_lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    lean = {
        "anyOf" if key == "oneOf" else key: _lean(value)
        for key, value in schema.items()
        if key not in ("title", "minLength", "maxLength")
        and not (key == "default" and value in (None, [], {}))
    }
    options = [option for option in lean.pop("anyOf", []) if option != {"type": "null"}]
    return lean | (options[0] if len(options) == 1 else {"anyOf": options} if options else {})
