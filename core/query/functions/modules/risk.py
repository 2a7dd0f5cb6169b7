"""Risk and performance of returns."""

from decimal import Decimal
from typing import Annotated, Any

from towline.core.query.functions.declaring import (
    AtMost,
    Fraction,
    Matrix,
    Module,
    NotNegative,
    NotNegativeNumbers,
    Numbers,
    Range,
)
from towline.core.query.functions.helpers import varying
from towline.core.query.functions.libraries import np, stats

module = Module(
    "risk",
    "Volatility, drawdown, value at risk and performance of returns, which are fractions per period. "
    "Losses are positive.",
)


def _downside(returns: Numbers, target: float) -> float:
    return np.float64(np.sqrt(np.mean(np.minimum(returns - target, 0) ** 2)))


def _annual_return(returns: Numbers, periods_per_year: float) -> float:
    return np.float64(np.prod(1 + returns) ** (periods_per_year / returns.size) - 1)


def _wealth(returns: Numbers) -> Numbers:
    return np.cumprod(np.append(1, 1 + returns))


def _market_line(benchmark: Numbers, returns: Numbers) -> Any:
    return stats.linregress(varying(benchmark), returns)


def _falls(prices: Numbers) -> Numbers:
    return np.asarray(1 - prices / np.maximum.accumulate(prices))


@module.function()
def volatility(returns: Numbers, periods_per_year: NotNegative = 1) -> float:
    """Standard deviation of returns, annualised by periods_per_year."""
    return float(np.std(returns, ddof=1) * np.sqrt(periods_per_year))


@module.function()
def downside_deviation(returns: Numbers, target: float = 0) -> float:
    """Volatility of returns below a target."""
    return _downside(returns, target)


@module.function()
def cumulative_return(returns: Numbers) -> float:
    """Total compounded return."""
    return float(np.prod(1 + returns) - 1)


@module.function()
def annualized_return(returns: Numbers, periods_per_year: NotNegative = 1) -> float:
    """Geometric mean return, annualised by periods_per_year."""
    return _annual_return(returns, periods_per_year)


@module.function()
def sharpe_ratio(returns: Numbers, risk_free_rate: float = 0, periods_per_year: NotNegative = 1) -> float:
    """Excess return per unit of volatility; the risk-free rate is per period."""
    return float(
        (np.mean(returns) - risk_free_rate) / np.std(varying(returns), ddof=1) * np.sqrt(periods_per_year)
    )


@module.function()
def sortino_ratio(returns: Numbers, target: float = 0, periods_per_year: NotNegative = 1) -> float:
    """Excess return per unit of downside deviation."""
    return float((np.mean(returns) - target) / _downside(returns, target) * np.sqrt(periods_per_year))


@module.function()
def calmar_ratio(returns: Numbers, periods_per_year: NotNegative = 1) -> float:
    """Annual return over maximum drawdown."""
    wealth = _wealth(returns)
    return float(
        _annual_return(returns, periods_per_year) / np.max(1 - wealth / np.maximum.accumulate(wealth))
    )


@module.function()
def omega_ratio(returns: Numbers, target: float = 0) -> float:
    """Gains above a target over losses below it."""
    return float(np.sum(np.maximum(returns - target, 0)) / np.sum(np.maximum(target - returns, 0)))


@module.function()
def beta(returns: Numbers, benchmark: Numbers) -> float:
    """Sensitivity to a benchmark."""
    return float(_market_line(benchmark, returns).slope)


@module.function()
def alpha(returns: Numbers, benchmark: Numbers, risk_free_rate: float = 0) -> float:
    """Jensen's alpha per period."""
    market_line = _market_line(benchmark, returns)
    return float(market_line.intercept - risk_free_rate * (1 - market_line.slope))


@module.function()
def treynor_ratio(returns: Numbers, benchmark: Numbers, risk_free_rate: float = 0) -> float:
    """Excess return per unit of beta."""
    return float((np.mean(returns) - risk_free_rate) / _market_line(benchmark, returns).slope)


@module.function()
def tracking_error(returns: Numbers, benchmark: Numbers, periods_per_year: NotNegative = 1) -> float:
    """Volatility of the difference from a benchmark."""
    return float(np.std(returns - benchmark, ddof=1) * np.sqrt(periods_per_year))


@module.function()
def information_ratio(returns: Numbers, benchmark: Numbers, periods_per_year: NotNegative = 1) -> float:
    """Active return per unit of tracking error."""
    return float(
        np.mean(returns - benchmark)
        / np.std(varying(returns - benchmark), ddof=1)
        * np.sqrt(periods_per_year)
    )


@module.function()
def value_at_risk(returns: Numbers, confidence: Fraction = 0.95) -> float:
    """Historical VaR: the loss that is exceeded only rarely."""
    return float(-np.quantile(returns, 1 - confidence))


@module.function()
def parametric_value_at_risk(returns: Numbers, confidence: Fraction = 0.95) -> float:
    """VaR if returns are normal."""
    return float(-stats.norm.ppf(1 - confidence, np.mean(returns), np.std(returns, ddof=1)))


@module.function()
def expected_shortfall(returns: Numbers, confidence: Fraction = 0.95) -> float:
    """CVaR: mean loss at or beyond the value at risk."""
    return float(-np.mean(returns[returns <= np.quantile(returns, 1 - confidence)]))


@module.function("drawdown")
def max_drawdown(prices: NotNegativeNumbers) -> float:
    """Largest fall of prices from a peak, as a fraction."""
    return float(np.max(_falls(prices)))


@module.function()
def drawdowns(prices: NotNegativeNumbers) -> Numbers:
    """Each price's fall from the peak before it."""
    return np.asarray(_falls(prices))


@module.function()
def ulcer_index(prices: NotNegativeNumbers) -> float:
    """Root mean square drawdown."""
    return float(np.sqrt(np.mean(_falls(prices) ** 2)))


@module.function()
def portfolio_volatility(weights: Annotated[Numbers, AtMost(300)], covariance: Matrix) -> float:
    """Volatility of a portfolio from a covariance matrix."""
    return float(np.sqrt(weights @ covariance @ weights))


@module.function()
def kelly_fraction(p: Annotated[Decimal, Range(0, 1)], odds: Decimal) -> Decimal:
    """Share of capital to stake for the fastest growth."""
    return p - (1 - p) / odds


@module.function()
def expected_loss(exposure: Decimal, default_probability: Decimal, recovery_rate: Decimal) -> Decimal:
    """Expected credit loss."""
    return exposure * default_probability * (1 - recovery_rate)


@module.function()
def max_drawdown_of_returns(returns: Numbers) -> float:
    """Largest fall from a peak of what returns compound to, as a fraction."""
    wealth = _wealth(returns)
    return float(np.max(1 - wealth / np.maximum.accumulate(wealth)))
