"""Regressions and their diagnostics."""

from dataclasses import dataclass
from typing import Annotated, Any

from towline.core.query.functions.declaring import (
    Array,
    AtMost,
    Columns,
    Fraction,
    Interval,
    Module,
    Numbers,
    Range,
    TestResult,
)
from towline.core.query.functions.helpers import design, line, varying
from towline.core.query.functions.libraries import np, optimize, stats

module = Module(
    "regression",
    "Linear, polynomial, robust and generalised regression, diagnostics and error measures. Coefficients "
    "start with the intercept.",
)


@dataclass
class LinearResult:
    slope: float
    intercept: float
    r: float
    p_value: float
    slope_standard_error: float
    intercept_standard_error: float


@dataclass
class OlsResult:
    coefficients: Array
    standard_errors: Array
    p_values: Array
    r_squared: float
    adjusted_r_squared: float
    f_statistic: float
    f_p_value: float
    residual_variance: float
    aic: float


@dataclass
class WeightedResult:
    coefficients: Array
    standard_errors: Array
    p_values: Array


@dataclass
class ExponentialResult:
    growth_factor: float
    scale: float


@dataclass
class LogLogResult:
    elasticity: float
    log_scale: float
    r: float


@dataclass
class TheilSenResult:
    slope: float
    intercept: float
    slope_low: float
    slope_high: float


@dataclass
class LogisticResult:
    coefficients: Array
    standard_errors: Array
    p_values: Array
    pseudo_r_squared: float


@dataclass
class PoissonResult:
    coefficients: Array
    standard_errors: Array
    p_values: Array
    deviance: float


def _least_squares(y: Numbers, predictors: Columns) -> Any:
    from statsmodels.regression import linear_model

    return linear_model.OLS(y, design(predictors)).fit(method="qr")


@module.function("regression", "linear regression", "line of best fit", "trend", "trendline")
def linear(x: Numbers, y: Numbers) -> LinearResult:
    """Least-squares line (trend) of y on x."""
    result = line(x, y)
    return LinearResult(
        slope=result.slope,
        intercept=result.intercept,
        r=result.rvalue,
        p_value=result.pvalue,
        slope_standard_error=result.stderr,
        intercept_standard_error=result.intercept_stderr,
    )


@module.function()
def slope(x: Numbers, y: Numbers) -> float:
    """Slope of the least-squares line."""
    return float(stats.linregress(varying(x), y).slope)


@module.function()
def intercept(x: Numbers, y: Numbers) -> float:
    """Intercept of the least-squares line."""
    return float(stats.linregress(varying(x), y).intercept)


@module.function("r2", "coefficient of determination")
def r_squared(x: Numbers, y: Numbers) -> float:
    """Share of y's variance that a line explains."""
    return float(stats.linregress(varying(x), varying(y)).rvalue ** 2)


@module.function()
def predict(x: Numbers, y: Numbers, at: float) -> float:
    """Value of the least-squares line at a point."""
    return float(np.polyval(stats.linregress(varying(x), y)[:2], at))


@module.function("multiple regression")
def ols(y: Numbers, predictors: Columns, intercept: bool = True) -> OlsResult:
    """Multiple linear regression by ordinary least squares."""
    from statsmodels.regression import linear_model

    result = linear_model.OLS(y, design(predictors, intercept)).fit(method="qr")
    return OlsResult(
        coefficients=result.params,
        standard_errors=result.bse,
        p_values=result.pvalues,
        r_squared=result.rsquared,
        adjusted_r_squared=result.rsquared_adj,
        f_statistic=result.fvalue,
        f_p_value=result.f_pvalue,
        residual_variance=result.mse_resid,
        aic=result.aic,
    )


@module.function()
def weighted(y: Numbers, predictors: Columns, weights: Annotated[Numbers, Range(0)]) -> WeightedResult:
    """Weighted least squares."""
    from statsmodels.regression import linear_model

    result = linear_model.WLS(y, design(predictors), weights).fit()
    return WeightedResult(coefficients=result.params, standard_errors=result.bse, p_values=result.pvalues)


@module.function()
def polynomial(x: Numbers, y: Numbers, degree: Annotated[int, Range(1, 12)]) -> Numbers:
    """Least-squares polynomial's coefficients, from the constant up."""
    return np.polynomial.Polynomial.fit(varying(x), y, degree).convert().coef


@module.function()
def exponential(x: Numbers, y: Numbers) -> ExponentialResult:
    """Fits y = scale * growth_factor ** x on logarithms."""
    return ExponentialResult(*np.exp(stats.linregress(varying(x), np.log(y))[:2]))


@module.function()
def log_log(x: Numbers, y: Numbers) -> LogLogResult:
    """Fits a power law on logarithms."""
    result = stats.linregress(np.log(varying(x)), np.log(y))
    return LogLogResult(elasticity=result.slope, log_scale=result.intercept, r=result.rvalue)


@module.function()
def theil_sen(x: Annotated[Numbers, AtMost(2000)], y: Numbers) -> TheilSenResult:
    """Line from median slopes, which resists outliers."""
    return TheilSenResult(*stats.theilslopes(y, varying(x)))


@module.function()
def robust(y: Annotated[Numbers, AtMost(20_000)], predictors: Columns) -> WeightedResult:
    """Huber regression, which discounts outliers."""
    from statsmodels.robust import robust_linear_model

    result = robust_linear_model.RLM(y, design(predictors)).fit()
    return WeightedResult(coefficients=result.params, standard_errors=result.bse, p_values=result.pvalues)


@module.function()
def quantile(
    y: Annotated[Numbers, AtMost(5000)], predictors: Columns, q: Annotated[float, Range(0.01, 0.99)] = 0.5
) -> WeightedResult:
    """Regression of a quantile."""
    from statsmodels.regression import quantile_regression

    result = quantile_regression.QuantReg(y, design(predictors)).fit(q)
    return WeightedResult(coefficients=result.params, standard_errors=result.bse, p_values=result.pvalues)


@module.function()
def logistic(
    outcomes: Annotated[Numbers, AtMost(50_000), Range(0, 1)], predictors: Columns
) -> LogisticResult:
    """Logit regression of 0/1 outcomes."""
    from statsmodels.discrete import discrete_model

    result = discrete_model.Logit(outcomes, design(predictors)).fit(disp=0)
    return LogisticResult(
        coefficients=result.params,
        standard_errors=result.bse,
        p_values=result.pvalues,
        pseudo_r_squared=result.prsquared,
    )


@module.function()
def probit(outcomes: Annotated[Numbers, AtMost(50_000), Range(0, 1)], predictors: Columns) -> WeightedResult:
    """Probit regression of 0/1 outcomes."""
    from statsmodels.discrete import discrete_model

    result = discrete_model.Probit(outcomes, design(predictors)).fit(disp=0)
    return WeightedResult(coefficients=result.params, standard_errors=result.bse, p_values=result.pvalues)


@module.function()
def poisson(y: Annotated[Numbers, AtMost(20_000), Range(0)], predictors: Columns) -> PoissonResult:
    """Regression of counts with a log link."""
    from statsmodels.genmod import families, generalized_linear_model

    result = generalized_linear_model.GLM(y, design(predictors), families.Poisson()).fit()
    return PoissonResult(
        coefficients=result.params,
        standard_errors=result.bse,
        p_values=result.pvalues,
        deviance=result.deviance,
    )


@module.function()
def isotonic(y: Numbers) -> Numbers:
    """Closest series that never falls."""
    return np.asarray(optimize.isotonic_regression(y).x)


@module.function()
def lowess(
    x: Annotated[Numbers, AtMost(3000)], y: Numbers, fraction: Annotated[float, Range(0.01, 1)] = 0.5
) -> Numbers:
    """Locally weighted smooth of y."""
    from statsmodels.nonparametric import smoothers_lowess

    return np.asarray(smoothers_lowess.lowess(y, x, fraction, return_sorted=False))


@module.function()
def residuals(y: Numbers, predictors: Columns) -> Numbers:
    """What a linear regression leaves unexplained in each row."""
    return np.asarray(_least_squares(y, predictors).resid)


@module.function()
def variance_inflation(predictors: Columns) -> Numbers:
    """VIF: collinearity of each predictor."""
    return np.diag(np.linalg.inv(np.corrcoef(design(predictors)[:, 1:].T)))


@module.function()
def breusch_pagan(y: Numbers, predictors: Columns) -> TestResult:
    """Test for heteroscedasticity."""
    from statsmodels.stats import diagnostic

    return TestResult(
        *diagnostic.het_breuschpagan(_least_squares(y, predictors).resid, design(predictors))[:2]
    )


@module.function()
def durbin_watson(values: Numbers) -> float:
    """Serial correlation of residuals; 2 means none."""
    from statsmodels.stats import stattools

    return float(stattools.durbin_watson(values))


@module.function()
def mae(actual: Numbers, predicted: Numbers) -> float:
    """Mean absolute error."""
    return float(np.mean(np.abs(actual - predicted)))


@module.function()
def rmse(actual: Numbers, predicted: Numbers) -> float:
    """Root mean squared error."""
    return float(np.sqrt(np.mean((actual - predicted) ** 2)))


@module.function("forecast accuracy")
def mape(actual: Numbers, predicted: Numbers) -> float:
    """Mean absolute percentage error, as a fraction."""
    return float(np.mean(np.abs((actual - predicted) / actual)))


@module.function()
def smape(actual: Numbers, predicted: Numbers) -> float:
    """Symmetric mean absolute percentage error, as a fraction."""
    return float(np.mean(2 * np.abs(actual - predicted) / (np.abs(actual) + np.abs(predicted))))


@module.function()
def wape(actual: Numbers, predicted: Numbers) -> float:
    """Forecast error weighted by volume."""
    return float(np.sum(np.abs(actual - predicted)) / np.sum(np.abs(actual)))


@module.function()
def leverage(y: Numbers, predictors: Columns) -> Numbers:
    """Each row's pull on a linear regression."""
    return np.asarray(_least_squares(y, predictors).get_influence().hat_matrix_diag)


@module.function()
def cooks_distance(y: Numbers, predictors: Columns) -> Numbers:
    """Each row's influence on the coefficients."""
    return np.asarray(_least_squares(y, predictors).get_influence().cooks_distance[0])


@module.function()
def confidence_intervals(y: Numbers, predictors: Columns, confidence: Fraction = 0.95) -> Interval:
    """Confidence intervals of a linear regression's coefficients."""
    return Interval(*_least_squares(y, predictors).conf_int(1 - confidence).T)


@module.function()
def forecast_bias(actual: Numbers, predicted: Numbers) -> float:
    """Mean error; positive is over-forecasting."""
    return float(np.mean(predicted - actual))


@module.function()
def mase(actual: Numbers, predicted: Numbers) -> float:
    """Mean absolute error relative to a naive forecast's."""
    return float(np.mean(np.abs(actual - predicted)) / np.mean(np.abs(np.diff(actual))))


@module.function()
def prediction_interval(x: Numbers, y: Numbers, at: float, confidence: Fraction = 0.95) -> Interval:
    """Range in which a new y falls at a point of the least-squares line."""
    from statsmodels.regression import linear_model

    return Interval(
        *linear_model.OLS(y, design([x]))
        .fit(method="qr")
        .get_prediction([1, at])
        .conf_int(obs=True, alpha=1 - confidence)[0]
    )
