"""Probability distributions. Each function is one of SciPy's methods on one row of the tables here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from towline.core.query.functions.declaring import Interval, Module
from towline.core.query.functions.libraries import stats
from towline.core.query.functions.model import Function, Parameter

module = Module(
    "distributions",
    "Probability distributions: density, cumulative and tail probability, quantiles, intervals, moments "
    "and entropy. Shapes, loc and scale are SciPy's.",
)


class Distribution:
    def __init__(self, name: str, scipy_name: str, title: str, *shapes: Parameter) -> None:
        self.name, self.scipy_name, self.title, self.shapes = name, scipy_name, title, shapes


class Method(NamedTuple):
    name: str
    first: Parameter | None
    """What it takes before the distribution's own parameters."""
    gives: str
    returns: str = "number"


@dataclass
class Moments:
    mean: float
    variance: float
    skewness: float
    kurtosis: float


def _number(name: str, minimum: float, maximum: float) -> Parameter:
    return Parameter(name, "number", minimum=minimum, maximum=maximum)


def _integer(name: str, minimum: int, maximum: int) -> Parameter:
    return Parameter(name, "integer", minimum=minimum, maximum=maximum)


def _positive(name: str) -> Parameter:
    """SciPy can abort the process on shapes very near zero, so these start at 0.01."""
    return _number(name, 0.01, 1_000_000)


CONTINUOUS = (
    Distribution("normal", "norm", "Normal (Gaussian bell curve; loc is the mean, scale the std)"),
    Distribution("t", "t", "Student's t", _positive("df")),
    Distribution("chi2", "chi2", "Chi-squared", _positive("df")),
    Distribution("f", "f", "F", _positive("dfn"), _positive("dfd")),
    Distribution("exponential", "expon", "Exponential (scale is the mean, 1 / rate)"),
    Distribution("uniform", "uniform", "Uniform (from loc to loc + scale)"),
    Distribution("lognormal", "lognorm", "Log-normal (s is sigma, scale is exp(mu))", _positive("s")),
    Distribution("gamma", "gamma", "Gamma", _positive("a")),
    Distribution("beta", "beta", "Beta", _positive("a"), _positive("b")),
    Distribution("weibull", "weibull_min", "Weibull", _positive("c")),
    Distribution("pareto", "pareto", "Pareto", _positive("b")),
    Distribution("logistic", "logistic", "Logistic"),
    Distribution("laplace", "laplace", "Laplace"),
    Distribution("cauchy", "cauchy", "Cauchy"),
    Distribution(
        "triangular", "triang", "Triangular (loc to loc + scale, peak at share c)", _number("c", 0, 1)
    ),
    Distribution("gumbel", "gumbel_r", "Gumbel (maxima)"),
    Distribution("gumbel_min", "gumbel_l", "Gumbel (minima)"),
    Distribution("extreme_value", "genextreme", "Generalised extreme value", _number("c", -10, 10)),
    Distribution("generalized_pareto", "genpareto", "Generalised Pareto", _number("c", -10, 10)),
    Distribution("frechet", "invweibull", "Fréchet", _positive("c")),
    Distribution("rayleigh", "rayleigh", "Rayleigh"),
    Distribution("maxwell", "maxwell", "Maxwell"),
    Distribution("chi", "chi", "Chi", _positive("df")),
    Distribution("inverse_gamma", "invgamma", "Inverse gamma", _positive("a")),
    Distribution("inverse_gaussian", "invgauss", "Inverse Gaussian", _positive("mu")),
    Distribution("beta_prime", "betaprime", "Beta prime", _positive("a"), _positive("b")),
    Distribution("log_logistic", "fisk", "Log-logistic", _positive("c")),
    Distribution("lomax", "lomax", "Lomax", _positive("c")),
    Distribution("burr", "burr12", "Burr XII", _positive("c"), _positive("d")),
    Distribution("dagum", "burr", "Dagum", _positive("c"), _positive("d")),
    Distribution("gompertz", "gompertz", "Gompertz", _positive("c")),
    Distribution("half_normal", "halfnorm", "Half-normal"),
    Distribution("half_cauchy", "halfcauchy", "Half-Cauchy"),
    Distribution("half_logistic", "halflogistic", "Half-logistic"),
    Distribution("folded_normal", "foldnorm", "Folded normal", _positive("c")),
    Distribution(
        "truncated_normal", "truncnorm", "Truncated normal", _number("a", -100, 100), _number("b", -100, 100)
    ),
    Distribution("truncated_exponential", "truncexpon", "Truncated exponential", _positive("b")),
    Distribution("truncated_pareto", "truncpareto", "Truncated Pareto", _positive("b"), _positive("c")),
    Distribution("skew_normal", "skewnorm", "Skew-normal", _number("a", -100, 100)),
    Distribution(
        "skew_t", "jf_skew_t", "Jones-Faddy skew t", _number("a", 0.01, 100), _number("b", 0.01, 100)
    ),
    Distribution("skew_cauchy", "skewcauchy", "Skewed Cauchy", _number("a", -1, 1)),
    Distribution("generalized_normal", "gennorm", "Generalised normal", _positive("beta")),
    Distribution("generalized_gamma", "gengamma", "Generalised gamma", _positive("a"), _positive("c")),
    Distribution("generalized_logistic", "genlogistic", "Generalised logistic", _positive("c")),
    Distribution("asymmetric_laplace", "laplace_asymmetric", "Asymmetric Laplace", _positive("kappa")),
    Distribution("log_laplace", "loglaplace", "Log-Laplace", _positive("c")),
    Distribution("log_gamma", "loggamma", "Log-gamma", _positive("c")),
    Distribution("log_uniform", "loguniform", "Log-uniform", _positive("a"), _positive("b")),
    Distribution("johnson_su", "johnsonsu", "Johnson SU", _number("a", -100, 100), _positive("b")),
    Distribution("johnson_sb", "johnsonsb", "Johnson SB", _number("a", -100, 100), _positive("b")),
    Distribution("pearson3", "pearson3", "Pearson III", _number("skew", -100, 100)),
    Distribution("noncentral_t", "nct", "Noncentral t", _number("df", 1, 10_000), _number("nc", -100, 100)),
    Distribution(
        "noncentral_chi2",
        "ncx2",
        "Noncentral chi-squared",
        _number("df", 1, 10_000),
        _number("nc", 0, 10_000),
    ),
    Distribution(
        "noncentral_f",
        "ncf",
        "Noncentral F",
        _number("dfn", 1, 10_000),
        _number("dfd", 1, 10_000),
        _number("nc", 0, 10_000),
    ),
    Distribution("birnbaum_saunders", "fatiguelife", "Birnbaum-Saunders fatigue life", _positive("c")),
    Distribution("nakagami", "nakagami", "Nakagami", _positive("nu")),
    Distribution("rice", "rice", "Rice", _number("b", 0, 100)),
    Distribution("levy", "levy", "Lévy"),
    Distribution("arcsine", "arcsine", "Arcsine"),
    Distribution("power_law", "powerlaw", "Power-function", _positive("a")),
    Distribution("trapezoidal", "trapezoid", "Trapezoidal", _number("c", 0, 1), _number("d", 0, 1)),
    Distribution(
        "exponentiated_weibull", "exponweib", "Exponentiated Weibull", _positive("a"), _positive("c")
    ),
    Distribution("exponential_power", "exponpow", "Exponential power", _positive("b")),
    Distribution("ex_gaussian", "exponnorm", "Exponentially modified normal", _positive("K")),
    Distribution("hyperbolic_secant", "hypsecant", "Hyperbolic secant"),
    Distribution("double_weibull", "dweibull", "Double Weibull", _positive("c")),
    Distribution("double_gamma", "dgamma", "Double gamma", _positive("a")),
    Distribution("semicircular", "semicircular", "Wigner semicircle"),
    Distribution("raised_cosine", "cosine", "Raised cosine"),
    Distribution("bradford", "bradford", "Bradford", _positive("c")),
    Distribution("moyal", "moyal", "Moyal"),
    Distribution("kolmogorov", "kstwobign", "Kolmogorov"),
    Distribution("tukey_lambda", "tukeylambda", "Tukey lambda", _number("lam", -10, 10)),
    Distribution("power_normal", "powernorm", "Power normal", _positive("c")),
)
DISCRETE = (
    Distribution("binomial", "binom", "Binomial", _integer("n", 0, 1_000_000_000), _number("p", 0, 1)),
    Distribution("poisson", "poisson", "Poisson", _number("mu", 0, 1_000_000_000)),
    Distribution("geometric", "geom", "Geometric (trials to the first success)", _number("p", 0, 1)),
    Distribution(
        "negative_binomial",
        "nbinom",
        "Negative binomial (failures before n successes)",
        _integer("n", 0, 1_000_000),
        _number("p", 1e-06, 1),
    ),
    Distribution(
        "hypergeometric",
        "hypergeom",
        "Hypergeometric (N draws from M items, n of them marked)",
        _integer("M", 0, 100_000),
        _integer("n", 0, 100_000),
        _integer("N", 0, 100_000),
    ),
    Distribution("bernoulli", "bernoulli", "Bernoulli", _number("p", 0, 1)),
    Distribution(
        "beta_binomial",
        "betabinom",
        "Beta-binomial",
        _integer("n", 0, 10_000),
        _positive("a"),
        _positive("b"),
    ),
    Distribution(
        "discrete_uniform",
        "randint",
        "Discrete uniform (low to high - 1)",
        _integer("low", 0, 1_000_000_000),
        _integer("high", 0, 1_000_000_000),
    ),
    Distribution(
        "skellam",
        "skellam",
        "Skellam (difference of Poisson counts)",
        _number("mu1", 0, 10_000),
        _number("mu2", 0, 10_000),
    ),
    Distribution("discrete_laplace", "dlaplace", "Discrete Laplace", _positive("a")),
)

LEFT_OUT = {
    "hyperbolic_secant_entropy",
    "cauchy_moments",
    "half_cauchy_moments",
    "skew_cauchy_moments",
    "gumbel_min_entropy",
    "levy_moments",
}
"""These are never defined, or are the same as another function."""

_X = Parameter("x", "number")
_Q = _number("q", 0, 1)
_LOC_AND_SCALE = (
    Parameter("loc", "number", required=False, default=0),
    Parameter("scale", "number", required=False, default=1, minimum=0),
)
_SHARED_METHODS = (
    Method("cdf", _X, "probability of a value at or below x"),
    Method("sf", _X, "tail probability of a value above x"),
    Method("ppf", _Q, "quantile (inverse cdf), the value with probability q at or below it"),
    Method("isf", _Q, "critical value, with probability q above it"),
    Method(
        "interval", _number("confidence", 0, 1), "central range that holds a given probability", "{low, high}"
    ),
    Method(
        "moments",
        None,
        "mean, variance, skewness and excess kurtosis",
        "{mean, variance, skewness, kurtosis}",
    ),
)
_CONTINUOUS_METHODS = (
    Method("pdf", _X, "density at x"),
    *_SHARED_METHODS,
    Method("entropy", None, "differential entropy in nats"),
)
_DISCRETE_METHODS = (Method("pmf", _X, "probability of exactly x"), *_SHARED_METHODS)


def _compute(scipy_name: str, method: str, *arguments: float) -> object:
    distribution = getattr(stats, scipy_name)
    if method == "moments":
        return Moments(*distribution.stats(*arguments, moments="mvsk"))
    result = getattr(distribution, method)(*arguments)
    return Interval(*result) if method == "interval" else result


def _add(
    distributions: Sequence[Distribution], methods: Sequence[Method], placing: Sequence[Parameter]
) -> None:
    for distribution in distributions:
        for method in methods:
            name = f"{distribution.name}_{method.name}"
            if name in LEFT_OUT:
                continue
            first = [method.first] if method.first else []
            function = Function(
                module=module.name,
                name=name,
                description=f"{distribution.title} distribution: {method.gives}.",
                parameters=(*first, *distribution.shapes, *placing),
                returns=method.returns,
                paired=True,
                compute=partial(_compute, distribution.scipy_name, method.name),
            )
            module.functions.append(function)


_add(CONTINUOUS, _CONTINUOUS_METHODS, _LOC_AND_SCALE)
_add(DISCRETE, _DISCRETE_METHODS, ())
