"""Confidence intervals by resampling. One seed always draws the same samples."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from towline.core.query.functions.declaring import AtMost, Count, Fraction, Module, Numbers, Range
from towline.core.query.functions.libraries import np, stats

module = Module("bootstrap", "Seeded percentile bootstrap intervals.", paired=False)

BATCH = 100
"""How many resamples are held in memory at once."""

Sample = Annotated[Numbers, AtMost(50_000)]
Resamples = Annotated[int, Range(100, 10_000)]
Statistic = Literal["mean", "median", "sum", "std"]


@dataclass
class Estimate:
    estimate: float
    low: float
    high: float
    standard_error: float


def _of(statistic: str, values: Any, axis: int) -> Any:
    return np.std(values, axis, ddof=1) if statistic == "std" else getattr(np, statistic)(values, axis)


def _resample(samples: list[Any], measure: Any, confidence: float, resamples: int, seed: int) -> Estimate:
    result = stats.bootstrap(
        samples,
        measure,
        n_resamples=resamples,
        batch=BATCH,
        confidence_level=confidence,
        method="percentile",
        rng=seed,
    )
    low, high = result.confidence_interval
    return Estimate(measure(*samples, axis=-1), low, high, result.standard_error)


@module.function("bootstrap", "resampling")
def interval(
    values: Sample,
    statistic: Statistic = "mean",
    confidence: Fraction = 0.95,
    resamples: Resamples = 2_000,
    seed: Count = 0,
) -> Estimate:
    """Bootstrap interval of one sample's statistic."""
    return _resample([values], lambda x, axis: _of(statistic, x, axis), confidence, resamples, seed)


@module.function()
def difference(
    x: Sample,
    y: Sample,
    statistic: Statistic = "mean",
    confidence: Fraction = 0.95,
    resamples: Resamples = 2_000,
    seed: Count = 0,
) -> Estimate:
    """Bootstrap interval of a statistic of x less that of y, for independent samples."""

    def gap(first: Any, second: Any, axis: int) -> Any:
        return _of(statistic, first, axis) - _of(statistic, second, axis)

    return _resample([x, y], gap, confidence, resamples, seed)
