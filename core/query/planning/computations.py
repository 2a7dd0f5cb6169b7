"""From a computation's spec to its invocation."""

from collections import Counter

from towline.core.base.errors import nearest
from towline.core.query.functions import arguments, catalogue
from towline.core.query.functions.model import Function, Parameter
from towline.core.query.language.answers import fail, reject
from towline.core.query.language.limits import MAX_METRICS
from towline.core.query.language.spec import (
    ComputationBinding,
    ComputationSpec,
    QueryMetric,
    QuerySort,
    QuerySpec,
    as_list,
)
from towline.core.query.planning.hashes import portable
from towline.core.query.planning.names import ask, matches, similar
from towline.core.query.planning.plan import Feed, Invocation
from towline.core.query.planning.planner import plan_query
from towline.core.query.planning.policy import Grant, denied
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.model import NUMBERS

_IN_SEQUENCE = ("finance", "risk", "series")
"""The modules whose functions take each value to follow the one before."""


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


def _parameter(function: Function, given: str | int) -> str:
    """The signature's spelling of a name. What has no match comes back as it was given."""
    names = [parameter.name for parameter in function.parameters]
    found = matches(given, names) if isinstance(given, str) else names[given : given + 1]
    return found[0] if len(found) == 1 else str(given)


def plan_computation(scope: Scope, spec: ComputationSpec) -> Invocation:
    function = _function(scope.grant, spec)
    bindable = {parameter.name: parameter for parameter in function.parameters if parameter.bindable}
    selections: dict[object, list[tuple[str, ComputationBinding]]] = {}
    widths = Counter[str]()
    for number, binding in enumerate(spec.bindings):
        name = _parameter(function, binding.parameter)
        if name not in bindable:
            raise fail(
                "invalid_argument", f'"{name}" cannot take a column in {function.signature}', list(bindable)
            )
        widths[name] += len(as_list(binding.field))
        if widths[name] > (MAX_METRICS if bindable[name].kind == "columns" else 1):
            raise fail("invalid_argument", f"{name} is given more columns than it takes.")
        rows = binding.model_dump_json(exclude={"parameter", "field", "aggregation"})
        selections.setdefault(rows if function.paired else number, []).append((name, binding))
    kwargs = {_parameter(function, name): value for name, value in spec.kwargs.items()}
    if len(kwargs) < len(spec.kwargs):
        raise fail("invalid_argument", f"An argument is given twice in {function.signature}.")
    return {
        "kind": "computation",
        "function": function.qualified,
        "arguments": portable(arguments.check(function, spec.args, kwargs, bound=widths)),
        "bindings": [
            _feed(scope, bindings, bindable, function.module in _IN_SEQUENCE)
            for bindings in selections.values()
        ],
    }


def _feed(
    scope: Scope,
    bindings: list[tuple[str, ComputationBinding]],
    parameters: dict[str, Parameter],
    in_sequence: bool,
) -> Feed:
    first = bindings[0][1]
    wanted = [(name, (field, b.aggregation)) for name, b in bindings for field in as_list(b.field)]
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
    values, groups = plan["columns"][-len(columns) :], plan["columns"][: -len(columns)]
    if groups and not first.order_by:
        if in_sequence:
            # Planned again with the order spelt out, so that text which has none is refused.
            sorts = [QuerySort(column=group["name"]) for group in groups]
            plan = plan_query(scope, spec.model_copy(update={"order_by": sorts}))
        plan["order"] = [{"column": [group["name"]], "order": "asc"} for group in groups]
    plan["limit"] = min(
        parameters[name].max_items // width for name, width in Counter(name for name, _ in wanted).items()
    )
    feed: Feed = {"plan": plan, "parameters": []}
    for name, asked in wanted:
        column = values[columns.index(asked)]
        if parameters[name].kind != "labels" and column["type"] not in NUMBERS:
            raise reject("type_mismatch", f"{name} takes numbers, and {column['name']} is {column['type']}.")
        feed["parameters"].append([name, column["name"]])
    return feed
