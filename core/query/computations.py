"""From a computation's spec to its invocation, and from that to the function's arguments."""

from typing import Any

from towline.core.errors import nearest
from towline.core.query.answers import Decline, QueryError, fail, reject
from towline.core.query.execution import Restrictions, execute
from towline.core.query.functions import arguments, catalogue
from towline.core.query.functions.model import Function, Parameter
from towline.core.query.hashes import portable
from towline.core.query.limits import MAX_METRICS
from towline.core.query.names import ask, matches, similar
from towline.core.query.plan import NUMBERS, Feed, Invocation
from towline.core.query.planner import plan_query
from towline.core.query.policy import Grant, denied
from towline.core.query.scope import Scope
from towline.core.query.spec import ComputationBinding, ComputationSpec, QueryMetric, QuerySpec, as_list


def visible_functions(grant: Grant) -> dict[str, Function]:
    return {name: entry for name, entry in catalogue.functions().items() if grant.allows_function(name)}


def _function(grant: Grant, spec: ComputationSpec) -> Function:
    name = f"{spec.module}.{spec.function}"
    found = matches(name, catalogue.functions())
    if len(found) == 1 and grant.allows_function(found[0]):
        return catalogue.functions()[found[0]]
    if len(found) == 1:
        raise denied("function")
    visible = visible_functions(grant)
    elsewhere = [other for other, entry in visible.items() if matches(spec.function, [entry.name])]
    described = [
        entry.qualified for entry in catalogue.search(spec.function.replace("_", " "), visible.values())
    ]
    candidates = list(dict.fromkeys([*elsewhere, *nearest(name, visible), *described[:3]]))
    why = f'There is no function "{name}". listSources with capabilitySearch finds one by what it does.'
    raise ask("function", name, why, "Which function do you mean?", candidates or similar(name, visible))


def plan_computation(scope: Scope, spec: ComputationSpec) -> Invocation:
    function = _function(scope.grant, spec)
    bindable = {parameter.name: parameter for parameter in function.parameters if parameter.bindable}
    selections: dict[object, list[ComputationBinding]] = {}
    for number, binding in enumerate(spec.bindings):
        if binding.parameter not in bindable:
            raise Decline(
                QueryError(
                    code="invalid_argument",
                    message=f'"{binding.parameter}" cannot take a column in {function.signature}',
                    retryable=False,
                    nearest_matches=list(bindable),
                )
            )
        columns = [
            field
            for other in spec.bindings
            if other.parameter == binding.parameter
            for field in as_list(other.field)
        ]
        if len(columns) > (MAX_METRICS if bindable[binding.parameter].kind == "columns" else 1):
            raise fail("invalid_argument", f"{binding.parameter} is given more columns than it takes.")
        rows = binding.model_dump_json(exclude={"parameter", "field", "aggregation"})
        selections.setdefault(rows if function.paired else number, []).append(binding)
    given = arguments.check(function, spec.args, spec.kwargs, bound={b.parameter for b in spec.bindings})
    return {
        "kind": "computation",
        "function": function.qualified,
        "arguments": portable(given),
        "bindings": [_feed(scope, bindings, bindable) for bindings in selections.values()],
    }


def _feed(scope: Scope, bindings: list[ComputationBinding], parameters: dict[str, Parameter]) -> Feed:
    first = bindings[0]
    wanted = [(b.parameter, (field, b.aggregation)) for b in bindings for field in as_list(b.field)]
    columns = list(dict.fromkeys(column for _, column in wanted))
    grouped = bool(first.group_by) or any(aggregation for _, aggregation in columns)
    spec = QuerySpec.model_construct(
        source=first.source,
        filter=first.filter,
        group_by=first.group_by,
        order_by=first.order_by,
        metrics=[QueryMetric(metric=field, aggregation=how) for field, how in columns] if grouped else [],
        select=[] if grouped else [field for field, _ in columns],
    )
    if spec.select == ["*"]:
        raise reject("invalid_spec", "A binding names its fields one by one.")
    plan = plan_query(scope, spec)
    values = plan["columns"][-len(columns) :]
    if grouped and not first.order_by:
        plan["order"] = [
            {"column": [group["name"]], "order": "asc"} for group in plan["columns"][: -len(columns)]
        ]
    plan["limit"] = min(parameters[name].max_items for name, _ in wanted)
    feed: Feed = {"plan": plan, "parameters": []}
    for name, asked in wanted:
        column = values[columns.index(asked)]
        if parameters[name].kind != "labels" and column["type"] not in NUMBERS:
            raise reject("type_mismatch", f"{name} takes numbers, and {column['name']} is {column['type']}.")
        feed["parameters"].append([name, column["name"]])
    return feed


def gather(
    scope: Scope, invocation: Invocation, restrictions: Restrictions
) -> tuple[Function, dict[str, Any], int]:
    """The function, all of its arguments, and how many rows were left out for an empty value."""
    function = catalogue.functions()[invocation["function"]]
    kinds = {parameter.name: parameter.kind for parameter in function.parameters}
    given, dropped = dict(invocation["arguments"]), 0
    for feed in invocation["bindings"]:
        plan = feed["plan"]
        rows, total = execute(scope, plan, restrictions, as_json=False)
        if total > plan["limit"]:
            raise fail(
                "too_large",
                f"A binding has {total:,} rows, and {function.qualified} takes at most {plan['limit']:,}. "
                "Filter them, or aggregate them with group_by.",
            )
        names = [column["name"] for column in plan["columns"]]
        places = {names.index(column) for _, column in feed["parameters"]}
        for place in places:
            rows = [row for row in rows if row[place] is not None]
        dropped += total - len(rows)
        for parameter, column in feed["parameters"]:
            place = names.index(column)
            values = [row[place] for row in rows]
            given[parameter] = (
                [*given.get(parameter, []), values] if kinds[parameter] == "columns" else values
            )
    if dropped and function.paired and len(invocation["bindings"]) > 1:
        raise fail(
            "invalid_argument",
            f"{function.qualified} pairs its lists row by row, but these come from different rows and have "
            "empty values, so the pairs would slip. Bind them with one source and filter.",
        )
    return function, given, dropped
