"""Descriptive statistics."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

from towline.core.query.functions.declaring import (
    Array,
    AtMost,
    Columns,
    Count,
    Fraction,
    Interval,
    Labels,
    Matrix,
    Module,
    NotNegative,
    NotNegativeNumbers,
    Numbers,
    PositiveCount,
    Range,
    TableOfCounts,
)
from towline.core.query.functions.helpers import total, varying
from towline.core.query.functions.libraries import np, stats
from towline.core.query.functions.model import Undefined

module = Module("stats", "Descriptive statistics, correlation and confidence intervals.")

Ddof = Annotated[int, Range(0, 1)]
Interpolation = Literal["linear", "lower", "higher", "nearest", "midpoint", "weibull"]


@dataclass
class DescribeResult:
    count: float
    mean: float
    std: float
    min: float
    q1: float
    median: float
    q3: float
    max: float


@dataclass
class HistogramResult:
    counts: Array
    edges: Array


@dataclass
class ValueCountsResult:
    values: Any
    counts: Array


@dataclass
class BoxcoxResult:
    values: Array
    power: float


@dataclass
class FitNormalResult:
    loc: float
    scale: float


@dataclass
class FitLognormalResult:
    s: float
    loc: float
    scale: float


@dataclass
class FitGammaResult:
    a: float
    loc: float
    scale: float


@dataclass
class FitWeibullResult:
    c: float
    loc: float
    scale: float


@module.function("total")
def sum(values: Numbers) -> float:
    """Total."""
    return float(total(values))


@module.function()
def product(values: Numbers) -> float:
    """All values multiplied together."""
    return float(np.prod(values))


@module.function()
def count(values: Numbers) -> float:
    """Number of values."""
    return values.size


@module.function()
def min(values: Numbers) -> float:
    """Smallest value."""
    return float(np.min(values))


@module.function()
def max(values: Numbers) -> float:
    """Largest value."""
    return float(np.max(values))


@module.function()
def range(values: Numbers) -> float:
    """Largest value less the smallest."""
    return float(np.ptp(values))


@module.function("average", "avg")
def mean(values: Numbers) -> float:
    """Arithmetic average."""
    return float(total(values) / values.size)


@module.function()
def median(values: Numbers) -> float:
    """Middle value."""
    return float(np.median(values))


@module.function()
def mode(values: Numbers) -> float:
    """Most frequent value; the smallest of a tie."""
    return float(stats.mode(values).mode)


@module.function()
def geometric_mean(values: Numbers) -> float:
    """Average of factors or growth multiples."""
    return float(stats.gmean(values))


@module.function()
def harmonic_mean(values: Numbers) -> float:
    """Average of rates."""
    return float(stats.hmean(values))


@module.function()
def rms(values: Numbers) -> float:
    """Root mean square."""
    return float(np.sqrt(np.mean(values**2)))


@module.function("weighted average")
def weighted_mean(values: Numbers, weights: NotNegativeNumbers) -> float:
    """Weighted average."""
    return float(np.average(values, weights=weights))


@module.function()
def weighted_quantile(values: Numbers, weights: NotNegativeNumbers, q: Fraction) -> float:
    """Value below which a share of the weight lies."""
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))


@module.function()
def trimmed_mean(values: Numbers, proportion: Annotated[float, Range(0, 0.5)] = 0.1) -> float:
    """Average without a share at each end."""
    return float(stats.trim_mean(values, proportion))


@module.function()
def variance(values: Numbers, ddof: Ddof = 1) -> float:
    """Sample variance; ddof 0 gives the population's."""
    return float(np.var(values - values[0], ddof=ddof))


@module.function("standard deviation", "stddev", "sd", "spread")
def std(values: Numbers, ddof: Ddof = 1) -> float:
    """Sample standard deviation (stdev); ddof 0 gives the population's."""
    return float(np.std(values - values[0], ddof=ddof))


@module.function()
def sem(values: Numbers) -> float:
    """Standard error of the mean."""
    return float(stats.sem(values))


@module.function()
def geometric_std(values: Numbers) -> float:
    """Geometric standard deviation."""
    return float(stats.gstd(values))


@module.function()
def coefficient_of_variation(values: Numbers, ddof: Ddof = 1) -> float:
    """Standard deviation relative to the mean."""
    return float(stats.variation(values, ddof=ddof))


@module.function()
def mean_absolute_deviation(values: Numbers) -> float:
    """Average distance from the mean."""
    return float(np.mean(np.abs(values - np.mean(values))))


@module.function()
def median_absolute_deviation(values: Numbers) -> float:
    """MAD: median distance from the median."""
    return float(stats.median_abs_deviation(values))


@module.function()
def iqr(values: Numbers) -> float:
    """Interquartile range."""
    return float(stats.iqr(values))


@module.function("quartile", "p95", "p99")
def percentile(
    values: Numbers, q: Annotated[float, Range(0, 100)], method: Interpolation = "linear"
) -> float:
    """The q-th percentile, with q from 0 to 100."""
    return float(np.percentile(values, q, method=method))


@module.function()
def quantile(values: Numbers, q: Fraction, method: Interpolation = "linear") -> float:
    """The quantile at a share q from 0 to 1."""
    return float(np.quantile(values, q, method=method))


@module.function()
def percentile_rank(values: Numbers, score: float) -> float:
    """Percent of values at or below a score."""
    return float(stats.percentileofscore(values, score, "weak"))


@module.function()
def skewness(values: Numbers, bias: bool = True) -> float:
    """Asymmetry; bias false gives the spreadsheet's SKEW."""
    return float(stats.skew(values, bias=bias))


@module.function()
def kurtosis(values: Numbers, bias: bool = True) -> float:
    """Excess kurtosis; bias false gives the spreadsheet's KURT."""
    return float(stats.kurtosis(values, bias=bias))


@module.function()
def moment(values: Numbers, order: Annotated[int, Range(1, 20)]) -> float:
    """Central moment."""
    return float(stats.moment(values, order))


@module.function()
def l_moments(values: Numbers) -> Numbers:
    """L-location, L-scale, L-skewness and L-kurtosis."""
    return np.asarray(stats.lmoment(values))


@module.function()
def entropy(weights: NotNegativeNumbers) -> float:
    """Shannon entropy in bits of counts or probabilities."""
    return float(stats.entropy(weights, base=2))


@module.function()
def kl_divergence(x: Numbers, y: Numbers) -> float:
    """Kullback-Leibler divergence in nats of y from x."""
    return float(stats.entropy(x, y))


@module.function()
def gini(values: NotNegativeNumbers) -> float:
    """Gini coefficient of inequality."""
    return float(2 * np.cov(np.sort(values), np.arange(values.size), ddof=0)[0, 1] / np.sum(values))


@module.function()
def herfindahl(weights: NotNegativeNumbers) -> float:
    """Herfindahl index of concentration, from 0 to 1."""
    return float(np.sum((weights / np.sum(weights)) ** 2))


@module.function()
def circular_mean(values: Numbers, period: NotNegative = 360) -> float:
    """Average of angles or clock times."""
    return float(stats.circmean(values, high=period))


@module.function("summary statistics")
def describe(values: Numbers) -> DescribeResult:
    """Summary with quartiles."""
    return DescribeResult(
        count=values.size,
        mean=float(np.mean(values)),
        std=float(np.std(values, ddof=1)),
        min=np.min(values),
        q1=np.quantile(values, 0.25),
        median=np.median(values),
        q3=np.quantile(values, 0.75),
        max=np.max(values),
    )


@module.function()
def histogram(values: Numbers, bins: Annotated[int, Range(1, 1000)] = 10) -> HistogramResult:
    """Counts in bins of equal width."""
    return HistogramResult(*np.histogram(values, bins))


@module.function()
def value_counts(labels: Labels) -> ValueCountsResult:
    """How often each value occurs."""
    return ValueCountsResult(*np.unique(labels, return_counts=True))


@module.function("standardize")
def zscores(values: Numbers, ddof: Ddof = 1) -> Numbers:
    """Each value's distance from the mean in standard deviations."""
    return np.asarray(stats.zscore(varying(values), ddof=ddof))


@module.function()
def ranks(values: Numbers) -> Numbers:
    """Ranks from the smallest; ties share their average."""
    return np.asarray(stats.rankdata(values))


@module.function()
def min_max_scale(values: Numbers) -> Numbers:
    """Values normalised to run from 0 to 1."""
    return np.asarray((values - np.min(values)) / np.ptp(values))


@module.function()
def winsorize(values: Numbers, proportion: Annotated[float, Range(0, 0.5)] = 0.1) -> Numbers:
    """Values with a share at each end clipped."""
    return np.asarray(stats.mstats.winsorize(values, (proportion, proportion)))


@module.function("anomaly", "anomalies", "unusual values")
def outliers(values: Numbers, k: NotNegative = 1.5) -> Numbers:
    """Values more than k interquartile ranges outside the quartiles."""
    return np.asarray(
        values[np.abs(values - np.mean(np.quantile(values, [0.25, 0.75]))) > (k + 0.5) * stats.iqr(values)]
    )


@module.function()
def boxcox(values: Annotated[Numbers, AtMost(100_000)]) -> BoxcoxResult:
    """Box-Cox transform towards normality."""
    return BoxcoxResult(*stats.boxcox(values))


@module.function()
def covariance(x: Numbers, y: Numbers, ddof: Ddof = 1) -> float:
    """Sample covariance."""
    return float(np.cov(x, y, ddof=ddof)[0, 1])


@module.function("relationship")
def correlation(x: Numbers, y: Numbers) -> float:
    """Pearson correlation coefficient."""
    return float(np.corrcoef(varying(x), varying(y))[0, 1])


@module.function()
def correlation_matrix(variables: Columns) -> Matrix:
    """Pearson correlation of each pair of variables."""
    return np.asarray(np.corrcoef(varying(variables)))


@module.function()
def covariance_matrix(variables: Columns, ddof: Ddof = 1) -> Matrix:
    """Covariance of each pair of variables."""
    return np.cov(variables, ddof=ddof)


@module.function(paired=False)
def cohens_d(a: Numbers, b: Numbers) -> float:
    """Effect size: difference of means in pooled standard deviations."""
    return float(
        (np.mean(a) - np.mean(b)) / np.sqrt((a.size * np.var(a) + b.size * np.var(b)) / (a.size + b.size - 2))
    )


@module.function()
def cramers_v(table: TableOfCounts) -> float:
    """Strength of association in a table of counts."""
    return float(
        np.sqrt(stats.chi2_contingency(table, False).statistic / np.sum(table) / (np.min(table.shape) - 1))
    )


@module.function()
def cohens_kappa(table: TableOfCounts) -> float:
    """Agreement of two raters beyond chance."""
    from statsmodels.stats import inter_rater

    return float(inter_rater.cohens_kappa(table).kappa)


@module.function("confidence interval")
def mean_confidence_interval(values: Numbers, confidence: Fraction = 0.95) -> Interval:
    """Confidence interval of a mean, by Student's t."""
    return Interval(*stats.t.interval(confidence, values.size - 1, np.mean(values), stats.sem(values)))


@module.function()
def proportion_confidence_interval(
    successes: Count, trials: PositiveCount, confidence: Fraction = 0.95
) -> Interval:
    """Wilson confidence interval of a proportion or conversion rate."""
    from statsmodels.stats import proportion

    if not (successes <= trials):
        raise Undefined("it needs successes <= trials")
    return Interval(*proportion.proportion_confint(successes, trials, 1 - confidence, "wilson"))


@module.function(paired=False)
def wasserstein_distance(a: Numbers, b: Numbers) -> float:
    """Earth mover's distance between two samples."""
    return float(stats.wasserstein_distance(a, b))


@module.function()
def power_mean(values: Numbers, exponent: float) -> float:
    """Generalised mean."""
    return float(stats.pmean(values, exponent))


@module.function()
def expectile(values: Annotated[Numbers, AtMost(100_000)], q: Fraction) -> float:
    """Asymmetrically weighted mean."""
    return float(stats.expectile(values, q))


@module.function()
def weighted_std(values: Numbers, weights: NotNegativeNumbers) -> float:
    """Weighted population standard deviation."""
    return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))


@module.function()
def sum_of_squares(values: Numbers) -> float:
    """Sum of squared deviations from the mean."""
    return float(np.var(values) * values.size)


@module.function()
def distinct_count(labels: Labels) -> float:
    """Number of different values."""
    return np.unique(labels).size


@module.function()
def partial_correlation(x: Numbers, y: Numbers, control: Numbers) -> float:
    """Correlation of x and y with a third variable held fixed."""
    return float(
        -np.linalg.inv(np.corrcoef(varying([x, y, control])))[0, 1]
        / np.sqrt(np.prod(np.diag(np.linalg.inv(np.corrcoef([x, y, control])))[:2]))
    )


@module.function()
def median_confidence_interval(values: Numbers, confidence: Fraction = 0.95) -> Interval:
    """Distribution-free confidence interval of a median."""
    return Interval(*stats.quantile_test(values).confidence_interval(confidence))


@module.function()
def variance_confidence_interval(values: Numbers, confidence: Fraction = 0.95) -> Interval:
    """Confidence interval of a normal variance."""
    return Interval(
        *(np.var(values) * values.size / np.flip(stats.chi2.interval(confidence, values.size - 1)))
    )


@module.function()
def relative_risk(
    successes: Count, trials: PositiveCount, control_successes: Count, control_trials: PositiveCount
) -> float:
    """Risk in one group over risk in a control group."""
    return float(
        stats.contingency.relative_risk(successes, trials, control_successes, control_trials).relative_risk
    )


@module.function(paired=False)
def energy_distance(a: Numbers, b: Numbers) -> float:
    """Energy distance between two samples."""
    return float(stats.energy_distance(a, b))


@module.function()
def fit_normal(values: Numbers) -> FitNormalResult:
    """Maximum-likelihood normal distribution."""
    return FitNormalResult(*stats.norm.fit(varying(values)))


@module.function()
def fit_lognormal(values: Numbers) -> FitLognormalResult:
    """Maximum-likelihood log-normal distribution."""
    return FitLognormalResult(*stats.lognorm.fit(varying(values), floc=0))


@module.function()
def fit_gamma(values: Numbers) -> FitGammaResult:
    """Maximum-likelihood gamma distribution."""
    return FitGammaResult(*stats.gamma.fit(varying(values), floc=0))


@module.function()
def fit_weibull(values: Annotated[Numbers, AtMost(20_000), Range(0)]) -> FitWeibullResult:
    """Maximum-likelihood Weibull distribution."""
    return FitWeibullResult(*stats.weibull_min.fit(varying(values), floc=0))


@module.function()
def fit_gumbel(values: Annotated[Numbers, AtMost(20_000)]) -> FitNormalResult:
    """Maximum-likelihood Gumbel distribution."""
    return FitNormalResult(*stats.gumbel_r.fit(varying(values)))


@module.function("z score")
def zscore(value: Decimal, mean: Decimal, std: Decimal) -> Decimal:
    """One value's distance from a mean in standard deviations."""
    return (value - mean) / std


@module.function()
def kth_largest(values: Numbers, k: Annotated[int, Range(1, 1_000_000)]) -> float:
    """The k-th largest value (LARGE)."""
    if not (k <= values.size):
        raise Undefined("it needs k <= the number of values")
    return float(np.sort(values)[-k])


@module.function()
def margin_of_error(size: PositiveCount, p: Fraction = 0.5, confidence: Fraction = 0.95) -> float:
    """Margin of error of a surveyed proportion."""
    return float(stats.norm.ppf((1 + confidence) / 2) * np.sqrt(p * (1 - p) / size))


@module.function(paired=False)
def difference_confidence_interval(a: Numbers, b: Numbers, confidence: Fraction = 0.95) -> Interval:
    """Welch's confidence interval of the mean of a less the mean of b."""
    return Interval(*stats.ttest_ind(a, b, equal_var=False).confidence_interval(confidence))


@module.function()
def odds_ratio(table: TableOfCounts) -> float:
    """Odds in the first row of a 2x2 table over odds in the second."""
    from statsmodels.stats import contingency_tables

    return float(contingency_tables.Table2x2(table, shift_zeros=False).oddsratio)


@module.function()
def roc_auc(outcomes: Annotated[Numbers, Range(0, 1)], values: Numbers) -> float:
    """Area under the ROC curve of scores for 0/1 outcomes."""
    return float(
        stats.mannwhitneyu(values[outcomes == 1], values[outcomes == 0], method="asymptotic").statistic
        / np.sum(outcomes == 1)
        / np.sum(outcomes == 0)
    )
