"""The numerical libraries, each imported on its first use, so that listing the functions loads none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np", "npf", "optimize", "pandas", "special", "stats"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import numpy as np
    import numpy_financial as npf
    import pandas
    from scipy import optimize, special, stats
else:
    np = _LazyModule("numpy")
    npf = _LazyModule("numpy_financial")
    pandas = _LazyModule("pandas")
    optimize = _LazyModule("scipy.optimize")
    special = _LazyModule("scipy.special")
    stats = _LazyModule("scipy.stats")
