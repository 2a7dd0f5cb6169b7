"""From a request to what will be run. Unlike the planner, this may look at the caller's rows."""

from towline.core.query.execution.coverage import partial_periods
from towline.core.query.execution.questions import plan_question
from towline.core.query.language.spec import ComputationSpec, QueryRequest, QuerySpec
from towline.core.query.planning.computations import plan_computation
from towline.core.query.planning.filters import row_restrictions
from towline.core.query.planning.plan import Invocation, Plan
from towline.core.query.planning.planner import plan_query
from towline.core.query.planning.scope import Scope


def resolve(scope: Scope, request: QueryRequest) -> Plan | Invocation:
    def plan(spec: QuerySpec | ComputationSpec) -> Plan | Invocation:
        return _invocation(scope, spec) if isinstance(spec, ComputationSpec) else plan_query(scope, spec)

    if isinstance(request.spec, QuerySpec) and request.spec.question:
        return plan_question(scope, request.spec, plan)
    return plan(request.spec)


def _invocation(scope: Scope, spec: ComputationSpec) -> Invocation:
    """The periods that a forecast leaves out are pinned here, so that a replay leaves out the same."""
    invocation = plan_computation(scope, spec)
    if invocation["function"].startswith("series.forecast_"):
        for feed in invocation["bindings"]:
            plan = feed["plan"]
            restrictions = row_restrictions(scope, list(plan["reads"]))
            if periods := partial_periods(scope, plan, plan["columns"][0], restrictions):
                feed["partial_periods"] = list(periods)
    return invocation
