"""Hypothesis tests."""

from dataclasses import dataclass
from typing import Annotated, Literal

from towline.core.query.functions.declaring import (
    AtMost,
    Columns,
    Count,
    Fraction,
    Labels,
    Matrix,
    Module,
    Numbers,
    PositiveCount,
    Range,
    TableOfCounts,
    TestResult,
)
from towline.core.query.functions.helpers import split, varying
from towline.core.query.functions.libraries import np, stats
from towline.core.query.functions.model import Undefined

module = Module("tests", "Statistical hypothesis tests, A/B tests, power and sample size.", paired=False)

Alternative = Literal["two-sided", "less", "greater"]
Alpha = Annotated[float, Range(1e-06, 0.5)]
Power = Annotated[float, Range(0.5, 0.9999)]


@dataclass
class ChiSquareIndependenceResult:
    statistic: float
    p_value: float
    df: float


@dataclass
class FisherExactResult:
    odds_ratio: float
    p_value: float


@dataclass
class BinomialResult:
    proportion: float
    p_value: float


def _scaled_counts(expected: Numbers, observed: Numbers) -> Numbers:
    return np.asarray(expected * (np.sum(observed) / np.sum(expected)))


@module.function()
def t_test_one_sample(values: Numbers, mean: float, alternative: Alternative = "two-sided") -> TestResult:
    """Student's t-test of a mean against a value."""
    return TestResult(*stats.ttest_1samp(varying(values), mean, alternative=alternative))


@module.function("ttest")
def t_test(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Student's two-sample t-test, assuming equal variances."""
    # Rounding gives constant samples a tiny variance, and so a huge statistic.
    if not (np.ptp(a) or np.ptp(b)):
        raise Undefined("neither sample varies")
    return TestResult(*stats.ttest_ind(a, b, alternative=alternative))


@module.function("significant difference", "compare two groups", "compare means", "p value")
def welch_t_test(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Two-sample t-test that allows unequal variances."""
    # Rounding gives constant samples a tiny variance, and so a huge statistic.
    if not (np.ptp(a) or np.ptp(b)):
        raise Undefined("neither sample varies")
    return TestResult(*stats.ttest_ind(a, b, equal_var=False, alternative=alternative))


@module.function(paired=True)
def paired_t_test(x: Numbers, y: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """t-test of before and after measurements."""
    if not (np.ptp(x - y) > 1e-14 * np.max(np.abs([x, y]))):
        raise Undefined("the pairs all differ by the same amount")
    return TestResult(*stats.ttest_rel(x, y, alternative=alternative))


@module.function()
def t_test_from_summary(
    mean_a: float,
    std_a: float,
    size_a: float,
    mean_b: float,
    std_b: float,
    size_b: float,
    alternative: Alternative = "two-sided",
) -> TestResult:
    """Welch's t-test from means, standard deviations and sizes."""
    return TestResult(
        *stats.ttest_ind_from_stats(mean_a, std_a, size_a, mean_b, std_b, size_b, False, alternative)
    )


@module.function()
def z_test(values: Numbers, mean: float) -> TestResult:
    """Large-sample test of a mean."""
    from statsmodels.stats import weightstats

    return TestResult(*weightstats.ztest(varying(values), value=mean))


@module.function()
def mann_whitney(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Mann-Whitney U rank test of two samples."""
    return TestResult(
        *stats.mannwhitneyu(
            a, b, alternative=alternative, method="auto" if a.size + b.size < 500 else "asymptotic"
        )
    )


@module.function(paired=True)
def wilcoxon(x: Numbers, y: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Wilcoxon signed-rank test of pairs."""
    return TestResult(*stats.wilcoxon(x, y, alternative=alternative))


@module.function()
def brunner_munzel(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Rank test of two samples with unequal spread."""
    return TestResult(*stats.brunnermunzel(a, b, alternative))


@module.function()
def anova(groups: Columns) -> TestResult:
    """One-way analysis of variance."""
    return TestResult(*stats.f_oneway(*groups))


@module.function(paired=True)
def anova_by_label(values: Numbers, labels: Annotated[Labels, AtMost(100_000)]) -> TestResult:
    """One-way analysis of variance of a column grouped by another."""
    return TestResult(*stats.f_oneway(*split(values, labels)))


@module.function()
def alexander_govern(groups: Columns) -> TestResult:
    """Test of equal means that allows unequal variances."""
    result = stats.alexandergovern(*groups)
    return TestResult(statistic=result.statistic, p_value=result.pvalue)


@module.function()
def kruskal_wallis(groups: Columns) -> TestResult:
    """Rank test of several groups."""
    return TestResult(*stats.kruskal(*groups))


@module.function(paired=True)
def friedman(groups: Annotated[Columns, AtMost(100_000)]) -> TestResult:
    """Rank test of repeated measurements."""
    return TestResult(*stats.friedmanchisquare(*groups))


@module.function()
def levene(groups: Columns) -> TestResult:
    """Test of equal variances, about the medians."""
    return TestResult(*stats.levene(*groups))


@module.function()
def bartlett(groups: Columns) -> TestResult:
    """Test of equal variances of normal groups."""
    return TestResult(*stats.bartlett(*groups))


@module.function()
def fligner(groups: Columns) -> TestResult:
    """Rank test of equal variances."""
    return TestResult(*stats.fligner(*groups))


@module.function()
def median_test(groups: Columns) -> TestResult:
    """Mood's test of equal medians."""
    return TestResult(*stats.median_test(*groups)[:2])


@module.function("normality", "normally distributed")
def shapiro(values: Annotated[Numbers, AtMost(5000)]) -> TestResult:
    """Shapiro-Wilk test of normality."""
    return TestResult(*stats.shapiro(varying(values)))


@module.function()
def dagostino(values: Numbers) -> TestResult:
    """D'Agostino-Pearson test of normality."""
    return TestResult(*stats.normaltest(values))


@module.function()
def jarque_bera(values: Numbers) -> TestResult:
    """Test of normality from skewness and kurtosis."""
    return TestResult(*stats.jarque_bera(values))


@module.function()
def anderson_darling(values: Numbers) -> TestResult:
    """Test of normality that stresses the tails."""
    from statsmodels.stats import diagnostic

    return TestResult(*diagnostic.normal_ad(varying(values)))


@module.function()
def lilliefors(values: Numbers) -> TestResult:
    """Kolmogorov-Smirnov test of normality with estimated parameters."""
    from statsmodels.stats import diagnostic

    return TestResult(*diagnostic.lilliefors(varying(values)))


@module.function()
def kolmogorov_smirnov(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """KS test that two samples share a distribution."""
    return TestResult(*stats.ks_2samp(a, b, alternative))


@module.function(paired=True)
def chi_square(observed: Numbers, expected: Numbers) -> TestResult:
    """Chi-squared goodness of fit of counts to expected counts or shares."""
    return TestResult(*stats.chisquare(observed, _scaled_counts(expected, observed)))


@module.function()
def chi_square_independence(table: TableOfCounts, correction: bool = True) -> ChiSquareIndependenceResult:
    """Chi-squared test of a contingency table; 2x2 tables get Yates's correction."""
    return ChiSquareIndependenceResult(*stats.chi2_contingency(table, correction)[:3])


@module.function()
def fisher_exact(
    table: Annotated[Matrix, AtMost(4), Range(0, 100_000)], alternative: Alternative = "two-sided"
) -> FisherExactResult:
    """Exact test of a 2x2 table."""
    return FisherExactResult(*stats.fisher_exact(table.reshape(2, 2), alternative))


@module.function()
def mcnemar(table: TableOfCounts) -> TestResult:
    """Exact test of paired yes/no outcomes in a 2x2 table."""
    from statsmodels.stats import contingency_tables

    result = contingency_tables.mcnemar(table.reshape(2, 2))
    return TestResult(statistic=result.statistic, p_value=result.pvalue)


@module.function()
def binomial(
    successes: Count, trials: PositiveCount, p: Fraction = 0.5, alternative: Alternative = "two-sided"
) -> BinomialResult:
    """Exact test of a proportion."""
    result = stats.binomtest(successes, trials, p, alternative)
    return BinomialResult(proportion=result.statistic, p_value=result.pvalue)


@module.function("ab test", "split test")
def two_proportions(successes_a: float, trials_a: float, successes_b: float, trials_b: float) -> TestResult:
    """A/B test: pooled z-test of two conversion rates."""
    from statsmodels.stats import proportion

    if not (successes_a <= trials_a and successes_b <= trials_b):
        raise Undefined("it needs successes_a <= trials_a and successes_b <= trials_b")
    return TestResult(*proportion.proportions_ztest([successes_a, successes_b], [trials_a, trials_b]))


@module.function(paired=True)
def pearson(x: Numbers, y: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Pearson correlation with its significance."""
    return TestResult(*stats.pearsonr(varying(x), varying(y), alternative=alternative))


@module.function("rank correlation", paired=True)
def spearman(x: Numbers, y: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Spearman rank correlation with its significance."""
    return TestResult(*stats.spearmanr(x, y, alternative=alternative))


@module.function(paired=True)
def kendall(x: Numbers, y: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Kendall's tau rank correlation with its significance."""
    return TestResult(
        *stats.kendalltau(x, y, alternative=alternative, method="auto" if x.size < 100 else "asymptotic")
    )


@module.function()
def adjust_p_values(
    p_values: Annotated[Numbers, AtMost(100_000), Range(0, 1)],
    method: Literal["holm", "bonferroni", "sidak", "fdr_bh", "fdr_by"] = "holm",
) -> Numbers:
    """Correction for multiple comparisons."""
    from statsmodels.stats import multitest

    return np.asarray(multitest.multipletests(p_values, method=method)[1])


@module.function()
def combine_p_values(p_values: Annotated[Numbers, AtMost(100_000), Range(0, 1)]) -> TestResult:
    """Fisher's combination of independent tests."""
    return TestResult(*stats.combine_pvalues(p_values))


@module.function()
def sample_size_means(effect_size: float, alpha: Alpha = 0.05, power: Power = 0.8) -> float:
    """Size of each group for a two-sample t-test to detect Cohen's d."""
    from statsmodels.stats.power import tt_ind_solve_power

    return float(np.squeeze(tt_ind_solve_power(effect_size, None, alpha, power)))


@module.function()
def sample_size_proportions(p_a: Fraction, p_b: Fraction, alpha: Alpha = 0.05, power: Power = 0.8) -> float:
    """Size of each group of a two-sided A/B test."""
    from statsmodels.stats import proportion

    return float(proportion.samplesize_proportions_2indep_onetail(p_b - p_a, p_a, power, alpha=alpha))


@module.function()
def t_test_power(effect_size: float, size: float, alpha: Alpha = 0.05) -> float:
    """Chance that a two-sample t-test detects an effect."""
    from statsmodels.stats import power

    return float(power.TTestIndPower().power(effect_size, size, alpha))


@module.function()
def yuen_t_test(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """t-test of 20% trimmed means."""
    return TestResult(*stats.ttest_ind(a, b, equal_var=False, trim=0.2, alternative=alternative))


@module.function()
def sign_test(values: Numbers, median: float) -> TestResult:
    """Test of a median against a value."""
    from statsmodels.stats import descriptivestats

    return TestResult(*descriptivestats.sign_test(values, median))


@module.function()
def skew_test(values: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Test that skewness is a normal distribution's."""
    return TestResult(*stats.skewtest(values, alternative=alternative))


@module.function()
def kurtosis_test(values: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Test that kurtosis is a normal distribution's."""
    return TestResult(*stats.kurtosistest(values, alternative=alternative))


@module.function()
def mood_scale(a: Numbers, b: Numbers, alternative: Alternative = "two-sided") -> TestResult:
    """Rank test of equal spread."""
    return TestResult(*stats.mood(a, b, alternative=alternative))


@module.function(paired=True)
def g_test(observed: Numbers, expected: Numbers) -> TestResult:
    """Likelihood-ratio goodness of fit of counts."""
    return TestResult(*stats.power_divergence(observed, _scaled_counts(expected, observed), lambda_=0))


@module.function()
def runs_test(values: Numbers) -> TestResult:
    """Test that values above and below the mean come in random order."""
    from statsmodels.sandbox.stats import runs

    return TestResult(*runs.runstest_1samp(varying(values)))


@module.function()
def welch_anova(groups: Columns) -> TestResult:
    """Welch's one-way analysis of variance, for unequal variances."""
    from statsmodels.stats import oneway

    result = oneway.anova_oneway(groups, use_var="unequal")
    return TestResult(statistic=result.statistic, p_value=result.pvalue)


@module.function()
def sample_size_survey(margin: Fraction, p: Fraction = 0.5, confidence: Fraction = 0.95) -> float:
    """Responses needed to estimate a proportion within a margin of error."""
    from statsmodels.stats import proportion

    return float(proportion.samplesize_confint_proportion(p, margin, 1 - confidence))
