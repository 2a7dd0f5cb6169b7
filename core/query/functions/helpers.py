"""What the functions use to shape a library's input and output, and to refuse input that has no answer."""

from decimal import Decimal, localcontext
from types import SimpleNamespace
from typing import Any

from towline.core.base.errors import TooLarge
from towline.core.query.functions.libraries import np, optimize, stats
from towline.core.query.functions.model import BadArgument, Undefined

MAX_GROUPS = 1_000


def varying(values: Any) -> Any:
    """Rounding gives a constant such as 0.1 a tiny variance, from which a library makes up a correlation."""
    if np.any(np.ptp(values, axis=-1) == 0):
        raise Undefined("its values are all the same")
    return values


def design(predictors: Any, intercept: bool = True) -> Any:
    matrix = np.column_stack([np.ones(len(predictors[0])), *predictors] if intercept else predictors)
    lengths = np.linalg.norm(matrix, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(matrix / lengths) < matrix.shape[1]:
        raise Undefined("a predictor is constant or follows from the others, or there are too few rows")
    return matrix


def split(values: Any, labels: Any) -> list[Any]:
    distinct, codes = np.unique(labels, return_inverse=True)
    if distinct.size > MAX_GROUPS:
        raise TooLarge(f"`labels` has more than the limit of {MAX_GROUPS:,} groups.")
    return [values[codes == code] for code in range(distinct.size)]


def as_days(dates: Any) -> Any:
    # NumPy would also take `today`, which is not the same tomorrow.
    if not all(len(date) >= 10 and date[4] == "-" for date in dates):
        raise BadArgument("Write dates as YYYY-MM-DD.")
    return np.array([date[:10] for date in dates], dtype="datetime64[D]")


def elapsed(dates: Any) -> Any:
    """Days since the earliest date."""
    parsed = as_days(dates)
    return (parsed - parsed.min()).astype(float)


def total(values: Any) -> Decimal:
    """The sum of the numbers as they were written, so that amounts of money add up to the cent."""
    with localcontext(prec=60):
        return sum(map(Decimal, map(repr, values.tolist())), Decimal())


def line(x: Any, y: Any) -> Any:
    """SciPy reports a correlation with a constant, and no error at all through two points."""
    fit = stats.linregress(varying(x), y)
    parts = fit._asdict()
    if not np.ptp(y):
        parts |= dict.fromkeys(["rvalue", "pvalue"], np.nan)
    if x.size < 3:
        parts |= dict.fromkeys(["pvalue", "stderr", "intercept_stderr"], np.nan)
    return SimpleNamespace(**parts)


def payback(cash_flows: Any) -> float:
    """When the running total last rises to zero, with each period's cash spread evenly over it."""
    balances = np.cumsum(cash_flows)
    owing = np.flatnonzero(balances < -1e-12 * np.max(np.abs(cash_flows)))
    if not owing.size:
        raise Undefined("there is no outlay; write money paid out as negative")
    if (last := owing[-1]) == balances.size - 1:
        raise Undefined("the outlay is never repaid")
    return float(last + min(1, -balances[last] / cash_flows[last + 1]))


def root(cash_flows: Any, times: Any, guess: float) -> float:
    """The rate, nearest to a guess, at which the cash flows are worth zero."""

    def function(rate: float) -> Any:
        return np.sum(cash_flows / np.power(1 + rate, times))

    rates = np.expm1(np.linspace(-7, 9, 321))
    signs = np.sign([function(rate) for rate in rates])
    crossings = np.flatnonzero((signs[:-1] * signs[1:] <= 0) & (signs[:-1] != signs[1:]))
    if not crossings.size:
        raise Undefined("no rate makes the cash flows worth zero")
    at = crossings[np.abs(rates[crossings] - guess).argmin()]
    return float(optimize.brentq(function, rates[at], rates[at + 1], xtol=1e-15))
