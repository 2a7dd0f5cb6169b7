"""General mathematics."""

import math
from typing import Annotated

from towline.core.query.functions.declaring import (
    AtMost,
    Matrix,
    Module,
    Numbers,
    Range,
)
from towline.core.query.functions.libraries import np, special

module = Module(
    "math", "Roots, logarithms, counting, special functions, interpolation, distances and matrices."
)

SmallCount = Annotated[int, Range(0, 1000)]


@module.function()
def sqrt(value: float) -> float:
    """Square root."""
    return float(np.sqrt(value))


@module.function()
def power(base: float, exponent: float) -> float:
    """A base raised to an exponent."""
    return float(np.power(base, exponent))


@module.function()
def exp(value: float) -> float:
    """e raised to a value."""
    return float(np.exp(value))


@module.function()
def ln(value: float) -> float:
    """Natural logarithm."""
    return float(np.log(value))


@module.function()
def log(value: float, base: float) -> float:
    """Logarithm to a base."""
    return float(np.log(value) / np.log(base))


@module.function()
def sin(radians: float) -> float:
    """Sine."""
    return float(np.sin(radians))


@module.function()
def cos(radians: float) -> float:
    """Cosine."""
    return float(np.cos(radians))


@module.function()
def tan(radians: float) -> float:
    """Tangent."""
    return float(np.tan(radians))


@module.function()
def atan2(rise: float, run: float) -> float:
    """Angle of a direction, in radians."""
    return float(np.arctan2(rise, run))


@module.function()
def factorial(n: SmallCount) -> int:
    """Exact factorial."""
    return int(special.factorial(n, exact=True))


@module.function()
def combinations(n: SmallCount, k: SmallCount) -> int:
    """Ways to choose k of n: the binomial coefficient."""
    return int(special.comb(n, k, exact=True))


@module.function()
def permutations(n: SmallCount, k: SmallCount) -> int:
    """Ways to arrange k of n."""
    return int(special.perm(n, k, exact=True))


@module.function()
def gamma(value: float) -> float:
    """Gamma function."""
    return float(special.gamma(value))


@module.function()
def erf(value: float) -> float:
    """Error function."""
    return float(special.erf(value))


@module.function()
def logit(p: float) -> float:
    """Log odds of a probability."""
    return float(special.logit(p))


@module.function()
def sigmoid(value: float) -> float:
    """Probability from log odds."""
    return float(special.expit(value))


@module.function()
def softmax(values: Numbers) -> Numbers:
    """Scores turned into probabilities."""
    return np.asarray(special.softmax(values))


@module.function()
def interpolate(x: Numbers, y: Numbers, at: float) -> float:
    """Linear interpolation between known points."""
    return float(np.interp(at, np.sort(x), y[np.argsort(x, kind="stable")], np.nan, np.nan))


@module.function()
def trapezoid(x: Numbers, y: Numbers) -> float:
    """Area under a curve by the trapezoid rule."""
    return float(np.trapezoid(y, x))


@module.function()
def dot(x: Numbers, y: Numbers) -> float:
    """Sum of products (SUMPRODUCT)."""
    return float(math.fsum(x * y))


@module.function()
def euclidean_distance(x: Numbers, y: Numbers) -> float:
    """Straight-line distance."""
    return float(np.linalg.norm(x - y))


@module.function()
def manhattan_distance(x: Numbers, y: Numbers) -> float:
    """Sum of absolute differences."""
    return float(np.linalg.norm(x - y, 1))


@module.function()
def cosine_similarity(x: Numbers, y: Numbers) -> float:
    """Cosine of the angle between vectors."""
    from scipy.spatial import distance

    return float(1 - distance.cosine(x, y))


@module.function()
def determinant(matrix: Matrix) -> float:
    """Determinant of a square matrix."""
    return float(np.linalg.det(matrix))


@module.function()
def inverse(matrix: Matrix) -> Matrix:
    """Inverse of a square matrix."""
    from scipy import linalg

    return np.asarray(linalg.inv(matrix))


@module.function()
def solve(matrix: Matrix, values: Numbers) -> Numbers:
    """Solution of a system of linear equations."""
    from scipy import linalg

    return np.asarray(linalg.solve(matrix, values))


@module.function()
def matrix_product(left: Annotated[Matrix, AtMost(1000)], right: Annotated[Matrix, AtMost(1000)]) -> Matrix:
    """Product of two matrices."""
    return np.asarray(left @ right)


@module.function()
def matrix_rank(matrix: Matrix) -> int:
    """Number of independent rows."""
    return int(np.linalg.matrix_rank(matrix))


@module.function()
def singular_values(matrix: Matrix) -> Numbers:
    """Singular values, largest first."""
    return np.linalg.svdvals(matrix)
