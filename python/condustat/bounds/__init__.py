"""The finite-sample guarantees of arXiv:1903.10914, with its constants checked and corrected.

They concern independent rows without sample weights, `degree=0` and a bandwidth fixed in advance.
"""

from condustat.bounds._bound import Bound
from condustat.bounds._coefficients import (
    CoefficientBound,
    coefficient_error,
    restricted_eigenvalue,
)
from condustat.bounds._denominator import denominator_error, existence, min_sample_size
from condustat.bounds._estimate import estimate_error, sample_size_for_error
from condustat.bounds._setting import Setting

__all__ = [
    "Bound",
    "CoefficientBound",
    "Setting",
    "coefficient_error",
    "denominator_error",
    "estimate_error",
    "existence",
    "min_sample_size",
    "restricted_eigenvalue",
    "sample_size_for_error",
]
