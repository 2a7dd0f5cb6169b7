"""How long things last, when some have not ended yet."""

from dataclasses import dataclass
from typing import Annotated, Any

from towline.core.query.functions.declaring import (
    Array,
    AtMost,
    Labels,
    Module,
    NotNegative,
    NotNegativeNumbers,
    Numbers,
    Range,
    TestResult,
)
from towline.core.query.functions.libraries import np
from towline.core.query.functions.model import BadArgument, Undefined

module = Module(
    "survival", "Survival and churn curves. An event is 1 if the thing ended, and 0 if it was still going."
)

MAX_GROUPS = 20

Events = Annotated[Numbers, Range(0, 1)]


@dataclass
class Curve:
    times: Array
    survival: Array
    standard_errors: Array
    at_risk: Array


def _checked(events: Any) -> Any:
    if not np.isin(events, (0, 1)).all():
        raise BadArgument("Each of `events` must be 1 or 0.")
    return events


def _fit(durations: Any, events: Any) -> Any:
    from statsmodels.duration.survfunc import SurvfuncRight

    return SurvfuncRight(durations, _checked(events))


@module.function("survival curve", "churn curve", "retention curve")
def kaplan_meier(durations: NotNegativeNumbers, events: Events) -> Curve:
    """Kaplan-Meier estimate of the share that lasts beyond each time at which something ended."""
    fit = _fit(durations, events)
    return Curve(fit.surv_times, fit.surv_prob, fit.surv_prob_se, fit.n_risk)


@module.function()
def survival_at(durations: NotNegativeNumbers, events: Events, time: NotNegative) -> float:
    """Kaplan-Meier estimate of the share that lasts beyond one time."""
    fit = _fit(durations, events)
    share = float(np.append(1.0, fit.surv_prob)[np.searchsorted(fit.surv_times, time, side="right")])
    if share and time > durations.max():
        raise Undefined("nothing was followed for that long")
    return share


@module.function("median lifetime")
def median_survival(durations: NotNegativeNumbers, events: Events) -> float:
    """The first time by which half have ended, on the Kaplan-Meier curve."""
    fit = _fit(durations, events)
    if not (times := fit.surv_times[fit.surv_prob <= 0.5 + 1e-12]).size:
        raise Undefined("fewer than half have ended")
    return float(times[0])


@module.function("compare survival")
def log_rank_test(
    durations: Annotated[NotNegativeNumbers, AtMost(200_000)], events: Events, labels: Labels
) -> TestResult:
    """Log-rank test of whether groups last equally long."""
    from statsmodels.duration.survfunc import survdiff

    if not 2 <= np.unique(labels).size <= MAX_GROUPS:
        raise BadArgument(f"`labels` must have from 2 to {MAX_GROUPS} groups.")
    return TestResult(*survdiff(durations, _checked(events), labels))
