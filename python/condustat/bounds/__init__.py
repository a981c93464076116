"""The finite-sample guarantees of arXiv:1903.10914, with its constants checked and corrected.

They concern independent rows without sample weights, `degree=0` and a bandwidth fixed in advance.
"""

from ._bound import Bound
from ._coefficients import CoefficientBound, coefficient_error, restricted_eigenvalue
from ._denominator import denominator_error, existence, min_sample_size
from ._estimate import estimate_error, sample_size_for_error
from ._setting import Setting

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
