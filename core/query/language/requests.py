"""Answering a malformed request, and amending one after its answer."""

from copy import deepcopy
from typing import Any, get_args

from pydantic import ValidationError

from towline.core.base.errors import MAX_PROBLEMS_SHOWN, nearest
from towline.core.base.models import Input
from towline.core.query.language import spec
from towline.core.query.language.answers import QueryAnswer, QueryRejected, RunOutcome
from towline.core.query.language.limits import DEFAULT_ROWS, MAX_ROWS, MAX_VALUES

_KEYS = sorted(
    {
        key
        for model in vars(spec).values()
        if isinstance(model, type) and issubclass(model, Input)
        for key in model.model_fields
    }
)
_CHOICES = {"aggregation": spec.AggregationName, "op": spec.Comparison, "grain": spec.Grain}
_NAMING_KEYS = frozenset({"metric", "metrics", "select", "group_by", "column", "time_column", "field"})
_LITERAL_KEYS = frozenset({"value", "values", "args", "kwargs"})


def malformed(error: ValidationError) -> QueryRejected:
    problems, candidates = list[str](), list[str]()
    for problem in error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS_SHOWN]:
        *parents, last = [str(part)[:60] for part in problem["loc"]] or [""]
        why = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            why = "there is no such key here"
            candidates += [key for key in nearest(last, _KEYS) if key != last]
        elif last in _CHOICES:
            candidates += get_args(_CHOICES[last])
        elif key := next((part for part in parents if part in ("value", "values")), None):
            parents, last = parents[: parents.index(key)], key
            why = f"should be text, a number, true or false, or a list of at most {MAX_VALUES:,}"
        where = ".".join([*(part for part in parents if part not in spec.UNION_TAGS), last])
        problems.append(f"{where}: {why}" if where else why)
    return QueryRejected(
        rejection_reason="invalid_spec",
        explanation=f"The request is malformed. {'; '.join(dict.fromkeys(problems))}.",
        candidates=list(dict.fromkeys(candidates)),
    )


def for_more_rows(request: dict[str, Any], answer: RunOutcome) -> dict[str, Any] | None:
    """The default limit protects a model's context. A person should get all the rows that they may."""
    if not isinstance(answer, QueryAnswer) or answer.total_rows <= DEFAULT_ROWS or "limit" in request["spec"]:
        return None
    return request | {"spec": request["spec"] | {"limit": MAX_ROWS}}


def clarified(request: dict[str, Any], about: str, unclear: str | None, candidate: str) -> dict[str, Any]:
    """The request once `candidate` is chosen. `about` and `unclear` are those of the clarification."""
    request = deepcopy(request)
    body = request["spec"]
    if about == "reading":
        request["readings"] = [*request.get("readings", []), candidate]
    elif "question" in body:
        body.setdefault("choices", []).append({"about": about, "unclear": unclear, "candidate": candidate})
    elif about == "function":
        body["module"], _, body["function"] = candidate.rpartition(".")
    elif about == "source":
        for holder in body.get("bindings") or [body]:
            if holder.get("source") == unclear:
                holder["source"] = candidate
    else:
        _amend(body, about, unclear, candidate)
    return request


def _amend(node: Any, about: str, unclear: str | None, candidate: str) -> None:
    def renamed(value: Any) -> Any:
        if about == "field" and value == unclear:
            return candidate
        if about == "time_column" and value == unclear and unclear in get_args(spec.Grain):
            return {"column": candidate, "grain": unclear}
        return value

    if isinstance(node, list):
        for item in node:
            _amend(item, about, unclear, candidate)
    if not isinstance(node, dict):
        return
    if about == "aggregation":
        if "metrics" in node:
            node["metrics"] = [{"metric": item} if item == unclear else item for item in node["metrics"]]
        if unclear in (node.get("metric"), node.get("field")) and not node.get("aggregation"):
            node["aggregation"] = candidate
    if about == "time_column":
        for marker, key in (("time_filter", "time_column"), ("grain", "column")):
            if node.get(marker) and not node.get(key):
                node[key] = candidate
    for key, value in node.items():
        if key in _NAMING_KEYS:
            node[key] = [renamed(item) for item in value] if isinstance(value, list) else renamed(value)
        if key not in _LITERAL_KEYS:
            _amend(node[key], about, unclear, candidate)
