"""Time series and forecasts."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from towline.core.query.functions.declaring import (
    Array,
    AtMost,
    Fraction,
    Interval,
    Module,
    NotNegative,
    Numbers,
    Range,
    TestResult,
)
from towline.core.query.functions.helpers import varying
from towline.core.query.functions.libraries import np, pandas, stats
from towline.core.query.functions.model import Undefined

module = Module(
    "series",
    "Time series: changes, moving windows, smoothing, seasonality, stationarity and forecasts. Values are"
    " evenly spaced, oldest first.",
)

Series = Annotated[Numbers, AtMost(100_000)]
Span = Annotated[int, Range(1, 100_000)]
Lags = Annotated[int, Range(1, 200)]
Steps = Annotated[int, Range(1, 1000)]
Season = Annotated[int, Range(2, 366)]


@dataclass
class PeriodogramResult:
    frequencies: Array
    power: Array


@dataclass
class HodrickPrescottResult:
    cycle: Array
    trend: Array


@dataclass
class DecomposeResult:
    trend: Array
    seasonal: Array
    residual: Array


@dataclass
class AdfTestResult:
    statistic: float
    p_value: float
    lags: float


@dataclass
class BollingerBandsResult:
    lower: Array
    upper: Array


def _rolling(values: Numbers, window: int) -> Any:
    return pandas.Series(values).rolling(window)


def _unit(values: Numbers) -> float:
    """The optimisers stop early on large numbers, so without scaling a forecast would depend on the unit."""
    return np.float64(np.std(values) or 1)


def _arima(values: Numbers, p: int, d: int, q: int) -> Any:
    from statsmodels.tsa.arima.model import ARIMA

    scaled = (values - np.mean(values)) / _unit(values)
    return ARIMA(scaled, order=(p, d, q)).fit(method_kwargs={"maxiter": 200})


@module.function()
def diff(values: Series, lag: Span = 1) -> Numbers:
    """Change from lag periods before."""
    return values[lag:] - values[:-lag]


@module.function("month over month growth", "period over period")
def pct_change(values: Series, lag: Span = 1) -> Numbers:
    """Growth or simple return from lag periods before, as a fraction."""
    return values[lag:] / values[:-lag] - 1


@module.function()
def log_returns(values: Series) -> Numbers:
    """Logarithmic returns."""
    return np.diff(np.log(values))


@module.function("running total", "cumsum")
def cumulative_sum(values: Series) -> Numbers:
    """Running total."""
    return np.cumsum(values)


@module.function()
def cumulative_product(values: Series) -> Numbers:
    """Running product."""
    return np.cumprod(values)


@module.function()
def cumulative_max(values: Series) -> Numbers:
    """Highest value so far."""
    return np.maximum.accumulate(values)


@module.function()
def cumulative_min(values: Series) -> Numbers:
    """Lowest value so far."""
    return np.minimum.accumulate(values)


@module.function()
def cumulative_mean(values: Series) -> Numbers:
    """Average so far."""
    return np.asarray(pandas.Series(values).expanding().mean())


@module.function()
def rebase(values: Series) -> Numbers:
    """Index with the first value at 100."""
    return np.asarray(values / values[0] * 100)


@module.function("rolling mean", "rolling average", "sma", "smooth")
def moving_average(values: Series, window: Span) -> Numbers:
    """Simple rolling mean; null until the window is full."""
    return np.asarray(_rolling(values, window).mean())


@module.function()
def moving_sum(values: Series, window: Span) -> Numbers:
    """Rolling total."""
    return np.asarray(_rolling(values, window).sum())


@module.function()
def moving_median(values: Series, window: Span) -> Numbers:
    """Rolling median."""
    return np.asarray(_rolling(values, window).median())


@module.function()
def moving_std(values: Series, window: Span) -> Numbers:
    """Rolling sample standard deviation."""
    return np.asarray(_rolling(values, window).std())


@module.function()
def moving_min(values: Series, window: Span) -> Numbers:
    """Rolling minimum."""
    return np.asarray(_rolling(values, window).min())


@module.function()
def moving_max(values: Series, window: Span) -> Numbers:
    """Rolling maximum."""
    return np.asarray(_rolling(values, window).max())


@module.function()
def ewma(values: Series, alpha: Fraction) -> Numbers:
    """Exponentially weighted moving average (EMA)."""
    return np.asarray(pandas.Series(values).ewm(alpha=alpha, adjust=False).mean())


@module.function()
def detrend(values: Series) -> Numbers:
    """Values less their straight-line trend."""
    from scipy import signal

    return np.asarray(signal.detrend(values))


@module.function()
def peaks(values: Series) -> Numbers:
    """Positions of local maxima, counted from 0."""
    from scipy import signal

    return np.asarray(signal.find_peaks(values)[0])


@module.function()
def periodogram(values: Series) -> PeriodogramResult:
    """Strength of each cycle."""
    from scipy import signal

    return PeriodogramResult(*signal.periodogram(values))


@module.function()
def hodrick_prescott(values: Series, smoothing: NotNegative = 1600) -> HodrickPrescottResult:
    """Splits a series into cycle and smooth trend."""
    from statsmodels.tsa.filters import hp_filter

    return HodrickPrescottResult(*hp_filter.hpfilter(values, smoothing))


@module.function("seasonality")
def decompose(
    values: Series, period: Season, model: Literal["additive", "multiplicative"] = "additive"
) -> DecomposeResult:
    """Classical seasonal decomposition."""
    from statsmodels.tsa import seasonal

    result = seasonal.seasonal_decompose(values, model, period=period)
    return DecomposeResult(trend=result.trend, seasonal=result.seasonal, residual=result.resid)


@module.function()
def stl(values: Annotated[Numbers, AtMost(20_000)], period: Season) -> DecomposeResult:
    """Seasonal decomposition by loess."""
    from statsmodels.tsa import seasonal

    result = seasonal.STL(values, period).fit()
    return DecomposeResult(trend=result.trend, seasonal=result.seasonal, residual=result.resid)


@module.function()
def autocorrelation(values: Series, lag: Span = 1) -> float:
    """Correlation of a series with itself lag periods before."""
    from statsmodels.tsa import stattools

    if not (lag < values.size):
        raise Undefined("it needs lag < the number of values")
    return float(stattools.acf(varying(values), nlags=lag)[lag])


@module.function()
def acf(values: Series, lags: Lags = 10) -> Numbers:
    """Autocorrelations from lag 0."""
    from statsmodels.tsa import stattools

    return np.asarray(stattools.acf(varying(values), nlags=lags))


@module.function()
def pacf(values: Series, lags: Lags = 10) -> Numbers:
    """Partial autocorrelations from lag 0."""
    from statsmodels.tsa import stattools

    return np.asarray(stattools.pacf(varying(values), nlags=lags))


@module.function()
def cross_correlation(x: Annotated[Numbers, AtMost(20_000)], y: Numbers, lags: Lags = 10) -> Numbers:
    """Correlation of x with earlier y, from lag 0."""
    from statsmodels.tsa import stattools

    return np.asarray(stattools.ccf(varying(x), varying(y), adjusted=False, nlags=lags))


@module.function()
def adf_test(values: Annotated[Numbers, AtMost(10_000)]) -> AdfTestResult:
    """Augmented Dickey-Fuller test for a unit root."""
    from statsmodels.tsa import stattools

    return AdfTestResult(*stattools.adfuller(values)[:3])


@module.function()
def kpss_test(values: Series) -> AdfTestResult:
    """KPSS test of stationarity; the p-value is held within 0.01 to 0.1."""
    from statsmodels.tsa import stattools

    return AdfTestResult(*stattools.kpss(varying(values))[:3])


@module.function()
def ljung_box_test(values: Annotated[Numbers, AtMost(20_000)], lags: Lags = 10) -> TestResult:
    """Test for autocorrelation."""
    from statsmodels.stats import diagnostic

    return TestResult(*diagnostic.acorr_ljungbox(varying(values), [lags]).iloc[0])


@module.function()
def cointegration_test(x: Annotated[Numbers, AtMost(10_000)], y: Numbers) -> TestResult:
    """Engle-Granger test that two series move together."""
    from statsmodels.tsa import stattools

    return TestResult(*stattools.coint(x, y)[:2])


@module.function("forecast", "predict", "projection", "extrapolate", "next month")
def forecast_linear(values: Series, steps: Steps = 1) -> Numbers:
    """Forecast along the least-squares trend."""
    return np.asarray(
        np.polyval(stats.linregress(np.arange(values.size), values)[:2], values.size + np.arange(steps))
    )


@module.function()
def forecast_drift(values: Series, steps: Steps = 1) -> Numbers:
    """Forecast that continues the average change."""
    return np.asarray(values[-1] + np.mean(np.diff(values)) * np.arange(1, steps + 1))


@module.function()
def forecast_seasonal_naive(values: Series, period: Season, steps: Steps = 1) -> Numbers:
    """Forecast that repeats the last season."""
    if not (period <= values.size):
        raise Undefined("it needs period <= the number of values")
    return np.resize(values[-period:], steps)


@module.function()
def forecast_exponential_smoothing(values: Annotated[Numbers, AtMost(5000)], steps: Steps = 1) -> Numbers:
    """Forecast of a level by simple exponential smoothing."""
    from statsmodels.tsa import holtwinters

    unit = _unit(values)
    return np.asarray(unit * holtwinters.ExponentialSmoothing(values / unit).fit().forecast(steps))


@module.function()
def forecast_holt(values: Annotated[Numbers, AtMost(5000)], steps: Steps = 1) -> Numbers:
    """Forecast with Holt's trend."""
    from statsmodels.tsa import holtwinters

    unit = _unit(values)
    return np.asarray(
        unit * holtwinters.ExponentialSmoothing(values / unit, trend="add").fit().forecast(steps)
    )


@module.function("seasonal forecast")
def forecast_holt_winters(
    values: Annotated[Numbers, AtMost(2000)],
    period: Annotated[int, Range(2, 60)],
    steps: Steps = 1,
    seasonal: Literal["additive", "multiplicative"] = "additive",
) -> Numbers:
    """Forecast with trend and seasons."""
    from statsmodels.tsa import holtwinters

    unit = _unit(values)
    return np.asarray(
        unit
        * holtwinters.ExponentialSmoothing(
            values / unit, trend="add", seasonal=seasonal, seasonal_periods=period
        )
        .fit()
        .forecast(steps)
    )


@module.function()
def forecast_autoregression(
    values: Annotated[Numbers, AtMost(5000)], lags: Annotated[int, Range(1, 100)] = 1, steps: Steps = 1
) -> Numbers:
    """Forecast from the series' own past values."""
    from statsmodels.tsa import ar_model

    return np.asarray(ar_model.AutoReg(values, lags).fit().forecast(steps))


@module.function()
def forecast_arima(
    values: Annotated[Numbers, AtMost(2000)],
    p: Annotated[int, Range(0, 5)] = 1,
    d: Annotated[int, Range(0, 2)] = 1,
    q: Annotated[int, Range(0, 5)] = 0,
    steps: Steps = 1,
) -> Numbers:
    """ARIMA forecast."""
    return np.asarray(np.mean(values) + _unit(values) * _arima(values, p, d, q).forecast(steps))


@module.function()
def forecast_arima_interval(
    values: Annotated[Numbers, AtMost(2000)],
    p: Annotated[int, Range(0, 5)] = 1,
    d: Annotated[int, Range(0, 2)] = 1,
    q: Annotated[int, Range(0, 5)] = 0,
    steps: Steps = 1,
    confidence: Fraction = 0.95,
) -> Interval:
    """Prediction interval around an ARIMA forecast."""
    return Interval(
        *(
            np.mean(values)
            + _unit(values) * _arima(values, p, d, q).get_forecast(steps).conf_int(1 - confidence).T
        )
    )


@module.function()
def moving_quantile(values: Series, window: Span, q: Fraction) -> Numbers:
    """Rolling quantile."""
    return np.asarray(_rolling(values, window).quantile(q))


@module.function()
def moving_correlation(x: Series, y: Numbers, window: Span) -> Numbers:
    """Rolling Pearson correlation."""
    return np.asarray(
        pandas.Series(x)
        .rolling(window)
        .corr(pandas.Series(y))
        .where(pandas.Series(x).rolling(window).std() * pandas.Series(y).rolling(window).std() > 0)
    )


@module.function()
def bollinger_bands(values: Series, window: Span, k: float = 2) -> BollingerBandsResult:
    """Bands k standard deviations around a moving average."""
    rolling = _rolling(values, window)
    return BollingerBandsResult(
        lower=rolling.mean() - k * rolling.std(ddof=0), upper=rolling.mean() + k * rolling.std(ddof=0)
    )


@module.function()
def macd(values: Series, fast: Steps = 12, slow: Steps = 26) -> Numbers:
    """Fast exponential average less a slow one."""
    return np.asarray(
        pandas.Series(values).ewm(span=fast, adjust=False).mean()
        - pandas.Series(values).ewm(span=slow, adjust=False).mean()
    )


@module.function()
def seasonal_indices(values: Series, period: Season) -> Numbers:
    """Each season's usual multiple of the trend, from the first value's season."""
    from statsmodels.tsa import seasonal

    return np.asarray(seasonal.seasonal_decompose(values, "multiplicative", period=period).seasonal[:period])


@module.function()
def granger_test(
    x: Annotated[Numbers, AtMost(10_000)], y: Numbers, lags: Annotated[int, Range(1, 24)] = 1
) -> TestResult:
    """Granger's F-test that earlier x helps to predict y."""
    from statsmodels.tsa import stattools

    return TestResult(
        *stattools.grangercausalitytests(np.column_stack([y, x]), [lags])[lags][0]["ssr_ftest"][:2]
    )
